"""Missions for tests whose tracks are drawn, and put through the real recorder."""

import json

import numpy as np
import shapely

from covey.sites.geometry import Origin
from covey.tasks.draws import episode_keys
from covey.tasks.registry import make_task
from covey_flight.ground.recording import Recorder
from recordings.recorded import ONLY, ORIGIN, flight_info

FIELD = [(-50, -100), (450, -100), (450, 300), (-50, 300)]
HERE = Origin(lat_deg=ORIGIN[0], lon_deg=ORIGIN[1], alt_m=ORIGIN[2])


def eastwards(north_m, up_m=30.0):
    """50 s at 8 m/s, from east 0 to 400, as [instants, 3]."""
    return np.linspace((0, north_m, up_m), (400, north_m, up_m), 501)


def begin_sortie(folder, tracks, name="search", site=None, heard_until_s=np.inf, **info):
    """A recorder that has been fed these tracks, and a status each second."""
    count = len(tracks)
    pads = [(0, 10 * vehicle) for vehicle in range(count)]
    site = {"fence": {"keep_in": {"vertices": FIELD}}, "pads": pads, "base": (-40, 0)} | (site or {})
    task = make_task(name, {"vehicles": count, "site": site})
    task.begin(ONLY, episode_keys(0, [0]))
    recorder = Recorder(folder, flight_info(task, name, **info))
    recorder.begin_episode(0, task)
    recorder.view(0, task.view(0).model_dump())
    for instant, positions in enumerate(np.stack(tracks, axis=1)):
        recorder.track(instant / 10, positions)
        if not instant % 10:
            heard = np.isfinite(positions[:, 0]) & (instant / 10 <= np.asarray(heard_until_s))
            recorder.status(instant / 10, np.full(count, 1 - instant / 1000), heard)
    return recorder, task


def end_sortie(recorder):
    recorder.close(failure=None, on_ground=[], due_home=[])
    return recorder.folder


def features(path):
    return json.loads(path.read_text())["features"]


def in_metres(feature, origin=HERE):
    shape = shapely.geometry.shape(feature["geometry"])
    return shapely.transform(shape, lambda spots: np.column_stack(origin.to_enu(spots[:, 1], spots[:, 0])))


def unsearched(folder, origin=HERE):
    return shapely.union_all([in_metres(each, origin) for each in features(folder / "unsearched.geojson")])

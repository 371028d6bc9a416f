import json
import shutil

import numpy as np
import pytest
import shapely

import covey
import covey_sim
from covey.recordings import swaths, tracks
from covey.recordings.log import claim_flight_folder, read_flight
from covey.recordings.unsearched import simple_enough
from covey.sites.geometry import Origin
from covey.tasks.mission import sortie
from flight.sites import block, write_site
from reports.drawn_sorties import (
    FIELD,
    HERE,
    begin_sortie,
    eastwards,
    end_sortie,
    features,
    in_metres,
    unsearched,
)


def left(folder, *spots):
    return shapely.contains_xy(unsearched(folder), spots).tolist()


def test_unsearched_is_the_field_less_the_swaths_at_working_height(tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "ROWS_AT_ONCE", 101)
    end_sortie(begin_sortie(tmp_path, [eastwards(0, 28), eastwards(100, 27.9)])[0])
    exact = shapely.Polygon(FIELD) - shapely.LineString([(0, 0), (400, 0)]).buffer(20, quad_segs=64)
    assert unsearched(tmp_path).buffer(0.01).covers(exact)
    assert unsearched(tmp_path).area == pytest.approx(exact.area, abs=300)
    [patch] = features(tmp_path / "unsearched.geojson")
    outline, hole = map(shapely.LinearRing, patch["geometry"]["coordinates"])
    assert outline.is_ccw and not hole.is_ccw
    assert [in_metres(each).length for each in features(tmp_path / "tracks.geojson")] == pytest.approx(
        [400, 400], abs=0.01
    )
    assert swaths.SEES_FROM_BELOW_M == sortie.SEES_FROM_BELOW_M


def test_a_gap_is_searched_only_round_the_points_that_the_vehicle_reported(tmp_path):
    track = eastwards(0)
    track[100:400] = np.nan
    recorder, task = begin_sortie(tmp_path, [track], physics="external")
    for time_s, spot in [(20, (160, 80, 30)), (22, (np.nan,) * 3), (30, (240, 80, 30))]:
        recorder.step(time_s, task, None, np.zeros(1), 0, measured_enu_m=np.array([spot], float))
    end_sortie(recorder)
    assert left(tmp_path, (110, 0), (200, 0), (200, 80)) == [True] * 3
    assert left(tmp_path, (50, 0), (160, 80), (240, 80), (350, 0)) == [False] * 4
    lines = [each["properties"] for each in features(tmp_path / "tracks.geojson")]
    assert [(line["start_s"], line["end_s"]) for line in lines] == [(0, 9.9), (40, 50)]


def test_a_vehicle_searches_nothing_after_a_failsafe_or_its_last_sign_of_life(tmp_path):
    flown = [eastwards(0), eastwards(100), eastwards(200)]
    recorder, _ = begin_sortie(tmp_path, flown, heard_until_s=[10, 50, 50])
    recorder.event(45, "vehicle_lost", "it fell silent", 0, fault=True, outcome="the others fly on")
    recorder.event(25, "position_lost", "no position", 1, fault=True, outcome="its autopilot lands it")
    recorder.event(25, "homing", "it turns for home", 2)
    end_sortie(recorder)
    assert left(tmp_path, (80, 0), (105, 0), (200, 100), (225, 100), (400, 200)) == [0, 1, 0, 1, 0]


def test_a_second_sortie_starts_from_what_the_first_left(tmp_path):
    earlier = [{"rings": [[(100, -50), (200, -50), (200, 50), (100, 50)]]}]
    end_sortie(begin_sortie(tmp_path, [eastwards(0)], site={"unsearched": earlier})[0])
    assert unsearched(tmp_path).area == pytest.approx(100 * 60, abs=100)


@pytest.mark.parametrize("kind", ["holes", "patches", "outline"])
def test_ground_too_intricate_for_a_site_only_grows_and_its_slivers_are_stated(kind):
    spots = np.random.default_rng(0).uniform(0, 1000, (700, 2))
    discs, field = (
        shapely.union_all(shapely.buffer(shapely.points(spots), 4)),
        shapely.box(-9, -9, 1009, 1009),
    )
    if kind == "outline":
        field = shapely.Point(500, 500).buffer(800, quad_segs=3000)
    sliver = shapely.box(2000, 0, 2100, 0.5)
    ground = {"holes": field - discs, "patches": discs, "outline": field}[kind]
    simple = simple_enough(ground | sliver, field | sliver)
    assert shapely.get_num_coordinates(simple.patches).sum() <= 10_000
    assert len(shapely.get_rings(simple.patches)) <= 500
    assert (ground - shapely.union_all(simple.patches)).area < 1e-6
    assert simple.slivers_m2 == pytest.approx(50) and 0 < simple.added_m2 < field.area / 4


def test_shapes_are_cut_at_the_antimeridian(tmp_path):
    origin = Origin(lat_deg=-16.8, lon_deg=179.998, alt_m=0)
    end_sortie(begin_sortie(tmp_path, [eastwards(0)], origin=(-16.8, 179.998, 0))[0])
    for name in ("tracks", "unsearched"):
        [feature] = features(tmp_path / f"{name}.geojson")
        sides = shapely.bounds(shapely.get_parts(shapely.geometry.shape(feature["geometry"])))[:, ::2]
        assert len(sides) == 2 and np.abs(sides).max() == 180 and np.ptp(sides, axis=1).max() < 0.01
    assert unsearched(tmp_path, origin).area == pytest.approx(182_750, abs=400)


def test_finds_are_points_and_the_files_stay_with_the_flight(tmp_path):
    folder = tmp_path / "flight"
    claim_flight_folder(folder)
    recorder, _ = begin_sortie(folder, [eastwards(0)])
    recorder.find(40, 12.5, 0, 100, 5, 'a "red" coat')
    [find] = features(end_sortie(recorder) / "finds.geojson")
    assert find["properties"] == {"label": 'a "red" coat', "vehicle": 0, "found_s": 12.5, "received_s": 40}
    assert find["geometry"]["coordinates"] == pytest.approx(HERE.to_lat_lon(100, 5)[::-1], abs=1e-8)
    covey.report(folder, out=tmp_path / "elsewhere.html")
    claim_flight_folder(folder, overwrite=True)
    assert not list(tmp_path.rglob("*.geojson"))


@pytest.mark.slow
def test_a_flights_unsearched_ground_is_the_next_sorties_site(tmp_path, covey_cli):
    site, first = write_site(tmp_path, 150, block(2, 1, 10, -120), (0, 0, 40, 40)), tmp_path / "first"
    flown = covey_sim.rehearse("search", first, baseline="greedy", site=site, vehicles=2, endurance=2.5)
    stated = json.loads((first / "unsearched.geojson").read_text())
    assert 1 - stated["area_m2"] / (300**2 - 40**2) == pytest.approx(flown["metrics"]["found"], abs=0.02)

    second = shutil.copy(site, tmp_path / "second.toml")
    second.write_text(site.read_text() + 'unsearched = "first/unsearched.geojson"\n')
    read = json.loads(covey_cli("site", second, "--json")[1])
    assert sum(each["area_m2"] for each in read["unsearched"]) == pytest.approx(stated["area_m2"], rel=1e-3)
    status, output, _ = covey_cli(
        "eval", "search", "--baseline", "greedy", "--site", second, "--vehicles", 2, "--episodes", 1, "--json"
    )
    assert status == 0 and json.loads(output)["metrics"]["found"] > 0.9

    covey_sim.rehearse("search", tmp_path / "next", baseline="greedy", site=second, vehicles=2, endurance=2.5)
    origin = Origin(**read_flight(first).info.rules["site"]["origin"])
    before, after = unsearched(first, origin), unsearched(tmp_path / "next", origin)
    assert before.buffer(0.01).covers(after) and after.area < 0.9 * before.area

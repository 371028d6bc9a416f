"""Flights for tests that are only tracks, put through the real recorder."""

import numpy as np

from covey.tasks.registry import make_task
from covey_flight.ground.recording import Recorder
from recordings.recorded import flight_info

STEP_S = 0.1


def record_tracks(folder, instants, times_s=None, **info):
    """A recorder that has been fed positions [instants, vehicles, 3]."""
    task = make_task("coverage", {"vehicles": len(instants[0])})
    recorder = Recorder(folder, flight_info(task, "coverage", **info))
    times_s = STEP_S * np.arange(len(instants)) if times_s is None else times_s
    for time_s, positions in zip(times_s, instants, strict=True):
        recorder.track(float(time_s), np.array(positions, float))
    return recorder


def tracked(folder, instants, on_ground=(), due_home=(), failure=None, **info):
    """The summary of a flight that is only these positions."""
    recorder = record_tracks(folder, instants, **info)
    return recorder.close(failure=failure, on_ground=list(on_ground), due_home=list(due_home))


def sortie(pad=(0, 0, 0), end=None, sink_m_s=0.7, slide_m_s=0.0, fall_from_m=None, rest_s=6.0):
    """One vehicle's positions: it stands, climbs, crosses to `end` and comes down there."""
    pad, end = np.array(pad, float), np.array(pad if end is None else end, float)
    top_m = max(pad[2], end[2]) + 8

    def leg(start, stop, seconds):
        return np.linspace(start, stop, round(seconds / STEP_S) + 1)[1:]

    above_pad, above_end = np.append(pad[:2], top_m), np.append(end[:2], top_m)
    low = end + np.array([0, 0, fall_from_m or 3])
    parts = [leg(pad, pad, 3), leg(pad, above_pad, 5), leg(above_pad, above_end, 8)]
    parts.append(leg(above_end, low, (top_m - low[2]) / 1.5))
    elapsed_s = STEP_S * np.arange(1, 200)
    sunk_m = 4.9 * elapsed_s**2 if fall_from_m else sink_m_s * elapsed_s
    last = low + np.column_stack([slide_m_s * elapsed_s, 0 * elapsed_s, -sunk_m])
    last = last[last[:, 2] > end[2]]
    rest = np.append(last[-1, :2], end[2])
    hover = [leg(low, low, 2)] if fall_from_m else []
    return np.concatenate([*parts, *hover, last, leg(rest, rest, rest_s + STEP_S)])


def together(*tracks):
    """Tracks of several vehicles as instants. Each stays where it ended."""
    length = max(map(len, tracks))
    return np.stack([np.pad(track, ((0, length - len(track)), (0, 0)), "edge") for track in tracks], axis=1)

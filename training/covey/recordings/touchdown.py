"""How fast a vehicle met the ground, from rows whose times jitter and whose positions may be noisy."""

from typing import NamedTuple

import numpy as np

from covey.recordings.tracks import Block

HARD_SINK_M_S = 1.15  # between a landing's 0.7 and the safety filter's limit of 1.5
HARD_SLIDE_M_S = 2.0
FALLING_M_S = 3.0  # no descent under control is this fast
SEEN_BELOW_M = 2.0  # a vehicle that was last seen higher may have slowed since
WINDOWS_S = (0.4, 0.7, 1.0, 1.5)
FALL_MARGIN_M = 0.45  # at the least: noisy rows need more
PRECISE_M_S = 0.05


class Touchdown(NamedTuple):
    time_s: float
    position_enu_m: np.ndarray
    sink_m_s: float | None  # None where the rows of the last metres are missing
    slide_m_s: float | None

    @property
    def hard(self) -> bool:
        return (self.sink_m_s or 0) > HARD_SINK_M_S or (self.slide_m_s or 0) > HARD_SLIDE_M_S


def touchdown(track: Block, row: int) -> Touchdown:
    """`row` is the first of one vehicle's `track` that is on the ground."""
    times_s, positions = track
    time_s, position = float(times_s[row]), positions[row].copy()
    if not row:
        return Touchdown(time_s, position, None, None)
    # The ground has already slowed the row that is on it.
    approach = track.rows((times_s < time_s) & (times_s >= times_s[row - 1] - 2 * WINDOWS_S[-1]))
    drop_m = positions[row - 1, 2] - position[2]
    if drop_m > SEEN_BELOW_M or len(approach.times_s) < 3:
        mean_m_s = float(drop_m / (time_s - times_s[row - 1]))
        return Touchdown(time_s, position, mean_m_s if mean_m_s > FALLING_M_S else None, None)
    sink_m_s = _speed(approach.times_s, approach.positions[:, 2:], HARD_SINK_M_S)
    slide_m_s = _speed(approach.times_s, approach.positions[:, :2], HARD_SLIDE_M_S)
    if sink_m_s <= HARD_SINK_M_S:
        sink_m_s = _short_fall_m_s(approach, time_s, position[2]) or sink_m_s
    return Touchdown(time_s, position, sink_m_s, slide_m_s)


def _short_fall_m_s(approach: Block, time_s: float, ground_m: float) -> float | None:
    """A drop from a low hover has too few rows for a fit. It shows as too much height a moment before."""
    before_s, heights_m = time_s - approach.times_s, approach.positions[:, 2] - ground_m
    lately = (before_s > 0.25) & (before_s < 0.85)
    excess_m = heights_m[lately] - HARD_SINK_M_S * before_s[lately]
    margin_m = max(FALL_MARGIN_M, 4 * _noise_m(approach.times_s, approach.positions))
    if lately.sum() > 1 and np.sort(excess_m)[-2] > margin_m:
        return float(np.sort(heights_m[lately] / before_s[lately])[-2])
    return None


def _noise_m(times_s: np.ndarray, positions: np.ndarray) -> float:
    """The scatter of a row, from how far each lies off the line between its neighbours."""
    share = ((times_s[1:-1] - times_s[:-2]) / (times_s[2:] - times_s[:-2]))[:, None]
    off_line_m = positions[1:-1] - (1 - share) * positions[:-2] - share * positions[2:]
    return float(np.sqrt(np.mean(off_line_m**2) / 1.5))  # the neighbours add half of a row's own variance


def _speed(times_s: np.ndarray, positions: np.ndarray, limit_m_s: float) -> float:
    """The speed at the last row, over the shortest window that the noise allows.

    A long window would hide a short fall, and a short one would take noise for speed.
    """
    noise_m = _noise_m(times_s, positions)
    for window_s in WINDOWS_S:
        count = max(int(np.sum(times_s >= times_s[-1] - window_s - 1e-6)), 3)
        times, spots = times_s[-count:], positions[-count:]
        # The median slope (Theil-Sen) ignores a jump of the estimate.
        one, other = np.triu_indices(count, 1)
        slopes = (spots[other] - spots[one]) / (times[other] - times[one])[:, None]
        speed_m_s = float(np.linalg.norm(np.median(slopes, axis=0)))
        error_m_s = noise_m / (times.std() * np.sqrt(count))
        if error_m_s < PRECISE_M_S or speed_m_s - 6 * error_m_s > limit_m_s:
            break
    return speed_m_s

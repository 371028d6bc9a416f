"""Where each vehicle took off and came down."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.recordings.touchdown import Touchdown, touchdown
from covey.recordings.tracks import MAX_GAP_S, Block
from covey.sites.distances import HOME_WITHIN_M

HISTORY_S = 10.0
CONTACT_M, ALOFT_M = 0.15, 0.5  # in ground truth
# The estimate of a vehicle at rest moves less than this, in height and across.
BEYOND_DRIFT_M, BEYOND_JUMP_M = 2.0, 10.0
SETTLING_S = 12.0  # enough to sink BEYOND_DRIFT_M at a crawl
SINKING_M = 0.35  # from the mean height of one second to that of the next two
FASTEST_FALL_M_S = 40.0


@dataclass
class Sortie:
    """One vehicle's flight."""

    pad_enu_m: np.ndarray | None = None
    flew: bool = False
    last_s: float = 0.0
    last_enu_m: np.ndarray | None = None
    down: Touchdown | None = None  # from estimates, the end of its last descent, which may be in the air
    hard: Touchdown | None = None  # the first such contact, which ground truth alone can show
    stray: Touchdown | None = None  # likewise the first, away from its pad, that it flew on from

    def from_pad_m(self, position_enu_m: Any) -> float:
        assert self.pad_enu_m is not None
        return math.dist(position_enu_m[:2], self.pad_enu_m[:2])


class LandingWatch:
    """Follows ground truth, in which the ground is at 0."""

    def __init__(self, vehicles: int) -> None:
        self.sorties = [Sortie() for _ in range(vehicles)]
        self._history: Block | None = None
        self._aloft = np.zeros(vehicles, bool)

    def check(self, block: Block) -> None:
        if not len(block.times_s):
            return
        recent = block.after(self._history)
        self._history = recent.rows(recent.times_s >= recent.times_s[-1] - HISTORY_S)
        known = np.isfinite(block.positions[..., 0])
        firsts, lasts = known.argmax(axis=0), len(known) - 1 - known[::-1].argmax(axis=0)
        changing = self._changing(block.positions[..., 2])
        for vehicle in np.flatnonzero(known.any(axis=0)).tolist():
            sortie = self.sorties[vehicle]
            if sortie.pad_enu_m is None:
                sortie.pad_enu_m = block.positions[firsts[vehicle], vehicle].copy()
            if changing[vehicle]:
                track = recent.track(vehicle)
                if sortie.last_enu_m is not None and sortie.last_s < track.times_s[0]:
                    track = track.after(Block(np.array([sortie.last_s]), sortie.last_enu_m[None]))
                self._follow(vehicle, track, int(np.searchsorted(track.times_s, block.times_s[0])))
            sortie.last_s = float(block.times_s[lasts[vehicle]])
            sortie.last_enu_m = block.positions[lasts[vehicle], vehicle].copy()

    def finish(self, blocks: Iterable[Block]) -> None:
        """`blocks` are the same tracks again. Ground truth does not need them."""

    def _changing(self, heights_m: np.ndarray) -> np.ndarray:
        """Which vehicles may leave or meet the ground in a block."""
        return np.where(self._aloft, heights_m < CONTACT_M, heights_m > ALOFT_M).max(axis=0)

    def _follow(self, vehicle: int, track: Block, row: int) -> None:
        """The rows of `track` from `row` on are new."""
        sortie, heights_m = self.sorties[vehicle], track.positions[:, 2]
        while (
            ahead := heights_m[row:] < CONTACT_M if self._aloft[vehicle] else heights_m[row:] > ALOFT_M
        ).any():
            row += int(ahead.argmax())
            self._aloft[vehicle] ^= True
            if self._aloft[vehicle]:
                standing = track.positions[:row][heights_m[:row] < CONTACT_M]
                if len(standing) and not sortie.flew:
                    sortie.pad_enu_m = standing[-1]
                if (
                    sortie.down
                    and not sortie.stray
                    and sortie.from_pad_m(sortie.down.position_enu_m) > HOME_WITHIN_M
                ):
                    sortie.stray = sortie.down
                sortie.flew, sortie.down = True, None
            else:
                sortie.down = touchdown(track, row)
                sortie.hard = sortie.hard or (sortie.down if sortie.down.hard else None)


class EstimatedLandingWatch(LandingWatch):
    """Follows the vehicles' own estimates. The ground is wherever a vehicle's last descent ends."""

    def _changing(self, heights_m: np.ndarray) -> np.ndarray:
        return ~self._aloft

    def _follow(self, vehicle: int, track: Block, row: int) -> None:
        sortie, (times_s, positions) = self.sorties[vehicle], track
        assert sortie.pad_enu_m is not None
        # Drift is slow, so a climb is measured from a little before.
        earlier = np.maximum(np.searchsorted(times_s, times_s - HISTORY_S) - 1, 0)
        climbed = positions[:, 2] - positions[earlier, 2] > BEYOND_DRIFT_M
        climbed |= positions[:, 2] - sortie.pad_enu_m[2] > 2 * BEYOND_DRIFT_M
        if climbed[row:].any():
            row += int(climbed[row:].argmax())
            before = positions[earlier[row] : max(row, 1)]
            sortie.pad_enu_m = np.median(before[before[:, 2] < before[:, 2].min() + ALOFT_M], axis=0)
            sortie.flew = self._aloft[vehicle] = True

    def finish(self, blocks: Iterable[Block]) -> None:
        """Read the tracks again, now that it is known where each ends."""
        arrivals = {
            vehicle: _Arrival(sortie.last_enu_m)
            for vehicle, sortie in enumerate(self.sorties)
            if sortie.flew and sortie.last_enu_m is not None
        }
        for block in blocks if arrivals else ():
            for vehicle, arrival in arrivals.items():
                arrival.add(block.track(vehicle))
        for vehicle, arrival in arrivals.items():
            self.sorties[vehicle].down = arrival.touchdown()


class _Arrival:
    """Keeps the rows about the time when a vehicle was last away from the place where its track ends."""

    def __init__(self, end_enu_m: np.ndarray) -> None:
        self._end_enu_m = end_enu_m
        self._track = Block(np.empty(0), np.empty((0, 3)))
        self._recent = self._track
        self._away_s = -np.inf

    def add(self, rows: Block) -> None:
        if not len(rows.times_s):
            return
        east, north, up = (rows.positions - self._end_enu_m).T
        away = (up > BEYOND_DRIFT_M) | (np.hypot(east, north) > BEYOND_JUMP_M)
        recent = rows.after(self._recent)
        self._recent = recent.rows(recent.times_s >= recent.times_s[-1] - HISTORY_S)
        if away.any():
            self._away_s = rows.times_s[away][-1]
            track = recent.rows(recent.times_s >= self._away_s - HISTORY_S)
        else:
            track = rows.after(self._track)
        arrived_s = track.times_s.min(where=track.times_s > self._away_s, initial=np.inf)
        self._track = track.rows(track.times_s <= arrived_s + SETTLING_S)

    def touchdown(self) -> Touchdown:
        track = self._track if np.isfinite(self._away_s) else self._recent
        times_s, heights_m = track.times_s, track.positions[:, 2]
        first = int(np.searchsorted(times_s, self._away_s, "right"))
        # The ground's height is read just after the descent stops, before the estimate can drift.
        sums_m, rows = np.append(0, np.cumsum(heights_m)), np.arange(len(times_s))
        since = np.minimum(np.searchsorted(times_s, times_s - 1), np.maximum(rows - 1, 0))
        until = np.searchsorted(times_s, times_s + 2, "right")
        before_m = (sums_m[rows + 1] - sums_m[since]) / (rows + 1 - since)
        sinking = before_m - (sums_m[until] - sums_m[rows]) / (until - rows) > SINKING_M
        sinking[:first] = False
        stopped_s = times_s[sinking][-1] + 0.5 if sinking.any() else times_s[-1] - MAX_GAP_S
        resting = (times_s >= min(stopped_s, times_s[-1])) & (rows >= first)
        resting &= times_s <= times_s[resting][0] + MAX_GAP_S
        row = first + int(np.argmax(heights_m[first:] <= np.median(heights_m[resting]) + CONTACT_M))
        down = touchdown(track, row)
        if (down.sink_m_s or 0) > FASTEST_FALL_M_S:  # the estimate was reset
            down = down._replace(sink_m_s=None, slide_m_s=None)
        return down._replace(position_enu_m=np.median(track.positions[resting], axis=0))

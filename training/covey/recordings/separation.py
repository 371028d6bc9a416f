"""How close the vehicles came: horizontally, while they were near each other in height."""

import numpy as np

from covey.recordings.breach import Breach, Breaches
from covey.recordings.tracks import MAX_GAP_S, Block
from covey.sites.distances import LEAST_ABOVE_M, LEAST_APART_M

PAIR_LEGS_AT_ONCE, FEWEST_LEGS_AT_ONCE = 20_000, 16


def closest_approach(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The least horizontal length of offsets [..., 3] that move straight, while within LEAST_ABOVE_M.

    It is infinite for one that is never that near in height, or is not known.
    """
    (east, north, up), (to_east, to_north, to_up) = (
        np.moveaxis(starts, -1, 0),
        np.moveaxis(ends - starts, -1, 0),
    )
    level = (np.minimum(up, ends[..., 2]) < LEAST_ABOVE_M) & (np.maximum(up, ends[..., 2]) > -LEAST_ABOVE_M)
    climb = np.where(to_up == 0, 1e-12, to_up)
    edges = np.clip([(-LEAST_ABOVE_M - up) / climb, (LEAST_ABOVE_M - up) / climb], 0, 1)
    nearest = -(east * to_east + north * to_north) / np.maximum(to_east**2 + to_north**2, 1e-12)
    share = np.clip(nearest, edges.min(axis=0), edges.max(axis=0))
    return np.where(level, np.hypot(east + share * to_east, north + share * to_north), np.inf)


class SeparationWatch:
    """Counts each encounter of a pair once, however long it lasts."""

    def __init__(self, vehicles: int, breaches: Breaches) -> None:
        self.least_m = np.inf
        self._breaches = breaches
        self._first, self._second = np.triu_indices(vehicles, 1)
        self._close = np.zeros(len(self._first), bool)
        self._open: dict[int, tuple[int, float]] = {}  # by pair: its place in the list, and its least so far

    def check(self, block: Block) -> np.ndarray:
        """The least separation on each leg of a bridged block."""
        count = len(block.times_s) - 1
        if not len(self._first):
            return np.full(count, np.inf)
        size = max(PAIR_LEGS_AT_ONCE // len(self._first), FEWEST_LEGS_AT_ONCE)
        parts = [self._check(block.rows(slice(at, at + size + 1))) for at in range(0, count, size)]
        least_m = np.concatenate(parts)
        self.least_m = min(self.least_m, least_m.min())
        return least_m

    def _check(self, block: Block) -> np.ndarray:
        pairs = self._candidates(block.positions)
        offsets = block.positions[:, self._first[pairs]] - block.positions[:, self._second[pairs]]
        # Where a leg is not known, only its end counts.
        known = (np.diff(block.times_s) <= MAX_GAP_S)[:, None, None] & np.isfinite(offsets[:-1])
        gaps_m = closest_approach(np.where(known, offsets[:-1], offsets[1:]), offsets[1:])
        close = gaps_m < LEAST_APART_M
        if close.any():
            self._note(block.times_s[1:], pairs, gaps_m)
        self._close[:] = False
        self._close[pairs] = close[-1]
        self._open = {pair: encounter for pair, encounter in self._open.items() if self._close[pair]}
        return gaps_m.min(axis=1, initial=np.inf)

    def _candidates(self, positions: np.ndarray) -> np.ndarray:
        """The pairs that could be the nearest or too close, by the boxes round their tracks."""
        middle = np.fmax.reduce(positions) / 2 + np.fmin.reduce(positions) / 2
        reach = np.fmax.reduce(positions) - middle
        apart = np.abs(middle[self._first] - middle[self._second])
        slack = reach[self._first] + reach[self._second] + 1e-6
        least, most = np.maximum(apart - slack, 0), apart + slack
        whole = np.isfinite(positions[..., 0]).all(axis=0)
        always_level = whole[self._first] & whole[self._second] & (most[:, 2] < LEAST_ABOVE_M)
        bound_m2 = max((most[always_level, :2] ** 2).sum(axis=1).min(initial=np.inf), LEAST_APART_M**2)
        return np.flatnonzero(
            (least[:, 2] < LEAST_ABOVE_M) & (least[:, 0] ** 2 + least[:, 1] ** 2 <= bound_m2)
        )

    def _note(self, times_s: np.ndarray, pairs: np.ndarray, gaps_m: np.ndarray) -> None:
        breaches, close = self._breaches, gaps_m < LEAST_APART_M

        def follow(leg: int, column: int, place: int, least_m: float) -> None:
            pair = int(pairs[column])
            lasts = np.logical_and.accumulate(close[leg:, column])
            least_m = gaps_m[leg:, column].min(where=lasts, initial=least_m)
            text = f"came within {least_m:.2f} m of vehicle {self._second[pair]}"
            breaches.listed[place] = breaches.listed[place]._replace(text=text)
            if lasts[-1]:
                self._open[pair] = (place, least_m)

        before, self._open = self._open, {}
        for column in np.flatnonzero(np.isin(pairs, list(before))).tolist():
            follow(0, column, *before[pairs[column]])
        onsets = np.argwhere(close & ~np.vstack([self._close[pairs], close[:-1]]))
        listed = onsets[: breaches.room("separation")].tolist()
        for leg, column in listed:
            one, other = int(self._first[pairs[column]]), int(self._second[pairs[column]])
            breaches.add(Breach(times_s[leg], one, "separation", "", other))
            follow(leg, column, len(breaches.listed) - 1, np.inf)
        breaches.counts["separation"] += len(onsets) - len(listed)

"""Whether the vehicles kept to the fence and under the ceiling, and by how much."""

import numpy as np
import shapely

from covey.recordings.breach import Breach, Breaches
from covey.recordings.log import FenceRecord
from covey.recordings.tracks import MAX_GAP_S, Block, legs


class FenceWatch:
    """Counts each time that a vehicle goes where it may not be, however long it stays."""

    def __init__(self, fence: FenceRecord, vehicles: int, breaches: Breaches) -> None:
        self.clearance_m = np.inf  # horizontal, and negative past the fence
        self._fence, self._breaches = fence, breaches
        self._pads_up_m = np.full(vehicles, np.nan)
        self._free, self._zones = fence.to_fence().free, [zone.to_zone().polygon for zone in fence.keep_out]
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(self._free)))
        self._edges = shapely.STRtree(
            [edge for ring in rings for edge in shapely.linestrings(np.stack([ring[:-1], ring[1:]], axis=1))]
        )
        self._past = {kind: np.zeros(vehicles, bool) for kind in ("fence", "ceiling")}

    def check(self, block: Block) -> None:
        """`block` is bridged."""
        if self._fence.keep_in or self._zones:
            for vehicle in self._doubtful(block):
                self._check_fence(vehicle, block)
        if (ceiling_m := self._fence.ceiling_m) is not None:
            heights_m, unseen = block.positions[..., 2], np.flatnonzero(np.isnan(self._pads_up_m))
            self._pads_up_m[unseen] = heights_m[np.isfinite(heights_m).argmax(axis=0)[unseen], unseen]
            # Heights count from the highest pad, the ceiling from the lowest.
            limit_m = ceiling_m + np.fmin.reduce(self._pads_up_m, initial=0)
            above = (block.positions[..., 2] > limit_m).any(axis=0)
            for vehicle in np.flatnonzero(above | self._past["ceiling"]).tolist():
                times_s, positions = block.rows(slice(1, None)).track(vehicle)
                for row in self._onsets("ceiling", vehicle, positions[:, 2] > limit_m):
                    text = f"rose above the ceiling of {ceiling_m:g} m"
                    self._breaches.add(Breach(times_s[row], vehicle, "ceiling", text))

    def _doubtful(self, block: Block) -> list[int]:
        """Clears each unbroken track that stays inside, as one line. Returns the other vehicles."""
        spots = block.positions[..., :2].swapaxes(0, 1)
        clear = np.isfinite(spots).all(axis=(1, 2)) & (np.diff(block.times_s).max() <= MAX_GAP_S)
        clear &= shapely.intersects_xy(self._free, *spots[:, 0].T)
        if clear.any():
            gaps_m = self._from_edge_m(shapely.linestrings(spots[clear]))
            self.clearance_m = gaps_m.min(where=gaps_m > 0, initial=self.clearance_m)
            clear[clear] = gaps_m > 0
        self._past["fence"][clear] = False
        return np.flatnonzero(~clear).tolist()

    def _check_fence(self, vehicle: int, block: Block) -> None:
        starts, ends = legs(Block(block.times_s, block.positions[:, vehicle, :2]))
        known = np.isfinite(ends[:, 0])
        if not known.any():
            return
        times_s, starts, ends = block.times_s[1:][known], starts[known], ends[known]
        lines = shapely.linestrings(np.stack([starts, ends], axis=1))
        gaps_m = self._from_edge_m(lines)
        ends_out = ~shapely.intersects_xy(self._free, *ends.T)
        # A thin wall or a corner can be crossed between two rows.
        cut = (gaps_m == 0) & ~ends_out & shapely.intersects_xy(self._free, *starts.T)
        cut[cut] = (starts[cut] != ends[cut]).any(axis=1) & ~shapely.covers(self._free, lines[cut])
        gaps_m[ends_out] = -self._from_edge_m(shapely.points(ends[ends_out]))
        self.clearance_m = min(self.clearance_m, gaps_m.min())
        for row in self._onsets("fence", vehicle, ends_out | cut):
            path = lines[row] if cut[row] else shapely.Point(ends[row])
            entered = np.flatnonzero([zone.intersects(path) for zone in self._zones])
            names = [f"entered the keep-out {self._fence.keep_out[zone].name}".strip() for zone in entered]
            self._breaches.add(Breach(times_s[row], vehicle, "fence", [*names, "left the keep-in area"][0]))

    def _from_edge_m(self, shapes: np.ndarray) -> np.ndarray:
        # GEOS's prepared distance crashes on the line of a vehicle that stands still.
        (found, _), nearest_m = self._edges.query_nearest(shapes, return_distance=True, all_matches=False)
        gaps_m = np.zeros(len(shapes))
        gaps_m[found] = nearest_m
        return gaps_m

    def _onsets(self, kind: str, vehicle: int, past: np.ndarray) -> list[int]:
        states = np.append(self._past[kind][vehicle], past)
        self._past[kind][vehicle] = states[-1]
        return np.flatnonzero(states[1:] & ~states[:-1]).tolist()

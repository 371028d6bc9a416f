"""The fence as the filter sees it: walls to brake for, and room to fly round in."""

from typing import Any

import numpy as np
import shapely

from covey.sites.distances import FENCE_MARGIN_M
from covey.sites.geometry import Fence, inset, rings_of
from covey_flight.onboard.safety.limits import Limits
from covey_flight.onboard.safety.routes import Routes, as_point
from covey_flight.onboard.safety.solver import RETREAT_S, Bound

WALL_MARGIN_M = 1.5
SMOOTHING_M = 0.1  # finer detail of a fence comes out of that margin
RECHECK_M = 2.0


def _lines(starts: Any, ends: Any) -> Any:
    pairs = np.stack(np.broadcast_arrays(starts, ends), axis=-1)
    return shapely.linestrings(pairs.real, pairs.imag)


class Airspace:
    """It holds nothing of any one vehicle, so a process's vehicles can share one."""

    def __init__(self, fence: Fence, limits: Limits | None = None) -> None:
        self.fence, self.limits = fence, limits or Limits()
        buffer_m = self.limits.fence_buffer_m
        self.free = (inset(fence.free, buffer_m) if buffer_m else fence.free).simplify(SMOOTHING_M)
        shapely.prepare(self.free)
        self.routes = Routes(
            inset(self.free, FENCE_MARGIN_M, join_style="mitre", mitre_limit=1.5),
            inset(self.free, WALL_MARGIN_M + SMOOTHING_M, quad_segs=4),
        )
        rings = rings_of(self.free)
        self.wall_starts = np.concatenate([ring[:-1] for ring in rings])
        self.wall_ends = np.concatenate([ring[1:] for ring in rings])
        self.walls = shapely.STRtree(_lines(self.wall_starts, self.wall_ends))


class Walls:
    """The walls near one vehicle. They are looked up again only when it has moved."""

    def __init__(self, airspace: Airspace) -> None:
        self.airspace = airspace
        limits = airspace.limits
        ahead_s = limits.braking_s + limits.runaway_s(limits.max_speed_m_s)
        self.reach_m = WALL_MARGIN_M + limits.max_speed_m_s * ahead_s + RECHECK_M
        self.anchor, self.anchor_clearance_m, self.valid_m = 0j, 0.0, -1.0
        self.spare_m = 0.0  # the widest margin that the last look-up serves
        self.starts = self.sides = np.zeros(0, complex)

    def clearance_m(self, position: complex, margin_m: float) -> float:
        """No wall is nearer than this. It is negative outside the fence."""
        space = self.airspace
        moved_m = abs(position - self.anchor)
        if moved_m > self.valid_m or margin_m > self.spare_m:
            self.spare_m = margin_m + RECHECK_M / 2
            reach_m = self.reach_m + self.spare_m
            point = as_point(position)
            self.anchor, moved_m = position, 0.0
            self.anchor_clearance_m = float(space.walls.query_nearest(point, return_distance=True)[1][0])
            self.valid_m = max(self.anchor_clearance_m - reach_m, RECHECK_M)
            near = space.walls.query(point, "dwithin", reach_m + RECHECK_M)
            self.starts, self.sides = space.wall_starts[near], space.wall_ends[near] - space.wall_starts[near]
            if not shapely.contains_xy(space.free, position.real, position.imag):
                self.anchor_clearance_m = 0.0
        if moved_m < self.anchor_clearance_m:
            return self.anchor_clearance_m - moved_m
        return 0.0 if shapely.contains_xy(space.free, position.real, position.imag) else -1.0

    def nearer_than(self, position: complex, distance_m: float) -> bool:
        return bool((np.abs(self._nearest(position)) < distance_m).any())

    def _nearest(self, position: complex) -> np.ndarray:
        """The offset to each wall's nearest point."""
        offsets = self.starts - position
        return offsets + self.sides * np.minimum(np.maximum((-offsets / self.sides).real, 0), 1)

    def bounds(
        self, position: complex, stop: complex, speed_m_s: float, margin_m: float, jump: complex
    ) -> list[Bound]:
        """Each wall is wholly beyond its bound's line, so together they mark out a convex, free cell.

        The vehicle may instead be `jump` away from its position, and that place stays inside too.
        """
        nearest = self._nearest(position)
        distances_m = np.abs(nearest) + 1e-12
        towards = nearest / distances_m
        # Flying away earns no room: an estimated velocity can be off for many seconds.
        closing_m = np.maximum(((stop - position) * towards.conjugate()).real, 0)
        closing_m += np.maximum((jump * towards.conjugate()).real, 0)
        gaps_m = distances_m - WALL_MARGIN_M - margin_m - closing_m
        # Slow enough to stay inside even if the autopilot is left flying this setpoint.
        speeds = np.minimum(self.airspace.limits.within_m_s(gaps_m), gaps_m / RETREAT_S)
        return [
            Bound(towards.item(wall), speeds.item(wall), "fence")
            for wall in (speeds < speed_m_s).nonzero()[0].tolist()
        ]

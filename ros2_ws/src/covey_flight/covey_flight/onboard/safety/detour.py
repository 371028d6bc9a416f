"""Going round: to a waypoint behind a keep-out or peers, or past a keep-out that a policy walks into."""

import math
from itertools import pairwise

import numpy as np
import shapely

from covey_flight.onboard.safety.airspace import WALL_MARGIN_M, Airspace
from covey_flight.onboard.safety.routes import Routes, as_complex

ARRIVED_M = 1.0
SAME_M = 0.01
WAIT_S = 2.0
DEEPEST_MOVES = 15  # a keep-out that is more moves deep than this is not crossed for a single move
SLOWEST_M_S = 0.5  # a detour that takes longer than at this speed is given up
STUCK_S = 3.0
LEFT_M = 3.0
PEERS_WITHIN_M = 20.0


class Detour:
    """A policy sees no keep-outs, and half-way round one it would turn back. So a detour is flown out."""

    def __init__(self, airspace: Airspace) -> None:
        self.airspace, self.routes = airspace, airspace.routes
        self.route: list[complex] = []
        self.avoided = np.zeros(0, complex)  # the peers that the route goes round
        self.waypoint = complex(math.inf)
        self.overruled = False  # a later waypoint than the route's own is being ignored
        self.checked_s = self.until_s = self.move_m = -math.inf
        self.crossing: tuple[complex, complex] | None = None  # where the last one came out, and its direction
        self.progress = (self.waypoint, math.inf, 0.0)  # towards which spot, how near it has got, and when

    def aim(
        self, now_s: float, position: complex, waypoint: complex | None, clearance_m: float
    ) -> complex | None:
        """Where to head instead of the waypoint, if anywhere."""
        if waypoint is None:
            self.route, self.waypoint = [], complex(math.inf)
            return None
        move_m = abs(waypoint - position)
        new = abs(waypoint - self.waypoint) > SAME_M
        if new:
            self.waypoint = waypoint
        sees_fence = self.airspace.limits.sees_fence
        if sees_fence and new and self.route and abs(self.route[-1] - waypoint) > ARRIVED_M:
            self._start_over()
        if self.route:
            if abs(self.route[-1] - position) < ARRIVED_M:
                # A waypoint from half-way round is out of date here, so the next is waited for.
                self.until_s = min(self.until_s, now_s + WAIT_S * (self.overruled and not new))
            another_errand = new and move_m > 2 * self.move_m + ARRIVED_M
            self.overruled |= new
            if another_errand or now_s >= self.until_s:
                self.route = []
        if not self.route and move_m > clearance_m - WALL_MARGIN_M and (new or now_s > self.checked_s + 1):
            self.checked_s, self.move_m, self.overruled = now_s, move_m, False
            self._round_keep_outs(now_s, position, waypoint)
        aim = self._follow(position) if self.route else None
        if sees_fence and aim is not None and abs(aim - waypoint) < SAME_M and not len(self.avoided):
            self.route, aim = [], None  # the way is clear, and the policy may not mean to stop there
        return aim

    def left_m(self, position: complex) -> float:
        return sum(abs(b - a) for a, b in pairwise([position, *self.route]))

    def held_up(self, now_s: float, position: complex, peers: np.ndarray, keep_m: float) -> None:
        """Peers are in the way. If that lasts, plan round them as if they were keep-outs."""
        goal = self.route[-1] if self.route and self.overruled else self.waypoint
        left_m = abs(goal - position)
        last_goal, nearest_m, since_s = self.progress
        if goal != last_goal or left_m < nearest_m - 0.5:
            self.progress = goal, left_m, now_s
        elif now_s > since_s + STUCK_S and math.isfinite(left_m):
            self.progress = goal, left_m, now_s
            near = peers[np.abs(peers - position) < PEERS_WITHIN_M]
            routes = self.airspace.routes.avoiding(near, keep_m)
            start = _start(routes, position)
            reachable = routes.entrance(goal, routes.room_at(start))
            if abs(reachable - goal) < ARRIVED_M and not routes.roomy.is_empty:
                if not self.route:
                    self.move_m, self.overruled = left_m, False
                self._set_out(now_s, routes, start, reachable)
                self.avoided = near
                if self.route[-1:] != [reachable]:  # they wall it in: waiting is better than wandering
                    self._start_over()

    def review(self, peers: np.ndarray) -> None:
        """A way round peers is given up once one of them has left."""
        if not (np.abs(self.avoided[:, None] - peers) < LEFT_M).any(axis=1).all():
            self._start_over()

    def _start_over(self) -> None:
        self.route, self.avoided, self.checked_s = [], self.avoided[:0], -math.inf

    def _round_keep_outs(self, now_s: float, position: complex, waypoint: complex) -> None:
        routes = self.airspace.routes
        start = _start(routes, position)
        if routes.roomy.is_empty or routes.sees(start, waypoint):
            return
        room = routes.room_at(start)
        meant = self.airspace.limits.sees_fence or routes.admits(waypoint)
        beyond = None if meant else self._far_side(room, position, waypoint)
        goal = routes.entrance(waypoint, room) if beyond is None else beyond
        if not routes.sees(start, goal):
            self._set_out(now_s, routes, start, goal)
            if beyond is not None:
                self.crossing = beyond, waypoint - position

    def _set_out(self, now_s: float, routes: Routes, start: complex, goal: complex) -> None:
        self.routes, self.route, self.avoided = routes, routes.route(start, goal), self.avoided[:0]
        self.until_s = now_s + 5 + self.left_m(start) / SLOWEST_M_S

    def _far_side(self, room: shapely.Polygon, position: complex, waypoint: complex) -> complex | None:
        """Where a move into a keep-out would come out again."""
        move = waypoint - position
        if abs(move) < ARRIVED_M / 4:
            return None
        if self.crossing:
            came_out, direction = self.crossing
            if abs(position - came_out) < 3 * abs(direction) and (move / direction).real < 0:
                return None  # it turned straight back: what it wants is inside
        end = waypoint + DEEPEST_MOVES * move
        ray = shapely.linestrings([waypoint.real, end.real], [waypoint.imag, end.imag])
        spots = as_complex(ray.intersection(room))
        return complex(spots[abs(spots - waypoint).argmin()]) if len(spots) else None

    def _follow(self, position: complex) -> complex | None:
        routes, start = self.routes, _start(self.routes, position)
        while len(self.route) > 1 and routes.sees(start, self.route[1]):
            del self.route[0]
        if not routes.sees(start, self.route[0]):  # pushed off the route
            self.route = routes.route(start, self.route[-1])
        return self.route[0] if self.route else None


def _start(routes: Routes, position: complex) -> complex:
    return position if routes.admits(position) else routes.entrance(position)

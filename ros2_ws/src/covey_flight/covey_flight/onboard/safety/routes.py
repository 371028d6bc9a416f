"""Shortest ways through an area of any shape."""

import heapq
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from covey.sites.geometry import rings_of

ROUTE_WORK = 15_000  # in sight lines: about a tenth of a second


def as_point(spot: complex) -> shapely.Point:
    return shapely.points(spot.real, spot.imag)


def as_complex(geometry: Any) -> np.ndarray:
    return shapely.get_coordinates(geometry).view(complex)[:, 0]


class Routes:
    """They bend at the corners of `roomy`, and may cut across `passable`, which is a little larger."""

    def __init__(self, roomy: Any, passable: Any) -> None:
        self.roomy, self.passable = roomy, passable
        shapely.prepare([roomy, passable])

    def avoiding(self, spots: np.ndarray, radius_m: float) -> "Routes":
        points = shapely.multipoints(shapely.points(spots.real, spots.imag))
        return Routes(
            self.roomy.difference(points.buffer(1.2 * radius_m, quad_segs=3)),
            self.passable.difference(points.buffer(0.97 * radius_m, quad_segs=3)),
        )

    def admits(self, spot: complex) -> bool:
        return shapely.contains_xy(self.passable, spot.real, spot.imag)

    def entrance(self, spot: complex, area: Any = None) -> complex:
        """The nearest spot that is well inside the fence."""
        line = shapely.shortest_line(self.roomy if area is None else area, as_point(spot))
        return spot if line is None else complex(as_complex(line)[0])

    def sees(self, start: complex, end: complex) -> bool:
        return self.passable.covers(shapely.linestrings([start.real, end.real], [start.imag, end.imag]))

    def room_at(self, spot: complex) -> Any:
        """The part of `roomy` that a vehicle here can reach, if keep-outs cut it in several."""
        parts = shapely.get_parts(self.roomy)
        return parts[shapely.distance(parts, as_point(spot)).argmin()] if len(parts) > 1 else self.roomy

    @cached_property
    def _corners(self) -> np.ndarray:
        """[3, corners]: each corner that juts into `roomy`, and its two sides."""
        found = [np.zeros((3, 0), complex)]
        for ring in rings_of(self.roomy):
            spots = ring[:-1]
            back, on = np.roll(spots, 1) - spots, np.roll(spots, -1) - spots
            found.append(np.array([spots, back, on])[:, (back.conjugate() * on).imag > 0])
        return np.concatenate(found, axis=1)

    def route(self, start: complex, goal: complex) -> list[complex]:
        """The bends of the shortest way, then the goal. It is empty if there is no way."""
        entrance = self.entrance(start)
        way = self._search(entrance, goal)
        return [entrance, *way] if way and not self.sees(start, way[0]) else way

    def length_m(self, start: complex, goal: complex) -> float:
        """Of the shortest way; the straight line's, if there is none."""
        return float(self.legs_m(start, goal).sum())

    def legs_m(self, start: complex, goal: complex) -> np.ndarray:
        """The length of each straight part of that way."""
        if self.roomy.is_empty or self.sees(start, goal):
            return np.array([abs(goal - start)])
        return np.abs(np.diff([start, *self.route(start, self.entrance(goal)), goal]))

    def _search(self, start: complex, goal: complex) -> list[complex]:
        """A* over the corners.

        The work is bounded, since setpoints must keep coming. If it runs out, the way ends at the corner
        that got nearest to the goal, and the rest is planned from there.
        """
        spots, back, on = self._corners
        to_goal = np.abs(goal - spots)
        reached = np.zeros(len(spots), bool)
        # An entry is a way so far, and the legs on from it that are still untried, best last.
        queue: list[tuple[float, tuple[int, ...], float, list[int]]] = []

        def end_of(way: tuple[int, ...]) -> complex:
            return spots.item(way[-1]) if way else start

        def offer(way: tuple[int, ...], flown_m: float, legs: list[int]) -> None:
            if legs:
                least_m = flown_m + abs(spots.item(legs[-1]) - end_of(way)) + to_goal.item(legs[-1])
                heapq.heappush(queue, (least_m, way, flown_m, legs))

        def branch(way: tuple[int, ...], flown_m: float) -> None:
            rays = (spots - end_of(way)).conjugate()
            useful = ~reached & ((rays * back).imag * (rays * on).imag >= -1e-9)
            if way:  # a shortest way only grazes a corner, at both ends of a leg
                useful &= (rays * back[way[-1]]).imag * (rays * on[way[-1]]).imag >= -1e-9
            legs = np.flatnonzero(useful)
            offer(way, flown_m, legs[np.argsort(-np.abs(rays[legs]) - to_goal[legs])].tolist())

        if self.sees(start, goal):
            return [goal]
        branch((), 0.0)
        nearest: tuple[float, tuple[int, ...]] = (abs(goal - start), ())
        work = 0
        while queue and work < ROUTE_WORK:
            _, way, flown_m, legs = heapq.heappop(queue)
            corner = legs.pop()
            offer(way, flown_m, legs)
            work += 1
            if not reached[corner] and self.sees(end_of(way), spot := spots.item(corner)):
                reached[corner] = True
                if self.sees(spot, goal):
                    return [*spots[list(way)].tolist(), spot, goal]
                branch((*way, corner), flown_m + abs(spot - end_of(way)))
                nearest = min(nearest, (to_goal.item(corner), (*way, corner)))
                work += 4 + len(spots) // 500
        return spots[list(nearest[1])].tolist()

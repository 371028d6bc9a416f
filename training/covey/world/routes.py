"""Shortest ways round a site's fence and keep-outs, for kernels."""

from typing import NamedTuple

import numpy as np
import shapely

from covey.compiled import kernel
from covey.errors import InputError
from covey.sites.geometry import Fence, inset, rings_of
from covey.world.plane import clear_share, cross, encloses, inside, length, unit, walls_of

WALL_M = 3.0  # plans keep this far inside the fence, so that the safety filter need not turn them
DETAIL_M = 1.0  # finer detail of a fence comes out of that distance
CORNER_M = 3.0  # routes bend this far from the corners of the walls


class Roads(NamedTuple):
    """One site's walls, the corners that routes bend at, and the shortest ways between those."""

    walls: np.ndarray  # [walls, 2]
    corners: np.ndarray  # [corners]
    between_m: np.ndarray  # [corners, corners]


def room_of(fence: Fence, pad: complex) -> shapely.Polygon:
    """The part of the site that can be reached from this pad."""
    parts = shapely.get_parts(inset(fence.free, WALL_M, join_style="mitre", mitre_limit=1.5))
    parts = parts[~shapely.is_empty(parts)]
    if not len(parts):
        raise InputError(f"no place in the site is {WALL_M:g} m clear of the fence and its keep-outs")
    return parts[shapely.distance(parts, shapely.Point(pad.real, pad.imag)).argmin()].simplify(DETAIL_M)


def roads_of(room: shapely.Polygon) -> Roads:
    walls, found = walls_of(room), []
    for ring in rings_of(room):
        spots = ring[:-1]
        back, on = np.roll(spots, 1) - spots, np.roll(spots, -1) - spots
        found.append(np.array([spots, back, on])[:, (back.conjugate() * on).imag > 0])
    spots, back, on = np.ascontiguousarray(np.concatenate(found, axis=1))
    corners = _stood_off(walls, spots, back, on)
    return Roads(walls, corners, _shortest_ways(walls, corners, spots, back, on))


@kernel
def _stood_off(walls: np.ndarray, spots: np.ndarray, back: np.ndarray, on: np.ndarray) -> np.ndarray:
    corners = np.empty_like(spots)
    for index, spot in enumerate(spots):
        away = CORNER_M * unit(1j * (unit(on[index]) - unit(back[index])))
        while length(away) > 0.01 and not encloses(walls, spot + 2 * away):  # a narrow gap
            away *= 0.5
        corners[index] = spot + away
    return corners


@kernel
def _shortest_ways(
    walls: np.ndarray, corners: np.ndarray, spots: np.ndarray, back: np.ndarray, on: np.ndarray
) -> np.ndarray:
    count = len(corners)
    between_m = np.full((count, count), np.inf, np.float32)
    for one in range(count):
        between_m[one, one] = 0
        for other in range(one):
            line, move = spots[other] - spots[one], corners[other] - corners[one]
            # A shortest way only grazes a corner, at both ends of a leg.
            grazes = cross(line, back[one]) * cross(line, on[one]) >= -1e-6
            grazes &= cross(line, back[other]) * cross(line, on[other]) >= -1e-6
            if grazes and clear_share(walls, corners[one], move) == 1:
                between_m[one, other] = between_m[other, one] = length(move)
    for via in range(count):
        onward_m = between_m[via].copy()
        for one in range(count):
            row, first_m = between_m[one], between_m[one, via]
            if first_m == np.inf:
                continue
            for other in range(count):
                row[other] = min(row[other], first_m + onward_m[other])
    return between_m


@kernel
def route(roads: Roads, start: complex, goal: complex) -> tuple[complex, complex, float]:
    """The next two spots on the shortest way, and its length. Both ends must be inside the walls."""
    walls, corners, between_m = roads
    if clear_share(walls, start, goal - start) == 1:
        return goal, goal, length(goal - start)
    left_m = np.full(len(corners), np.inf)  # from each corner to the goal
    for last, corner in enumerate(corners):
        if length(goal - corner) < left_m[last] and clear_share(walls, corner, goal - corner) == 1:
            last_m = length(goal - corner)
            for other in range(len(corners)):
                left_m[other] = min(left_m[other], between_m[last, other] + last_m)
    first, whole_m = _best_corner(roads, left_m, start, -1)
    if first < 0:
        return goal, goal, length(goal - start)
    if clear_share(walls, corners[first], goal - corners[first]) == 1:
        return corners[first], goal, whole_m
    second, _ = _best_corner(roads, left_m, corners[first], first)
    return corners[first], corners[second] if second >= 0 else goal, whole_m


@kernel
def _best_corner(roads: Roads, left_m: np.ndarray, start: complex, skipped: int) -> tuple[int, float]:
    best, least_m = -1, np.inf
    for index, corner in enumerate(roads.corners):
        whole_m = length(corner - start) + left_m[index]
        if index != skipped and whole_m < least_m and clear_share(roads.walls, start, corner - start) == 1:
            best, least_m = index, whole_m
    return best, least_m


@kernel
def route_m(roads: Roads, start: complex, goal: complex) -> float:
    return route(roads, inside(roads.walls, start), inside(roads.walls, goal))[2]

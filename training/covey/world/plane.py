"""Geometry for kernels. A point is a complex number, east + north × i, and a wall is [start, end]."""

import math
from typing import Any

import numpy as np

from covey.compiled import kernel
from covey.sites.geometry import rings_of

NUDGE_M = 0.2


def walls_of(area: Any) -> np.ndarray:
    """[walls, 2], with the area to the left of each."""
    sides = [np.column_stack([ring[:-1], ring[1:]]) for ring in rings_of(area)]
    walls = np.concatenate([np.zeros((0, 2), complex), *sides])
    return walls[walls[:, 0] != walls[:, 1]]


@kernel
def squared(vector: complex) -> float:
    return vector.real * vector.real + vector.imag * vector.imag


@kernel
def length(vector: complex) -> float:
    """Several times quicker than `abs`, which guards against overflow."""
    return math.sqrt(squared(vector))


@kernel
def dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag


@kernel
def cross(one: complex, other: complex) -> float:
    return one.real * other.imag - one.imag * other.real


@kernel
def unit(vector: complex) -> complex:
    size = length(vector)
    return vector * (1 / size) if size > 1e-9 else 1 + 0j


@kernel
def capped(vector: complex, most: float) -> complex:
    size = length(vector)
    return vector * (most / size) if size > most else vector


@kernel
def nearest_on(start: complex, end: complex, point: complex) -> complex:
    along = end - start
    return start + along * min(max(dot(point - start, along) / (squared(along) + 1e-12), 0.0), 1.0)


@kernel
def nearest_wall(walls: np.ndarray, point: complex) -> complex:
    nearest, least = point, np.inf
    for wall in range(len(walls)):
        spot = nearest_on(walls[wall, 0], walls[wall, 1], point)
        if squared(spot - point) < least:
            nearest, least = spot, squared(spot - point)
    return nearest


@kernel
def encloses(walls: np.ndarray, point: complex) -> bool:
    odd = False
    for wall in range(len(walls)):
        start, end = walls[wall, 0], walls[wall, 1]
        if (start.imag > point.imag) != (end.imag > point.imag):
            odd ^= (cross(end - start, point - start) > 0) == (end.imag > start.imag)
    return odd


@kernel
def inside(walls: np.ndarray, point: complex) -> complex:
    """The point itself, or the nearest that the walls enclose."""
    if encloses(walls, point):
        return point
    spot = nearest_wall(walls, point)
    for turn in range(16):  # in a sharp corner, straight on leads out again
        nudged = spot + NUDGE_M * unit(spot - point) * np.exp(2.4j * turn)
        if encloses(walls, nudged):
            return nudged
    return spot


@kernel
def clear_share(walls: np.ndarray, start: complex, move: complex) -> float:
    """How much of a move can be made before it leaves through a wall."""
    share = 1.0
    for wall in range(len(walls)):
        side, offset = walls[wall, 1] - walls[wall, 0], walls[wall, 0] - start
        leaving, ahead, along = cross(move, side), cross(offset, side), cross(offset, move)
        if (ahead >= 0) & (ahead < share * leaving) & (along >= 0) & (along <= leaving):
            share = ahead / leaving
    return share


@kernel
def fill(walls: np.ndarray, grid: np.ndarray) -> None:
    """Add 1 to the cells whose centres the walls enclose. The walls are in cells from the grid's corner."""
    rows, columns = grid.shape
    flips = np.zeros((rows, columns + 1), np.bool_)
    for wall in range(len(walls)):
        start, end = walls[wall, 0] - (0.5 + 0.5j), walls[wall, 1] - (0.5 + 0.5j)
        low, high = min(start.imag, end.imag), max(start.imag, end.imag)
        for row in range(max(math.ceil(low), 0), min(math.ceil(high), rows)):
            east = start.real + (end.real - start.real) * (row - start.imag) / (end.imag - start.imag)
            flips[row, min(max(math.ceil(east), 0), columns)] ^= True
    for row in range(rows):
        odd = False
        for column in range(columns):
            odd ^= flips[row, column]
            grid[row, column] += odd

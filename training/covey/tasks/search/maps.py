"""Drawing swaths on grids: a vehicle's own map of what is left, and the truth. Places are in cells."""

import math
from typing import NamedTuple

import numpy as np

from covey.compiled import kernel
from covey.tasks.search.prior import BLOCK, RADIUS, REGION
from covey.world.plane import squared

UNSEARCHED = 255
_EDGE = 0.6  # a cell whose centre is this far inside a swath is wholly searched
_TILE = 64
# The truth is kept for a random spot in each cell. By the centres, lanes too far apart could score in full.
SPOTS = (np.random.default_rng(0).random((_TILE, _TILE, 2)) @ (1, 1j)).astype(np.complex64)


class Map(NamedTuple):
    """One vehicle's. The coarser two hold the prior that is left in each block and region."""

    prior: np.ndarray  # [rows, columns]
    left: np.ndarray  # of each cell, from 0 to UNSEARCHED
    blocks: np.ndarray
    regions: np.ndarray


@kernel
def map_of(
    grid: np.void, prior: np.ndarray, left: np.ndarray, blocks: np.ndarray, regions: np.ndarray
) -> Map:
    """From the flat arrays that a batch holds."""
    rows, columns = grid["rows"], grid["columns"]
    cells = rows * columns
    return Map(
        prior[:cells].reshape(rows, columns),
        left[:cells].reshape(rows, columns),
        blocks[: cells // BLOCK**2].reshape(rows // BLOCK, columns // BLOCK),
        regions[: cells // REGION**2].reshape(rows // REGION, columns // REGION),
    )


@kernel
def clear(own: Map) -> None:
    """Nothing is searched yet."""
    prior, left, blocks, regions = own
    blocks[:], regions[:] = 0, 0
    for row in range(prior.shape[0]):
        for column in range(prior.shape[1]):
            left[row, column] = UNSEARCHED * (prior[row, column] > 0)
            blocks[row // BLOCK, column // BLOCK] += prior[row, column]
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            regions[row // BLOCK, column // BLOCK] += blocks[row, column]


@kernel
def _span(start: float, end: float, count: int) -> tuple[int, int]:
    """The cells along one axis that a swath can touch."""
    low, high = min(start, end) - RADIUS - 1, max(start, end) + RADIUS + 1
    return int(min(max(low + 0.5, 0), count)), int(min(max(high + 0.5, 0), count))


@kernel
def _off_swath(offset: complex, along: complex, inverse: float) -> float:
    """The squared distance from a segment, for a point's offset from its start."""
    share = min(max((offset.real * along.real + offset.imag * along.imag) * inverse, 0.0), 1.0)
    return (offset.real - share * along.real) ** 2 + (offset.imag - share * along.imag) ** 2


@kernel
def draw_swath(own: Map, start: complex, end: complex) -> None:
    """A cell on the swath's edge keeps a part. So a seam between two swaths stays, faintly, on the map."""
    prior, left, blocks, regions = own
    along = end - start
    inverse, columns = 1 / (squared(along) + 1e-9), _span(start.real, end.real, left.shape[1])
    for row in range(*_span(start.imag, end.imag, left.shape[0])):
        for column in range(*columns):
            if not left[row, column]:
                continue
            off = _off_swath(complex(column + 0.5, row + 0.5) - start, along, inverse)
            if off < (RADIUS + 1 - _EDGE) ** 2:
                now = int(UNSEARCHED * max(math.sqrt(off) - RADIUS + _EDGE, 0.0) ** 2)
                if now < left[row, column]:
                    gone = prior[row, column] * (left[row, column] - now) * (1 / UNSEARCHED)
                    left[row, column] = now
                    blocks[row // BLOCK, column // BLOCK] -= gone
                    regions[row // REGION, column // REGION] -= gone


@kernel
def search_swath(
    prior: np.ndarray, searched_s: np.ndarray, start: complex, end: complex, now_s: int
) -> float:
    """Note the time in each cell that is searched for the first time, and return their prior."""
    along, found = end - start, 0.0
    inverse, columns = 1 / (squared(along) + 1e-9), _span(start.real, end.real, prior.shape[1])
    for row in range(*_span(start.imag, end.imag, prior.shape[0])):
        for column in range(*columns):
            spot = complex(column, row) + SPOTS[row % _TILE, column % _TILE]
            if not searched_s[row, column] and _off_swath(spot - start, along, inverse) <= RADIUS**2:
                searched_s[row, column] = now_s
                found += prior[row, column]
    return found

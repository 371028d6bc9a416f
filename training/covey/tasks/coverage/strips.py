"""Points of the unit square sorted into north-south strips, so that a search looks at only those nearby."""

import numpy as np

from covey.tasks.draws import kernel

_ONE = np.uint64(1)  # unsigned indices let the compiler turn loops over them into vector code


@kernel
def new_strips(points: int, searches: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for the sorted points [2, points] and for where each strip starts. Few searches get one strip."""
    return np.empty((2, points)), np.empty(2 + searches // 8 * 4, np.uint64)


@kernel
def _strip(east: float, starts: np.ndarray) -> int:
    return min(max(int(east * (len(starts) - 1)), 0), len(starts) - 2)


@kernel
def sort_into(points: np.ndarray, count: int, rows: np.ndarray, starts: np.ndarray) -> None:
    """Sort the first `count` of `points` [2, n], by counting."""
    if len(starts) == 2:
        starts[0], starts[1] = 0, count
        for point in range(np.uint64(count)):
            rows[0, point], rows[1, point] = points[0, point], points[1, point]
        return
    starts[:] = 0
    for point in range(count):
        starts[_strip(points[0, point], starts)] += _ONE
    for strip in range(1, len(starts)):
        starts[strip] += starts[strip - 1]
    for point in range(count - 1, -1, -1):
        strip = _strip(points[0, point], starts)
        starts[strip] -= _ONE
        rows[0, starts[strip]], rows[1, starts[strip]] = points[0, point], points[1, point]


@kernel
def nearby(starts: np.ndarray, east: float, reach: float) -> range:
    """The sorted points that may be within `reach` of a spot this far east."""
    return range(starts[_strip(east - reach, starts)], starts[_strip(east + reach, starts) + 1])

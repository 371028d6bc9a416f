"""The exact area of a union of equal discs."""

import math

import numpy as np

from covey.tasks.coverage.strips import nearby
from covey.tasks.draws import kernel

_NUDGE = 1e-10  # times a disc's index, so that no two centres coincide


@kernel
def union_area(centres: np.ndarray, starts: np.ndarray, radius: float, near: np.ndarray) -> float:
    """Of the discs at centres [2, n], sorted into strips. `near` is scratch space [n, 3].

    Each disc counts inside its own Voronoi cell. So the union is the sum of the discs, less what each Voronoi
    edge cuts from the two discs beside it: a sector without its triangle, twice.
    """
    squared_radius = radius * radius
    area = 0.0
    for disc in range(starts[-1]):
        area += math.pi * squared_radius
        count = earlier = 0
        for other in nearby(starts, centres[0, disc], 2 * radius):
            x = centres[0, other] - centres[0, disc] + (np.int64(other) - np.int64(disc)) * _NUDGE
            y = centres[1, other] - centres[1, disc]
            near[count, 0], near[count, 1], near[count, 2] = x, y, x * x + y * y
            count += (x * x + y * y < 4 * squared_radius) & (other != disc)
            earlier = count if other < disc else earlier
        for pair in range(earlier):
            # The edge is the points (x, y) / 2 + t (-y, x), for t from low to high.
            x, y, squared = near[pair, 0], near[pair, 1], near[pair, 2]
            high = math.sqrt(squared_radius / squared - 0.25)
            low = -high
            for third in range(count):
                slope = 2 * (x * near[third, 1] - y * near[third, 0]) + 0.0  # never -0.0
                limit = (near[third, 2] - (x * near[third, 0] + y * near[third, 1])) / slope
                high = limit if (slope >= 0) & (limit < high) & (third != pair) else high
                low = limit if (slope < 0) & (limit > low) & (third != pair) else low
            if high > low:
                half = (high - low) / 2
                angle = math.pi / 2 - math.atan((0.25 + high * low) / half)
                area -= squared_radius * angle - squared * half
    return area

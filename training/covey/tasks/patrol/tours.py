"""A short closed tour of some places."""

import numpy as np

from covey.compiled import kernel
from covey.tasks.draws import uniform_draw
from covey.world.plane import length
from covey.world.routes import Roads, route_m

MOST_ROUTED = 200  # places; among more, legs are short enough to be taken as straight
KICK_WORK = 1_000_000


@kernel
def short_tour(roads: Roads, spots: np.ndarray) -> np.ndarray:
    """The order of the spots: 2-opt, kicked out of each local optimum by swapping two stretches."""
    count = len(spots)
    routes_m = routes_between_m(roads, spots[: count * (count <= MOST_ROUTED)])
    best = _nearest_first(spots)
    least_m = _untangle(spots, routes_m, best)
    for kick in range(min(KICK_WORK // count**2, 4 * count) * (count > 4)):
        a, b, c = sorted([1 + int(uniform_draw(np.uint64(kick), cut) * (count - 1)) for cut in range(3)])
        order = np.concatenate((best[:a], best[b:c], best[a:b], best[c:]))
        whole_m = _untangle(spots, routes_m, order)
        if whole_m < least_m:
            best, least_m = order, whole_m
    return best


@kernel
def routes_between_m(roads: Roads, spots: np.ndarray) -> np.ndarray:
    routes_m = np.zeros((len(spots), len(spots)))
    for one in range(len(spots)):
        for other in range(one):
            routes_m[one, other] = routes_m[other, one] = route_m(roads, spots[one], spots[other])
    return routes_m


@kernel
def _nearest_first(spots: np.ndarray) -> np.ndarray:
    order = np.arange(len(spots))
    for index in range(1, len(spots)):
        nearest = index + np.abs(spots[order[index:]] - spots[order[index - 1]]).argmin()
        order[index], order[nearest] = order[nearest], order[index]
    return order


@kernel
def _untangle(spots: np.ndarray, routes_m: np.ndarray, order: np.ndarray) -> float:
    """Reverse stretches of the tour for as long as that shortens it, and return its length."""

    def leg_m(one: int, other: int) -> float:
        return routes_m[one, other] if len(routes_m) else length(spots[one] - spots[other])

    count, improved = len(order), True
    while improved:
        improved = False
        for first in range(1, count - 1):
            for last in range(first + 1, count):
                a, b, c, d = (
                    order[first - 1],
                    order[first],
                    order[last],
                    order[last + 1 if last + 1 < count else 0],
                )
                if leg_m(a, c) + leg_m(b, d) < leg_m(a, b) + leg_m(c, d) - 1e-6:
                    order[first : last + 1] = order[first : last + 1][::-1].copy()
                    improved = True
    return sum([leg_m(order[index - 1], order[index]) for index in range(count)])

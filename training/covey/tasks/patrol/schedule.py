"""The whole sortie planned before take-off: which vehicle visits which place, and in what order.

It begins with the vehicles spaced on a tour, and anneals their routes against the sortie's own idleness.
So it counts the way out and home, weights, and places that are not worth every round.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.compiled import kernel
from covey.tasks.draws import uniform_draw

MOST_PLACES = 200
WORK = 12_000_000  # visits that are scored: under a tenth of a second
TEMPERATURE = 25.0  # at first. It is divided by the square of the visits: a longer plan needs a finer search


class Problem(NamedTuple):
    legs_s: np.ndarray  # [places + 1, places + 1]; the last is the pads
    weights: np.ndarray
    neighbours: np.ndarray  # [places, some]
    leaving_s: np.ndarray  # of each vehicle
    home_by_s: float
    sortie_s: float


@kernel
def schedule(problem: Problem, tour: np.ndarray) -> np.ndarray:
    """[vehicles, visits] of places. A route is longer than there is time for."""
    vehicles, count = len(problem.leaving_s), len(tour)
    mean_leg_s = np.array([problem.legs_s[tour[index - 1], tour[index]] for index in range(count)]).mean()
    size = min(int(1.4 * max(problem.home_by_s, 0.0) / mean_leg_s) + 6, 2000)
    routes, trial = np.zeros((2, vehicles, size), np.int64)
    scratch, cost = _scratch(problem), np.inf
    for start in range(2 * count):
        way = 1 - 2 * (start // count)
        for vehicle in range(vehicles):
            for visit in range(size):
                trial[vehicle, visit] = tour[(start + vehicle * count // vehicles + way * visit) % count]
        tried = _cost(problem, trial, scratch)
        if tried < cost:
            routes[:], cost = trial, tried
    trial[:], rounds = routes, WORK // (vehicles * size + count)
    for turn in range(rounds):
        one, other = _change(trial, problem.neighbours, np.uint64(turn))
        tried = _cost(problem, trial, scratch)
        allowed = (
            -TEMPERATURE
            / routes.size**2
            * (1 - turn / rounds)
            * math.log(1 - uniform_draw(np.uint64(turn), 7))
        )
        kept, dropped = (trial, routes) if tried < cost * (1 + allowed) else (routes, trial)
        cost = tried if tried < cost * (1 + allowed) else cost
        for visit in range(size):
            dropped[one, visit], dropped[other, visit] = kept[one, visit], kept[other, visit]
    return routes


@kernel
def _scratch(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    vehicles = len(problem.leaving_s)
    return np.zeros(len(problem.weights)), np.zeros(vehicles), np.zeros(vehicles, np.int64)


@kernel
def _cost(problem: Problem, routes: np.ndarray, scratch: tuple[np.ndarray, np.ndarray, np.ndarray]) -> float:
    """Twice the integral of the weighted idleness."""
    legs_s, weights, _, leaving_s, home_by_s, sortie_s = problem
    seen_s, due_s, visits = scratch
    pads, cost = len(weights), 0.0
    seen_s[:], visits[:] = 0, 0
    for vehicle in range(len(routes)):
        due_s[vehicle] = leaving_s[vehicle] + legs_s[pads, routes[vehicle, 0]]
    while True:
        vehicle = 0
        for other in range(1, len(routes)):
            vehicle = other if due_s[other] < due_s[vehicle] else vehicle
        now_s = due_s[vehicle]
        if now_s == np.inf:
            break
        place = routes[vehicle, visits[vehicle]]
        visits[vehicle] += 1
        if now_s + legs_s[place, pads] > home_by_s or visits[vehicle] == routes.shape[1]:
            due_s[vehicle] = np.inf
        else:
            cost += weights[place] * (now_s - seen_s[place]) ** 2
            seen_s[place] = now_s
            due_s[vehicle] = now_s + legs_s[place, routes[vehicle, visits[vehicle]]]
    for place in range(pads):
        cost += weights[place] * (sortie_s - seen_s[place]) ** 2
    return cost


@kernel
def _change(routes: np.ndarray, neighbours: np.ndarray, key: np.uint64) -> tuple[int, int]:
    """One random change. Returns the two vehicles whose routes it may have touched."""
    vehicles, size = routes.shape
    one, other = int(uniform_draw(key, 0) * vehicles), int(uniform_draw(key, 1) * vehicles)
    at, kind, route = int(uniform_draw(key, 2) * 0.8 * (size - 1)), uniform_draw(key, 3), routes[one]
    near = neighbours[route[at], int(uniform_draw(key, 4) ** 2 * neighbours.shape[1])]
    if kind < 0.2:
        route[at] = near
    elif kind < 0.45:
        for index in range(size - 1, at, -1):
            route[index] = route[index - 1]
        route[at + (uniform_draw(key, 5) < 0.5)] = near
    elif kind < 0.65:
        for index in range(at, size - 1):
            route[index] = route[index + 1]
    elif kind < 0.85:
        stop = min(at + 2 + int(uniform_draw(key, 5) ** 2 * 12), size)
        route[at:stop] = route[at:stop][::-1].copy()
    else:  # the two swap the rest of their routes
        there = min(max(at + int(uniform_draw(key, 5) * 7) - 3, 0), size - 1)
        for index in range(size - max(at, there)):
            route[at + index], routes[other, there + index] = routes[other, there + index], route[at + index]
    return one, other

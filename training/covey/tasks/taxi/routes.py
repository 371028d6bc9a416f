"""The shortest taxi route, and the scripted taxi policies."""

from typing import TYPE_CHECKING

import numpy as np

from covey.errors import InputError
from covey.tasks.draws import kernel

if TYPE_CHECKING:
    from covey.tasks.taxi.task import Taxi

MAX_PLANNED = 12  # passengers: the exact plan's cost doubles with each


@kernel
def _leg(here: np.ndarray, there: np.ndarray) -> float:
    """Steps to a ground cell. A vehicle on the ground must climb before it can move."""
    across = abs(here[0] - there[0]) + abs(here[1] - there[1])
    return across + (2.0 if across and not here[2] else here[2])


@kernel
def plan(here: np.ndarray, stops: np.ndarray, end: np.ndarray) -> tuple[float, int]:
    """The fewest steps through every stop to the end, and the stop to begin with (Held and Karp)."""
    count = len(stops)
    to_go = np.full((1 << count, count), np.inf)  # [set of stops left, the stop that it stands on]
    for at in range(count):
        to_go[0, at] = _leg(stops[at], end)
    for left in range(1, 1 << count):
        for at in range(count):
            for then in range(count):
                if left >> then & 1:
                    via = _leg(stops[at], stops[then]) + to_go[left ^ (1 << then), then]
                    to_go[left, at] = min(to_go[left, at], via)
    fewest, first = np.inf, 0
    for at in range(count):
        steps = _leg(here, stops[at]) + to_go[((1 << count) - 1) ^ (1 << at), at]
        if steps < fewest:
            fewest, first = steps, at
    return fewest, first


def _head_for(task: "Taxi", passenger: np.ndarray) -> np.ndarray:
    """Fly to each environment's chosen passenger, or to the vertiport once all are aboard."""
    chosen = task.passengers[np.arange(task.num_envs), passenger]
    goals = np.where(task.waiting.any(axis=1, keepdims=True), chosen, task.vertiport)
    east, north, up = (goals - task.positions[:, 0]).T
    cases = {
        "descend": (east == 0) & (north == 0),
        "climb": up == 0,
        "east": east > 0,
        "west": east < 0,
        "north": north > 0,
        "south": north < 0,
    }
    return np.select(list(cases.values()), [task.spec.action_names.index(name) for name in cases])[:, None]


def nearest_first(task: "Taxi") -> np.ndarray:
    distances = np.abs(task.passengers - task.positions).sum(axis=-1)
    return _head_for(task, np.where(task.waiting, distances, np.inf).argmin(axis=1))


def shortest_route(task: "Taxi") -> np.ndarray:
    """The best of all pick-up orders: its route ratio is 1."""
    if task.passengers.shape[1] > MAX_PLANNED:
        raise InputError(f"the shortest route is planned for at most {MAX_PLANNED} passengers")
    first = np.zeros(task.num_envs, np.int64)
    for env in np.flatnonzero(task.waiting.any(axis=1)):
        waiting = np.flatnonzero(task.waiting[env])
        first[env] = waiting[plan(task.positions[env, 0], task.passengers[env, waiting], task.vertiport)[1]]
    return _head_for(task, first)

"""Scripted relay policies: one that knows nothing, one that knows the map, and one that knows everything."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from covey.tasks.relay.links import best_bridges, find_sides

if TYPE_CHECKING:
    from covey.tasks.relay.task import Relay


def _head_for(task: "Relay", goals: np.ndarray) -> np.ndarray:
    return np.clip(goals[:, None] - task.positions, -task.rules.move, task.rules.move)


def _soonest_bridges(task: "Relay", sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each chain can be mended in the fewest moves, and how many: a bisection on the box in reach."""
    here, (low, high), rules = task.positions[:, 0], task.box, task.rules

    def within(moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        span = moves[:, None] * rules.move
        return best_bridges(task.nodes, sides, np.maximum(here - span, low), np.minimum(here + span, high))

    fewest = np.zeros(len(here), np.int64)
    enough = np.full(len(here), int(np.ceil(rules.size / rules.move)))
    while (fewest < enough).any():
        middle = (fewest + enough) // 2
        mended = within(middle)[1] <= rules.link_range
        fewest, enough = np.where(mended, fewest, middle + 1), np.where(mended, middle, enough)
    return within(enough)[0], enough


def centre(task: "Relay") -> np.ndarray:
    """Knows only its observation: flies to the middle of the floor, and stops where the chain is whole."""
    rules = task.rules
    moves = _head_for(task, np.array([[rules.size / 2, rules.size / 2, rules.floor]]))
    return moves * (1 - task.observe(np.arange(task.num_envs))[..., -1:])


def planner(task: "Relay") -> np.ndarray:
    """Is told the layout and the dead node, and mends the chain in the fewest steps: nothing scores more."""
    return _head_for(task, _soonest_bridges(task, task.sides)[0])


class Search:
    """Has the map, but not the dead node: rules nodes out by what it sees, and tries the nearest gap."""

    def __init__(self) -> None:
        self._suspects: WeakKeyDictionary[Relay, np.ndarray] = WeakKeyDictionary()

    def __call__(self, task: "Relay") -> np.ndarray:
        envs = np.arange(task.num_envs)
        suspects = self._suspects.setdefault(task, np.ones((task.num_envs, task.nodes.shape[1] - 2), bool))
        suspects[task.steps == 0] = True
        observation = task.observe(envs)
        goals, soonest = task.positions[:, 0].copy(), np.full(task.num_envs, np.inf)
        for index, possible in enumerate(suspects.T):
            dead = np.full(task.num_envs, index + 1)
            sides = find_sides(task.nodes, dead, task.rules.link_range)
            possible &= (task.observe_if(envs, dead, sides) == observation).all(axis=(1, 2))
            spots, moves = _soonest_bridges(task, sides)
            better = possible & (moves < soonest)
            goals[better], soonest[better] = spots[better], moves[better]
        return _head_for(task, goals)

"""Scripted coverage policies. Both see more than a vehicle may: they are yardsticks, not rivals."""

import math
from typing import TYPE_CHECKING

import numpy as np

from covey.tasks.draws import kernel

if TYPE_CHECKING:
    from covey.tasks.coverage.task import Coverage

_SPAN = 10  # moves each way that the planner searches
_TRAVEL_COST = 0.1  # in support, for one move with one step left
_OVERLAP_COST = 0.35  # in support, for sharing a spot with another vehicle


def _head_for(task: "Coverage", goals: np.ndarray) -> np.ndarray:
    """The move that ends nearest to each vehicle's goal."""
    assert task.spec.motion
    ends = task.positions[:, :, None] + np.array(task.spec.motion.moves)
    return np.linalg.norm(ends - goals[:, :, None], axis=-1).argmin(axis=-1)


def _grid_stations(task: "Coverage") -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    side = math.ceil(math.sqrt(task.spec.vehicles))
    centres = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
    costs = np.square(task.positions[:, :, None] - centres).sum(axis=-1)
    return centres[np.array([linear_sum_assignment(cost)[1] for cost in costs])]


def quadrants(task: "Coverage") -> np.ndarray:
    """Each vehicle goes to the centre of its own cell of an even grid: for four, a quadrant."""
    return _head_for(task, _grid_stations(task))


def planner(task: "Coverage") -> np.ndarray:
    """A central planner that sees every target: it searches for the best stations, then flies to them.

    The search is coordinate ascent: each vehicle in turn takes the spot that adds most, less its travel.
    """
    rules, goals = task.rules, _grid_stations(task)
    moves = np.indices((2 * _SPAN + 1,) * 2).reshape(2, -1).T - _SPAN
    travel = _TRAVEL_COST * np.abs(moves).sum(axis=1) / (rules.max_steps - task.steps[:, None]).clip(1)
    _plan(task.positions, goals, moves * rules.move, travel, task.target_rows, rules.watch_radius)
    return _head_for(task, goals)


@kernel
def _plan(
    starts: np.ndarray,
    goals: np.ndarray,
    offsets: np.ndarray,
    travel: np.ndarray,
    targets: np.ndarray,
    radius: float,
) -> None:
    vehicles, count = goals.shape[1], targets.shape[2]
    east, north = offsets[:, 0].copy(), offsets[:, 1].copy()
    values = np.empty(len(offsets))
    for env in range(len(goals)):
        for turn in range(4 * vehicles):
            vehicle = turn % vehicles
            x, y = starts[env, vehicle, 0], starts[env, vehicle, 1]
            for spot in range(len(values)):
                inside = 0 <= x + east[spot] <= 1 and 0 <= y + north[spot] <= 1
                values[spot] = -travel[env, spot] if inside else -np.inf
            for target in range(count):
                tx, ty = targets[env, 0, target], targets[env, 1, target]
                free = True
                for other in range(vehicles):
                    gap = math.hypot(goals[env, other, 0] - tx, goals[env, other, 1] - ty)
                    free &= other == vehicle or gap > radius
                for spot in range(len(values) * free):
                    values[spot] += (
                        (tx - x - east[spot]) ** 2 + (ty - y - north[spot]) ** 2 <= radius**2
                    ) / count
            for other in range(vehicles):
                ox, oy = goals[env, other, 0] - x, goals[env, other, 1] - y
                for spot in range(len(values) * (other != vehicle)):
                    depth = max(
                        1 - math.sqrt((ox - east[spot]) ** 2 + (oy - north[spot]) ** 2) / (2 * radius), 0.0
                    )
                    values[spot] -= _OVERLAP_COST * depth * math.sqrt(depth)
            best = values.argmax()
            goals[env, vehicle, 0], goals[env, vehicle, 1] = x + east[best], y + north[best]

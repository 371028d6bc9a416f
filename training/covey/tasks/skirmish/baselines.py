"""Scripted skirmish policies."""

from typing import TYPE_CHECKING

import numpy as np

from covey.tasks.skirmish.senses import FIRST_SHOT, STEPS

if TYPE_CHECKING:
    from covey.tasks.skirmish.task import Skirmish

_STOP = 1


def _shoot_or(task: "Skirmish", slots: np.ndarray | int, otherwise: np.ndarray | int) -> np.ndarray:
    return np.where(task.in_reach > 0, FIRST_SHOT + slots, otherwise) * task.active


def nearest(task: "Skirmish") -> np.ndarray:
    """Stand, and shoot the nearest opponent in reach."""
    return _shoot_or(task, np.take_along_axis(task.distances, task.slots, -1).argmin(-1), _STOP)


def weakest(task: "Skirmish") -> np.ndarray:
    """Stand, and shoot the weakest opponent in reach."""
    return _shoot_or(task, 0, _STOP)


def kite(task: "Skirmish") -> np.ndarray:
    """Advance on the nearest opponent, shoot the weakest, and while reloading step back from them all.

    It sees the whole map: it is a yardstick, not a rival.
    """
    spots = np.take_along_axis(task.opponent_positions, task.distances.argmin(-1)[..., None], 1)
    standing = task.opponent_health[..., None] > 0
    middle = (task.opponent_positions * standing).sum(1, keepdims=True) / standing.sum(1, keepdims=True).clip(
        1
    )
    advance = ((spots - task.positions) @ STEPS.T).argmax(-1)
    retreat = ((task.positions - middle) @ STEPS.T).argmax(-1)
    waiting = (task.reloading > 0) & (task.in_reach > 0)
    return np.where(waiting, retreat, _shoot_or(task, 0, advance))

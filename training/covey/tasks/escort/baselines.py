"""Scripted escort policies. Both use only the eight values that a vehicle senses."""

from typing import TYPE_CHECKING

import numpy as np

from covey.tasks.escort.senses import MOVES

if TYPE_CHECKING:
    from covey.tasks.escort.task import Escort


def _move_nearest(wish: np.ndarray) -> np.ndarray:
    return (wish @ MOVES.T - np.square(MOVES).sum(1) / 2).argmax(-1)


def chase(task: "Escort") -> np.ndarray:
    """Every vehicle heads straight for the target."""
    return _move_nearest(task.sensed(np.arange(task.num_envs))[..., 4:6])


def flock(task: "Escort", margin: float = 2.0, pull: float = 1.0, push: float = 2.4) -> np.ndarray:
    """Keep step with the target, close in when near the rim, and back away from close neighbours."""
    sensed = task.sensed(np.arange(task.num_envs))
    others, offset = sensed[..., :2], sensed[..., 4:6]
    distance = np.linalg.norm(offset, axis=-1, keepdims=True).clip(1e-9)
    in_step = np.rint(offset + task.target_move[:, None]) - np.rint(offset)
    inward = offset / distance * np.clip(pull * (distance - task.rules.escort_radius + margin), 0, 2)
    apart = -push * others / np.square(others).sum(-1, keepdims=True).clip(1)
    return _move_nearest(in_step + inward + apart)

"""Optional imperfections for training: what flight adds to a task's exact moves."""

import numpy as np
from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.policy.hashing import derive
from covey.tasks.base import Task
from covey.tasks.draws import Draws

_DRIFT, _NOISE = 2_000_001, 2_000_002


class Disturbances(Model):
    position_noise_m: float = Field(0.0, ge=0, le=100, description="deviation of each measured position")
    action_lag: float = Field(0.0, ge=0, lt=1, description="share of a move that is left for the next step")
    drift_m_s: float = Field(
        0.0, ge=0, le=20, description="deviation of an episode's steady horizontal drift"
    )

    @property
    def any(self) -> bool:
        return bool(self.position_noise_m or self.action_lag or self.drift_m_s)


class DisturbedFlight:
    """Stands in for the autopilot: turns actions into measured positions, as a flight does."""

    saved = ("owed", "error")

    def __init__(self, task: Task, disturbances: Disturbances) -> None:
        if task.spec.flight is None or task.spec.motion is None:
            raise InputError("disturbances need a task that flies")
        if task.spec.mission:
            raise InputError("a mission has its own disturbances: see rules.variation")
        self.task, self.disturbances = task, disturbances
        self.motion, self.scale = task.spec.motion, task.spec.flight
        self.owed = np.zeros_like(task.positions)  # the part of the last move still to come
        self.error = np.zeros_like(task.positions)  # the last measurement's

    def measure(self, actions: np.ndarray) -> np.ndarray:
        task, scale = self.task, self.scale
        fresh = task.steps == 0
        self.owed[fresh] = self.error[fresh] = 0
        wanted = self.motion.after(task.positions, actions) - task.positions
        late = wanted * self.disturbances.action_lag
        true = task.positions - self.error + wanted - late + self.owed
        self.owed = late
        drift_m = Draws(derive(task.keys, _DRIFT)).normal((1, 2)) * self.disturbances.drift_m_s * scale.step_s
        true[..., :2] += drift_m / scale.metres_per_unit
        noise_m = Draws(derive(task.keys, _NOISE, task.steps)).normal(true.shape[1:])
        metres = (scale.metres_per_unit, scale.metres_per_unit, scale.metres_per_level)[: true.shape[-1]]
        self.error = noise_m * self.disturbances.position_noise_m / metres
        measured = self.motion.nearest(true + self.error)
        return np.where(task.active[..., None], measured, task.positions)

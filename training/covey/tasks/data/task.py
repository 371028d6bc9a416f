"""Stands in for a task where there is only a data set: it has the data's spaces, and no rules or score."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.config import Model
from covey.policy.hashing import derive
from covey.policy.spec import Spec
from covey.tasks.base import Envs, Task
from covey.tasks.draws import Draws

PROBE_STEPS = 20


class DataRules(Model):
    features: int = Field(ge=1, le=100_000)
    action_limits: tuple[tuple[float, float], ...] = Field(min_length=1, max_length=10_000)

    @model_validator(mode="after")
    def _actions_have_a_range(self) -> Self:
        if any(low >= high for low, high in self.action_limits):
            raise ValueError("each action's upper limit must be above its lower one")
        return self


class Data(Task):
    """Its observations are random probes, on which export compares the file with torch."""

    Rules = DataRules

    def __init__(self, rules: DataRules, num_envs: int) -> None:
        # The names are those of a wrapped Gymnasium environment, so `covey eval --task` can score the policy.
        spec = Spec(
            vehicles=1,
            max_steps=PROBE_STEPS,
            observation_names=tuple(f"x{index}" for index in range(rules.features)),
            action_names=tuple(f"a{index}" for index in range(len(rules.action_limits))),
            action_limits=rules.action_limits,
        )
        super().__init__(rules, num_envs, spec)

    def reset(self, envs: Envs, draws: Draws) -> None:
        pass

    def move(self, actions: np.ndarray) -> None:
        pass

    def score(self, actions: np.ndarray) -> np.ndarray:
        return np.full(self.num_envs, np.nan)

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        probes = Draws(derive(self.keys[envs], self.steps[envs])).normal((1, self.spec.features))
        return probes.astype(np.float32)

"""The coverage paper's learner: a plain actor-critic with ε-greedy exploration."""

import numpy as np
from pydantic import Field

from covey.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from covey.policy.spec import Spec


class ActorCriticSettings(PolicyGradientSettings):
    num_envs: int = Field(32, ge=1, le=100_000)
    horizon: int = Field(10, ge=1, le=10_000, description="steps in each environment between updates")
    epochs: int = Field(1, ge=1, le=1, description="nothing corrects for reused experience")
    minibatches: int = Field(1, ge=1, le=10_000)
    epsilon_start: float = Field(0.3, ge=0, le=1, description="share of actions taken at random")
    epsilon_end: float = Field(0.01, ge=0, le=1)
    epsilon_decay: float = Field(1e-4, ge=0, description="taken off for each episode")


class ActorCritic(PolicyGradient):
    Settings = ActorCriticSettings

    @classmethod
    def unsuitable(cls, spec: Spec) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    @property
    def epsilon(self) -> float:
        settings = self.settings
        episodes = (self.batch.started - self.batch.num_envs) * self.crew.size
        return max(settings.epsilon_start - settings.epsilon_decay * episodes, settings.epsilon_end)

    def surrogate(self, log_ratio: np.ndarray, advantages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The paper's equation 13, with the critic's value taken off Q: the gradient is the same in the mean.
        return log_ratio * advantages, advantages

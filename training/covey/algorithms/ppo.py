"""Proximal policy optimisation for a team that shares one network. With a central critic it is MAPPO."""

import numpy as np
from pydantic import Field

from covey.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings


class PPOSettings(PolicyGradientSettings):
    clip: float = Field(0.2, gt=0, le=1)


class PPO(PolicyGradient):
    Settings = PPOSettings

    def surrogate(self, log_ratio: np.ndarray, advantages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratio, clip = np.exp(log_ratio), self.settings.clip
        free, clipped = ratio * advantages, ratio.clip(1 - clip, 1 + clip) * advantages
        return np.minimum(free, clipped), free * (free <= clipped)

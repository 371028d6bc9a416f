"""Proximal policy optimisation for a team that shares one network. With a central critic it is MAPPO."""

import torch
from pydantic import Field
from torch import Tensor

from covey.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings


class PPOSettings(PolicyGradientSettings):
    clip: float = Field(0.2, gt=0, le=1)


class PPO(PolicyGradient):
    Settings = PPOSettings
    presets = "ppo"

    def surrogate(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        ratio, clip = log_ratio.exp(), self.settings.clip
        return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)

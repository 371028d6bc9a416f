"""PPO with one more loss term: a gradient penalty, which keeps the policy smooth in what it observes.

covey train coverage --algo own_loss:SmoothPPO --set settings.smoothness=0.01 --out out/smooth
"""

import torch

from covey.algorithms.base import Losses
from covey.algorithms.policy_gradient import Experience
from covey.algorithms.ppo import PPO, PPOSettings


class SmoothSettings(PPOSettings):
    smoothness: float = 0.001


class SmoothPPO(PPO):
    Settings = SmoothSettings

    def losses(self, minibatch: Experience) -> Losses:
        observation, heard = self.team_inputs(minibatch.view)
        logits = self.actor.team(observation.requires_grad_(), heard)["values"]
        (slope,) = torch.autograd.grad(logits.softmax(-1).amax(-1).sum(), observation, create_graph=True)
        penalty = self.settings.smoothness * slope.square().sum(-1).mean()
        return super().losses(minibatch) | {"gradient_penalty": penalty}

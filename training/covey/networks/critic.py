"""The policy-gradient learners' value network."""

import torch
from torch import Tensor, nn

from covey.networks.dense import Dense


class Critic(nn.Module):
    """Each vehicle's value, in units of the returns' running spread.

    With no state it is a head on the actor's last hidden vector; with one, a central network of its own.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int, state_size: int, hidden: int) -> None:
        super().__init__()
        self.own = Dense(features, hidden) if state_size else None
        self.shared = Dense(state_size, hidden) if state_size else None
        self.middle = Dense(hidden, hidden) if state_size else None
        self.out = Dense(hidden, 1)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, hidden: Tensor, scaled_observation: Tensor, state: Tensor | None) -> Tensor:
        if self.own and self.shared and self.middle:
            joined = self.own(scaled_observation) + self.shared(state)[:, None]
            hidden = self.middle(joined.relu_(), relu=True)
        return self.out(hidden).squeeze(-1)

    @torch.no_grad()
    def rescale(self, returns_mean: float, returns_spread: float, rate: float) -> None:
        """PopArt: follow the returns' mean and spread without changing what the critic predicts."""
        mean = self.mean + rate * (returns_mean - self.mean)
        spread = self.spread + rate * (max(returns_spread, 1e-3) - self.spread)
        if rate < 1:
            self.out.weight *= self.spread / spread
            self.out.bias.copy_((self.out.bias * self.spread + self.mean - mean) / spread)
        self.mean, self.spread = mean, spread

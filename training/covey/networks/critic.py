"""The policy-gradient learners' value network."""

import torch
from torch import Tensor, nn

from covey.networks.kernels.dense import Dense


class Critic(nn.Module):
    """Each vehicle's value, in units of the returns' running spread.

    It is a head on the actor's last hidden vector, if that has a `borrowed` size. Else it is a network of its
    own, which sees the vehicle's observation and any central state.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int, state_size: int, hidden: int, borrowed: int) -> None:
        super().__init__()
        self.own = None if borrowed else Dense(features, hidden)
        self.shared = Dense(state_size, hidden) if state_size else None
        self.middle = None if borrowed else Dense(hidden, hidden)
        self.out = Dense(borrowed or hidden, 1)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, hidden: Tensor | None, scaled_observation: Tensor, state: Tensor | None) -> Tensor:
        if self.own and self.middle:
            joined = self.own(scaled_observation)
            joined = joined + self.shared(state)[:, None] if self.shared else joined
            hidden = self.middle(joined.relu(), relu=True)
        return self.out(hidden).squeeze(-1)

    @torch.no_grad()
    def rescale(self, returns_mean: Tensor, returns_spread: Tensor, rate: float) -> None:
        """PopArt: follow the returns' mean and spread without changing what the critic predicts."""
        mean = self.mean + rate * (returns_mean - self.mean)
        spread = self.spread + rate * (returns_spread.clamp_min(1e-3) - self.spread)
        if rate < 1:
            self.out.weight *= self.spread / spread
            self.out.bias.copy_((self.out.bias * self.spread + self.mean - mean) / spread)
        self.mean, self.spread = mean, spread

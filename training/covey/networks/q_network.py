"""One vehicle's Q-values: a plain network, with or without attention in front of it."""

from itertools import pairwise

from torch import Tensor, nn

from covey.networks.actor import Actor
from covey.networks.attention import SlotAttention
from covey.networks.dense import Dense
from covey.policy.spec import Spec


class QNetwork(Actor):
    def __init__(
        self, spec: Spec, hidden: tuple[int, ...], dueling: bool, attention: SlotAttention | None = None
    ) -> None:
        super().__init__(spec)
        self.attention, self.dueling = attention, dueling
        sizes = (attention.features if attention else spec.features, *hidden)
        self.blocks = nn.ModuleList(Dense(*pair) for pair in pairwise(sizes))
        self.decode = Dense(sizes[-1], spec.actions + dueling)

    def in_frame(self, scaled_observation: Tensor) -> tuple[Tensor, Tensor | None]:
        """The values in the observation's own frame, and the attention weights."""
        hidden, weights = self.attention(scaled_observation) if self.attention else (scaled_observation, None)
        for block in self.blocks:
            hidden = block(hidden, relu=True)
        values = self.decode(hidden)
        if self.dueling:
            advantages = values[:, 1:]
            values = advantages + (values[:, :1] - advantages.mean(1, keepdim=True))
        return values, weights

    def to_frame(self, actions: Tensor, observation: Tensor) -> Tensor:
        """What the world's actions [rows, 1] are called in each observation's frame."""
        return actions if self.frames is None else self.frames[observation[:, -1:].long(), actions]

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        values, weights = self.in_frame(self.scaled(observation))
        return {"values": self.to_world(values, observation)} | (
            {} if weights is None else {"attention": weights}
        )

    def values(self, observation: Tensor) -> Tensor:
        return self.head(observation, None, None)["values"]

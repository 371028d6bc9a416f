"""The Q-network that every vehicle of a team shares: dense layers, a GRU, and a head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from covey.networks.actor import Actor
from covey.networks.dense import Dense, dense
from covey.networks.gru import unroll
from covey.policy.spec import Spec


class QAgent(Actor):
    """With `skip`, the head reads the dense layers as well as the GRU, so a small memory is enough."""

    def __init__(self, spec: Spec, depth: int, hidden: int, memory: int, skip: bool, dueling: bool) -> None:
        super().__init__(spec)
        self.state_size = memory
        self.encode = Dense(spec.features, hidden)
        self.blocks = nn.ModuleList(Dense(hidden, hidden) for _ in range(depth - 1))
        self.gru = nn.GRU(hidden, memory) if memory else None
        self.skip = skip or not memory
        self.decode = Dense(hidden * self.skip + memory, spec.actions)
        self.state_value = Dense(self.decode.in_features, 1) if dueling else None

    def _features(self, observation: Tensor) -> Tensor:
        # Scaling the weights is the same as scaling the rows, and far less work.
        hidden = dense(self.scaled(self.encode.weight), self.encode.bias, observation, relu=True)
        for block in self.blocks:
            hidden = block(hidden, relu=True)
        return hidden

    def _values(self, hidden: Tensor, memory: Tensor | None) -> Tensor:
        weight: Tensor = self.decode.weight
        bias: Tensor = self.decode.bias
        if self.state_value:  # V + A - mean(A) is still one linear layer
            weight = weight - weight.mean(0) + self.state_value.weight
            bias = bias - bias.mean() + self.state_value.bias
        if memory is None:
            return dense(weight, bias, hidden)
        return dense(weight, bias, hidden, memory) if self.skip else dense(weight, bias, memory)

    def unroll(
        self, observation: Tensor, start: Tensor, sizes: Sequence[int]
    ) -> tuple[Tensor, Tensor | None]:
        """Q-values, by the actions of each row's own frame, and memory, for rows packed as in `gru`."""
        hidden = self._features(observation)
        memory = unroll(self.gru, hidden, start, sizes) if self.gru else None
        return self._values(hidden, memory), memory

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        hidden = self._features(observation)
        if self.gru is None or state is None:
            return {"values": self.to_world(self._values(hidden, None), observation)}
        memory = torch.gru_cell(hidden, state, *self.gru.parameters())
        return {"values": self.to_world(self._values(hidden, memory), observation), "next_state": memory}

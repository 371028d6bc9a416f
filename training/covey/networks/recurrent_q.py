"""The Q-network that every vehicle of a team shares: dense layers, a GRU, and a head."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor, nn

from covey.config import Model
from covey.networks.kernels.dense import Dense, dense
from covey.networks.kernels.gru import unroll
from covey.policy.spec import Spec


class RecurrentQShape(Model):
    layers: int = Field(2, ge=1, le=32, description="dense layers before the GRU")
    hidden: int = Field(64, ge=1, le=4096)
    memory: int = Field(32, ge=0, le=4096, description="the GRU's size; 0 for none")
    skip: bool = Field(True, description="the head reads the dense layers as well as the GRU")
    dueling: bool = True


class RecurrentQNetwork(nn.Module):
    """With `skip`, the head reads the dense layers as well as the GRU, so a small memory is enough."""

    def __init__(self, spec: Spec, settings: RecurrentQShape) -> None:
        super().__init__()
        hidden, memory = settings.hidden, settings.memory
        self.encode = Dense(spec.features, hidden)
        self.blocks = nn.ModuleList(Dense(hidden, hidden) for _ in range(settings.layers - 1))
        self.gru = nn.GRU(hidden, memory) if memory else None
        self.skip = settings.skip or not memory
        self.decode = Dense(hidden * self.skip + memory, spec.actions)
        self.state_value = Dense(self.decode.in_features, 1) if settings.dueling else None

    @property
    def state_size(self) -> int:
        return self.gru.num_layers * self.gru.hidden_size if self.gru else 0

    def features(self, observation: Tensor) -> Tensor:
        hidden = self.encode(observation, relu=True)
        for block in self.blocks:
            hidden = block(hidden, relu=True)
        return hidden

    def values(self, hidden: Tensor, memory: Tensor | None) -> Tensor:
        weight: Tensor = self.decode.weight
        bias: Tensor = self.decode.bias
        if self.state_value:  # V + A - mean(A) is still one linear layer
            weight = weight - weight.mean(0) + self.state_value.weight
            bias = bias - bias.mean() + self.state_value.bias
        if memory is None:
            return dense(weight, bias, hidden)
        return dense(weight, bias, hidden, memory) if self.skip else dense(weight, bias, memory)

    def forward(self, observation: Tensor, state: Tensor | None = None) -> dict[str, Tensor]:
        hidden = self.features(observation)
        if self.gru is None or state is None:
            return {"values": self.values(hidden, None)}
        layers = [hidden]
        for before, weights in zip(state.split(self.gru.hidden_size, 1), self.gru.all_weights, strict=True):
            layers.append(torch.gru_cell(layers[-1], before, *weights))
        return {"values": self.values(hidden, layers[-1]), "next_state": torch.cat(layers[1:], 1)}

    def unroll(self, observation: Tensor, start: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """`forward` over packed sequences at once: each row's values, and each sequence's last state."""
        assert self.gru
        hidden = self.features(observation)
        by_layer = start.unflatten(1, (self.gru.num_layers, -1)).transpose(0, 1).contiguous()
        memory, last = unroll(self.gru, hidden, by_layer, sizes)
        return self.values(hidden, memory), last.transpose(0, 1).flatten(1)

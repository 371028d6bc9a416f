"""A network and twin critics for continuous actions, each with an optional LSTM. Sequences are time first."""

from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from covey.config import Model
from covey.policy.spec import Spec


class Shape(Model):
    memory: int = Field(32, ge=0, le=4096, description="LSTM units; 0 for none")
    encoder: int = Field(32, ge=0, le=4096, description="units of a layer before the LSTM; 0 for none")
    forget_bias: float = Field(3.0, ge=-10, le=10, description="above 0, a new LSTM keeps what it has seen")
    skip: bool = Field(True, description="the layers after an LSTM see its input too")
    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((64, 64), min_length=1, max_length=16)
    layer_norm: bool = Field(True, description="after the critics' first layer")

    def encoding_size(self, inputs: int) -> int:
        return self.memory + inputs * (self.skip or not self.memory)


class Memory(nn.Module):
    """An LSTM, behind an optional layer that can recognise what is worth keeping."""

    def __init__(self, inputs: int, shape: Shape) -> None:
        super().__init__()
        size, self.skip = shape.memory, shape.skip
        self.encoder = nn.Sequential(
            *([nn.Linear(inputs, shape.encoder), nn.ReLU()] if shape.encoder else [])
        )
        self.lstm = nn.LSTM(shape.encoder or inputs, size)
        with torch.no_grad():
            self.lstm.get_parameter("bias_ih_l0")[size : 2 * size] += shape.forget_bias

    def forward(self, inputs: Tensor) -> Tensor:
        """The encoding at each step of runs [steps, batch, inputs] that start blank."""
        return self._encoding(self.lstm(self.encoder(inputs))[0], inputs)

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step of `forward`, and the next state: the LSTM's output beside its cell."""
        size = self.lstm.hidden_size
        halves = state[:, :size], state[:, size:]
        output, cell = torch.lstm_cell(self.encoder(inputs), halves, *self.lstm.parameters())
        return self._encoding(output, inputs), torch.cat([output, cell], 1)

    def _encoding(self, remembered: Tensor, inputs: Tensor) -> Tensor:
        return torch.cat([remembered, inputs], -1) if self.skip else remembered


class LSTMNetwork(nn.Module):
    """Memory, then dense layers."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__()
        self.state_size = 2 * shape.memory
        self.memory = Memory(spec.features, shape) if shape.memory else None
        sizes = (shape.encoding_size(spec.features), *shape.hidden, spec.actions)
        self.linears = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def encode(self, observations: Tensor) -> Tensor:
        """Of runs [steps, batch, features] that start with a blank memory."""
        return observations if self.memory is None else self.memory(observations)

    def decode(self, encoding: Tensor) -> Tensor:
        *hidden, last = self.linears
        for linear in hidden:
            encoding = linear(encoding).relu()
        return last(encoding)

    def forward(self, observation: Tensor, state: Tensor | None = None) -> dict[str, Tensor]:
        if self.memory is None or state is None:
            return {"values": self.decode(observation)}
        encoding, state = self.memory.step(observation, state)
        return {"values": self.decode(encoding), "next_state": state}


class TwinLinear(nn.Module):
    """Two linear layers as one batched product. Given rows [1, ...], only the first runs."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(2, before, after).uniform_(-(before**-0.5), before**-0.5))
        self.bias = nn.Parameter(torch.empty(2, 1, after).uniform_(-(before**-0.5), before**-0.5))

    def forward(self, rows: Tensor) -> Tensor:
        if len(rows) == 1:
            return torch.baddbmm(self.bias[:1], rows, self.weight[:1])
        return torch.baddbmm(self.bias, rows, self.weight)


class TwinCritics(nn.Module):
    """Two Q-functions side by side. Each may have a memory of its own in front."""

    def __init__(self, inputs: int, shape: Shape) -> None:
        super().__init__()
        self.layer_norm = shape.layer_norm
        self.memories = nn.ModuleList(Memory(inputs, shape) for _ in range(2 if shape.memory else 0))
        sizes = (shape.encoding_size(inputs), *shape.hidden, 1)
        self.linears = nn.ModuleList(TwinLinear(*pair) for pair in pairwise(sizes))

    def forward(self, encoding: Tensor, actions: Tensor, critics: int = 2) -> Tensor:
        """The first `critics` values [critics, steps × batch] of [steps, batch, ...] inputs."""
        inputs = torch.cat([encoding, actions], -1)
        if self.memories:
            rows = torch.stack([self.memories[index](inputs) for index in range(critics)]).flatten(1, 2)
        else:
            rows = inputs.flatten(0, 1).expand(critics, -1, -1)
        for index, linear in enumerate(self.linears):
            if index == 1 and self.layer_norm:  # bounds the values of actions that the data never took
                rows = functional.layer_norm(rows, rows.shape[-1:])
            rows = linear(rows.relu() if index else rows)
        return rows.squeeze(-1)

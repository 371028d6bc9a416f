"""One step down a loss: the gradient, its mean over the crew, the clip, and the optimiser."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from covey.algorithms.crew import Crew


class Descent:
    """The gradients are views of one vector, so that each of those stages is one operation."""

    def __init__(self, optimiser: torch.optim.Optimizer, crew: Crew, max_norm: float = math.inf) -> None:
        self.optimiser, self.crew, self.max_norm = optimiser, crew, max_norm
        self.weights: list[Tensor] = optimiser.param_groups[0]["params"]
        self.gradient = self.weights[0].new_zeros(sum(weight.numel() for weight in self.weights))
        for weight, view in zip(self.weights, self._views(self.gradient), strict=True):
            weight.grad = view
        # Two tables take turns, so that a quick worker never writes over what a slow one is still reading.
        self._tables = [crew.shared(len(self.gradient)) for _ in range(2)] if crew.size > 1 else []
        self._places = [self._views(table[crew.rank]) for table in self._tables] or [
            self._views(self.gradient)
        ]

    def _views(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([weight.numel() for weight in self.weights])
        return [part.view_as(weight) for part, weight in zip(parts, self.weights, strict=True)]

    def set_rate(self, lr: float) -> None:
        self.optimiser.param_groups[0]["lr"] = lr

    def step(self, outputs: Sequence[Tensor], upstream: Sequence[Tensor] | None = None) -> None:
        """`outputs` are losses, or values whose gradients are `upstream`."""
        gradients = torch.autograd.grad(outputs, self.weights, upstream, materialize_grads=True)
        torch._foreach_copy_(self._places[0], gradients)
        if self._tables:
            self.crew.exchange()
            self.gradient.copy_(self._tables[0].mean(0))
            self._tables.reverse()
            self._places.reverse()
        if self.max_norm < math.inf:
            self.gradient *= (self.max_norm / self.gradient.dot(self.gradient).sqrt()).clamp_max_(1)
        self.optimiser.step()

"""Steps down a loss: the gradient, the clip and the optimiser, for one worker or a pair.

In a pair, each computes gradients from its own experience, and both take the same steps in the same order.
So their weights stay equal, and a run makes the same number and size of steps as alone.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from covey.algorithms.crew import Crew, Pair

Step = tuple[float, Tensor]
"""A learning rate and a gradient."""


class Descent:
    """The weights' gradients are views of one vector, which is copied and clipped in one operation."""

    saved: tuple[str, ...] = ()

    def __init__(self, optimiser: torch.optim.Optimizer, max_norm: float) -> None:
        self.optimiser, self.max_norm = optimiser, max_norm
        self.weights: list[Tensor] = optimiser.param_groups[0]["params"]
        self.lr: float = optimiser.param_groups[0]["lr"]
        self.gradient = self.weights[0].new_zeros(sum(weight.numel() for weight in self.weights))
        self._parts = self._split(self.gradient)
        for weight, part in zip(self.weights, self._parts, strict=True):
            weight.grad = part

    def _split(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([weight.numel() for weight in self.weights])
        return [part.view_as(weight) for part, weight in zip(parts, self.weights, strict=True)]

    def wait_turn(self) -> None:
        """Called before the forward pass that `step` will differentiate."""

    def step(self, outputs: Sequence[Tensor], upstream: Sequence[Tensor] | None = None) -> None:
        """`outputs` are losses, or values whose gradients are `upstream`."""
        self._take(torch.autograd.grad(outputs, self.weights, upstream, materialize_grads=True))

    def _take(self, gradients: tuple[Tensor, ...]) -> None:
        torch._foreach_copy_(self._parts, gradients)
        self._apply(self.lr, self.gradient)

    def _apply(self, lr: float, gradient: Tensor) -> None:
        self.gradient.copy_(gradient)
        if self.max_norm < math.inf:
            self.gradient *= (self.max_norm / self.gradient.dot(self.gradient).sqrt()).clamp_max_(1)
        self.optimiser.param_groups[0]["lr"] = lr
        self.optimiser.step()


class Together(Descent):
    """Both workers compute a gradient at once, so the second is one step old when it is used."""

    def __init__(self, optimiser: torch.optim.Optimizer, max_norm: float, pair: Pair) -> None:
        super().__init__(optimiser, max_norm)
        self.pair, self._round = pair, 0
        # Each has two places, so that a quick worker never writes over what a slow one is still reading.
        self._places = [[pair.shared(len(self.gradient)) for _ in range(2)] for _ in range(2)]
        self._own_parts = [self._split(place) for place in self._places[pair.rank]]

    def _publish(self, gradients: tuple[Tensor, ...]) -> Step:
        self._round = 1 - self._round
        torch._foreach_copy_(self._own_parts[self._round], gradients)
        self.pair.signals.send((self.lr, self._round))
        return self.lr, self._places[self.pair.rank][self._round]

    def _hear(self) -> Step:
        lr, place = self.pair.signals.hear()
        return lr, self._places[1 - self.pair.rank][place]

    def _take(self, gradients: tuple[Tensor, ...]) -> None:
        own = self._publish(gradients)
        self._apply(*(self._hear() if self.pair.rank else own))
        self._apply(*(own if self.pair.rank else self._hear()))


class ByHalves(Together):
    """Each worker computes the gradient of half a batch, and they step along the mean."""

    def _take(self, gradients: tuple[Tensor, ...]) -> None:
        lr, own = self._publish(gradients)
        self._apply(lr, (own + self._hear()[1]).div_(2))


class InTurns(Together):
    """One worker computes a gradient, from the newest weights, while the other does all else."""

    saved = ("pending",)
    _owed = False
    _heard: Step | None = None

    @property
    def pending(self) -> Step | None:
        """The second worker's last step, which the leader has yet to take."""
        if self._owed:
            self._owed, self._heard = False, self._hear()
        return self._heard

    @pending.setter
    def pending(self, step: Step | None) -> None:
        self._heard = step

    def wait_turn(self) -> None:
        if step := self._hear() if self.pair.rank else self.pending:
            self._apply(*step)
        self._heard = None

    def _take(self, gradients: tuple[Tensor, ...]) -> None:
        self._apply(*self._publish(gradients))
        self._owed = not self.pair.rank


def make_descent(
    optimiser: torch.optim.Optimizer, crew: Crew, sharing: type[Together], max_norm: float = math.inf
) -> Descent:
    return sharing(optimiser, max_norm, crew) if isinstance(crew, Pair) else Descent(optimiser, max_norm)

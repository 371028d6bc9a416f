"""What the training loop asks of a learning rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from covey.config import Model
from covey.errors import InputError
from covey.networks.trainable import TrainableActor
from covey.plugins import load_class
from covey.policy.spec import Spec
from covey.tasks.batch import Batch, View

Losses = dict[str, Tensor]
"""Weighted terms by name. Their sum is minimised, and each is logged as `learn/NAME`."""


class Settings(Model):
    network: str | None = Field(
        None, pattern=r"^[\w.]+:\w+$", description="module:Class, in place of the learner's own network"
    )

    def share(self, workers: int) -> Self:
        """One worker's settings, such that the mean of their gradients is one step of a run alone."""
        return self


@dataclass(frozen=True)
class Context:
    """The run that an algorithm is part of."""

    spec: Spec
    device: torch.device
    steps: int  # of the whole run
    make_batch: Callable[..., Batch]  # training episodes: it takes `num_envs`, then `Batch`'s options
    rng: np.random.Generator
    dataset: str | Path | None = None


@dataclass
class Iteration:
    steps: int  # environment steps taken; for an offline learner, updates
    episodes: list[dict[str, np.ndarray]] = field(default_factory=list)  # the `Ended.scores` met on the way


class Algorithm(ABC):
    """`saved` names every attribute that changes, so that a resumed run equals an unbroken one.

    Torch's global generator is seeded before the constructor runs, and is saved by the loop.
    """

    Settings: ClassVar[type[Settings]] = Settings
    presets: ClassVar[str] = ""
    """The built-in algorithm whose tuned settings a subclass starts from."""
    offline: ClassVar[bool] = False
    saved: tuple[str, ...]
    actor: TrainableActor

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context
        self.spec, self.device = context.spec, context.device
        self.logs: dict[str, Tensor | float] = {}  # the latest of each

    @classmethod
    def unsuitable(cls, spec: Spec, settings: Any) -> str | None:
        """Why this algorithm cannot learn such a task, if it cannot."""
        return None

    def prepare(self) -> None:  # noqa: B027
        """Work that training needs and export does not, such as reading data."""

    @abstractmethod
    def iterate(self, progress: float) -> Iteration:
        """A second's work or less. `progress` runs from 0 to 1 over the run's steps."""

    def trained_values(self, views: Sequence[View]) -> Tensor:
        """The values [steps, envs, vehicles, actions] of whole episodes, as the loss gets them."""
        return torch.stack([self.actor.team(*self.team_inputs(view))["values"] for view in views])

    def team_inputs(self, view: View) -> tuple[Tensor, Tensor | None]:
        weights = None if view.weights is None else self.tensor(np.require(view.weights, None, "W"))
        return self.actor.scaled(self.tensor(view.observation)), weights

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        """Take the weights of another run, given its `saved` attributes."""
        try:
            self.actor.load_state_dict(saved["actor"])
        except (KeyError, RuntimeError):
            raise InputError("--init-from names a run with a different network") from None

    def make_network(
        self, default: type[nn.Module], memory: bool = False, messages: bool = False
    ) -> nn.Module:
        """The one that `settings.network` names, or the default. The flags say what may be trained."""
        name = self.settings.network
        network_type = load_class(name, nn.Module, "settings.network") if name else default
        network = network_type(self.spec, self.settings)
        if getattr(network, "state_size", 0) and not memory:
            raise InputError(f"{name} has a state_size, and this learner trains no memory: qmix and td3 do")
        if getattr(network, "message_rounds", 0) and not messages:
            raise InputError(f"{name} has message_rounds, and this learner trains no messages: ppo does")
        if name:
            TrainableActor(self.spec, network).check_outputs(self.spec)
        return network

    def minimise(
        self, losses: Losses, optimizer: torch.optim.Optimizer, max_norm: float | None = None
    ) -> None:
        """One step of the optimizer, down the sum of the losses."""
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for name, loss in losses.items():
            if not isinstance(loss, Tensor) or loss.ndim:
                raise InputError(f"the loss term {name!r} must be a tensor of one number: take its mean")
        optimizer.zero_grad()
        first, *others = losses.values()
        sum(others, first).backward(inputs=[parameter for parameter in parameters if parameter.requires_grad])

        def clip(*_: Any) -> None:
            if max_norm:
                self.logs["gradient_norm"] = nn.utils.clip_grad_norm_(parameters, max_norm, foreach=True)

        with optimizer.register_step_pre_hook(clip):  # so that it follows any averaging over workers
            optimizer.step()
        self.logs |= {name: loss.detach() for name, loss in losses.items()}

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)


def scale_learning_rates(optimizer: torch.optim.Optimizer, share: float) -> None:
    """Set each group's to this share of its first."""
    for group in optimizer.param_groups:
        group["lr"] = share * group.setdefault("initial_lr", group["lr"])

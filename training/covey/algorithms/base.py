"""What the training loop asks of a learning rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from covey.algorithms.crew import Crew
from covey.config import Model
from covey.errors import InputError
from covey.networks.actor import Actor
from covey.policy.spec import Spec
from covey.tasks.batch import Batch
from covey.tasks.draws import training_stream
from covey.tasks.registry import make_task

if TYPE_CHECKING:
    from covey.runs.config import TrainConfig


@dataclass(frozen=True)
class Context:
    """The run that an algorithm is part of."""

    config: "TrainConfig"
    spec: Spec
    folder: Path
    quiet: bool = True
    crew: Crew = field(default_factory=Crew)

    @property
    def device(self) -> torch.device:
        return torch.device(self.config.device)

    def make_batch(self, num_envs: int, **options: Any) -> Batch:
        """Training episodes, under the run's radio and disturbances. `options` are `Batch`'s."""
        config = self.config
        task = make_task(config.task, config.rules, num_envs)
        return Batch(
            task,
            config.seed,
            stream=training_stream(self.crew.rank),
            radio=config.radio,
            disturbances=config.disturbances,
            **options,
        )


@dataclass
class Iteration:
    steps: int  # environment steps taken; for an offline learner, updates
    logs: dict[str, float] = field(default_factory=dict)
    episodes: list[dict[str, np.ndarray]] = field(default_factory=list)  # the `Ended.scores` met on the way


class Algorithm(ABC):
    """`saved` names every attribute that changes, so that a resumed run equals an unbroken one.

    Torch's global generator is seeded before the constructor runs, and is saved by the loop.

    Workers can share a run of an algorithm that is `shared`. Each has its own instance, and they keep equal
    weights by stepping through `Descent`. The settings in `divided` count what all of them do together.
    Torch's generator is the same in each, so draws that must differ come from the batch, or use the rank.
    """

    Settings: ClassVar[type[Model]]
    shared: ClassVar[bool] = False
    divided: ClassVar[tuple[str, ...]] = ()
    saved: tuple[str, ...]
    actor: Actor

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context
        self.spec, self.device, self.crew = context.spec, context.device, context.crew

    @classmethod
    def unsuitable(cls, spec: Spec) -> str | None:
        """Why this algorithm cannot learn such a task, if it cannot."""
        return None

    @classmethod
    def check_sources(cls, config: "TrainConfig", spec: Spec) -> None:
        """Refuse bad input files, before the run's folder is touched."""
        if config.dataset:
            raise InputError(f"{config.algo} learns online and takes no --dataset")

    def prepare(self) -> None:  # noqa: B027
        """Work that training needs and export does not, such as reading data."""

    @abstractmethod
    def iterate(self, progress: float) -> Iteration:
        """A second's work or less. `progress` runs from 0 to 1 over the run's steps."""

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        """Take the weights of another run, given its `saved` attributes."""
        try:
            self.actor.load_state_dict(saved["actor"])
        except (KeyError, RuntimeError):
            raise InputError("--init-from names a run with a different network") from None

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

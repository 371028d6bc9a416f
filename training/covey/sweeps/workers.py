"""What the scheduler asks of the processes that train a sweep's runs, on this machine or on a cluster."""

from collections.abc import Collection
from typing import NamedTuple, Protocol, TypeVar

from covey.errors import CoveyError
from covey.runs.config import TrainConfig
from covey.runs.train import train
from covey.sweeps.plan import Trial

POLL_EVERY_S = 1.0


class Resources(NamedTuple):
    """What one run reserves."""

    cores: int
    gpus: int

    @classmethod
    def of(cls, config: TrainConfig) -> "Resources":
        return cls((config.workers or 1) * config.threads, int(config.device.startswith("cuda")))


class Status(NamedTuple):
    done: bool
    error: CoveyError | None = None


class WorkerDied(Exception):
    """The process or its node has gone. The message says how."""


class Worker(Protocol):
    def start(self, trial: Trial) -> None:
        """Begin a run, or resume it from its folder."""

    def poll(self) -> Status:
        """Bring the run's folder up to date. Raises `WorkerDied`."""


W = TypeVar("W", bound=Worker)


class Pool(Protocol[W]):
    """A pool ends the workers that are left when its context does."""

    reuses_workers: bool

    def acquire(self, resources: Resources) -> W: ...

    def wait(self, workers: Collection[W]) -> list[W]:
        """Block until some of these are worth polling, and return them."""

    def release(self, worker: W) -> None: ...


def train_trial(trial: Trial) -> CoveyError | None:
    """Train in this process, and return what went wrong."""
    try:
        # The sweep checked the radio when it began, and a stored one must still finish.
        config = trial.config
        train(config["task"], trial.folder, config=config, resume=True, quiet=True, check_radio=False)
    except CoveyError as error:
        return error
    except BaseException as error:  # a user's task may raise anything, and the other runs go on
        return CoveyError(f"{type(error).__name__}: {error}")
    return None

"""A data set, with its expert trained first where none is given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from covey.datasets.make import Source, write_dataset
from covey.policy.runner import Policy


def make_dataset(task: str, out: str | Path, *, quiet: bool = False, **options: Any) -> dict[str, Source]:
    """Write a Minari data set to `out`, and return what went into it. `options` are `write_dataset`'s."""

    def trainer(config: dict[str, Any]) -> Callable[[Path], Policy]:
        from covey.runs.train import expert_trainer  # a data set from a given expert needs no torch

        return expert_trainer(config, quiet)

    return write_dataset(task, out, trainer, quiet=quiet, **options)

"""Builds a run's algorithm from its config."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from covey.algorithms.base import Algorithm, Context
from covey.errors import InputError
from covey.runs.config import TrainConfig
from covey.tasks.batch import Batch, Step
from covey.tasks.draws import training_stream


def check_device(name: str) -> None:
    device = torch.device(name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise InputError(f"device = {name!r}: torch finds no such device")


def build_algorithm(
    config: TrainConfig,
    dataset: str | Path | None = None,
    rank: int = 0,
    workers: int = 1,
    stepped: Callable[[int], None] = lambda _: None,
) -> Algorithm:
    """`stepped` is told of environment steps as they are taken, since a slow task's iteration is long."""

    class WatchedBatch(Batch):
        def step(self, actions: Any) -> Step:
            stepped(self.num_envs)
            return super().step(actions)

    def make_batch(num_envs: int, **options: Any) -> Batch:
        task = config.make_task(num_envs)
        conditions = {"radio": config.radio, "disturbances": config.disturbances, **options}
        return WatchedBatch(task, config.seed, stream=training_stream(rank), **conditions)

    check_device(config.device)
    # Freeing a large block raises glibc's mmap threshold, so an update's temporaries stop page-faulting.
    np.empty(31 << 20, np.uint8)
    torch.set_num_threads(config.threads)
    torch.manual_seed(config.seed)
    spec, rng = config.make_task().spec, np.random.default_rng([config.seed, 0, rank])
    context = Context(spec, torch.device(config.device), config.steps, make_batch, rng, dataset)
    algorithm = config.parsed.algorithm(config.parsed.settings.share(workers), context)
    if rank:  # the weights are the same in every worker, and the draws from here on are its own
        torch.manual_seed(int(np.random.SeedSequence([config.seed, rank]).generate_state(1)[0]))
    return algorithm

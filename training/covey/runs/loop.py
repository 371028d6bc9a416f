"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from covey.algorithms.base import Algorithm, Context
from covey.algorithms.crew import Crew
from covey.algorithms.registry import find_algorithm
from covey.errors import CoveyError, InputError
from covey.networks.actor import TorchRunner
from covey.runs import checkpoint
from covey.runs.config import TrainConfig
from covey.runs.curves import Curves
from covey.runs.rollout import Driver, means, rollout
from covey.tasks.draws import VALIDATION
from covey.tasks.registry import make_task

CHECKPOINT_EVERY_S = 10.0
LOG_ROWS = 100

Watcher = Callable[[int, dict[str, float]], None]
"""Told the steps done after each iteration, and the latest row of the curves."""
Sums = dict[str, list[float]]
"""The sum and the count of each value."""


def _add(sums: Sums, name: str, total: float, count: float) -> None:
    so_far = sums.setdefault(name, [0.0, 0])
    so_far[0] += total
    so_far[1] += count


def check_device(name: str) -> None:
    device = torch.device(name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise InputError(f"device = {name!r}: torch finds no such device")


def build_algorithm(
    config: TrainConfig, folder: Path, quiet: bool = True, crew: Crew | None = None
) -> Algorithm:
    crew = crew or Crew()
    check_device(config.device)
    # Freeing a large block raises glibc's mmap threshold, so an update's temporaries stop page-faulting.
    np.empty(31 << 20, np.uint8)
    torch.set_num_threads(config.threads)
    torch.manual_seed(config.seed)
    algorithm_type = find_algorithm(config.algo)
    context = Context(config, make_task(config.task, config.rules).spec, folder, quiet, crew)
    settings = algorithm_type.Settings.parse(config.settings, "settings.")
    shares = {name: math.ceil(getattr(settings, name) / crew.size) for name in algorithm_type.divided}
    return algorithm_type(settings.model_copy(update=shares), context)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that the loop stops between iterations."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(*_: Any) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    before = signal.signal(signal.SIGINT, handle)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, before)


class Loop:
    """Each worker has one. The leader's is `run`, and the other `follow`s it."""

    saved = ("algorithm", "steps", "episodes", "seconds", "rows", "pending")

    def __init__(
        self,
        config: TrainConfig,
        folder: Path,
        init_from: Path | None,
        quiet: bool = True,
        crew: Crew | None = None,
    ) -> None:
        self.config, self.folder, self.crew = config, folder, crew or Crew()
        if not self.crew.rank:
            self.crew.tell((config, folder, init_from))
        self.algorithm = build_algorithm(config, folder, quiet, self.crew)
        self.algorithm.prepare()
        self.steps = self.episodes = 0
        self.seconds = 0.0
        self.rows: list[dict[str, float]] = []
        self.pending: Sums = {}  # since the last row
        if (folder / checkpoint.FILE).exists():
            whole = checkpoint.load(folder)
            states = [whole, *whole["other_workers"]]
            if len(states) != self.crew.size:
                raise InputError(f"cannot resume: the run in {folder} began with workers = {len(states)}")
            state = states[self.crew.rank]
            checkpoint.restore(self, state["loop"])
            torch.set_rng_state(state["cpu_random"])
            if config.device != "cpu" and state["device_random"] is not None:
                torch.get_device_module(config.device).set_rng_state(state["device_random"], config.device)
        elif init_from:
            self.algorithm.warm_start(checkpoint.load(init_from)["loop"]["algorithm"])
        self.crew.exchange(None)  # so that `seconds` leaves out the other's start

    def run(self, watcher: Watcher) -> None:
        save_at = time.monotonic() + self._next_save_s(0.0)
        with closing(Curves(self.folder, self.rows)) as curves, _deferred_interrupt() as interrupted:
            while self.steps < self.config.steps:
                before = self.steps
                if row := self.iterate():
                    due = self._crossed(before, self.config.curve_points)
                    curves.add(row | (self._validate() if due else {}))
                watcher(self.steps, self.rows[-1] if self.rows else {})
                if interrupted.is_set() or self.steps >= self.config.steps or time.monotonic() > save_at:
                    began = time.monotonic()
                    self._save()
                    save_at = time.monotonic() + self._next_save_s(time.monotonic() - began)
                if interrupted.is_set():
                    raise KeyboardInterrupt(f"stopped at step {self.steps:,}: add --resume to go on")
        self.crew.tell(None)

    def follow(self) -> None:
        orders = {"iterate": self.iterate, "save": self._save}
        while order := self.crew.tell():
            orders[order]()

    def _order(self, order: str) -> None:
        if not self.crew.rank:
            self.crew.tell(order)

    def _next_save_s(self, last_save_s: float) -> float:
        """A large replay buffer is saved less often, to keep saving under 3% of the time."""
        return max(CHECKPOINT_EVERY_S, 30 * last_save_s)

    def iterate(self) -> dict[str, float] | None:
        """One iteration on every worker. The leader gets a row for the curves, where one is due."""
        self._order("iterate")
        began, before = time.perf_counter(), self.steps
        iteration = self.algorithm.iterate(self.steps / self.config.steps)
        self.seconds += time.perf_counter() - began
        self.steps += iteration.steps * self.crew.size
        for name, value in iteration.logs.items():
            if not math.isfinite(value):
                raise CoveyError(f"training diverged at step {self.steps:,}: {name} is {value}")
            _add(self.pending, f"learn/{name}", value, 1)
        for scores in iteration.episodes:
            self.episodes += len(scores["return"])
            for name, column in scores.items():
                known = [value for value in column.tolist() if math.isfinite(value)]
                _add(self.pending, f"train/{name}", sum(known), len(known))
        if not (self._crossed(before, LOG_ROWS) or self._crossed(before, self.config.curve_points)):
            return None
        reports, self.pending = self.crew.collect((self.episodes, self.pending)), {}
        sums: Sums = {}
        for _, pending in reports:
            for name, (total, count) in pending.items():
                _add(sums, name, total, count)
        row = {"step": self.steps, "episodes": sum(n for n, _ in reports), "seconds": round(self.seconds, 3)}
        return row | {name: total / count for name, (total, count) in sums.items() if count}

    def _crossed(self, before: int, points: int) -> bool:
        return self.steps * points // self.config.steps > before * points // self.config.steps

    def _validate(self) -> dict[str, float]:
        config = self.config
        task = make_task(config.task, config.rules, config.curve_episodes)
        driver = Driver(TorchRunner(self.algorithm.actor), config.radio)
        scores = means(rollout(task, driver, config.seed, stream=VALIDATION).scores)
        return {f"eval/{name}": value for name, value in scores.items() if value is not None}

    def _save(self) -> None:
        self._order("save")
        device = self.config.device
        state = {
            "loop": checkpoint.capture(self),
            "cpu_random": torch.get_rng_state(),
            "device_random": None
            if device == "cpu"
            else torch.get_device_module(device).get_rng_state(device),
        }
        if states := self.crew.collect(state):
            whole = state | {"config": self.config.model_dump(mode="json"), "other_workers": states[1:]}
            checkpoint.save(self.folder, whole)

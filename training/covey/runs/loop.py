"""The one training loop."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import torch

from covey.errors import CoveyError, InputError
from covey.evaluation.rollout import Driver, means, rollout
from covey.networks.actor import TorchRunner
from covey.runs import checkpoint
from covey.runs.config import TrainConfig
from covey.runs.curves import Curves
from covey.runs.interrupts import DeferredInterrupt
from covey.runs.learner import build_algorithm
from covey.runs.workers import Workers
from covey.tasks.draws import VALIDATION

CHECKPOINT_EVERY_S = 10.0
LOG_ROWS = 100

Watcher = Callable[[int, dict[str, float]], None]
"""Told the steps done as they are taken, and the latest row of the curves."""
Sums = dict[str, list[float]]
"""The sum and the count of each value."""


class Job(NamedTuple):
    """A run, or one stage of it."""

    config: TrainConfig
    folder: Path
    init_from: Path | None = None
    dataset: str | Path | None = None


def _add(sums: Sums, name: str, total: float, count: float) -> None:
    so_far = sums.setdefault(name, [0.0, 0])
    so_far[0] += total
    so_far[1] += count


class Loop:
    """Every worker runs one, in step with the others."""

    saved = ("algorithm", "steps", "episodes", "seconds", "rows", "pending")

    def __init__(self, job: Job, workers: Workers | None = None, watcher: Watcher = lambda *_: None) -> None:
        self.config, self.folder, self.workers = job.config, job.folder, workers or Workers()
        self._watcher, self._under_way = watcher, 0
        self.steps = self.episodes = self._saved_steps = 0
        self.seconds = 0.0
        self.rows: list[dict[str, float]] = []
        self.pending: Sums = {}  # since the last row
        self.algorithm = build_algorithm(
            job.config, job.dataset, self.workers.rank, self.workers.size, self._note_steps
        )
        self.algorithm.prepare()
        if state := self.workers.scatter(self._stored_states() if self.workers.leading else None):
            self._restore(state)
        elif job.init_from:
            source = checkpoint.load(job.init_from)["loop"]["algorithm"] if self.workers.leading else None
            self.algorithm.warm_start(self.workers.broadcast(source))

    def run(self) -> None:
        self._saved_steps = self.steps
        try:
            self._run()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"stopped: add --resume to go on from step {self._saved_steps:,}"
            ) from None

    def _run(self) -> None:
        save_at = time.monotonic() + self._next_save_s(0.0)
        with ExitStack() as stack:
            curves = (
                stack.enter_context(closing(Curves(self.folder, self.rows))) if self.workers.leading else None
            )
            interrupt = stack.enter_context(DeferredInterrupt())

            def wishes() -> tuple[bool, bool]:
                return interrupt.asked, time.monotonic() > save_at

            while self.steps < self.config.steps:
                before = self.steps
                row, (stop, save) = self.iterate(wishes)
                if stop:
                    interrupt.heed()
                if row and curves:
                    due = self._crossed(before, self.config.curve_points)
                    curves.add(row | (self._validate() if due else {}))
                self._note_steps(0)
                if stop or save or self.steps >= self.config.steps:
                    began = time.monotonic()
                    self.save()
                    save_at = time.monotonic() + self._next_save_s(time.monotonic() - began)
                if stop or (interrupt.asked and self.steps >= self.config.steps):
                    raise KeyboardInterrupt

    def iterate(
        self, wishes: Callable[[], tuple[bool, bool]] = lambda: (False, False)
    ) -> tuple[dict[str, float] | None, list[int]]:
        """Returns a row for the curves where one is due, and how many workers wish to stop, and to save."""
        began, before = time.perf_counter(), self.steps
        with self.workers.learning_together():
            iteration = self.algorithm.iterate(self.steps / self.config.steps)
        # An offline learner's steps are updates, which the workers make together.
        steps, *votes = self.workers.sum(
            iteration.steps * (self.workers.leading or not self.algorithm.offline), *wishes()
        )
        self.seconds += time.perf_counter() - began
        self.steps, self._under_way = self.steps + steps, 0
        logs, self.algorithm.logs = self.algorithm.logs, {}
        for name, value in zip(logs, map(float, logs.values()), strict=True):
            if not math.isfinite(value):
                raise CoveyError(f"training diverged at step {self.steps:,}: {name} is {value}")
            _add(self.pending, f"learn/{name}", value, 1)
        for scores in iteration.episodes:
            self.episodes += len(scores["return"])
            for name, column in scores.items():
                known = [value for value in column.tolist() if math.isfinite(value)]
                _add(self.pending, f"train/{name}", sum(known), len(known))
        due = self._crossed(before, LOG_ROWS) or self._crossed(before, self.config.curve_points)
        return self._row() if due else None, votes

    def save(self) -> None:
        device = self.config.device
        state = {
            "loop": checkpoint.capture(self),
            "cpu_random": torch.get_rng_state(),
            "device_random": None
            if device == "cpu"
            else torch.get_device_module(device).get_rng_state(device),
        }
        if states := self.workers.gather(state):
            whole = state | {"config": self.config.model_dump(mode="json"), "other_workers": states[1:]}
            checkpoint.save(self.folder, whole)
        self._saved_steps = self.steps

    def _stored_states(self) -> list[dict[str, Any] | None]:
        if not (self.folder / checkpoint.FILE).exists():
            return [None] * self.workers.size
        whole = checkpoint.load(self.folder)
        others = whole.pop("other_workers")
        if len(others) + 1 != self.workers.size:
            raise InputError(
                f"cannot resume: the run in {self.folder} began with workers = {len(others) + 1}"
            )
        return [whole, *others]

    def _restore(self, state: dict[str, Any]) -> None:
        device = self.config.device
        checkpoint.restore(self, state["loop"])
        torch.set_rng_state(state["cpu_random"])
        if device != "cpu" and state["device_random"] is not None:
            torch.get_device_module(device).set_rng_state(state["device_random"], device)

    def _note_steps(self, steps: int) -> None:
        self._under_way += steps * self.workers.size
        self._watcher(
            min(self.steps + self._under_way, self.config.steps), self.rows[-1] if self.rows else {}
        )

    def _next_save_s(self, last_save_s: float) -> float:
        """A large replay buffer is saved less often, to keep saving under 3% of the time."""
        return max(CHECKPOINT_EVERY_S, 30 * last_save_s) if self.workers.leading else math.inf

    def _row(self) -> dict[str, float]:
        reports, self.pending = self.workers.gather((self.episodes, self.pending)), {}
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
        task = config.make_task(config.curve_episodes)
        driver = Driver(TorchRunner(self.algorithm.actor), config.radio)
        scores = means(rollout(task, driver, config.seed, stream=VALIDATION).scores)
        return {f"eval/{name}": value for name, value in scores.items() if value is not None}

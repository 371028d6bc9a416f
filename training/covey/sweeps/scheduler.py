"""Gives a sweep's runs to workers, and starts a run again if its worker dies."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from covey.errors import CoveyError, InputError
from covey.runs.config import TrainConfig
from covey.runs.records import is_finished, steps_logged
from covey.sweeps.plan import Trial
from covey.sweeps.workers import Pool, Resources, W, WorkerDied

MAX_DEATHS = 3  # of one run's workers in a row, without progress in between

Watcher = Callable[[str], None]
"""Told of each change; with a line for the user, or with none."""


@dataclass
class Run:
    trial: Trial
    config: TrainConfig  # its variant's, in whole
    share_done: float = 0.0
    deaths: int = 0
    error: CoveyError | None = None

    @property
    def finished(self) -> bool:
        return is_finished(self.trial.folder)

    @property
    def resources(self) -> Resources:
        return Resources.of(self.config)

    def read_progress(self) -> None:
        steps = self.config.steps + sum(stage.steps for stage in self.config.stages)
        with suppress(InputError):  # a row may be half written
            share = min(steps_logged(self.trial.folder) / steps, 1)
            if share > self.share_done:
                self.share_done, self.deaths = share, 0

    def can_hand_over_to(self, other: "Run") -> bool:
        """A new process takes seconds to load torch. A user's own code may keep state, so it gets one."""
        return self.finished and self.resources == other.resources and not self.trial.own_modules


def schedule(runs: list[Run], pool: Pool[W], at_once: int, watcher: Watcher) -> None:
    """Train until each run has finished or has an `error`."""
    queue = deque(runs)
    active: dict[W, Run] = {}

    def start_next(worker: W) -> None:
        active[worker] = queue.popleft()
        worker.start(active[worker].trial)

    while queue or active:
        while queue and len(active) < at_once:
            start_next(pool.acquire(queue[0].resources))
        for worker in pool.wait(active):
            run = active[worker]
            try:
                status = worker.poll()
            except WorkerDied as death:
                del active[worker]
                pool.release(worker)
                run.read_progress()
                run.deaths += 1
                if run.deaths < MAX_DEATHS:
                    queue.appendleft(run)
                    watcher(f"{run.trial.folder}: its worker died; going on from the last checkpoint")
                else:
                    run.error = CoveyError(f"its worker died {MAX_DEATHS} times in a row: {death!s:.300}")
                    watcher(f"{run.trial.folder}: {run.error}")
                continue
            run.read_progress()
            run.error = status.error
            if status.done:
                del active[worker]
                if queue and pool.reuses_workers and run.can_hand_over_to(queue[0]):
                    start_next(worker)
                else:
                    pool.release(worker)
            watcher(f"{run.trial.folder}: {run.error}" if run.error else "")

"""Covey's learners, built as `covey train` builds them."""

import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

import covey
from benchmarks.workloads.scoring import Curve
from covey.evaluation.rollout import Driver
from covey.networks.actor import TorchRunner
from covey.runs.config import resolve
from covey.runs.loop import Job, Loop
from covey.runs.workers import start_workers

Config = dict[str, Any]


def _job(config: Config) -> Job:
    whole = resolve(config)
    return Job(whole, Path(tempfile.mkdtemp(dir=Path.cwd())), dataset=whole.dataset)


def curve(config: Config, scoring: dict[str, Any], until: float | None = None) -> list[dict[str, float]]:
    """A run's scores, to its end or to the first that reaches `until`."""
    job = _job(config)
    with start_workers(job.config.workers or 1) as workers:
        loop, last = Loop(workers.broadcast(job), workers), job.config.steps
        scored, driver = Curve(config | {"steps": last}, **scoring), Driver(TorchRunner(loop.algorithm.actor))
        while loop.steps < last and (
            until is None or not scored.points or scored.points[-1]["score"] < until
        ):
            loop.iterate()
            scored.note(loop.steps, driver)
    return scored.points


def resident_mb(config: Config) -> list[float]:
    """The most memory held in each tenth of a run, with its logging, scoring and checkpoints."""
    job, process, peaks = _job(config), psutil.Process(), [0.0] * 10

    def watch(steps: int, _: Any) -> None:
        tenth = min(max(steps - 1, 0) * 10 // job.config.steps, 9)
        peaks[tenth] = max(peaks[tenth], process.memory_info().rss / 1e6)

    Loop(job, watcher=watch).run()
    return peaks


def whole_run(config: Config, without: str | None = None) -> float:
    """The CPU seconds of a run on one worker, from its start to its policy file, with one kernel left out."""
    if without:
        import_module(f"covey.networks.kernels.{without}").covered = lambda *_: False
    covey.train(config["task"], tempfile.mkdtemp(dir=Path.cwd()), config=config, workers=1, quiet=True)
    return time.process_time()

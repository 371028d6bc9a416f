"""Covey's environments under random legal actions."""

import tracemalloc
from pathlib import Path
from typing import Any

import covey
from benchmarks.worker import Work
from benchmarks.workloads.faces import stepper
from covey.runs.records import read_run


def batch_steps(task: str, envs: int, rules: dict[str, Any] | None = None, per_step: int = 1) -> Work:
    batch = covey.make_batch(task, num_envs=envs, **rules or {})

    def work() -> float:
        batch.step(batch.sample_actions())
        return envs * per_step

    return work


def batch_bytes(task: str, envs: int, rules: dict[str, Any]) -> int:
    """The most that a batch allocates, its own arrays and a step's scratch together."""
    batch_steps(task, 1, rules)()  # loading the kernels is not the batch's memory
    tracemalloc.start()
    work = batch_steps(task, envs, rules)
    for _ in range(5):
        work()
    return tracemalloc.get_traced_memory()[1]


def face_steps(task: str) -> Work:
    return stepper(covey.make(task))


def run_result(path: str) -> dict[str, float | None]:
    """The seconds that a finished run spent learning, and its policy's scores."""
    run = read_run(Path(path))
    return {"learning": float(run.curves["seconds"][-1]), **run.score}


def random_scores(task: str) -> dict[str, float | None]:
    return covey.evaluate(task, baseline="random").metrics

"""One score and one clock for every library's training run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.evaluation.rollout import rollout
from covey.tasks.base import Task
from covey.tasks.registry import make_task

EPISODES = 200
GROWTH = 1.15  # of the steps between one scoring and the next
Act = Callable[[Task], np.ndarray]


def scaled(task: Task, observation: np.ndarray) -> np.ndarray:
    """Peers get the input scaling that Covey's networks apply."""
    return observation * np.array(task.spec.observation_scale or 1, np.float32)


def seen(task: Task) -> np.ndarray:
    return scaled(task, task.observe(np.arange(task.num_envs)))


class Curve:
    """Scores a greedy policy on `covey eval`'s episodes as it trains. The clocks stop while it does."""

    def __init__(self, config: dict[str, Any], metric: str, only_last: bool = False) -> None:
        self.task = make_task(config["task"], config.get("rules"), EPISODES)
        self.metric, self.last = metric, config["steps"]
        self.due = self.last if only_last else self.last / 200
        self.points: list[dict[str, float]] = []
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def note(self, steps: int, act: Act) -> None:
        if steps < self.due:
            return
        wall, cpu = time.perf_counter() - self._wall, time.process_time() - self._cpu
        score = float(rollout(self.task, act, seed=0).scores[self.metric].mean())
        self.points.append({"steps": steps, "wall": wall, "cpu": cpu, "score": score})
        self.due = min(steps * GROWTH, self.last)
        self._wall, self._cpu = time.perf_counter() - wall, time.process_time() - cpu

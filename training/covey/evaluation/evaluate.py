"""Scores a policy file, or a scripted baseline, on episodes that no training run has seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from covey.config import Model, merged
from covey.cores import usable_cores
from covey.errors import InputError
from covey.evaluation.rollout import Driver, Episodes, means, rollout
from covey.policy.radio import Radio
from covey.policy.runner import Policy
from covey.tasks.base import Task
from covey.tasks.batch import random_actions
from covey.tasks.registry import DATA, make_task, task_for_policy

ROWS_AT_ONCE = 2048  # vehicles in one pass: enough to hide the call overhead, few enough to stay in cache
MAX_THREADS = 4  # left to itself, onnxruntime pins one to each of the machine's cores, allowed or not


class _Request(Model):
    episodes: int = Field(ge=1, le=1_000_000)
    seed: int = Field(ge=0, lt=2**62)


@dataclass(frozen=True)
class Evaluation:
    task: str
    vehicles: int
    episodes: int
    seed: int
    scores: dict[str, np.ndarray]  # each [episodes]
    trace: dict[str, np.ndarray]
    messages_used_share: float | None
    notices: tuple[str, ...] = ()  # what was read of the site, and how the task was fitted to it

    @property
    def metrics(self) -> dict[str, float | None]:
        return means(self.scores)

    @property
    def half_widths(self) -> dict[str, float | None]:
        """Of each mean's 95% interval, by the normal approximation."""
        finite = {name: values[np.isfinite(values)] for name, values in self.scores.items()}
        return {
            name: float(1.96 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
            for name, values in finite.items()
        }

    def summary(self) -> dict[str, Any]:
        names = ("task", "vehicles", "episodes", "seed", "metrics", "half_widths", "messages_used_share")
        return {name: getattr(self, name) for name in names}


def scripted(task: Task, name: str, seed: int) -> Callable[[Task], np.ndarray]:
    if name in task.baselines:
        return task.baselines[name]
    if name != "random":
        raise InputError(f"unknown baseline {name!r}: choose {', '.join(['random', *task.baselines])}")
    rng = np.random.default_rng(seed)
    return lambda task: random_actions(task.spec, task.num_envs, task.mask(np.arange(task.num_envs)), rng)


def evaluate(
    policy: str | Path | Policy,
    *,
    episodes: int = 1000,
    seed: int = 0,
    vehicles: int | None = None,
    rules: Mapping[str, Any] | None = None,
    loss: float | None = None,
    radio: Radio | None = None,
    site: str | Path | None = None,
    task: str | None = None,
    baseline: str | None = None,
    trace: bool = False,
) -> Evaluation:
    """`policy` is a file, a run's folder or a task with a shipped policy; with `baseline`, a task's name."""
    _Request.parse({"episodes": episodes, "seed": seed})
    radio = Radio.parse(merged((radio or Radio()).model_dump(), {"loss": loss}), "radio.")
    rules = merged(rules or {}, {"vehicles": vehicles})
    act: Callable[[Task], np.ndarray]
    if baseline is None:
        policy = (
            policy if isinstance(policy, Policy) else Policy(policy, threads=min(usable_cores(), MAX_THREADS))
        )
        if task is None and policy.info.task == DATA:
            raise InputError(
                f"{policy.path} learnt from a data set alone, so it has no task to be scored on: name the"
                " data's environment with --task module:callable"
            )
        name, probe = task or policy.info.task, task_for_policy(policy.info, task, rules)
        act = Driver(policy, radio)
    else:
        name, probe = str(policy), make_task(str(policy), rules)
        act = scripted(probe, baseline, seed)
    notices: tuple[str, ...] = ()
    if site is not None:
        from covey.tasks.site_fit import fit_to_site

        layout, notices = fit_to_site(site, probe, policy.spec if isinstance(policy, Policy) else probe.spec)
        probe = make_task(name, probe.rules.model_dump() | layout.rules)
    radio.check_team(probe.spec.vehicles)
    chunk = min(max(1, ROWS_AT_ONCE // probe.spec.vehicles), probe.max_envs)
    parts: list[Episodes] = []
    for first in range(0, episodes, chunk):
        batch = make_task(name, probe.rules.model_dump(), min(chunk, episodes - first))
        parts.append(rollout(batch, act, seed, first=first, trace=trace, radio=radio))
    scores, traces = (
        {key: np.concatenate([part[key] for part in side]) for key in side[0]}
        for side in zip(*parts, strict=True)
    )
    used = act.messages_used / act.messages_sent if isinstance(act, Driver) and act.messages_sent else None
    return Evaluation(name, probe.spec.vehicles, episodes, seed, scores, traces, used, notices)

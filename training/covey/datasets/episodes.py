"""Whole episodes of one vehicle, and how they are played."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.policy.spec import Spec
from covey.tasks.base import Task
from covey.tasks.batch import Batch, checked_actions

Act = Callable[[Task], np.ndarray]


class Episode(NamedTuple):
    observations: np.ndarray  # [steps + 1, features]
    actions: np.ndarray  # [steps, axes]
    rewards: np.ndarray  # [steps]
    terminated: bool  # ended by the rules; otherwise it was cut short, and its last value is bootstrapped


def unsuitable(spec: Spec) -> str | None:
    """Why such a task has no episodes of this kind, if it has none."""
    if spec.discrete:
        return "it needs continuous actions"
    return "it needs a task of one vehicle" if spec.vehicles > 1 else None


def with_noise(act: Act, deviation: float, rng: np.random.Generator) -> Act:
    """Adds Gaussian noise, in units of half each action's range."""

    def noisy(task: Task) -> np.ndarray:
        actions = act(task)
        half_range = np.ptp(np.array(task.spec.action_limits), axis=1) / 2
        return actions + rng.normal(0, deviation, actions.shape) * half_range

    return noisy


def play(
    batch: Batch, act: Act, on_step: Callable[[], None] = lambda: None
) -> tuple[list[Episode], list[dict[str, np.ndarray]]]:
    """One new episode in each of the batch's environments, and their scores."""
    view = batch.view() if not batch.task.steps.any() else batch.reset()
    observations, actions, rewards = [view.observation[:, 0]], [], []
    lengths, terminated = np.zeros(batch.num_envs, np.int64), np.zeros(batch.num_envs, bool)
    scores = []
    while not lengths.all():
        action = checked_actions(batch.spec, batch.num_envs, act(batch.task))
        step = batch.step(action)
        on_step()
        actions.append(action[:, 0])
        rewards.append(step.reward)
        observations.append(step.view.observation[:, 0])
        if step.ended:
            first = lengths[step.ended.envs] == 0
            envs = step.ended.envs[first]
            observations[-1][envs] = step.ended.view.observation[first, 0]
            lengths[envs], terminated[envs] = len(actions), step.terminated[envs]
            scores.append({name: values[first] for name, values in step.ended.scores.items()})
    seen, done, earned = (np.stack(part, 1, dtype=np.float32) for part in (observations, actions, rewards))
    episodes = [
        Episode(seen[env, : steps + 1], done[env, :steps], earned[env, :steps], bool(terminated[env]))
        for env, steps in enumerate(lengths)
    ]
    return episodes, scores

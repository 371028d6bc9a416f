"""Whole episodes under a policy or a script, without learning."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.errors import CoveyError
from covey.policy.radio import Radio
from covey.policy.runner import Runner
from covey.tasks.base import Task
from covey.tasks.batch import checked_actions, look
from covey.tasks.draws import EVALUATION, episode_keys


class Driver:
    """Flies a whole batch with one policy: it carries the memory and plays the radio."""

    def __init__(self, runner: Runner, radio: Radio | None = None) -> None:
        self.runner, self.radio = runner, radio or Radio()
        self._state = np.zeros(0, np.float32)  # [envs, vehicles, size]
        self.messages_used = self.messages_sent = 0

    def __call__(self, task: Task) -> np.ndarray:
        """The policy runs for unfinished episodes alone. The others get any legal action."""
        spec, finished = task.spec, task.finished
        if not task.steps.any():
            self._state = np.zeros((task.num_envs, spec.vehicles, self.runner.state_size), np.float32)
        if not finished.any():
            return self._act(task, slice(None))
        chosen = self._act(task, ~finished)
        actions = np.zeros((task.num_envs, *chosen.shape[1:]), chosen.dtype)
        actions[~finished] = chosen
        if (mask := task.mask(np.flatnonzero(finished))) is not None:
            actions[finished] = mask.argmax(-1)
        return actions

    def _act(self, task: Task, running: slice | np.ndarray) -> np.ndarray:
        runner, spec = self.runner, task.spec
        view = look(task, np.arange(task.num_envs)[running], self.radio, runner)
        observation = view.observation.reshape(-1, spec.features)
        mask = None if view.mask is None else view.mask.reshape(-1, spec.actions)
        state = self._state[running].reshape(len(observation), -1).copy() if runner.state_size else None
        inbox = None
        if view.weights is not None:
            inbox = runner.exchange(observation, state, view.weights, mask)
            flying = view.active.sum(1)
            self.messages_sent += runner.layers * int((flying * (flying - 1)).sum())
            self.messages_used += int(np.count_nonzero(view.weights * view.active[:, None, :, None]))
        action, state, _ = runner.run(observation, state, inbox, mask)
        if not (action >= 0 if spec.discrete else np.isfinite(action)).all():
            raise CoveyError("the policy returned NaN")
        if state is not None:
            self._state[running] = state.reshape(-1, spec.vehicles, runner.state_size)
        return action.reshape(-1, spec.vehicles, *action.shape[1:])


class Episodes(NamedTuple):
    scores: dict[str, np.ndarray]  # each [episodes]
    trace: dict[str, np.ndarray]  # empty unless asked for


def rollout(
    task: Task,
    act: Callable[[Task], np.ndarray],
    seed: int,
    *,
    first: int = 0,
    stream: int = EVALUATION,
    trace: bool = False,
    radio: Radio | None = None,
) -> Episodes:
    """One episode in each of the task's environments: those numbered from `first`.

    The radio is the driver's, unless one is given.
    """
    task.radio = radio or getattr(act, "radio", task.radio)
    envs = np.arange(task.num_envs)
    task.begin(envs, episode_keys(seed, first + envs, stream))
    fixed = {name: getattr(task, name).copy() for name in task.trace_arrays if trace}
    tracks = {name: [getattr(task, name).copy()] for name in ("positions", *task.trace_tracks) if trace}
    scores: dict[str, np.ndarray] = {}
    length = np.zeros(task.num_envs, np.int64)
    taken = []
    while not length.all():
        actions = checked_actions(task.spec, task.num_envs, act(task))
        task.step(actions)
        if trace:
            taken.append(actions)
            for name, track in tracks.items():
                track.append(getattr(task, name).copy())
        ended = np.flatnonzero(task.finished & (length == 0))
        if len(ended):
            length[ended] = task.steps[ended]
            for name, values in task.scores(ended).items():
                scores.setdefault(name, np.full(task.num_envs, np.nan))[ended] = values
    if not trace:
        return Episodes(scores, {})
    # Finished episodes were stepped on with the rest: repeat their last instant instead.
    instants = np.minimum(np.arange(task.spec.max_steps + 1), length[:, None])
    arrays = {name: np.stack(track)[instants, envs[:, None]] for name, track in tracks.items()}
    arrays["actions"] = np.stack(taken)[instants[:, 1:] - 1, envs[:, None]]
    arrays["actions"][np.arange(task.spec.max_steps) >= length[:, None]] = 0
    return Episodes(scores, fixed | arrays | {"length": length})


def means(scores: dict[str, np.ndarray]) -> dict[str, float | None]:
    """Each score's mean over the episodes that have it; None if none does."""
    finite = {name: values[np.isfinite(values)] for name, values in scores.items()}
    return {name: float(values.mean()) if len(values) else None for name, values in finite.items()}

"""Steps a task's episodes together and starts a new one wherever one ends."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covey.errors import InputError
from covey.policy.messages import Messages
from covey.policy.radio import Radio
from covey.policy.spec import Spec
from covey.tasks.base import Envs, Task
from covey.tasks.disturbances import Disturbances, DisturbedFlight
from covey.tasks.draws import EVALUATION, VALIDATION, episode_keys
from covey.tasks.registry import make_task

MAX_ENVS = 1_000_000


class View(NamedTuple):
    """What can be seen of some episodes at one instant. The arrays are the caller's to keep."""

    observation: NDArray[np.float32]  # [envs, vehicles, features]
    active: NDArray[np.bool_]  # [envs, vehicles]
    mask: NDArray[np.bool_] | None = None  # [envs, vehicles, actions]
    state: NDArray[np.float32] | None = None  # [envs, size], if the batch was asked for it
    weights: NDArray[np.float32] | None = None  # [envs, layers, vehicles, vehicles], likewise


class Ended(NamedTuple):
    """The episodes that a step finished, as they stood before their reset."""

    envs: Envs
    view: View
    scores: dict[str, np.ndarray]


class CutShort(NamedTuple):
    """The episodes that go on without a vehicle whose own time limit came at this step.

    In `view` that vehicle is still active. Learners end the whole team's returns there and bootstrap from it,
    as at an episode's time limit.
    """

    envs: Envs
    view: View


class Step(NamedTuple):
    view: View  # where an episode ended, the start of the next
    reward: np.ndarray  # [envs]
    terminated: NDArray[np.bool_]  # [envs], ended by the rules
    truncated: NDArray[np.bool_]  # [envs], ended by the time limit: bootstrap from `ended.view`
    ended: Ended | None
    own_rewards: np.ndarray | None  # [envs, vehicles], if the batch was asked for them
    cut_short: CutShort | None = None


def look(
    task: Task,
    envs: Envs,
    radio: Radio,
    messages: Messages | None = None,
    with_state: bool = False,
    also_active: NDArray[np.bool_] | None = None,
) -> View:
    active, weights = task.active[envs], None
    if also_active is not None:
        active |= also_active[envs]
    if messages and messages.layers:
        weights = task.message_weights(envs, active, radio, messages)
    return View(
        task.observe(envs), active, task.mask(envs), task.state(envs) if with_state else None, weights
    )


def random_actions(spec: Spec, envs: int, mask: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Uniform over each vehicle's legal actions."""
    if spec.action_limits is not None:
        low, high = np.array(spec.action_limits).T
        return rng.uniform(low, high, (envs, spec.vehicles, spec.actions)).astype(np.float32)
    if mask is None:
        return rng.integers(spec.actions, size=(envs, spec.vehicles))
    return np.argmax(mask * (1 + rng.random(mask.shape, np.float32)), axis=-1)


def checked_actions(spec: Spec, envs: int, actions: Any) -> np.ndarray:
    """Actions as kernels expect them. Kernels do not check their indices, so this does."""
    actions = np.asarray(actions)
    shape = (envs, spec.vehicles) if spec.discrete else (envs, spec.vehicles, spec.actions)
    if actions.shape != shape:
        raise InputError(f"actions must have the shape {shape}, not {actions.shape}")
    if spec.action_limits is not None:
        if not np.isfinite(actions).all():
            raise InputError("actions must be finite")
        low, high = np.array(spec.action_limits).T
        return np.minimum(np.maximum(actions, low), high)
    if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= spec.actions:
        raise InputError(f"actions must be whole numbers from 0 to {spec.actions - 1}")
    return actions.astype(np.int64, copy=False)


class Batch:
    """Episodes are numbered as they start, so the first `num_envs` are those of `covey eval --seed`."""

    saved = ("task", "started", "rng", "flight")

    def __init__(
        self,
        task: Task,
        seed: int = 0,
        *,
        stream: int = EVALUATION,
        radio: Radio | None = None,
        disturbances: Disturbances | None = None,
        messages: Messages | None = None,
        with_state: bool = False,
        with_own_rewards: bool = False,
    ) -> None:
        self.task, self.spec, self.num_envs = task, task.spec, task.num_envs
        self.seed, self.stream = seed, stream
        self.radio, self.messages = radio or Radio(), messages
        task.radio, task.training = self.radio, stream not in (EVALUATION, VALIDATION)
        self.with_state, self.with_own_rewards = with_state, with_own_rewards
        self.flight = DisturbedFlight(task, disturbances) if disturbances and disturbances.any else None
        self.rng = np.random.default_rng([stream, seed])
        self.all = np.arange(task.num_envs)
        self.started = 0
        self._begin(self.all)

    def reset(self) -> View:
        """Start new episodes everywhere, unless none has been stepped yet."""
        if self.task.steps.any() or self.started > self.num_envs:
            self._begin(self.all)
        return self.view()

    def view(self, envs: Envs | None = None, also_active: NDArray[np.bool_] | None = None) -> View:
        envs = self.all if envs is None else envs
        return look(self.task, envs, self.radio, self.messages, self.with_state, also_active)

    def sample_actions(self) -> np.ndarray:
        return random_actions(self.spec, self.num_envs, self.task.mask(self.all), self.rng)

    def step(self, actions: Any) -> Step:
        """`actions` is [envs, vehicles], or [envs, vehicles, axes] where they are continuous."""
        task = self.task
        actions = checked_actions(self.spec, self.num_envs, actions)
        reward = task.step(actions, self.flight.measure(actions) if self.flight else None)
        own_rewards = task.own_rewards(reward) if self.with_own_rewards else None
        terminated, finished = task.terminated.copy(), task.finished
        timed_out, cut_short = task.cut_short(), None
        if timed_out is not None and len(going_on := np.flatnonzero(timed_out.any(axis=1) & ~finished)):
            cut_short = CutShort(going_on, self.view(going_on, timed_out))
        envs, ended = finished.nonzero()[0], None
        if len(envs):
            ended = Ended(envs, self.view(envs, timed_out), task.scores(envs))
            self._begin(envs)
        return Step(self.view(), reward, terminated, finished & ~terminated, ended, own_rewards, cut_short)

    def _begin(self, envs: Envs) -> None:
        self.task.begin(envs, episode_keys(self.seed, self.started + np.arange(len(envs)), self.stream))
        self.started += len(envs)


def make_batch(task: str, num_envs: int = 64, seed: int = 0, **rules: Any) -> Batch:
    """Many environments of a task, stepped at once."""
    if not 1 <= num_envs <= MAX_ENVS or seed < 0:
        raise InputError(f"num_envs must be from 1 to {MAX_ENVS}, and the seed must not be negative")
    return Batch(make_task(task, rules, num_envs), seed)

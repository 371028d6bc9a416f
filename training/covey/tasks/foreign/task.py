"""Any Gymnasium or PettingZoo parallel environment as a task: one copy of it for each episode in a batch."""

import warnings
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import NDArray
from pettingzoo import AECEnv, ParallelEnv
from pydantic import Field

from covey.config import Model
from covey.errors import CoveyError, InputError
from covey.tasks.base import MAX_VEHICLES, Envs, Task
from covey.tasks.draws import Draws
from covey.tasks.foreign.limit import probed_limit, stated_limit
from covey.tasks.foreign.spaces import Layout, action_mask


class ForeignRules(Model):
    # The callable takes no arguments from here: rules also come from policy files, which are not trusted.
    max_steps: int | None = Field(None, ge=1, le=1_000_000, description="the environment's own, or 1000")


class _Solo(ParallelEnv):
    """A Gymnasium environment as a team of one."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.possible_agents, self.agents = env, [0], [0]
        self.observation_spaces, self.action_spaces = {0: env.observation_space}, {0: env.action_space}
        self.max_cycles = env.spec.max_episode_steps if env.spec else None
        self._action_masks = None  # sb3-contrib's convention
        with suppress(AttributeError):
            self._action_masks = env.get_wrapper_attr("action_masks")

    def observation_space(self, agent: int) -> gymnasium.Space:
        return self.env.observation_space

    def action_space(self, agent: int) -> gymnasium.Space:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        return {0: observation}, {0: self._with_mask(info)}

    def step(self, actions: dict[int, Any]) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        info = info if terminated else self._with_mask(info)  # a terminal state need have no mask
        return [{0: part} for part in (observation, reward, terminated, truncated, info)]

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return {**info, "action_mask": self._action_masks()} if callable(self._action_masks) else info

    def close(self) -> None:
        self.env.close()


def _parallel(env: Any) -> ParallelEnv:
    if isinstance(env, gymnasium.Env):
        return _Solo(env)
    if isinstance(env, AECEnv):
        raise InputError("it gives a turn-based PettingZoo environment: name its parallel_env instead")
    if not isinstance(env, ParallelEnv):
        raise InputError(f"it gives a {type(env).__name__}, not a Gymnasium Env or a PettingZoo ParallelEnv")
    return env


def _close(copies: dict[int, ParallelEnv]) -> None:
    for env in copies.values():
        env.close()


class Foreign(Task):
    """The team's reward is the mean over all possible agents, so `return` is their mean return."""

    Rules = ForeignRules
    presets = Path(__file__).with_name("presets")
    max_envs = 32  # a copy may hold megabytes, and a larger batch is no faster
    factory: ClassVar[Callable[[], Any]]
    agents: ClassVar[list[Any]]
    layout: ClassVar[Layout]
    stated_limit: ClassVar[int | None]
    has_state: ClassVar[bool]

    def __init__(self, rules: ForeignRules, num_envs: int) -> None:
        spec = self.layout.spec(rules.max_steps or self.stated_limit or self._probed_limit())
        super().__init__(rules, num_envs, spec)
        team = (num_envs, spec.vehicles)
        self.observations = np.zeros((*team, spec.features), np.float32)
        self.legal = np.zeros((*team, spec.actions), bool)
        self.rewards = np.zeros(team)
        self.truncated = np.zeros(num_envs, bool)
        self.timed_out = np.zeros(team, bool)
        self._taken: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        self._copies: dict[
            int, ParallelEnv
        ] = {}  # made on first use: many tasks are built only for their spec
        weakref.finalize(self, _close, self._copies)

    @classmethod
    @cache
    def _probed_limit(cls) -> int:
        with closing(_parallel(cls.factory())) as env:
            return probed_limit(env, cls.layout)

    def reset(self, envs: Envs, draws: Draws) -> None:
        for env in envs.tolist():
            self._start(env)

    def move(self, actions: np.ndarray) -> None:
        self.rewards[...] = self.timed_out[...] = 0
        for env in np.flatnonzero(~self.finished).tolist():
            self._advance(env, actions[env].copy())
        if not (np.isfinite(self.rewards).all() and np.isfinite(self.observations).all()):
            raise CoveyError("the environment gave a reward or an observation that is not finite")

    def score(self, actions: np.ndarray) -> np.ndarray:
        guessed = not (self.rules.max_steps or self.stated_limit)
        if guessed and (self.steps[~(self.terminated | self.truncated)] == self.spec.max_steps).any():
            warnings.warn(
                f"the environment states no time limit, so an episode was cut at {self.spec.max_steps:,}"
                " steps: set rules.max_steps to choose the limit",
                stacklevel=1,
            )
        return self.rewards.mean(axis=1)

    def cut_short(self) -> NDArray[np.bool_]:
        return self.timed_out

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        return self.rewards.copy()

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        return self.observations[envs]

    def mask(self, envs: Envs) -> NDArray[np.bool_] | None:
        return self.legal[envs] if self.spec.masked else None

    def state(self, envs: Envs) -> NDArray[np.float32]:
        if not self.has_state:
            return super().state(envs)
        return np.array([np.ravel(self._copies[env].state()) for env in envs.tolist()], np.float32)

    @property
    def finished(self) -> NDArray[np.bool_]:
        return super().finished | self.truncated

    def _start(self, env: int) -> None:
        if env not in self._copies:
            self._copies[env] = _parallel(type(self).factory())
        observed, infos = self._copies[env].reset(seed=int(self.keys[env]) % 2**31)
        self._taken[env] = []
        self.terminated[env] = self.truncated[env] = False
        self.active[env] = self._present(env)
        self._note(env, observed, infos)

    def _advance(self, env: int, actions: np.ndarray) -> None:
        copy, acting = self._copies[env], np.flatnonzero(self.active[env]).tolist()
        observed, rewards, terminated, truncated, infos = copy.step(
            {self.agents[index]: self.layout.action(index, actions[index]) for index in acting}
        )
        self._taken[env].append(actions)
        self.rewards[env] = [rewards.get(agent, 0) for agent in self.agents]
        ended, cut = (
            np.array([bool(flags.get(agent)) for agent in self.agents]) for flags in (terminated, truncated)
        )
        # Some environments go on flagging an agent that left at an earlier step.
        self.timed_out[env] = self.active[env] & cut & ~ended
        self.active[env] = self._present(env) & ~(ended | cut)
        if not self.active[env].any():
            self.truncated[env] = self.timed_out[env].any()
            self.terminated[env] = not self.truncated[env]
        self._note(env, observed, infos)

    def _present(self, env: int) -> NDArray[np.bool_]:
        present = set(self._copies[env].agents)
        if unknown := present.difference(self.agents):
            raise InputError(f"the environment's agent {unknown.pop()!r:.80} is not in its possible_agents")
        return np.array([agent in present for agent in self.agents])

    def _note(self, env: int, observed: dict, infos: dict) -> None:
        layout, rows, legal = self.layout, self.observations[env], self.legal[env]
        rows[...] = legal[...] = 0
        rows[:, max(layout.sizes) :] = layout.kinds
        for index, agent in enumerate(self.agents):
            if agent in observed:
                rows[index, : layout.sizes[index]] = layout.observation(index, observed[agent])
                if layout.masked:
                    mask = action_mask(observed[agent], infos.get(agent))
                    legal[index, : layout.counts[index]] = layout.legal(index, mask)
        if layout.masked:
            legal[:, 0] |= ~legal.any(axis=1)  # learners need one choice, even for an agent that is out

    @property
    def saved(self) -> tuple[str, ...]:
        return (*super().saved, "history")  # last, so that the keys are back before it is replayed

    @property
    def history(self) -> list[np.ndarray]:
        """Each episode's actions so far. Setting it replays them: a foreign environment cannot be saved."""
        return [np.array(actions) for actions in self._taken]

    @history.setter
    def history(self, episodes: list[np.ndarray]) -> None:
        expected = self.observations.copy()
        for env, actions in enumerate(episodes):
            self._start(env)
            for action in actions:
                if not (self.terminated[env] or self.truncated[env]):
                    self._advance(env, action)
        if not np.array_equal(expected, self.observations):
            warnings.warn(
                "the environment does not repeat an episode from its seed and actions,"
                " so this run will differ from an unbroken one",
                stacklevel=1,
            )


def _has_state(env: ParallelEnv) -> bool:
    try:
        return isinstance(env.state(), np.ndarray)
    except (NotImplementedError, AttributeError):
        return False


def _described(factory: Callable[[], Any]) -> dict[str, Any]:
    """What one look at the environment tells of it."""
    made, second = factory(), factory()
    env = _parallel(made)
    if made is second:
        raise InputError("it gives the same object each time: it must make a new environment on each call")
    second.close()
    agents = list(env.possible_agents)
    if not 1 <= len(agents) <= MAX_VEHICLES:
        raise InputError(f"it has {len(agents)} possible agents, not 1 to {MAX_VEHICLES}")
    observed, infos = env.reset(seed=0)
    masks = any(action_mask(observed.get(agent), infos.get(agent)) is not None for agent in agents)
    description = {
        "agents": agents,
        "layout": Layout([*map(env.observation_space, agents)], [*map(env.action_space, agents)], masks),
        "stated_limit": stated_limit(env),
        "has_state": _has_state(env),
    }
    env.close()
    return description


@cache
def _foreign_task(factory: Callable[[], Any], name: str) -> type[Task]:
    try:
        return type("Foreign", (Foreign,), {"factory": staticmethod(factory), **_described(factory)})
    except Exception as error:  # the user's own code may raise anything
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"cannot use {name} as a task: {cause}") from error


def foreign_task(factory: Any, name: str) -> type[Task]:
    """The task whose episodes are those of `factory()`."""
    if not callable(factory):
        raise InputError(f"{name} is a {type(factory).__name__}: name a function that makes an environment")
    return _foreign_task(factory, name)

"""One episode of any task behind the Gymnasium or the PettingZoo interface."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from covey.errors import InputError
from covey.policy.spec import Spec
from covey.tasks.base import Task
from covey.tasks.batch import checked_actions
from covey.tasks.draws import episode_keys
from covey.tasks.registry import BUILT_IN, make_task

GYMNASIUM_IDS = {name: entry.gymnasium_id for name, entry in BUILT_IN.items() if entry.gymnasium_id}
_ONLY = np.zeros(1, np.int64)
_LARGEST = float(np.finfo(np.float32).max) / 4


def _box(size: int) -> spaces.Box:
    return spaces.Box(-_LARGEST, _LARGEST, (size,), np.float32)


def observation_space(spec: Spec) -> spaces.Box:
    return _box(spec.features)


def action_space(spec: Spec) -> spaces.Space:
    if spec.action_limits is None:
        return spaces.Discrete(spec.actions)
    low, high = np.array(spec.action_limits, np.float32).T
    return spaces.Box(low, high)


class _Episodes:
    """`reset(seed=S)` starts episode 0 of `covey eval --seed S`, and each plain reset starts the next."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.seed = int(np.random.default_rng().integers(2**62))
        self.number = -1

    def reset(self, seed: int | None) -> None:
        self.seed, self.number = (self.seed, self.number + 1) if seed is None else (seed, 0)
        self.task.begin(_ONLY, episode_keys(self.seed, self.number))

    def step(self, actions: Any) -> tuple[float, bool, bool]:
        task = self.task
        if self.number < 0:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        reward = float(task.step(checked_actions(task.spec, 1, [actions]))[0])
        terminated = bool(task.terminated[0])
        return reward, terminated, not terminated and bool(task.finished[0])

    def infos(self, over: bool) -> list[dict[str, Any]]:
        """For each vehicle: its legal actions, and the episode's scores once it is over."""
        scores = {name: float(value[0]) for name, value in self.task.scores(_ONLY).items()} if over else {}
        mask = self.task.mask(_ONLY)
        if mask is None:
            return [dict(scores) for _ in range(self.task.spec.vehicles)]
        return [{"action_mask": row, **scores} for row in mask[0].view(np.int8)]


class SoloEnv(gymnasium.Env):
    """A task with one vehicle."""

    def __init__(self, task: str | Task, render_mode: None = None, **rules: Any) -> None:
        self.task = make_task(task, rules) if isinstance(task, str) else task
        self._episodes = _Episodes(self.task)
        self.observation_space = observation_space(self.task.spec)
        self.action_space = action_space(self.task.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._episodes.reset(seed)
        return self.task.observe(_ONLY)[0, 0], self._episodes.infos(False)[0]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated = self._episodes.step([action])
        info = self._episodes.infos(terminated or truncated)[0]
        return self.task.observe(_ONLY)[0, 0], reward, terminated, truncated, info


class TeamEnv(ParallelEnv):
    """A team task. Every vehicle gets the team's reward; one that drops out is terminated."""

    metadata: ClassVar[dict[str, Any]] = {"name": "covey", "render_modes": []}  # type: ignore[misc]
    render_mode = None

    def __init__(self, task: Task) -> None:
        self.task = task
        self._episodes = _Episodes(task)
        self.possible_agents = [f"vehicle_{index}" for index in range(task.spec.vehicles)]
        self.agents: list[str] = []
        self._index = {agent: index for index, agent in enumerate(self.possible_agents)}
        self.observation_spaces = {agent: observation_space(task.spec) for agent in self.possible_agents}
        self.action_spaces = {agent: action_space(task.spec) for agent in self.possible_agents}
        self._idle = 0 if task.spec.discrete else np.zeros(task.spec.actions)

    @property
    def state_space(self) -> spaces.Box:
        return _box(len(self.state()))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        return self.task.state(_ONLY)[0]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self._episodes.reset(seed)
        self.agents = list(self.possible_agents)
        return self._by_agent(self.task.observe(_ONLY)[0]), self._by_agent(self._episodes.infos(False))

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"no action for {missing[0]}")
        joint = [actions.get(agent, self._idle) for agent in self.possible_agents]
        reward, terminated, truncated = self._episodes.step(joint)
        out = self._by_agent([terminated or not active for active in self.task.active[0].tolist()])
        result = (
            self._by_agent(self.task.observe(_ONLY)[0]),
            dict.fromkeys(self.agents, reward),
            out,
            dict.fromkeys(self.agents, truncated),
            self._by_agent(self._episodes.infos(terminated or truncated)),
        )
        self.agents = [agent for agent in self.agents if not (out[agent] or truncated)]
        return result

    def _by_agent(self, rows: Any) -> dict[str, Any]:
        return {agent: rows[self._index[agent]] for agent in self.agents}


for _name, _id in GYMNASIUM_IDS.items():
    gymnasium.register(_id, f"{__name__}:SoloEnv", kwargs={"task": _name})


def make(task: str, **rules: Any) -> gymnasium.Env | ParallelEnv:
    """A Gymnasium environment for a task of one vehicle, or a PettingZoo parallel one for a team's."""
    if task in GYMNASIUM_IDS:
        return gymnasium.make(GYMNASIUM_IDS[task], disable_env_checker=True, **rules).unwrapped
    built = make_task(task, rules)
    return (
        TeamEnv(built)
        if "vehicles" in type(built.rules).model_fields or built.spec.vehicles > 1
        else SoloEnv(built)
    )

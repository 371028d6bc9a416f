"""What a task is: many episodes side by side, with separate reset, move, score and observe steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from covey.config import Model
from covey.policy.messages import Messages, step_bytes
from covey.policy.radio import Radio
from covey.policy.spec import Spec
from covey.tasks.draws import Draws

Envs = NDArray[np.int64]
MAX_VEHICLES = 1000

Baseline = Callable[[Any], np.ndarray]
"""A scripted policy: given the task, it returns every vehicle's action."""


@dataclass(frozen=True)
class Marker:
    """Something in the scene that is not one of our vehicles. `position` is in task units."""

    kind: Literal["target", "node", "passenger", "vertiport", "opponent"]
    name: str
    position: tuple[float, ...]
    status: Literal["idle", "served", "out"] = "idle"  # served: watched, linked or aboard; out: dead
    radius: float = 0.0


@dataclass(frozen=True)
class Scene:
    """One instant of one episode, for maps and simulated worlds. Its markers keep their order."""

    markers: list[Marker] = field(default_factory=list)
    links: list[tuple[tuple[float, ...], tuple[float, ...]]] = field(default_factory=list)
    vehicle_radius: float = 0.0


class Task(ABC):
    """A batch of episodes. Every array's first axis is the environment.

    A subclass sets `Rules`, passes its `Spec` up, and keeps all that changes in array attributes: they are
    what a checkpoint saves.
    """

    Rules: ClassVar[type[Model]] = Model
    headline: ClassVar[str] = "return"
    """The metric that progress bars and reports lead with."""
    baselines: ClassVar[dict[str, Baseline]] = {}
    max_envs: int = 1_000_000
    """How many episodes to score side by side: fewer where each takes much memory."""
    presets: ClassVar[Path | None] = None
    """A folder of training presets: `default.toml`, `ALGO.toml` and `ALGO.PRESET.toml`."""
    site_points: ClassVar[str | None] = None
    """The rule that takes a site's points, in task units."""
    trace_arrays: ClassVar[tuple[str, ...]] = ()
    """Attributes that `eval --trace` writes once an episode."""
    trace_tracks: ClassVar[tuple[str, ...]] = ()
    """Attributes that it writes at every step, beside `positions`."""

    def __init__(self, rules: Any, num_envs: int, spec: Spec) -> None:
        self.rules = rules
        self.num_envs = num_envs
        self.spec = spec
        axes = len(spec.motion.low) if spec.motion else 2
        self.positions = np.zeros((num_envs, spec.vehicles, axes))
        self.previous = np.zeros_like(self.positions)  # before the last move
        self.active = np.ones((num_envs, spec.vehicles), bool)
        self.steps = np.zeros(num_envs, np.int64)
        self.keys = np.zeros(num_envs, np.uint64)
        self.returns = np.zeros(num_envs)
        self.terminated = np.zeros(num_envs, bool)  # ended by the rules; the time limit is not that
        # Whoever runs the episodes sets these before they begin.
        self.radio, self.training = Radio(), False

    @abstractmethod
    def reset(self, envs: Envs, draws: Draws) -> None:
        """Lay out new episodes in these environments, `positions` included."""

    def move(self, actions: np.ndarray) -> None:
        """Move the vehicles. In flight the autopilot does this instead."""
        assert self.spec.motion
        moved = self.spec.motion.after(self.positions, actions)
        self.positions = (
            moved if self.active.all() else np.where(self.active[..., None], moved, self.positions)
        )

    @abstractmethod
    def score(self, actions: np.ndarray) -> np.ndarray:
        """Advance the rest of the world, set `terminated`, and return each team's reward [envs]."""

    @abstractmethod
    def observe(self, envs: Envs) -> NDArray[np.float32]:
        """A new array [len(envs), vehicles, features] of what each vehicle knows."""

    def mask(self, envs: Envs) -> NDArray[np.bool_] | None:
        """A new array [len(envs), vehicles, actions] of the legal actions, if `spec.masked`."""
        return None

    def message_weights(
        self, envs: Envs, active: NDArray[np.bool_], radio: Radio, messages: Messages
    ) -> NDArray[np.float32]:
        """[len(envs), layers, receiver, sender] weights that average what each vehicle hears."""
        flight = self.spec.flight
        positions_m = flight.to_metres(self.positions[envs]) if flight and radio.range_m else None
        wanted = step_bytes(messages) / self.spec.step_s
        return radio.mean_weights(
            self.keys[envs], self.steps[envs], active, messages.layers, positions_m, wanted
        )

    def state(self, envs: Envs) -> NDArray[np.float32]:
        """A new array [len(envs), size] of what a central critic or mixer may know, roughly of unit size."""
        observation = self.observe(envs) * np.array(self.spec.observation_scale or 1, np.float32)
        return observation.reshape(len(envs), -1)

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        """[envs, vehicles]: what each vehicle is credited with for the step just scored."""
        return np.repeat(team_rewards[:, None], self.spec.vehicles, axis=1)

    def cut_short(self) -> NDArray[np.bool_] | None:
        """[envs, vehicles]: those that a time limit of their own took out at the step just scored.

        They are no longer `active`, but `observe` and `mask` still give what they last saw.
        """
        return None

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        """Each named score of these episodes so far, NaN where it has none. `return` is added for you."""
        return {}

    def scene(self, env: int) -> Scene:
        return Scene()

    def begin(self, envs: Envs, keys: NDArray[np.uint64]) -> None:
        """Start the episodes that `keys` name."""
        self.keys[envs] = keys
        self.steps[envs] = 0
        self.returns[envs] = 0
        self.active[envs] = True
        self.terminated[envs] = False
        self.reset(envs, Draws(keys))
        self.previous[envs] = self.positions[envs]

    def step(self, actions: np.ndarray, measured: np.ndarray | None = None) -> np.ndarray:
        """One step; returns the teams' rewards. In flight, `measured` positions replace the move."""
        self.previous[...] = self.positions
        if measured is None:
            self.move(actions)
        else:
            self.place(measured)
        self.steps += 1
        rewards = self.score(actions)
        self.returns += rewards
        return rewards

    def place(self, measured: np.ndarray) -> None:
        """Put the vehicles where they were measured; on a grid, in the nearest cell."""
        assert self.spec.motion
        self.positions[...] = self.spec.motion.nearest(measured) if self.spec.motion.grid else measured

    @property
    def finished(self) -> NDArray[np.bool_]:
        return self.terminated | (self.steps >= self.spec.max_steps)

    def scores(self, envs: Envs) -> dict[str, np.ndarray]:
        return {**self.metrics(envs), "return": self.returns[envs]}

    @property
    def saved(self) -> tuple[str, ...]:
        return tuple(name for name, value in vars(self).items() if isinstance(value, np.ndarray))

"""What a task tells the outside: its observation, its actions, and how they map to flight."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from covey.config import LARGEST, SMALLEST, Model

Floats = NDArray[np.float64]


class Motion(Model):
    """How an action moves a vehicle, in task units. Training's move and flight's waypoint are both this."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    moves: tuple[tuple[float, ...], ...] | None = Field(None, description="by action; None if continuous")
    grid: bool = Field(False, description="positions are whole cells")
    grounded: bool = Field(False, description="a horizontal move at the lowest level does nothing")

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        return np.array(self.low), np.array(self.high), np.array(self.moves or ())

    def nearest(self, positions: Floats) -> Floats:
        """The legal position nearest to each measured one."""
        low, high, _ = self._tables
        return np.minimum(np.maximum(np.rint(positions) if self.grid else positions, low), high)

    def after(self, positions: Floats, actions: np.ndarray) -> Floats:
        """Positions [..., axes] after one action each. A continuous action is the displacement."""
        low, high, moves = self._tables
        step = np.array(actions, np.float64) if self.moves is None else moves.take(actions, axis=0)
        if self.grounded:
            step[..., :2] *= positions[..., 2:] > low[2]
        step += positions
        return np.minimum(np.maximum(step, low, out=step), high, out=step)


class FlightScale(Model):
    """Task units as metres east, north and up of the task's origin."""

    metres_per_unit: float = Field(ge=SMALLEST, le=LARGEST)
    base_height_m: float = Field(ge=0, le=LARGEST, description="the height of a flat task, or of level 0")
    metres_per_level: float = Field(0.0, ge=0, le=LARGEST, description="0 for a flat task")
    step_s: float = Field(2.0, ge=SMALLEST, le=LARGEST)

    def to_metres(self, positions: Floats) -> Floats:
        """[..., 2 or 3] task units as [..., 3] metres."""
        metres = np.full((*positions.shape[:-1], 3), self.base_height_m)
        metres[..., :2] = positions[..., :2] * self.metres_per_unit
        if positions.shape[-1] == 3:
            metres[..., 2] += positions[..., 2] * self.metres_per_level
        return metres

    def to_units(self, positions_m: Floats) -> Floats:
        """[..., 3] metres as task units: two axes for a flat task, else three."""
        flat = positions_m[..., :2] / self.metres_per_unit
        if not self.metres_per_level:
            return flat
        return np.concatenate([flat, (positions_m[..., 2:] - self.base_height_m) / self.metres_per_level], -1)


class Spec(Model):
    """The shape of a task. A policy file carries it, so a vehicle needs no task code."""

    vehicles: int = Field(ge=1)
    max_steps: int = Field(ge=1)
    observation_names: tuple[str, ...]
    observation_scale: tuple[float, ...] | None = Field(None, description="networks multiply by it first")
    action_names: tuple[str, ...] = Field(description="the choices, or the axes of a continuous action")
    action_limits: tuple[tuple[float, float], ...] | None = Field(None, description="only if continuous")
    action_frames: tuple[tuple[int, ...], ...] | None = Field(
        None,
        description="for a task that mirrors its observation: the last feature is then the frame's number,"
        " and action_frames[frame][action] is what that action is called inside the frame",
    )
    masked: bool = Field(False, description="some actions are illegal at times")
    action_features: int = Field(
        0, ge=0, description="the observation ends with this many features of each action, in their order"
    )
    mission: bool = Field(False, description="it observes on its vehicles, and its units are metres")
    motion: Motion | None = None
    flight: FlightScale | None = Field(None, description="None for a task that does not fly")

    @property
    def discrete(self) -> bool:
        return self.action_limits is None

    @property
    def step_s(self) -> float:
        """A second, for a task that does not fly."""
        return self.flight.step_s if self.flight else 1.0

    @property
    def features(self) -> int:
        return len(self.observation_names)

    @property
    def actions(self) -> int:
        return len(self.action_names)

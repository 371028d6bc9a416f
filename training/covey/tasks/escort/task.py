"""Escort: stay with a moving target, without crowding one another."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.config import LARGEST, SMALLEST, Model
from covey.policy.spec import FlightScale, Motion, Spec
from covey.tasks.base import MAX_VEHICLES, Baseline, Envs, Marker, Scene, Task
from covey.tasks.draws import Draws, kernel, uniform_draw
from covey.tasks.escort import baselines as scripts
from covey.tasks.escort.senses import ACTIONS, FEATURES, cells_within, encode, neighbours, sense
from covey.tasks.mirrors import action_frames

_LASTING_CROWD_STEPS = 15


class EscortRules(Model):
    vehicles: int = Field(20, ge=1, le=MAX_VEHICLES)
    size: int = Field(100, ge=8, le=2000, description="cells along each side of the map")
    max_steps: int = Field(160, ge=1, le=100_000)
    target_start: float = Field(
        40.0, ge=0, le=LARGEST, description="the target starts this far from the centre"
    )
    target_speed: float = Field(0.5, ge=0, le=1, description="and heads through the centre at this speed")
    start_radius: float = Field(25.0, ge=2, le=500, description="vehicles start this near the target")
    escort_radius: float = Field(12.0, ge=SMALLEST, le=LARGEST)
    crowd_radius: float = Field(1.0, ge=0, le=30)
    view_radius: float = Field(3.0, ge=1, le=30)
    distance_cost: float = Field(
        0.01, ge=0, le=LARGEST, description="for each cell from the target, when not escorting"
    )
    crowd_cost: float = Field(1.0, ge=0, le=LARGEST)
    move_cost: float = Field(0.01, ge=0, le=LARGEST)
    flight: FlightScale = FlightScale(metres_per_unit=3, base_height_m=10)

    @model_validator(mode="after")
    def _fits_the_map(self) -> Self:
        if self.target_start > self.size / 2 - 1:
            raise ValueError(f"target_start = {self.target_start:g} is off a map of size {self.size}")
        # Wherever the target starts, the quarter of the disc that faces the centre is on the map.
        reach = min(self.start_radius, self.size / 2 - 1)
        room = sum(int(math.sqrt(reach**2 - east**2)) for east in range(1, int(reach) + 1))
        if self.vehicles > room:
            raise ValueError(f"only {room} vehicles are sure of a starting cell: raise start_radius or size")
        return self


class Escort(Task):
    Rules = EscortRules
    baselines: ClassVar[dict[str, Baseline]] = {
        "chase": scripts.chase,
        "flock": scripts.flock,
    }
    trace_tracks = ("target",)

    def __init__(self, rules: EscortRules, num_envs: int) -> None:
        moves = tuple(ACTIONS.values())
        spec = Spec(
            vehicles=rules.vehicles,
            max_steps=rules.max_steps,
            observation_names=tuple(FEATURES),
            observation_scale=tuple(
                1 / rules.escort_radius if scale is None else scale for scale in FEATURES.values()
            ),
            action_names=tuple(ACTIONS),
            action_frames=action_frames(moves),
            motion=Motion(low=(0, 0), high=(rules.size - 1, rules.size - 1), moves=moves, grid=True),
            flight=rules.flight,
        )
        super().__init__(rules, num_envs, spec)
        self.target = np.zeros((num_envs, 2))
        self.target_move = np.zeros((num_envs, 2))
        self.earned = np.zeros((num_envs, rules.vehicles))  # by each vehicle, in the last step
        self.crowding = np.zeros((num_envs, rules.vehicles), np.int32)  # others that were too near it
        self.crowded_for = np.zeros_like(self.crowding)  # steps in a row
        self.totals = np.zeros((num_envs, 2))  # vehicle-steps spent escorting, and crowded
        self.crowd_cells = cells_within(rules.crowd_radius)
        self.view_cells = cells_within(rules.view_radius)

    def reset(self, envs: Envs, draws: Draws) -> None:
        rules = self.rules
        bearing = draws.uniform(0, 2 * np.pi)
        heading = np.stack([np.cos(bearing), np.sin(bearing)], -1)
        self.target[envs] = rules.size / 2 - rules.target_start * heading
        self.target_move[envs] = rules.target_speed * heading
        self.earned[envs] = self.crowded_for[envs] = self.totals[envs] = 0
        _scatter(envs, draws.fork(), self.target, rules.start_radius, rules.size, self.positions)

    def score(self, actions: np.ndarray) -> np.ndarray:
        rules = self.rules
        self.target += self.target_move
        costs = (rules.distance_cost, rules.crowd_cost, rules.move_cost)
        self.crowding = self._near(np.arange(self.num_envs), self.active, self.crowd_cells)[..., 0].copy()
        self.crowded_for = (self.crowded_for + 1) * (self.crowding > 0)
        world = (self.positions, self.active, self.target, rules.escort_radius)
        return _score(*world, self.crowding, actions, costs, self.earned, self.totals)

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        """Its own reward, less the cost to those that it alone is crowding, and a charge if crowding lasts.

        Two vehicles that share a cell for a second step sense the same from then on, so one policy never
        parts them. Nor can they sense each other, so a learner would miss what that costs.
        """
        pairs = self._near(np.arange(self.num_envs), self.active & (self.crowding == 1), self.crowd_cells)
        blame = pairs[..., 0] + _LASTING_CROWD_STEPS * (self.crowded_for == 2)
        return self.earned - self.rules.crowd_cost * blame * self.active

    def _near(self, envs: Envs, among: NDArray[np.bool_], cells: np.ndarray) -> NDArray[np.int32]:
        return neighbours(envs, self.positions, self.previous, among, cells, self.rules.size)

    def sensed(self, envs: Envs) -> np.ndarray:
        """[envs, vehicles, 8]: the paper's Table 1, east and north. It is all that a vehicle knows."""
        near = self._near(envs, self.active, self.view_cells)
        return sense(envs, self.positions, self.previous, self.target, self.target_move, near)

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        rules = self.rules
        return encode(self.sensed(envs), self.target_move[envs], rules.escort_radius, rules.crowd_radius)

    def state(self, envs: Envs) -> NDArray[np.float32]:
        """Table 2 without its constant hit points: the target, then each vehicle relative to it."""
        target, positions = self.target[envs], self.positions[envs]
        vehicles = ((positions - target[:, None]) / self.rules.escort_radius, positions - self.previous[envs])
        parts = (target / self.rules.size - 0.5, self.target_move[envs], np.dstack(vehicles))
        return np.concatenate([part.reshape(len(envs), -1) for part in parts], 1, dtype=np.float32)

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        escorting, crowded = self.totals[envs].T / (np.maximum(self.steps[envs], 1) * self.spec.vehicles)
        return {"escorting": escorting, "crowded": crowded}

    def scene(self, env: int) -> Scene:
        radius, target = self.rules.escort_radius, self.target[env]
        near = np.linalg.norm(self.positions[env][self.active[env]] - target, axis=-1) <= radius
        return Scene(
            [Marker("target", "target", tuple(target.tolist()), "served" if near.any() else "idle", radius)]
        )


@kernel
def _scatter(
    envs: Envs, keys: np.ndarray, targets: np.ndarray, radius: float, size: int, positions: np.ndarray
) -> None:
    """Distinct cells, uniform over those on the map within `radius` of the target."""
    span = 2 * math.ceil(radius) + 2
    taken_in = np.full((span, span), -1)
    for row, env in enumerate(envs):
        x, y = targets[env, 0], targets[env, 1]
        west, south = math.floor(x) - span // 2 + 1, math.floor(y) - span // 2 + 1
        placed = draw = 0
        while placed < positions.shape[1]:
            column, line = divmod(int(uniform_draw(keys[row], draw) * span * span), span)
            draw += 1
            east, north = west + column, south + line
            inside = 0 <= east < size and 0 <= north < size and math.hypot(east - x, north - y) <= radius
            if inside and taken_in[column, line] != row:
                taken_in[column, line] = row
                positions[env, placed, 0], positions[env, placed, 1] = east, north
                placed += 1


@kernel
def _score(
    positions: np.ndarray,
    active: np.ndarray,
    targets: np.ndarray,
    radius: float,
    crowding: np.ndarray,
    actions: np.ndarray,
    costs: tuple[float, float, float],
    earned: np.ndarray,
    totals: np.ndarray,
) -> np.ndarray:
    distance_cost, crowd_cost, move_cost = costs
    rewards = np.zeros(len(positions))
    for env in range(len(positions)):
        for vehicle in range(positions.shape[1]):
            dx, dy = (
                targets[env, 0] - positions[env, vehicle, 0],
                targets[env, 1] - positions[env, vehicle, 1],
            )
            distance, flying = math.sqrt(dx * dx + dy * dy), active[env, vehicle]
            escorting, crowded = distance <= radius, crowding[env, vehicle] > 0
            reward = 1.0 if escorting else -distance_cost * distance
            reward -= crowd_cost * crowded + move_cost * (actions[env, vehicle] != 0)
            earned[env, vehicle] = reward * flying
            rewards[env] += reward * flying
            totals[env, 0] += escorting & flying
            totals[env, 1] += crowded & flying
    return rewards / positions.shape[1]

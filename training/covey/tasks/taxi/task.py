"""Taxi: collect every passenger, then land at the vertiport."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.config import LARGEST, Model
from covey.policy.spec import FlightScale, Motion, Spec
from covey.tasks.base import Baseline, Envs, Marker, Scene, Task
from covey.tasks.draws import Draws, kernel, uniform_draw
from covey.tasks.mirrors import action_frames
from covey.tasks.taxi import routes

MAX_PASSENGERS = 1000
ACTIONS = {
    "climb": (0, 0, 1),
    "descend": (0, 0, -1),
    "west": (-1, 0, 0),
    "east": (1, 0, 0),
    "north": (0, 1, 0),
    "south": (0, -1, 0),
    "stop": (0, 0, 0),
}

# Features and their scales. The signs let a network tell one cell from none as easily as ten from none.
_BEARING = {"east": 0.1, "north": 0.1, "east_sign": 1.0, "north_sign": 1.0, "distance": 0.2}
_OWN = {"level": 1.0, "all_aboard": 1.0} | {f"vertiport_{name}": s for name, s in _BEARING.items()}
_SLOT = {"waiting": 1.0} | _BEARING
_OWN_SIZE, _SLOT_SIZE = len(_OWN), len(_SLOT)

Cell = tuple[int, int]


class TaxiRules(Model):
    cells: int = Field(20, ge=2, le=10_000, description="along each side")
    levels: int = Field(4, ge=2, le=1000)
    start: Cell = (0, 0)
    vertiport: Cell | None = Field(None, description="the north-east corner, unless given")
    passengers: int = Field(4, ge=1, le=MAX_PASSENGERS)
    fixed_passengers: tuple[Cell, ...] | None = Field(None, min_length=1, max_length=MAX_PASSENGERS)
    slots: int = Field(4, ge=1, le=MAX_PASSENGERS, description="of more passengers, the nearest are observed")
    max_steps: int = Field(200, ge=1, le=100_000)
    pick_up_reward: float = Field(10.0, ge=-LARGEST, le=LARGEST)
    arrival_reward: float = Field(20.0, ge=-LARGEST, le=LARGEST)
    flight: FlightScale = FlightScale(metres_per_unit=5, base_height_m=2, metres_per_level=2)

    @property
    def destination(self) -> Cell:
        return self.vertiport or (self.cells - 1, self.cells - 1)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        places = {"the start": self.start, "the vertiport": self.destination}
        places |= {f"passenger {index}": cell for index, cell in enumerate(self.fixed_passengers or ())}
        for name, cell in places.items():
            if not 0 <= min(cell) <= max(cell) < self.cells:
                raise ValueError(f"{name}, at {cell}, is outside the {self.cells} by {self.cells} cells")
            if name.startswith("passenger") and cell == self.start:
                raise ValueError(f"{name} is on the start cell, {cell}")
        if not self.fixed_passengers and self.passengers > self.cells**2 - 2:
            raise ValueError(f"{self.passengers} passengers do not fit on {self.cells} by {self.cells} cells")
        if not self.flight.metres_per_level:
            raise ValueError("flight.metres_per_level must be above 0: a taxi climbs and descends")
        return self


class Taxi(Task):
    Rules = TaxiRules
    headline = "success"
    baselines: ClassVar[dict[str, Baseline]] = {
        "nearest": routes.nearest_first,
        "shortest": routes.shortest_route,
    }
    trace_arrays = ("passengers",)

    def __init__(self, rules: TaxiRules, num_envs: int) -> None:
        features = _OWN | {f"slot_{k}_{name}": s for k in range(rules.slots) for name, s in _SLOT.items()}
        features["frame"] = 1.0
        spec = Spec(
            vehicles=1,
            max_steps=rules.max_steps,
            observation_names=tuple(features),
            observation_scale=tuple(features.values()),
            action_names=tuple(ACTIONS),
            action_frames=action_frames([move[:2] for move in ACTIONS.values()])[:4],
            motion=Motion(
                low=(0, 0, 0),
                high=(rules.cells - 1, rules.cells - 1, rules.levels - 1),
                moves=tuple(ACTIONS.values()),
                grid=True,
                grounded=True,
            ),
            flight=rules.flight,
        )
        super().__init__(rules, num_envs, spec)
        count = len(rules.fixed_passengers) if rules.fixed_passengers else rules.passengers
        self.passengers = np.zeros((num_envs, count, 3))
        self.waiting = np.zeros((num_envs, count), bool)
        self.start = np.array([*rules.start, 0.0])
        self.vertiport = np.array([*rules.destination, 0.0])

    def reset(self, envs: Envs, draws: Draws) -> None:
        self.positions[envs] = self.start
        self.waiting[envs] = True
        if self.rules.fixed_passengers:
            self.passengers[envs, :, :2] = self.rules.fixed_passengers
        else:
            _scatter(envs, draws.fork(), self.rules.cells, self.start, self.vertiport, self.passengers)

    def score(self, actions: np.ndarray) -> np.ndarray:
        return _score(
            self.previous,
            self.positions,
            self.passengers,
            self.waiting,
            self.vertiport,
            self.terminated,
            self.rules.pick_up_reward,
            self.rules.arrival_reward,
        )

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        observation = np.zeros((len(envs), 1, self.spec.features), np.float32)
        _observe(
            envs, self.positions, self.passengers, self.waiting, self.vertiport, self.rules.slots, observation
        )
        return observation

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        arrived = self.terminated[envs]
        fewest = np.full(len(envs), np.nan)
        if self.passengers.shape[1] <= routes.MAX_PLANNED:
            for row in np.flatnonzero(arrived):
                fewest[row] = routes.plan(self.start, self.passengers[envs[row]], self.vertiport)[0]
        return {
            "success": arrived.astype(float),
            "route_ratio": self.steps[envs] / fewest,
            "aboard": 1 - self.waiting[envs].mean(axis=1),
        }

    def scene(self, env: int) -> Scene:
        markers = [
            Marker("passenger", f"passenger {k}", tuple(cell), "idle" if self.waiting[env, k] else "served")
            for k, cell in enumerate(self.passengers[env].tolist())
        ]
        status = "served" if self.terminated[env] else "idle"
        return Scene([*markers, Marker("vertiport", "vertiport", tuple(self.vertiport.tolist()), status)])  # type: ignore[arg-type]


@kernel
def _scatter(
    envs: Envs, keys: np.ndarray, cells: int, start: np.ndarray, vertiport: np.ndarray, passengers: np.ndarray
) -> None:
    for row, env in enumerate(envs):
        placed = draw = 0
        while placed < passengers.shape[1]:
            east, north = divmod(int(uniform_draw(keys[row], draw) * cells * cells), cells)
            draw += 1
            taken = (east == start[0] and north == start[1]) or (
                east == vertiport[0] and north == vertiport[1]
            )
            for other in range(placed):
                taken |= east == passengers[env, other, 0] and north == passengers[env, other, 1]
            if not taken:
                passengers[env, placed, 0], passengers[env, placed, 1] = east, north
                placed += 1


@kernel
def _distance(here: np.ndarray, there: np.ndarray) -> float:
    return abs(here[0] - there[0]) + abs(here[1] - there[1]) + abs(here[2] - there[2])


@kernel
def _to_goal(here: np.ndarray, passengers: np.ndarray, waiting: np.ndarray, vertiport: np.ndarray) -> float:
    nearest = np.inf
    for index in range(len(waiting)):
        if waiting[index]:
            nearest = min(nearest, _distance(here, passengers[index]))
    return nearest if nearest < np.inf else _distance(here, vertiport)


@kernel
def _score(
    previous: np.ndarray,
    positions: np.ndarray,
    passengers: np.ndarray,
    waiting: np.ndarray,
    vertiport: np.ndarray,
    arrived: np.ndarray,
    pick_up_reward: float,
    arrival_reward: float,
) -> np.ndarray:
    rewards = np.zeros(len(positions))
    for env in range(len(positions)):
        if arrived[env]:
            continue
        here = positions[env, 0]
        # Both distances are to those who waited before the step: a pick-up is not punished for the next leg.
        before = _to_goal(previous[env, 0], passengers[env], waiting[env], vertiport)
        rewards[env] = before - _to_goal(here, passengers[env], waiting[env], vertiport)
        for index in range(waiting.shape[1]):
            if waiting[env, index] and _distance(here, passengers[env, index]) == 0:
                waiting[env, index] = False
                rewards[env] += pick_up_reward
        if _distance(here, vertiport) == 0 and not waiting[env].any():
            arrived[env] = True
            rewards[env] += arrival_reward
    return rewards


@kernel
def _shown(here: np.ndarray, passengers: np.ndarray, waiting: np.ndarray, slots: int) -> np.ndarray:
    """The passenger in each slot. The slots follow the passengers' own order, not their distance."""
    if len(waiting) <= slots:
        return np.arange(len(waiting))
    distances = np.full(len(waiting), np.inf)
    for index in range(len(waiting)):
        if waiting[index]:
            distances[index] = _distance(here, passengers[index])
    chosen = np.zeros(len(waiting), np.bool_)
    for _ in range(slots):
        nearest = distances.argmin()
        chosen[nearest], distances[nearest] = True, np.inf
    return np.flatnonzero(chosen)


@kernel
def _write_bearing(here: np.ndarray, there: np.ndarray, out: np.ndarray) -> None:
    east, north = there[0] - here[0], there[1] - here[1]
    out[0], out[1], out[2], out[3] = east, north, np.sign(east), np.sign(north)
    out[4] = abs(east) + abs(north)


@kernel
def _observe(
    envs: Envs,
    positions: np.ndarray,
    passengers: np.ndarray,
    waiting: np.ndarray,
    vertiport: np.ndarray,
    slots: int,
    out: np.ndarray,
) -> None:
    for row, env in enumerate(envs):
        here, features = positions[env, 0], out[row, 0]
        features[0] = here[2]
        if not waiting[env].any():
            # The vertiport is shown on the last leg only, and mirrored into the north-east. So a policy that
            # was trained with it in that corner serves a site that has it anywhere.
            features[1] = 1
            _write_bearing(here, vertiport, features[2:])
            features[-1] = (features[2] < 0) + 2 * (features[3] < 0)
            for feature in range(2, _OWN_SIZE):
                features[feature] = abs(features[feature])
        for slot, index in enumerate(_shown(here, passengers[env], waiting[env], slots)):
            if waiting[env, index]:
                first = _OWN_SIZE + slot * _SLOT_SIZE
                features[first] = 1
                _write_bearing(here, passengers[env, index], features[first + 1 :])

"""Coverage: watch as many ground targets as possible, with discs that overlap as little as possible."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from covey.config import LARGEST, SMALLEST, Model
from covey.policy.spec import FlightScale, Motion, Spec
from covey.tasks.base import MAX_VEHICLES, Baseline, Envs, Marker, Scene, Task
from covey.tasks.coverage import baselines as scripts
from covey.tasks.coverage.energy import AirTaxi
from covey.tasks.coverage.score import survey
from covey.tasks.coverage.strips import nearby, new_strips, sort_into
from covey.tasks.draws import Draws, kernel

ACTIONS = {"hover": (0, 0), "east": (1, 0), "west": (-1, 0), "north": (0, 1), "south": (0, -1)}

# Spots around a vehicle, in moves east and north. It counts the known targets it would watch from each.
_QUARTER = ((1, 0), (1, 1), (2, 0), (2, 2), (3, 0), (5, 0), (4, 4))
PROBES = ((0, 0), *(spot for e, n in _QUARTER for spot in ((e, n), (-n, e), (-e, -n), (n, -e))))
_LANES = 32  # a fixed loop length, which the compiler turns into vector instructions

# A vehicle's own position and its scale in a network. Sides and diagonals help a team split up quickly.
_PLACE = {
    "east_of_centre": 4.0,
    "north_of_centre": 4.0,
    "side_east": 12.0,
    "side_north": 12.0,
    "side_north_east": 10.0,
    "side_south_east": 10.0,
    "fine_side_east": 40.0,
    "fine_side_north": 40.0,
    "east_west_reach": 8.0,
    "north_south_reach": 8.0,
    "corner": 144.0,
    "diagonal": 16.0,
}
_WATCHED = len(_PLACE)


class CoverageRules(Model):
    vehicles: int = Field(4, ge=1, le=MAX_VEHICLES)
    targets: int = Field(25, ge=1, le=100_000)
    fixed_targets: tuple[tuple[float, float], ...] | None = Field(None, min_length=1, max_length=100_000)
    max_steps: int = Field(40, ge=1, le=100_000)
    move: float = Field(0.04, ge=SMALLEST, le=1)
    watch_radius: float = Field(0.24, ge=SMALLEST, le=2)
    sense_radius: float = Field(0.36, ge=SMALLEST, le=2)
    start_spread: float = Field(0.1, ge=0, le=0.5, description="starts are this far from the centre at most")
    battery_kwh: float | None = Field(
        None, ge=SMALLEST, le=LARGEST, description="a vehicle that has used this much drops out"
    )
    energy_step_s: float = Field(60.0, gt=0, le=LARGEST)
    aircraft: AirTaxi = Field(default_factory=AirTaxi)
    flight: FlightScale = FlightScale(metres_per_unit=100, base_height_m=10)


class Coverage(Task):
    Rules = CoverageRules
    headline = "support"
    baselines: ClassVar[dict[str, Baseline]] = {
        "quadrants": scripts.quadrants,
        "planner": scripts.planner,
    }
    trace_arrays = ("targets",)

    def __init__(self, rules: CoverageRules, num_envs: int) -> None:
        gains = {f"gain_at_{e:+}e{n:+}n": 0.9 / math.hypot(e, n) ** 0.6 for e, n in PROBES[1:]}
        features = _PLACE | {"watched": 0.15} | gains | ({} if rules.battery_kwh is None else {"charge": 1.0})
        spec = Spec(
            vehicles=rules.vehicles,
            max_steps=rules.max_steps,
            observation_names=tuple(features),
            observation_scale=tuple(features.values()),
            action_names=tuple(ACTIONS),
            motion=Motion(
                low=(0, 0),
                high=(1, 1),
                moves=tuple((e * rules.move, n * rules.move) for e, n in ACTIONS.values()),
            ),
            flight=rules.flight,
        )
        super().__init__(rules, num_envs, spec)
        count = len(rules.fixed_targets) if rules.fixed_targets else rules.targets
        self.target_rows = np.zeros((num_envs, 2, count))  # east, then north: each row is contiguous
        self.used_kwh = np.zeros((num_envs, rules.vehicles))
        self.totals = np.zeros((num_envs, 2))  # support and overlap, summed over the steps
        self.probes = np.zeros((2, _LANES), np.float32)
        self.probes[:, : len(PROBES)] = np.transpose(PROBES) * rules.move
        speeds = [rules.aircraft.speed_m_s * any(move) for move in ACTIONS.values()]
        self.step_kwh = np.array([rules.aircraft.power_w(v) * rules.energy_step_s / 3.6e6 for v in speeds])

    @property
    def targets(self) -> np.ndarray:
        """[envs, targets, 2]"""
        return self.target_rows.transpose(0, 2, 1)

    def reset(self, envs: Envs, draws: Draws) -> None:
        rules = self.rules
        self.targets[envs] = rules.fixed_targets or draws.uniform(shape=(rules.targets, 2))
        self.positions[envs] = 0.5 + draws.uniform(
            -rules.start_spread, rules.start_spread, (rules.vehicles, 2)
        )
        self.used_kwh[envs] = self.totals[envs] = 0

    def score(self, actions: np.ndarray) -> np.ndarray:
        self.used_kwh += self.step_kwh.take(actions) * self.active
        if self.rules.battery_kwh is not None:
            self.active &= self.used_kwh < self.rules.battery_kwh
            self.terminated[:] = ~self.active.any(axis=1)
        scores, _ = survey(self.positions, self.active, self.target_rows, self.rules.watch_radius, False)
        self.totals += scores[:, :2]
        return scores[:, 2]

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        """Difference rewards: what the team would lose without each vehicle."""
        return survey(self.positions, self.active, self.target_rows, self.rules.watch_radius, True)[1]

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        rules = self.rules
        observation = np.empty((len(envs), rules.vehicles, self.spec.features), np.float32)
        _observe(
            envs,
            self.positions,
            self.target_rows,
            self.probes,
            rules.watch_radius,
            rules.sense_radius,
            observation,
        )
        if rules.battery_kwh is not None:
            observation[..., -1] = np.maximum(1 - self.used_kwh[envs] / rules.battery_kwh, 0)
        return observation

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        # A team whose batteries have all run out watches nothing for the rest of the episode.
        steps = np.where(self.terminated[envs], self.spec.max_steps, np.maximum(self.steps[envs], 1))
        support, overlap = self.totals[envs].T / steps
        return {"support": support, "overlap": overlap, "energy_kwh": self.used_kwh[envs].sum(axis=1)}

    def scene(self, env: int) -> Scene:
        radius = self.rules.watch_radius
        offsets = self.targets[env][:, None] - self.positions[env][self.active[env]]
        watched = (np.linalg.norm(offsets, axis=-1) <= radius).any(axis=1)
        markers = [
            Marker("target", f"target {index}", tuple(spot), "served" if watched[index] else "idle")
            for index, spot in enumerate(self.targets[env].tolist())
        ]
        return Scene(markers, vehicle_radius=radius)


@kernel
def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def _place(x: float, y: float) -> tuple[float, ...]:
    """The features of `_PLACE`, from the offset to the centre."""
    east, north = _within(x, 1 / 12), _within(y, 1 / 12)
    sides = (east, north, _within(x + y, 0.1), _within(x - y, 0.1), _within(x, 0.025), _within(y, 0.025))
    return (x, y, *sides, abs(x) - 0.25, abs(y) - 0.25, east * north, x * y)


@kernel
def _observe(
    envs: Envs,
    positions: np.ndarray,
    targets: np.ndarray,
    probes: np.ndarray,
    watch: float,
    sense: float,
    out: np.ndarray,
) -> None:
    known = np.empty((2, targets.shape[2] + 1), np.float32)
    counts = np.empty(_LANES, np.float32)
    reach = np.float32(watch * watch)
    rows, starts = new_strips(targets.shape[2], positions.shape[1])
    for row, env in enumerate(envs):
        sort_into(targets[env], targets.shape[2], rows, starts)
        for vehicle in range(positions.shape[1]):
            x, y = positions[env, vehicle, 0], positions[env, vehicle, 1]
            seen = 0
            for target in nearby(starts, x, sense):
                dx, dy = rows[0, target] - x, rows[1, target] - y
                known[0, seen], known[1, seen] = dx, dy
                seen += dx * dx + dy * dy <= sense * sense
            counts[:] = 0
            for target in range(seen):
                east, north = known[0, target], known[1, target]
                for lane in range(_LANES):
                    de, dn = east - probes[0, lane], north - probes[1, lane]
                    counts[lane] += np.float32(de * de + dn * dn <= reach)
            for column, value in enumerate(_place(x - 0.5, y - 0.5)):
                out[row, vehicle, column] = value
            out[row, vehicle, _WATCHED] = counts[0]
            for lane in range(1, len(PROBES)):
                out[row, vehicle, _WATCHED + lane] = counts[lane] - counts[0]

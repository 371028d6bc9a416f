"""The part of a mission that runs on its vehicles. It never sees the ground truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covey.compiled import kernel
from covey.tasks.base import Envs
from covey.tasks.mission import reports
from covey.tasks.mission.briefing import Arrays, Briefing, Charts, roads_at
from covey.world.plane import inside, length
from covey.world.response import COURSE, steer
from covey.world.routes import route

KEEP_COURSE = 0
"""Every mission's first action."""
CORNER_REACH_M = 7.0  # a turn begins this far before a route's corner

Script = Callable[[Any], None]
"""A scripted policy: given the `Onboard`, it calls `head_for`."""

GOAL = np.dtype(
    [
        ("spot", complex),
        ("then", complex),
        ("reach_m", float),
        ("intent", complex),
        ("direct", bool),
        ("done", bool),
    ],
    align=True,
)
"""Where a vehicle is sent. Peers are told of its `intent`, where it has one, in place of the next spot."""


class Readings(NamedTuple):
    """What each vehicle's own sensors say at one step. Each array is [envs, held]."""

    position: np.ndarray  # its estimate
    velocity: np.ndarray
    spare_s: np.ndarray  # until it must turn for home
    at_height: np.ndarray  # it is high enough to see the ground
    on_task: np.ndarray  # and it has not turned for home


class Onboard(Arrays, ABC):
    """What some vehicles know. Training holds every vehicle of many episodes; a real one holds itself.

    At each step: `sense`, `observe`, `choose` or a script, `compose`. Call `absorb` as reports come.
    Arrays are [envs, held, ...], and places are complex numbers.
    """

    scripts: ClassVar[dict[str, Script]] = {}

    def __init__(self, briefing: Any, numbers: Sequence[int]) -> None:
        self.briefing, self.rules = briefing, briefing.rules
        self.numbers = np.array(numbers, np.int64)  # which vehicles are held
        shape, vehicles = (briefing.num_envs, len(numbers)), self.rules.vehicles
        self.team = np.zeros((*shape, vehicles), reports.VEHICLE)  # the vehicle itself included
        self.trails = np.zeros((*shape, vehicles, self.rules.max_steps + 1), np.complex64)
        self.goals, self.courses = np.zeros(shape, GOAL), np.zeros(shape, COURSE)
        self.spare_s = np.zeros(shape)
        self.working = np.zeros(shape, bool)  # on task, and at its height
        self.steps = np.zeros(briefing.num_envs, np.int64)
        self.training = False
        self.script_memory: dict[int, Any] = {}  # by episode

    def reset(self, envs: Envs) -> None:
        """Forget everything. The briefing must be loaded already."""
        briefing: Briefing = self.briefing
        team = np.zeros_like(self.team[envs])
        team["position"] = team["goal"] = briefing.pads[envs, None]
        team["lacked"] = reports.NOBODY
        team["on_task"] = np.arange(self.rules.vehicles) < briefing.team[envs, None, None]
        self.team[envs], self.goals[envs], self.courses[envs], self.steps[envs] = team, 0, 0, 0
        self.goals["intent"][envs] = np.nan
        for array, fields in ((self.goals, ("spot", "then")), (self.courses, ("aim", "then"))):
            for name in fields:
                array[name][envs] = briefing.pads[envs][:, self.numbers]
        for env in envs.tolist():
            self.script_memory.pop(env, None)

    def sense(self, envs: Envs, steps: np.ndarray, readings: Readings) -> None:
        self.steps[envs], self.spare_s[envs] = steps, readings.spare_s
        self.working[envs] = readings.at_height & readings.on_task
        _sense(envs, self.numbers, self.steps, self.team, self.trails, *readings[:2], *readings[3:])
        self.update_map(envs)
        self.team["mapped"][envs] = self.team["points"][envs]

    @abstractmethod
    def update_map(self, envs: Envs) -> None:
        """Take in the new part of each trail: from `team["mapped"]` up to `team["points"]`."""

    @abstractmethod
    def observe(self, envs: Envs) -> NDArray[np.float32]:
        """A new array [len(envs), held, features]."""

    def mask(self, envs: Envs) -> NDArray[np.bool_] | None:
        """The legal actions, if the spec is `masked`."""
        return None

    @abstractmethod
    def choose(self, actions: np.ndarray) -> None:
        """Turn the actions [envs, held] into a call of `head_for`. Leave out those that keep their course."""

    @property
    def own(self) -> np.ndarray:
        """A copy of what each vehicle knows of itself."""
        return self.team[:, np.arange(len(self.numbers)), self.numbers]

    @property
    def reached(self) -> NDArray[np.bool_]:
        """Whether each vehicle has passed the spot that it was last sent to."""
        return self.courses["passed"] & self.goals["direct"]

    def head_for(self, which: Any, spots: Any, then: Any = None, reach_m: Any = CORNER_REACH_M) -> None:
        """Send the vehicles that `which` indexes to within `reach_m` of `spots`, and `then` on.

        They go round the fence and its keep-outs. With no `then`, they stop at the spot.
        """
        goals = self.goals
        goals["spot"][which], goals["then"][which] = spots, spots if then is None else then
        goals["reach_m"][which], goals["direct"][which] = reach_m, False

    def finish(self, which: Any) -> None:
        """These have nothing left to do, and fly home."""
        self.goals["done"][which] = True

    def compose(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Set each course for the coming step. Returns the reports [envs, held, size], and their lengths."""
        composed = np.empty((*self.goals.shape, size), np.float32)
        given = self.briefing.charts, self.numbers, self.team, self.trails, self.goals, self.courses
        return composed, _compose(*given, composed)

    def absorb(self, composed: np.ndarray, lengths: np.ndarray, heard: NDArray[np.bool_]) -> None:
        """Reports [envs, senders, size], of which `heard` [envs, held, senders] got through."""
        _absorb(self.numbers, self.team, self.trails, composed, lengths, heard)

    def wanted_velocity(self, position: complex, velocity: complex) -> complex:
        """For a real vehicle, ten times a second."""
        return _steer_first(self.courses, position, velocity, self.briefing.speed_m_s[0])


@kernel
def _steer_first(courses: np.ndarray, position: complex, velocity: complex, speed_m_s: float) -> complex:
    return steer(courses[0, 0], position, velocity, speed_m_s)


@kernel
def _sense(
    envs: Envs,
    numbers: np.ndarray,
    steps: np.ndarray,
    team: np.ndarray,
    trails: np.ndarray,
    position: np.ndarray,
    velocity: np.ndarray,
    at_height: np.ndarray,
    on_task: np.ndarray,
) -> None:
    for row, env in enumerate(envs):
        step = min(steps[env], trails.shape[3] - 1)
        for held, me in enumerate(numbers):
            own, trail = team[env, held, me], trails[env, held, me]
            own["position"], own["velocity"] = position[row, held], velocity[row, held]
            own["step"], own["on_task"] = step, on_task[row, held]
            for peer in team[env, held]:
                peer["step"] = min(peer["step"], step)
            if step >= own["points"]:
                trail[own["points"] : step + 1] = np.nan  # a real vehicle may have missed a step
                if at_height[row, held]:
                    trail[step] = position[row, held]
                own["points"] = step + 1


@kernel
def _compose(
    charts: Charts,
    numbers: np.ndarray,
    team: np.ndarray,
    trails: np.ndarray,
    goals: np.ndarray,
    courses: np.ndarray,
    composed: np.ndarray,
) -> np.ndarray:
    lengths = np.zeros(goals.shape, np.int64)
    for env in range(len(goals)):
        roads = roads_at(charts, env)
        for held, me in enumerate(numbers):
            own, goal, course = team[env, held, me], goals[env, held], courses[env, held]
            if goal["direct"] and course["passed"]:
                goal["spot"] = goal["then"]
            spot = inside(roads.walls, goal["spot"])
            aim, then, _ = route(roads, inside(roads.walls, own["position"]), spot)
            goal["direct"] = length(aim - spot) == 0
            if goal["direct"]:
                then = route(roads, spot, inside(roads.walls, goal["then"]))[0]
            course["aim"], course["then"], course["passed"] = aim, then, False
            course["reach_m"] = goal["reach_m"] if goal["direct"] else CORNER_REACH_M
            own["goal"] = goal["intent"] if np.isfinite(goal["intent"]) else spot
            lengths[env, held] = reports.compose(me, team[env, held], trails[env, held], composed[env, held])
    return lengths


@kernel
def _absorb(
    numbers: np.ndarray,
    team: np.ndarray,
    trails: np.ndarray,
    composed: np.ndarray,
    lengths: np.ndarray,
    heard: np.ndarray,
) -> None:
    for env in range(len(team)):
        for held, me in enumerate(numbers):
            known, own_trails = team[env, held], trails[env, held]
            for sender in range(lengths.shape[1]):
                if heard[env, held, sender]:
                    reports.absorb(me, known, own_trails, composed[env, sender, : lengths[env, sender]])

"""A game in flight: the same `observe` and `score` as in training, given measured positions.

Vehicles observe from their own estimates. Only the score, and the world that it advances, see the truth.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from covey.evaluation.evaluate import scripted
from covey.policy.runner import Runner
from covey.tasks.base import Task
from covey.tasks.batch import checked_actions
from covey.tasks.registry import make_task
from covey_flight.ground.mission.scoring import ONLY_ENV, Scoring
from covey_flight.ground.recording import Recorder
from covey_flight.ground.recording.reference import play_reference
from covey_flight.onboard.messages import Decision, Observation
from covey_flight.plan import FlightPlan


class Fix(NamedTuple):
    """Where the vehicles are at one instant, [vehicles, 3]."""

    estimated_enu_m: np.ndarray
    scored_enu_m: np.ndarray


def starts_enu_m(task: Task, key: int, plan: FlightPlan) -> np.ndarray:
    """Lay out an episode, and return where its vehicles start."""
    task.begin(ONLY_ENV, np.array([key], np.uint64))
    return plan.to_enu(task.positions[0])


class Episodes(Scoring):
    def __init__(self, plan: FlightPlan, policy: Runner) -> None:
        super().__init__(plan, policy)
        self.task, self._twin = (make_task(plan.task, plan.rules) for _ in range(2))
        self.index = -1
        self.undecided: set[int] = set()
        self._script = scripted(self.task, plan.baseline, plan.seed) if plan.baseline else None
        self._latencies_s: deque[float] = deque(maxlen=10_000)
        self._squared_errors_m2 = np.zeros((2, 2))  # of tracking and of estimates: their sum and count
        moves = plan.motion.moves
        self._stay = (
            np.zeros(plan.spec.actions, np.float32) if moves is None else np.abs(moves).sum(axis=1).argmin()
        )
        self.next()  # this loads the task's kernels, which must not happen while vehicles wait in the air
        self.task.scene(0)

    def next(self) -> None:
        plan = self._plan
        self.index += 1
        self._reference = play_reference(
            self._twin, plan.baseline or self._policy, plan.radio, plan.seed, self.index
        )
        self.starts_enu_m = starts_enu_m(self.task, plan.episode_keys[self.index], plan)

    def begin(self, recorder: Recorder, time_s: float, fix: Fix, out: np.ndarray) -> None:
        task = self.task
        task.active[0, out] = False
        task.place(self._in_units(fix.scored_enu_m, task.positions))
        task.previous[...] = task.positions
        self._estimated = self._estimated_before = self._on_task(fix.estimated_enu_m, task.positions)
        self._estimated_enu_m = fix.estimated_enu_m
        recorder.begin_episode(time_s, task, self._reference)

    def end(self, recorder: Recorder, time_s: float, cut_short: bool) -> None:
        self.undecided = set()
        with self._as_estimated():
            recorder.end_episode(time_s, self.task, cut_short)

    def observe(self, now_s: float, out: np.ndarray) -> dict[int, Observation]:
        """Open a step. Each vehicle that still flies gets its own row, and nothing else."""
        task, vehicles = self.task, self._plan.vehicles
        with self._as_estimated():
            self._observation, masks = task.observe(ONLY_ENV)[0], task.mask(ONLY_ENV)
            # A game's scripts read the whole team's state, which no vehicle has.
            actions = checked_actions(task.spec, 1, self._script(task))[0] if self._script else None
        self._mask = None if masks is None else masks[0]
        self._actions = np.repeat(np.asarray(self._stay)[None], vehicles, axis=0)
        self._heard = np.zeros((vehicles, vehicles), bool)
        self._opened_wall_s = time.perf_counter()
        self.undecided = set(np.flatnonzero(~out).tolist())
        step, active = int(task.steps[0]), task.active[0].tolist()
        return {
            vehicle: Observation(
                *(now_s, self.index, step, active[vehicle], self._observation[vehicle]),
                None if self._mask is None else self._mask[vehicle],
                None if actions is None else actions[vehicle],
            )
            for vehicle in sorted(self.undecided)
        }

    def hear(self, decision: Decision) -> None:
        task, vehicle = self.task, decision.vehicle
        if vehicle not in self.undecided or (decision.episode, decision.step) != (self.index, task.steps[0]):
            return
        self.undecided.remove(vehicle)
        self._latencies_s.append(time.perf_counter() - self._opened_wall_s)
        if np.isfinite(decision.action).all():
            self._actions[vehicle] = decision.action[0] if task.spec.discrete else decision.action
            self._heard[vehicle, list(decision.heard)] = True
            self._count_messages(decision, int(task.active[0].sum()) - 1, self._plan.radio)

    def score(self, recorder: Recorder, time_s: float, fix: Fix, out: np.ndarray) -> None:
        task, plan = self.task, self._plan
        self.undecided = set()
        task.active[0, out] = False
        waypoints_enu_m = plan.to_enu(plan.motion.after(self._estimated[0], self._actions))
        errors_m = np.stack([waypoints_enu_m, fix.estimated_enu_m]) - fix.scored_enu_m
        squares_m2 = (errors_m[:, task.active[0]] ** 2).sum(axis=-1)
        self._squared_errors_m2 += np.column_stack([np.nansum(squares_m2, 1), np.isfinite(squares_m2).sum(1)])
        reward = task.step(self._actions[None], self._in_units(fix.scored_enu_m, task.positions))
        heard = self._heard if self._policy.layers else None
        decided = (self._observation, self._actions, reward[0], self._mask, heard)
        recorder.step(time_s, task, *decided, fix.scored_enu_m, self._estimated_enu_m)
        self._estimated_before, self._estimated = (
            self._estimated,
            self._on_task(fix.estimated_enu_m, self._estimated),
        )
        self._estimated_enu_m = fix.estimated_enu_m

    def figures(self) -> dict[str, Any]:
        """Latency is the wall time from sending observations to hearing of a vehicle's new setpoint."""
        latency = None
        if self._latencies_s and self._plan.mode == "fly":
            median, p99 = np.percentile(self._latencies_s, [50, 99]) * 1000
            latency = {"median": round(median, 2), "p99": round(p99, 2)}
        tracking_m, estimate_m = (
            round(math.sqrt(total_m2 / count), 3) if count else None
            for total_m2, count in self._squared_errors_m2
        )
        return {
            **super().figures(),
            "decision_latency_ms": latency,
            "tracking_error_m": tracking_m,
            "estimate_error_m": estimate_m if self._plan.simulated else None,
        }

    @contextmanager
    def _as_estimated(self) -> Iterator[None]:
        task = self.task
        truth = task.positions.copy(), task.previous.copy()
        task.positions[...], task.previous[...] = self._estimated, self._estimated_before
        try:
            yield
        finally:
            task.positions[...], task.previous[...] = truth

    def _on_task(self, positions_enu_m: np.ndarray, last: np.ndarray) -> np.ndarray:
        """As the task would place them: on a grid, in the nearest cell."""
        units = self._in_units(positions_enu_m, last)
        return self._plan.motion.nearest(units) if self._plan.motion.grid else units

    def _in_units(self, positions_enu_m: np.ndarray, last: np.ndarray) -> np.ndarray:
        """A vehicle whose place is unknown stays where it `last` was."""
        measured = self._plan.to_units(positions_enu_m)
        return np.where(np.isfinite(measured), measured, last[0])[None]

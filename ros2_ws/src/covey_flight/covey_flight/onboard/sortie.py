"""A mission on one vehicle: it counts its own steps, observes for itself, and needs no ground to finish."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from covey_flight.onboard.duty import Duty, Guidance
from covey_flight.onboard.finds import Detection, Find, Finds
from covey_flight.onboard.helm import Helm
from covey_flight.onboard.messages import Command, Fault, Observation, Order, Phase, Report, Vector
from covey_flight.onboard.pilot import Pilot
from covey_flight.onboard.planner import Planner
from covey_flight.plan import FlightPlan

MOST_WAITING = 4  # reports from one peer
Result = TypeVar("Result")


class Sortie(Duty):
    """It is its own `Guidance`: the planner steers, and knows the way round the keep-outs."""

    waypoint_enu_m = None

    def __init__(
        self,
        me: int,
        plan: FlightPlan,
        pilot: Pilot,
        helm: Helm,
        send: Callable[[Report | Find | Fault], None],
    ) -> None:
        self._me, self._plan, self._pilot, self._helm, self._send = me, plan, pilot, helm, send
        self.planner, self.finds = Planner(me, plan), Finds(me)
        self.radio = self.planner.radio
        self.start_s = self._lifted_s = math.inf
        self._step, self._spot = -1, complex(self.planner.pads[me])
        self._waiting: list[dict[int, Report]] = [{} for _ in range(plan.vehicles)]  # by sender, then step
        self._briefed = self._find_dropped = self._failed = False

    def obey(self, order: Order) -> None:
        """The goals of a mission's orders are its pads, so that all vehicles take them to be the same."""
        pads_enu_m = order.goals_enu_m
        if order.command is Command.GO and not self._briefed and np.isfinite(pads_enu_m).all():
            self._briefed = True
            if not self._plan.simulated and self._pilot.phase <= Phase.READY:
                self.planner.move_pads(pads_enu_m)
        if progress := order.progress:
            if math.isfinite(progress.start_s):
                self.start_s = progress.start_s
            self.finds.delivered(progress.finds[self._me])
            self.planner.offer_trails(progress.points)

    def hear(self, report: Report) -> None:
        waiting = self._waiting[report.sender]
        if report.sender != self._me and (len(waiting) < MOST_WAITING or report.step in waiting):
            waiting[report.step] = report

    def detect(self, now_s: float, detection: Detection) -> None:
        place = detection.place_enu_m(self._plan.layout.origin, self._helm.position_enu_m)
        if not self.finds.add(now_s, *place, detection.label) and not self._find_dropped:
            self._find_dropped = True
            text = "it drops finds that have no place, or for which it has no more room"
            self._send(Fault(self._me, "find_dropped", text, ""))

    def due(self, now_s: float) -> Observation | None:
        for find in self.finds.due(now_s):
            self._send(find)
        phase = self._pilot.phase
        if phase is Phase.CLIMBING:
            self._lifted_s = min(self._lifted_s, now_s)
        elif phase is Phase.FLYING and math.isinf(self.start_s):  # the ground's word never came
            self.start_s = self._lifted_s
        steps = (now_s - self.start_s) / self._plan.scale.step_s + 1e-6
        if steps < self._step + 1 or not Phase.ARMING <= phase <= Phase.LANDED:
            return None
        self._step = int(steps)
        idle = Observation(now_s, 0, self._step, False, np.zeros(self._plan.spec.features, np.float32))
        return self._planned(lambda: self._observe(idle), idle)

    def scripted(self, observation: Observation) -> np.ndarray:
        return self._planned(self.planner.scripted, np.array(np.nan))

    def carry_out(self, action: np.ndarray | None, began_s: float, began_enu_m: Vector) -> Guidance:
        self._planned(lambda: self._choose(action), None)
        return self

    def wanted(self, now_s: float, position_enu_m: Vector, velocity_enu_m_s: Vector) -> Vector:
        """The filter keeps it in its layer."""
        position, velocity = complex(*position_enu_m[:2]), complex(*velocity_enu_m_s[:2])
        level = self._planned(lambda: self.planner.onboard.wanted_velocity(position, velocity), 0j)
        return level.real, level.imag, 0.0

    def _planned(self, work: Callable[[], Result], otherwise: Result) -> Result:
        """Mission code may be a user's, and may raise anything. The way home needs none of it."""
        if not self._failed:
            try:
                return work()
            except Exception as error:
                self._failed = True
                self._pilot.go_home("policy_failed", f"the mission's code failed: {error!r:.200}")
        return otherwise

    def _choose(self, action: np.ndarray | None) -> None:
        planner = self.planner
        if action is not None:
            planner.choose(action)
        if planner.done:
            self._pilot.finish("it has nothing left to do")
        if not self._pilot.on_task:
            planner.head_home()
        self._send(planner.compose())

    def _observe(self, idle: Observation) -> Observation:
        planner, pilot, helm, spec = self.planner, self._pilot, self._helm, self._plan.spec
        self._absorb()
        if self._step >= spec.max_steps:
            pilot.finish("the sortie's time is up")
        velocity, at_height = 0j, False
        if helm.located:
            self._spot, velocity = complex(*helm.position_enu_m[:2]), complex(*helm.velocity_enu_m_s[:2])
            at_height = pilot.phase <= Phase.LANDING and helm.position_enu_m[2] >= planner.sees_from_m
        on_task = pilot.on_task
        planner.sense(self._step, self._spot, velocity, np.nan_to_num(pilot.spare_s), at_height, on_task)
        if on_task and not self._plan.baseline:
            return Observation(idle.time_s, 0, self._step, True, *planner.observe())
        return idle._replace(active=on_task)

    def _absorb(self) -> None:
        """The reports of earlier steps, if the radio model lets them through. It draws as training does."""
        plan, arrived = self._plan, []
        for waiting in self._waiting:
            arrived += [waiting.pop(step) for step in sorted(waiting) if step < self._step]
        if arrived and not plan.radio.instant:
            senders, steps = np.array([(report.sender, report.step) for report in arrived]).T
            distances_m = np.abs(np.array([report.position for report in arrived]) - self._spot)
            key, channel = plan.episode_keys[0], self.planner.channel
            delays_s = plan.radio.delay_s(key, senders, self._me, steps, channel, distances_m)
            arrived = [arrived[index] for index in np.flatnonzero(delays_s < plan.scale.step_s)]
        for report in arrived:
            self.planner.absorb(report)

"""A vehicle's flight from pad to pad, and what it does when something fails."""

import math
from collections.abc import Callable, Generator

from covey_flight.onboard import guidance
from covey_flight.onboard.guidance import Leg
from covey_flight.onboard.helm import STILL, Helm
from covey_flight.onboard.link import AUTO_LAND, OFFBOARD, Link
from covey_flight.onboard.messages import Command, Order, Phase, Vector
from covey_flight.onboard.preflight import Preflight, Refused
from covey_flight.onboard.setup import Steps, until
from covey_flight.plan import TICK_S, FlightPlan

LOW_BATTERY = 0.2
HOLD_WITHOUT_MISSION_S = 1.5
LAND_WITHOUT_MISSION_S = 5.0
CLIMB_TIMEOUT_S = 60.0
HAND_OVER_HEIGHT_M = 0.3  # once at rest below this, the autopilot's own landing takes over
AT_REST_M_S, AT_REST_FOR_S = 0.3, 0.25
SLOW_BELOW_M, SLOW_SINK_M_S = 3.0, 0.7
ADRIFT_SLOW_BELOW_M = 4.0  # without GNSS its height is less sure too
AUTOPILOT_LANDS = "Covey sends no more setpoints, and the autopilot lands it where it is"
POSITION_LOST = ["position_lost", "the position estimate was lost", "the autopilot brings it down, adrift"]


class Released(Exception):
    """The vehicle is no longer Covey's to fly. The arguments: its new phase, then the fault."""


class Pilot:
    """Once it has let go of a vehicle, it never sends a setpoint, a mode or an arming command again."""

    def __init__(
        self, me: int, plan: FlightPlan, link: Link, helm: Helm, report: Callable[[str, str, str], None]
    ) -> None:
        self._me, self._plan, self._link, self._helm, self._report = me, plan, link, helm, report
        self.preflight = Preflight(link, plan, lambda kind, text: report(kind, text, ""))
        self.phase = Phase.CONNECTING
        self.command = Command.WAIT
        self.mission_heard_s = -math.inf
        self.finished = False  # nothing is left to do but beacon
        self.leg: Leg | None = None
        self._goal_enu_m: Vector | None = None
        self._hold_enu_m: Vector | None = None
        self._held_since_s = 0.0
        self._must_land = False
        self._script = self._fly()

    def tick(self) -> None:
        next(self._script, None)

    def obey(self, now_s: float, order: Order) -> None:
        self.command, self.mission_heard_s = order.command, now_s
        east, north, up = order.goals_enu_m[self._me].tolist()
        if order.command is Command.GO and math.isfinite(east + north + up):
            self._goal_enu_m, self.leg = (east, north, up), None
        self._must_land |= order.command >= Command.LAND

    def follow(self, leg: Leg) -> None:
        """Take the policy's next leg, and act on it now rather than at the next tick."""
        self.leg = leg
        sound = self._helm.silent_for_s < 3 * TICK_S  # if not, the next tick must look for a fault first
        if self.phase is Phase.FLYING and sound and self._link.mode == OFFBOARD:
            self._cruise()

    def land(self, kind: str = "", text: str = "") -> None:
        if kind and not self._must_land:
            self._report(kind, text, "it lands where it is")
        self._must_land = True

    def refuse(self, kind: str, text: str) -> None:
        """Stay on the ground, for a reason found before the first tick."""
        self._report(kind, text, "it stays on the ground")
        self._script.close()
        self.phase, self.finished = Phase.GROUNDED, True

    @property
    def idle(self) -> bool:
        """Whether nothing is left that Covey could do for this vehicle."""
        cut_off = self._link.now_s - self._link.last_heard_s > LAND_WITHOUT_MISSION_S
        return self.finished or (self.phase in (Phase.FAILSAFE, Phase.PILOTED) and cut_off)

    def _fly(self) -> Generator:
        link, end = self._link, Phase.GROUNDED
        try:
            if (yield from self._on_the_ground()):
                for _ in self._in_the_air():
                    yield
                    if not link.armed and link.on_ground:
                        break
                    self._watch()
                if self.phase is not Phase.LANDING:
                    self._report("disarmed", "the autopilot disarmed it", "it stays on the ground")
                end = Phase.LANDED
            elif self.preflight.asked_to_arm:  # it may have armed since its last heartbeat
                yield from until(link, lambda: False, 1.5, lambda: link.ask_arming(False))
        except Released as release:
            self.phase, *fault = release.args
            # The heartbeat that shows a failsafe can come before the message that shows its cause.
            if fault[0] == "failsafe" and (yield from until(link, lambda: not link.position_valid, 0.5)):
                fault = POSITION_LOST
            self._report(*fault)
            # While a failsafe is landing it, the failsafe's parameter must stay as we set it.
            while link.armed and self.phase is Phase.FAILSAFE:
                if self._adrift_and_high():
                    yield from self.preflight.sink_faster(self._adrift_and_high)
                yield
            end = Phase.PILOTED if link.armed else Phase.LANDED
        yield from self.preflight.restore_parameters()
        if end is Phase.PILOTED:
            yield from until(link, lambda: not link.armed, math.inf)
        yield from self.preflight.restore_streams()
        self.phase, self.finished = Phase.LANDED if end is Phase.PILOTED else end, True

    def _adrift_and_high(self) -> bool:
        """With no position it goes with the wind, for as long as it is in the air."""
        link = self._link
        unpiloted = link.in_failsafe or link.mode == OFFBOARD
        return (
            link.armed and unpiloted and not link.position_valid and self._helm.height_m > ADRIFT_SLOW_BELOW_M
        )

    def _on_the_ground(self) -> Steps:
        """True once it is armed for take-off."""
        link, preflight = self._link, self.preflight
        try:
            for _ in self._get_ready():
                if preflight.streaming:
                    self._helm.send(STILL)
                yield
                if link.system and link.armed and not preflight.asked_to_arm:
                    raise Released(Phase.PILOTED, "pilot", "someone else armed it", "Covey leaves it to them")
                if self._must_land:
                    return False
        except Refused as refusal:
            kind, text = refusal.args
            self._report(kind, text, "it stays on the ground")
            return False
        self._watch()
        return True

    def _get_ready(self) -> Generator:
        yield from self.preflight.connect()
        self.phase = Phase.PREPARING
        yield from self.preflight.prepare()
        self.phase = Phase.READY
        while not (self._plan.may_arm and self._cleared_for_take_off()):
            yield
        self.phase = Phase.ARMING
        yield from self.preflight.arm()

    def _cleared_for_take_off(self) -> bool:
        ordered = (
            self.command is Command.GO
            and self._goal_enu_m
            and self._mission_silent_s < HOLD_WITHOUT_MISSION_S
        )
        return bool(ordered and self._helm.located and not len(self._helm.guard.unheard))

    def _in_the_air(self) -> Generator:
        link, helm = self._link, self._helm
        assert self._goal_enu_m
        self.phase = Phase.CLIMBING
        above_pad_enu_m = (*helm.position_enu_m[:2], self._goal_enu_m[2])
        deadline_s = link.now_s + CLIMB_TIMEOUT_S
        while not self._must_land and (link.on_ground or helm.position_enu_m[2] < above_pad_enu_m[2] - 1):
            if link.now_s > deadline_s:
                self.land("no_take_off", f"it did not reach its height in {CLIMB_TIMEOUT_S:g} s")
            helm.steer(guidance.toward(above_pad_enu_m, helm.position_enu_m))
            yield
        while not self._must_land:
            self.phase = Phase.FLYING
            self._cruise()
            yield
        self.phase = Phase.LANDING
        yield from self._descend()

    def _cruise(self) -> None:
        helm, now_s = self._helm, self._link.now_s
        if self.command is Command.HOLD or self._mission_silent_s > HOLD_WITHOUT_MISSION_S:
            if self._hold_enu_m is None:
                self._hold_enu_m = guidance.stopping_point(helm.position_enu_m, helm.velocity_enu_m_s)
                self._held_since_s = now_s
            helm.steer(guidance.toward(self._hold_enu_m, helm.position_enu_m))
            return
        if self._hold_enu_m and self.leg:  # the step's clock stood still too
            paused_s = now_s - max(self._held_since_s, self.leg.due_s - self._plan.scale.step_s)
            self.leg = self.leg._replace(due_s=self.leg.due_s + paused_s)
        self._hold_enu_m = None
        if self.leg:
            helm.steer(
                self.leg.wanted(now_s, helm.position_enu_m, helm.velocity_enu_m_s), self.leg.waypoint_enu_m
            )
        elif self._goal_enu_m:
            helm.steer(guidance.toward(self._goal_enu_m, helm.position_enu_m), self._goal_enu_m)

    def _descend(self) -> Generator:
        link, helm = self._link, self._helm
        spot_enu_m = guidance.stopping_point(helm.position_enu_m, helm.velocity_enu_m_s)
        # Ground that is higher than the pad must not keep it in OFFBOARD for ever.
        deadline_s = link.now_s + 10 + 2 * helm.position_enu_m[2] / guidance.SINK_M_S
        moved_s = link.now_s
        while link.mode == OFFBOARD:
            height_m = helm.position_enu_m[2]
            low = height_m < HAND_OVER_HEIGHT_M or link.on_ground
            east, north, _ = STILL if low else guidance.toward(spot_enu_m, helm.position_enu_m)
            sink_m_s = guidance.SINK_M_S if height_m > SLOW_BELOW_M else SLOW_SINK_M_S
            helm.steer((east, north, -sink_m_s), landing=True)
            if not low or abs(helm.velocity_enu_m_s[2]) > AT_REST_M_S:
                moved_s = link.now_s
            # PX4 starts its landing from the acceleration that it measures at that instant. Given the jolt
            # of touching down, it climbs at full thrust for many seconds.
            down = link.now_s - moved_s > AT_REST_FOR_S or link.now_s > deadline_s
            # Only straight after a heartbeat do we know that no pilot has taken over.
            if down and not link.age_s("HEARTBEAT"):
                link.ask_mode(AUTO_LAND)
            yield
        while True:
            yield from until(link, lambda: link.on_ground, math.inf)
            yield from until(link, lambda: False, 4)  # PX4 disarms after 2 s, unless it was told not to
            if link.on_ground:
                link.ask_arming(False)

    @property
    def _mission_silent_s(self) -> float:
        return self._link.now_s - self.mission_heard_s

    def _watch(self) -> None:
        """Look for every fault before the tick's setpoint is sent."""
        link = self._link
        limit_s = 0.85 * self.preflight.failsafe_after_s
        if link.now_s - link.last_heard_s > limit_s:
            raise Released(Phase.FAILSAFE, "link_lost", "the MAVLink link went silent", AUTOPILOT_LANDS)
        if self.phase is Phase.LANDING and link.mode == AUTO_LAND and (link.position_valid or link.on_ground):
            return
        if not link.position_valid or link.age_s("LOCAL_POSITION_NED") > limit_s:
            raise Released(Phase.FAILSAFE, *POSITION_LOST)
        if link.mode != OFFBOARD and not link.in_failsafe:
            text = "a pilot or a ground station changed the mode"
            raise Released(Phase.PILOTED, "pilot", text, "Covey never takes it back, and the others avoid it")
        # PX4 would re-enter OFFBOARD at the next setpoint, and fly on from wherever it has sunk to.
        if self._helm.silent_for_s > limit_s + 0.1:
            text = f"its process stalled for {self._helm.silent_for_s:.1f} s"
            raise Released(Phase.FAILSAFE, "process_stalled", text, AUTOPILOT_LANDS)
        if link.mode != OFFBOARD:
            raise Released(Phase.FAILSAFE, "failsafe", "the autopilot entered a failsafe", AUTOPILOT_LANDS)
        if trouble := self.preflight.accuracy.trouble():
            self.land(*trouble)
        if link.battery < LOW_BATTERY:
            self.land("low_battery", f"the battery is at {link.battery:.0%}")
        if self._mission_silent_s > LAND_WITHOUT_MISSION_S:
            self.land("mission_lost", f"nothing from the mission node for {LAND_WITHOUT_MISSION_S:g} s")

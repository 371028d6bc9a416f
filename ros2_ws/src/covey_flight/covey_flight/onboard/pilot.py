"""A vehicle's flight from pad to pad, and what it does when something fails."""

import math
from collections.abc import Callable, Generator

from covey.world.battery import RESERVE, usable_s
from covey_flight.onboard import guidance
from covey_flight.onboard.battery import Battery, drain_per_s
from covey_flight.onboard.duty import Guidance
from covey_flight.onboard.guidance import Leg
from covey_flight.onboard.helm import STILL, Helm
from covey_flight.onboard.homing import ARRIVAL_S, Homing
from covey_flight.onboard.landing import Landing, descent_s
from covey_flight.onboard.link import AUTO_LAND, OFFBOARD, Link
from covey_flight.onboard.messages import Command, Order, Phase, Vector
from covey_flight.onboard.preflight import ANSWER_S, Preflight, Refused
from covey_flight.onboard.safety import Posture
from covey_flight.onboard.setup import Steps, until
from covey_flight.plan import TICK_S, FlightPlan

LAST_BATTERY = 0.08  # with less it lands where it is, before the autopilot's failsafe does
RESERVE_SLACK = 0.015  # a reading is rounded to a whole percent
HOLD_WITHOUT_MISSION_S = 1.5
HOME_WITHOUT_MISSION_S = 5.0
CLIMB_TIMEOUT_S = 60.0
OUTLASTING_S = 10.0  # a battery with this much more than the stated endurance is not why it turns for home
TIMING_S = 5.0
# Of the delay from a position to the command that answers it: to take off, to stay on task, to fly at all.
TAKE_OFF_DELAY_S, TASK_DELAY_S, FLYING_DELAY_S = 1.3, 1.6, 2.5
LARGEST_JUMP_M = 15.0  # beyond it, margins would leave no room for the task
ADRIFT_SLOW_BELOW_M = 4.0  # without GNSS its height is less sure too
AUTOPILOT_LANDS = "Covey sends no more setpoints, and the autopilot lands it where it is"


class Released(Exception):
    """The vehicle is no longer Covey's to fly. The arguments: its new phase, then the fault."""


class Pilot:
    """Once it has let go of a vehicle, it never sends a setpoint, a mode or an arming command again."""

    def __init__(
        self, me: int, plan: FlightPlan, link: Link, helm: Helm, report: Callable[[str, str, str], None]
    ) -> None:
        self._me, self._plan, self._link, self._helm, self._report = me, plan, link, helm, report
        self._alone = plan.spec.mission  # it needs no ground to fly its task, and turns for home by itself
        self.preflight = Preflight(link, plan, lambda kind, text: report(kind, text, ""))
        self.phase = Phase.CONNECTING
        self.command = Command.WAIT
        self.mission_heard_s = -math.inf
        self.finished = False  # nothing is left to do but beacon
        self.leg: Guidance | None = None
        self._goal_enu_m: Vector | None = None
        self._hold_enu_m: Vector | None = None
        self._held_since_s = 0.0
        self.battery, self._homing, self._landing = (
            Battery(plan),
            Homing(link, helm),
            Landing(link, helm, report),
        )
        self.spare_s = math.nan  # until it must turn for home
        self._due_down_s = math.inf  # a mission ends by the stated endurance, even on a better battery
        self._must_land = self._must_go_home = self._given_up = False
        self._within_reserve = True
        self._script = self._fly()

    def tick(self) -> None:
        link, helm, accuracy = self._link, self._helm, self.preflight.accuracy
        aloft = Phase.CLIMBING <= self.phase <= Phase.LANDING
        # Its beacons go on saying what it landed with: a simulated PX4 refills its battery once disarmed.
        if not (self._alone and self.phase >= Phase.LANDING and link.on_ground):
            self.battery.update(link.now_s, link.battery, aloft, real=not accuracy.simulated)
        if helm.settling and helm.fresh:
            helm.settling = self.phase < Phase.READY and not (link.passes_checks and accuracy.enough)
        if helm.located:
            helm.rest(self.phase >= Phase.LANDING and link.on_ground)
            helm.set_margins(accuracy.margin_m, self.phase <= Phase.PILOTED)
            self.spare_s = min(self.battery.usable_s, self._due_down_s - link.now_s) - self._homing.longest_s
        helm.guard.fallback.in_contact = (
            self._mission_silent_s <= HOLD_WITHOUT_MISSION_S and not self._given_up
        )
        next(self._script, None)

    @property
    def posture(self) -> Posture:
        if self.phase is Phase.PILOTED:
            return Posture.PILOTED
        if self.phase is Phase.FAILSAFE and not self._link.position_valid:
            return Posture.ADRIFT
        if self.phase >= Phase.FAILSAFE:
            return Posture.SETTLED
        return Posture.DESCENDING if self._landing.begun else Posture.FREE

    def obey(self, now_s: float, order: Order) -> None:
        self.command, self.mission_heard_s = order.command, now_s
        east, north, up = order.goals_enu_m[self._me].tolist()
        if order.command is Command.GO and math.isfinite(east + north + up):
            self._goal_enu_m, self.leg = (east, north, up), self.leg if self._alone else None
        self._must_go_home |= order.command is Command.HOME
        # The ground may end a flight while a vehicle that it cannot hear is on its way home.
        self._must_land |= order.command is Command.LAND or (order.command is Command.END and not self._done)

    def hear_given_up(self, vehicles: list[int]) -> None:
        """The ground has lost these. Only one that it still hears can leave the climbing to them."""
        self._given_up |= self._me in vehicles
        if self._given_up:
            self.go_home("ground_link_lost", "the ground cannot hear it")
        else:
            self._helm.guard.fallback.given_up[vehicles] = True

    def follow(self, leg: Guidance) -> None:
        """Take the policy's next leg, and act on it now rather than at the next tick."""
        self.leg = leg
        # After a gap in the setpoints, the next tick must look for a fault first.
        if (
            self.phase is Phase.FLYING
            and self._helm.silent_for_s < 3 * TICK_S
            and self._link.mode == OFFBOARD
        ):
            self._cruise()

    def land(self, kind: str = "", text: str = "") -> None:
        if kind and not self._must_land:
            self._report(kind, text, "it lands where it is")
        self._must_land = True

    def go_home(self, kind: str, text: str) -> None:
        if not self._done and self.phase <= Phase.LANDING:
            self._report(
                kind, text, "it flies home" if self.phase >= Phase.CLIMBING else "it stays on the ground"
            )
        self._must_go_home = True

    def finish(self, why: str) -> None:
        """Fly home, as every mission ends: it is no fault."""
        if self.on_task:
            self._report("homing", f"it turns for home: {why}", "")
        self._must_go_home = True

    @property
    def on_task(self) -> bool:
        return not self._done and self.phase <= Phase.FLYING

    @property
    def _done(self) -> bool:
        """With the task, for good."""
        return self._must_land or self._must_go_home

    def refuse(self, kind: str, text: str) -> None:
        """Stay on the ground, for a reason that the vehicle's process has found."""
        self._report(kind, text, "it stays on the ground")
        self._must_land = True

    @property
    def idle(self) -> bool:
        """Whether nothing is left that Covey could do for this vehicle."""
        cut_off = self._link.now_s - self._link.last_heard_s > HOME_WITHOUT_MISSION_S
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
                yield from until(link, lambda: False, ANSWER_S, lambda: link.ask_arming(False))
                if link.armed:
                    raise Released(Phase.FAILSAFE, "still_armed", "it would not disarm", AUTOPILOT_LANDS)
        except Released as release:
            self.phase, *fault = release.args
            # The heartbeat that shows a failsafe can come before the message that shows its cause.
            if fault[0] == "failsafe" and (yield from until(link, lambda: not link.position_valid, 0.5)):
                fault = self._position_lost()
            self._report(*fault)
            # While a failsafe is landing it, the failsafe's parameter must stay as we set it.
            while link.armed and self.phase is Phase.FAILSAFE:
                if self._adrift_and_high():
                    yield from self.preflight.sink_faster(self._adrift_and_high)
                yield
            end = Phase.PILOTED if link.armed else Phase.LANDED
        yield from self.preflight.restore_parameters()
        yield from self.preflight.restore_streams(lambda: self.command is Command.END)
        self.phase, self.finished = end, True
        while self.phase is Phase.PILOTED:
            self.phase = Phase.PILOTED if link.armed else Phase.LANDED
            yield

    def _position_lost(self) -> list[str]:
        return [
            "position_lost",
            self.preflight.accuracy.why_position_lost(),
            "the autopilot brings it down, adrift",
        ]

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
                if self._done:
                    return False
                if (jump_m := self._helm.estimate.jump_m) > self._plan.limits.position_error_m:
                    raise Refused(
                        "position_jump", f"its position jumped by {jump_m:.0f} m on its pad: start again"
                    )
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
        yield from self._check_delay()
        self.phase = Phase.READY
        while not (self._plan.may_arm and self._cleared_for_take_off()):
            yield
        self.phase = Phase.ARMING
        yield from self._check_delay()
        yield from self.preflight.arm()

    def _check_delay(self) -> Generator:
        link, timing = self._link, self._helm.timing
        if not (yield from until(link, lambda: timing.measured, TIMING_S)):
            raise Refused("slow_link", "the autopilot does not answer TIMESYNC, so its link cannot be timed")
        if not (yield from until(link, lambda: timing.delay_s <= TAKE_OFF_DELAY_S, TIMING_S)):
            raise Refused("slow_link", f"{self._delay_words}, and Covey flies up to {TAKE_OFF_DELAY_S:g} s")

    @property
    def _delay_words(self) -> str:
        return f"its MAVLink link takes {self._helm.timing.delay_s:.1f} s there and back"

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
        if self._alone:
            self._due_down_s = link.now_s + usable_s(1.0, drain_per_s(self._plan))
        height_m = helm.guard.working_height_m if self._alone else self._goal_enu_m[2]
        above_pad_enu_m = (*helm.position_enu_m[:2], height_m)
        deadline_s = link.now_s + CLIMB_TIMEOUT_S + above_pad_enu_m[2] / guidance.CLIMB_M_S
        while not self._done and (link.on_ground or helm.position_enu_m[2] < above_pad_enu_m[2] - 1):
            if link.now_s > deadline_s:
                self.land("no_take_off", "it did not reach its height")
            helm.steer(guidance.toward(above_pad_enu_m, helm.position_enu_m))
            yield
            if self._alone:  # layers are dealt again if a peer's pad settles late
                above_pad_enu_m = (*above_pad_enu_m[:2], helm.guard.working_height_m)
        while not self._done:
            self.phase = Phase.FLYING
            self._cruise()
            yield
        self.phase = Phase.LANDING
        while True:
            yield from self._come_home()
            # It could not get down. A narrow margin is better than hovering until the battery is empty.
            helm.allows_for_jump = False

    def _come_home(self) -> Generator:
        homing, pad, aloft = self._homing, None, not self._link.on_ground
        if aloft and (yield from homing.fly(lambda: self._must_land, self.battery)):
            pad = homing.pad
        elif aloft:
            self.land("stranded", "its way home is blocked")
        yield from self._landing.fly(pad, homing.spot)

    def _cruise(self) -> None:
        helm, now_s = self._helm, self._link.now_s
        deserted = not self._alone and self._mission_silent_s > HOLD_WITHOUT_MISSION_S
        if self.command is Command.HOLD or deserted:
            if self._hold_enu_m is None:
                self._hold_enu_m = helm.stopping_point_enu_m
                self._held_since_s = now_s
            helm.steer(helm.toward(self._hold_enu_m))
            return
        if self._hold_enu_m and isinstance(self.leg, Leg):  # a game's clock stood still too
            paused_s = now_s - max(self._held_since_s, self.leg.due_s - self._plan.scale.step_s)
            self.leg = self.leg._replace(due_s=self.leg.due_s + paused_s)
        self._hold_enu_m = None
        if self.leg:
            helm.steer(
                self.leg.wanted(now_s, helm.position_enu_m, helm.velocity_enu_m_s), self.leg.waypoint_enu_m
            )
        elif self._goal_enu_m:
            helm.steer(guidance.toward(self._goal_enu_m, helm.position_enu_m), self._goal_enu_m)

    @property
    def _mission_silent_s(self) -> float:
        return self._link.now_s - self.mission_heard_s

    def _watch(self) -> None:
        """Look for every fault before the tick's setpoint is sent."""
        link = self._link
        limit_s = 0.85 * self.preflight.failsafe_after_s
        if link.now_s - link.last_heard_s > limit_s:
            raise Released(Phase.FAILSAFE, "link_lost", "the MAVLink link went silent", AUTOPILOT_LANDS)
        if self._landing.begun and link.mode == AUTO_LAND and (link.position_valid or link.on_ground):
            return
        unplaced = self._helm.fresh and not self._helm.located
        if unplaced or not link.position_valid or link.age_s("LOCAL_POSITION_NED") > limit_s:
            raise Released(Phase.FAILSAFE, *self._position_lost())
        if link.mode != OFFBOARD and not link.in_failsafe:
            text = "a pilot or a ground station changed the mode"
            raise Released(Phase.PILOTED, "pilot", text, "Covey never takes it back, and the others avoid it")
        # PX4 would re-enter OFFBOARD at the next setpoint, and fly on from wherever it has sunk to.
        if self._helm.silent_for_s > limit_s + 0.1:
            text = f"its process stalled for {self._helm.silent_for_s:.1f} s"
            raise Released(Phase.FAILSAFE, "process_stalled", text, AUTOPILOT_LANDS)
        if link.mode != OFFBOARD:
            raise Released(Phase.FAILSAFE, "failsafe", "the autopilot entered a failsafe", AUTOPILOT_LANDS)
        self._watch_limits()

    def _watch_limits(self) -> None:
        """The faults after which Covey still flies it."""
        battery, delay_s = self.battery, self._helm.timing.delay_s
        if trouble := self.preflight.accuracy.trouble():
            self.land(*trouble)
        if self._alone and self._within_reserve and battery.share < RESERVE - RESERVE_SLACK:
            self._within_reserve = False
            if self._done:  # else it is said as it turns for home
                self._report(
                    "low_battery", f"the battery is at {battery.share:.0%}", "it lands short of its reserve"
                )
        if self._landing.begun:
            return
        if delay_s > TASK_DELAY_S:
            (self.land if delay_s > FLYING_DELAY_S else self.go_home)("slow_link", self._delay_words)
        if self.spare_s < 0:
            text = f"the battery is at {battery.share:.0%}"
            if battery.lasts_s(LAST_BATTERY) < descent_s(self._helm.height_m, self._plan.limits) + ARRIVAL_S:
                self.land("low_battery", f"{text}, too little to get home")
            if self._alone and battery.share > RESERVE:
                outlasts = battery.usable_s > self._due_down_s - self._link.now_s + OUTLASTING_S
                self.finish("the sortie's time is up" if outlasts else text)
            else:
                self._within_reserve &= self._done
                self.go_home("low_battery", text)
        if (jump_m := self._helm.estimate.jump_m) > LARGEST_JUMP_M:
            self.go_home("position_jump", f"its position has jumped by {jump_m:.0f} m")
        if not self._alone and self._mission_silent_s > HOME_WITHOUT_MISSION_S:
            self.go_home("mission_lost", f"nothing from the mission node for {HOME_WITHOUT_MISSION_S:g} s")

"""From the first heartbeat to an armed autopilot in OFFBOARD, and putting back what that changed."""

import math
from collections.abc import Callable, Generator

from covey_flight.onboard import setup
from covey_flight.onboard.accuracy import LESS_LOAD, NOISE_FLOOR, Accuracy
from covey_flight.onboard.link import OFFBOARD, Link
from covey_flight.onboard.px4 import motion_capture
from covey_flight.onboard.px4.streams import Streams
from covey_flight.onboard.px4.version import Version
from covey_flight.onboard.readiness import NOTE_EVERY_S, Readiness
from covey_flight.onboard.roster import LISTEN_S
from covey_flight.onboard.setup import Refused, until
from covey_flight.plan import FlightPlan

__all__ = ["Preflight", "Refused"]

TAKE_OFF_BATTERY = 0.3
SETTLING_S = 5.0  # for an estimator that has only just begun to use its receiver
STICK_OVERRIDE, IN_OFFBOARD = "COM_RC_OVERRIDE", 2
SLOW_CLOCK = 0.8  # of an autopilot's, against the wall's: a simulation that does not keep up
LINK_GONE_S = 5.0
ARMING_S = 12.0  # a check that has only just passed may fail again for some seconds
ANSWER_S = 3.0  # for the last request to arrive, and a heartbeat to show what came of it


class Preflight:
    def __init__(self, link: Link, plan: FlightPlan, note: Callable[[str, str], None]) -> None:
        """`note` tells the crew something that is no fault: its kind, and its text."""
        self._link, self._plan, self._note = link, plan, note
        link.roster.listen_s = 0 if plan.simulated else LISTEN_S
        self.accuracy = Accuracy(link, plan)
        self.streams = Streams(link, ours=plan.simulated, shared_with_station=bool(plan.ground_station))
        self._readiness = Readiness(link, plan, self.accuracy, note)
        self.streaming = False  # whether the autopilot needs setpoints yet
        self.asked_to_arm = False
        self.originals: dict[str, float] = {}  # of the parameters changed on an autopilot that is not ours

    def connect(self) -> Generator:
        link, began_s = self._link, self._link.now_s
        noted_s = began_s
        while not link.system:
            if link.roster.has_listened(link.now_s):
                self._check_link_is_unambiguous()
            if link.now_s - began_s >= self._plan.ready_timeout_s:
                raise Refused("no_autopilot", link.roster.absence(self._plan.ready_timeout_s))
            if link.now_s - noted_s >= NOTE_EVERY_S:
                noted_s = link.now_s
                self._note("waiting", link.roster.absence(noted_s - began_s))
            yield

    def prepare(self) -> Generator:
        for _ in self._prepare():
            # After a flight PX4 falls back to OFFBOARD, where its checks fail until setpoints flow.
            self.streaming = self._link.mode == OFFBOARD
            yield

    def _prepare(self) -> Generator:
        link, plan = self._link, self._plan
        yield from self._identify()
        yield from self.streams.request()
        yield from self._readiness.wait()
        yield from self._check_streams()
        self._check_link_is_unambiguous()
        yield from self._check_accuracy()
        if plan.simulated and plan.has_site:
            items = setup.fence_items(plan.layout.fence, plan.layout.origin)
            guard = setup.LAND_AT_THE_FENCE | {"GF_MAX_VER_DIST": float(plan.layout.fence.max_height_m)}
            if not (
                (yield from setup.upload_fence(link, items))
                and (yield from setup.set_parameters(link, guard))
            ):
                raise Refused("setup_failed", "the autopilot did not take the fence")
        if math.isnan(link.battery) and not plan.endurance_stated:
            text = "it gives no battery reading: give --endurance as the minutes that its pack has left"
            raise Refused("no_battery_reading", text)
        if link.battery < TAKE_OFF_BATTERY:
            raise Refused("low_battery", f"the battery is at {link.battery:.0%}, too low to take off")

    def arm(self) -> Generator:
        link = self._link
        assert self._plan.may_arm
        self._check_link_is_unambiguous()
        yield from self._check_accuracy()  # it may have waited long for the order
        self.streaming = True
        if not self._plan.simulated:
            found = {name: link.parameters[name] for name in setup.LAND_IN_PLACE}
            self.originals = {} if found == setup.LAND_IN_PLACE else found
            yield  # so that they are on disk before anything changes
        if not (yield from setup.set_parameters(link, setup.LAND_IN_PLACE)):
            raise Refused("setup_failed", "the autopilot did not take its failsafe parameters")
        yield from until(link, lambda: False, 0.3)  # PX4 enters OFFBOARD only with setpoints flowing
        if not (yield from until(link, lambda: link.mode == OFFBOARD, 10, lambda: link.ask_mode(OFFBOARD))):
            raise Refused("arming_refused", "the autopilot did not enter OFFBOARD")

        def ask() -> None:
            if link.mode == OFFBOARD:
                self.asked_to_arm = True
                link.ask_arming(True)

        yield from until(link, lambda: link.armed, ARMING_S, ask)
        if not (yield from until(link, lambda: link.armed, ANSWER_S)):
            yield from self._readiness.refuse("arming was refused")

    def sink_faster(self, for_as_long_as: Callable[[], bool]) -> Generator:
        """Have the autopilot's own descent go at the filter's top speed, and then at its usual one again."""
        link, usual_m_s = self._link, self._link.parameters.get(setup.LAND_SPEED, math.inf)
        quick_m_s = float(self._plan.limits.max_descent_m_s)
        if usual_m_s >= quick_m_s:
            return
        if not self._plan.simulated:
            self.originals = {setup.LAND_SPEED: usual_m_s} | self.originals
        yield from until(
            link,
            lambda: not for_as_long_as(),
            math.inf,
            lambda: link.set_parameter(setup.LAND_SPEED, quick_m_s),
        )
        while not (yield from setup.set_parameters(link, {setup.LAND_SPEED: usual_m_s})) and link.armed:
            pass  # the link may come back before the ground does

    def restore_streams(self, flight_over: Callable[[], bool] = lambda: False) -> Generator:
        """Only on the ground, or once the flight is over: until then peers need this vehicle's position."""
        link = self._link
        if self._plan.simulated or not link.system:
            return

        def gone() -> bool:
            return link.now_s - link.last_heard_s > LINK_GONE_S

        yield from until(link, lambda: not link.armed or flight_over() or gone(), math.inf)
        if (link.armed and gone()) or not (yield from self.streams.restore()):
            self._note(
                "streams", "its stream rates could not all be put back: restarting the autopilot does so"
            )

    def restore_parameters(self) -> Generator:
        """Leave an autopilot that is not ours as it was found."""
        if self._plan.simulated or not self._link.system:
            return
        if (yield from setup.set_parameters(self._link, self.originals)):
            self.originals = {}

    @property
    def failsafe_after_s(self) -> float:
        """How long the autopilot flies on without a setpoint."""
        timeout_s = self._link.parameters.get("COM_OF_LOSS_T", 1.0)
        return max(timeout_s, 0.5) if math.isfinite(timeout_s) else 1.0

    def _check_accuracy(self) -> Generator:
        accuracy = self.accuracy
        if not (
            yield from until(self._link, lambda: accuracy.enough, SETTLING_S, accuracy.ask_for_ground_truth)
        ):
            raise Refused("poor_position", accuracy.shortfall())

    def _identify(self) -> Generator:
        """Learn what it runs and how it is set up."""
        link, simulated = self._link, self._plan.simulated
        needed = ["COM_OF_LOSS_T", setup.LAND_SPEED, *setup.LAND_IN_PLACE]

        def ask() -> None:
            self.accuracy.ask_for_ground_truth()
            link.ask_for("AUTOPILOT_VERSION")

        if not (yield from until(link, lambda: "AUTOPILOT_VERSION" in link.latest, 10, ask)):
            raise Refused(
                "setup_failed", "the autopilot is heard but answers no command: its link may be one-way"
            )
        version = Version.of(link.latest["AUTOPILOT_VERSION"])
        if version.refusal:
            raise Refused("old_firmware", version.refusal)
        if version.doubt and not simulated:
            self._note("firmware", version.doubt)
        extra = [] if simulated else [STICK_OVERRIDE, NOISE_FLOOR, *motion_capture.PARAMETERS]
        yield from setup.read_parameters(link, needed + extra)
        if not link.parameters.keys() >= set(needed):
            raise Refused("setup_failed", "the autopilot does not answer for its failsafe parameters")
        override = int(link.parameters.get(STICK_OVERRIDE, IN_OFFBOARD))
        if not simulated and not override & IN_OFFBOARD:
            self._note(
                "sticks",
                "moving the sticks will not take it over: a safety pilot must use the mode switch, "
                f"or set {STICK_OVERRIDE} to {override | IN_OFFBOARD}",
            )

    def _check_streams(self) -> Generator:
        streams = self.streams
        yield from streams.fit()
        if not streams.shortfall:
            if streams.made_room:
                rate_hz = streams.measured_hz["LOCAL_POSITION_NED"]
                text = (
                    f"its link is thin, so other streams are stopped: its position comes at {rate_hz:.0f} Hz"
                )
                self._note("thin_link", text)
            return
        if self._plan.simulated or (self.accuracy.simulated and streams.clock_rate < SLOW_CLOCK):
            raise Refused("slow_link", f"the simulation is overloaded ({streams.shortfall}): {LESS_LOAD}")
        raise Refused(
            "slow_link",
            f"its link is too slow: {streams.shortfall}. Set that port's MAV_n_RATE to 1200 B/s or more "
            "(`mavlink start -r`) and its SER_*_BAUD to 57600 or more, and check the radio for loss",
        )

    def _check_link_is_unambiguous(self) -> None:
        endpoints = set(self._plan.endpoints)
        if text := self._link.roster.ambiguity(endpoints.pop() if len(endpoints) == 1 else "ENDPOINT"):
            raise Refused("ambiguous_link", text)

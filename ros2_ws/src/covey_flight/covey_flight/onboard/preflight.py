"""From the first heartbeat to an armed autopilot in OFFBOARD, and putting back what that changed."""

import math
from collections.abc import Callable, Generator

from covey_flight.onboard import setup
from covey_flight.onboard.accuracy import RECEIVER_SILENT_S, Accuracy
from covey_flight.onboard.link import OFFBOARD, Link
from covey_flight.onboard.setup import until
from covey_flight.plan import FlightPlan

TAKE_OFF_BATTERY = 0.3
SETTLING_S = 5.0  # for an estimator that has only just begun to use its receiver


class Refused(Exception):
    """The vehicle stays on the ground. The arguments are the kind of fault and its text."""


class Preflight:
    def __init__(self, link: Link, plan: FlightPlan, note: Callable[[str, str], None]) -> None:
        """`note` tells the crew something that is no fault: its kind, and its text."""
        self._link, self._plan, self._note = link, plan, note
        self._rates_hz = setup.SIMULATED_RATES_HZ if plan.simulated else setup.RATES_HZ
        self.accuracy = Accuracy(link, plan)
        self.streaming = False  # whether the autopilot needs setpoints yet
        self.asked_to_arm = False
        self.originals: dict[str, float] = {}  # of the parameters changed on an autopilot that is not ours

    def connect(self) -> Generator:
        if not (yield from until(self._link, lambda: self._link.system, self._plan.ready_timeout_s)):
            raise Refused(
                "no_autopilot", f"no heartbeat from a PX4 autopilot in {self._plan.ready_timeout_s:g} s"
            )

    def prepare(self) -> Generator:
        link, plan = self._link, self._plan
        for kind, rate_hz in self._rates_hz.items():
            link.ask_rate(kind, rate_hz)
        if not (
            yield from setup.read_parameters(link, ["COM_OF_LOSS_T", setup.LAND_SPEED, *setup.LAND_IN_PLACE])
        ):
            raise Refused("setup_failed", "the autopilot does not answer for its failsafe parameters")

        receiver_due_s = link.now_s + RECEIVER_SILENT_S  # until then, there may be one that is yet to report

        def ready() -> bool:
            # After a flight PX4 falls back to OFFBOARD, where its checks fail until setpoints flow.
            self.streaming = link.mode == OFFBOARD
            located = link.position_valid and "GLOBAL_POSITION_INT" in link.latest
            located &= "GPS_RAW_INT" in link.latest or link.now_s > receiver_due_s
            return located and link.passes_checks and link.on_ground

        if not (yield from until(link, ready, plan.ready_timeout_s)):
            yield from self._explain("not ready to arm")
        yield from self._check_accuracy()
        if plan.simulated and plan.has_site:
            items = setup.fence_items(plan.layout.fence, plan.layout.origin)
            guard = setup.LAND_AT_THE_FENCE | {"GF_MAX_VER_DIST": float(plan.layout.fence.max_height_m)}
            if not (
                (yield from setup.upload_fence(link, items))
                and (yield from setup.set_parameters(link, guard))
            ):
                raise Refused("setup_failed", "the autopilot did not take the fence")
        if link.battery < TAKE_OFF_BATTERY:
            raise Refused("low_battery", f"the battery is at {link.battery:.0%}, too low to take off")

    def arm(self) -> Generator:
        link = self._link
        assert self._plan.may_arm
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

        if not (yield from until(link, lambda: link.armed, 6, ask)):
            yield from self._explain("arming was refused")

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

    def restore_streams(self) -> Generator:
        """Only on the ground: peers need this vehicle's position for as long as it flies."""
        if self._link.system and not self._plan.simulated:
            for kind in self._rates_hz:
                self._link.ask_rate(kind, None)
            yield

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

    def _explain(self, what: str) -> Generator:
        raise Refused("arming_refused", f"{what}: {(yield from setup.failing_checks(self._link))}")

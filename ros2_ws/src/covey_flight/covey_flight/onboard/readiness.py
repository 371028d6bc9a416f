"""The wait for an autopilot to be ready to arm, with news of what it waits for."""

from collections.abc import Callable, Generator

from covey_flight.onboard.accuracy import LESS_LOAD, RECEIVER_SILENT_S, Accuracy
from covey_flight.onboard.link import Link
from covey_flight.onboard.px4.checks import ArmingChecks
from covey_flight.onboard.px4.motion_capture import MotionCapture
from covey_flight.onboard.setup import RETRY_S, Refused
from covey_flight.plan import FlightPlan

NOTE_EVERY_S = 10.0
FETCH_TEXTS_AFTER_S = 7.0  # a PX4 that is only starting has passed its checks by about then


class Readiness:
    def __init__(
        self, link: Link, plan: FlightPlan, accuracy: Accuracy, note: Callable[[str, str], None]
    ) -> None:
        self._link, self._plan, self._accuracy, self._note = link, plan, accuracy, note
        self._checks, self._motion_capture = ArmingChecks(link), MotionCapture(link)
        self._origin_sent_s: float | None = None

    def wait(self) -> Generator:
        link, checks = self._link, self._checks
        began_s = noted_s = link.now_s
        while awaited := self._awaited(link.now_s - began_s):
            waited_s = link.now_s - began_s
            checks.watch()
            if self._motion_capture.needs_origin():
                self._give_origin()
            if checks.hopeless or waited_s >= self._plan.ready_timeout_s:
                yield from self.refuse("not ready to arm", f"it lacks {awaited}")
            if waited_s > FETCH_TEXTS_AFTER_S:
                checks.fetch_texts()
            if link.now_s - noted_s >= NOTE_EVERY_S:
                noted_s, reasons = link.now_s, "" if link.passes_checks else "; ".join(checks.reasons())
                self._note(
                    "waiting", f"it has waited {waited_s:.0f} s for {awaited}{reasons and ': '}{reasons}"
                )
            yield
        checks.stop_fetching()

    def refuse(self, what: str, otherwise: str = "the autopilot names no check") -> Generator:
        """Raises, with the autopilot's own reasons."""
        starved = self._accuracy.simulated and self._checks.unexplained and not self._link.position_valid
        text = f"{what}: {(yield from self._checks.explain()) or otherwise}"
        if starved and self._accuracy.receiver_sound:
            text += (
                f". Its simulated receiver has not failed, so the simulation may be overloaded: {LESS_LOAD}"
            )
        raise Refused("arming_refused", text)

    def _awaited(self, waited_s: float) -> str:
        """The first thing that is missing. It is empty if nothing is."""
        link = self._link
        if self._motion_capture.only_local:
            return "a global position (it has only a local one)"
        if not (link.position_valid and "GLOBAL_POSITION_INT" in link.latest):
            return "a position estimate"
        if not link.passes_checks:
            return "a pass of the autopilot's arming checks"
        if not link.on_ground:
            return "word that it is on the ground"
        if "GPS_RAW_INT" not in link.latest and waited_s <= RECEIVER_SILENT_S:
            return "a report from its receiver"
        return ""

    def _give_origin(self) -> None:
        link, origin = self._link, self._plan.layout.origin
        place = f"{origin.lat_deg:.7f}, {origin.lon_deg:.7f}"
        if not self._plan.may_arm:
            raise Refused(
                "no_origin",
                "it has a local position and no receiver, as under motion capture: with --arm, Covey would "
                f"set its global origin to {place} (SET_GPS_GLOBAL_ORIGIN) and go on with the checks",
            )
        if self._origin_sent_s is None:
            self._note(
                "origin", f"it has a local position and no receiver, so its global origin is set to {place}"
            )
        elif link.now_s - self._origin_sent_s < RETRY_S:
            return
        self._origin_sent_s = link.now_s
        self._motion_capture.send_origin(origin)

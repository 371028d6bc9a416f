"""Why PX4 will not arm, and whether waiting can change that."""

import math
from collections.abc import Generator

from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard.link import Link
from covey_flight.onboard.px4.event_texts import EventTexts
from covey_flight.onboard.px4.events import Event, event_id
from covey_flight.onboard.setup import until

ASK_EVERY_S = 4.0
SET_UP_S, CREW_S = 5.0, 30.0
_MISSION = event_id("check_modes_mission")
_NO_STICKS, _NO_STATION = event_id("check_modes_manual_control"), event_id("check_rc_dl_no_dllink")
_WITHOUT_STICKS = (4, 6)  # the main modes AUTO and OFFBOARD
# PX4 reports these alike whether they forbid arming or only warn. One that fails alone must be the cause.
_PERHAPS_WARNINGS = {event_id("check_missing_fmu_sdcard"), event_id("check_battery_low")}
# Checks that time alone does not pass: how long each may fail, and words for a board that serves none.
# One that is mended on the bench gets time to show that it is no passing state. The crew gets time to act.
_LASTING = {
    event_id(f"check_{name}"): entry
    for name, entry in {
        "modes_mission": (SET_UP_S, "it wants a mission: set COM_ARM_MIS_REQ to 0, and leave Mission mode"),
        "accel_not_calibrated": (SET_UP_S, "an accelerometer needs calibrating"),
        "gyro_not_calibrated": (CREW_S, "a gyroscope needs calibrating"),  # PX4 may do it at rest
        "mag_not_calibrated": (SET_UP_S, "a compass needs calibrating"),
        "missing_fmu_sdcard": (SET_UP_S, "it has no SD card"),
        "hardfault_present": (SET_UP_S, "its SD card holds the record of a crash"),
        "system_flight_term_active": (SET_UP_S, "its flight was terminated: restart it"),
        "armable_configuration": (SET_UP_S, "COM_ARMABLE forbids arming"),
        "battery_low": (SET_UP_S, "its battery is low"),
        "battery_critical": (SET_UP_S, "its battery is nearly empty"),
        "battery_emergency": (SET_UP_S, "its battery is empty"),
        "system_usb_connected": (CREW_S, "it is plugged into USB"),
        "system_safety_button": (CREW_S, "its safety switch has not been pressed"),
        "man_control_kill_engaged": (CREW_S, "its kill switch is on"),
        "man_control_rtl_engaged": (CREW_S, "its return switch is on"),
        "modes_manual_control": (
            CREW_S,
            "its flight mode needs a transmitter: switch one on, or select Hold",
        ),
        "modes_cannot_takeoff": (CREW_S, "it cannot take off in its flight mode: select Hold"),
        "rc_dl_no_dllink": (CREW_S, "no ground station: connect one, or set NAV_DLL_ACT to 0"),
        "gf_violation_custom_gf": (CREW_S, "it stands outside its own geofence"),
    }.items()
}
# From the heartbeat's main mode and sub-mode to the mode's bit in a failed check.
_MODE_BITS = {(1, 0): 0, (2, 0): 1, (3, 0): 2, (5, 0): 10, (6, 0): 14, (7, 0): 15}
_MODE_BITS |= {(4, 4): 3, (4, 3): 4, (4, 5): 5, (4, 2): 17, (4, 6): 18}
_SENSORS = {
    mavlink.MAV_SYS_STATUS_SENSOR_3D_GYRO: "gyroscope",
    mavlink.MAV_SYS_STATUS_SENSOR_3D_ACCEL: "accelerometer",
    mavlink.MAV_SYS_STATUS_SENSOR_3D_MAG: "compass",
    mavlink.MAV_SYS_STATUS_SENSOR_ABSOLUTE_PRESSURE: "barometer",
    mavlink.MAV_SYS_STATUS_SENSOR_GPS: "GPS",
    mavlink.MAV_SYS_STATUS_SENSOR_BATTERY: "battery",
}


class ArmingChecks:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._texts = EventTexts()
        self._fetching = self._texts.fetch(link)
        self._asked_s = -math.inf
        self._failing_since_s: dict[int, float] = {}

    @property
    def failing(self) -> list[Event]:
        """The checks that bear on the mode that it is in, less those that are known to be only warnings."""
        link = self._link
        bit = _MODE_BITS.get((link.mode >> 16 & 0xFF, link.mode >> 24))
        return [
            event
            for event in link.events.failed_checks
            if event.modes & (-1 if bit is None else 1 << bit)
            and (event.id != _NO_STICKS or link.mode >> 16 & 0xFF not in _WITHOUT_STICKS)
            and (event.id != _NO_STATION or event.severity <= mavlink.MAV_SEVERITY_ERROR)
        ]

    def watch(self) -> None:
        """Call it at every tick of the wait. PX4 reports only changes, unless it is asked."""
        link = self._link
        if not link.passes_checks and link.now_s - self._asked_s >= ASK_EVERY_S:
            self._asked_s = link.now_s
            link.command(mavlink.MAV_CMD_RUN_PREARM_CHECKS)
        failing = [] if link.passes_checks else [event.id for event in self.failing]
        self._failing_since_s = {
            number: self._failing_since_s.get(number, link.now_s)
            for number in failing
            if number != _MISSION or link.position_valid  # PX4 accepts a mission only once it has a home
            if number not in _PERHAPS_WARNINGS or len(failing) == 1
        }

    def fetch_texts(self) -> None:
        """Take a tick's step towards having PX4's words for its checks."""
        if self._link.events.reports:
            next(self._fetching, None)

    def stop_fetching(self) -> None:
        """Give the link back to the telemetry. A later refusal fetches the texts afresh."""
        self._fetching.close()
        self._fetching = self._texts.fetch(self._link)

    @property
    def hopeless(self) -> bool:
        return any(
            number in _LASTING and self._link.now_s - since_s > _LASTING[number][0]
            for number, since_s in self._failing_since_s.items()
        )

    @property
    def unexplained(self) -> bool:
        """Whether nothing in the vehicle's set-up accounts for the wait."""
        return not any(event.id in _LASTING for event in self.failing)

    def reasons(self) -> list[str]:
        """What is known without asking."""
        return list(filter(None, map(self._describe, self.failing))) or self._unhealthy_sensors()

    def explain(self) -> Generator[None, None, str]:
        """Why it will not arm. Never arm afterwards: its pose as a ground station may pass a check."""
        link, failed_before = self._link, not self._link.passes_checks
        failing = self.failing  # some checks run only on a command to arm, so a new report may lack them
        if not failing:
            reports = link.events.reports
            yield from until(link, lambda: link.events.reports > reports, 2, self._ask_for_report)
            failing = self.failing
        if link.events.reports:
            yield from self._fetching
        named = [self._describe(event) for event in failing]
        if not named:
            denials = [event for event in link.events.others if "arm_denied" in self._texts.name(event)]
            named = [self._texts.text(event) for event in denials[-1:]]
        if not named or not all(named):
            yield from until(link, lambda: False, 4, self._pose_as_ground_station)
            texts = [
                text.partition(":")[2].strip() for text in link.texts if text.startswith("Preflight Fail")
            ]
            named += texts or [f"PX4's event {event.id}" for event in failing if not self._describe(event)]
        named = list(filter(None, named)) or self._unhealthy_sensors()
        if not named and not link.position_valid:
            named = ["no position estimate"]
        if not named and failed_before and link.passes_checks:
            named = [_LASTING[_NO_STATION][1]]
        return "; ".join(dict.fromkeys(named))

    def _describe(self, event: Event) -> str:
        return self._texts.text(event) or _LASTING.get(event.id, (0, ""))[1]

    def _unhealthy_sensors(self) -> list[str]:
        status = self._link.latest.get("SYS_STATUS")
        failing = (
            status.onboard_control_sensors_enabled & ~status.onboard_control_sensors_health if status else 0
        )
        return [f"{name} is unhealthy" for bit, name in _SENSORS.items() if failing & bit]

    def _ask_for_report(self) -> None:
        self._link.command(mavlink.MAV_CMD_RUN_PREARM_CHECKS)

    def _pose_as_ground_station(self) -> None:
        """PX4 sends its texts only to one."""
        self._link.send_heartbeat(mavlink.MAV_TYPE_GCS)
        self._ask_for_report()

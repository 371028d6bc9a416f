"""Arming, modes and failsafes. The mode that was asked for is kept apart from the one a failsafe imposes."""

from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot.status import TICK_S, Mode, Status

# The arming checks that can be made to fail: each one's SYS_STATUS bit and message.
CHECKS = {
    "accelerometer": (mavlink.MAV_SYS_STATUS_SENSOR_3D_ACCEL, "Accel 0 uncalibrated"),
    "battery": (mavlink.MAV_SYS_STATUS_SENSOR_BATTERY, "Battery unhealthy"),
    "compass": (mavlink.MAV_SYS_STATUS_SENSOR_3D_MAG, "Compass 0 uncalibrated"),
    "gps": (mavlink.MAV_SYS_STATUS_SENSOR_GPS, "Global position estimate required"),
}

# What each value of a parameter does. Values that would cut the motors land instead.
_LINK_LOSS = {1: Mode.LOITER, 2: Mode.RTL, 3: Mode.LAND, 5: Mode.LAND, 6: Mode.LAND}
_SETPOINT_LOSS = {3: Mode.RTL, 4: Mode.LAND, 5: Mode.LOITER, 6: Mode.LAND, 7: Mode.LAND}
_FENCE = {2: Mode.LOITER, 3: Mode.RTL, 4: Mode.LAND, 5: Mode.LAND}
_BATTERY = {2: {1: Mode.RTL, 2: Mode.LAND, 3: Mode.RTL}, 3: {1: Mode.RTL, 2: Mode.LAND, 3: Mode.LAND}}
_BATTERY_TEXTS = ("", "Low battery", "Critical battery", "Emergency battery level")
_SEVERITY = (Mode.POSCTL, Mode.LOITER, Mode.RTL, Mode.LAND)


class Commander:
    def __init__(self, status: Status) -> None:
        self.status = status
        self.asked = Mode.LOITER
        self._after_disarming = Mode.LOITER
        self._troubles: dict[str, Mode | None] = {}
        self._imposed: tuple[Mode, float] | None = None  # holds until the next mode change or disarm

    def objections(self) -> list[str]:
        """Why it cannot be armed now. PX4 gives some reasons no text: those are empty."""
        status = self.status
        found = []
        if status.time_s < status.boot_s:
            found.append("ekf2 missing data")
        if status.failed_check:
            found.append(CHECKS[status.failed_check][1])
        if status.position_lost:
            found.append(CHECKS["gps"][1])
        if status.battery_level >= 2:
            found.append("Low battery")
        if status.parameters["NAV_DLL_ACT"] and not status.has_station:
            found.append("No connection to the GCS")
        if status.outside_fence and status.parameters["GF_ACTION"]:
            found.append("Vehicle outside geofence")
        if self.asked in (Mode.RTL, Mode.LAND) or not self._can_run(self.asked):
            found.append("")
        return found

    def report_objections(self) -> bool:
        objections = self.objections()
        for text in filter(None, objections):
            self.status.say(mavlink.MAV_SEVERITY_WARNING, f"Preflight Fail: {text}")
        return bool(objections)

    def arm(self) -> bool:
        status = self.status
        if status.armed:
            return True
        if self.report_objections():
            status.say(mavlink.MAV_SEVERITY_CRITICAL, "Arming denied: Resolve system health failures first\t")
            return False
        status.armed, status.armed_at_s, status.home_enu_m = True, status.time_s, status.position_enu_m
        status.say(mavlink.MAV_SEVERITY_INFO, "Armed by external command\t")
        return True

    def disarm(self, reason: str, force: bool = False) -> bool:
        status = self.status
        if not status.landed and not force:
            status.say(mavlink.MAV_SEVERITY_CRITICAL, "Disarming denied: not landed\t")
            return False
        if status.armed:
            status.say(mavlink.MAV_SEVERITY_INFO, f"Disarmed by {reason}\t")
            status.armed, status.landed = False, True
            self.asked, self._imposed, self._troubles = self._after_disarming, None, {}
            self._choose_mode()
        return True

    def ask_for(self, mode: Mode) -> bool:
        """On the ground any mode is taken; armed, only one that can run."""
        if self.status.armed and not self._can_run(mode):
            return False
        self.asked, self._imposed = mode, None
        if mode not in (Mode.RTL, Mode.LAND):
            self._after_disarming = mode
        self._choose_mode()
        return True

    def update(self) -> None:
        status, parameters = self.status, self.status.parameters
        if not status.armed:
            return
        floor = min(status.battery_share, parameters["SIM_BAT_MIN_PCT"] / 100)
        power = max(status.thrust_axis_enu[2], 0.5) ** -1.5  # of a hover's: it tilts against the wind
        drained = power * TICK_S / max(parameters["SIM_BAT_DRAIN"], 1)
        status.battery_share = max(status.battery_share - drained, floor)
        if not status.battery_share and status.touching:
            self.disarm("an empty battery", force=True)
            return
        self._notice_troubles()
        self._choose_mode()
        if not status.landed:
            return
        if status.landed_at_s > status.armed_at_s:
            if 0 < parameters["COM_DISARM_LAND"] <= status.since(status.landed_at_s):
                self.disarm("landing")
        elif (
            0
            < parameters["COM_DISARM_PRFLT"]
            <= status.since(status.armed_at_s + parameters["COM_SPOOLUP_TIME"])
        ):
            self.disarm("auto preflight disarming")

    def _can_run(self, mode: Mode) -> bool:
        status = self.status
        if mode is Mode.LAND:
            return True
        if status.position_lost:
            return False
        if mode is Mode.OFFBOARD:
            return status.has_setpoints
        return status.has_pilot or mode is not Mode.POSCTL

    def _notice_troubles(self) -> None:
        """A trouble acts once, when it begins, so that a pilot can overrule it."""
        status, parameters = self.status, self.status.parameters
        troubles: dict[str, Mode | None] = {}
        if level := status.battery_level:
            troubles[_BATTERY_TEXTS[level]] = _BATTERY.get(level, {}).get(int(parameters["COM_LOW_BAT_ACT"]))
        if status.outside_fence and parameters["GF_ACTION"]:
            troubles["Geofence: approaching or outside geofence"] = _FENCE.get(int(parameters["GF_ACTION"]))
        if parameters["NAV_DLL_ACT"] and not status.has_station:
            troubles["Connection to ground station lost"] = _LINK_LOSS.get(int(parameters["NAV_DLL_ACT"]))
        for text, action in troubles.items():
            if text in self._troubles:
                continue
            status.say(mavlink.MAV_SEVERITY_CRITICAL, f"{text}\t")
            if action:
                earlier, since_s = self._imposed or (action, status.time_s)
                self._imposed = max(action, earlier, key=_SEVERITY.index), since_s
        self._troubles = troubles

    def _choose_mode(self) -> None:
        status, parameters = self.status, self.status.parameters
        actions = []
        if status.armed and self._imposed:
            action, since_s = self._imposed
            waiting = status.since(since_s) < parameters["COM_FAIL_ACT_T"]
            already_there = self.asked in (Mode.RTL, Mode.LAND)
            if not already_there or _SEVERITY.index(action) > _SEVERITY.index(self.asked):
                actions.append(Mode.LOITER if waiting and not already_there else action)
        if status.armed and status.position_lost:
            actions.append(Mode.LAND)
        elif status.armed and self.asked is Mode.OFFBOARD and not status.has_setpoints:
            without_pilot = _LINK_LOSS.get(int(parameters["NAV_RCL_ACT"]), Mode.RTL)
            fallback = Mode.POSCTL if status.has_pilot else without_pilot
            actions.append(_SETPOINT_LOSS.get(int(parameters["COM_OBL_RC_ACT"]), fallback))
        if actions and not status.failsafe:
            status.say(mavlink.MAV_SEVERITY_WARNING, "Failsafe activated\t")
        status.failsafe = bool(actions)
        status.mode = max(actions, key=_SEVERITY.index) if actions else self.asked

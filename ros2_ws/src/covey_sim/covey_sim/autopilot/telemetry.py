"""The messages that a vehicle streams, and when each is due."""

import math
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot.commander import CHECKS, Commander
from covey_sim.autopilot.control import Vector
from covey_sim.autopilot.status import TICK_S, Mode

Geodetic = Callable[[Vector], tuple[int, int, int]]
"""From the world's frame to latitude and longitude in 1e-7 degrees, and height above sea level in mm."""

OFF = -1
# PX4 streams these too. Setting their rate is accepted, so that clients can quieten either autopilot alike.
_NEVER_SENT = frozenset(
    (
        2,
        4,
        8,
        29,
        31,
        36,
        42,
        65,
        74,
        83,
        85,
        87,
        105,
        111,
        132,
        141,
        241,
        290,
        291,
        380,
        436,
        12901,
        12904,
    )
)
_SENSORS = (
    mavlink.MAV_SYS_STATUS_SENSOR_3D_GYRO
    | mavlink.MAV_SYS_STATUS_SENSOR_ABSOLUTE_PRESSURE
    | mavlink.MAV_SYS_STATUS_SENSOR_XY_POSITION_CONTROL
    | sum(bit for bit, _ in CHECKS.values())
)
_ESTIMATOR_GOOD = 831
_ESTIMATOR_BLIND = (
    mavlink.ESTIMATOR_ATTITUDE
    | mavlink.ESTIMATOR_VELOCITY_VERT
    | mavlink.ESTIMATOR_POS_VERT_ABS
    | mavlink.ESTIMATOR_CONST_POS_MODE
)
_BASE_MODE = {Mode.OFFBOARD: 17, Mode.POSCTL: 81, Mode.LOITER: 29, Mode.RTL: 29, Mode.LAND: 29}
_UNKNOWN = 65535
_TEXT_BYTES, _TEXT_LIFE_S = 50, 5.0


class Telemetry:
    def __init__(self, commander: Commander, geodetic: Geodetic, send: Callable[[Any], None]) -> None:
        self._commander, self._status = commander, commander.status
        self._geodetic, self._send = geodetic, send
        self._streams: dict[int, tuple[Callable[[], Any], int]] = {  # each one's default interval, in µs
            mavlink.MAVLINK_MSG_ID_HEARTBEAT: (self._heartbeat, 1_000_000),
            mavlink.MAVLINK_MSG_ID_GPS_GLOBAL_ORIGIN: (self._origin, OFF),
            mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION: (self._version, OFF),
            mavlink.MAVLINK_MSG_ID_SYS_STATUS: (self._system, 200_000),
            mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: (self._landed_state, 200_000),
            mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS: (self._estimator, 1_000_000),
            mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: (self._gps, 1_000_000),
            mavlink.MAVLINK_MSG_ID_HOME_POSITION: (self._home, 2_000_000),
            mavlink.MAVLINK_MSG_ID_BATTERY_STATUS: (self._battery, 2_000_000),
            mavlink.MAVLINK_MSG_ID_ATTITUDE: (self._attitude, 100_000),
            mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: (self._global_position, 100_000),
            mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED: (self._local_position, 100_000),
            mavlink.MAVLINK_MSG_ID_ODOMETRY: (self._odometry, 100_000),
        }
        self.intervals_us = {message_id: default for message_id, (_, default) in self._streams.items()}
        self._due_s = {message_id: 0.0 for message_id, us in self.intervals_us.items() if us != OFF}
        self._texts_sent = 0
        self._last_fix_ned_m = (0.0, 0.0, 0.0)
        self.request(mavlink.MAVLINK_MSG_ID_GPS_GLOBAL_ORIGIN)

    def set_interval(self, message_id: int, interval_us: int) -> bool:
        """0 restores the default, and a negative interval stops the stream."""
        if message_id == mavlink.MAVLINK_MSG_ID_HEARTBEAT or message_id not in self._streams:
            return message_id in _NEVER_SENT
        self.intervals_us[message_id] = max(interval_us, OFF) or self._streams[message_id][1]
        self._due_s[message_id] = 0.0
        if self.intervals_us[message_id] == OFF:
            del self._due_s[message_id]
        return True

    def request(self, message_id: int) -> bool:
        message = self._streams[message_id][0]() if message_id in self._streams else None
        if message is not None:
            self._send(message)
        return message is not None

    def stream(self) -> None:
        status = self._status
        for message_id, due_s in self._due_s.items():
            if due_s <= status.time_s:
                self._due_s[message_id] = status.time_s + self.intervals_us[message_id] / 1e6 - TICK_S / 2
                self.request(message_id)
        while status.texts and status.has_station:  # PX4 keeps its texts for a ground station
            said_s, severity, text = status.texts.popleft()
            if status.since(said_s) < _TEXT_LIFE_S:
                self._send_text(severity, text.encode())

    def _send_text(self, severity: int, text: bytes) -> None:
        for chunk, start in enumerate(range(0, len(text), _TEXT_BYTES)):
            part = text[start : start + _TEXT_BYTES]
            self._send(mavlink.MAVLink_statustext_message(severity, part, self._texts_sent % 65536, chunk))
        self._texts_sent += 1

    @property
    def _time_ms(self) -> int:
        return round(self._status.time_s * 1000)

    @property
    def _heading_rad(self) -> float:
        return math.remainder(math.pi / 2 - self._status.yaw_enu_rad, math.tau)

    def _local_ned_m(self, enu_m: Vector) -> Vector:
        origin = self._status.origin_enu_m
        return enu_m[1] - origin[1], enu_m[0] - origin[0], origin[2] - enu_m[2]

    def _heartbeat(self) -> Any:
        status = self._status
        if status.armed:
            state = mavlink.MAV_STATE_CRITICAL if status.failsafe else mavlink.MAV_STATE_ACTIVE
        else:
            state = mavlink.MAV_STATE_UNINIT if self._commander.objections() else mavlink.MAV_STATE_STANDBY
        base_mode = _BASE_MODE[status.mode] | mavlink.MAV_MODE_FLAG_SAFETY_ARMED * status.armed
        # The autopilot field names the dialect of modes and parameters.
        return mavlink.MAVLink_heartbeat_message(
            mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, base_mode, status.mode, state, 3
        )

    def _system(self) -> Any:
        status = self._status
        health = _SENSORS
        if status.failed_check:
            health &= ~CHECKS[status.failed_check][0]
        if status.position_lost:
            health &= ~(mavlink.MAV_SYS_STATUS_SENSOR_GPS | mavlink.MAV_SYS_STATUS_SENSOR_XY_POSITION_CONTROL)
        if status.battery_level >= 2:
            health &= ~mavlink.MAV_SYS_STATUS_SENSOR_BATTERY
        if not self._commander.objections() or (status.armed and not status.failsafe):
            health |= mavlink.MAV_SYS_STATUS_PREARM_CHECK
        millivolts, percent = self._charge()
        return mavlink.MAVLink_sys_status_message(
            _SENSORS, _SENSORS, health, 0, millivolts, -1, percent, 0, 0, 0, 0, 0, 0
        )

    def _charge(self) -> tuple[int, int]:
        return round(14400 + 1800 * self._status.battery_share), round(100 * self._status.battery_share)

    def _battery(self) -> Any:
        millivolts, percent = self._charge()
        return mavlink.MAVLink_battery_status_message(
            0,
            mavlink.MAV_BATTERY_FUNCTION_ALL,
            mavlink.MAV_BATTERY_TYPE_LIPO,
            32767,
            [millivolts] + [_UNKNOWN] * 9,
            -1,
            -1,
            -1,
            percent,
            charge_state=mavlink.MAV_BATTERY_CHARGE_STATE_OK + self._status.battery_level,
        )

    def _landed_state(self) -> Any:
        flying = mavlink.MAV_LANDED_STATE_LANDING if self._status.landing else mavlink.MAV_LANDED_STATE_IN_AIR
        state = mavlink.MAV_LANDED_STATE_ON_GROUND if self._status.landed else flying
        return mavlink.MAVLink_extended_sys_state_message(0, state)

    def _estimator(self) -> Any:
        flags = _ESTIMATOR_BLIND if self._status.position_lost else _ESTIMATOR_GOOD
        return mavlink.MAVLink_estimator_status_message(self._time_ms * 1000, flags, 0, 0, 0, 0, 0, 0, 0, 0)

    def _gps(self) -> Any:
        status = self._status
        blind = status.position_lost or status.fix_lost_at_s <= status.time_s or status.failed_check == "gps"
        place = (0, 0, 0) if blind else self._geodetic(status.position_enu_m)
        fix, satellites = (mavlink.GPS_FIX_TYPE_NO_FIX, 0) if blind else (mavlink.GPS_FIX_TYPE_3D_FIX, 10)
        return mavlink.MAVLink_gps_raw_int_message(
            self._time_ms * 1000,
            fix,
            *place,
            _UNKNOWN,
            _UNKNOWN,
            _UNKNOWN,
            _UNKNOWN,
            satellites,
            h_acc=round(1000 * status.accuracy_m),
        )

    def _origin(self) -> Any:
        return mavlink.MAVLink_gps_global_origin_message(*self._geodetic(self._status.origin_enu_m))

    def _home(self) -> Any:
        home = self._status.home_enu_m
        return mavlink.MAVLink_home_position_message(
            *self._geodetic(home), *self._local_ned_m(home), [1, 0, 0, 0], 0, 0, 0, self._time_ms * 1000
        )

    def _version(self) -> Any:
        capabilities = (
            mavlink.MAV_PROTOCOL_CAPABILITY_PARAM_ENCODE_BYTEWISE
            | mavlink.MAV_PROTOCOL_CAPABILITY_MISSION_INT
            | mavlink.MAV_PROTOCOL_CAPABILITY_MISSION_FENCE
            | mavlink.MAV_PROTOCOL_CAPABILITY_SET_POSITION_TARGET_LOCAL_NED
            | mavlink.MAV_PROTOCOL_CAPABILITY_MAVLINK2
        )
        name = list(b"embedded")
        return mavlink.MAVLink_autopilot_version_message(capabilities, 0, 0, 0, 0, name, name, name, 0, 0, 0)

    def _attitude(self) -> Any:
        (east, north, up), yaw = self._status.thrust_axis_enu, self._status.yaw_enu_rad
        forward = east * math.cos(yaw) + north * math.sin(yaw)
        right = east * math.sin(yaw) - north * math.cos(yaw)
        roll, pitch = math.atan2(right, math.hypot(forward, up)), -math.atan2(forward, up)
        return mavlink.MAVLink_attitude_message(self._time_ms, roll, pitch, self._heading_rad, 0, 0, 0)

    def _local_position(self) -> Any:
        status = self._status
        east, north, up = status.velocity_enu_m_s
        position = self._local_ned_m(status.position_enu_m)
        if status.position_lost:  # PX4 goes on sending it, and only the estimator's flags tell
            position, east, north = (*self._last_fix_ned_m[:2], position[2]), 0, 0
        self._last_fix_ned_m = position
        return mavlink.MAVLink_local_position_ned_message(self._time_ms, *position, north, east, -up)

    def _odometry(self) -> Any:
        """Clients want it for its count of resets. The attitude and the covariances are left unknown."""
        status, unknown = self._status, [math.nan] * 21
        east, north, up = status.velocity_enu_m_s
        return mavlink.MAVLink_odometry_message(
            *(self._time_ms * 1000, mavlink.MAV_FRAME_LOCAL_NED, mavlink.MAV_FRAME_LOCAL_NED),
            *(*self._local_ned_m(status.position_enu_m), unknown[:4], north, east, -up),
            *(*unknown[:3], unknown, unknown, status.resets % 256),
        )

    def _global_position(self) -> Any:
        status = self._status
        if status.position_lost:
            return None
        east, north, up = (round(100 * speed) for speed in status.velocity_enu_m_s)
        above_home_mm = round(1000 * (status.position_enu_m[2] - status.home_enu_m[2]))
        heading = round(100 * math.degrees(self._heading_rad)) % 36000
        return mavlink.MAVLink_global_position_int_message(
            self._time_ms, *self._geodetic(status.position_enu_m), above_home_mm, north, east, -up, heading
        )

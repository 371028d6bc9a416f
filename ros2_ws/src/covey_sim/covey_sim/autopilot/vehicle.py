"""One vehicle's autopilot as a MAVLink system: what it does with each message that it hears."""

import math
from collections.abc import Callable
from typing import Any

import pymap3d
from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot import parameters
from covey_sim.autopilot.commander import Commander
from covey_sim.autopilot.control import Setpoint, Vector
from covey_sim.autopilot.fence import Geofence
from covey_sim.autopilot.navigator import Navigator
from covey_sim.autopilot.status import DEAD_RECKONING_S, Mode, Status
from covey_sim.autopilot.telemetry import OFF, Telemetry
from covey_sim.worlds.world import Origin

_COMPONENT = mavlink.MAV_COMP_ID_AUTOPILOT1
_FORCE = 21196
_WRONG_TYPE = 7  # a MAV_PARAM_ERROR that pymavlink has no name for yet
_MODES = {(mode >> 16 & 255, mode >> 24): mode for mode in Mode}
_ACCEPTED, _REJECTED = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_TEMPORARILY_REJECTED
_MISSION_MESSAGES = ("COUNT", "ITEM_INT", "REQUEST_LIST", "REQUEST_INT", "CLEAR_ALL")


def _whole(value: float) -> int:
    return round(min(max(value, -(2**31)), 2**31 - 1)) if math.isfinite(value) else 0


class Vehicle:
    def __init__(self, system: int, status: Status, origin: Origin, retune: Callable[[], None]) -> None:
        self.status = status
        self.commander = Commander(status)
        self.navigator = Navigator(status)
        self._retune = retune
        self._output: list[bytes] = []
        self._link = mavlink.MAVLink(None, system, _COMPONENT)
        self._link.robust_parsing = True

        self._site, self._start_enu_m = origin, status.origin_enu_m
        self._anchor = pymap3d.enu2geodetic(*status.origin_enu_m, *origin)[:2]
        latitude = self._anchor[0]
        self._metres_per_degree = (
            math.radians(pymap3d.rcurve.meridian(latitude) + origin[2]),
            math.radians(pymap3d.rcurve.transverse(latitude) + origin[2]) * math.cos(math.radians(latitude)),
        )
        self._fence = Geofence(status, origin, self._send)
        self._telemetry = Telemetry(self.commander, self._geodetic, self._send)
        self._handlers: dict[str, Callable[[Any], None]] = {
            "HEARTBEAT": self._on_heartbeat,
            "SET_POSITION_TARGET_LOCAL_NED": self._on_setpoint,
            "COMMAND_LONG": self._on_command,
            "COMMAND_INT": self._on_command,
            "TIMESYNC": self._on_timesync,
            "SET_MODE": self._on_set_mode,
            "PARAM_SET": self._on_parameter_set,
            "PARAM_REQUEST_READ": self._on_parameter_read,
            "PARAM_REQUEST_LIST": self._on_parameter_list,
        } | {f"MISSION_{name}": self._fence.handle for name in _MISSION_MESSAGES}

    def receive(self, data: bytes) -> None:
        for message in self._link.parse_buffer(data) or ():
            handler = self._handlers.get(message.get_type())
            if (
                handler
                and getattr(message, "target_system", 0) in (0, self._link.srcSystem)
                and getattr(message, "target_component", 0) in (0, _COMPONENT)
            ):
                handler(message)

    def tick(self, time_s: float, state: list[float], touching: bool) -> bytes:
        """Take the new estimate; returns all that it has to say since the last tick."""
        status = self.status
        status.time_s, status.touching = time_s, touching
        status.position_enu_m = state[0], state[1], state[2]
        status.velocity_enu_m_s = state[3], state[4], state[5]
        status.thrust_axis_enu = state[6], state[7], state[8]
        status.yaw_enu_rad = state[9]
        status.position_lost |= status.since(status.fix_lost_at_s) >= DEAD_RECKONING_S
        self._fence.update()
        self.commander.update()
        self._telemetry.stream()
        output, self._output = self._output, []
        return b"".join(output)

    def _send(self, message: Any) -> None:
        self._output.append(message.pack(self._link))
        self._link.seq = (self._link.seq + 1) % 256

    def _geodetic(self, enu_m: Vector) -> tuple[int, int, int]:
        """Linear about where it started, since this runs every tick."""
        start = self._start_enu_m
        latitude = self._anchor[0] + (enu_m[1] - start[1]) / self._metres_per_degree[0]
        longitude = math.remainder(self._anchor[1] + (enu_m[0] - start[0]) / self._metres_per_degree[1], 360)
        return round(latitude * 1e7), round(longitude * 1e7), round((self._site[2] + enu_m[2]) * 1000)

    def _on_heartbeat(self, message: Any) -> None:
        if message.type == mavlink.MAV_TYPE_GCS:
            self.status.station_at_s = self.status.time_s

    def _on_timesync(self, message: Any) -> None:
        if not message.tc1:
            self._send(mavlink.MAVLink_timesync_message(round(self.status.time_s * 1e9), message.ts1))

    def _on_setpoint(self, m: Any) -> None:
        status = self.status
        if m.coordinate_frame != mavlink.MAV_FRAME_LOCAL_NED:
            text = f"SET_POSITION_TARGET_LOCAL_NED coordinate frame {m.coordinate_frame} unsupported\t"
            status.say(mavlink.MAV_SEVERITY_CRITICAL, text)
            return
        in_mask_order = (m.x, m.y, m.z, m.vx, m.vy, m.vz, m.afx, m.afy, m.afz, math.nan, m.yaw)
        ned = [
            math.nan if m.type_mask >> bit & 1 or math.isinf(value) else value
            for bit, value in enumerate(in_mask_order)
        ]
        given = [not all(map(math.isnan, ned[axis:9:3])) for axis in range(3)]
        if not any(given):
            status.say(mavlink.MAV_SEVERITY_CRITICAL, "SET_POSITION_TARGET_LOCAL_NED invalid\t")
            return
        if not all(given):  # PX4 stops and waits
            ned[:9] = [math.nan] * 3 + [0.0] * 3 + [math.nan] * 3
        east, north, up = status.origin_enu_m
        status.offboard_at_s = status.time_s
        status.offboard = Setpoint(
            (east + ned[1], north + ned[0], up - ned[2]),
            (ned[4], ned[3], -ned[5]),
            (ned[7], ned[6], -ned[8]),
            math.pi / 2 - ned[10],
        )

    def _on_set_mode(self, message: Any) -> None:
        if mode := _MODES.get((message.custom_mode >> 16 & 255, message.custom_mode >> 24)):
            self.commander.ask_for(mode)

    def _on_command(self, message: Any) -> None:
        client = (message.get_srcSystem(), message.get_srcComponent())
        if message.command == mavlink.MAV_CMD_DO_SET_MODE:  # one ack for hearing it, one for the decision
            self._send(mavlink.MAVLink_command_ack_message(message.command, _ACCEPTED, 0, 0, *client))
        result = self._execute(
            message.command, *map(_whole, (message.param1, message.param2, message.param3))
        )
        self._send(mavlink.MAVLink_command_ack_message(message.command, result, 0, 0, *client))

    def _execute(self, command: int, first: int, second: int, third: int) -> int:
        commander, telemetry, failure = self.commander, self._telemetry, _REJECTED
        match command:
            case mavlink.MAV_CMD_COMPONENT_ARM_DISARM if first == 1:
                done = commander.arm()
            case mavlink.MAV_CMD_COMPONENT_ARM_DISARM if first == 0:
                done = commander.disarm("external command", force=second == _FORCE)
            case mavlink.MAV_CMD_RUN_PREARM_CHECKS:
                commander.report_objections()
                done = True
            case mavlink.MAV_CMD_DO_SET_MODE:
                mode = _MODES.get((second, third))
                done = mode is not None and commander.ask_for(mode)
            case mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH:
                done = commander.ask_for(Mode.RTL)
            case mavlink.MAV_CMD_NAV_LAND:
                done = commander.ask_for(Mode.LAND)
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
                done, failure = telemetry.set_interval(first, second), mavlink.MAV_RESULT_FAILED
            case mavlink.MAV_CMD_GET_MESSAGE_INTERVAL if 0 <= first < 65536:
                self._send(
                    mavlink.MAVLink_message_interval_message(first, telemetry.intervals_us.get(first, OFF))
                )
                done = True
            case mavlink.MAV_CMD_REQUEST_MESSAGE:
                done, failure = telemetry.request(first), mavlink.MAV_RESULT_DENIED
            case _:
                return mavlink.MAV_RESULT_UNSUPPORTED
        return _ACCEPTED if done else failure

    def _on_parameter_list(self, _: Any) -> None:
        for name in parameters.NAMES:
            self._send_parameter(name)

    def _on_parameter_read(self, message: Any) -> None:
        by_index = 0 <= message.param_index < len(parameters.NAMES)
        name = parameters.NAMES[message.param_index] if by_index else message.param_id
        if name in parameters.DEFAULTS:
            self._send_parameter(name)
        else:
            self._refuse_parameter(message, mavlink.MAV_PARAM_ERROR_DOES_NOT_EXIST)

    def _on_parameter_set(self, message: Any) -> None:
        name = message.param_id
        if name not in parameters.DEFAULTS:
            self._refuse_parameter(message, mavlink.MAV_PARAM_ERROR_DOES_NOT_EXIST)
        elif message.param_type != self._parameter_type(name):
            self._refuse_parameter(message, _WRONG_TYPE)
        elif not math.isfinite(value := parameters.from_wire(name, message.param_value)):
            self._refuse_parameter(message, mavlink.MAV_PARAM_ERROR_VALUE_OUT_OF_RANGE)
        else:
            changed = value != self.status.parameters[name]
            self.status.parameters[name] = value
            self._retune()
            for _ in range(1 + changed):  # the answer, then the news of a change
                self._send_parameter(name)

    @staticmethod
    def _parameter_type(name: str) -> int:
        return mavlink.MAV_PARAM_TYPE_INT32 if parameters.is_integer(name) else mavlink.MAV_PARAM_TYPE_REAL32

    def _send_parameter(self, name: str) -> None:
        names, value = parameters.NAMES, parameters.to_wire(name, self.status.parameters[name])
        self._send(
            mavlink.MAVLink_param_value_message(
                name.encode(), value, self._parameter_type(name), len(names), names.index(name)
            )
        )

    def _refuse_parameter(self, message: Any, error: int) -> None:
        client = (message.get_srcSystem(), message.get_srcComponent())
        self._send(mavlink.MAVLink_param_error_message(*client, message.param_id.encode(), 0, error))

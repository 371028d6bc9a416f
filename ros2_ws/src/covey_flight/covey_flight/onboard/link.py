"""The MAVLink conversation with one autopilot: bytes in, bytes out, and the latest of what it has said."""

import math
import struct
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard.messages import Vector
from covey_flight.onboard.px4 import events
from covey_flight.onboard.roster import Roster

OFFBOARD = 6 << 16
AUTO_LAND = 4 << 16 | 6 << 24
SYSTEM, COMPONENT = 245, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_POSITION_VELOCITY_AND_YAW = 0x9C0
_REPEAT_WITHIN_S = 3.0  # the same command after longer than this is a new one


class Link:
    """It believes telemetry alone: an acknowledgement changes nothing here."""

    def __init__(self, log: Callable[[float, bytes], None] = lambda time_s, packet: None) -> None:
        self.mav = mavlink.MAVLink(self, SYSTEM, COMPONENT)
        self.mav.robust_parsing = True
        self.system = 0  # the autopilot's, once the roster has chosen one
        self.roster = Roster()
        self.now_s = 0.0
        self.latest: dict[str, Any] = {}
        self.heard_s: dict[str, float] = {}
        self.last_heard_s = -math.inf
        self.parameters: dict[str, float] = {}
        self.unknown_parameters: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.heard_ids: set[int] = set()
        self.fix_types: set[int] = set()  # all that its receivers have reported
        self.intervals_us: dict[int, int] = {}
        self.events = events.Events()
        self.file_replies: deque[bytes] = deque(maxlen=32)
        self.time_replies: deque[tuple[int, int]] = deque(
            maxlen=256
        )  # to anyone on the link: asked, and heard
        self.texts: deque[str] = deque(maxlen=20)
        self._log = log
        self._unanswered: dict[int, tuple[tuple[float, ...], int, float]] = {}  # values, confirmation, time
        self._outgoing: list[bytes] = []

    def expect(self, system: int | None) -> None:
        """Talk to this system and no other. With None, the link must have exactly one autopilot."""
        self.roster.expected = system

    def write(self, packet: bytes) -> None:
        self._log(self.now_s, packet)
        self._outgoing.append(packet)

    def drain(self) -> list[bytes]:
        """The packets to send."""
        packets, self._outgoing = self._outgoing, []
        return packets

    def receive(self, now_s: float, data: bytes) -> None:
        self.now_s = now_s
        for message in self.mav.parse_buffer(data) or ():
            kind = message.get_type()
            if kind == "BAD_DATA":
                continue
            packet = message.get_msgbuf()
            self._log(now_s, packet)
            self.roster.hear(now_s, message)
            if not self.system and kind == "HEARTBEAT":
                chosen = self.roster.choice(now_s)
                self.system = (
                    chosen if (message.get_srcSystem(), message.get_srcComponent()) == (chosen, 1) else 0
                )
            if not self.system:
                continue
            if kind in events.MESSAGE_TYPES:
                self.events.hear(bytes(packet), self.system)
            elif kind.startswith("UNKNOWN_"):  # pymavlink reads no header of a message that it does not know
                if packet[5:7] == bytes([self.system, 1]):
                    self.heard_ids.add(int(kind.removeprefix("UNKNOWN_")))
            elif message.get_srcSystem() == self.system and message.get_srcComponent() == 1:
                self._take(kind, message)

    def _take(self, kind: str, message: Any) -> None:
        self.last_heard_s = self.now_s
        if kind == "TIMESYNC":
            if message.tc1:  # if not, it is the autopilot's own request
                self.time_replies.append((message.ts1, message.tc1))
            return
        self.latest[kind], self.heard_s[kind] = message, self.now_s
        self.counts[kind] += 1
        self.heard_ids.add(message.get_msgId())
        if kind == "PARAM_VALUE":
            whole = message.param_type == mavlink.MAV_PARAM_TYPE_INT32
            value = message.param_value
            self.parameters[message.param_id] = _recast(value, "<f", "<i") if whole else value
        elif kind == "PARAM_ERROR" and message.error == mavlink.MAV_PARAM_ERROR_DOES_NOT_EXIST:
            self.unknown_parameters.add(message.param_id)
        elif kind in ("GPS_RAW_INT", "GPS2_RAW"):
            self.fix_types.add(message.fix_type)
        elif kind == "MESSAGE_INTERVAL":
            self.intervals_us[message.message_id] = message.interval_us
        elif kind == "COMMAND_ACK" and message.target_system in (0, SYSTEM):
            self._unanswered.pop(message.command, None)
        elif kind == "FILE_TRANSFER_PROTOCOL" and message.target_system == SYSTEM:
            self.file_replies.append(bytes(message.payload))
        elif kind == "STATUSTEXT":
            if message.chunk_seq and self.texts:
                self.texts[-1] += message.text
            else:
                self.texts.append(message.text)

    def age_s(self, kind: str) -> float:
        return self.now_s - self.heard_s.get(kind, -math.inf)

    @property
    def mode(self) -> int:
        return self.latest["HEARTBEAT"].custom_mode

    @property
    def armed(self) -> bool:
        return bool(self.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def in_failsafe(self) -> bool:
        return self.latest["HEARTBEAT"].system_status == mavlink.MAV_STATE_CRITICAL

    @property
    def on_ground(self) -> bool:
        state = self.latest.get("EXTENDED_SYS_STATE")
        return state is not None and state.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND

    @property
    def passes_checks(self) -> bool:
        status = self.latest.get("SYS_STATUS")
        return bool(status and status.onboard_control_sensors_health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    @property
    def battery(self) -> float:
        """The share that is left, or NaN if the autopilot does not know."""
        status = self.latest.get("SYS_STATUS")
        return status.battery_remaining / 100 if status and status.battery_remaining >= 0 else math.nan

    @property
    def position_valid(self) -> bool:
        """PX4 goes on sending a local position after its estimator has given up."""
        estimator = self.latest.get("ESTIMATOR_STATUS")
        return (
            bool(estimator and estimator.flags & mavlink.ESTIMATOR_POS_HORIZ_ABS)
            and "LOCAL_POSITION_NED" in self.latest
            and math.isfinite(sum(self.position_ned_m) + sum(self.velocity_ned_m_s))
        )

    @property
    def height_valid(self) -> bool:
        """A barometer keeps it so when the position is lost."""
        estimator = self.latest.get("ESTIMATOR_STATUS")
        return bool(estimator and estimator.flags & mavlink.ESTIMATOR_POS_VERT_ABS)

    @property
    def position_ned_m(self) -> Vector:
        local = self.latest["LOCAL_POSITION_NED"]
        return local.x, local.y, local.z

    @property
    def velocity_ned_m_s(self) -> Vector:
        local = self.latest["LOCAL_POSITION_NED"]
        return local.vx, local.vy, local.vz

    @property
    def autopilot_time_s(self) -> float:
        return self.latest["LOCAL_POSITION_NED"].time_boot_ms / 1000

    def send_heartbeat(self, kind: int = mavlink.MAV_TYPE_ONBOARD_CONTROLLER) -> None:
        self.mav.heartbeat_send(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE)

    def send_setpoint(self, position_ned_m: Vector, velocity_ned_m_s: Vector, yaw_ned_rad: float) -> None:
        self.mav.set_position_target_local_ned_send(
            0,
            self.system,
            1,
            mavlink.MAV_FRAME_LOCAL_NED,
            _POSITION_VELOCITY_AND_YAW,
            *position_ned_m,
            *velocity_ned_m_s,
            *(0, 0, 0),
            yaw_ned_rad,
            0,
        )

    def command(self, command: int, *values: float, confirmation: int | None = None) -> None:
        """`confirmation` counts the repeats of a command that has had no answer."""
        if confirmation is None:
            last_values, repeats, sent_s = self._unanswered.get(command, ((), 0, -math.inf))
            repeated = values == last_values and self.now_s - sent_s < _REPEAT_WITHIN_S
            confirmation = min(repeats + 1, 255) if repeated else 0
            self._unanswered[command] = values, confirmation, self.now_s
        self.mav.command_long_send(self.system, 1, command, confirmation, *values, *[0] * (7 - len(values)))

    def ask_mode(self, mode: int) -> None:
        custom = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
        self.command(mavlink.MAV_CMD_DO_SET_MODE, custom, mode >> 16 & 0xFF, mode >> 24)

    def ask_arming(self, armed: bool) -> None:
        self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, armed)

    def ask_for(self, kind: str) -> None:
        """Ask for one message of that kind."""
        self.command(mavlink.MAV_CMD_REQUEST_MESSAGE, getattr(mavlink, f"MAVLINK_MSG_ID_{kind}"))

    def ask_parameter(self, name: str) -> None:
        self.mav.param_request_read_send(self.system, 1, name.encode(), -1)

    def set_parameter(self, name: str, value: float) -> None:
        """An `int` is sent as PX4 wants one: its bytes in the float field."""
        if isinstance(value, int):
            value, kind = _recast(value, "<i", "<f"), mavlink.MAV_PARAM_TYPE_INT32
        else:
            kind = mavlink.MAV_PARAM_TYPE_REAL32
        self.mav.param_set_send(self.system, 1, name.encode(), value, kind)


def _recast(value: float, given: str, wanted: str) -> float:
    return struct.unpack(wanted, struct.pack(given, value))[0]

"""A scripted autopilot on the ground, with the parts of PX4's MAVLink that the embedded autopilot lacks."""

import json
import lzma
import random
import struct
from collections import deque
from functools import cache

from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard import ftp
from covey_flight.onboard.link import Link
from covey_flight.onboard.preflight import Preflight
from covey_flight.onboard.px4 import events
from covey_sim.swarm import FlyOptions, describe

ENDPOINT = "udpin:127.0.0.1:14540"  # never opened
LOITER = 4 << 16 | 3 << 24
EVERY_MODE = 0xFFFFFFFF
UNLIMITED = -1
# A telemetry port's streams, by message id, in Hz.
DEFAULT_HZ = {1: 1, 24: 5, 30: 15, 31: 10, 32: 1, 33: 5, 74: 4, 105: 20, 230: 0.5, 245: 1}
_BYTES = {1: 55, 24: 64, 30: 40, 31: 60, 32: 40, 33: 40, 74: 32, 105: 75, 230: 54, 245: 14, 331: 245}


def event_packet(name, arguments=b"", system=1, time_ms=0):
    level = 0x66 if name in ("check_modes_mission", "check_rc_dl_no_dllink") else 0x33  # as a stock PX4's
    payload = events.PAYLOAD.pack(events.event_id(name), time_ms, 0, 0, 0, level, arguments).rstrip(b"\0")
    body = bytes([len(payload), 0, 0, 0, system, 1, 0x9A, 1, 0]) + payload
    return b"\xfd" + body + struct.pack("<H", mavlink.x25crc(body + bytes([events.CRC_EXTRA])).crc)


def metadata(**entries):
    """The file that explains events, padded so that it takes several reads."""
    listed = {str(events.event_id(name) & 0xFFFFFF): {"name": name} | each for name, each in entries.items()}
    content = {"components": {"1": {"event_groups": {"arming_check": {"events": listed}}}}}
    return lzma.compress(json.dumps(content | {"padding": random.Random(0).randbytes(2000).hex()}).encode())


class MockPx4:
    def __init__(self, system=1, bytes_per_s=100_000, version=0x011000FF, boot_s=0.0, **parameters):
        self.mav = mavlink.MAVLink(None, system, 1)
        self.bytes_per_s, self.version, self.boot_s = bytes_per_s, version, boot_s
        self.parameters = {"COM_OF_LOSS_T": 1.0, "MPC_LAND_SPEED": 0.7, "COM_OBL_RC_ACT": 0}
        self.parameters |= {"COM_LOW_BAT_ACT": 0, "COM_RC_OVERRIDE": 3} | parameters
        self.intervals_us = {stream: round(1e6 / hz) for stream, hz in DEFAULT_HZ.items()}
        self.failing = {}  # each check's name, and its arguments
        self.events_file = None
        self.flags, self.estimator_m, self.receiver, self.armed = 831, 0.1, (6, 14), False
        self.clock_rate, self.has_truth = 1.0, False
        self.heard, self.time_s = [], 0.0
        self._due_s, self._output = {}, []

    def tick(self, data):
        self.time_s += 0.1 * self.clock_rate
        for message in self.mav.parse_buffer(data) or ():
            self.heard.append(message)
            if getattr(message, "target_system", None) == self.mav.srcSystem:
                getattr(self, f"_on_{message.get_type().lower()}", lambda _: None)(message)
        intervals_s = {stream: us / 1e6 if us > 0 else 0.1 for stream, us in self.intervals_us.items()}
        slowing = max(1, sum(_BYTES[stream] / s for stream, s in intervals_s.items()) / self.bytes_per_s)
        for stream, interval_s in [(0, 1), *((each, s * slowing) for each, s in intervals_s.items())]:
            self._due_s[stream] = min(self._due_s.get(stream, self.time_s), self.time_s + interval_s)
            while self._due_s[stream] <= self.time_s + 1e-6:
                self._due_s[stream] += interval_s
                self._stream(stream)
        output, self._output = self._output, []
        return output

    def _send(self, kind, *fields, **named):
        self._output.append(getattr(self.mav, f"{kind}_encode")(*fields, **named).pack(self.mav))

    def _stream(self, stream):
        ms = round(1000 * (self.boot_s + self.time_s))
        passes = not any(int.from_bytes(each[:4], "little") & 1 << 4 for each in self.failing.values())
        match stream:
            case 0:
                self._send("heartbeat", 2, 12, 29 | 128 * self.armed, LOITER, 3)
            case 1:
                self._send("sys_status", 0, 0, passes << 28, 0, 0, 0, 100, *[0] * 6)
            case 24 if self.receiver:
                self._send("gps_raw_int", 0, self.receiver[0], *[0] * 8, h_acc=self.receiver[1])
            case 30 | 32:
                self._send("attitude" if stream == 30 else "local_position_ned", ms, *[0] * 6)
            case 33 if self.flags & 16:
                self._send("global_position_int", ms, *[0] * 8)
            case 115 if self.has_truth:
                self._send("hil_state_quaternion", 0, [1, 0, 0, 0], *[0] * 14)
            case 148:
                self._send("autopilot_version", 0, self.version, 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0)
            case 230:
                self._send("estimator_status", 0, self.flags, *[0] * 6, self.estimator_m, 0)
            case 245:
                self._send("extended_sys_state", 0, 1)

    def _on_command_long(self, message):
        stream = round(message.param1)
        match message.command:
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL if message.param2 < 0:
                self.intervals_us.pop(stream, None)
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
                self.intervals_us[stream] = round(message.param2) or UNLIMITED
            case mavlink.MAV_CMD_GET_MESSAGE_INTERVAL:
                self._send("message_interval", stream, self.intervals_us.get(stream, -1))
            case mavlink.MAV_CMD_REQUEST_MESSAGE:
                self._stream(stream)
            case mavlink.MAV_CMD_RUN_PREARM_CHECKS:
                report = {
                    "commander_arming_check_summary": b"",
                    **self.failing,
                    "commander_health_summary": b"",
                }
                self._output += [event_packet(*each, self.mav.srcSystem) for each in report.items()]
        self._send("command_ack", message.command, 0, target_system=245)

    def _on_param_request_read(self, message):
        name, value = message.param_id.encode(), self.parameters.get(message.param_id)
        if value is None:
            self._send("param_error", 245, 191, name, 0, mavlink.MAV_PARAM_ERROR_DOES_NOT_EXIST)
        elif isinstance(value, int):
            self._send("param_value", name, struct.unpack("<f", struct.pack("<i", value))[0], 6, 0, 0)
        else:
            self._send("param_value", name, value, 9, 0, 0)

    def _on_set_gps_global_origin(self, _):
        self.flags |= mavlink.ESTIMATOR_POS_HORIZ_ABS

    def _on_file_transfer_protocol(self, message):
        sequence, _, opcode, size, _, _, offset = ftp.HEADER.unpack_from(bytes(message.payload))
        content = self.events_file or b""
        data = (
            struct.pack("<I", len(content)) if opcode == ftp.OPEN_TO_READ else content[offset : offset + size]
        )
        header = ftp.HEADER.pack(sequence + 1, 0, ftp.ACK + (not content), len(data), opcode, 0, offset)
        self._send("file_transfer_protocol", 0, 245, 191, header + data.ljust(ftp.CHUNK_BYTES, b"\0"))


@cache
def connect_plan():
    return describe("coverage", FlyOptions(connect=(ENDPOINT,), arm=True)).plan


class Bench:
    """A vehicle's preflight, on one link to the mocks. The link may delay and lose packets, both ways."""

    def __init__(self, *autopilots, system=None, delay_s=0.0, loss=0.0, **plan):
        self.autopilots, self.link, self.notes = autopilots, Link(), []
        self.link.expect(system)
        self.plan = connect_plan().model_copy(update=plan)
        self.preflight = Preflight(self.link, self.plan, lambda *note: self.notes.append(note))
        self._up, self._down = (deque([b""] * round(delay_s * 10)) for _ in range(2))
        self._loss, self._random = loss, random.Random(1)

    def tick(self):
        self._up.append(self._survivors(self.link.drain()))
        sent = self._up.popleft()
        self._down.append(self._survivors([packet for each in self.autopilots for packet in each.tick(sent)]))
        self.link.receive(round(self.link.now_s + 0.1, 6), self._down.popleft())

    def wait(self, seconds):
        for _ in range(round(seconds * 10)):
            self.tick()

    def run(self, steps):
        for _ in steps:
            assert self.link.now_s < 300
            self.tick()

    def prepare(self):
        self.run(self.preflight.connect())
        self.run(self.preflight.prepare())
        return self

    def _survivors(self, packets):
        return b"".join(packet for packet in packets if self._random.random() >= self._loss)

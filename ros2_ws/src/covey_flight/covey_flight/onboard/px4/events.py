"""PX4's EVENT messages, and the report of its arming checks that they carry."""

import struct
from collections import deque
from typing import NamedTuple

from pymavlink.dialects.v20.common import x25crc

MESSAGE_TYPES = ("UNKNOWN_410", "EVENT")  # pymavlink 2.4.50 has no EVENT, so it is decoded here
CRC_EXTRA = 160
PAYLOAD = struct.Struct("<IIHBBB40s")
_HEADER_BYTES = 10


def event_id(name: str) -> int:
    """The autopilot's component number, above 24 bits of the name's FNV-1a hash."""
    digest = 0x811C9DC5
    for byte in name.encode():
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return 1 << 24 | digest & 0xFFFFFF


REPORT_BEGINS = event_id("commander_arming_check_summary")
REPORT_ENDS = event_id("commander_health_summary")


class Event(NamedTuple):
    id: int
    severity: int  # a MAV_SEVERITY
    arguments: bytes

    @property
    def modes(self) -> int:
        """Of a failed check: a bit for each mode in which it forbids arming. A mere warning has them all."""
        return int.from_bytes(self.arguments[:4], "little")


class Events:
    def __init__(self) -> None:
        self.failed_checks: list[Event] = []  # of the latest whole report
        self.reports = 0
        self.others: deque[Event] = deque(maxlen=20)
        self._begun_ms: int | None = None
        self._checks: list[Event] = []

    def hear(self, packet: bytes, system: int) -> None:
        """Take a MAVLink 2 packet whose message is EVENT."""
        end = _HEADER_BYTES + packet[1]
        checksum = x25crc(packet[1:end] + bytes([CRC_EXTRA])).crc.to_bytes(2, "little")
        if packet[5:7] != bytes([system, 1]) or packet[end : end + 2] != checksum:
            return
        number, time_ms, *_, levels, arguments = PAYLOAD.unpack_from(
            packet[_HEADER_BYTES:end] + bytes(PAYLOAD.size)
        )
        event = Event(number, levels & 0xF, arguments)
        # A report is sent in one go, so an event that comes much later is no part of one whose end was lost.
        in_report = self._begun_ms is not None and 0 <= time_ms - self._begun_ms < 100
        if number == REPORT_BEGINS:
            self._begun_ms, self._checks = time_ms, []
        elif number == REPORT_ENDS:
            if in_report:
                self.failed_checks, self.reports = self._checks, self.reports + 1
            self._begun_ms = None
        elif in_report:
            self._checks.append(event)
        else:
            self.others.append(event)

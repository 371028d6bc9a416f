"""Where an autopilot is reached, and the non-blocking connection to it."""

import re
import socket
from contextlib import suppress
from typing import NamedTuple, Self

from pymavlink.dialects.v20 import common as mavlink

from covey.errors import CoveyError, InputError
from covey_flight.onboard.roster import is_autopilot_heartbeat

DEFAULT_BAUD = 921_600
_FORMS = "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or serial:DEVICE:BAUD, then @SYSTEM if need be"


class Endpoint(NamedTuple):
    kind: str
    place: str  # a host or a device
    number: int  # a port or a baud rate
    system: int | None = None  # the autopilot's MAV_SYS_ID, on a link that has several

    @classmethod
    def parse(cls, text: str) -> Self:
        """pymavlink's spellings work too: udp: for udpin:, and DEVICE or DEVICE,BAUD."""
        address, system = text, None
        if named := re.fullmatch(r"(.*)@(\d{1,9})", text):
            address, system = named[1], int(named[2])
            if not 0 < system < 256:
                raise InputError(f"{text!r:.80} names system {system}, but a MAV_SYS_ID is from 1 to 255")
        if found := re.fullmatch(r"(udp|udpin|udpout|tcp):(?://)?([\w.-]+):(\d{1,5})", address):
            if 0 < int(found[3]) < 65_536:
                return cls("udpin" if found[1] == "udp" else found[1], found[2], int(found[3]), system)
        elif found := re.fullmatch(r"(?:serial:(?://)?)?(/.+?)(?:[:,]([1-9]\d{2,7}))?", address):
            return cls("serial", found[1], int(found[2] or DEFAULT_BAUD), system)
        raise InputError(f"{text!r:.80} is not a MAVLink endpoint: give {_FORMS}")

    @classmethod
    def ground_station(cls, text: str) -> Self:
        with suppress(InputError):
            if (station := cls.parse(f"udpout:{text}")).system is None:
                return station
        raise InputError(f"a ground station is HOST:PORT, such as 127.0.0.1:14550, not {text!r:.80}")

    def __str__(self) -> str:
        return f"{self.kind}:{self.place}:{self.number}" + (f"@{self.system}" if self.system else "")


class Connection:
    """Once it is open, a broken connection is only silent: the vehicle has an outcome for that."""

    def __init__(self, text: str) -> None:
        self._endpoint = kind, place, number, system = Endpoint.parse(text)
        self.system = system  # the one that the endpoint names
        self._peer: tuple[str, int] | None = None  # of udpin: where the autopilot speaks from
        self._peer_system = 0
        self._spoken = False
        try:
            if kind == "serial":
                import serial

                self._port = serial.Serial(place, number, timeout=0, write_timeout=0.02, exclusive=True)
            elif kind == "tcp":
                self._port = socket.create_connection((place, number), timeout=10)
                self._port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                self._port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
                (self._port.bind if kind == "udpin" else self._port.connect)((place, number))
        except (OSError, ValueError) as error:
            raise CoveyError(f"cannot open {text}: {getattr(error, 'strerror', None) or error}") from None
        if kind != "serial":
            self._port.setblocking(False)

    def read(self) -> bytes:
        """All that has arrived."""
        chunks = []
        with suppress(OSError):
            if self._endpoint.kind == "udpin":
                while True:
                    chunks.append(self._admit(*self._port.recvfrom(65_535)))
            read = self._port.read if self._endpoint.kind == "serial" else self._port.recv
            while chunk := read(65_535):
                chunks.append(chunk)
        return b"".join(chunks)

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            if self._endpoint.kind == "serial":
                self._port.write(data)
            elif self._endpoint.kind != "udpin":
                self._port.send(data)
            elif self._peer and (self._spoken or data[7:10] != bytes(3)):
                self._spoken = True  # heartbeats alone do not open the conversation: the link may be refused
                self._port.sendto(data, self._peer)

    def close(self) -> None:
        self._port.close()

    def _admit(self, datagram: bytes, sender: tuple[str, int]) -> bytes:
        """Anyone may send to a udpin port. Once the conversation is open, others' heartbeats alone pass."""
        if sender == self._peer:
            return datagram
        parser = mavlink.MAVLink(None)
        parser.robust_parsing = True
        heartbeats = list(filter(is_autopilot_heartbeat, parser.parse_buffer(datagram) or ()))
        if self._spoken:
            return b"".join(
                each.get_msgbuf() for each in heartbeats if each.get_srcSystem() != self._peer_system
            )
        for heartbeat in heartbeats:
            if not self._peer and self.system in (None, heartbeat.get_srcSystem()):
                self._peer, self._peer_system = sender, heartbeat.get_srcSystem()
        return datagram

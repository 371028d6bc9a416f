"""Where an autopilot is reached, and the non-blocking connection to it."""

import re
import socket
from contextlib import suppress
from typing import NamedTuple, Self

from covey.errors import CoveyError, InputError

DEFAULT_BAUD = 921_600
_FORMS = "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or serial:DEVICE:BAUD"


class Endpoint(NamedTuple):
    kind: str
    place: str  # a host or a device
    number: int  # a port or a baud rate

    @classmethod
    def parse(cls, text: str) -> Self:
        """pymavlink's spellings work too: udp: for udpin:, and DEVICE or DEVICE,BAUD."""
        if found := re.fullmatch(r"(udp|udpin|udpout|tcp):(?://)?([\w.-]+):(\d{1,5})", text):
            if 0 < int(found[3]) < 65_536:
                return cls("udpin" if found[1] == "udp" else found[1], found[2], int(found[3]))
        elif found := re.fullmatch(r"(?:serial:(?://)?)?(/.+?)(?:[:,]([1-9]\d{2,7}))?", text):
            return cls("serial", found[1], int(found[2] or DEFAULT_BAUD))
        raise InputError(f"{text!r:.80} is not a MAVLink endpoint: give {_FORMS}")

    @classmethod
    def ground_station(cls, text: str) -> Self:
        try:
            return cls.parse(f"udpout:{text}")
        except InputError:
            raise InputError(
                f"a ground station is HOST:PORT, such as 127.0.0.1:14550, not {text!r:.80}"
            ) from None

    def __str__(self) -> str:
        return f"{self.kind}:{self.place}:{self.number}"


class Connection:
    """Once it is open, a broken connection is only silent: the vehicle has an outcome for that."""

    def __init__(self, text: str) -> None:
        self._endpoint = kind, place, number = Endpoint.parse(text)
        self.system: int | None = None  # the one that the endpoint names
        self._peer: tuple[str, int] | None = None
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
            while chunk := self._read_once():
                chunks.append(chunk)
        return b"".join(chunks)

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            if self._endpoint.kind == "serial":
                self._port.write(data)
            elif self._endpoint.kind != "udpin" or self._peer:
                self._port.send(data)

    def close(self) -> None:
        self._port.close()

    def _read_once(self) -> bytes:
        if self._endpoint.kind == "serial":
            return self._port.read(65_535)
        if self._endpoint.kind == "udpin" and not self._peer:
            chunk, self._peer = self._port.recvfrom(65_535)
            self._port.connect(self._peer)  # the first to speak is this vehicle's autopilot, and the only one
            return chunk
        return self._port.recv(65_535)

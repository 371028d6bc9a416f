"""A vehicle's MAVLink traffic, in the .tlog format that QGroundControl and pymavlink replay."""

import time
from pathlib import Path

from covey_flight.ground.recording.file import RecordingFile

FLUSH_EVERY_S = 0.5


class Tlog:
    """Each packet follows its time: microseconds of Unix time, big-endian."""

    def __init__(self, folder: Path, vehicle: int) -> None:
        self._file = RecordingFile(folder / f"vehicle_{vehicle}.tlog", append=True)
        self._pending = bytearray()  # whole packets only, so a killed process leaves no half of one
        self._epoch_s = time.time()
        self._flush_at_s = 0.0

    @property
    def broken(self) -> str | None:
        """Why nothing more is recorded, if a write has failed."""
        return self._file.broken

    def write(self, time_s: float, packet: bytes | bytearray) -> None:
        """`time_s` is simulation time; the file's clock starts at the wall time of its opening."""
        self._pending += int((self._epoch_s + time_s) * 1e6).to_bytes(8, "big")
        self._pending += packet
        if time_s >= self._flush_at_s:
            self._flush_at_s = time_s + FLUSH_EVERY_S
            self.flush()

    def flush(self) -> None:
        self._file.write(self._pending)
        self._pending.clear()

    def close(self) -> None:
        self.flush()
        self._file.close()

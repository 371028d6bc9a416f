"""tracks.csv: where every vehicle was."""

from pathlib import Path

import numpy as np
import pymap3d

from covey.recordings.log import TRACK_COLUMNS
from covey_flight.ground.recording.file import RecordingFile

INSTANTS_AT_ONCE = 10  # one geodetic conversion serves them all; a killed flight loses fewer than this
_ROW = "%.3f,%d,%.3f,%.3f,%.3f,%.8f,%.8f\n"


class Tracks:
    def __init__(self, path: Path, origin: tuple[float, float, float]) -> None:
        self.file = RecordingFile(path)
        self.file.write(f"{','.join(TRACK_COLUMNS)}\n".encode())
        self._origin = origin
        self._pending: list[tuple[float, np.ndarray]] = []

    def add(self, time_s: float, positions_enu_m: np.ndarray) -> None:
        self._pending.append((time_s, positions_enu_m))
        if len(self._pending) >= INSTANTS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        times_s, positions = map(np.array, zip(*self._pending, strict=True))
        self._pending = []
        instant, vehicle = np.nonzero(np.isfinite(positions).all(axis=-1))
        if not len(instant):
            return
        east, north, up = positions[instant, vehicle].T.round(3) + 0.0  # adding zero turns -0.0 into 0.0
        latitude, longitude, _ = pymap3d.enu2geodetic(east, north, up, *self._origin)
        rows = np.column_stack([times_s[instant], vehicle, east, north, up, latitude, longitude])
        self.file.write(((_ROW * len(rows)) % tuple(rows.ravel().tolist())).encode())

    def close(self) -> None:
        self.flush()
        self.file.close()

"""flight.mcap: the flight as standard ROS 2 messages, written without ROS."""

import re
import struct
import tomllib
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from mcap.opcode import Opcode
from mcap.records import Schema
from mcap.writer import MCAP0_MAGIC
from mcap_ros2.writer import Writer

from covey_flight.ground.recording.file import RecordingFile

FRAME = "map"
TOPICS = {
    "/flight/poses": "geometry_msgs/PoseArray",
    "/flight/scene": "visualization_msgs/Marker",
    "/flight/observations": "std_msgs/Float32MultiArray",
    "/flight/actions": "std_msgs/Float32MultiArray",
    "/flight/reward": "std_msgs/Float64",
    "/flight/events": "diagnostic_msgs/DiagnosticArray",
}
_SPHERE_LIST = 7
_OK, _ERROR = 0, 2
_STATUS_COLOURS = {
    status: dict(zip("rgba", (*rgb, 1.0), strict=True))
    for status, rgb in {"idle": (0.6, 0.6, 0.6), "served": (0.1, 0.6, 0.4), "out": (0.8, 0.2, 0.2)}.items()
}
_UPRIGHT = {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}
# A DataEnd record, and a Footer that points to no index. With them, a killed flight's file is whole.
_ENDING = struct.pack("<BQIBQQQI", Opcode.DATA_END, 4, 0, Opcode.FOOTER, 20, 0, 0, 0) + MCAP0_MAGIC


def _definition(name: str, fields: dict[str, list[str]]) -> str:
    """A message's fields, then those of each type that it contains."""
    names = [name]
    for outer in names:
        inner = dict.fromkeys(re.findall(r"\w+/\w+", " ".join(fields[outer])))
        names += [other for other in inner if other not in names]
    parts = ["\n".join(fields[name]), *("\n".join([f"MSG: {n}", *fields[n]]) for n in names[1:])]
    return f"\n{'=' * 80}\n".join(parts) + "\n"


def _points(positions_enu_m: np.ndarray) -> list[dict[str, float]]:
    return [{"x": x, "y": y, "z": z} for x, y, z in positions_enu_m.tolist()]


def _header(time_s: float) -> dict[str, Any]:
    seconds, nanoseconds = divmod(round(time_s * 1e9), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": FRAME}


class Bag:
    def __init__(self, path: Path, vehicles: int, metadata: dict[str, str]) -> None:
        self.file = RecordingFile(path, ending=_ENDING)
        # A chunk reaches the disk when it is full: this is about two seconds of poses.
        self._writer = Writer(cast(IO[bytes], self.file), chunk_size=2048 + 1024 * vehicles)
        self._writer.add_metadata("covey", metadata)
        fields = tomllib.loads(Path(__file__).with_name("messages.toml").read_text())
        self._schemas: dict[str, Schema] = {
            name: self._writer.register_msgdef(name.replace("/", "/msg/"), _definition(name, fields))
            for name in dict.fromkeys(TOPICS.values())
        }

    def _write(self, topic: str, time_s: float, message: dict[str, Any]) -> None:
        self._writer.write_message(topic, self._schemas[TOPICS[topic]], message, round(time_s * 1e9))

    def poses(self, time_s: float, positions_enu_m: np.ndarray) -> None:
        poses = [{"position": point, "orientation": _UPRIGHT} for point in _points(positions_enu_m)]
        self._write("/flight/poses", time_s, {"header": _header(time_s), "poses": poses})

    def scene(self, time_s: float, positions_enu_m: np.ndarray, statuses: list[str]) -> None:
        marker = {
            "header": _header(time_s),
            "ns": "scene",
            "type": _SPHERE_LIST,
            "scale": dict.fromkeys("xyz", 1.0),
            "color": _STATUS_COLOURS["idle"],
            "points": _points(positions_enu_m),
            "colors": [_STATUS_COLOURS[status] for status in statuses],
        }
        self._write("/flight/scene", time_s, marker)

    def step(self, time_s: float, observation: np.ndarray | None, actions: np.ndarray, reward: float) -> None:
        for topic, label, values in (("observations", "feature", observation), ("actions", "axis", actions)):
            if values is None:
                continue
            rows = np.reshape(values, (len(values), -1)).astype(np.float32)
            dimensions = [
                {"label": "vehicle", "size": len(rows), "stride": rows.size},
                {"label": label, "size": rows.shape[1], "stride": rows.shape[1]},
            ]
            message = {"layout": {"dim": dimensions}, "data": rows.ravel().tolist()}
            self._write(f"/flight/{topic}", time_s, message)
        self._write("/flight/reward", time_s, {"data": reward})

    def event(
        self, time_s: float, kind: str, text: str, vehicle: int | None, fault: bool, outcome: str
    ) -> None:
        status = {
            "level": _ERROR if fault else _OK,
            "name": kind,
            "message": text,
            "hardware_id": "swarm" if vehicle is None else f"vehicle_{vehicle}",
            "values": [{"key": "outcome", "value": outcome}] if outcome else [],
        }
        self._write("/flight/events", time_s, {"header": _header(time_s), "status": [status]})

    def close(self) -> None:
        self._writer.finish()
        self.file.close()

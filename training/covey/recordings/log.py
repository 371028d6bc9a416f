"""A flight's folder, and its journal: one JSON record a line, written as the flight goes."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import shapely
from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.files import claim_folder
from covey.policy.radio import Radio
from covey.policy.spec import Spec
from covey.sites.geometry import Fence, Zone

if TYPE_CHECKING:
    from covey.tasks.base import Scene, Task

FORMAT_VERSION = 1
JOURNAL, TRACKS, BAG, SUMMARY, PAGE = (
    "journal.jsonl",
    "tracks.csv",
    "flight.mcap",
    "summary.json",
    "report.html",
)
TRACK_LINES, FINDS, UNSEARCHED = "tracks.geojson", "finds.geojson", "unsearched.geojson"
MARKER = ".covey-flight"
TRACK_COLUMNS = ("time_s", "vehicle", "east_m", "north_m", "up_m", "lat_deg", "lon_deg")
NOT_FLOWN = ("energy_kwh",)  # it models an air taxi, not the vehicle that flies
_OURS = (
    JOURNAL,
    TRACKS,
    BAG,
    SUMMARY,
    PAGE,
    TRACK_LINES,
    FINDS,
    UNSEARCHED,
    "vehicle_*.tlog",
    "vehicle_*.ulg",
    "logs",
    "px4",
    "swarm.*",
    "world.sdf",
)

_EVERYWHERE = shapely.box(-1e7, -1e7, 1e7, 1e7)

Point = tuple[float, float]
Record = dict[str, Any]


class ZoneRecord(Model):
    """A keep-out in metres east and north: a polygon's `outline`, or a circle."""

    name: str = ""
    outline: tuple[Point, ...] = ()
    centre: Point | None = None
    radius_m: float = 0.0

    def to_zone(self) -> Zone:
        """A circle is followed closely, since a verdict must not err to either side."""
        circle = self.centre and shapely.Point(self.centre).buffer(max(self.radius_m, 1e-6), quad_segs=64)
        return Zone.of(circle or shapely.Polygon(self.outline), self.name)


class FenceRecord(Model):
    """A fence as a journal stores it. Any part may be missing."""

    keep_in: tuple[Point, ...] = ()
    keep_out: tuple[ZoneRecord, ...] = ()
    ceiling_m: float | None = None

    def to_fence(self) -> Fence:
        keep_in = Zone(vertices=self.keep_in) if self.keep_in else Zone.of(_EVERYWHERE)
        return Fence(keep_in=keep_in, keep_out=tuple(zone.to_zone() for zone in self.keep_out))


class FlightInfo(Model):
    """What is known of a flight before it starts."""

    task: str
    rules: dict[str, Any]
    spec: Spec
    headline: str
    policy: str
    policy_sha256: str
    baseline: str | None = Field(None, description="the script that flew in place of a policy file")
    autopilot: str
    physics: str
    mode: str
    seed: int
    episodes: int
    origin: tuple[float, float, float] = Field(description="the world's: latitude, longitude, altitude in m")
    radio: Radio = Field(default_factory=Radio)
    site: str | None = None
    separation_m: float = 1.5
    fence: FenceRecord | None = None
    wind_m_s: float = Field(0.0, description="the stated mean")
    drift_m: float | None = Field(None, description="how far past the fence a vehicle adrift could come down")
    endurance_s: float | None = None

    @property
    def has_truth(self) -> bool:
        """Whether the tracks are a simulator's ground truth, and not the vehicles' own estimates."""
        return self.physics != "external"


class Header(Model):
    """The journal's first line."""

    record: Literal["flight"] = "flight"
    format_version: int = FORMAT_VERSION
    started: str
    info: FlightInfo
    task_origin_m: tuple[float, float, float]
    task_axes_m: tuple[tuple[float, float, float], ...] = Field(description="one unit along each task axis")

    def to_world(self, positions: Any) -> np.ndarray:
        """[..., axes] task units as [..., 3] metres east, north and up."""
        return np.asarray(positions, float) @ np.array(self.task_axes_m) + self.task_origin_m

    def to_ground(self, spots: Sequence[Sequence[float]]) -> np.ndarray:
        """The same for things in the scene. One without a height stands on the ground."""
        axes = len(self.task_axes_m)
        world = self.to_world(np.reshape([(*spot, 0)[:axes] for spot in spots], (-1, axes)))
        world[:, 2] *= [len(spot) == 3 == axes for spot in spots]
        return world

    @property
    def metres_per_unit(self) -> float:
        return math.hypot(*self.task_axes_m[0])


class Reference(Model):
    """The same episode in the training environment."""

    scores: list[dict[str, float | None]] = Field(description="so far, after each step")
    positions: list[list[list[float]]] = Field(description="[step 0..T, vehicle, axis] in task units")


@dataclass(frozen=True)
class Episode:
    """T steps. `observations[t]` and `masks[t]` are what `actions[t]` was chosen from."""

    index: int
    key: np.uint64
    times_s: np.ndarray  # [T+1]
    observations: np.ndarray  # [T+1, vehicles, features]
    masks: np.ndarray | None  # [T+1, vehicles, actions]
    actions: np.ndarray  # [T, vehicles] or [T, vehicles, axes]
    rewards: np.ndarray  # [T]
    positions: np.ndarray  # [T+1, vehicles, axes] in task units, as scored
    active: np.ndarray  # [T+1, vehicles]
    heard: np.ndarray | None  # [T, receiver, sender]
    scenes: "list[Scene]"  # T+1
    terminated: bool  # ended by the rules
    finished: bool  # ran to its end, by the rules or the time limit


@dataclass(frozen=True)
class Flight:
    folder: Path
    header: Header

    @property
    def info(self) -> FlightInfo:
        return self.header.info

    def records(self) -> Iterator[Record]:
        """Every record after the header. A last line that a kill cut short is left out."""
        path = self.folder / JOURNAL
        with path.open("rb") as file:
            next(file)
            for number, line in enumerate(file, 2):
                try:
                    yield json.loads(line)
                except ValueError:
                    if line.endswith(b"\n"):
                        raise InputError(f"{path} is damaged at line {number}") from None

    def require_observations(self) -> None:
        if self.info.spec.mission:
            raise InputError(
                f"{self.folder} is a flight of a mission, whose observations stay on its vehicles:"
                " the recording has none"
            )

    def episodes(self) -> Iterator[Episode]:
        """Each episode that has a step, one at a time."""
        self.require_observations()
        with self.reading():
            for records in self._episode_records():
                if len(records) > 2:
                    yield _episode(self.info.spec, records)

    def episode(self, index: int) -> Episode:
        found = next((episode for episode in self.episodes() if episode.index == index), None)
        if found is None:
            raise InputError(f"the flight in {self.folder} has no episode {index}; they count from 0")
        return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a record with missing or misshapen fields into one line for the user."""
        try:
            yield
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"the recording in {self.folder} is damaged: {error!r:.120}") from error

    def _episode_records(self) -> Iterator[list[Record]]:
        records: list[Record] = []
        for record in self.records():
            if record["record"] == "episode":
                yield records
                records = []
            if record["record"] in ("episode", "step", "episode_end"):
                records.append(record)
        yield records


def is_flight(folder: str | Path) -> bool:
    return (Path(folder) / JOURNAL).is_file()


def read_flight(folder: str | Path) -> Flight:
    path = Path(folder) / JOURNAL
    if not is_flight(folder):
        raise InputError(f"{folder} is not a recorded flight: it has no {JOURNAL}")
    with path.open("rb") as file:
        try:
            header = json.loads(file.readline())
            version = header["format_version"]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} does not begin as a flight's journal does") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has recording format {version!r:.20}, and this Covey reads {FORMAT_VERSION}"
        )
    return Flight(Path(folder), Header.parse(header, f"{path}: "))


def is_fault(event: Record) -> bool:
    """An event that had no outcome is news."""
    return bool(event["fault"] and event["outcome"])


def journal_line(record: str, time_s: float, **fields: Any) -> bytes:
    line = json.dumps({"record": record, "time_s": round(time_s, 3), **fields}, separators=(",", ":"))
    return f"{line}\n".encode()


def claim_flight_folder(folder: Path, overwrite: bool = False) -> None:
    claim_folder(folder, marker=MARKER, ours=_OURS, overwrite=overwrite)
    (folder / MARKER).touch()


def _episode(spec: Spec, records: list[Record]) -> Episode:
    # The last record only supplies the final observation. Where a kill left no `episode_end`, that is a step.
    start, *steps, last = records
    instants, views = [start, *steps], [*steps, last]
    vehicles = spec.vehicles
    masks, heard = None, None
    if all(view["mask"] for view in views):
        masks = np.stack([unpack_bits(view["mask"], vehicles, spec.actions) for view in views])
    if any(step["heard"] for step in steps):
        heard = np.stack([unpack_bits(step["heard"] or "00", vehicles, vehicles) for step in steps])
    return Episode(
        index=start["index"],
        key=np.uint64(int(start["key"])),
        times_s=np.array([instant["time_s"] for instant in instants]),
        observations=np.array([view["observation"] for view in views], np.float32),
        masks=masks,
        actions=np.array([step["actions"] for step in steps], np.int64 if spec.discrete else np.float32),
        rewards=np.array([step["reward"] for step in steps]),
        positions=np.array([instant["positions"] for instant in instants], float),
        active=np.stack([unpack_bits(instant["active"], vehicles) for instant in instants]),
        heard=heard,
        scenes=list(_scenes(instants)),
        terminated=last.get("terminated", False),
        finished=last.get("finished", False),
    )


def _scenes(instants: list[Record]) -> "Iterator[Scene]":
    from covey.tasks.base import Marker, Scene

    markers: dict[int, Marker] = {}
    for scene in (instant["scene"] for instant in instants):
        for index, (kind, name, position, status, radius) in scene["changed"].items():
            markers[int(index)] = Marker(kind, name, tuple(position), status, radius)
        links = [(tuple(one), tuple(other)) for one, other in scene["links"]]
        yield Scene([markers[index] for index in range(scene["markers"])], links, scene["vehicle_radius"])


def flown_scores(task: "Task") -> dict[str, float | None]:
    """The scores so far of a task's only episode."""
    scores = task.scores(np.zeros(1, np.int64))
    return {name: plain(float(values[0])) for name, values in scores.items() if name not in NOT_FLOWN}


def plain(value: Any) -> Any:
    """A value as strict JSON holds it: no NumPy types, and null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def pack_bits(flags: np.ndarray | None) -> str | None:
    """Booleans in row order as hexadecimal digits, the first in the highest bit."""
    return None if flags is None else np.packbits(np.asarray(flags, bool)).tobytes().hex()


def unpack_bits(digits: str, *shape: int) -> np.ndarray:
    packed = np.frombuffer(bytes.fromhex(digits), np.uint8)
    return np.unpackbits(packed, count=math.prod(shape)).reshape(shape).astype(bool)

"""What one of a user's files holds, in WGS 84 latitude and longitude, and the limits on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from covey.errors import InputError
from covey.policy.spec import Floats
from covey.terminal import printable

MAX_FILE_BYTES = 10_000_000
MAX_VERTICES = 10_000
MAX_AREAS = 500
MAX_POINTS = 10_000
MAX_FEATURES = 20_000
MAX_ATTRIBUTES = 500
MAX_RADIUS_M = 20_000.0
MAX_NAME = 200

CLOSED_WITHIN_M = 1.0  # a path whose ends are this near is an outline
_METRES_PER_DEGREE = 111_320
_NAME_KEYS = ("name", "label", "title", "id", "identifier")

WAYPOINTS, RALLY_POINTS = "waypoints", "rally points"  # the folders of a plan's points

Shape = Literal["polygon", "line", "point"]


@dataclass(frozen=True, eq=False)
class Feature:
    """One shape with all that its file says of it. What it is used for is decided later."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    folders: tuple[str, ...] = ()  # the layer, documents and folders that hold it, outermost first
    shape: Shape | None = None
    rings: tuple[Floats, ...] = ()  # each [n, 2] latitude and longitude: the shape, then a polygon's holes
    name: str = ""
    hidden: bool = False
    unused: str = ""  # why it is no part of a fence, where the format tells
    titles: tuple[str, ...] = ()  # names of its whole file, such as the root document's
    in_feet: bool = False  # its map is not in metres, so a length with no unit may not be either
    whole: object = field(default_factory=object)  # the parts of one shape share it

    @cached_property
    def is_outline(self) -> bool:
        if self.shape != "line":
            return self.shape == "polygon"
        path = self.rings[0]
        north, east = (path[-1] - path[0]) * _METRES_PER_DEGREE
        gap_m = math.hypot(north, east * math.cos(math.radians(path[0, 0])))
        return len(path) > 3 and gap_m <= CLOSED_WITHIN_M


@dataclass
class Survey:
    """It checks each feature as it is added, so a file past a limit is refused at once."""

    path: Path
    crs: str | None = None  # the site TOML's, for a file that declares none
    features: list[Feature] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    home: tuple[float, float, float] | None = None  # latitude, longitude and height above sea level
    is_table: bool = False
    is_plan: bool = False  # a ground station's file
    overlap_only: bool = False  # of several keep-in areas, only what they share is inside
    _areas: int = 0
    _vertices: int = 0
    _points: int = 0

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def note(self, text: str) -> None:
        """Something that the crew should know of how the file was read."""
        if (line := f"{short_name(self.path.name)}: {text}") not in self.notes:
            self.notes.append(line)

    def limit(self, count: int, most: int, things: str) -> None:
        if count > most:
            raise self.refusal(f"it has more than the limit of {most:,} {things}")

    def add(self, labels: Feature, shape: Shape | None = None, rings: Sequence[ArrayLike] = ()) -> None:
        """Add a feature with the attributes and folders of `labels`."""
        self.limit(len(self.features) + 1, MAX_FEATURES, "features")
        self.limit(len(labels.attributes), MAX_ATTRIBUTES, "attributes in one feature")
        self._points += shape == "point"
        self.limit(self._points, MAX_POINTS, "points")
        name = name_of(labels) or (f"point {self._points}" if shape == "point" else "")
        arrays = tuple(np.array(ring, float).reshape(-1, 2) for ring in rings)
        for ring in arrays:
            self._check(name or f"a {shape}", ring)
        feature = replace(labels, name=name, shape=shape, rings=arrays)
        if feature.is_outline:
            self.count_area(arrays)
        self.features.append(feature)

    def count_area(self, rings: Sequence[Floats]) -> None:
        self._areas += len(rings)
        self._vertices += sum(len(ring) - int(len(ring) > 1 and all(ring[0] == ring[-1])) for ring in rings)
        self.limit(self._vertices, MAX_VERTICES, "vertices")
        self.limit(self._areas, MAX_AREAS, "areas")

    def _check(self, name: str, ring: Floats) -> None:
        for lat_deg, lon_deg in ring[~(np.abs(ring) <= (90, 180)).all(axis=1)][:1]:
            swapped = abs(lon_deg) <= 90 and abs(lat_deg) <= 180
            cause = "the two are likely swapped" if swapped else "give WGS 84 degrees"
            raise self.refusal(
                f"{quoted(name)} has latitude {lat_deg:.8g} and longitude {lon_deg:.8g}: {cause}"
            )


def name_of(feature: Feature) -> str:
    given = {key.strip().lower(): value for key, value in feature.attributes.items()}
    names = (feature.name, *(text_of(given.get(key)) for key in _NAME_KEYS))
    return next(filter(None, map(short_name, names)), "")


def text_of(value: Any) -> str:
    match value:
        case None:
            return ""
        case float() if value.is_integer():  # GDAL turns a column of whole numbers with gaps into floats
            return f"{value:.0f}"
    return str(value).strip()


def short_name(name: str) -> str:
    """One line without control characters, which neither XML nor a terminal would take as text."""
    return " ".join(printable(name[:MAX_NAME]).split())


def quoted(text: str) -> str:
    """Users' text, fit for a one-line message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more

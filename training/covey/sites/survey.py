"""What a user's file holds, still in latitude and longitude, and the limits on it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from covey.errors import InputError
from covey.reports.terminal import printable

MAX_FILE_BYTES = 10_000_000
MAX_VERTICES = 10_000
MAX_AREAS = 500
MAX_POINTS = 10_000
MAX_RADIUS_M = 20_000.0
MAX_NAME = 200

LatLon = tuple[float, float]

_KEEP_OUT = re.compile(r"keep[\W_]*out|no[\W_]*(fly|go(?![a-z]))|exclusion|(?<![a-z])nfz", re.IGNORECASE)


@dataclass(frozen=True)
class Area:
    """A ring, or with `radius_m` a circle round its one vertex."""

    name: str
    ring: list[LatLon]
    keep_out: bool
    radius_m: float | None = None


@dataclass(frozen=True)
class Point:
    name: str
    lat_deg: float
    lon_deg: float
    height_m: float = 0.0


@dataclass
class Survey:
    """It checks each thing as it is added, so a file past a limit is refused at once."""

    path: Path
    areas: list[Area] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    home: Point | None = None  # its height is above sea level
    overlap_only: bool = False  # of several keep-in areas, only what they share is inside
    vertices: int = 0

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def add_area(self, name: str, ring: list[LatLon], keep_out: bool, radius_m: float | None = None) -> None:
        name = short_name(name) or f"area {len(self.areas) + 1}"
        self.vertices += len(ring) - (len(ring) > 1 and ring[0] == ring[-1])
        if self.vertices > MAX_VERTICES:
            raise self.refusal(f"it has more than the limit of {MAX_VERTICES:,} vertices")
        if len(self.areas) == MAX_AREAS:
            raise self.refusal(f"it has more than the limit of {MAX_AREAS} areas")
        for lat_deg, lon_deg in ring:
            self._check(name, lat_deg, lon_deg)
        if radius_m is None and len(set(ring)) < 3:
            raise self.refusal(f"{quoted(name)} has fewer than three corners")
        if radius_m is not None and not 0 < radius_m <= MAX_RADIUS_M:
            raise self.refusal(f"the radius of {quoted(name)} is not between 0 and {MAX_RADIUS_M:,.0f} m")
        self.areas.append(Area(name, ring, keep_out, radius_m))

    def add_polygon(
        self, name: str, outline: list[LatLon], holes: list[list[LatLon]], keep_out: bool
    ) -> None:
        """A keep-in area's holes are keep-outs. A keep-out's own cannot be reached, so they are filled."""
        self.add_area(name, outline, keep_out)
        whole = self.areas[-1].name
        for index, hole in enumerate([] if keep_out else holes):
            self.add_area(f"hole {index + 1} of {whole}", hole, True)

    def add_point(self, name: str, lat_deg: float, lon_deg: float, height_m: float = 0.0) -> None:
        name = short_name(name) or f"point {len(self.points) + 1}"
        if len(self.points) == MAX_POINTS:
            raise self.refusal(f"it has more than the limit of {MAX_POINTS:,} points")
        self._check(name, lat_deg, lon_deg)
        self.points.append(Point(name, lat_deg, lon_deg, height_m))

    def _check(self, name: str, lat_deg: float, lon_deg: float) -> None:
        if abs(lat_deg) <= 90 and abs(lon_deg) <= 180:
            return
        swapped = abs(lon_deg) <= 90 and abs(lat_deg) <= 180
        cause = "the two are likely swapped" if swapped else "give WGS 84 degrees"
        raise self.refusal(f"{quoted(name)} has latitude {lat_deg:.8g} and longitude {lon_deg:.8g}: {cause}")


def says_keep_out(text: str) -> bool:
    return bool(_KEEP_OUT.search(text))


def short_name(name: str) -> str:
    """One line without control characters, which neither XML nor a terminal would take as text."""
    return " ".join(printable(name[:MAX_NAME]).split())


def quoted(text: str) -> str:
    """Users' text, fit for a one-line message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")

"""A site's shapes, in metres east and north of its origin."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pymap3d
import shapely
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from covey.config import Model
from covey.sites.distances import FENCE_MARGIN_M

Spot = tuple[float, float]

CIRCLE_SIDES = 64


class Origin(Model):
    """Where local east, north and up are all zero. The default is PX4's simulated home."""

    lat_deg: float = Field(47.397742, ge=-90, le=90)
    lon_deg: float = Field(8.545594, ge=-180, le=180)
    alt_m: float = Field(488.0, description="of the ground, above sea level")

    def to_enu(self, lat_deg: ArrayLike, lon_deg: ArrayLike) -> tuple[Any, Any]:
        return pymap3d.geodetic2enu(lat_deg, lon_deg, self.alt_m, self.lat_deg, self.lon_deg, self.alt_m)[:2]

    def to_lat_lon(self, east_m: ArrayLike, north_m: ArrayLike) -> tuple[Any, Any]:
        return pymap3d.enu2geodetic(east_m, north_m, 0.0, self.lat_deg, self.lon_deg, self.alt_m)[:2]


class Zone(Model):
    """A polygon or a circle. A circle has vertices too: they lie on the safe side of it."""

    name: str = ""
    vertices: tuple[Spot, ...] = Field(min_length=3, description="an open ring")
    circle: tuple[float, float, float] | None = Field(None, description="east, north and radius")

    @classmethod
    def of(cls, polygon: shapely.Polygon, name: str = "") -> Self:
        return cls(name=name, vertices=tuple(polygon.exterior.coords)[:-1])

    @classmethod
    def round(cls, east_m: float, north_m: float, radius_m: float, *, keep_in: bool, name: str = "") -> Self:
        reach_m = radius_m if keep_in else radius_m / np.cos(np.pi / CIRCLE_SIDES)
        ring = shapely.Point(east_m, north_m).buffer(reach_m, quad_segs=CIRCLE_SIDES // 4)
        return cls.of(ring, name).model_copy(update={"circle": (east_m, north_m, radius_m)})

    @property
    def polygon(self) -> shapely.Polygon:
        return shapely.Polygon(self.vertices)


class Fence(Model):
    keep_in: Zone
    keep_out: tuple[Zone, ...] = ()
    min_height_m: float = Field(1.0, ge=0, description="except to take off and land")
    max_height_m: float = Field(120.0, gt=0)

    @cached_property
    def free(self) -> Any:
        """The shapely area where a vehicle may be."""
        area = self.keep_in.polygon.difference(shapely.union_all([zone.polygon for zone in self.keep_out]))
        shapely.prepare(area)
        return area

    @cached_property
    def room(self) -> Any:
        """The part of it that is clear of the fence's margin."""
        return inset(self.free, FENCE_MARGIN_M)

    def outside(self, positions_enu_m: ArrayLike) -> NDArray[np.bool_]:
        """Which of the positions [..., 3] break the fence."""
        east, north, up = np.moveaxis(np.asarray(positions_enu_m, float), -1, 0)
        return ~shapely.intersects_xy(self.free, east, north) | (up > self.max_height_m)

    def coarse(self, max_vertices: int) -> "Fence":
        """A fence small enough for an autopilot to store, and nowhere tighter. A circle counts as one."""
        keep_in, slack_m, most_zones = self.keep_in, 0.1, max_vertices // 4 - 1
        outline = keep_in.polygon
        keep_out = sorted(self.keep_out, key=lambda zone: -zone.polygon.area)[:most_zones]
        while sum(1 if zone.circle else len(zone.vertices) for zone in (keep_in, *keep_out)) > max_vertices:
            (keep_in,) = _loosened(keep_in, slack_m)
            if slack_m > outline.length / 50 and not keep_in.circle:
                keep_in = Zone.of(outline.envelope.buffer(1, join_style="mitre"), keep_in.name)
            keep_out = [part for zone in keep_out for part in _loosened(zone, -slack_m)][:most_zones]
            slack_m *= 1.5
        heights = self.model_dump(include={"min_height_m", "max_height_m"})
        return Fence(keep_in=keep_in, keep_out=tuple(keep_out), **heights)


def inset(area: Any, margin_m: float, **style: Any) -> Any:
    """`area.buffer(-margin_m)`, ring by ring: done at once, its time grows with the square of the holes."""
    parts = []
    for part in shapely.get_parts(area):
        inner = shapely.Polygon(part.exterior).buffer(-margin_m, **style)
        holes = [shapely.Polygon(ring).buffer(margin_m, **style) for ring in part.interiors]
        parts += shapely.get_parts(inner.difference(shapely.union_all(holes)) if holes else inner).tolist()
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)


def rings_of(area: Any) -> list[np.ndarray]:
    """Each closed ring of the area, as complex numbers. The area lies to the left of them all."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area)))
    return [shapely.get_coordinates(ring).view(complex)[:, 0] for ring in rings]


def largest_part(area: Any) -> Any:
    return max(shapely.get_parts(area), key=lambda part: part.area, default=area)


def _loosened(zone: Zone, outwards_m: float) -> list[Zone]:
    if zone.circle or len(zone.vertices) <= 4:
        return [zone]
    exact = zone.polygon
    moved = exact.buffer(outwards_m, join_style="mitre", mitre_limit=2)
    for share in (0.8, 0.4, 0.1, 0):  # simplifying may stray past its tolerance
        area = moved.simplify(share * abs(outwards_m))
        if area.is_empty or (area.covers(exact) if outwards_m > 0 else exact.covers(area)):
            break
    return [Zone.of(part, zone.name) for part in shapely.get_parts(area) if not part.is_empty]

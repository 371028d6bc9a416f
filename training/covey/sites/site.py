"""A site, from a fence file or from a TOML file that names one. All of it is checked before use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.policy.spec import Floats
from covey.sites.distances import FENCE_MARGIN_M, SEPARATION_M
from covey.sites.geometry import Fence, Origin, Zone
from covey.sites.json_files import read_json
from covey.sites.kml import read_kml
from covey.sites.survey import MAX_RADIUS_M, Area, Survey, quoted, short_name
from covey.sites.table import read_csv

POINT_LISTS = ("targets", "ground_nodes", "passengers", "points")
MIN_HEIGHT_BAND_M = 2.0

_READERS: dict[str, Callable[[Survey], None]] = {
    ".plan": read_json,
    ".geojson": read_json,
    ".json": read_json,
    ".kml": read_kml,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".txt": read_csv,
}


class SiteFile(Model):
    """The keys of a site's TOML file. Files are named relative to it."""

    version: Literal[1] = 1
    name: str | None = None
    fence: str
    keep_out: str | None = Field(None, description="a second file, whose areas are all keep-outs")
    min_height_m: float = Field(1.0, ge=0)
    max_height_m: float = Field(120.0, gt=0, le=5000)
    height_m: float | None = Field(None, gt=0, description="the lowest at which the task flies")
    ground_alt_m: float | None = Field(None, ge=-500, le=9000, description="above sea level")
    metres_per_unit: float | None = Field(None, gt=0, le=100_000, description="instead of a fitted scale")
    pads: str | None = None
    targets: str | None = None
    ground_nodes: str | None = None
    passengers: str | None = None
    points: str | None = Field(None, description="for any task that has no list of its own here")


@dataclass(frozen=True)
class Points:
    names: tuple[str, ...]
    enu_m: Floats  # [points, 3]


@dataclass(frozen=True)
class Site:
    path: Path
    settings: SiteFile
    origin: Origin
    fence: Fence
    pads: Points | None
    lists: dict[str, Points]

    @property
    def name(self) -> str:
        return short_name(self.settings.name or self.path.stem)


def load_site(path: str | Path) -> Site:
    path = Path(path)
    settings = SiteFile.from_toml(path) if path.suffix.lower() == ".toml" else SiteFile(fence=path.name)
    if settings.max_height_m < settings.min_height_m + MIN_HEIGHT_BAND_M:
        raise InputError(f"{path}: max_height_m must be {MIN_HEIGHT_BAND_M:g} m or more above min_height_m")

    def surveyed(name: str) -> Survey:
        return read_survey(path.parent / name)

    survey = surveyed(settings.fence)
    origin = _origin(survey, settings.ground_alt_m)
    keep_out = [_zone(survey, area, origin, keep_in=False) for area in survey.areas if area.keep_out]
    if settings.keep_out is not None:
        more = surveyed(settings.keep_out)
        if not more.areas:
            raise more.refusal("it holds no area")
        keep_out += [_zone(more, area, origin, keep_in=False) for area in more.areas]
    fence = Fence(
        keep_in=_keep_in(survey, origin),
        keep_out=tuple(keep_out),
        min_height_m=settings.min_height_m,
        max_height_m=settings.max_height_m,
    )
    if fence.room.is_empty:
        raise survey.refusal(f"no place in it is {FENCE_MARGIN_M:g} m clear of the fence and its keep-outs")
    named = {key: name for key in POINT_LISTS if (name := getattr(settings, key)) is not None}
    lists = {key: _points(surveyed(name), origin, fence) for key, name in named.items()}
    pads = None if settings.pads is None else _pads(surveyed(settings.pads), origin, fence)
    return Site(path, settings, origin, fence, pads, lists)


def read_survey(path: Path) -> Survey:
    survey, suffix = Survey(path), path.suffix.lower()
    if suffix == ".kmz":
        raise survey.refusal("a KMZ is a zipped KML: unzip it, or save it as KML")
    if suffix not in _READERS:
        raise survey.refusal("it is not a .plan, .kml, .geojson, .csv or site .toml file")
    _READERS[suffix](survey)
    return survey


def largest_part(area: Any) -> Any:
    return max(shapely.get_parts(area), key=lambda part: part.area, default=area)


def _origin(survey: Survey, ground_alt_m: float | None) -> Origin:
    """The middle of the keep-in areas."""
    if not survey.areas:
        raise survey.refusal("it holds no fence: draw a keep-in polygon or circle")
    corners = np.array([corner for area in survey.areas if not area.keep_out for corner in area.ring])
    if not len(corners):
        raise survey.refusal("it holds only keep-outs: draw a keep-in area round them")
    home = survey.home
    if home and np.abs(corners[0] - (home.lon_deg, home.lat_deg)).max() < 0.2 < abs(
        home.lat_deg - home.lon_deg
    ):
        raise survey.refusal(
            "the fence is far from the home position: latitude and longitude are likely swapped"
        )
    if ground_alt_m is None:
        ground_alt_m = home.height_m if home else 0.0
    first = Origin(lat_deg=corners[0, 0], lon_deg=corners[0, 1], alt_m=ground_alt_m)
    east, north = first.to_enu(*corners.T)  # in metres, so that the 180th meridian is no edge
    lat_deg, lon_deg = first.to_lat_lon((east.min() + east.max()) / 2, (north.min() + north.max()) / 2)
    return Origin(lat_deg=round(float(lat_deg), 7), lon_deg=round(float(lon_deg), 7), alt_m=ground_alt_m)


def _local(origin: Origin, lat_lon: Any) -> Floats:
    """[n, 2] east and north; infinite on the far side of the Earth, where they would look near."""
    lat_deg, lon_deg = np.array(lat_lon, float).T
    spots = np.column_stack(origin.to_enu(np.clip(lat_deg, -90, 90), lon_deg))
    spots[(np.abs(lat_deg - origin.lat_deg) > 10) | (np.cos(np.radians(lon_deg - origin.lon_deg)) < 0)] = (
        np.inf
    )
    return spots


def _zone(survey: Survey, area: Area, origin: Origin, *, keep_in: bool) -> Zone:
    ring = _local(origin, area.ring)
    if np.hypot(*ring.T).max() > MAX_RADIUS_M:
        swapped = np.hypot(*_local(origin, np.flip(area.ring, 1)).T).min() < MAX_RADIUS_M
        raise survey.refusal(
            f"{quoted(area.name)} reaches past the limit of {MAX_RADIUS_M / 1000:g} km from the site's middle"
            + ": latitude and longitude are likely swapped" * bool(swapped)
        )
    if area.radius_m is not None:
        return Zone.round(ring[0, 0], ring[0, 1], area.radius_m, keep_in=keep_in, name=area.name)
    polygon = shapely.Polygon(ring)
    if polygon.convex_hull.area < 0.01:
        raise survey.refusal(f"{quoted(area.name)} encloses nothing")
    if not polygon.is_valid:
        east, north = map(float, shapely.is_valid_reason(polygon).partition("[")[2].rstrip("]").split())
        lat_deg, lon_deg = origin.to_lat_lon(east, north)
        raise survey.refusal(f"{quoted(area.name)} crosses itself, near {lat_deg:.6f}, {lon_deg:.6f}")
    return Zone.of(shapely.remove_repeated_points(polygon), area.name)


def _keep_in(survey: Survey, origin: Origin) -> Zone:
    zones = [_zone(survey, area, origin, keep_in=True) for area in survey.areas if not area.keep_out]
    if len(zones) == 1:
        return zones[0]
    polygons = [zone.polygon for zone in zones]
    if survey.overlap_only:
        whole = shapely.intersection_all(polygons)
    else:
        # Fields side by side are joined. One that lies over another may well be meant as a keep-out.
        for one, other in shapely.STRtree(polygons).query(polygons, "intersects").T:
            shared_m2 = polygons[one].intersection(polygons[other]).area if one != other else 0
            if shared_m2 > 0.02 * polygons[one].area and polygons[one].area <= polygons[other].area:
                raise survey.refusal(
                    f"{quoted(zones[one].name)} overlaps {quoted(zones[other].name)}:"
                    " put 'keep-out' in its name, or remove it"
                )
        whole = shapely.union_all(polygons)
    if whole.is_empty or not isinstance(whole, shapely.Polygon) or whole.interiors:
        raise survey.refusal(
            f"its {len(zones)} keep-in areas, such as {quoted(zones[0].name)} and {quoted(zones[1].name)},"
            " do not make one area without gaps: keep one, and mark any keep-outs"
        )
    return Zone.of(whole, zones[0].name)


def _points(survey: Survey, origin: Origin, fence: Fence) -> Points:
    if not survey.points:
        raise survey.refusal("it holds no points")
    spots = _local(origin, [(point.lat_deg, point.lon_deg) for point in survey.points])
    for index in np.flatnonzero(~shapely.intersects_xy(largest_part(fence.free), spots))[:1]:
        point, spot = survey.points[index], spots[index]
        within = [zone for zone in fence.keep_out if shapely.intersects_xy(zone.polygon, *spot)]
        if shapely.intersects_xy(fence.keep_in.polygon, _local(origin, [(point.lon_deg, point.lat_deg)]))[0]:
            cause = "is outside the fence: latitude and longitude are likely swapped, here or in the fence"
        elif within:
            cause = f"is outside the fence, in the keep-out {quoted(within[0].name)}"
        elif shapely.intersects_xy(fence.free, *spot):
            cause = "is cut off from the rest of the site by keep-outs"
        else:
            cause = "is outside the fence"
        raise survey.refusal(f"{quoted(point.name)} at {point.lat_deg:.6f}, {point.lon_deg:.6f} {cause}")
    heights_m = [point.height_m for point in survey.points]
    return Points(tuple(point.name for point in survey.points), np.column_stack([spots, heights_m]))


def _pads(survey: Survey, origin: Origin, fence: Fence) -> Points:
    pads = _points(survey, origin, fence)
    spots = shapely.points(pads.enu_m[:, :2])
    tree = shapely.STRtree(spots)
    for pad in tree.query(fence.free.boundary, "dwithin", FENCE_MARGIN_M)[:1]:
        raise survey.refusal(f"the pad {quoted(pads.names[pad])} is within {FENCE_MARGIN_M:g} m of the fence")
    for one, spot in enumerate(spots):
        for other in set(tree.query(spot, "dwithin", SEPARATION_M - 0.05)) - {one}:
            raise survey.refusal(
                f"the pads {quoted(pads.names[one])} and {quoted(pads.names[other])}"
                f" are less than {SEPARATION_M:g} m apart"
            )
    return pads

"""Reads QGroundControl plans (latitude first) and GeoJSON (longitude first)."""

import json
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from covey.config import Model
from covey.files import read_text
from covey.sites.survey import MAX_FILE_BYTES, LatLon, Point, Survey, quoted, says_keep_out

Position = Annotated[list[float], Field(min_length=2, max_length=4)]
Rings = Annotated[list[list[Position]], Field(min_length=1)]


class _Foreign(Model):
    """Part of another tool's file, which may hold more than is read."""

    model_config = ConfigDict(extra="ignore")


class _PlanPolygon(_Foreign):
    inclusion: bool
    polygon: list[Position]


class _Disc(_Foreign):
    center: Position
    radius: float


class _PlanCircle(_Foreign):
    inclusion: bool
    circle: _Disc


class _PlanFence(_Foreign):
    polygons: list[_PlanPolygon] = Field(default_factory=list)
    circles: list[_PlanCircle] = Field(default_factory=list)


class _PlanMission(_Foreign):
    home: list[float | None] = Field(default_factory=list, alias="plannedHomePosition")


class _Properties(_Foreign):
    keep_out: bool | None = None
    inclusion: bool | None = None
    radius: float | None = None
    radius_m: float | None = None
    height_m: float | None = None


class _Points(_Foreign):
    coordinates: list[Position]


class _Polygons(_Foreign):
    coordinates: list[Rings]


def _whole_number(digits: str) -> int | float:
    """One too long for a machine integer becomes a float, which its field's own limits then check."""
    return int(digits) if len(digits) < 19 else float(digits)


def read_json(survey: Survey) -> None:
    try:
        content = json.loads(read_text(survey.path, MAX_FILE_BYTES), parse_int=_whole_number)
        if isinstance(content, dict) and "fileType" in content:
            _read_plan(survey, content)
        else:
            _read_geojson(survey, content, {})
    except json.JSONDecodeError as error:
        raise survey.refusal(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise survey.refusal("it is nested too deeply") from None


def _read_plan(survey: Survey, plan: dict[str, Any]) -> None:
    if plan["fileType"] != "Plan":
        raise survey.refusal(f"its fileType is {plan['fileType']!r:.40}, not 'Plan'")
    if plan.get("version") != 1:
        raise survey.refusal(f"it is a plan of version {plan.get('version')!r:.40}, and only 1 is known")
    section = plan.get("geoFence") or {"version": 2}
    fence = _PlanFence.parse(section, f"{survey.path}: geoFence.")
    if section.get("version") != 2:
        raise survey.refusal(
            f"its geoFence is of version {section.get('version')!r:.40}, not 2:"
            " save it again in QGroundControl"
        )
    survey.overlap_only = True  # as PX4 reads it
    for index, shape in enumerate(fence.polygons):
        ring = [(lat, lon) for lat, lon, *_ in shape.polygon]
        survey.add_area(f"polygon {index + 1}", ring, not shape.inclusion)
    for index, disc in enumerate(fence.circles):
        lat, lon, *_ = disc.circle.center
        survey.add_area(f"circle {index + 1}", [(lat, lon)], not disc.inclusion, disc.circle.radius)
    match _PlanMission.parse(plan.get("mission") or {}, f"{survey.path}: mission.").home:
        case [float(lat), float(lon), alt_m]:
            survey.home = Point("home", lat, lon, alt_m or 0.0)


def _read_geojson(survey: Survey, node: Any, properties: dict[str, Any]) -> None:
    match node:
        case {"type": "FeatureCollection", "features": list(parts)}:
            for part in parts:
                _read_geojson(survey, part, {})
        case {"type": "GeometryCollection", "geometries": list(parts)}:
            for part in parts:
                _read_geojson(survey, part, properties)
        case {"type": "Feature", "geometry": geometry}:
            given = node.get("properties") or {}
            if not isinstance(given, dict):
                raise survey.refusal("a feature's properties are not an object")
            if geometry is not None:
                _read_geojson(survey, geometry, {key.lower(): value for key, value in given.items()})
        case {"type": str(kind), "coordinates": coordinates}:
            _read_geometry(survey, kind, coordinates, properties)
        case _:
            raise survey.refusal(f"it is neither a QGroundControl plan nor GeoJSON, at {node!r:.60}")


def _read_geometry(survey: Survey, kind: str, coordinates: Any, properties: dict[str, Any]) -> None:
    name = next((str(properties[key]) for key in ("name", "id") if properties.get(key) is not None), "")
    where = f"{survey.path}: in {quoted(name or kind)}, "
    marks = _Properties.parse(properties, where)
    keep_out = marks.keep_out
    if keep_out is None:
        labels = " ".join(str(properties.get(key, "")) for key in ("name", "type", "kind", "role"))
        keep_out = says_keep_out(labels) if marks.inclusion is None else not marks.inclusion
    radius_m = marks.radius if marks.radius_m is None else marks.radius_m
    several = {"coordinates": coordinates if kind.startswith("Multi") else [coordinates]}
    if kind in ("Polygon", "MultiPolygon"):
        for outline, *holes in _Polygons.parse(several, where).coordinates:
            survey.add_polygon(name, _lat_lon(outline), [_lat_lon(hole) for hole in holes], keep_out)
    elif kind in ("Point", "MultiPoint") and (radius_m is not None or not keep_out):
        for spot in _lat_lon(_Points.parse(several, where).coordinates):
            if radius_m is not None:
                survey.add_area(name, [spot], keep_out, radius_m)
            if not keep_out:
                survey.add_point(name, *spot, marks.height_m or 0.0)
    elif keep_out:
        raise survey.refusal(f"the keep-out {quoted(name)} is neither a polygon nor a point with a radius_m")
    elif kind not in ("LineString", "MultiLineString"):
        raise survey.refusal(f"{quoted(kind)} is not a GeoJSON geometry")


def _lat_lon(positions: list[list[float]]) -> list[LatLon]:
    return [(lat, lon) for lon, lat, *_ in positions]

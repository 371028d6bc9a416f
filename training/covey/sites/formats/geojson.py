"""GeoJSON and Esri JSON.

GDAL reads the shapes. It is given nothing else, since it fetches a `crs` that is a link, takes an unknown one
for WGS 84, and drops ED-318's circles.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from covey.sites.formats import gdal
from covey.sites.formats.crs import WGS84, CoordinateSystem
from covey.sites.survey import MAX_AREAS, MAX_FEATURES, Feature, Survey, name_of, quoted, text_of

_UNKNOWN = "it is not GeoJSON, Esri JSON or a QGroundControl plan"
_ESRI_KEYS = ("rings", "paths", "points", "x", "y")
_FIRST_ESRI_CODE = 32768  # Esri's own codes start here; lower ones are EPSG's

Entry = tuple[Feature, dict[str, Any] | None, str | None]  # labels, geometry and coordinate system


def read_features(survey: Survey, content: Any) -> None:
    is_esri = isinstance(content, dict) and bool(content) and "type" not in content
    entries: list[Entry] = []
    for entry in _esri(survey, content) if is_esri else _geojson(survey, content, Feature(), WGS84):
        entries.append(entry)
        survey.limit(len(entries), MAX_FEATURES, "features")
    drawn = [(labels, geometry) for labels, geometry, _ in entries if geometry]
    shapes = iter(_shapes(survey, drawn, is_esri) if drawn else [])
    system = cache(lambda crs: CoordinateSystem(survey, crs))
    for labels, geometry, crs in entries:
        if geometry:
            gdal.add_shape(survey, labels, next(shapes), system(crs))
        else:
            survey.add(labels)


def _shapes(survey: Survey, drawn: list[tuple[Feature, dict[str, Any]]], is_esri: bool) -> list[Any]:
    counts = [len(set(_positions(survey, labels, _coordinates(geometry)))) for labels, geometry in drawn]
    features = [{"type": "Feature", "geometry": geometry} for _, geometry in drawn]
    head = {"geometryType": "esriGeometryPolygon", "fields": []} if is_esri else {"type": "FeatureCollection"}
    content = json.dumps(head | {"features": features}).encode()
    with gdal.opened(survey, "ESRIJSON" if is_esri else "GeoJSON", {".json": content}) as dataset:
        shapes = dataset.read().shapes
        for (labels, _), shape, count in zip(drawn, shapes, counts, strict=True):
            gdal.check_whole(survey, labels, shape, count)
    return shapes


def _geojson(survey: Survey, node: Any, labels: Feature, crs: str) -> Iterator[Entry]:
    if isinstance(node, dict) and node.get("crs") is not None:
        crs = _geojson_crs(survey, node["crs"])
    match node:
        case {"type": "FeatureCollection", "features": list(parts)}:
            layer = Feature(folders=(*labels.folders, text_of(node.get("name"))))
            for part in parts:
                yield from _geojson(survey, part, layer, crs)
        case {"type": "GeometryCollection", "geometries": list(parts)} if parts:
            for part in parts:
                yield from _geojson(survey, part, labels, crs)
        case {"type": "Feature", "geometry": geometry}:
            labels = replace(labels, attributes=_attributes(survey, node.get("properties")))
            labels = replace(labels, name=name_of(labels) or text_of(node.get("id")))
            yield from [(labels, None, crs)] if geometry is None else _geojson(survey, geometry, labels, crs)
        case {"type": str(kind), "coordinates": coordinates} if kind.isalpha():
            match node.get("extent"):
                case {"radius": radius}:  # ED-318's circle, in metres
                    labels = replace(labels, attributes={**labels.attributes, "radius_m": radius})
            yield labels, {"type": kind, "coordinates": coordinates}, crs
        case {"type": "GeometryCollection", "geometries": []}:
            yield labels, None, crs
        case _:
            raise survey.refusal(f"{_UNKNOWN}, at {node!r:.60}")


def _geojson_crs(survey: Survey, member: Any) -> str:
    match member:
        case {"properties": {"name": "WGS84" | "WGS 84" | "CRS84"}}:
            return WGS84
        case {"properties": {"name": str(name)}} | {"properties": {"urn": str(name)}} | str(name) if name:
            return name
        case {"type": "EPSG", "properties": {"code": int(code) | str(code)}}:
            return f"EPSG:{code}"
    raise survey.refusal("its crs is not a name such as EPSG:32654, and Covey follows no link")


def _esri(survey: Survey, content: dict[str, Any]) -> Iterator[Entry]:
    if content.get("exceededTransferLimit"):
        raise survey.refusal("its server sent only some of the features: export it again, whole")
    features = content.get("features", [content if "geometry" in content else {"geometry": content}])
    for feature in features if isinstance(features, list) else [features]:
        geometry = feature.get("geometry") or {} if isinstance(feature, dict) else None
        if not isinstance(geometry, dict) or not {"attributes", "geometry"} & feature.keys():
            raise survey.refusal(f"{_UNKNOWN}, at {feature!r:.60}")
        labels = Feature(_attributes(survey, feature.get("attributes")))
        shape = {key: geometry[key] for key in _ESRI_KEYS if geometry.get(key) not in (None, [])}
        if geometry.keys() & {"curveRings", "curvePaths"}:
            raise survey.refusal(f"{quoted(name_of(labels) or 'a feature')} has curves: densify it first")
        if geometry and not geometry.keys() & _ESRI_KEYS:
            raise survey.refusal(f"{_UNKNOWN}, at {geometry!r:.60}")
        if isinstance(rings := shape.get("rings"), list):  # GDAL compares each ring with every other
            survey.limit(len(rings), MAX_AREAS, "areas")
        reference = geometry.get("spatialReference") or content.get("spatialReference")
        yield labels, shape, _esri_crs(reference)


def _esri_crs(reference: Any) -> str | None:
    match reference:
        case {"latestWkid": int(code)} | {"wkid": int(code)}:
            return f"{'EPSG' if code < _FIRST_ESRI_CODE else 'ESRI'}:{code}"
        case {"wkt": str(wkt)}:
            return wkt
    return text_of(reference) if reference else None


def _attributes(survey: Survey, given: Any) -> dict[str, Any]:
    if not isinstance(given := given or {}, dict):
        raise survey.refusal("a feature's properties are not an object")
    return given


def _coordinates(geometry: dict[str, Any]) -> Any:
    if "x" in geometry or "y" in geometry:
        return [geometry.get("x"), geometry.get("y")]
    return [value for key, value in geometry.items() if key != "type"]


def _positions(survey: Survey, labels: Feature, node: Any, depth: int = 0) -> Iterator[tuple[float, float]]:
    match node:
        case [int(x) | float(x), int(y) | float(y), *more] if _are_numbers(x, y, more):
            yield x, y
        case list() if depth < 5 and all(isinstance(part, list) for part in node):
            for part in node:
                yield from _positions(survey, labels, part, depth + 1)
        case list() if depth >= 5:
            raise survey.refusal("it is nested too deeply")
        case _:
            name = quoted(name_of(labels) or "a feature")
            raise survey.refusal(f"in {name}, {node!r:.60} is not a position of two or three finite numbers")


def _are_numbers(x: float, y: float, more: list[Any]) -> bool:
    """Esri writes null for a height or a measure that it lacks."""
    return (
        math.isfinite(x + y) and len(more) <= 2 and all(isinstance(each, int | float | None) for each in more)
    )

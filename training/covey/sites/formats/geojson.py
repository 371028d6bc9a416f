"""GeoJSON and Esri JSON. GDAL reads the features; what is here guards against what it gets wrong in silence.

- It fetches a `crs` that is a link, and takes an unknown one for WGS 84. So PROJ reads that member instead.
- It drops the radius of an ED-318 circle, and Esri attributes that `fields` does not list.
- It skips a feature, a part or a hole that is malformed.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from covey.sites.formats import gdal
from covey.sites.formats.crs import WGS84, CoordinateSystem
from covey.sites.survey import MAX_AREAS, MAX_ATTRIBUTES, MAX_FEATURES, Survey, quoted, text_of

_CRS_KEYS = ("crs", "spatialreference")  # GDAL takes them in any case
_ATTRIBUTES = ("properties", "attributes")
_POSITIONS = ("coordinates", "rings", "paths", "points")
_FIRST_ESRI_CODE = 32768  # Esri's own codes start here; lower ones are EPSG's


def read_features(survey: Survey, content: Any) -> None:
    if not isinstance(content, dict) or not content.keys() & {"type", "features"}:
        raise survey.refusal("it is not GeoJSON, an Esri JSON feature set or a QGroundControl plan")
    is_esri = "type" not in content
    features = content["features"] if isinstance(content.get("features"), list) else [content]
    survey.limit(len(features), MAX_FEATURES, "features")
    crs = _take_crs(survey, content, features)
    _prepare(survey, content)
    driver, options = ("ESRIJSON", {}) if is_esri else ("GeoJSON", {"ARRAY_AS_STRING": "YES"})
    text = json.dumps(content).replace(r"\u0000", r"\u0020")  # GDAL ends a key or a name at a NUL
    with gdal.opened(survey, driver, {".json": text.encode()}) as dataset:
        layer = dataset.read(**options)
        _check_whole(survey, features, layer.shapes)
    x_y = shapely.get_coordinates(np.array(layer.shapes, object))
    system = (
        CoordinateSystem(survey, crs) if crs or is_esri else _undeclared(survey, np.abs(x_y).max(initial=0))
    )
    gdal.add_layer(survey, layer, system, titles=(text_of(content.get("name")),))


def _check_whole(survey: Survey, features: list[Any], shapes: list[Any]) -> None:
    x_y = shapely.get_coordinates(np.array(shapes, object))
    if len(shapes) != len(features):
        raise survey.refusal('it cannot be read whole: each of its features must be of the type "Feature"')
    read = set(map(tuple, x_y[np.isfinite(x_y).all(axis=1)].tolist()))
    for number, feature in enumerate(features, 1):
        for position in _positions(feature):
            if not all(isinstance(each, int | float) for each in position) or position not in read:
                raise survey.refusal(
                    f"it cannot be read whole: feature {number} is malformed, at {list(position)!r:.60}"
                )


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    """All of them, but for features' attributes."""
    if isinstance(node, dict):
        yield node
        node = [value for key, value in node.items() if key not in _ATTRIBUTES]
    for part in node if isinstance(node, list) else ():
        if isinstance(part, dict | list):
            yield from _objects(part)


def _take_crs(survey: Survey, content: dict[str, Any], features: list[Any]) -> str | None:
    def taken(node: Any) -> set[str | None]:
        members = [each.pop(key) for each in _objects(node) for key in [*each] if key.lower() in _CRS_KEYS]
        return {_crs_name(survey, member) for member in members if member}

    own = [taken(feature) for feature in features]
    outer = taken(content) or {None}
    names = {name for each in own for name in each or outer}
    if len(names) > 1:
        raise survey.refusal("its features are in several coordinate systems: save them in one")
    return names.pop() if names else WGS84


def _crs_name(survey: Survey, member: Any) -> str:
    match member:
        case {"properties": {"name": "WGS84" | "WGS 84" | "CRS84"}}:
            return WGS84
        case {"properties": {"name": str(name)}} | {"properties": {"urn": str(name)}} | str(name) if name:
            return name
        case {"type": "EPSG", "properties": {"code": int(code) | str(code)}}:
            return f"EPSG:{code}"
        case {"latestWkid": wkid} | {"wkid": wkid} if re.fullmatch("[0-9]{1,9}", text_of(wkid)):
            return f"{'EPSG' if int(wkid) < _FIRST_ESRI_CODE else 'ESRI'}:{int(wkid)}"
        case {"wkt": str(wkt)} if wkt:
            return wkt
    raise survey.refusal("its crs is not a name such as EPSG:32654, and Covey follows no link")


def _undeclared(survey: Survey, largest: float) -> CoordinateSystem:
    """As in a table, degrees are WGS 84's unless the site's `crs` is in degrees too."""
    if not survey.crs or ((system := CoordinateSystem(survey, None)).crs.is_projected and largest <= 180):
        return CoordinateSystem(survey, WGS84)
    survey.note(f"it names no coordinate system, so it is read in the site's, {quoted(system.crs.name)}")
    return system


def _prepare(survey: Survey, content: dict[str, Any]) -> None:
    if content.get("exceededTransferLimit"):
        raise survey.refusal("its server sent only some of the features: export it again, whole")
    for key in ("fields", "fieldAliases"):
        content.pop(key, None)
    columns: set[str] = set()
    for each in _objects(content):
        if each.keys() & {"curveRings", "curvePaths"}:
            raise survey.refusal("it has curves: densify them first")
        if isinstance(rings := each.get("rings"), list):  # GDAL compares each ring with every other
            survey.limit(len(rings), MAX_AREAS, "areas")
        if not isinstance(given := each.get("properties") or each.get("attributes") or {}, dict):
            raise survey.refusal("a feature's properties are not an object")
        columns.update(given or each)
        survey.limit(len(columns), MAX_ATTRIBUTES, "attributes")
        match given:
            case {"name": [{"text": str(name)}, *_]}:  # ED-318 gives it in several languages
                given["name"] = name
        extents = (part.get("extent") for part in _objects(each.get("geometry")))
        radii = {text_of(extent.get("radius")) for extent in extents if isinstance(extent, dict)}
        if len(radii) > 1:
            raise survey.refusal("a zone has circles of several radii: give each a feature of its own")
        if radii:
            each["properties"] = given | {"radius_m": radii.pop()}


def _positions(feature: Any) -> Iterator[tuple[Any, ...]]:
    def within(node: Any) -> Iterator[tuple[Any, ...]]:
        if isinstance(node, list) and all(isinstance(part, list) for part in node):
            for part in node:
                yield from within(part)
        elif node is not None:
            yield tuple(node[:2]) if isinstance(node, list) else (node,)

    for each in _objects(feature.get("geometry", feature) if isinstance(feature, dict) else None):
        for key in _POSITIONS:
            yield from within(each.get(key))
        if each.get("x") is not None:
            yield each["x"], each.get("y")

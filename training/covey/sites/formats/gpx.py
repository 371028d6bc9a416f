"""GPX: waypoints are points, and routes and tracks are lines."""

import math
from xml.etree.ElementTree import Element, SubElement, tostring

from covey.files import read_bytes
from covey.sites.formats import gdal
from covey.sites.formats.crs import WGS84, CoordinateSystem
from covey.sites.formats.markup import parse_xml
from covey.sites.measures import number
from covey.sites.survey import MAX_FILE_BYTES, MAX_POINTS, Survey, quoted

_POINTS = ("wpt", "rtept", "trkpt")
_KNOWN = (*_POINTS, "rte", "trk", "trkseg", "name", "type", "ele")


def read_gpx(survey: Survey) -> None:
    given = parse_xml(survey, read_bytes(survey.path, MAX_FILE_BYTES), "GPX")
    if given.tag != "gpx":
        raise survey.refusal(f"it is not valid GPX: it starts with {quoted(given.tag)}")
    survey.limit(len(given.findall("wpt")), MAX_POINTS, "points")
    _copy(survey, given, root := Element("gpx", version="1.1"))
    with gdal.opened(survey, "GPX", {".gpx": tostring(root, short_empty_elements=False)}) as dataset:
        layers = [dataset.read(name) for name in ("waypoints", "routes", "tracks")]
    system = CoordinateSystem(survey, WGS84)
    for layer in layers:
        gdal.add_layer(survey, layer, system)


def _copy(survey: Survey, source: Element, copy: Element) -> None:
    """Only GPX's own tags, and only sound positions: GDAL drops or zeroes a bad one, and says nothing."""
    for child in source:
        if child.tag not in _KNOWN:
            continue
        element = SubElement(copy, child.tag)
        element.text = (child.text or "").strip()
        for key in ("lat", "lon") if child.tag in _POINTS else ():
            value = number(text := child.get(key, ""))
            if value is None or not math.isfinite(value):
                name = quoted(child.findtext("name") or child.tag)
                raise survey.refusal(f"in {name}, the {key} {quoted(text)} is not a number of degrees")
            element.set(key, repr(value))
        _copy(survey, child, element)

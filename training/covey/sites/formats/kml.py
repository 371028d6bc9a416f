"""KML and KMZ.

GDAL reads the shapes. It is given nothing else, since it follows links and forgets which folder holds which.
It also drops a bare ring, a second shape or hole, and data that has no schema, so those are put right first.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, tostring

from covey.files import read_bytes
from covey.sites.formats import gdal
from covey.sites.formats.archive import unzipped
from covey.sites.formats.crs import WGS84, CoordinateSystem
from covey.sites.formats.markup import parse_xml
from covey.sites.survey import MAX_FEATURES, MAX_FILE_BYTES, Feature, Survey, name_of, quoted

_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_POSITION = re.compile(f"({_NUMBER}),({_NUMBER})(,{_NUMBER})?", re.ASCII)
_SHAPE_TAGS = ("Polygon", "LinearRing", "LineString", "Point", "Track")
_UNREAD = {
    "NetworkLink": "a link, which Covey does not follow",
    "GroundOverlay": "a picture",
    "PhotoOverlay": "a picture",
}
_ABOVE_GROUND = ("relativeToGround", "relativeToSeaFloor")

Entry = tuple[Feature, Element | None]  # labels, and one shape


def read_kml(survey: Survey) -> None:
    _read(survey, {PurePosixPath("doc.kml"): read_bytes(survey.path, MAX_FILE_BYTES)})


def read_kmz(survey: Survey) -> None:
    if not (members := unzipped(survey, (".kml",))):
        raise survey.refusal("it holds no KML file")
    _read(survey, members)


def _read(survey: Survey, members: dict[PurePosixPath, bytes]) -> None:
    entries: list[Entry] = []
    for entry in _Outline(survey, members).entries():
        entries.append(entry)
        survey.limit(len(entries), MAX_FEATURES, "features")
    document = SubElement(root := Element("kml", xmlns="http://www.opengis.net/kml/2.2"), "Document")
    counts = [_add_placemark(survey, document, labels, shape) for labels, shape in entries]
    if not entries:
        return
    with gdal.opened(survey, "LIBKML", {".kml": tostring(root)}) as dataset:
        shapes = dataset.read().shapes
    system = CoordinateSystem(survey, WGS84)
    for (labels, element), shape, count in zip(entries, shapes, counts, strict=True):
        gdal.check_whole(survey, labels, shape, count)
        mode = "" if element is None else element.findtext("altitudeMode", "").strip()
        gdal.add_shape(
            survey, labels, shape, system, "height_agl_m" if mode in _ABOVE_GROUND else "elevation"
        )


class _Outline:
    """Walks the folders. A KMZ's links to its own members are followed, and each member is read once."""

    def __init__(self, survey: Survey, members: dict[PurePosixPath, bytes]) -> None:
        self._survey, self._members = survey, members
        self._linked: dict[PurePosixPath, Feature] = {}

    def entries(self) -> Iterator[Entry]:
        for name in sorted(self._members, key=lambda name: (len(name.parts), name.name != "doc.kml")):
            root = parse_xml(self._survey, self._members[name], "KML")
            yield from self._walk(root, self._linked.get(name, Feature()), name.parent)

    def _walk(self, element: Element, outer: Feature, folder: PurePosixPath) -> Iterator[Entry]:
        name = "".join(text for tag in element.iterfind("name") for text in tag.itertext())
        hidden = outer.hidden or element.findtext("visibility", "").strip() in ("0", "false")
        inner = Feature(folders=(*outer.folders, name) if name else outer.folders, hidden=hidden)
        target = folder / unquote(element.findtext("*/href", "").strip())
        if element.tag == "NetworkLink" and target in self._members:
            self._linked[target] = inner
        elif element.tag in _UNREAD:
            yield replace(outer, name=name, unused=_UNREAD[element.tag]), None
        elif element.tag == "Placemark":
            data = {
                each.get("name", ""): each.findtext("value", each.text or "")
                for each in element.iter()
                if each.tag in ("Data", "SimpleData")
            }
            labels = Feature(data, outer.folders, name=name, hidden=hidden)
            if not (shapes := list(_shapes_in(element))):
                yield labels, None
            is_area = any(shape.tag == "Polygon" for shape in shapes)
            pin = replace(labels, unused="the pin that labels an area") if is_area else labels
            yield from ((pin if shape.tag == "Point" else labels, shape) for shape in shapes)
        else:
            for child in element:
                if len(child):
                    yield from self._walk(child, inner, folder)


def _shapes_in(element: Element) -> Iterator[Element]:
    for child in element:
        yield from [child] if child.tag in _SHAPE_TAGS else _shapes_in(child)


def _add_placemark(survey: Survey, document: Element, labels: Feature, shape: Element | None) -> int:
    """Write one shape as GDAL expects it. Returns how many distinct positions it should find."""
    placemark, name = SubElement(document, "Placemark"), quoted(name_of(labels) or "a placemark")
    SubElement(placemark, "name")
    if shape is None:
        return 0
    if shape.tag == "Track":
        lists = [[",".join((each.text or "").split()) for each in shape.iter("coord") if each.text]]
    else:
        rings = [
            *shape.iterfind("outerBoundaryIs//coordinates"),
            *shape.iterfind("innerBoundaryIs//coordinates"),
        ]
        texts = ["".join(each.itertext()) for each in rings or shape.iterfind("coordinates")]
        lists = [re.sub(" ?, ?", ",", " ".join(text.split())).split() for text in texts]
    distinct = set()
    for position in (position for positions in lists for position in positions):
        if not (found := _POSITION.fullmatch(position)):  # GDAL would make a number of it
            raise survey.refusal(f"in {name}, {quoted(position)} is not longitude,latitude")
        distinct.add((float(found[1]), float(found[2])))
    if shape.tag in ("Polygon", "LinearRing"):
        outlines = (
            len(shape.findall("outerBoundaryIs//coordinates")) if shape.tag == "Polygon" else len(lists)
        )
        if outlines != 1:
            raise survey.refusal(f"a polygon of {name} has {outlines} outlines, not one")
        polygon = SubElement(placemark, "Polygon")
        sides = ["outerBoundaryIs"] + ["innerBoundaryIs"] * (len(lists) - 1)
        parents = [SubElement(SubElement(polygon, side), "LinearRing") for side in sides]
    else:
        parents = [SubElement(placemark, "Point" if shape.tag == "Point" else "LineString")] * len(lists)
    for parent, positions in zip(parents, lists, strict=True):
        SubElement(parent, "coordinates").text = " ".join(positions)
    return len(distinct)

"""Mission Planner's files: a .poly or .fen outline, and the MAVLink items of a .waypoints file."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from covey.files import read_text
from covey.sites.formats.mission_items import WAYPOINT, add_item
from covey.sites.measures import number
from covey.sites.survey import MAX_FEATURES, MAX_FILE_BYTES, MAX_VERTICES, Feature, Survey, quoted

HEADER = "QGC WPL"
_RETURN_POINT = Feature(name="return point", unused="where ArduPilot goes after a breach")
# MAV_CMD_NAV_FENCE_*. The values say whether the area is an inclusion.
_FENCE_RETURN, _VERTICES, _CIRCLES = 5000, {5001: True, 5002: False}, {5003: True, 5004: False}
_FENCE_COMMANDS = range(5000, 5100)


class _Item(NamedTuple):
    line: int
    sequence: float
    frame: int
    command: int
    size: float  # a polygon's vertex count, or a circle's radius
    position: list[float]


def _rows(survey: Survey, lines: list[str], start: int, width: int) -> Iterator[tuple[int, list[float]]]:
    for line, text in enumerate(lines[start:], start + 1):
        if not (text := text.strip()) or text.startswith("#"):
            continue
        values = [0.0 if cell.lower() == "nan" and width > 2 else number(cell) for cell in text.split()]
        if len(values) != width or not all(value is not None and abs(value) < 1e12 for value in values):
            raise survey.refusal(f"line {line}, {quoted(text)}, is not {width} numbers with spaces between")
        yield line, [value or 0.0 for value in values]


def read_outline(survey: Survey) -> None:
    """Lines of latitude and longitude. In a .fen, the first is the return point and no corner."""
    lines = read_text(survey.path, MAX_FILE_BYTES).splitlines()
    corners = [values for _, values in islice(_rows(survey, lines, 0, 2), MAX_VERTICES + 3)]
    if survey.path.suffix.lower() == ".fen" and corners:
        if len(corners) < 2 or corners[1] != corners[-1]:
            survey.limit(len(corners) - 2, MAX_VERTICES, "vertices")
            raise survey.refusal("a .fen holds a return point, then corners that end with the first again")
        survey.add(_RETURN_POINT)
        del corners[0]
    if corners:
        survey.add(Feature(name="outline"), "polygon", [corners])


def read_waypoints(survey: Survey) -> None:
    lines = read_text(survey.path, MAX_FILE_BYTES).strip().splitlines()
    if not lines or not re.fullmatch(rf"{HEADER} 1[12]0\s*", lines[0]):
        raise survey.refusal(f"it does not start with {HEADER} 110")
    items = [
        _Item(line, sequence, int(frame), int(command), size, [lat_deg, lon_deg, alt_m])
        for line, (sequence, _, frame, command, size, _, _, _, lat_deg, lon_deg, alt_m, _) in islice(
            _rows(survey, lines, 1, 12), MAX_FEATURES + 1
        )
    ]
    survey.limit(len(items), MAX_FEATURES, "items")
    survey.is_plan = survey.overlap_only = True  # as ArduPilot reads it by default
    counts: Counter[str] = Counter()
    for item in (waiting := iter(items)):
        if item.command in _VERTICES:
            counts["polygon"] += 1
            labels = Feature({"inclusion": _VERTICES[item.command]}, name=f"polygon {counts['polygon']}")
            survey.add(labels, "polygon", [_corners(survey, item, waiting)])
        elif item.command in _CIRCLES:
            counts["circle"] += 1
            attributes = {"inclusion": _CIRCLES[item.command], "radius_m": item.size}
            survey.add(Feature(attributes, name=f"circle {counts['circle']}"), "point", [item.position[:2]])
        elif item.command == _FENCE_RETURN:
            survey.add(_RETURN_POINT)
        elif item.command in _FENCE_COMMANDS:
            raise survey.refusal(f"line {item.line} has the fence command {item.command}, which is unknown")
        elif item.sequence == 0 and item.command == WAYPOINT:  # a mission's first row is its home
            lat_deg, lon_deg, alt_m = item.position
            survey.home = (lat_deg, lon_deg, alt_m) if lat_deg or lon_deg else None
        else:
            add_item(survey, int(item.sequence), item.command, item.frame, [*item.position])


def _corners(survey: Survey, first: _Item, waiting: Iterator[_Item]) -> list[list[float]]:
    """Each vertex gives its polygon's count of them, which is all that parts one polygon from the next."""
    vertices = [first, *islice(waiting, max(int(first.size) - 1, 0))]
    if len(vertices) != first.size or any(
        (each.command, each.size) != (first.command, first.size) for each in vertices
    ):
        raise survey.refusal(
            f"the polygon from line {first.line} does not have the {first.size:g} vertices it names"
        )
    return [each.position[:2] for each in vertices]

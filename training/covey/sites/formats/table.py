"""Tables of points, as people, spreadsheets and flight apps save them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from covey.errors import InputError
from covey.files import read_text
from covey.policy.spec import Floats
from covey.sites.formats import mission_planner
from covey.sites.measures import UNIT, degrees, heading, number
from covey.sites.survey import MAX_ATTRIBUTES, MAX_FILE_BYTES, MAX_POINTS, Feature, Survey, listed, quoted

_DEGREES = "(in)?(decimal)?(deg|degrees|dd|dms|ddm|dm)?(wgs84)?"
# The headings of north and east, in the order that they are preferred.
_AXES = {
    ("latitude", "longitude"): (
        f"(gps|osd)?(lat|latitude){_DEGREES}n?",
        f"(gps|osd)?(lon|long|lng|longitude){_DEGREES}e?",
    ),
    ("northing", "easting"): (f"(utm)?(north|northing){UNIT}", f"(utm)?(east|easting){UNIT}"),
    ("Y", "X"): (
        "(point)?y(coord|coordinate)?(m|lat|latitude)?",
        "(point)?x(coord|coordinate)?(m|lon|longitude)?",
    ),
}
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    axes: tuple[str, str]  # north's name, then east's
    columns: list[int]


def read_table(survey: Survey) -> None:
    text = read_text(survey.path, MAX_FILE_BYTES)
    if text.startswith(mission_planner.HEADER):  # it is saved as .txt too
        mission_planner.read_waypoints(survey)
        return
    survey.is_table = True
    lines = io.StringIO(text, newline=None).readlines()
    try:
        header = _find_header(survey, lines)
        rows = list(_read_rows(survey, lines, header))
    except csv.Error as error:
        raise survey.refusal(f"it is not valid CSV, perhaps for an unclosed quote: {error}") from None
    if rows:
        lat_lon = _in_wgs84(survey, header, np.array([place for _, place in rows]))
        for (labels, _), place in zip(rows, lat_lon, strict=True):
            survey.add(labels, "point", [place])


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield start + reader.line_num, cells


def _find_header(survey: Survey, lines: list[str]) -> _Header:
    """A comment may be the header, if no other line is."""
    numbered = sorted(enumerate(lines[:_HEADER_WITHIN_LINES], 1), key=lambda each: each[1].startswith("# "))
    for (line, text), delimiter in product(numbered, ",;\t|"):
        cells = next((cells for _, cells in _rows([text], 0, delimiter)), [])
        survey.limit(sum(map(bool, cells)), MAX_ATTRIBUTES, "columns")
        for axes, patterns in _AXES.items():
            found = [
                [index for index, cell in enumerate(cells) if cell and re.fullmatch(pattern, heading(cell))]
                for pattern in patterns
            ]
            if all(found):
                for axis, columns in zip(axes, found, strict=True):
                    if len(columns) > 1:
                        raise survey.refusal(f"line {line} has {len(columns)} {axis} columns")
                return _Header(line, delimiter, cells, axes, [columns[0] for columns in found])
    raise survey.refusal(
        "it has no header line with the columns lat and lon, latitude and longitude, X and Y,"
        " or easting and northing"
    )


def _read_rows(survey: Survey, lines: list[str], header: _Header) -> Iterator[tuple[Feature, list[float]]]:
    keys, count = _keys(header.cells), 0
    for line, row in _rows(lines, header.line, header.delimiter):
        if row == header.cells:
            continue
        try:
            place = _place(survey, header, line, row)
        except InputError:
            if not lines[line - 1].startswith("#"):
                raise
            # A point may be named "# 2", so only a line that is no point is a comment.
            survey.note("lines that start with # and hold no point are read as comments")
            continue
        survey.limit(count := count + 1, MAX_POINTS, "points")
        yield Feature(dict(zip(keys, row, strict=False))), place


def _keys(cells: list[str]) -> list[str]:
    """A repeated heading gains a space, so that neither column hides the other."""
    return [cell and cell + " " * cells[:index].count(cell) for index, cell in enumerate(cells)]


def _place(survey: Survey, header: _Header, line: int, row: list[str]) -> list[float]:
    if any(row[len(header.cells) :]):
        raise survey.refusal(
            f"line {line} has more cells than the header: decimal commas need semicolons between cells"
        )
    place = []
    for axis, column, hemispheres in zip(header.axes, header.columns, ("NS", "EW"), strict=True):
        text = row[column] if column < len(row) else ""
        is_length = axis in ("northing", "easting")
        if (value := number(text) if is_length else degrees(text, hemispheres)) is None:
            expected = "a number" if is_length else f"degrees, as in 35.8995 or 35°53'58.1\"{hemispheres[0]}"
            raise survey.refusal(f"on line {line}, the {axis} {quoted(text)} is not {expected}")
        place.append(value)
    return place


def _in_wgs84(survey: Survey, header: _Header, north_east: Floats) -> Floats:
    """Degrees are WGS 84's unless the site's `crs` is in degrees too. All else needs that key."""
    in_degrees = header.axes[0] == "latitude"
    may_be_degrees = in_degrees or (header.axes[0] == "Y" and (np.abs(north_east) <= 180).all())
    if may_be_degrees and not survey.crs:
        return north_east

    from covey.sites.formats.crs import ASK_FOR_CRS, CoordinateSystem

    columns = listed([header.cells[column] for column in reversed(header.columns)])
    if not survey.crs:
        raise survey.refusal(f"its columns {columns} are not degrees: {ASK_FOR_CRS}")
    system = CoordinateSystem(survey, None)
    if may_be_degrees and system.crs.is_projected:
        return north_east
    # Surveyors in Japan, Korea and much of Europe call the northing X, and QGIS never does.
    if header.axes[0] == "Y" and system.crs.is_projected and system.crs.axis_info[0].direction != "east":
        raise survey.refusal(
            f"in {quoted(system.crs.name)}, X may be either axis: head {columns} easting and northing"
        )
    return system.to_lat_lon(north_east[:, ::-1])

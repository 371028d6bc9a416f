"""Turns the rows of a fence or keep-out table into areas. A row that may be no corner is refused."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from covey.errors import InputError
from covey.sites.measures import heading, radius_m, words
from covey.sites.roles import Role, marked_role, roles_line
from covey.sites.survey import Feature, Survey, listed, quoted, text_of

_KIND = re.compile("(zone|area|fence|point|feature)?(type|kind|class|category|role|layer|code)")
_GROUPING = re.compile("name|label|id$|area|zone|field|polygon|part|ring|role", re.IGNORECASE)
_NUMBERING = re.compile(r"\b(\d+|[a-z]|[ns][ew]|(north|south)?(east|west)?|corner|point)\b")
_NO_CORNER = re.compile(r"\b((launch|heli)?pads?|launch|take ?off|landing|home|rally|target|obstacle)\b")


def corners_joined(survey: Survey, roles: Mapping[str, Role], *, must_close: bool) -> list[Feature]:
    """Plain rows are corners, in order. Circles, and rows that `roles` sets aside, stay as they are."""
    if not (survey.is_table and survey.features):
        return survey.features
    uses = Counter(row.name for row in survey.features)
    rows: list[Feature] = []
    others: list[Feature] = []
    for row in survey.features:
        is_aside = uses[row.name] < 3 and roles.get(row.name) in ("ignore", "keep-out")
        (others if is_aside or radius_m(survey, row) is not None else rows).append(row)
    rings, rest = _closed_rings(rows)
    if others and not rings and (must_close or len(rest) < 3):
        return survey.features
    if rings and rest:
        raise _no_corners(survey, rest, roles, uses, "remove them, or end each area with its first row again")
    if must_close and rest:
        raise survey.refusal(
            "its rows may be corners or separate obstacles:"
            " end each area with its first row again, or add a radius_m column"
        )
    areas = []
    for ring in [closed[:-1] for closed in rings] or [rest]:
        _check_one_area(survey, ring)
        if odd := [row for row in _odd_rows(survey, ring) if roles.get(row.name) != "keep-in"]:
            raise _no_corners(
                survey,
                odd,
                roles,
                uses,
                "remove each, give it a radius_m, make a true corner keep-in under roles",
            )
        corners = np.concatenate([row.rings[0] for row in ring])
        survey.count_area([corners])
        name = ring[0].name if uses[ring[0].name] >= 3 else "outline"
        marks = {marked_role(survey, row) for row in ring}
        role = marks.pop() if len(marks) == 1 else None
        areas.append(Feature({"role": role}, shape="polygon", rings=(corners,), name=name))
    count = "one area" if len(areas) == 1 else f"{len(areas)} areas"
    survey.note(f"its {len(rows):,} rows are read as the corners of {count}, in order")
    return areas + others


def _closed_rings(rows: list[Feature]) -> tuple[list[list[Feature]], list[Feature]]:
    """The runs of rows that end where they began, and the rows after the last."""
    rings: list[list[Feature]] = []
    ring: list[Feature] = []
    for _, (row, *_) in groupby(rows, lambda row: row.rings[0].tobytes()):  # a logger at rest repeats itself
        ring.append(row)
        if len(ring) > 3 and (row.rings[0] == ring[0].rings[0]).all():
            rings.append(ring)
            ring = []
    return rings, ring


def _check_one_area(survey: Survey, rows: list[Feature]) -> None:
    for key in (key for key in rows[0].attributes if _GROUPING.search(key) or _KIND.fullmatch(heading(key))):
        values = [text_of(row.attributes.get(key)) for row in rows]
        for labels in (values, [value.rstrip("0123456789") for value in values]):
            runs = [len(list(run)) for _, run in groupby(labels)]
            if len(runs) > 1 and min(runs) >= 3:
                raise survey.refusal(
                    f"{quoted(key)} parts its rows into {len(runs)} areas:"
                    " end each with its first row again, or remove that column if they are one"
                )


def _odd_rows(survey: Survey, rows: list[Feature]) -> list[Feature]:
    """Those whose role, kind or style of name is not that of the others."""
    named = {row for row in rows if _NO_CORNER.search(words(row.name))}
    marked = {row for row in rows if marked_role(survey, row) == "keep-out"}
    odd = {row for some in (named, marked) if len(some) < len(rows) for row in some}
    for kinds in _kinds(rows):
        ((usual, count),) = Counter(kinds).most_common(1)
        if count >= 3 and any(kinds[1:]):  # the first row alone may label them all
            odd |= {row for row, kind in zip(rows, kinds, strict=True) if kind != usual}
    return [row for row in rows if row in odd]


def _kinds(rows: list[Feature]) -> Iterator[list[str]]:
    yield [_NUMBERING.sub("", words(row.name)).strip() for row in rows]
    for key in rows[0].attributes:
        if _KIND.fullmatch(heading(key)):
            yield [words(text_of(row.attributes.get(key))) for row in rows]


def _no_corners(
    survey: Survey, rows: list[Feature], roles: Mapping[str, Role], uses: Counter[str], fix: str
) -> InputError:
    names = [*dict.fromkeys(row.name for row in rows)]
    if len(rows) < 3 and all(uses[name] < 3 for name in names):  # more may be a keep-out's corners
        line = roles_line({**roles, **dict.fromkeys(names, "ignore")})
        fix += f", or check this line and add it to a site TOML: {line}"
    return survey.refusal(f"the rows of {listed(names)} may not be corners like the others: {fix}")

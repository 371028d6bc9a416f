"""Points' heights above the ground. A height above the sea is never taken for one."""

import re
from collections.abc import Sequence
from functools import lru_cache

from covey.sites.geometry import Fence, Origin
from covey.sites.measures import UNIT, heading, metres
from covey.sites.survey import Feature, Survey, listed, quoted, text_of

USUAL_CEILING_M = 120.0
HIGHEST_M = 5000.0
NEAR_GROUND_ALT_M = 15.0

_GROUND = "(agl|above(the)?(ground|takeoff|home)(level)?)"
_HEIGHT = "(height|altitude|alt|up)"
# Headings in the order that they are preferred. Those of rank 0 say what they are measured from.
_RANKED = (
    (0, re.compile(f"{_HEIGHT}?{_GROUND}{UNIT}")),
    (0, re.compile(f"{_HEIGHT}{UNIT}{_GROUND}")),
    (0, re.compile(f"rel(ative)?{_HEIGHT}{UNIT}")),
    (1, re.compile(f"(osd)?(height|up){UNIT}")),
    (2, re.compile(f"(altitude|alt){UNIT}")),
)
_LIKE_A_HEIGHT = re.compile("height|altitude|elev|msl|^(ele|alt|z)(m|ft)?$")


@lru_cache(1024)
def _rank_and_unit(key: str) -> tuple[int, str | None] | None:
    matches = ((rank, pattern.fullmatch(heading(key))) for rank, pattern in _RANKED)
    return next(((rank, found["unit"]) for rank, found in matches if found), None)


def heights_m(survey: Survey, points: Sequence[Feature], origin: Origin, fence: Fence) -> list[float]:
    heights, unsure = [], []
    for point in points:
        ranked = {key: found for key in point.attributes if (found := _rank_and_unit(key))}
        rank = min((rank for rank, _ in ranked.values()), default=None)
        keys = [key for key in ranked if ranked[key][0] == rank and text_of(point.attributes[key])]
        values = [metres(survey, point, key, ranked[key][1]) for key in keys] or [0.0]
        if max(values) - min(values) > 0.1:
            raise survey.refusal(f"{quoted(point.name)} has heights that differ: {listed(keys)}")
        most_m = max(USUAL_CEILING_M, fence.max_height_m) if rank else HIGHEST_M
        if not -USUAL_CEILING_M <= values[0] <= most_m:
            raise survey.refusal(_doubt(keys[0], point, values[0]))
        if rank and keys and heading(keys[0]) != "heightm":  # that heading is Covey's own
            unsure.append((keys[0], point, values[0]))
        heights.append(values[0])
    if unsure:
        # On low ground, heights above the sea look plausible. They show only beside the ground's own.
        offset_m = max(abs(height_m - origin.alt_m) for *_, height_m in unsure)
        if offset_m < NEAR_GROUND_ALT_M < origin.alt_m / 2:
            raise survey.refusal(_doubt(*unsure[0]))
        survey.note(f"{quoted(unsure[0][0])} is read as the height above the ground")
    if not any(heights):
        _note_unused(survey, points)
    return heights


def _doubt(key: str, point: Feature, height_m: float) -> str:
    return (
        f"{quoted(key)} puts {quoted(point.name)} {height_m:,.6g} m up, which is likely above sea level:"
        " give heights above the ground as height_agl_m, or rename it elevation to leave it unused"
    )


def _note_unused(survey: Survey, points: Sequence[Feature]) -> None:
    keys = {
        key: None
        for point in points
        for key, value in point.attributes.items()
        if _LIKE_A_HEIGHT.search(heading(key)) and text_of(value) not in ("", "0")
    }
    if keys:
        survey.note(f"its points are put on the ground: {listed([*keys])} is not a height above it")

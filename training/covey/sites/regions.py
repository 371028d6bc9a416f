"""Areas that are no part of the fence. They keep their holes, and their names give them no role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import shapely

from covey.policy.spec import Floats
from covey.sites.areas import NO_AREA, LeftOut
from covey.sites.geometry import CIRCLE_SIDES, Fence, Origin
from covey.sites.measures import radius_m
from covey.sites.points import nearby
from covey.sites.survey import MAX_RADIUS_M, Feature, Survey, quoted

SMALLEST_M2 = 0.01
_TOUCH_M = 0.001  # rings traced from a grid touch, and rounding may make them overlap by this much


@dataclass(frozen=True)
class Region:
    feature: Feature
    rings: tuple[Floats, ...]  # each [n, 2] east and north: the outline, then its holes
    shape: shapely.Geometry
    radius_m: float | None = None
    weight: float = 1.0

    @property
    def name(self) -> str:
        return self.feature.name


def named(features: Sequence[Feature]) -> list[Feature]:
    """A refusal or a listing must be able to name each one."""
    numbers = {stem: count(1) for stem in ("area", "feature")}
    stems = ("area" if each.is_outline else "feature" for each in features)
    return [
        each if each.name else replace(each, name=f"{stem} {next(numbers[stem])}")
        for each, stem in zip(features, stems, strict=True)
    ]


def set_aside(feature: Feature) -> LeftOut:
    reason = "an area that no list takes" if feature.is_outline else NO_AREA[feature.shape]
    return LeftOut(feature.name, feature.unused or reason, feature)


def is_region(survey: Survey, feature: Feature) -> bool:
    return feature.is_outline or radius_m(survey, feature) is not None


def read_region(survey: Survey, feature: Feature, origin: Origin, fence: Fence) -> Region:
    name = quoted(feature.name)
    rings = [nearby(survey, feature.name, ring, origin, fence) for ring in feature.rings]
    if (radius := radius_m(survey, feature)) is not None:
        if not 0 < radius <= MAX_RADIUS_M:
            raise survey.refusal(
                f"the radius of {name} is {radius:g} m: it must be over 0, and at most {MAX_RADIUS_M:,.0f} m"
            )
        survey.count_area(feature.rings)
        circle = shapely.Point(rings[0][0]).buffer(radius, quad_segs=CIRCLE_SIDES // 4)
        return Region(feature, (shapely.get_coordinates(circle)[:-1],), circle, radius)
    if any(len(np.unique(ring, axis=0)) < 3 for ring in rings):
        raise survey.refusal(f"{name} has an outline or a hole with fewer than three corners")
    # A path's end may overshoot its start, and a polygon's repeats it.
    outline, *holes = (
        ring[:-1] if feature.shape == "line" or all(ring[0] == ring[-1]) else ring for ring in rings
    )
    drawn = shapely.Polygon(outline, holes)
    shape = shapely.make_valid(drawn, method="structure", keep_collapsed=False)
    if abs(shape.area - drawn.area) > _TOUCH_M * drawn.length:
        raise survey.refusal(f"{name} crosses itself, or has a hole that is not within it")
    return Region(feature, (outline, *holes), shape)


def over_free_area(regions: Sequence[Region], fence: Fence) -> tuple[list[Region], list[LeftOut]]:
    """Those that a vehicle can fly over some of, and the others."""
    kept, left_out = [], []
    for region in regions:
        if region.shape.area < SMALLEST_M2:
            left_out.append(LeftOut(region.name, "it encloses nothing", region.feature))
        elif fence.free.intersection(region.shape).area < SMALLEST_M2:
            left_out.append(LeftOut(region.name, "wholly outside the fence or in keep-outs", region.feature))
        else:
            kept.append(region)
    return kept, left_out

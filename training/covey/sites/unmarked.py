"""Refuses a fence that would rest on an area with no role, and suggests the roles to give."""

import re

import numpy as np
import shapely

from covey.policy.spec import Floats
from covey.sites.areas import Area, Areas
from covey.sites.fencing import SEAM_M, rough_metres, rough_shape
from covey.sites.geometry import Origin
from covey.sites.measures import words
from covey.sites.roles import Role
from covey.sites.survey import Survey, listed, quoted

MOST_LISTED = 10
# Only a name made wholly of these is suggested as more ground to fly over: "School field" is not.
_PARCEL = re.compile(
    r"((field|paddock|parcel|plot|meadow|pasture|block|upper|lower|top|bottom|north|south|east|west"
    r"|(north|south)(east|west)|[ns][ew]) )+(\d+ |[a-z] )*"
)


def check_declared(survey: Survey, areas: Areas, origin: Origin) -> None:
    """One area is the fence. Of several, any that is not marked may be a keep-out or an old draft."""
    if all(area.role for area in areas.keep_in):
        return
    shapes = {area.name: shapely.make_valid(rough_shape(area, origin)) for area in areas.keep_in}
    if len(shapes) == 1:
        _check_sole_area(survey, areas, origin, *shapes.values())
        return
    sizes = [
        f"{quoted(a.name)} ({'hidden, ' * a.hidden}{'keep-in, ' * bool(a.role)}{shapes[a.name].area:,.0f} m²)"
        for a in sorted(areas.keep_in, key=lambda area: bool(area.role))[:MOST_LISTED]
    ]
    raise survey.refusal(
        f"it has {len(shapes)} areas that may be flown in, and does not say that each is keep-in:"
        f" {', '.join(sizes + ['…'] * (len(shapes) > MOST_LISTED))}."
        " Check each role (keep-in, keep-out or ignore), and add this line after the fence in a site TOML:"
        f" {areas.roles_line(_safe_roles(areas.keep_in, shapes))}"
    )


def _safe_roles(areas: list[Area], shapes: dict[str, shapely.Geometry]) -> dict[str, Role]:
    """The line may be pasted unread, so an area in doubt is a keep-out."""
    marked = [area for area in areas if area.role]
    main = marked or [max(areas, key=lambda area: (not area.hidden, shapes[area.name].area))]
    ground = shapely.union_all([shapes[area.name] for area in main])

    def role(area: Area) -> Role:
        shape = shapes[area.name]
        shared_m2 = shape.intersection(ground).area
        if area is main[0]:
            return "keep-in"
        if shared_m2 > 0.9 * ground.area:  # as a keep-out it would leave nothing
            return "ignore"
        if shared_m2 > shape.area / 2:
            return "keep-out"
        if area.hidden:
            return "ignore"
        adjoins = shape.distance(ground) < SEAM_M
        return (
            "keep-in" if not marked and adjoins and _PARCEL.fullmatch(words(area.name) + " ") else "keep-out"
        )

    return {area.name: role(area) for area in areas if not area.role}


def _check_sole_area(survey: Survey, areas: Areas, origin: Origin, shape: shapely.Geometry) -> None:
    """It may be only what is left, when the field was drawn as open lines or as pins at its corners."""
    (area,) = areas.keep_in
    line = areas.roles_line({area.name: "keep-in"})
    if_fence = f"If {quoted(area.name)} is the fence, add to a site TOML: {line}"
    if area.hidden:
        raise survey.refusal(f"its only area is hidden, and may be an old draft. {if_fence}")
    for kind in ("line", "point"):
        spots = {
            each.name: rough_metres(feature.rings[0], origin)
            for each in areas.left_out
            if (feature := each.feature)
            and feature.shape == kind
            and not feature.unused
            and areas.decided[feature] != "ignore"
        }
        if not spots or _spread_m2(np.concatenate([*spots.values()])) <= shape.convex_hull.area:
            continue
        widest = max(spots, key=lambda name: _spread_m2(spots[name]))
        if _spread_m2(spots[widest]) > shape.convex_hull.area:
            rival = f"the open line {quoted(widest)}"
            closed = areas.roles_line({widest: "keep-in", area.name: "keep-out"})
            fix = f"To close that line as the fence, use {closed}"
        else:
            rival, fix = f"the {kind}s {listed([*spots])}", "If those outline the fence, draw it as an area"
        raise survey.refusal(f"its only area has no role, and spans less than {rival}. {fix}. {if_fence}")


def _spread_m2(spots: Floats) -> float:
    return shapely.multipoints(spots).convex_hull.area

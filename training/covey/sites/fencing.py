"""Builds a site's origin and its one fence from its areas."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pymap3d import rcurve

from covey.policy.spec import Floats
from covey.sites.areas import Area, Areas, LeftOut
from covey.sites.geometry import Origin, Zone
from covey.sites.roles import Role
from covey.sites.survey import MAX_RADIUS_M, Survey, listed, quoted

SEAM_M = 0.2  # fields drawn side by side rarely share their corners exactly
FAR_M = 1000.0  # a keep-out this far from the fence would only use up an autopilot's few vertices
_ROUND_THE_EARTH_M = 4e7


@dataclass(frozen=True)
class Zones:
    parts: list[Zone]  # the keep-in areas as they were drawn
    keep_in: Zone
    keep_out: list[Zone]
    left_out: list[LeftOut]


def origin_of(survey: Survey, areas: Areas, ground_alt_m: float | None) -> Origin:
    """The middle of the keep-in areas."""
    if not areas.keep_in:
        raise survey.refusal(_why_no_fence(survey, areas))
    corners = np.concatenate([area.ring for area in areas.keep_in])
    if survey.home:
        lat_deg, lon_deg, alt_m = survey.home
        if np.abs(corners[0] - (lon_deg, lat_deg)).max() < 0.2 < abs(lat_deg - lon_deg):
            raise survey.refusal(
                "the fence is far from the home position: latitude and longitude are likely swapped"
            )
        ground_alt_m = alt_m if ground_alt_m is None else ground_alt_m
    first = Origin(lat_deg=corners[0, 0], lon_deg=corners[0, 1], alt_m=ground_alt_m or 0.0)
    east, north = first.to_enu(*corners.T)  # in metres, so that the 180th meridian is no edge
    lat_deg, lon_deg = first.to_lat_lon((east.min() + east.max()) / 2, (north.min() + north.max()) / 2)
    return Origin(lat_deg=round(float(lat_deg), 7), lon_deg=round(float(lon_deg), 7), alt_m=first.alt_m)


def _why_no_fence(survey: Survey, areas: Areas) -> str:
    if names := [area.name for area in areas.keep_out if area.survey is survey]:
        return (
            f"it holds only keep-outs ({listed(names)}), by their own marks or the name of their folder,"
            " layer or file: draw a keep-in area round them,"
            " or name the one to fly in under roles in a site TOML"
        )
    cause = "it holds no fence: draw a keep-in polygon or circle"
    if lines := [each.name for each in areas.left_out if each.feature and each.feature.shape == "line"]:
        name = lines[0]
        line = areas.roles_line({name: "keep-in"})
        return f"{cause}, or to close the open line {quoted(name)}, add to a site TOML: {line}"
    return cause + "".join(
        f" ({quoted(each.name)} is left out: {each.reason})" for each in areas.left_out[:1]
    )


def check_declared(survey: Survey, areas: Areas, origin: Origin) -> None:
    """One area is the fence. Of several, any that is not marked may be a keep-out or an old draft."""
    unmarked = [area for area in areas.keep_in if area.role is None]
    if len(areas.keep_in) == 1 or not unmarked:
        return
    shapes = {area.name: shapely.make_valid(_rough_shape(area, origin)) for area in areas.keep_in}
    largest = max(shapes.values(), key=lambda shape: shape.area)

    def likely_role(area: Area) -> Role:
        if (shape := shapes[area.name]) is not largest and shape.intersection(largest).area > shape.area / 2:
            return "keep-out"
        return "ignore" if area.hidden else "keep-in"

    sizes = [
        f"{quoted(a.name)} ({'hidden, ' * a.hidden}{shapes[a.name].area:,.0f} m²)" for a in unmarked[:10]
    ]
    raise survey.refusal(
        f"it has {len(shapes)} areas that may be flown in, and does not say that each is keep-in:"
        f" {', '.join(sizes + ['…'] * (len(unmarked) > 10))}. Check each role (keep-in, keep-out or ignore),"
        " and add this line after the fence in a site TOML:"
        f" {areas.roles_line({area.name: likely_role(area) for area in unmarked})}"
    )


def check_keep_out_file(survey: Survey, areas: Areas, origin: Origin) -> None:
    """One with nothing in the region is likely the wrong file, or in the wrong coordinate system."""
    own = [area for area in areas.keep_out if area.survey is survey]
    if not own:
        raise survey.refusal("it holds no area")
    if all(_rough_shape(area, origin).distance(shapely.Point(0, 0)) > MAX_RADIUS_M for area in own):
        raise survey.refusal(
            f"none of its areas is within {MAX_RADIUS_M / 1000:g} km of the site: check its coordinates"
        )


def zones_of(survey: Survey, areas: Areas, origin: Origin) -> Zones:
    parts = [_zone(area, origin) for area in areas.keep_in]
    keep_in, gaps = _joined(survey, parts)
    keep_out, left_out = [], []
    for area in areas.keep_out:
        if reason := _too_far(area, origin, keep_in):
            left_out.append(LeftOut(area.name, reason))
        else:
            keep_out.append(_zone(area, origin))
    covered = shapely.STRtree([zone.polygon for zone in keep_out])
    for pin in areas.pins:
        if reason := _too_far(pin, origin, keep_in):
            left_out.append(LeftOut(pin.name, reason))
        elif len(within := covered.query(shapely.Point(local(origin, pin.ring)[0]), "intersects")):
            left_out.append(LeftOut(pin.name, f"a pin in the keep-out {quoted(keep_out[within[0]].name)}"))
        else:
            raise pin.survey.refusal(
                f"the keep-out {quoted(pin.name)} is a point with no size: give it a radius_m, or add to a"
                f" site TOML: {areas.roles_line({pin.name: 'ignore'})}"
            )
    return Zones(parts, keep_in, keep_out + gaps, left_out)


def local(origin: Origin, lat_lon: ArrayLike) -> Floats:
    """[n, 2] east and north; infinite on the far side of the Earth, where they would look near."""
    lat_deg, lon_deg = np.array(lat_lon, float).T
    spots = np.column_stack(origin.to_enu(np.clip(lat_deg, -90, 90), lon_deg))
    beyond = (np.abs(lat_deg - origin.lat_deg) > 10) | (np.cos(np.radians(lon_deg - origin.lon_deg)) < 0)
    spots[beyond] = np.inf
    return spots


def _rough_metres(ring: Floats, origin: Origin) -> Floats:
    """East and north in a plate carrée: finite anywhere on Earth, and true near the origin."""
    east_deg = np.unwrap((ring[:, 1] - origin.lon_deg + 180) % 360 - 180, period=360)
    radii_m = rcurve.parallel(origin.lat_deg), rcurve.meridian(origin.lat_deg)
    return np.radians(np.column_stack([east_deg, ring[:, 0] - origin.lat_deg])) * radii_m


def _rough_shape(area: Area, origin: Origin) -> shapely.Geometry:
    spots = _rough_metres(area.ring, origin)
    if len(spots) > 1:
        return shapely.Polygon(spots)
    point = shapely.Point(spots[0])
    return point.buffer(min(area.radius_m, _ROUND_THE_EARTH_M)) if area.radius_m else point


def _reach_m(ring: Floats, origin: Origin) -> Floats:
    return np.hypot(*local(origin, ring).T)


def _check_not_swapped(area: Area, origin: Origin) -> None:
    if _reach_m(np.flip(area.ring, 1), origin).min() < MAX_RADIUS_M < _reach_m(area.ring, origin).max():
        raise area.survey.refusal(
            f"{quoted(area.name)} is far from the site's middle: latitude and longitude are likely swapped"
        )


def _too_far(area: Area, origin: Origin, keep_in: Zone) -> str:
    """Why a zone of a regional file does not matter here, or nothing."""
    distance_m = _rough_shape(area, origin).distance(keep_in.polygon)
    if distance_m <= FAR_M:
        return ""
    _check_not_swapped(area, origin)
    return f"about {distance_m / 1000:,.0f} km from the fence"


def _zone(area: Area, origin: Origin) -> Zone:
    refusal, name = area.survey.refusal, quoted(area.name)
    if _reach_m(area.ring, origin).max() > MAX_RADIUS_M:
        _check_not_swapped(area, origin)
        raise refusal(f"{name} reaches past the limit of {MAX_RADIUS_M / 1000:g} km from the site's middle")
    ring = local(origin, area.ring)
    if area.radius_m is not None:
        if area.radius_m > MAX_RADIUS_M:
            raise refusal(f"the radius of {name} is over the limit of {MAX_RADIUS_M:,.0f} m")
        east_m, north_m = ring[0]
        return Zone.round(east_m, north_m, area.radius_m, keep_in=area.role != "keep-out", name=area.name)
    polygon = shapely.Polygon(ring)
    if polygon.convex_hull.area < 0.01:
        raise refusal(f"{name} encloses nothing")
    if not polygon.is_valid:
        east, north = map(float, shapely.is_valid_reason(polygon).partition("[")[2].rstrip("]").split())
        lat_deg, lon_deg = origin.to_lat_lon(east, north)
        raise refusal(f"{name} crosses itself, near {lat_deg:.6f}, {lon_deg:.6f}")
    return Zone.of(shapely.remove_repeated_points(polygon), area.name)


def _joined(survey: Survey, parts: list[Zone]) -> tuple[Zone, list[Zone]]:
    """The one keep-in area, and the ground that its parts surround but do not cover."""
    if len(parts) == 1:
        return parts[0], []
    polygons = [zone.polygon for zone in parts]
    if survey.overlap_only:
        survey.note(f"only what its {len(parts)} keep-in areas share is inside, as an autopilot reads them")
        whole, cause = shapely.intersection_all(polygons), "do not share one area"
    else:
        whole, cause = shapely.union_all(polygons), "do not touch, and no vehicle could cross between them"
        inner, outer = shapely.STRtree(polygons).query(polygons, "within")
        if nested := [parts[index].name for index in np.unique(inner[inner != outer])]:
            survey.note(f"marked keep-in inside another keep-in area, and so flown over: {listed(nested)}")
        if not isinstance(whole, shapely.Polygon) or whole.interiors:
            whole = whole.buffer(SEAM_M / 2, join_style="mitre").buffer(-SEAM_M / 2, join_style="mitre")
    if whole.is_empty or not isinstance(whole, shapely.Polygon):
        raise survey.refusal(
            f"its keep-in areas {listed([zone.name for zone in parts])} {cause}:"
            " keep one, and make the others ignore under roles in a site TOML"
        )
    gaps = [
        Zone.of(shapely.Polygon(ring), f"gap {index + 1} between the keep-in areas")
        for index, ring in enumerate(whole.interiors)
    ]
    return Zone.of(whole, parts[0].name), gaps

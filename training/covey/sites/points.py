"""A site's pads and lists of points, checked against its fence."""

from dataclasses import dataclass

import numpy as np
import shapely

from covey.policy.spec import Floats
from covey.sites.distances import FENCE_MARGIN_M, SEPARATION_M
from covey.sites.fencing import FAR_M, local
from covey.sites.geometry import Fence, Origin, largest_part
from covey.sites.heights import heights_m
from covey.sites.survey import MAX_RADIUS_M, Feature, Survey, listed, quoted


@dataclass(frozen=True)
class Points:
    features: tuple[Feature, ...]
    enu_m: Floats  # [points, 3]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)


def read_points(survey: Survey, features: tuple[Feature, ...], origin: Origin, fence: Fence) -> Points:
    spots = _inside(survey, features, origin, fence)
    return Points(features, np.column_stack([spots, heights_m(survey, features, origin, fence)]))


def read_pads(survey: Survey, features: tuple[Feature, ...], origin: Origin, fence: Fence) -> Points:
    """Pads are on the ground, whatever height their file gives."""
    pads = Points(features, np.pad(_inside(survey, features, origin, fence), ((0, 0), (0, 1))))
    spots = shapely.points(pads.enu_m[:, :2])
    tree = shapely.STRtree(spots)
    for pad in tree.query(fence.free.boundary, "dwithin", FENCE_MARGIN_M)[:1]:
        raise survey.refusal(f"the pad {quoted(pads.names[pad])} is within {FENCE_MARGIN_M:g} m of the fence")
    for one, spot in enumerate(spots):
        for other in set(tree.query(spot, "dwithin", SEPARATION_M - 0.05)) - {one}:
            raise survey.refusal(
                f"the pads {quoted(pads.names[one])} and {quoted(pads.names[other])}"
                f" are less than {SEPARATION_M:g} m apart"
            )
    return pads


def read_base(survey: Survey, features: tuple[Feature, ...], origin: Origin, fence: Fence) -> Points:
    """Nothing flies to the base, so it may stand outside the fence."""
    if len(features) != 1:
        names = listed([each.name for each in features])
        raise survey.refusal(f"the base is one point, and it holds {len(features):,}: {names}")
    spot = nearby(survey, features[0].name, features[0].rings[0], origin, fence)
    return Points(features, np.column_stack([spot, heights_m(survey, features, origin, fence)]))


def nearby(survey: Survey, name: str, lat_lon: Floats, origin: Origin, fence: Fence) -> Floats:
    """[n, 2] east and north of a point or a ring that need not be inside the fence."""
    spots = local(origin, lat_lon)
    reach_m = np.hypot(*spots.T).max()
    if reach_m <= FAR_M:
        return spots
    swapped = local(origin, np.flip(lat_lon, 1))
    if reach_m > MAX_RADIUS_M:
        is_swapped = np.hypot(*swapped.T).min() < MAX_RADIUS_M
    else:  # where latitude and longitude are nearly equal, a swap moves it only a little
        field = fence.keep_in.polygon
        is_swapped = (
            shapely.intersects_xy(field, swapped).all() and shapely.multipoints(spots).distance(field) > FAR_M
        )
    place = f"{quoted(name)} at {lat_lon[0, 0]:.6f}, {lat_lon[0, 1]:.6f}"
    if is_swapped:
        raise survey.refusal(
            f"{place} is far from the fence: latitude and longitude are likely swapped, here or in the fence"
        )
    if reach_m > MAX_RADIUS_M:
        raise survey.refusal(
            f"{place} reaches past the limit of {MAX_RADIUS_M / 1000:g} km from the site's middle"
        )
    return spots


def _inside(survey: Survey, points: tuple[Feature, ...], origin: Origin, fence: Fence) -> Floats:
    lat_lon = np.concatenate([point.rings[0] for point in points])
    spots = local(origin, lat_lon)
    for index in np.flatnonzero(~shapely.intersects_xy(largest_part(fence.free), spots))[:1]:
        (lat_deg, lon_deg), spot = lat_lon[index], spots[index]
        within = [zone for zone in fence.keep_out if shapely.intersects_xy(zone.polygon, *spot)]
        if shapely.intersects_xy(fence.keep_in.polygon, local(origin, [(lon_deg, lat_deg)]))[0]:
            cause = "is outside the fence: latitude and longitude are likely swapped, here or in the fence"
        elif within:
            cause = f"is outside the fence, in the keep-out {quoted(within[0].name)}"
        elif shapely.intersects_xy(fence.free, *spot):
            cause = "is cut off from the rest of the site by keep-outs"
        else:
            cause = "is outside the fence"
        raise survey.refusal(f"{quoted(points[index].name)} at {lat_deg:.6f}, {lon_deg:.6f} {cause}")
    return spots

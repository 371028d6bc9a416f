"""A site's pads and lists of points, checked against its fence."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely

from covey.policy.spec import Floats
from covey.sites.distances import FENCE_MARGIN_M, SEPARATION_M
from covey.sites.fencing import local
from covey.sites.geometry import Fence, Origin, largest_part
from covey.sites.heights import heights_m
from covey.sites.roles import Role, marked_role
from covey.sites.survey import RALLY_POINTS, WAYPOINTS, Feature, Survey, listed, quoted

Decided = Mapping[Feature, Role | None]  # the features of the fence and keep-out files
_NO_POINT = ("keep-out", "ignore")


@dataclass(frozen=True)
class Points:
    features: tuple[Feature, ...]
    enu_m: Floats  # [points, 3]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)


def read_points(survey: Survey, origin: Origin, fence: Fence, decided: Decided) -> Points:
    features = _chosen(survey, WAYPOINTS, decided)
    spots = _inside(survey, features, origin, fence)
    return Points(features, np.column_stack([spots, heights_m(survey, features, origin, fence)]))


def read_pads(survey: Survey, origin: Origin, fence: Fence, decided: Decided) -> Points:
    """Pads are on the ground, whatever height their file gives."""
    features = _chosen(survey, RALLY_POINTS, decided)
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


def _chosen(survey: Survey, plan_folder: str, decided: Decided) -> tuple[Feature, ...]:
    """The file's points, but for those that are keep-outs or ignored. A plain table gives every row."""
    points = [
        each for each in survey.features if each.shape == "point" and decided.get(each) not in _NO_POINT
    ]
    if survey.is_plan:
        points = [point for point in points if plan_folder in point.folders]
    elif not survey.is_table:
        points = [point for point in points if not point.unused]
        others = (each for each in survey.features if each not in decided)
        if marked := {each: each.name for each in others if marked_role(survey, each) == "keep-out"}:
            survey.note(f"it is no fence file, so its keep-outs are not used: {listed([*marked.values()])}")
            points = [point for point in points if point not in marked]
    if not points:
        raise survey.refusal(f"it holds no {plan_folder if survey.is_plan else 'points'}")
    return tuple(points)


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

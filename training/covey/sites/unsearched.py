"""Reads the ground that an earlier sortie left unsearched."""

from covey.sites.areas import LeftOut
from covey.sites.corners import corners_joined
from covey.sites.geometry import Fence, Origin
from covey.sites.regions import Region, is_region, named, over_free_area, read_region, set_aside
from covey.sites.survey import Survey, quoted

NOTHING_LEFT = "nothing is left to search"


def read_unsearched(survey: Survey, origin: Origin, fence: Fence) -> tuple[tuple[Region, ...], list[LeftOut]]:
    """Only a file with no shape at all says that nothing is left: any other may be the wrong file."""
    regions, left_out = [], []
    for feature in named(corners_joined(survey, {}, must_close=False)):
        if not feature.unused and is_region(survey, feature):
            regions.append(read_region(survey, feature, origin, fence))
        else:
            left_out.append(set_aside(feature))
    regions, outside = over_free_area(regions, fence)
    if not regions and any(each.shape or each.unused for each in survey.features):
        first = (outside + left_out)[0]
        raise survey.refusal(f"it holds no area inside the fence ({quoted(first.name)}: {first.reason})")
    return tuple(regions), left_out + outside

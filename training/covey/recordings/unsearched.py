"""The ground that a sortie left, made simple enough for the next one's site to name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import shapely

from covey.recordings.swaths import polygons
from covey.sites.survey import MAX_AREAS, MAX_VERTICES

SLIVER_M = 1.0  # a patch that is nowhere this wide is left out
FIRST_SLACK_M, SLACK_GROWTH = 0.25, 1.5
ROOM = 0.95  # of the limits: rounding to degrees, or a cut at the antimeridian, may add a little


class Unsearched(NamedTuple):
    patches: list[Any]  # shapely polygons, the largest first
    slivers_m2: float  # unsearched, and yet in no patch
    added_m2: float  # in a patch only to keep its outline simple


def simple_enough(unsearched: Any, to_search: Any) -> Unsearched:
    """Apart from the slivers, the patches cover all of `unsearched`."""
    kept = shapely.MultiPolygon(
        [part for part in polygons(unsearched) if not part.buffer(-SLIVER_M / 2).is_empty]
    )
    patches = next(filter(_fits, map(polygons, _ever_simpler(kept, to_search))))
    area = shapely.MultiPolygon(patches)
    return Unsearched(
        sorted(patches, key=lambda patch: -patch.area), (unsearched - area).area, (area - unsearched).area
    )


def _fits(patches: list[Any]) -> bool:
    rings = sum(1 + len(patch.interiors) for patch in patches)
    return rings <= ROOM * MAX_AREAS and shapely.get_num_coordinates(patches).sum() <= ROOM * MAX_VERTICES


def _ever_simpler(exact: Any, to_search: Any) -> Iterator[Any]:
    """Growing an area joins its parts and closes its holes, so in the end it is one plain polygon."""
    yield exact
    slack_m = FIRST_SLACK_M
    while True:
        grown = shapely.union_all(shapely.buffer(polygons(exact), slack_m, join_style="mitre", mitre_limit=2))
        simpler = shapely.make_valid(grown.simplify(0.8 * slack_m), method="structure")
        simpler |= exact - simpler  # simplifying may stray past its tolerance
        yield simpler & to_search
        yield simpler  # the outline of what was to be searched may itself be too fine
        slack_m *= SLACK_GROWTH

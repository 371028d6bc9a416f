"""Where vehicles take off: an episode's starts pushed apart, or a site's own pads."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike

from covey.errors import InputError
from covey.policy.spec import Floats
from covey.sites.distances import SEPARATION_M
from covey.sites.geometry import Fence, Spot, inset

SLACK_M = 0.1  # so that an estimate's noise does not set the filter off at once


def place_pads(
    starts_enu_m: ArrayLike,
    fence: Fence,
    own_pads: Sequence[Spot] | None = None,
    separation_m: float = SEPARATION_M,
    fence_buffer_m: float = 0.0,
) -> Floats:
    """A pad [vehicles, 2] for each start [vehicles, 2 or 3], as near to it as can be."""
    starts = np.array(starts_enu_m, float)[:, :2]
    if own_pads is not None:
        if len(own_pads) < len(starts):
            raise InputError(f"the site has pads for {len(own_pads)} of the {len(starts)} vehicles")
        chosen = _assigned(starts, np.array(own_pads, float))
        points = shapely.points(chosen)
        if shapely.STRtree(points).query(points, "dwithin", separation_m - SLACK_M).shape[1] > len(chosen):
            raise InputError(f"the site's pads are closer together than the separation of {separation_m:g} m")
        return chosen
    room = inset(fence.room, fence_buffer_m) if fence_buffer_m else fence.room
    if not room.is_empty:
        room = max(shapely.get_parts(room), key=lambda part: part.area)  # all can then reach each other
        shapely.prepare(room)
        pads = _pushed_apart(starts, room, separation_m + SLACK_M)
        if pads is not None:
            return pads
        spots = _lattice(room, starts, separation_m + SLACK_M)
        if len(spots) >= len(starts):
            return _assigned(starts, spots)
    pads_text = f"{len(starts)} pads" if len(starts) > 1 else "vehicles"
    raise InputError(f"the fence has no room for {pads_text} {separation_m:g} m apart")


def _pushed_apart(starts: Floats, room: shapely.Polygon, spacing_m: float) -> Floats | None:
    pads = starts.copy()
    spots = pads.view(complex)[:, 0]
    nudges = np.exp(2.4j * np.arange(len(pads))) * 1e-3  # they part two that share a start
    for _ in range(200):
        out = ~shapely.intersects_xy(room, pads)
        pads[out] = shapely.get_coordinates(shapely.shortest_line(room, shapely.points(pads[out])))[::2]
        points = shapely.points(pads)
        one, other = shapely.STRtree(points).query(points, "dwithin", spacing_m - 0.05)
        one, other = one[one != other], other[one != other]
        if not len(one):
            return pads
        away = spots[one] - spots[other] + nudges[one] - nudges[other]
        np.add.at(spots, one, away * (spacing_m / abs(away) - 1) / 2)
    return None


def _lattice(room: shapely.Polygon, starts: Floats, spacing_m: float) -> Floats:
    """The tightest packing, round the starts."""
    reach = 10 + len(starts) // 4
    column, row = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    centre = shapely.get_coordinates(shapely.shortest_line(room, shapely.Point(starts.mean(axis=0))))[0]
    offsets = spacing_m * np.column_stack([column + row % 2 / 2, row * 3**0.5 / 2])
    spots = centre + offsets[np.linalg.norm(offsets, axis=1).argsort()]
    return spots[shapely.intersects_xy(room, spots)][: 4 * len(starts)]


def _assigned(starts: Floats, pads: Floats) -> Floats:
    """With the least sum of squared distances, vehicles that set off together do not meet on the way."""
    from scipy.optimize import linear_sum_assignment  # a vehicle's process need not load it

    return pads[linear_sum_assignment(((starts[:, None] - pads) ** 2).sum(axis=-1))[1]]

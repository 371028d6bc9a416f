"""Finds room for a rectangle, at any bearing, in an area of any shape."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely

from covey.policy.spec import Floats
from covey.sites.distances import FENCE_MARGIN_M
from covey.sites.geometry import largest_part
from covey.sites.layout import Placement

MAX_CORNERS = 200
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2

Spot = tuple[float, Floats]
"""A rectangle's bearing, and its centre in the frame of that bearing."""


def turned(spots_m: Floats, bearing_deg: float) -> Floats:
    return Placement(bearing_deg=bearing_deg).to_task(spots_m)


def centres_that_cover(points_m: Floats, bearing_deg: float, size_m: Floats) -> tuple[Floats, Floats] | None:
    """The least and greatest centre of a rectangle that covers all the points."""
    spots = turned(points_m, bearing_deg)
    low, high = spots.max(axis=0) - size_m / 2, spots.min(axis=0) + size_m / 2
    return (low, high) if (low < high).all() else None


class Room:
    """An area less the fence's margin, with its outline simplified inwards."""

    def __init__(self, area: Any) -> None:
        # Not `inset`: its rings start elsewhere and simplify otherwise, which would move trained layouts.
        self.area = largest_part(area.buffer(-FENCE_MARGIN_M, quad_segs=2))
        exact, slack_m = self.area, 0.25
        while shapely.get_num_coordinates(self.area) > MAX_CORNERS:
            self.area = largest_part(exact.simplify(slack_m).buffer(-slack_m, join_style="mitre"))
            slack_m *= 1.5

    @cached_property
    def _edges(self) -> Floats:
        """[edges, 2 ends, 2]"""
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(self.area)]
        return np.concatenate([np.stack([ring[:-1], ring[1:]], axis=1) for ring in rings])

    def bearings(self, size_m: Floats) -> list[float]:
        """North first, then along the longest edges, then every 10°."""
        east, north = np.diff(self._edges, axis=1)[:, 0].T
        along = np.degrees(np.arctan2(east, north))[np.argsort(-np.hypot(east, north))[:4]]
        found = [round((float(bearing) + 45) % 90 - 45, 2) for bearing in (0, *along, *range(10, 90, 10))]
        return list(
            dict.fromkeys(found + [bearing + 90 for bearing in found] * (size_m[0] != size_m[1]).item())
        )

    def _turned(self, bearing_deg: float) -> Any:
        return shapely.transform(self.area, lambda spots: turned(spots, bearing_deg))

    def inside(
        self, size_m: Floats, near_m: Floats, points_m: Floats | None = None, slack: float = 0
    ) -> Spot | None:
        """A place wholly inside, as near as can be to `near_m`, whose middle part covers the points."""
        if self.area.area <= size_m.prod():
            return None
        for bearing in self.bearings(size_m):
            centres = self._turned(bearing)
            if points_m is not None:
                if not (span := centres_that_cover(points_m, bearing, size_m * (1 - slack))):
                    continue
                centres = centres.intersection(shapely.box(*span[0], *span[1]))
            # The rectangle touches an edge just when its centre is in the edge swept by the rectangle.
            swept = turned(self._edges, bearing)[:, :, None] + _CORNERS * size_m
            centres = centres.difference(
                shapely.union_all(shapely.convex_hull(shapely.multipoints(swept.reshape(-1, 8, 2))))
            )
            if centres.area > 1e-6:
                line = shapely.shortest_line(centres, shapely.Point(turned(near_m, bearing)))
                return bearing, shapely.get_coordinates(line)[0]
        return None

    def over(self, size_m: Floats, points_m: Floats, slack: float) -> Spot | None:
        """A place that covers the points, and as much of the area as it can."""
        places = []
        for bearing in [] if self.area.is_empty else self.bearings(size_m):
            if span := centres_that_cover(points_m, bearing, size_m * (1 - slack)):
                centre = (span[0] + span[1]) / 2
                covered = self._turned(bearing).intersection(shapely.Polygon(centre + _CORNERS * size_m))
                places.append((covered.area, bearing, centre))
        return max(places, key=lambda place: place[0])[1:] if places else None

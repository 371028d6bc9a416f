"""Random sites: a concave field with keep-outs, and pads near a corner."""

import numpy as np
import shapely

from covey.errors import InputError
from covey.sites.geometry import Fence, Spot, Zone, inset, largest_part

SIDES = 9
MOST_BOX_SHARE = 1.9  # a field's bounding box is at most this many times its area
PAD_SPACING_M, PAD_INSET_M = 8.0, 6.0


def draw_fence(rng: np.random.Generator, area_m2: float, keep_outs: int) -> Fence:
    """Its keep-outs lie apart from each other and from the fence, so all of it can be reached."""
    while True:
        turns = (np.arange(SIDES) + rng.uniform(-0.3, 0.3, SIDES)) / SIDES + rng.random()
        outline = rng.uniform(0.55, 1, SIDES) * np.exp(2j * np.pi * turns)
        field = _polygon(outline)
        if field.envelope.area < MOST_BOX_SHARE * field.area < 0.98 * MOST_BOX_SHARE * field.convex_hull.area:
            break
    field, side_m = _polygon(outline * np.sqrt(area_m2 / field.area)), np.sqrt(area_m2)
    room = field.buffer(-0.04 * side_m, quad_segs=1)
    zones: list[shapely.Polygon] = []
    for _ in range(20 * keep_outs):
        half_m = side_m * rng.uniform(0.01, 0.05, 2) * min(1, np.sqrt(6 / keep_outs))
        box = (np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * half_m) @ (1, 1j)
        zone = _polygon(box * np.exp(2j * np.pi * rng.random()) + draw_spots(rng, field, 1))
        if room.contains(zone) and all(zone.distance(other) > half_m.min() for other in zones):
            zones.append(zone)
        if len(zones) == keep_outs:
            break
    keep_out = tuple(Zone.of(zone, f"keep-out {index + 1}") for index, zone in enumerate(zones))
    return Fence(keep_in=Zone.of(field, "field"), keep_out=keep_out)


def draw_spots(rng: np.random.Generator, area: shapely.Geometry, count: int) -> np.ndarray:
    """Evenly over the area, as complex numbers."""
    west, south, east, north = area.bounds
    spots = np.zeros((0, 2))
    while len(spots) < count:
        tried = rng.uniform((west, south), (east, north), (2 * count + 4, 2))
        spots = np.concatenate([spots, tried[shapely.contains_xy(area, tried)]])
    return spots[:count] @ (1, 1j)


def pads_near(spot: Spot, fence: Fence, vehicles: int) -> tuple[Spot, ...]:
    """A block of pads, as near to a spot as the fence allows."""
    room = largest_part(inset(fence.free, PAD_INSET_M, quad_segs=2))
    reach = 4 + 2 * int(np.sqrt(vehicles))
    offsets = PAD_SPACING_M * np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    pads = np.zeros((0, 2))
    if not room.is_empty:
        nearest = shapely.get_coordinates(shapely.shortest_line(room, shapely.Point(spot)))[0]
        pads = nearest + offsets[np.hypot(*offsets.T).argsort(kind="stable")]
        pads = pads[shapely.contains_xy(room, pads)]
    if len(pads) < vehicles:
        raise InputError(f"the site has no room for {vehicles} pads {PAD_SPACING_M:g} m apart: give it pads")
    return tuple(map(tuple, pads[:vehicles].round(3).tolist()))


def _polygon(corners: np.ndarray) -> shapely.Polygon:
    return shapely.Polygon(np.column_stack([corners.real, corners.imag]))

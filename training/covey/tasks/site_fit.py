"""Lays a task out on a site. A game stays the same game: only its scale, place and points change."""

from __future__ import annotations

import bisect
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from covey.errors import InputError
from covey.policy.spec import FlightScale, Floats, Motion, Spec
from covey.sites.boxes import Room
from covey.sites.distances import FENCE_MARGIN_M, SEPARATION_M
from covey.sites.geometry import Fence, Zone, inset, largest_part
from covey.sites.layout import Layout, Placement
from covey.tasks.mission_fit import lay_out_mission, mission_notices

if TYPE_CHECKING:
    from covey.sites.points import Points
    from covey.sites.site import Site
    from covey.tasks.base import Task

OPEN_MARGIN_M = 10.0  # with no site, the fence is this far round the task
SHORTEST_MOVE_M = 0.5  # a shorter one is lost in a vehicle's position error
SMALLEST_CELL_M = 1.0
CLEAR_SHARE = 0.7  # a task shrinks to this share of its size, to be clear of the keep-outs
POINT_SLACK = 0.1  # this share of the task's width is left free round a site's points
HEADROOM_M = 1.0

# A rule that takes points, and the site's list for it.
_LISTS = {"fixed_targets": "targets", "ground_nodes": "ground_nodes", "fixed_passengers": "passengers"}
# Fitted scales have two digits, so a policy trained on a site is laid out there again just as it was.
_SCALES = [round(digits * 10.0**power, 6) for power in range(-4, 5) for digits in range(10, 100)]


def lay_out(site: str | Path | Site | None, task: Task) -> Layout:
    """Where `task` flies. Build the task again with the layout's `rules` laid over its own."""
    motion, flight = task.spec.motion, task.spec.flight
    if motion is None or flight is None:
        raise InputError("this task does not fly, so it takes no site")
    if site is None:
        low_m, high_m = flight.to_metres(np.array([motion.low, motion.high]))
        field = shapely.box(*(low_m[:2] - OPEN_MARGIN_M), *(high_m[:2] + OPEN_MARGIN_M))
        heights = {"min_height_m": min(1, low_m[2]), "max_height_m": max(120, high_m[2] + OPEN_MARGIN_M)}
        return Layout(fence=Fence(keep_in=Zone.of(field), **heights))

    if isinstance(site, str | Path):
        from covey.sites.site import load_site

        site = load_site(site)
    if task.spec.mission:
        return lay_out_mission(site, task)
    known = type(task.rules).model_fields
    rule = task.site_points or next((name for name in _LISTS if name in known), None)
    if rule is not None and rule not in known:
        raise InputError(f"the task's site_points is {rule!r}, but it has no such rule")
    points = site.lists.get(_LISTS.get(rule or "", "points")) or site.lists.get("points")
    if points and rule is None:
        raise InputError(f"{site.path} has points, but this task takes none: it names no rule in site_points")

    visits = rule == "fixed_passengers"  # random ones in a keep-out could never be fetched
    scale, placement = _place(site, task.spec, points, must_be_clear=visits and not points)
    fitted = _fitted(site, motion, flight, scale)
    rules: dict[str, Any] = {}
    if fitted != flight or "flight" in known:
        if "flight" not in known:
            raise InputError(
                f"{site.path} needs the task at another scale or height: give it a rule `flight`"
            )
        rules["flight"] = fitted.model_dump()
    cells = _Cells(site, motion, fitted, placement)
    if points and rule:
        units = fitted.to_units(placement.to_task(points.enu_m))[:, : 2 if motion.grounded else 3]
        rules[rule] = [cells.nearest(spot) for spot in units] if motion.grid else units.round(6).tolist()
    if visits and {"start", "vertiport"} <= known.keys():
        rules["start"] = cells.nearest(np.array(task.rules.start), taken=rules.get("fixed_passengers"))
        rules["vertiport"] = cells.nearest(np.array(task.rules.vertiport or motion.high[:2]))
    return Layout(
        name=site.name,
        origin=site.origin,
        placement=placement,
        fence=site.fence,
        pads=tuple(map(tuple, site.pads.enu_m[:, :2].tolist())) if site.pads else None,
        point_names=points.names if points else (),
        rules=rules,
    )


def fit_to_site(path: str | Path, task: Task, trained: Spec) -> tuple[Layout, tuple[str, ...]]:
    """The layout, and what a command says of it. `trained` has the scale that the game was made for."""
    from covey.sites.site import load_site  # a command without a site loads none of the readers
    from covey.sites.summary import one_line

    site = load_site(path)
    layout = lay_out(site, task)
    if task.spec.mission:
        return layout, (one_line(site), *mission_notices(site, task, layout))
    assert task.spec.flight
    fitted = FlightScale(**layout.rules["flight"]) if "flight" in layout.rules else task.spec.flight
    own, here = (trained.flight or task.spec.flight).metres_per_unit, fitted.metres_per_unit
    if own == here:
        return layout, (one_line(site),)
    task.begin(np.arange(1), np.zeros(1, np.uint64))  # a task has a scene only within an episode
    change = f"{'stretched' if here > own else 'shrunk'} to {here / own:.2g} times its size"
    if radius := task.scene(0).vehicle_radius:
        change += f", so a vehicle's range of {radius * own:.3g} m is {radius * here:.3g} m"
    else:
        change += ", and its ranges with it"
    return layout, (
        one_line(site),
        f"to fit the site, the game is {change}; a step lasts {fitted.step_s:g} s",
    )


def _least_scale(spec: Spec) -> float:
    """Below it the task would no longer mean in flight what it means in training."""
    assert spec.motion and spec.flight
    if spec.motion.grid:
        least = SEPARATION_M if spec.vehicles > 1 else SMALLEST_CELL_M
    else:
        moves = np.abs(
            np.array(spec.motion.moves)[:, :2] if spec.motion.moves else (spec.action_limits or ())[:2]
        )
        least = SHORTEST_MOVE_M / moves.max() if moves.any() else 0.0
    return min(least, spec.flight.metres_per_unit)


def _place(site: Site, spec: Spec, points: Points | None, must_be_clear: bool) -> tuple[float, Placement]:
    """The task's own scale if it can: less in a small site, and more to take in all the points."""
    assert spec.motion and spec.flight
    low, high = np.array(spec.motion.low[:2]), np.array(spec.motion.high[:2])
    size = np.maximum(high - low, 1e-6)
    clear = Room(site.fence.free)
    rooms = [clear] if must_be_clear or not site.fence.keep_out else [clear, Room(site.fence.keep_in.polygon)]
    spots = points.enu_m[:, :2] if points else None
    guide = points or site.pads
    near = (guide.enu_m.min(axis=0) + guide.enu_m.max(axis=0))[:2] / 2 if guide else np.zeros(2)
    own, least = spec.flight.metres_per_unit, _least_scale(spec)

    if not (scale := site.settings.metres_per_unit or 0.0):
        smaller = [own, *(step for step in reversed(_SCALES) if least <= step < own)]

        def largest(room: Room) -> float:
            if room.inside(size * own, near):
                return own
            index = bisect.bisect(smaller, False, key=lambda step: room.inside(size * step, near) is not None)
            return smaller[index] if index < len(smaller) else 0.0

        fits = [largest(room) for room in rooms]
        scale = fits[0] if fits[0] >= CLEAR_SHARE * fits[-1] else fits[-1]
        if spots is not None and not (scale and clear.over(size * scale, spots, POINT_SLACK)):
            larger = [step for step in _SCALES if step >= max(scale, least)]
            index = bisect.bisect(
                larger, False, key=lambda step: clear.over(size * step, spots, POINT_SLACK) is not None
            )
            scale = larger[index] if index < len(larger) else 0.0
    elif scale < least:
        raise InputError(
            f"{site.path}: metres_per_unit is {scale:g}, and this task needs {least:.3g} or more"
        )

    found = None
    for room in rooms if scale else []:
        found = found or room.inside(size * scale, near, spots, POINT_SLACK)
    if not found and spots is not None and scale:
        found = clear.over(size * scale, spots, POINT_SLACK)
    if not found:
        width_m, depth_m = size * (scale or least)
        cause = "does not cover the points" if points and scale else "does not fit inside the fence"
        measures = f"{'' if scale else 'at least '}{width_m:.0f} m by {depth_m:.0f} m"
        raise InputError(f"{site.path}: the task, which is {measures}, {cause}")
    bearing_deg, centre_m = found
    east_m, north_m = Placement(bearing_deg=bearing_deg).to_enu(centre_m - scale * (low + high) / 2).round(3)
    return scale, Placement(bearing_deg=bearing_deg, east_m=east_m, north_m=north_m)


def _fitted(site: Site, motion: Motion, flight: FlightScale, scale: float) -> FlightScale:
    """A larger task gets longer steps, so its speeds stay the same. Its heights go between the site's."""
    growth = scale / flight.metres_per_unit
    bottom, top = (motion.low[2], motion.high[2]) if len(motion.low) == 3 else (0.0, 0.0)
    floor_m, ceiling_m = site.fence.min_height_m + HEADROOM_M / 2, site.fence.max_height_m - HEADROOM_M
    per_level = scale if flight.metres_per_level == flight.metres_per_unit else flight.metres_per_level
    if top > 0:  # level 0 stays where it is if it can: it may be the ground
        per_level = min(per_level, max(ceiling_m - flight.base_height_m, ceiling_m / 2) / top)
    lowest_m = site.settings.height_m
    if lowest_m is None:
        highest_start_m = ceiling_m if top == bottom else (floor_m + ceiling_m) / 2
        lowest_m = min(max(flight.base_height_m + bottom * per_level, floor_m), highest_start_m)
    elif not floor_m <= lowest_m <= ceiling_m:
        raise InputError(f"{site.path}: height_m must be between {floor_m:g} and {ceiling_m:g}")
    if top > bottom:
        headroom_m = ceiling_m - lowest_m
        per_level = min(per_level, headroom_m / (top - bottom), lowest_m / bottom if bottom > 0 else math.inf)
        if per_level < min(flight.metres_per_level, SMALLEST_CELL_M):
            raise InputError(f"{site.path}: the task's heights do not fit under max_height_m")
    return FlightScale(
        metres_per_unit=scale,
        base_height_m=round(max(lowest_m - bottom * per_level, 0.0), 6),
        metres_per_level=round(per_level, 6),
        step_s=math.ceil(round(10 * flight.step_s * growth, 6)) / 10 if growth > 1 else flight.step_s,
    )


class _Cells:
    """A grid task's cells that a vehicle can reach."""

    def __init__(self, site: Site, motion: Motion, flight: FlightScale, placement: Placement) -> None:
        self.site, self.motion, self.scale, self.placement = site, motion, flight.metres_per_unit, placement

    @cached_property
    def room(self) -> shapely.Polygon:
        room = largest_part(inset(self.site.fence.free, FENCE_MARGIN_M - 0.1))
        shapely.prepare(room)
        return room

    def nearest(self, spot: Floats, taken: list[list[int]] | None = None) -> list[int]:
        low, high = np.array(self.motion.low[:2]), np.array(self.motion.high[:2])
        for reach in (1, 8, 64, 512):
            around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
            cells = np.rint(spot[:2]) + around
            cells = cells[((low <= cells) & (cells <= high)).all(axis=1)]
            cells = cells[shapely.intersects_xy(self.room, self.placement.to_enu(cells * self.scale))]
            for cell in cells[np.hypot(*(cells - spot[:2]).T).argsort(kind="stable")].astype(int).tolist():
                if cell not in (taken or ()):
                    return [*cell, *np.rint(spot[2:]).astype(int).tolist()]
        raise InputError(f"{self.site.path}: too few of the task's cells are inside the fence")

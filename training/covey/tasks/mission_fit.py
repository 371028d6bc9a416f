"""Lays a mission out on a site. Nothing is stretched, turned or snapped: the site becomes its rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from covey.errors import InputError
from covey.sites.layout import Layout
from covey.sites.mission_site import Cluster, MissionSite, Patch, Target
from covey.world.layers import HEADROOM_M

if TYPE_CHECKING:
    from covey.sites.regions import Region
    from covey.sites.site import Site
    from covey.tasks.base import Task


def lay_out_mission(site: Site, task: Task) -> Layout:
    rule = site_rule(site)
    rules: dict[str, Any] = {"site": rule.model_dump(mode="json", exclude_none=True)}
    if (height_m := _height_m(site, task)) is not None:
        rules["height_m"] = height_m
    return Layout(
        name=site.name,
        origin=site.origin,
        fence=site.fence,
        pads=rule.pads or None,
        point_names=tuple(target.name for target in rule.targets),
        rules=rules,
    )


def mission_notices(site: Site, task: Task, layout: Layout) -> tuple[str, ...]:
    """What the site changes in the mission, and what of it the mission cannot use."""
    notices, own_m = [], _own_height_m(task)
    if (height_m := layout.rules.get("height_m", own_m)) != own_m:
        if site.settings.height_m is not None:
            cause = "as the site gives it"
        elif height_m < own_m:
            cause = f"to fit under the site's ceiling of {site.fence.max_height_m:g} m"
        else:
            cause = "to reach the site's min_height_m"
        change = "lowered" if height_m < own_m else "raised"
        notices.append(f"height_m is {change} from {own_m:g} to {height_m:g} m, {cause}")
    if site.settings.metres_per_unit:
        notices.append("the site's metres_per_unit is not used: a mission is never scaled")
    if "points" in site.lists and "targets" not in site.lists:
        notices.append("the site's points are not used: a mission takes targets")
    return tuple(notices)


def site_rule(site: Site) -> MissionSite:
    targets = site.lists.get("targets")
    named_spots = zip(targets.names, _to_mm(targets.enu_m[:, :2]), strict=True) if targets else ()
    return MissionSite(
        name=site.name,
        origin=site.origin,
        fence=site.fence,
        pads=site.pads.enu_m[:, :2].tolist() if site.pads else (),
        base=_to_mm(site.base.enu_m[0, :2]) if site.base else None,
        clusters=[
            Cluster(spot=_to_mm(each.spot), sigma_m=each.sigma_m, weight=each.weight)
            for each in (site.prior.clusters if site.prior else ())
        ],
        likely_areas=[_patch(area) for area in site.prior.areas] if site.prior else (),
        unsearched=None if site.unsearched is None else [_patch(area) for area in site.unsearched],
        targets=[
            Target(spot=spot, weight=weight, name=name)
            for (name, spot), weight in zip(named_spots, site.target_weights, strict=True)
        ],
    )


def _patch(region: Region) -> Patch:
    return Patch(rings=[_to_mm(ring) for ring in region.rings], weight=region.weight)


def _to_mm(spots: ArrayLike) -> Any:
    """More digits would only lengthen a run's config."""
    return np.round(np.asarray(spots), 3).tolist()


def _own_height_m(task: Task) -> float:
    assert task.spec.flight
    return task.spec.flight.base_height_m


def _height_m(site: Site, task: Task) -> float | None:
    """The site's own, or else the nearest to the mission's that fits. None leaves the rule as it is."""
    low_m, high_m = site.fence.min_height_m, site.fence.max_height_m - HEADROOM_M
    height_m, own_m = site.settings.height_m, _own_height_m(task)
    if height_m is None:
        if (height_m := min(max(own_m, low_m), high_m)) == own_m:
            return None
    elif not low_m <= height_m <= high_m:
        raise InputError(f"{site.path}: height_m must be between {low_m:g} and {high_m:g}")
    where = f"{site.path}: the mission cannot fly at this site's heights: "
    task.rules.parse(dict(task.rules) | {"height_m": height_m}, where)
    return height_m

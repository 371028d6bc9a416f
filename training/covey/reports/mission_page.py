"""What a mission adds to a flight's page: its tables, and what its scripts draw."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from covey.recordings.log import Record, plain
from covey.recordings.mission_log import MissionLog
from covey.recordings.swaths import KEPT_EVERY_S, STRAY_M, Coverage, Stretch, polygons
from covey.world.battery import RESERVE

MAX_SWATH_POINTS, MAX_BATTERY_POINTS, MAX_FINDS = 40_000, 20_000, 5000
SHORTEST_ABSENCE_S = 0.05


class Standing(NamedTuple):
    """A row of the table of scores."""

    name: str
    note: str
    metrics: dict[str, float | None]


def mission_parts(log: MissionLog, coverage: Coverage, summary: Record) -> tuple[Record, Record]:
    """The template's values, and the scripts'."""
    sees_ground, better = log.view.get("sees_ground"), log.view.get("better", {})
    standings = _standings(log, summary)
    names = [name for name in summary["metrics"] if name != "return" or name == summary["headline"]]
    prior = log.view.get("prior") if log.site.clusters or log.site.likely_areas else None
    heard = np.isfinite(log.batteries)
    tables = {
        "sees_ground": sees_ground,
        "has_prior": bool(prior),
        "has_targets": bool(log.site.targets),
        "is_later_sortie": log.site.unsearched is not None,
        "finds": log.finds,
        "start_s": log.start_s,
        "to_search_m2": coverage.to_search.area,
        "unsearched_m2": coverage.unsearched.area,
        "lowest_battery": log.batteries[heard].min() if heard.any() else None,
        "reserve": RESERVE,
        "metrics": names,
        "better": better,
        "standings": standings,
        "best": {name: _best(standings, name, better.get(name)) for name in names},
    }
    swaths = _few_enough(coverage.swaths, log.footprint_radius_m) if sees_ground else []
    drawn = {
        "sees_ground": sees_ground,
        "start_s": log.start_s,
        "radius_m": log.footprint_radius_m,
        "base": log.site.base,
        "prior": prior,
        "ground": _rings(coverage.to_search if sees_ground == "once" else log.site.fence.free),
        "swaths": [swath.points.round(1).tolist() for swath in swaths],
        "targets": _targets(log, coverage.swaths) if sees_ground == "repeatedly" else [],
        "finds": [find._asdict() for find in log.finds[:MAX_FINDS]],
        "reserve": RESERVE,
        "batteries": _batteries(log),
        "in_reach": [_spans(log.status_s, flags) for flags in log.in_reach.T],
        "failed": plain(log.failed),
    }
    return tables, drawn


def _standings(log: MissionLog, summary: Record) -> list[Standing]:
    script = summary.get("baseline")
    return [
        Standing("flown", script or "the policy", summary["metrics"]),
        Standing("trained", script or "the policy", summary["reference_metrics"]),
        *(Standing(name, "script", metrics) for name, metrics in log.baselines.items()),
    ]


def _best(standings: list[Standing], metric: str, better: str | None) -> float | None:
    values = [value for row in standings if (value := row.metrics.get(metric)) is not None]
    return (max if better == "higher" else min)(values) if better and values else None


def _rings(area: Any) -> list[Any]:
    return [shapely.get_coordinates(ring).round(1).tolist() for ring in shapely.get_rings(polygons(area))]


def _few_enough(swaths: list[Stretch], radius_m: float) -> list[Stretch]:
    stray_m, every_s, thinned = STRAY_M, KEPT_EVERY_S, swaths
    while sum(len(swath.points) for swath in thinned) > MAX_SWATH_POINTS and stray_m < radius_m / 8:
        stray_m, every_s = 2 * stray_m, 2 * every_s
        thinned = [swath.thinned(stray_m, every_s) for swath in swaths]
    return thinned


def _batteries(log: MissionLog) -> list[list[list[float]]]:
    """For each vehicle, [time, percent] at the moments that the base heard it."""
    stride, curves = 1 + log.batteries.size // MAX_BATTERY_POINTS, []
    for shares, in_reach in zip(log.batteries.T, log.in_reach.T, strict=True):
        heard = in_reach & np.isfinite(shares)
        within = np.pad(heard, 1)
        kept = heard & (~within[:-2] | ~within[2:] | (np.arange(len(heard)) % stride == 0))
        curves.append(np.column_stack([log.status_s[kept], 100 * shares[kept]]).round(1).tolist())
    return curves


def _spans(times_s: np.ndarray, flags: np.ndarray) -> list[list[float]]:
    """[from, until] of each run of true flags. A flag holds until the next time."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return times_s[np.minimum(edges, len(times_s) - 1)].reshape(-1, 2).round(1).tolist()


def _targets(log: MissionLog, swaths: list[Stretch]) -> list[Record]:
    """Each with its `visits`: the spans of time in which a vehicle saw it."""
    spots = np.reshape([target.spot for target in log.site.targets], (-1, 2))
    visits: list[list[list[float]]] = [[] for _ in spots]
    for target, from_s, until_s in sorted(_sightings(spots, swaths, log.footprint_radius_m)):
        if visits[target] and from_s <= visits[target][-1][1] + SHORTEST_ABSENCE_S:
            visits[target][-1][1] = max(visits[target][-1][1], until_s)
        else:
            visits[target].append([from_s, until_s])
    return [
        {"name": target.name, "spot": target.spot, "visits": spans}
        for target, spans in zip(log.site.targets, visits, strict=True)
    ]


def _sightings(spots: np.ndarray, swaths: list[Stretch], radius_m: float) -> list[tuple[int, float, float]]:
    """For each leg that passes within the radius of a spot: which spot, and from when until when."""
    if not swaths or not len(spots):
        return []
    paths = [np.concatenate([swath.points, swath.points[-1:]]) for swath in swaths]
    legs = np.concatenate([np.stack([path[:-1], path[1:]], axis=1) for path in paths])
    low, high = legs[..., 1:].min(axis=1) - radius_m, legs[..., 1:].max(axis=1) + radius_m
    leg, spot = shapely.STRtree(shapely.points(spots)).query(shapely.box(*low.T, *high.T))
    start, change = legs[leg, 0], legs[leg, 1] - legs[leg, 0]
    offset, along = spots[spot] - start[:, 1:], change[:, 1:]
    length_squared = np.maximum(np.square(along).sum(axis=1), 1e-9)
    # In shares of the leg: where it is nearest, and how far to either side of that it is within the radius.
    nearest = (offset * along).sum(axis=1) / length_squared
    half_squared = (radius_m**2 - np.square(offset).sum(axis=1)) / length_squared + nearest**2
    half = np.sqrt(np.maximum(half_squared, 0))
    seen = (half_squared >= 0) & (nearest - half <= 1) & (nearest + half >= 0)
    from_s, until_s = (
        (start[:, 0] + np.clip(share, 0, 1) * change[:, 0])[seen].round(1).tolist()
        for share in (nearest - half, nearest + half)
    )
    return list(zip(spot[seen].tolist(), from_s, until_s, strict=True))

"""What was read from a site's files: as one object, as a listing, and in one line."""

from typing import Any

import numpy as np
import shapely

from covey.sites.fencing import local
from covey.sites.geometry import Zone
from covey.sites.points import Points
from covey.sites.prior import Gaussian
from covey.sites.regions import Region
from covey.sites.site import Site
from covey.sites.survey import Feature, listed, quoted
from covey.sites.unsearched import NOTHING_LEFT
from covey.terminal import aligned, counted

MOST_ROWS = 20  # of one list, in a terminal


def zones(site: Site) -> list[tuple[Zone, str]]:
    return [(zone, "keep-in") for zone in site.keep_in_parts] + [
        (zone, "keep-out") for zone in site.fence.keep_out
    ]


def point_lists(site: Site) -> dict[str, Points]:
    lists = {"pads": site.pads, **site.lists, "base": site.base, "prior": _prior_points(site)}
    return {key: points for key, points in lists.items() if points}


def _prior_points(site: Site) -> Points | None:
    """Its Gaussians and its circles' centres, on the ground."""
    features = (
        tuple(each.feature for each in site.prior.parts if each.feature.shape == "point")
        if site.prior
        else ()
    )
    if not features:
        return None
    spots = local(site.origin, [each.rings[0][0] for each in features])
    return Points(features, np.pad(spots, ((0, 0), (0, 1))))


def as_object(site: Site) -> dict[str, Any]:
    """What `covey site --json` prints."""
    lists = point_lists(site)
    return {
        "name": site.name,
        "origin_deg": [site.origin.lat_deg, site.origin.lon_deg],
        "ground_alt_m": site.origin.alt_m,
        "min_height_m": site.fence.min_height_m,
        "max_height_m": site.fence.max_height_m,
        "free_area_m2": round(site.fence.free.area, 1),
        "areas": [
            {
                "name": zone.name,
                "role": role,
                "area_m2": round(zone.polygon.area, 1),
                "radius_m": zone.circle[2] if zone.circle else None,
            }
            for zone, role in zones(site)
        ],
        "points": {key: _rows(points) for key, points in lists.items()},
        "point_names": {key: list(points.names) for key, points in lists.items()},
        "target_weights": list(site.target_weights),
        "prior": [_prior_part(each) for each in site.prior.parts] if site.prior else None,
        "unsearched": None if site.unsearched is None else [_region(each) for each in site.unsearched],
        "left_out": [{"name": each.name, "reason": each.reason} for each in site.left_out],
        "notes": list(site.notes),
    }


def _region(region: Region) -> dict[str, Any]:
    return {"name": region.name, "area_m2": round(region.shape.area, 1), "radius_m": region.radius_m}


def _prior_part(part: Gaussian | Region) -> dict[str, Any]:
    if isinstance(part, Region):
        return _region(part) | {"sigma_m": None, "weight": part.weight}
    return {
        "name": part.name,
        "area_m2": None,
        "radius_m": None,
        "sigma_m": part.sigma_m,
        "weight": part.weight,
    }


def _rows(points: Points) -> list[list[float]]:
    lat_lon = np.concatenate([feature.rings[0] for feature in points.features])
    return np.column_stack([lat_lon.round(8), points.enu_m[:, 2].round(3)]).tolist()


def listing(site: Site) -> str:
    read = as_object(site)
    lines = [
        f"{site.name}: {read['free_area_m2']:,.0f} m² free,"
        f" from {site.fence.min_height_m:g} to {site.fence.max_height_m:g} m above the ground",
        f"origin: {_place(site)}, {site.origin.alt_m:g} m above sea level",
        "areas:",
        *aligned([_area_row(area) for area in read["areas"]]),
    ]
    for key, rows in tables(site).items():
        lines += [f"{key}: {len(rows):,}" if rows else f"{key}: {NOTHING_LEFT}", *aligned(rows[:MOST_ROWS])]
        if len(rows) > MOST_ROWS:
            lines.append(f"  and {len(rows) - MOST_ROWS:,} more: see --json")
    if site.left_out:
        lines += ["left out:", *aligned([(each.name, each.reason) for each in site.left_out])]
    return "\n".join(lines + [f"note: {note}" for note in site.notes])


def tables(site: Site) -> dict[str, list[tuple[str, ...]]]:
    """Each list's rows as text, with the name first."""
    rows: dict[str, list[tuple[str, ...]]] = {
        key: [
            (each.name, _lat_lon(each), f"{up_m:.4g} m up")
            for each, up_m in zip(points.features, points.enu_m[:, 2].round(3), strict=True)
        ]
        for key, points in point_lists(site).items()
    }
    if set(site.target_weights) - {1}:
        weighed = zip(rows["targets"], site.target_weights, strict=True)
        rows["targets"] = [(*row, f"weight {weight:g}") for row, weight in weighed]
    if site.prior:
        rows["prior"] = [
            (each.name, _lat_lon(each.feature), _size(_prior_part(each)), f"weight {each.weight:g}")
            for each in site.prior.parts
        ]
    if site.unsearched is not None:
        rows["unsearched"] = [(each.name, _size(_region(each))) for each in site.unsearched]
    return rows


def _lat_lon(feature: Feature) -> str:
    return "{:.7f}, {:.7f}".format(*feature.rings[0][0]) if feature.shape == "point" else "an area"


def _size(part: dict[str, Any]) -> str:
    if part.get("sigma_m"):
        return f"sigma {part['sigma_m']:.5g} m"
    circle = f", a circle of radius {part['radius_m']:.5g} m" if part["radius_m"] else ""
    return f"{part['area_m2']:,.0f} m²{circle}"


def _area_row(area: dict[str, Any]) -> tuple[str, ...]:
    return area["role"], area["name"], _size(area)


def one_line(site: Site) -> str:
    counts = [f"{site.fence.free.area:,.0f} m² free", counted(len(site.fence.keep_out), "keep-out")]
    counts += [
        counted(len(points.names), key.removesuffix("s").replace("_", " "))
        for key, points in point_lists(site).items()
        if key != "prior"
    ]
    if site.prior:
        kinds = {"cluster": site.prior.clusters, "area": site.prior.areas}
        counts.append(
            "a prior of " + " and ".join(counted(len(some), kind) for kind, some in kinds.items() if some)
        )
    if site.unsearched is not None:
        ground = shapely.union_all([each.shape for each in site.unsearched]).intersection(site.fence.free)
        counts.append(f"{ground.area:,.0f} m² unsearched" if site.unsearched else NOTHING_LEFT)
    parts = [f"site {quoted(site.name)} at {_place(site)}: {', '.join(counts)}", *site.notes]
    if site.left_out:
        parts.append(f"left out: {listed([each.name for each in site.left_out])} (covey site says why)")
    return "; ".join(parts)


def _place(site: Site) -> str:
    return f"{site.origin.lat_deg:.6f}, {site.origin.lon_deg:.6f}"

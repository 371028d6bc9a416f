"""What was read from a site's files: as one object, as a listing, and in one line."""

from typing import Any

import numpy as np

from covey.sites.geometry import Zone
from covey.sites.points import Points
from covey.sites.site import Site
from covey.sites.survey import listed, quoted
from covey.terminal import aligned, counted

MOST_ROWS = 20  # of one list, in a terminal


def zones(site: Site) -> list[tuple[Zone, str]]:
    return [(zone, "keep-in") for zone in site.keep_in_parts] + [
        (zone, "keep-out") for zone in site.fence.keep_out
    ]


def point_lists(site: Site) -> dict[str, Points]:
    return ({"pads": site.pads} if site.pads else {}) | site.lists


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
        "left_out": [{"name": each.name, "reason": each.reason} for each in site.left_out],
        "notes": list(site.notes),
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
    for key, rows in read["points"].items():
        named = list(zip(read["point_names"][key], rows, strict=True))[:MOST_ROWS]
        lines.append(f"{key}: {len(rows):,}")
        lines += aligned(
            [(name, f"{lat:.7f}, {lon:.7f}", f"{up:.4g} m up") for name, (lat, lon, up) in named]
        )
        if len(rows) > MOST_ROWS:
            lines.append(f"  and {len(rows) - MOST_ROWS:,} more: see --json")
    if site.left_out:
        lines += ["left out:", *aligned([(each.name, each.reason) for each in site.left_out])]
    return "\n".join(lines + [f"note: {note}" for note in site.notes])


def _area_row(area: dict[str, Any]) -> tuple[str, ...]:
    circle = f", a circle of radius {area['radius_m']:.5g} m" if area["radius_m"] else ""
    return area["role"], area["name"], f"{area['area_m2']:,.0f} m²{circle}"


def one_line(site: Site) -> str:
    counts = [f"{site.fence.free.area:,.0f} m² free", counted(len(site.fence.keep_out), "keep-out")]
    counts += [
        counted(len(points.names), key.removesuffix("s").replace("_", " "))
        for key, points in point_lists(site).items()
    ]
    parts = [f"site {quoted(site.name)} at {_place(site)}: {', '.join(counts)}", *site.notes]
    if site.left_out:
        parts.append(f"left out: {listed([each.name for each in site.left_out])} (covey site says why)")
    return "; ".join(parts)


def _place(site: Site) -> str:
    return f"{site.origin.lat_deg:.6f}, {site.origin.lon_deg:.6f}"

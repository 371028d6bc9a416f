"""A site's page: a map of what was read, to hold beside the real field."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from covey.reports.page import write_page
from covey.sites.site import Site
from covey.sites.summary import as_object, point_lists, tables, zones
from covey.sites.unsearched import NOTHING_LEFT

MARGIN_SHARE = 0.1
MOST_LABELS = 40  # more would hide the map; each shape still has its tooltip


def write_site_page(path: Path, site: Site) -> None:
    """The map is in metres, with y to the south as SVG has it. It frames the keep-in areas and all points."""
    spots = [shapely.multipoints(points.enu_m[:, :2]) for points in point_lists(site).values()]
    west, south, east, north = shapely.total_bounds([*(zone.polygon for zone in site.keep_in_parts), *spots])
    size_m = max(east - west, north - south)
    margin_m = MARGIN_SHARE * size_m
    view = [west - margin_m, -north - margin_m, east - west + 2 * margin_m, north - south + 2 * margin_m]
    frame = shapely.box(west - margin_m, south - margin_m, east + margin_m, north + margin_m)
    areas = [
        {
            "name": zone.name,
            "role": role,
            "path": _path(zone.polygon),
            "label": _label_at(zone.polygon, frame),
        }
        for zone, role in zones(site)
    ]
    lists = {
        key: [
            (name, x, -y)
            for name, (x, y, _) in zip(points.names, points.enu_m.round(2).tolist(), strict=True)
        ]
        for key, points in point_lists(site).items()
    }
    power = 10 ** math.floor(math.log10(size_m / 4))
    write_page(
        path,
        "site.html",
        site=as_object(site),
        view=[round(float(value), 2) for value in view],
        unit=round(size_m / 100, 3),
        free=_path(site.fence.free),
        fence=_path(site.fence.keep_in.polygon),
        areas=areas,
        lists=lists,
        clusters=site.prior.clusters if site.prior else (),
        regions={
            kind: [
                (
                    each.name,
                    _path(each.shape),
                    _label_at(each.shape, frame) if each.feature.is_outline else None,
                )
                for each in regions
            ]
            for kind, regions in (
                ("unsearched", site.unsearched),
                ("likely", site.prior and site.prior.areas),
            )
            if regions
        },
        tables=tables(site),
        nothing_left=NOTHING_LEFT,
        most_labels=MOST_LABELS,
        bar_m=max(step * power for step in (1, 2, 5) if step * power <= size_m / 4),
    )


def _path(area: Any) -> str:
    rings = [shapely.get_coordinates(ring) * (1, -1) for ring in shapely.get_rings(shapely.get_parts(area))]
    return " ".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in ring) + "Z" for ring in rings)


def _label_at(polygon: shapely.Polygon, frame: shapely.Polygon) -> list[float] | None:
    """Just above the part that shows, where it hides neither a small area nor the origin."""
    if (shown := polygon.intersection(frame)).is_empty:
        return None
    corners = shapely.get_coordinates(shown)
    top = corners[corners[:, 1] > corners[:, 1].max() - 0.01 * np.ptp(corners[:, 1]) - 1e-9]
    return [round(float(top[:, 0].min() + top[:, 0].max()) / 2, 2), round(float(-top[:, 1].max()), 2)]

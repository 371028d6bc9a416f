"""A mission's tracks, finds and unsearched ground as GeoJSON (RFC 7946)."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from covey.files import write_atomic
from covey.recordings.log import FINDS, TRACK_LINES, UNSEARCHED, Record
from covey.recordings.mission_log import Find, MissionLog
from covey.recordings.swaths import STRAY_M, Coverage, Stretch, polygons
from covey.recordings.unsearched import simple_enough
from covey.sites.geometry import Origin

DECIMALS = 8  # of a degree: about a millimetre


def write_geojson(folder: Path, log: MissionLog, coverage: Coverage) -> None:
    _write(folder / TRACK_LINES, [_track(stretch, log.origin) for stretch in coverage.tracks])
    _write(folder / FINDS, [_find(find) for find in log.finds])
    left = simple_enough(coverage.unsearched, coverage.to_search)
    features = []
    for number, patch in enumerate(left.patches, 1):
        if parts := polygons(shapely.set_precision(_in_degrees(patch, log.origin), 10.0**-DECIMALS)):
            shape = shapely.orient_polygons(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts))
            features.append(_feature(shape, name=f"unsearched {number}", area_m2=round(patch.area, 1)))
    _write(
        folder / UNSEARCHED,
        features,
        area_m2=round(sum(patch.area for patch in left.patches), 1),
        slivers_m2=round(left.slivers_m2, 1),
        added_m2=round(left.added_m2, 1),
    )


def _track(stretch: Stretch, origin: Origin) -> Record:
    start_s, end_s = stretch.points[[0, -1], 0].tolist()
    shape = _in_degrees(stretch.shape.simplify(STRAY_M), origin)
    name = f"vehicle {stretch.vehicle}"
    return _feature(shape, name=name, vehicle=stretch.vehicle, start_s=start_s, end_s=end_s)


def _find(find: Find) -> Record:
    told = {key: getattr(find, key) for key in ("label", "vehicle", "found_s", "received_s")}
    return _feature(shapely.Point(find.lon_deg, find.lat_deg), **told)


def _in_degrees(shape: Any, origin: Origin) -> Any:
    """A shape that crosses the antimeridian is cut there, as the RFC asks."""

    def lon_lat(spots: np.ndarray) -> np.ndarray:
        lat_deg, lon_deg = origin.to_lat_lon(*spots.T)
        return np.column_stack([origin.lon_deg + (lon_deg - origin.lon_deg + 180) % 360 - 180, lat_deg])

    shape = shapely.make_valid(shapely.transform(shape, lon_lat), method="structure")
    world = shapely.box(-180, -90, 180, 90)
    if world.covers(shape):
        return shape
    return shapely.union_all([translate(shape, turn) & world for turn in (-360, 0, 360)])


def _feature(shape: Any, **properties: Any) -> Record:
    rounded = shapely.transform(shape, lambda degrees: degrees.round(DECIMALS))
    return {"type": "Feature", "properties": properties, "geometry": rounded.__geo_interface__}


def _write(path: Path, features: list[Record], **members: float) -> None:
    collection = {"type": "FeatureCollection", **members, "features": features}
    write_atomic(path, json.dumps(collection, separators=(",", ":"), allow_nan=False) + "\n")

"""Where a mission's vehicles flew, and the ground that they saw."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from covey.recordings.log import Flight
from covey.recordings.mission_log import MissionLog
from covey.recordings.tracks import MAX_GAP_S, read_tracks

SEES_FROM_BELOW_M = 2.0  # as missions are scored
STRAY_M = 0.1  # how far a thinned track may lie from the recorded one
KEPT_EVERY_S = 2.0
BUFFER_STRAY = 0.01  # GEOS smooths a line by up to this share of the distance before it buffers it


class Stretch(NamedTuple):
    """A part of one vehicle's track with no gap in it. It may be a single point."""

    vehicle: int
    points: np.ndarray  # [n, 3] of time, east and north

    @property
    def shape(self) -> Any:
        spots = self.points[:, 1:]
        return shapely.LineString(spots) if np.ptp(spots, axis=0).any() else shapely.Point(spots[0])

    def thinned(self, stray_m: float, every_s: float) -> "Stretch":
        """It keeps a point every so often, so that times between its points stay about right."""
        times_s, count = self.points[:, 0], len(self.points)
        if count < 3:
            return self
        # Simplifying ignores the third coordinate, which here says which points it kept.
        line = shapely.LineString(np.column_stack([self.points[:, 1:], np.arange(count)]))
        corners = shapely.get_coordinates(line.simplify(stray_m, preserve_topology=False), include_z=True)
        kept = np.diff(times_s // every_s, prepend=-np.inf) > 0
        kept[corners[:, 2].astype(int)] = kept[-1] = True
        return Stretch(self.vehicle, self.points[kept])


@dataclass(frozen=True)
class Coverage:
    tracks: list[Stretch]
    swaths: list[Stretch]  # where a live vehicle was at its working height
    to_search: Any  # the shapely area that the sortie began with
    unsearched: Any  # the part of it that no swath surely covers


def read_coverage(flight: Flight, log: MissionLog) -> Coverage:
    vehicles = range(flight.info.spec.vehicles)
    tracks, swaths = _Stretches(), _Stretches()
    latest = [np.empty((0, 4)) for _ in vehicles]
    for block in read_tracks(flight):
        for vehicle in vehicles:
            rows = np.concatenate([latest[vehicle], np.column_stack(block.track(vehicle))])
            latest[vehicle] = rows[-1:]
            tracks.add(vehicle, rows, np.ones(len(rows), bool))
            swaths.add(vehicle, rows, _seeing(log, vehicle, rows))
    seen = swaths.joined()
    if not flight.info.has_truth:
        seen += [point for vehicle in vehicles for point in _reported(log, vehicle, seen)]
    to_search = log.site.fence.free
    if log.site.unsearched is not None:
        to_search = to_search & shapely.union_all([patch.polygon for patch in log.site.unsearched])
    to_search = shapely.MultiPolygon(polygons(to_search))
    sure_m = log.footprint_radius_m * (1 - BUFFER_STRAY) - STRAY_M
    searched = shapely.union_all([swath.shape.buffer(sure_m, quad_segs=8) for swath in seen])
    return Coverage(tracks.joined(), seen, to_search, to_search - searched)


def polygons(area: Any) -> list[Any]:
    """An overlay may also leave lines and points."""
    parts = shapely.get_parts(shapely.get_parts(area))
    return [part for part in parts if part.area > 0]


def _seeing(log: MissionLog, vehicle: int, rows: np.ndarray) -> np.ndarray:
    times_s, seeing = rows[:, 0], rows[:, 3] >= log.height_m - SEES_FROM_BELOW_M
    for from_s, until_s in log.failed[vehicle]:
        seeing &= (times_s <= from_s) | (times_s >= until_s)
    return seeing


def _reported(log: MissionLog, vehicle: int, swaths: list[Stretch]) -> list[Stretch]:
    """The points of its own trail that it reported for the gaps. Nothing is assumed between them."""
    rows = np.column_stack(log.scored.track(vehicle))
    wanted = _seeing(log, vehicle, rows)
    for swath in swaths:
        if swath.vehicle == vehicle:
            wanted &= (rows[:, 0] < swath.points[0, 0]) | (rows[:, 0] > swath.points[-1, 0])
    return [Stretch(vehicle, row[None, :3]) for row in rows[wanted]]


class _Stretches:
    """Collects them block by block. Each block of a vehicle begins with the row that ended the last."""

    def __init__(self) -> None:
        self._pieces: dict[int, list[list[np.ndarray]]] = {}

    def add(self, vehicle: int, rows: np.ndarray, wanted: np.ndarray) -> None:
        stretches, numbers = self._pieces.setdefault(vehicle, []), np.flatnonzero(wanted)
        breaks = (np.diff(numbers) > 1) | (np.diff(rows[numbers, 0]) > MAX_GAP_S)
        for run in filter(len, np.split(rows[numbers, :3], np.flatnonzero(breaks) + 1)):
            points = Stretch(vehicle, run).thinned(STRAY_M, KEPT_EVERY_S).points
            if not stretches or stretches[-1][-1][-1, 0] != points[0, 0]:
                stretches.append([points])
            elif len(points) > 1:
                stretches[-1].append(points[1:])

    def joined(self) -> list[Stretch]:
        return [
            Stretch(vehicle, np.concatenate(pieces))
            for vehicle, stretches in self._pieces.items()
            for pieces in stretches
        ]

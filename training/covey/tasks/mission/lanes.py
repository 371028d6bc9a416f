"""Back-and-forth lanes over an area, and sharing a path out among vehicles."""

from collections.abc import Callable

import numpy as np

from covey.compiled import kernel
from covey.world.plane import encloses
from covey.world.routes import Roads, route_m

ANGLES = 12
TURN_S = 2.5  # what a lane's end costs, beyond its length

Wanted = Callable[[np.ndarray], np.ndarray]
"""Which of some spots are to be flown over."""


def mown(roads: Roads, wanted: Wanted, pitch_m: float, start: complex, speed_m_s: float) -> np.ndarray:
    """The ends of lanes in the order that they are flown, in whichever direction is quickest."""
    paths = [
        _chained(roads, _lanes(roads, wanted, pitch_m, np.exp(1j * np.pi * turn / ANGLES)), start)
        for turn in range(ANGLES)
    ]
    return min(paths, key=lambda path: legs_m(roads, path).sum() + TURN_S * speed_m_s * len(path) / 2)


def shared_out(roads: Roads, path: np.ndarray, pads: np.ndarray) -> list[np.ndarray]:
    """A piece of the path for each pad, such that all are done at about the same time."""
    if len(path) < 2:
        return [path] * len(pads)
    along_m = np.concatenate([[0], legs_m(roads, path).cumsum()])
    base, shares_m = complex(pads.mean()), np.full(len(pads), along_m[-1] / len(pads))
    for _ in range(6):
        cuts_m = np.concatenate([[0], shares_m.cumsum()])
        away_m = np.abs(np.interp(cuts_m, along_m, path) - base)
        transits_m = np.minimum(away_m[:-1], away_m[1:])
        shares_m = (shares_m + np.maximum((along_m[-1] + transits_m.sum()) / len(pads) - transits_m, 1)) / 2
        shares_m *= along_m[-1] / shares_m.sum()
    cuts_m = np.concatenate([[0], shares_m.cumsum()])
    cuts, pieces = np.interp(cuts_m, along_m, path), []
    for index in range(len(pads)):
        between = path[(along_m > cuts_m[index]) & (along_m < cuts_m[index + 1])]
        piece = np.concatenate([cuts[index : index + 1], between, cuts[index + 1 : index + 2]])
        pieces.append(piece if abs(piece[0] - base) <= abs(piece[-1] - base) else piece[::-1])
    return pieces


def _lanes(roads: Roads, wanted: Wanted, pitch_m: float, along: complex) -> np.ndarray:
    """[lanes, 2]: the stretches of parallel lines that are inside the walls, and wanted."""
    corners = roads.walls[:, 0] / along
    count = int(np.ceil(np.ptp(corners.imag) / pitch_m))
    offsets = (corners.imag.min() + corners.imag.max()) / 2 + pitch_m * (np.arange(count) - (count - 1) / 2)
    stations = np.arange(corners.real.min(), corners.real.max(), pitch_m / 8)
    spots = (stations + 1j * offsets[:, None]) * along
    flown = wanted(spots) & _enclosed(roads.walls / along, stations, offsets)
    lane, edge = np.nonzero(np.diff(flown, axis=1, prepend=False, append=False))
    return np.column_stack([spots[lane[::2], edge[::2]], spots[lane[1::2], edge[1::2] - 1]])


@kernel
def _enclosed(walls: np.ndarray, stations: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    flags = np.zeros((len(offsets), len(stations)), np.bool_)
    for lane, offset in enumerate(offsets):
        crossed = walls[(walls[:, 0].imag > offset) != (walls[:, 1].imag > offset)]
        for index, station in enumerate(stations):
            flags[lane, index] = encloses(crossed, complex(station, offset))
    return flags


@kernel
def _chained(roads: Roads, lanes: np.ndarray, start: complex) -> np.ndarray:
    """Each lane is followed by the one with the nearest end. It begins with an outermost one."""
    path, left = np.empty(lanes.size, np.complex128), np.ones(len(lanes), np.bool_)
    if len(lanes):
        outermost = np.concatenate((lanes[0], lanes[-1]))
        start = outermost[np.abs(outermost - start).argmin()]
    for index in range(len(lanes)):
        best, best_end, least_m = 0, 0, np.inf
        for lane in range(len(lanes)):
            for end in range(2 * left[lane]):
                if abs(lanes[lane, end] - start) < least_m:
                    way_m = route_m(roads, start, lanes[lane, end])
                    if way_m < least_m:
                        best, best_end, least_m = lane, end, way_m
        path[2 * index], path[2 * index + 1] = lanes[best, best_end], lanes[best, 1 - best_end]
        start, left[best] = path[2 * index + 1], False
    return path


@kernel
def legs_m(roads: Roads, path: np.ndarray) -> np.ndarray:
    return np.array([route_m(roads, path[index - 1], path[index]) for index in range(1, len(path))])

"""What an escorting vehicle senses, and how that is encoded for a network."""

import math

import numpy as np
from numpy.typing import NDArray

from covey.tasks.base import Envs
from covey.tasks.draws import kernel
from covey.tasks.mirrors import frame_of, mirrored

ACTIONS = {
    "stay": (0, 0),
    "east": (1, 0),
    "north_east": (1, 1),
    "north": (0, 1),
    "north_west": (-1, 1),
    "west": (-1, 0),
    "south_west": (-1, -1),
    "south": (0, -1),
    "south_east": (1, -1),
}
MOVES = np.array(list(ACTIONS.values()), np.float64)

_VECTORS = {
    "neighbours_offset": 0.5,
    "neighbours_move": 1.0,
    "target_offset": None,  # scaled by the escort radius
    "target_move": 1.0,
    "target_bearing": 1.0,
    "target_velocity": 2.0,
    "target_cell_step": 1.0,
}
FEATURES: dict[str, float | None] = {
    **{f"{name}_{axis}": scale for name, scale in _VECTORS.items() for axis in ("ahead", "aside")},
    "depth_inside": 0.2,
    "neighbours_distance": 0.5,
    "neighbours_at_least": 0.5,
    **{f"outside_after_{ahead:+}{aside:+}": 1.0 for ahead, aside in ACTIONS.values()},
    **{f"crowded_after_{ahead:+}{aside:+}": 1.0 for ahead, aside in ACTIONS.values()},
    "frame": 0.0,
}
"""Each feature's scale. `ahead` is the map axis that the target mostly travels along, `aside` the other."""
_FEATURE_COUNT = len(FEATURES)
_FIELD = 21  # bits for each of a cell's three sums: vehicles, their moves east, their moves north


def cells_within(radius: float) -> NDArray[np.int64]:
    """[cells, 2] offsets, the centre included."""
    offsets = np.indices((2 * int(radius) + 1,) * 2).reshape(2, -1).T - int(radius)
    return offsets[np.square(offsets).sum(1) <= radius * radius]


@kernel
def _split(packed: int) -> tuple[int, int]:
    """The lowest signed field of a packed sum, and the rest."""
    rest = (packed + (1 << _FIELD - 1)) >> _FIELD
    return packed - (rest << _FIELD), rest


@kernel
def neighbours(
    envs: Envs, positions: np.ndarray, previous: np.ndarray, active: np.ndarray, cells: np.ndarray, size: int
) -> NDArray[np.int32]:
    """[envs, vehicles, 5]: how many other vehicles are on `cells`, their summed offset and summed last move.

    Each vehicle looks its cells up in a map, so its cost does not grow with the team.
    """
    vehicles, border = positions.shape[1], cells.max()
    side = size + 2 * border
    grid = np.zeros(side * side, np.int64)
    strides = cells[:, 0] * side + cells[:, 1]
    homes, marks = np.empty(vehicles, np.int64), np.empty(vehicles, np.int64)
    out = np.empty((len(envs), vehicles, 5), np.int32)
    for row, env in enumerate(envs):
        for vehicle in range(vehicles):
            x, y = positions[env, vehicle, 0], positions[env, vehicle, 1]
            east, north = int(x - previous[env, vehicle, 0]), int(y - previous[env, vehicle, 1])
            home = (min(max(int(x), 0), size - 1) + border) * side + min(max(int(y), 0), size - 1) + border
            homes[vehicle] = home
            marks[vehicle] = active[env, vehicle] * (1 + (east << _FIELD) + (north << 2 * _FIELD))
            grid[home] += marks[vehicle]
        for vehicle in range(vehicles):
            total, east, north = -marks[vehicle], 0, 0
            for cell in range(len(cells)):
                found = grid[np.uint64(homes[vehicle] + strides[cell])]
                total += found
                east += found * cells[cell, 0]
                north += found * cells[cell, 1]
            out[row, vehicle, 0], moves = _split(total)
            out[row, vehicle, 1], out[row, vehicle, 2] = _split(east)[0], _split(north)[0]
            out[row, vehicle, 3], out[row, vehicle, 4] = _split(moves)
        for home in homes:
            grid[home] = 0
    return out


@kernel
def sense(
    envs: Envs,
    positions: np.ndarray,
    previous: np.ndarray,
    targets: np.ndarray,
    target_moves: np.ndarray,
    near: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(envs), positions.shape[1], 8))
    for row, env in enumerate(envs):
        for vehicle in range(positions.shape[1]):
            count = near[row, vehicle, 0]
            share = (count > 0) / max(count, 1)
            for axis in range(2):
                own = positions[env, vehicle, axis] - previous[env, vehicle, axis]
                out[row, vehicle, axis] = near[row, vehicle, 1 + axis] * share
                out[row, vehicle, 2 + axis] = (near[row, vehicle, 3 + axis] - count * own) * share
                out[row, vehicle, 4 + axis] = targets[env, axis] - positions[env, vehicle, axis]
                out[row, vehicle, 6 + axis] = target_moves[env, axis] - own
    return out


@kernel
def _fewest_behind(a: float, b: float, c: float, d: float) -> int:
    """The fewest whole numbers that have these four means: 0 if all are zero, and 4 for four or more."""
    fewest = 4
    for count in (3, 2, 1):
        slack = 0.0
        for mean in (a, b, c, d):
            slack += abs(mean * count - np.rint(mean * count))
        fewest = count if slack < 1e-6 else fewest
    return fewest * (abs(a) + abs(b) + abs(c) + abs(d) > 0)


@kernel
def encode(sensed: np.ndarray, velocities: np.ndarray, radius: float, crowd: float) -> NDArray[np.float32]:
    """Table 1, mirrored by the target's heading, then what follows from it.

    The target's velocity is its relative move plus the vehicle's own. Vehicles stand on whole cells, so the
    offset also tells each of them when the target is about to enter another cell: that lets them keep step.
    """
    out = np.empty((*sensed.shape[:2], _FEATURE_COUNT), np.float32)
    for env in range(len(sensed)):
        frame = frame_of(velocities[env, 0], velocities[env, 1])
        vx, vy = mirrored(frame, velocities[env, 0], velocities[env, 1])
        for vehicle in range(sensed.shape[1]):
            nx, ny = mirrored(frame, sensed[env, vehicle, 0], sensed[env, vehicle, 1])
            mx, my = mirrored(frame, sensed[env, vehicle, 2], sensed[env, vehicle, 3])
            x, y = mirrored(frame, sensed[env, vehicle, 4], sensed[env, vehicle, 5])
            rx, ry = mirrored(frame, sensed[env, vehicle, 6], sensed[env, vehicle, 7])
            distance = math.sqrt(x * x + y * y)
            inverse = 1 / max(distance, 1.0)
            sx, sy = np.rint(x + vx) - np.rint(x), np.rint(y + vy) - np.rint(y)
            fewest = _fewest_behind(nx, ny, mx, my)
            depth, apart = min(max(radius - distance, -10.0), 10.0), math.sqrt(nx * nx + ny * ny)
            vectors = (nx, ny, mx, my, x, y, rx, ry, x * inverse, y * inverse, vx, vy, sx, sy)
            for column, value in enumerate((*vectors, depth, apart, float(fewest))):
                out[env, vehicle, column] = value
            for action in range(9):
                dx, dy = MOVES[action, 0], MOVES[action, 1]
                out[env, vehicle, 17 + action] = (x + vx - dx) ** 2 + (y + vy - dy) ** 2 > radius * radius
                close = (nx + sx - dx) ** 2 + (ny + sy - dy) ** 2 <= crowd * crowd
                out[env, vehicle, 26 + action] = close & (fewest > 0)
            out[env, vehicle, _FEATURE_COUNT - 1] = frame
    return out

"""Coverage's score, and each vehicle's part in it. A vehicle looks only at what is near it."""

import math

import numpy as np

from covey.tasks.coverage.discs import union_area
from covey.tasks.coverage.strips import nearby, new_strips, sort_into
from covey.tasks.draws import kernel


@kernel
def _overlap(union: float, flying: int, radius: float) -> float:
    return max(1 - union / (flying * math.pi * radius * radius), 0.0) if flying else 0.0


@kernel
def _within(rows: np.ndarray, point: int, x: float, y: float, radius: float) -> bool:
    return (rows[0, point] - x) ** 2 + (rows[1, point] - y) ** 2 <= radius * radius


@kernel
def survey(
    positions: np.ndarray, active: np.ndarray, targets: np.ndarray, radius: float, with_parts: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Support, overlap and reward [envs, 3]; and if asked, the reward lost without each vehicle."""
    vehicles, count = positions.shape[1], targets.shape[2]
    scores, parts = np.empty((len(positions), 3)), np.zeros(active.shape)
    watchers, flying, scratch = np.empty(count, np.int64), np.empty((2, vehicles)), np.empty((vehicles, 3))
    rows, starts = new_strips(count, vehicles)
    discs, disc_starts = new_strips(vehicles, vehicles)
    local, local_starts = new_strips(vehicles, 1)
    for env in range(len(positions)):
        sort_into(targets[env], count, rows, starts)
        watchers[:] = 0
        team = 0
        for vehicle in range(vehicles):
            if active[env, vehicle]:
                x, y = positions[env, vehicle, 0], positions[env, vehicle, 1]
                flying[0, team], flying[1, team] = x, y
                team += 1
                for target in nearby(starts, x, radius):
                    watchers[target] += _within(rows, target, x, y, radius)
        sort_into(flying, team, discs, disc_starts)
        watched, union = np.count_nonzero(watchers), union_area(discs, disc_starts, radius, scratch)
        overlap = _overlap(union, team, radius)
        reward = watched / count / (1 + overlap)
        scores[env, 0], scores[env, 1], scores[env, 2] = watched / count, overlap, reward

        for vehicle in range(vehicles * with_parts):
            if not active[env, vehicle]:
                continue
            x, y = positions[env, vehicle, 0], positions[env, vehicle, 1]
            alone = touching = own = 0
            for target in nearby(starts, x, radius):
                alone += (watchers[target] == 1) & _within(rows, target, x, y, radius)
            for disc in nearby(disc_starts, x, 2 * radius):
                if _within(discs, disc, x, y, 2 * radius):
                    local[0, touching], local[1, touching] = discs[0, disc], discs[1, disc]
                    own = touching if _within(discs, disc, x, y, 0.0) else own
                    touching += 1
            local_starts[0], local_starts[1] = 0, touching
            with_it = union if touching == team else union_area(local, local_starts, radius, scratch)
            local[0, own], local[1, own] = local[0, touching - 1], local[1, touching - 1]
            local_starts[1] = touching - 1
            rest = union - with_it + union_area(local, local_starts, radius, scratch)
            parts[env, vehicle] = reward - (watched - alone) / count / (1 + _overlap(rest, team - 1, radius))
    return scores, parts

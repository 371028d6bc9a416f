"""Lays sampled episodes out for the networks, and turns their values into TD(λ) targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covey.replay.episodes import Episodes
from covey.tasks.draws import kernel


class Packing(NamedTuple):
    """A row is one vehicle at one instant. A vehicle has no rows after it drops out."""

    slots: NDArray[np.int64]  # [instants]: the episodes' slots
    active: NDArray[np.bool_]  # [instants, vehicles]
    rows: NDArray[np.int64]  # each row's place among the stored vehicle-steps
    cells: NDArray[np.int64]  # and its place in `active`, flattened
    sizes: list[int]  # rows in each step of the GRU
    memory: NDArray[np.float32]  # [sizes[0], size]


def pack(episodes: Episodes) -> Packing:
    slots, firsts = episodes.slots, episodes.firsts
    active = episodes.steps.active[slots]
    vehicles, memory_size = episodes.memory.shape[1:]
    if memory_size:
        cells, sizes, order = _by_age(active, firsts, episodes.lengths + 1)
        sizes, memory = sizes.tolist(), episodes.memory.reshape(-1, memory_size)[order]
    else:
        cells = np.flatnonzero(active)
        sizes, memory = [len(cells)], np.zeros((len(cells), 0), np.float32)
    rows = (slots[:, None] * vehicles + np.arange(vehicles)).take(cells)
    return Packing(slots, active, rows, cells, sizes, memory)


@kernel
def _by_age(active: np.ndarray, firsts: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, ...]:
    """The cells of step 0 of every vehicle's life, longest first, then step 1; their counts; that order."""
    vehicles = active.shape[1]
    lives = np.zeros(len(firsts) * vehicles, np.int64)
    for life in range(len(lives)):
        for age in range(spans[life // vehicles]):
            if active[firsts[life // vehicles] + age, life % vehicles]:
                lives[life] = age + 1
    order = np.argsort(-lives, kind="mergesort")[: np.count_nonzero(lives)]
    births = firsts[order // vehicles] * vehicles + order % vehicles
    cells, sizes, row = np.empty(lives.sum(), np.int64), np.zeros(lives.max(), np.int64), 0
    for age in range(len(sizes)):
        while sizes[age] < len(order) and lives[order[sizes[age]]] > age:
            cells[row] = births[sizes[age]] + age * vehicles
            sizes[age] += 1
            row += 1
    return cells, sizes, order


@kernel
def lambda_returns(
    rewards: np.ndarray, values: np.ndarray, lengths: np.ndarray, gamma: float, td_lambda: float
) -> np.ndarray:
    """Targets shaped as `values` [instants, columns], which must be zero where the rules ended an episode."""
    targets = np.zeros_like(values)
    first = 0
    for length in lengths:
        for column in range(values.shape[1]):
            target = values[first + length, column]
            for instant in range(first + length - 1, first - 1, -1):
                later = td_lambda * target + (1 - td_lambda) * values[instant + 1, column]
                target = rewards[instant, column % rewards.shape[1]] + gamma * later
                targets[instant, column] = target
        first += length + 1
    return targets

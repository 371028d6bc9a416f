"""An episode's random numbers. They depend on its key alone, never on the batch that it runs in."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covey.compiled import kernel
from covey.policy import hashing
from covey.policy.hashing import Keys

EVALUATION, TRAINING, VALIDATION = 0, 1, 2
"""Streams of episodes. `eval`, flights and the faces share the first, which no training run sees."""


def training_stream(worker: int) -> int:
    """Workers that share a run play different episodes."""
    return VALIDATION + worker if worker else TRAINING


_combine = kernel(hashing.combine)


def episode_keys(seed: int, episodes: ArrayLike, stream: int = EVALUATION) -> Keys:
    return hashing.derive(stream, seed, episodes)


@kernel
def uniform_draw(key: np.uint64, index: int) -> float:
    """Draw number `index` of a key, in [0, 1), for use inside kernels."""
    return (_combine(key, np.uint64(index)) >> np.uint64(11)) * 2.0**-53


@kernel
def _uniform_table(keys: Keys, first: int, count: int) -> NDArray[np.float64]:
    table = np.empty((len(keys), count))
    for row in range(len(keys)):
        for column in range(count):
            table[row, column] = uniform_draw(keys[row], first + column)
    return table


class Draws:
    """Random arrays for several episodes at once: the first axis of each is the episode."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._used = 0

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, shape: tuple[int, ...] = ()) -> np.ndarray:
        count = math.prod(shape)
        table = _uniform_table(self.keys, self._used, count).reshape(len(self.keys), *shape)
        self._used += count
        return low + table * np.subtract(high, low)

    def integers(self, high: int, shape: tuple[int, ...] = ()) -> NDArray[np.int64]:
        """Whole numbers from 0 to `high` - 1."""
        return self.uniform(0, high, shape).astype(np.int64)

    def normal(self, shape: tuple[int, ...] = ()) -> np.ndarray:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(shape=shape)))
        return radius * np.cos(self.uniform(0, 2 * np.pi, shape))

    def fork(self) -> Keys:
        """Fresh keys for a kernel that makes its own draws with `uniform_draw`."""
        self._used += 1
        return hashing.derive(self.keys, self._used - 1)

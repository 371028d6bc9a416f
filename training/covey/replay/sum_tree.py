"""A sum tree: draws a leaf in proportion to its weight, and changes a weight, in logarithmic time."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covey.tasks.draws import kernel


class SumTree:
    saved = ("nodes",)

    def __init__(self, leaves: int) -> None:
        self.first_leaf = 1 << (leaves - 1).bit_length()
        self.nodes = np.zeros(2 * self.first_leaf)  # node k is the sum of nodes 2k and 2k + 1

    @property
    def total(self) -> float:
        return float(self.nodes[1])

    def __getitem__(self, leaves: np.ndarray) -> np.ndarray:
        return self.nodes[self.first_leaf + leaves]

    def __setitem__(self, leaves: np.ndarray, weights: ArrayLike) -> None:
        _assign(self.nodes, self.first_leaf + leaves, np.full(len(leaves), weights, np.float64))

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """One leaf from each of `count` equal shares of the total."""
        return _find(self.nodes, (np.arange(count) + rng.random(count)) * (self.total / count))


@kernel
def _assign(nodes: np.ndarray, places: np.ndarray, weights: np.ndarray) -> None:
    for index, node in enumerate(places):
        nodes[node] = weights[index]
        while node > 1:
            node //= 2
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]  # summed afresh, so no error builds up


@kernel
def _find(nodes: np.ndarray, amounts: np.ndarray) -> NDArray[np.int64]:
    leaves, first_leaf = np.empty(len(amounts), np.int64), len(nodes) // 2
    for index, amount in enumerate(amounts):
        node = 1
        while node < first_leaf:
            node *= 2
            if amount >= nodes[node] and nodes[node + 1] > 0:  # rounding must not lead to an empty leaf
                amount -= nodes[node]
                node += 1
        leaves[index] = node - first_leaf
    return leaves

"""The geometry of a radio chain: who reaches whom, where a vehicle can bridge a gap, and random chains."""

import math

import numpy as np

from covey.policy.hashing import Keys
from covey.tasks.draws import kernel, uniform_draw

SOURCE, DESTINATION = 1, 2
"""Bits of a node's side: which ends of the chain it reaches without the vehicle."""
_MAX_DRAWS = 2_000_000


@kernel
def gap_squared(a: np.ndarray, b: np.ndarray) -> float:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


@kernel
def find_sides(nodes: np.ndarray, dead: np.ndarray, reach: float) -> np.ndarray:
    """[envs, nodes]: each node's side. The first node is the source and the last the destination."""
    sides = np.zeros(nodes.shape[:2], np.uint8)
    for env in range(len(nodes)):
        side = sides[env]
        side[0], side[-1] = SOURCE, DESTINATION
        spreading = True
        while spreading:
            spreading = False
            for one in range(len(side)):
                for other in range(len(side)):
                    news = other != dead[env] and (side[one] | side[other]) != side[other]
                    if news and gap_squared(nodes[env, one], nodes[env, other]) <= reach * reach:
                        side[other] |= side[one]
                        spreading = True
    return sides


@kernel
def _meeting_point(
    a: np.ndarray, b: np.ndarray, low: np.ndarray, high: np.ndarray, spot: np.ndarray
) -> float:
    """Fill `spot` with the point of a box that needs the shortest links to both nodes; returns their length.

    By duality it is the box's nearest point to some point between the nodes, which bisection finds.
    """
    share, change = 0.5, 0.25
    to_a = to_b = 0.0
    for _ in range(24):
        for axis in range(3):
            spot[axis] = min(max(a[axis] + share * (b[axis] - a[axis]), low[axis]), high[axis])
        to_a, to_b = gap_squared(spot, a), gap_squared(spot, b)
        share += change if to_b > to_a else -change
        change /= 2
    return math.sqrt(max(to_a, to_b))


@kernel
def best_bridges(
    nodes: np.ndarray, sides: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The spot in each episode's box that joins the two sides by the shortest links, and their length."""
    spots, lengths, spot = np.empty((len(nodes), 3)), np.full(len(nodes), np.inf), np.empty(3)
    for env in range(len(nodes)):
        for one in range(nodes.shape[1]):
            for other in range(nodes.shape[1]):
                joins = sides[env, one] & SOURCE and sides[env, other] & DESTINATION
                # No spot is nearer to both than half their distance.
                if joins and gap_squared(nodes[env, one], nodes[env, other]) <= 4 * lengths[env] ** 2:
                    length = _meeting_point(nodes[env, one], nodes[env, other], low[env], high[env], spot)
                    if length < lengths[env]:
                        lengths[env] = length
                        for axis in range(3):
                            spots[env, axis] = spot[axis]
    return spots, lengths


@kernel
def draw_chains(
    keys: Keys, low: np.ndarray, high: np.ndarray, mast: float, reach: float, out: np.ndarray
) -> bool:
    """Fill `out` [envs, nodes, 3] with chains that every node's loss breaks, and that the vehicle can mend.

    Nodes stand up to `mast` high. Returns whether a chain was found for every key.
    """
    spot = np.empty(3)
    for env in range(len(keys)):
        chain, placed, misses = out[env], 0, 0
        for draw in range(0, _MAX_DRAWS, 3):
            node = chain[placed]
            for axis in range(3):
                node[axis] = uniform_draw(keys[env], draw + axis) * (mast if axis == 2 else high[axis])
            fits = placed == 0 or gap_squared(node, chain[placed - 1]) <= reach * reach
            for earlier in range(placed - 1):
                fits = fits and gap_squared(node, chain[earlier]) > reach * reach
            # A tenth of the reach is kept spare, so that the gap is bridged from a region, not a point.
            if fits and (
                placed < 2 or _meeting_point(chain[placed - 2], node, low, high, spot) <= 0.9 * reach
            ):
                placed, misses = placed + 1, 0
            elif misses == 50:  # a dead end: start again
                placed = misses = 0
            else:
                misses += 1
            if placed == len(chain):
                break
        if placed < len(chain):
            return False
    return True

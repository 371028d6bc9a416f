"""The latest beacon of every vehicle, as the filter reads it."""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

STATE_SIZE = 9  # position, velocity, horizontal setpoint, and whether the filter is steering
BITS_PER_WORD = 24  # a float32 holds this many exactly


class Posture(IntEnum):
    """What a vehicle's peers may expect of it, should this beacon be the last that they hear."""

    FREE = 0
    LAYERED = 1  # it stays in its own layer, except to land on its pad
    DESCENDING = 2  # it lands where it is
    SETTLED = 3  # it is down, or its autopilot is bringing it down
    PILOTED = 4
    ADRIFT = 5  # its autopilot is bringing it down with no position


def beacon_size(vehicles: int) -> int:
    """The state, a bit for each peer that it cannot hear, its margin and its posture."""
    return STATE_SIZE + math.ceil(vehicles / BITS_PER_WORD) + 2


class PeerTable:
    """Its arrays have a row a vehicle, and change in place. This vehicle's own place is NaN: never near."""

    def __init__(self, me: int, pads: ArrayLike) -> None:
        pads = np.asarray(pads, float)
        self.me = me
        self.pads = pads[:, 0] + 1j * pads[:, 1]
        self.beacons = np.zeros((len(pads), beacon_size(len(pads))))
        self.beacons[:, :2] = pads[:, :2]
        self.beacons[me, :2] = np.nan
        self.sent_s = np.full(len(pads), -np.inf)
        self.sent_s[me] = np.inf  # never silent, and no beacon is newer
        self.spots = self.beacons[:, :2].view(complex)[:, 0]
        self.velocities = self.beacons[:, 3:5].view(complex)[:, 0]
        self.heights_m = self.beacons[:, 2]
        self.setpoints, self.steered = self.beacons[:, 6:8].view(complex)[:, 0], self.beacons[:, 8]
        self.margins_m, self.postures = self.beacons[:, -2], self.beacons[:, -1]
        self.deaf_words = self.beacons[:, STATE_SIZE + me // BITS_PER_WORD]

    @property
    def unheard(self) -> list[int]:
        return [peer for peer in np.flatnonzero(np.isnan(self.spots)).tolist() if peer != self.me]

    @property
    def deaf_to_me(self) -> np.ndarray:
        return (self.deaf_words.astype(np.int64) >> self.me % BITS_PER_WORD & 1).astype(bool)

    def words(self, peers: list[int]) -> list[float]:
        """These peers as a beacon's bits."""
        words = [0.0] * math.ceil(len(self.pads) / BITS_PER_WORD)
        for peer in peers:
            words[peer // BITS_PER_WORD] += 1 << peer % BITS_PER_WORD
        return words

    def hear(self, now_s: float, peers: ArrayLike, beacons: ArrayLike, age_s: ArrayLike) -> None:
        peers = np.asarray(peers, np.intp)
        if not len(peers):
            return
        beacons = np.asarray(beacons, float)
        sent_s = np.empty(len(peers))
        sent_s[:] = now_s - np.maximum(age_s, 0.0)
        news = sent_s > self.sent_s[peers] + 1e-4
        if not math.isfinite(beacons.sum()):
            news &= np.isfinite(beacons).all(axis=1)
        rows = news.nonzero()[0]
        if np.ndim(age_s):  # of two from one peer, the newer is written last
            rows = rows[sent_s[rows].argsort()]
        self.beacons[peers[rows]], self.sent_s[peers[rows]] = beacons.take(rows, 0), sent_s[rows]

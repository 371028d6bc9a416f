"""Separation from peers that cannot be heard, while they may be at this vehicle's height.

When a link breaks, each end notes where it and the other were, a and b, and from then on keeps to
|x − b| − |x − a| ≥ m: the inside of a hyperbola round its own spot. That difference changes by at most 2 m a
metre, so the two sides are m apart, less half of what the two ends' notes differ by. The notes are made
within `silence_s` of each other, because a vehicle that is deaf to a peer says so in its beacons: the peer
hears that, or is deaf too. So m is the separation plus what two vehicles can fly in `silence_s`. Two that
are nearer than m have no such sides, and they hold their places.
"""

import numpy as np
from numpy.typing import NDArray

from covey_flight.onboard.safety.limits import Limits
from covey_flight.onboard.safety.solver import Bound

NARROWEST_M = 1.0  # a side with less slack than this is too thin to fly in


class Silences:
    """The notes on every broken link. A link's notes stand until it is whole again."""

    def __init__(self, limits: Limits, vehicles: int) -> None:
        self.limits = limits
        self.apart_m = limits.separation_m + 2 * limits.max_speed_m_s * limits.silence_s
        self.silent, self.deaf_to_me = np.zeros((2, vehicles), bool)
        self.peers = np.zeros(0, np.intp)
        self.mine, self.theirs = np.zeros((2, 0), complex)
        self.hold: tuple[complex, int] | None = None  # where, and for which peer
        self.any = False

    def update(
        self, silent: NDArray[np.bool_], deaf_to_me: NDArray[np.bool_], stop: complex, stops: np.ndarray
    ) -> None:
        if silent.tobytes() == self.silent.tobytes() and deaf_to_me.tobytes() == self.deaf_to_me.tobytes():
            return
        # A link that goes from half broken to silent gets a second note: the peer may have begun anew.
        new = np.flatnonzero(silent & ~self.silent | deaf_to_me & ~self.deaf_to_me & ~self.silent)
        kept = (silent | deaf_to_me)[self.peers]
        self.silent, self.deaf_to_me = silent, deaf_to_me
        self.peers = np.concatenate([self.peers[kept], new])
        self.mine = np.concatenate([self.mine[kept], np.full(len(new), stop)])
        self.theirs = np.concatenate([self.theirs[kept], stops[new]])
        self.any = bool(len(self.peers))
        near = np.abs(self.theirs - self.mine) < self.apart_m + NARROWEST_M
        self.hold = (complex(self.mine[near][0]), int(self.peers[near][0])) if near.any() else None

    def bounds(self, stop: complex, speed_m_s: float) -> list[Bound]:
        if self.hold or not self.any:
            return []
        from_mine, from_theirs = stop - self.mine, stop - self.theirs
        to_mine, to_theirs = np.abs(from_mine) + 1e-9, np.abs(from_theirs) + 1e-9
        outwards = from_mine / to_mine - from_theirs / to_theirs
        slope = np.abs(outwards) + 1e-9
        speeds = (to_theirs - to_mine - self.apart_m) / (slope * self.limits.coast_s)
        return [
            Bound(
                outwards.item(note) / slope.item(note),
                speeds.item(note),
                "silent peer",
                self.peers.item(note),
            )
            for note in (speeds < speed_m_s).nonzero()[0].tolist()
        ]

"""The other vehicles, as their beacons show them."""

import numpy as np

from covey.policy.radio import Radio
from covey_flight.onboard.messages import Beacon, Pads, Phase, Vector
from covey_flight.onboard.safety import Posture, SafetyFilter
from covey_flight.plan import TICK_S

LIVE_FOR_S, FRESH_FOR_S = 1.0, 0.25
_FIRST_CHANNEL, _CHANNELS = 1000, 60_000  # of the radio model; those below are CommNet's layers


class Peers:
    """Passes beacons through the radio model to the safety filter."""

    def __init__(
        self, me: int, vehicles: int, radio: Radio, safety: SafetyFilter, first: Phase = Phase.FLYING
    ) -> None:
        """A vehicle takes part in the policy's rounds from the phase `first`, until it turns for home."""
        self._first = first.value
        self._me, self._radio, self._safety = me, radio, safety
        self._ideal = radio.instant
        self._range_only = radio.model_copy(update={"range_m": None}).instant
        self._flying_at_s = np.full(vehicles, -np.inf)
        self._delayed = np.empty((0, Beacon.size(vehicles)))
        self._due_s = np.empty(0)
        self.pads = Pads(vehicles)

    def hear(self, now_s: float, beacons: np.ndarray, position_enu_m: Vector, key: int, step: int) -> None:
        """`beacons` are those that have come since the last tick, oldest first."""
        senders, sent_s = beacons[:, Beacon.VEHICLE].astype(np.int64), beacons[:, Beacon.TIME_S]
        phases = beacons[:, Beacon.PHASE]
        deciding = (phases >= self._first) & (phases <= Phase.FLYING.value)
        self._flying_at_s[senders] = np.where(deciding, sent_s, -np.inf)
        if not self._ideal:
            beacons = self._through_radio(now_s, beacons, position_enu_m, key, step)
        self.take(now_s, beacons)

    def _through_radio(
        self, now_s: float, beacons: np.ndarray, position_enu_m: Vector, key: int, step: int
    ) -> np.ndarray:
        """Those that arrive now. The delayed are held until they are due."""
        offsets_m, sent_s = beacons[:, Beacon.POSITION] - position_enu_m, beacons[:, Beacon.TIME_S]
        distance_m = np.sqrt((offsets_m * offsets_m).sum(axis=1))
        if self._range_only and not len(self._due_s) and max(sent_s.tolist(), default=0) <= now_s:
            return beacons[~(distance_m > self._radio.range_m)]
        senders = beacons[:, Beacon.VEHICLE].astype(np.int64)
        channel = _FIRST_CHANNEL + np.rint(sent_s / TICK_S).astype(np.int64) % _CHANNELS
        due_s = sent_s + self._radio.delay_s(key, senders, self._me, step, channel, distance_m)
        beacons, due_s = np.concatenate([self._delayed, beacons]), np.concatenate([self._due_s, due_s])
        arrived = due_s <= now_s + 1e-6
        waiting = ~arrived & np.isfinite(due_s)
        self._delayed, self._due_s = beacons[waiting], due_s[waiting]
        return beacons[arrived]

    def take(self, now_s: float, beacons: np.ndarray) -> None:
        """Beacons that have got through, from the peers themselves or by way of the ground."""
        senders, sent_s = beacons[:, Beacon.VEHICLE].astype(np.int64), beacons[:, Beacon.TIME_S]
        self._safety.hear(now_s, senders, beacons[:, Beacon.STATE], np.maximum(now_s - sent_s, 0))
        self.pads.hear(senders, beacons)
        postures = beacons[:, Beacon.POSTURE]
        if not any(posture >= Posture.SETTLED for posture in postures.tolist()):
            return
        unplaced = (postures >= Posture.SETTLED.value) & np.isnan(beacons[:, Beacon.POSITION.start])
        for row in unplaced.nonzero()[0].tolist():
            self._safety.hear_unplaced(senders.item(row), sent_s.item(row), postures.item(row))

    def misses(self, now_s: float, beacons: np.ndarray) -> bool:
        """Whether any of these is from a peer that has not been heard just now."""
        sent_s, senders = self._safety.table.sent_s.tolist(), beacons[:, Beacon.VEHICLE].tolist()
        return any(now_s - sent_s[int(sender)] > FRESH_FOR_S for sender in senders)

    def live(self, now_s: float) -> set[int]:
        """Those that a CommNet round waits for. A beacon that the radio model drops still counts here."""
        return set(np.flatnonzero(self._flying_at_s >= now_s - LIVE_FOR_S).tolist()) - {self._me}

"""What to assume of peers that cannot be heard, and what this vehicle does about them.

Both ends of a broken link first keep to their own sides. That lasts only until they have climbed to their
layers; from then on they avoid just each other's pads. A vehicle that the ground has given up does the
climbing alone, so the others stay at their task. Two that share a layer, or have none, keep their sides.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey_flight.onboard.safety.airspace import Airspace
from covey_flight.onboard.safety.layers import highest_climb_m, layer_heights_m, pitch_m
from covey_flight.onboard.safety.limits import Limits
from covey_flight.onboard.safety.peer_table import PeerTable, Posture
from covey_flight.onboard.safety.silence import Silences

VERDICT_S = 6.0  # by then the ground has relayed a silent peer's beacon, or given it up
NOTICE_S = 7.0  # by then a vehicle that must climb is climbing
LEAVING_S = 2.5  # it says that it is leaving its layer for this long: a peer that misses that will say so
IN_LAYER_M = 0.8
SLOWEST_CLIMB_M_S, SLOWEST_SINK_M_S, SLOWEST_CRUISE_M_S = 2.0, 1.0, 1.5
SINKING_AFTER_S, FAILSAFE_SINK_M_S = 7.0, 0.6
BLOWN_AWAY_M_S = 2.0
HOMECOMING_S = 40.0  # for holds, corners and the last metres


def sunk_m(up_m: Any, silent_s: Any) -> Any:
    """The highest that a vehicle can be if it stopped where it was last heard, and its autopilot lands it."""
    return np.maximum(
        up_m - FAILSAFE_SINK_M_S * np.maximum(silent_s - SINKING_AFTER_S, 0), np.minimum(up_m, 0)
    )


def parting_s(from_m: Any, layer_m: Any, limits: Limits) -> Any:
    """How long after a break a peer may still be at the height of a vehicle that climbs to this layer."""
    return NOTICE_S + np.maximum(layer_m + pitch_m(limits) - from_m, 0) / SLOWEST_CLIMB_M_S


class PadColumn(NamedTuple):
    peer: int
    spot: complex
    top_m: float


class Fallback:
    def __init__(self, airspace: Airspace, table: PeerTable) -> None:
        self._fence, self._limits, self._table = airspace.fence, airspace.limits, table
        vehicles = len(table.pads)
        self.sides = Silences(self._limits, vehicles)
        self.in_contact = False  # with the ground, which relays beacons and gives vehicles up
        self.given_up = np.zeros(vehicles, bool)  # by the ground, while it still heard this vehicle
        self.layers_m: np.ndarray | None = None
        self.layer_m: float | None = None  # this vehicle's, while it must keep to it
        self.arrived = False  # there
        self.layered = False  # and it promises its peers to stay
        self._needed_s = -math.inf
        self.deaf_to: list[int] = []
        self.left = np.zeros(
            vehicles, bool
        )  # silent, and taken to have flown on from where it was last heard
        self.gone = np.zeros(vehicles, bool)  # and even if it died there, it is out of the air
        self._blown_away = np.zeros(vehicles, bool)  # adrift, and moving
        self.courses = table.velocities  # what each peer would keep of its velocity, were it adrift
        self.columns: list[PadColumn] = []
        self.awaiting = False  # a silent peer may yet come down on its pad
        self.walled = False  # it keeps to its side of a peer that no layer will part it from
        self.active = False
        self._silent, self._deaf_to_me, self._far = np.zeros((3, vehicles), bool)
        self._since_s, self._lower_m = np.zeros((2, vehicles))
        self._parted = np.zeros(vehicles, bool)  # in height, when the link broke

    def assign_layers(self, ceiling_m: float) -> None:
        pads = self._table.pads
        known = not np.isnan(pads).any()
        self.layers_m = layer_heights_m(pads, self._fence, ceiling_m, self._limits) if known else None

    def leave_layer(self) -> None:
        """This vehicle is landing. A game's layer is kept only for as long as it is needed anyway."""

    def note_adrift(self, peer: int) -> None:
        speed_m_s = abs(self.courses[peer]) + self._limits.wind_m_s
        self._blown_away[peer] = speed_m_s > BLOWN_AWAY_M_S

    def note_placed(self, peer: int) -> None:
        """It was adrift, and knows where it is again."""
        self._blown_away[peer] = self.left[peer] = self.gone[peer] = False

    def update(self, now_s: float, stop: complex, up_m: float) -> None:
        table, limits, layers_m = self._table, self._limits, self.layers_m
        roaming = (table.postures <= Posture.LAYERED.value) & ~np.isnan(table.spots)
        silent = (now_s - table.sent_s > limits.silence_s) & roaming
        deaf_to_me = table.deaf_to_me & roaming & ~silent
        self._note_breaks(now_s, silent, deaf_to_me, stop, up_m)
        # A peer that left the radio's range will be heard again before it is near. It is left at that for as
        # long as the ground would say otherwise.
        out_of_range = silent & self._far & self.in_contact & ~self.given_up
        lost = silent & ~out_of_range
        broken, waited_s = lost | deaf_to_me, now_s - self._since_s
        self.deaf_to, self.active = np.flatnonzero(lost).tolist(), bool((silent | deaf_to_me).any())
        if layers_m is None:
            level, climbing_s = ~self.given_up, np.full(len(lost), NOTICE_S)
        else:
            aloft = waited_s < self._due_down_s(layers_m)
            # From its layer it must not come down through that of a peer that is flying home unheard.
            beneath = self.arrived & aloft & (layers_m < layers_m[table.me])
            self._take_layer(now_s, layers_m, broken & (~self.given_up | beneath), waited_s, up_m)
            self._guard_pads(lost, layers_m * aloft)
            level, climbing_s = (layers_m == layers_m[table.me]) & ~self.given_up, self._climbing_s(layers_m)
        walls = broken & level & ~self._far
        sided, self.walled = walls | broken & (waited_s < climbing_s), bool(walls.any())
        self._note_leavers(now_s, silent, out_of_range)
        stops = table.spots + limits.braking_s * table.velocities
        self.sides.update(silent & sided, deaf_to_me & sided, stop, stops)

    def _note_leavers(self, now_s: float, silent: np.ndarray, out_of_range: np.ndarray) -> None:
        """A peer may have died where it was last heard, unless its silence is plainly the radio's doing.

        It is if the peer was far off, if several fell silent at once, or if it had taken to its layer.
        """
        table, silence_s = self._table, self._limits.silence_s
        together = (np.abs(self._since_s[:, None] - self._since_s[silent]) < silence_s).sum(axis=1) > 1
        homing = silent & (table.postures == Posture.LAYERED.value) & (self._far | (silent.sum() > 1))
        self.left = silent & ~self.given_up & (self._far | together) | homing | self._blown_away
        self.gone = out_of_range | homing | self.left & (sunk_m(table.heights_m, now_s - table.sent_s) <= 0)

    def _note_breaks(
        self, now_s: float, silent: np.ndarray, deaf_to_me: np.ndarray, stop: complex, up_m: float
    ) -> None:
        table = self._table
        new = silent & (~self._silent | (table.sent_s > self._since_s)) | deaf_to_me & ~self._deaf_to_me
        self._silent, self._deaf_to_me = silent, deaf_to_me
        if new.any():
            self._since_s[new] = np.where(silent, table.sent_s, now_s)[new]
            self._lower_m[new] = np.minimum(table.heights_m[new], up_m)
            apart_m = np.hypot(np.abs(table.spots[new] - stop), table.heights_m[new] - up_m)
            self._far[new] = apart_m >= self._limits.far_m
            self._parted[new] = self._parted_now(up_m)[new]

    def _parted_now(self, up_m: float) -> np.ndarray:
        """The upper of two keeps to its layer, and the lower has no need to climb through it."""
        table, layers_m = self._table, self.layers_m
        layered = table.postures == Posture.LAYERED.value
        if layers_m is None:
            return np.zeros_like(layered)
        heights_m = np.where(np.arange(len(layers_m)) == table.me, up_m, table.heights_m)
        floors_m = np.minimum(layers_m, heights_m + IN_LAYER_M) - self._limits.vertical_m
        tops_m = np.maximum(layers_m, heights_m).clip(highest_climb_m(self._limits))
        below, above = self.layered & (tops_m < floors_m[table.me]), layered & (tops_m[table.me] < floors_m)
        return self.layered & layered | below | above

    def _take_layer(
        self, now_s: float, layers_m: np.ndarray, peers: np.ndarray, waited_s: np.ndarray, up_m: float
    ) -> None:
        patient = self.in_contact and self.layer_m is None
        if needed := bool((peers & (waited_s > VERDICT_S * patient)).any()):
            self._needed_s = now_s
        self.layer_m = layers_m.item(self._table.me) if now_s - self._needed_s < LEAVING_S else None
        self.arrived = self.layer_m is not None and (self.arrived or abs(up_m - self.layer_m) < IN_LAYER_M)
        self.layered = self.arrived and needed
        self.active |= self.layer_m is not None

    def _climbing_s(self, layers_m: np.ndarray) -> np.ndarray:
        """How long after a break the two may still be at one height."""
        mine_m = layers_m.min() - pitch_m(self._limits) if self.layer_m is None else self.layer_m
        return ~self._parted * parting_s(self._lower_m, np.minimum(layers_m, mine_m), self._limits)

    def _due_down_s(self, layers_m: np.ndarray) -> np.ndarray:
        """How long after a break each peer may take to come home by way of its layer."""
        route_s = np.abs(self._table.spots - self._table.pads) / SLOWEST_CRUISE_M_S
        return HOMECOMING_S + route_s + layers_m * (1 / SLOWEST_CLIMB_M_S + 1 / SLOWEST_SINK_M_S)

    def _guard_pads(self, lost: np.ndarray, tops_m: np.ndarray) -> None:
        """A lost peer comes down on its pad, and then stands there."""
        table = self._table
        self.awaiting = bool(tops_m[lost].any())
        self.columns = [
            PadColumn(peer, table.pads.item(peer), tops_m.item(peer))
            for peer in np.flatnonzero(lost).tolist()
        ]

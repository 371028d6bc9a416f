"""What to assume of peers that cannot be heard, when every vehicle keeps to its layer from the start.

A peer is then in its layer, or in the column over its pad. So to lose one costs nothing but keeping out of
that column. Only two that share a layer, and were near, keep to their own sides.
"""

import math

import numpy as np

from covey_flight.onboard.safety.airspace import Airspace
from covey_flight.onboard.safety.fallback import IN_LAYER_M, VERDICT_S, Fallback, PadColumn, sunk_m
from covey_flight.onboard.safety.layers import pitch_m
from covey_flight.onboard.safety.peer_table import PeerTable, Posture

GLIDE_S = 8.0  # a vehicle adrift keeps its velocity for about this long, before the wind has it
PADS_WITHIN_M = 100.0  # farther from a pad than this, no vehicle need brake for it


class LayeredFallback(Fallback):
    def __init__(self, airspace: Airspace, table: PeerTable) -> None:
        super().__init__(airspace, table)
        self.active = True
        self._whole = True  # every link, at the last update
        self._landing = False
        self.courses = table.velocities.copy()
        self._contact_s = math.inf  # since when it has heard the ground
        self._lost_to_all = np.zeros(len(table.pads), bool)

    def assign_layers(self, ceiling_m: float) -> None:
        super().assign_layers(ceiling_m)
        layer_m = None if self.layers_m is None or self._landing else self.layers_m.item(self._table.me)
        self.arrived &= layer_m == self.layer_m
        self.layer_m = layer_m

    def leave_layer(self) -> None:
        """For good: one that is held up on its way down has no battery to climb again."""
        self._landing, self.layer_m = True, None
        self.arrived = self.layered = False

    def update(self, now_s: float, stop: complex, up_m: float) -> None:
        table, limits, layers_m = self._table, self._limits, self.layers_m
        if layers_m is None:
            return
        layer_m = layers_m.item(table.me)
        if not self._landing:
            self.arrived |= abs(up_m - layer_m) < IN_LAYER_M
            self.layered = self.arrived and abs(up_m - layer_m) < pitch_m(limits) / 2
        # An estimator that gives up reports no velocity, a moment before it says why.
        np.copyto(self.courses, table.velocities, where=table.steered > 0)
        self._contact_s = min(self._contact_s, now_s) if self.in_contact else math.inf
        unheard = now_s - table.sent_s > limits.silence_s
        whole = not (np.count_nonzero(unheard) or np.count_nonzero(table.deaf_words))
        if whole and self._whole and not np.count_nonzero(self._blown_away):
            return
        self._whole = whole

        roaming = (table.postures <= Posture.LAYERED.value) & ~np.isnan(table.spots)
        silent = unheard & roaming
        deaf_to_me = table.deaf_to_me & roaming & ~silent
        self._note_breaks(now_s, silent, deaf_to_me, stop, up_m)
        self.deaf_to = np.flatnonzero(silent).tolist()
        broken = silent | deaf_to_me
        near = broken & (layers_m == layer_m) & ~self._far
        # The ground passes on all that it hears. If it hears nothing of a peer either, the fault is that
        # peer's, and it alone keeps to its side. Or one dead vehicle could keep the rest from home.
        waited_s = now_s - np.maximum(self._since_s, self._contact_s)
        self._lost_to_all = silent & (self._lost_to_all | self.given_up | (waited_s > VERDICT_S))
        walls = near & ~self._lost_to_all
        self.walled = bool(walls.any())
        self.sides.update(
            silent & walls, deaf_to_me & walls, stop, table.spots + limits.braking_s * table.velocities
        )
        # A far peer in this vehicle's own layer must be heard again in any case, so its pad shuts no way in.
        guarded = (broken & (layers_m != layer_m) | near) & (np.abs(table.pads - stop) < PADS_WITHIN_M)
        self.columns = [
            PadColumn(peer, table.pads.item(peer), layers_m.item(peer))
            for peer in np.flatnonzero(guarded & (layers_m > up_m - limits.vertical_m)).tolist()
        ]
        self._note_absent(now_s, unheard, silent, stop, up_m)

    def _note_absent(
        self, now_s: float, unheard: np.ndarray, silent: np.ndarray, stop: complex, up_m: float
    ) -> None:
        """A silent peer may have died, and be sinking where it was last heard. That matters until it is past.

        It has flown on if several fell silent at once. So it has if this vehicle hears nobody even by
        the pads: the fault is then its own.
        """
        table, limits, since_s = self._table, self._limits, self._since_s
        together = (np.abs(since_s[:, None] - since_s[silent]) < limits.silence_s).sum(axis=1) > 1
        alone = not self.in_contact and unheard.sum() == len(unheard) - 1
        deaf = alone and abs(table.pads[table.me] - stop) < PADS_WITHIN_M
        self.left = silent & (together | deaf) | self._blown_away
        past = sunk_m(table.heights_m, now_s - table.sent_s) < up_m - limits.vertical_m
        gliding = self._blown_away & (now_s - table.sent_s < GLIDE_S)
        self.gone = self.left & ~gliding | unheard & past & (table.postures != Posture.PILOTED.value)

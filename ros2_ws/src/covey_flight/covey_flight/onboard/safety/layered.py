"""What to assume of peers that cannot be heard, when every vehicle keeps to its layer from the start.

A peer is then in its layer, or in the column over its pad. So to lose one costs nothing but keeping out of
that column. Only two that share a layer, and were near, keep to their own sides.
"""

import numpy as np

from covey_flight.onboard.safety.airspace import Airspace
from covey_flight.onboard.safety.fallback import IN_LAYER_M, Fallback, PadColumn, sunk_m
from covey_flight.onboard.safety.layers import pitch_m
from covey_flight.onboard.safety.peer_table import PeerTable, Posture

PADS_WITHIN_M = 100.0  # farther from a pad than this, no vehicle need brake for it
BY_PAD_M = 25.0


class LayeredFallback(Fallback):
    def __init__(self, airspace: Airspace, table: PeerTable) -> None:
        super().__init__(airspace, table)
        self.active = True
        self._whole = True  # every link, at the last update

    def assign_layers(self, ceiling_m: float) -> None:
        super().assign_layers(ceiling_m)
        layer_m = None if self.layers_m is None else self.layers_m.item(self._table.me)
        self.arrived &= layer_m == self.layer_m
        self.layer_m = layer_m

    def leave_layer(self) -> None:
        self.arrived = self.layered = False

    def update(self, now_s: float, stop: complex, up_m: float) -> None:
        table, limits, layers_m, layer_m = self._table, self._limits, self.layers_m, self.layer_m
        if layers_m is None or layer_m is None:
            return
        off_m = abs(up_m - layer_m)
        self.arrived |= off_m < IN_LAYER_M
        self.layered = self.arrived and off_m < pitch_m(limits) / 2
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
        walls = broken & (layers_m == layer_m) & ~self._far
        self.walled = bool(walls.any())
        self.sides.update(
            silent & walls, deaf_to_me & walls, stop, table.spots + limits.braking_s * table.velocities
        )
        # A far peer in this vehicle's own layer must be heard again in any case, so its pad shuts no way in.
        guarded = (broken & (layers_m != layer_m) | walls) & (np.abs(table.pads - stop) < PADS_WITHIN_M)
        self.columns = [
            PadColumn(peer, table.pads.item(peer), layers_m.item(peer))
            for peer in np.flatnonzero(guarded & (layers_m > up_m - limits.vertical_m)).tolist()
        ]
        self._note_absent(now_s, unheard, silent, up_m)

    def _note_absent(self, now_s: float, unheard: np.ndarray, silent: np.ndarray, up_m: float) -> None:
        """Any silent peer may have died, and be sinking where it was last heard, until it is well below.

        By this vehicle's pad, one that has probably flown on is not waited for.
        """
        table, limits = self._table, self._limits
        self.left = silent & self._far | self._blown_away
        if silent.sum() > 1:  # the radio's doing, if they fell silent at once
            since_s = self._since_s
            self.left |= silent & ((np.abs(since_s[:, None] - since_s[silent]) < limits.silence_s).sum(1) > 1)
        past = sunk_m(table.heights_m, now_s - table.sent_s) < up_m - limits.vertical_m
        by_pad = np.abs(table.spots - table.pads[table.me]) < BY_PAD_M
        self.gone = unheard & past & (table.postures != Posture.PILOTED.value) | self.left & by_pad

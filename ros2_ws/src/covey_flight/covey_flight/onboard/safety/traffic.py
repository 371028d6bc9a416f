"""What a vehicle knows of its peers, and the bounds that keep it away from them.

Bounds are on the stopping point, position + braking_s × velocity. A vehicle lags its setpoint, but its
stopping point follows the setpoint at once, and the vehicle follows its stopping point.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from covey_flight.onboard.safety.fallback import Fallback, sunk_m
from covey_flight.onboard.safety.layered import GLIDE_S
from covey_flight.onboard.safety.limits import Limits
from covey_flight.onboard.safety.peer_table import PeerTable, Posture
from covey_flight.onboard.safety.solver import RETREAT_S, Bound, nearest_on_segment

CLOSING_S = 0.4  # a vehicle uses up its half of a gap no faster than this
LATE_S = 0.25  # an older beacon no longer shows which way the peer lies
ADRIFT_M = 1.0  # more room for a peer that cannot be heard: an autopilot wanders as it takes over
OVERRUN_M = 0.5  # how much of the separation a frozen vehicle may coast into
LEVEL_M = 1.5  # two that differ less in height are at one height
ON_PAD_M = 1.5
PAD_SLACK_M = 0.2
DRIFT_S, DRIFT_SINK_M_S = 4.0, 0.7  # of one that has no position


class Own(NamedTuple):
    """This vehicle, at one tick."""

    position: complex
    stop: complex
    up_m: float
    speed_m_s: float  # a bound that allows more is of no concern
    margin_m: float
    overfly: bool  # it may pass over what is well below it
    aside_m: float  # keeping this far to one side of it
    descending: bool
    yielded_m: float  # of its margins from peers, to get away from the fence


class Clearance(NamedTuple):
    bounds: list[Bound]
    floor_m: float
    ceiling_m: float


class Traffic:
    def __init__(self, limits: Limits, table: PeerTable, fallback: Fallback) -> None:
        self.limits, self.table, self.fallback, self.me = limits, table, fallback, table.me
        self.past: deque[tuple[float, complex, complex]] = deque(maxlen=32)  # own time, position and stop
        self.adrift_s: dict[int, float] = {}  # since when each peer has had no position
        self.dodging = False  # one of them, by climbing
        self._clear_below_m = -math.inf
        self.passed: list[int] = []  # those that the last bounds left out, for their height

    def obstacles(self) -> np.ndarray:
        """Where something is that this vehicle must go round."""
        spots = np.where(self.fallback.gone, np.nan, self.table.spots)
        spots[self.passed] = np.nan
        spots[self.table.heights_m < self._clear_below_m] = np.nan
        pads = [column.spot for column in self.fallback.columns if column.top_m]
        return np.concatenate([spots, pads, self._runaway_spots(self.fallback.gone)])

    def standing(self, now_s: float, margin_m: float) -> tuple[np.ndarray, np.ndarray]:
        """The peers that will not move out of the way, and how far each must be kept."""
        table = self.table
        silent = now_s - table.sent_s > self.limits.silence_s
        from_pad_m = np.abs(table.spots - table.pads)
        off_pad = from_pad_m > ON_PAD_M
        stays = (table.postures >= Posture.SETTLED.value) | silent & off_pad & ~self.fallback.left
        # One that is coming down near its own pad has only been pushed aside.
        stays |= (table.postures == Posture.DESCENDING.value) & (from_pad_m > 2 * ON_PAD_M)
        keep_m = self.limits.separation_m + margin_m + table.margins_m + ADRIFT_M * (silent & off_pad)
        lines = self._runaway_spots(self.fallback.left | ~stays)
        from_lines_m = np.full(len(lines), keep_m[stays].max(initial=0.0))
        return np.concatenate([table.spots[stays], lines]), np.concatenate([keep_m[stays], from_lines_m])

    def clearance(self, now_s: float, own: Own) -> Clearance:
        """All that could bind this vehicle."""
        limits, table, fallback = self.limits, self.table, self.fallback
        if not self.past:  # a pad is as good as a beacon
            table.sent_s[np.isneginf(table.sent_s) & ~np.isnan(table.spots)] = now_s
        self.past.append((now_s, own.position, own.stop))
        self._clear_below_m = own.up_m - limits.vertical_m + PAD_SLACK_M if own.overfly else -math.inf
        oldest_s = now_s - float(table.sent_s.min())
        bounds, floor_m, ceiling_m, self.passed = [], self._above_drifters_m(now_s, own), math.inf, []
        if oldest_s > limits.silence_s or fallback.active or np.count_nonzero(table.deaf_words):
            fallback.update(now_s, own.stop, own.up_m)
            bounds = fallback.sides.bounds(own.stop, own.speed_m_s) + self._pad_bounds(own)
        overrun_s = (
            limits.runaway_s(limits.max_speed_m_s) - limits.coast_s if oldest_s > limits.silence_s else 0
        )
        oldest_s = min(max(oldest_s, 0.0), limits.coast_s)
        reach_m = (
            limits.separation_m
            + own.margin_m
            + own.speed_m_s * max(2 * (CLOSING_S + oldest_s), limits.coast_s + CLOSING_S)
            + limits.max_speed_m_s * (limits.braking_s + oldest_s + overrun_s)
        )
        near = np.abs(table.spots - own.stop) - table.margins_m < reach_m
        if limits.layered and self.adrift_s:  # its glide reaches far
            near[list(self.adrift_s)] = True
        # To be pushed off its pad, towards the next, is worse than to ignore a peer that has probably left.
        for peer in (near & ~(fallback.left if own.descending else fallback.gone)).nonzero()[0].tolist():
            age_s, posture = now_s - table.sent_s.item(peer), table.postures.item(peer)
            keep_m = limits.separation_m + own.margin_m + table.margins_m.item(peer)
            heard, its_up_m = age_s <= limits.silence_s, table.heights_m.item(peer)
            top_m = its_up_m if heard or posture == Posture.PILOTED else float(sunk_m(its_up_m, age_s))
            spot = table.spots.item(peer)
            if min(abs(spot - own.position), abs(spot - own.stop)) < keep_m - limits.overlap_m:
                if own.up_m > top_m + LEVEL_M:
                    floor_m = max(floor_m, top_m + limits.vertical_m)
                elif heard and own.up_m < top_m - LEVEL_M:
                    ceiling_m = min(ceiling_m, top_m - limits.vertical_m)
            keep_m = max(keep_m - own.yielded_m, limits.separation_m)
            over = top_m < self._clear_below_m
            stays_up = heard and posture <= Posture.LAYERED
            under = (own.overfly or own.descending) and stays_up and top_m - own.up_m > limits.vertical_m
            if over or under:
                self.passed.append(peer)
                if not (over and own.aside_m):
                    continue
                keep_m = own.aside_m
            bounds.append(self._bound(peer, age_s, own.position, own.stop, keep_m))
            if LATE_S < age_s <= limits.silence_s and not self._in_other_layers(peer):
                bounds += self._late_bounds(peer, age_s, own.stop, keep_m)
        return Clearance([bound for bound in bounds if bound.speed_m_s < own.speed_m_s], floor_m, ceiling_m)

    def _in_other_layers(self, peer: int) -> bool:
        """Each in its own, for a whole mission: then not even silence is a hazard."""
        fallback, layers_m = self.fallback, self.fallback.layers_m
        if not (self.limits.layered and fallback.layered) or layers_m is None:
            return False
        return self.table.postures.item(peer) == Posture.LAYERED and layers_m.item(peer) != fallback.layer_m

    def _runaway_spots(self, ignored: np.ndarray) -> np.ndarray:
        """Along the line on which each silent peer may have stopped. In a game, its last place will do."""
        table, limits, spots = self.table, self.limits, [np.zeros(0, complex)]
        if not (limits.failsafe_braking_m_s2 and self.past):
            return spots[0]
        silent = self.past[-1][0] - table.sent_s > limits.silence_s
        for peer in np.flatnonzero(silent & ~ignored & (table.postures < Posture.DESCENDING.value)).tolist():
            setpoint = table.setpoints.item(peer)
            line = setpoint * limits.runaway_s(abs(setpoint))
            shares = np.linspace(0, 1, 2 + int(abs(line) / limits.separation_m))
            spots.append(table.spots[peer] + limits.braking_s * table.velocities[peer] + line * shares)
        return np.concatenate(spots)

    def _pad_bounds(self, own: Own) -> list[Bound]:
        table, bounds = self.table, []
        for peer, spot, top_m in self.fallback.columns:
            if top_m < self._clear_below_m:
                continue
            keep_m = self.limits.separation_m + own.margin_m + table.margins_m.item(peer)
            keep_m = max(keep_m - own.yielded_m, self.limits.separation_m)
            keep_m = min(keep_m, abs(spot - table.pads.item(self.me)) - PAD_SLACK_M)
            towards = self._towards(peer, spot - own.position, spot - own.stop)
            gap_m = ((spot - own.stop) / towards).real - keep_m
            speed_m_s = gap_m / (self.limits.coast_s if gap_m > 0 else RETREAT_S)
            bounds.append(Bound(towards, speed_m_s, "separation", peer))
        return bounds

    def _above_drifters_m(self, now_s: float, own: Own) -> float:
        """Nobody knows which way a peer with no position goes, but it is known to sink."""
        limits, floor_m = self.limits, -math.inf
        for peer, since_s in self.adrift_s.items():
            up_m, adrift_s = self.table.heights_m.item(peer), now_s - since_s
            reach_m = (limits.wind_m_s + 2 * limits.max_speed_m_s) * max(adrift_s, DRIFT_S)
            top_m = up_m - DRIFT_SINK_M_S * max(adrift_s - 1, 0)
            if (
                top_m > 0
                and own.up_m > top_m - LEVEL_M
                and abs(self.table.spots.item(peer) - own.stop) < reach_m
            ):
                floor_m = max(floor_m, top_m + limits.vertical_m)
        if limits.layered:  # it waits above one, but does not climb into another's layer
            return min(floor_m, own.up_m)
        self.dodging = floor_m > -math.inf
        return floor_m

    def _on_pad(self, peer: int) -> bool:
        return abs(self.table.spots.item(peer) - self.table.pads.item(peer)) <= ON_PAD_M

    def _towards(self, peer: int, offset: complex, stops_offset: complex) -> complex:
        """Across the gap. As both brake, the offset between them runs straight to that of their stops."""
        nearest = nearest_on_segment(offset, stops_offset) or offset or complex(peer - self.me)
        return nearest / abs(nearest)

    def _late_bounds(self, peer: int, age_s: float, stop: complex, keep_m: float) -> list[Bound]:
        """Keep to this side of the gap as it was when the beacon was sent, and slow down along it.

        Two vehicles that each flew round where the other used to be would meet.
        """
        limits, sent_s = self.limits, self.table.sent_s.item(peer)
        _, position_then, stop_then = min(self.past, key=lambda state: abs(state[0] - sent_s))
        spot = self.table.spots.item(peer)
        its_stop = spot + limits.braking_s * self.table.velocities.item(peer)
        towards = self._towards(peer, spot - position_then, its_stop - stop_then)
        half_m = max(((its_stop - stop_then) / towards).real - keep_m, 0.0) / 2
        left_m = half_m - ((stop - stop_then) / towards).real
        sideways_m_s = half_m + limits.max_speed_m_s * (limits.silence_s - age_s) / (
            limits.silence_s - LATE_S
        )
        return [
            Bound(towards, left_m / CLOSING_S, "separation", peer),
            *(Bound(towards * side, sideways_m_s, "separation", peer) for side in (1j, -1j)),
        ]

    def _bound(self, peer: int, age_s: float, position: complex, stop: complex, keep_m: float) -> Bound:
        limits = self.limits
        east, north, _, v_east, v_north, _, set_east, set_north, steered, *_ = self.table.beacons[
            peer
        ].tolist()
        spot, velocity = complex(east, north), complex(v_east, v_north)
        its_stop = spot + limits.braking_s * velocity
        setpoint = complex(set_east, set_north)
        coasted = setpoint * min(age_s, limits.runaway_s(abs(setpoint)))
        heard = age_s <= limits.silence_s
        if limits.layered and peer in self.adrift_s:  # it sinks through the layers along its last course
            heard, coasted = False, self.fallback.courses.item(peer) * GLIDE_S
        if heard:
            now, then = spot + coasted - position, its_stop + coasted - stop
        else:  # if it has stopped, it is somewhere on the line of its last setpoint
            its_stop = position + nearest_on_segment(its_stop - position, its_stop + coasted - position)
            now, then = its_stop - position, its_stop - stop
        # A mission's line is long enough to be a wall: sliding past its nearest point would cross it.
        towards = self._towards(peer, now, now if limits.layered and not heard else then)
        along = towards.conjugate()
        gap_m = (then * along).real - keep_m
        if abs(now) < keep_m:  # velocities that say it is being mended may be wrong
            gap_m = min(gap_m, abs(now) - keep_m)
        if not heard:
            on_pad = self.table.postures.item(peer) >= Posture.DESCENDING and self._on_pad(peer)
            gap_m -= ADRIFT_M * (not on_pad)
            seconds = limits.coast_s if gap_m > 0 else RETREAT_S
            return Bound(towards, gap_m / seconds, "separation", peer)
        gap_m -= max((coasted * along).real, 0.0)  # it may have stopped leaving
        leaving_m_s = (velocity * along).real
        if gap_m < 0:
            speed_m_s = gap_m / RETREAT_S
        else:
            shared_m_s = gap_m / (2 * (CLOSING_S + age_s))
            # Should this process freeze now, the autopilot will fly the setpoint on.
            coasting_m_s = (gap_m + OVERRUN_M) / (limits.coast_s + CLOSING_S) + max(leaving_m_s, 0.0)
            speed_m_s = min(shared_m_s, coasting_m_s)
        if not steered:  # it will not do its half
            speed_m_s += min(leaving_m_s, 0.0)
        return Bound(towards, speed_m_s, "separation", peer)

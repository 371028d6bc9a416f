"""One vehicle's filter: a wanted velocity in, a safe one out, with the reasons for any change."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covey_flight.onboard.safety.airspace import WALL_MARGIN_M, Airspace, Walls
from covey_flight.onboard.safety.detour import Detour
from covey_flight.onboard.safety.fallback import IN_LAYER_M, Fallback
from covey_flight.onboard.safety.layered import LayeredFallback
from covey_flight.onboard.safety.peer_table import PeerTable, Posture
from covey_flight.onboard.safety.slew import Slew, eased, foreseen_m_s
from covey_flight.onboard.safety.solver import RETREAT_S, Bound, capped, sidestep, solve
from covey_flight.onboard.safety.traffic import Clearance, Own, Traffic

Vector = Sequence[float] | np.ndarray

MANOEUVRE_M_S = 2.0  # the filter's own moves: giving way, getting back inside
CREEPING_M_S = 0.5  # a vehicle that wants less is keeping its place
NOTICEABLE_M_S = 0.05  # a smaller change is made, but not reported
CORNERED_M_S = 0.5  # a retreat that falls this far short is reported
HEIGHT_MARGIN_M = 1.0
LAYER_GAIN_PER_S = 1.2
AIRBORNE_M = 0.3
PINNED_M = 1.2  # from the fence. Wind can bring a cornered vehicle this near, since it only stands still
ABSURD = 1e7  # in metres or m/s; NaN fails a comparison with it too


class Safe(NamedTuple):
    velocity_enu_m_s: tuple[float, float, float]
    reasons: tuple[str, ...] = ()
    peer: int | None = None


class SafetyFilter:
    """`pads` [vehicles, 2] is where each vehicle starts, NaN if that is not known."""

    def __init__(self, airspace: Airspace, me: int, pads: ArrayLike) -> None:
        self.airspace, self.limits = airspace, airspace.limits
        self.table = PeerTable(me, pads)
        self.fallback = (LayeredFallback if self.limits.layered else Fallback)(airspace, self.table)
        self.traffic = Traffic(self.limits, self.table, self.fallback)
        self.walls, self.detour = Walls(airspace), Detour(airspace)
        self.now_s = -math.inf
        self.ceiling_m = airspace.fence.max_height_m
        self.fallback.assign_layers(self.ceiling_m)
        # The vehicle keeps these up to date.
        self.ground_m = 0.0  # the height of its own pad
        self.height_margin_m = self.floor_margin_m = 0.0  # kept from the ceiling, and the lowest height
        self.margin_m = 0.0  # added to every distance, and told to the peers
        self.jump = 0j  # from the position that it flies by to the one that its autopilot believes
        self.jump_margin_m = 0.0  # added for peers, who cannot tell which it is at
        self.max_speed_m_s = self.limits.max_speed_m_s
        self.overfly = False  # it may pass over what is well below it, where it could not land
        self.overfly_aside_m = self.limits.separation_m  # but this far to one side
        self._climb_spot: complex | None = None
        self._slew = Slew(self.limits.acceleration_m_s2) if self.limits.acceleration_m_s2 else None

    @property
    def working_height_m(self) -> float:
        """Its layer in a mission, once the pads are known."""
        layers_m = self.fallback.layers_m if self.limits.layered else None
        return self.limits.task_top_m if layers_m is None else layers_m.item(self.table.me)

    @property
    def _highest_m(self) -> float:
        top_m = self.ceiling_m - self.limits.ceiling_buffer_m(self.ceiling_m)
        return top_m - HEIGHT_MARGIN_M - self.height_margin_m

    @property
    def unheard(self) -> list[int]:
        """The peers whose place is unknown. Nothing keeps this vehicle away from them."""
        return self.table.unheard

    def set_pads(self, pads_enu_m: np.ndarray) -> None:
        """[vehicles, 3]. The ceiling counts from the lowest."""
        self.table.pads[:] = pads_enu_m[:, 0] + 1j * pads_enu_m[:, 1]
        self.ceiling_m = self.airspace.fence.max_height_m + float(np.fmin.reduce(pads_enu_m[:, 2], initial=0))
        self.fallback.assign_layers(self.ceiling_m)

    def hear(self, now_s: float, peers: ArrayLike, beacons: ArrayLike, age_s: ArrayLike = 0.0) -> None:
        """Take in beacons that were sent `age_s` ago. Old, repeated and non-finite ones are ignored."""
        self.now_s = now_s
        self.table.hear(now_s, peers, beacons, age_s)
        adrift_s = self.traffic.adrift_s
        for peer in [peer for peer, since_s in adrift_s.items() if self.table.sent_s[peer] > since_s]:
            del adrift_s[peer]
            self.fallback.note_placed(peer)

    def hear_unplaced(self, peer: int, sent_s: float, posture: float) -> None:
        """This peer does not know where it is, and is no longer steered."""
        if sent_s <= self.table.sent_s[peer]:
            return
        self.table.postures[peer] = Posture.PILOTED if posture == Posture.PILOTED else Posture.SETTLED
        if posture == Posture.ADRIFT:
            self.traffic.adrift_s.setdefault(peer, sent_s)
            self.fallback.note_adrift(peer)
        elif posture == Posture.SETTLED and self.limits.layered:
            self.traffic.adrift_s.pop(peer, None)  # from a high layer it is down long before it must be

    def beacon(
        self,
        position_enu_m: Vector,
        velocity_enu_m_s: Vector,
        setpoint_enu_m_s: Vector,
        steered: bool = True,
        posture: Posture = Posture.FREE,
    ) -> tuple[float, ...]:
        """What peers need to hear. `steered` says that the vehicle is flying this filter's setpoints."""
        velocity = _floats(velocity_enu_m_s)
        east, north = (_floats(setpoint_enu_m_s) if steered else velocity)[:2]
        words = self.table.words(self.fallback.deaf_to if steered else [])
        posture = Posture.LAYERED if posture is Posture.FREE and self.fallback.layered else posture
        return (
            *_floats(position_enu_m),
            *velocity,
            east,
            north,
            float(steered),
            *words,
            self.margin_m + self.jump_margin_m,
            posture,
        )

    def step(
        self,
        now_s: float,
        position_enu_m: Vector,
        velocity_enu_m_s: Vector,
        wanted_enu_m_s: Vector,
        waypoint_enu_m: Vector | None = None,
        landing: bool = False,
    ) -> Safe:
        """Given a waypoint, it goes round what is in the way. `landing` lifts the lowest height."""
        self.now_s = now_s
        east, north, up_m = _floats(position_enu_m)
        v_east, v_north, v_up = _floats(velocity_enu_m_s)
        if not math.hypot(east, north, up_m, v_east, v_north, v_up) < ABSURD:
            return Safe((0.0, 0.0, 0.0), ("invalid",))
        wanted_east, wanted_north, wanted_up = _floats(wanted_enu_m_s)
        goal = () if waypoint_enu_m is None else _floats(waypoint_enu_m)[:2]
        waypoint = complex(*goal) if goal else None
        reasons: list[str] = []
        if not math.hypot(wanted_east, wanted_north, wanted_up, *goal) < ABSURD:
            wanted_east, wanted_north, wanted_up, waypoint = 0.0, 0.0, 0.0, None
            reasons.append("invalid")
        position, wanted = complex(east, north), complex(wanted_east, wanted_north)
        stop = position + self.limits.braking_s * complex(v_east, v_north)
        clearance_m = self.walls.clearance_m(position, self.margin_m + abs(self.jump))
        wanted, detouring = self._aimed(position, wanted, waypoint, clearance_m, reasons)
        speed_m_s = fastest_m_s = min(max(abs(wanted), MANOEUVRE_M_S), self.max_speed_m_s)
        if slew := self._slew:
            slew.advance(now_s, complex(v_east, v_north))
            fastest_m_s = max(speed_m_s, abs(slew.setpoint))
        margin_m = self.margin_m + self.jump_margin_m
        pinned = clearance_m < PINNED_M and (clearance_m < 0 or self.walls.nearer_than(position, PINNED_M))
        own = Own(
            position,
            stop,
            up_m,
            foreseen_m_s(fastest_m_s) if slew else speed_m_s,
            margin_m,
            self.overfly and not landing,
            self.overfly_aside_m,
            landing,
            yielded_m=2 * self.margin_m * pinned,  # both vehicles' allowance for wandering, but no jump's
        )
        traffic = self.traffic.clearance(now_s, own)
        if detouring and len(self.detour.avoided):
            self.detour.review(self.traffic.obstacles())
        if landing:
            self.fallback.leave_layer()
        layer_m = None if landing else self.fallback.layer_m
        if layer_m is not None:
            wanted_up = LAYER_GAIN_PER_S * (layer_m - up_m)
            wanted_up = min(max(wanted_up, -self.limits.max_descent_m_s), self.limits.max_climb_m_s)
            reasons += ["layer"] * (not self.limits.layered)  # a mission's layer is no intervention
        if clearance_m < 0 and up_m - self.ground_m > AIRBORNE_M:  # it comes down only inside the fence
            traffic = traffic._replace(floor_m=max(traffic.floor_m, up_m))
        climb = self._vertical(up_m, v_up, wanted_up, traffic, landing, reasons)
        climbing = layer_m is not None and not self.fallback.arrived
        if self.limits.layered and up_m > self._highest_m - IN_LAYER_M:
            climbing = False  # its margin from the ceiling keeps it a little under its layer
        self._climb_spot = (stop if self._climb_spot is None else self._climb_spot) if climbing else None
        walls = self._wall_bounds(position, stop, fastest_m_s, clearance_m)
        bounds = (eased(traffic.bounds) if slew else traffic.bounds) + walls
        level, peer = self._horizontal(own, wanted, speed_m_s, bounds, clearance_m, detouring, reasons)
        if slew and clearance_m >= 0 and not (self.fallback.sides.hold and not landing):
            level = self._smoothed(slew, level, traffic.bounds + walls, reasons)
        if up_m - self.ground_m < AIRBORNE_M and abs(wanted) < CREEPING_M_S and abs(level) > abs(wanted):
            level = 0j  # a push along the ground would tip it over
        if slew:
            slew.setpoint = level
        return Safe((level.real, level.imag, climb), tuple(dict.fromkeys(reasons)), peer)

    def _aimed(
        self,
        position: complex,
        wanted: complex,
        waypoint: complex | None,
        clearance_m: float,
        reasons: list[str],
    ) -> tuple[complex, bool]:
        """The wanted velocity, turned along any detour and kept to the top speed."""
        aim = self.detour.aim(self.now_s, position, waypoint, clearance_m) if clearance_m >= 0 else None
        if aim is not None and self._slew:
            speed_m_s = self.limits.approach_m_s(self.detour.left_m(position))
            wanted = capped(10 * (aim - position), speed_m_s)
        elif aim is not None:
            haste = 10 if len(self.detour.route) > 1 else 1.2  # only the goal is braked for
            wanted = capped(haste * (aim - position), self.limits.cruise_m_s)
        elif abs(wanted) > self.max_speed_m_s + NOTICEABLE_M_S:
            reasons.append("speed")
        return capped(wanted, self.max_speed_m_s), aim is not None

    def _vertical(
        self, up_m: float, v_up: float, wanted: float, traffic: Clearance, landing: bool, reasons: list[str]
    ) -> float:
        limits = self.limits
        allowed = min(max(wanted, -limits.max_descent_m_s), limits.max_climb_m_s)
        if abs(allowed - wanted) > NOTICEABLE_M_S:
            reasons.append("speed")
        stop_m = up_m + v_up * limits.braking_s / 2  # thrust answers faster than tilt
        if self.traffic.dodging:
            least = min((traffic.floor_m - stop_m) / RETREAT_S, limits.max_climb_m_s)
        else:
            least = min((traffic.floor_m - stop_m) / limits.coast_s, 0.0)
        apart = min(max(allowed, least), max((traffic.ceiling_m - stop_m) / limits.coast_s, 0.0))
        if abs(apart - allowed) > NOTICEABLE_M_S:
            reasons.append("separation")
        climb = apart
        if not landing:
            lowest_m = self.airspace.fence.min_height_m + self.floor_margin_m
            climb = max(climb, min((lowest_m - stop_m) / limits.coast_s, 0.0))
        headroom_m = self._highest_m - stop_m
        climb = min(climb, max(headroom_m / limits.coast_s, -limits.max_descent_m_s))
        if abs(climb - apart) > NOTICEABLE_M_S:
            reasons.append("height")
        return climb

    def _wall_bounds(
        self, position: complex, stop: complex, speed_m_s: float, clearance_m: float
    ) -> list[Bound]:
        reach_m = (
            WALL_MARGIN_M
            + self.margin_m
            + abs(self.jump)
            + abs(stop - position)
            + speed_m_s * self.limits.runaway_s(speed_m_s)
        )
        if 0 <= clearance_m < reach_m:
            return self.walls.bounds(position, stop, speed_m_s, self.margin_m, self.jump)
        return []

    def _smoothed(self, slew: Slew, level: complex, bounds: list[Bound], reasons: list[str]) -> complex:
        """As near to `level` as the acceleration allows. The bounds have the last word."""
        level = capped(slew.toward(level), self.limits.max_speed_m_s)
        if all(bound.excess(level) <= 0 for bound in bounds):
            return level
        reasons += [bound.reason for bound in bounds if bound.excess(level) > NOTICEABLE_M_S]
        return solve(level, bounds, max(abs(level), MANOEUVRE_M_S))

    def _horizontal(
        self,
        own: Own,
        wanted: complex,
        speed_m_s: float,
        bounds: list[Bound],
        clearance_m: float,
        detouring: bool,
        reasons: list[str],
    ) -> tuple[complex, int | None]:
        position, stop, peer = own.position, own.stop, None
        if clearance_m < 0:
            wanted = capped(self.airspace.routes.entrance(position) - stop, speed_m_s)
            reasons.append("fence")
        elif self.fallback.sides.hold and not own.descending:
            spot, peer = self.fallback.sides.hold
            wanted = capped(spot - stop, speed_m_s)
            reasons.append("silent peer")
        elif self._climb_spot is not None:
            wanted = capped(self._climb_spot - stop, speed_m_s)
            reasons += ["silent peer"] * (not self.limits.layered)
        elif detouring:
            reasons.append("detour")

        if all(bound.excess(wanted) <= 0 for bound in bounds):
            return wanted, peer
        level = solve(wanted, bounds, speed_m_s)
        binding = [bound for bound in bounds if bound.excess(wanted) > NOTICEABLE_M_S]
        if not binding:
            return level, peer
        binding.sort(key=lambda bound: -bound.excess(wanted))
        reasons += [bound.reason for bound in binding]
        if peer is None:
            peer = next((bound.peer for bound in binding if bound.peer is not None), None)
            if (
                abs(wanted) > CREEPING_M_S
                and not own.descending
                and any(bound.reason == "separation" for bound in binding)
            ):
                keep_m = self.limits.separation_m + self.margin_m + own.margin_m
                self.detour.held_up(self.now_s, position, self.traffic.obstacles(), keep_m)
                aside = sidestep(wanted, level, bounds, speed_m_s)
                reasons += ["sidestep"] * (aside != level)
                level = aside
        if any(bound.excess(level) > CORNERED_M_S for bound in bounds):
            reasons.append("cornered")
        return level, peer


def _floats(vector: Vector) -> Sequence[float]:
    """Python's floats are several times quicker than NumPy's, one at a time."""
    return vector.tolist() if isinstance(vector, np.ndarray) else vector

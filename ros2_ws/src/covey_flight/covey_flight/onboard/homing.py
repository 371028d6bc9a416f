"""A vehicle's way back to its pad: how long it will take, and flying it."""

import math
from collections.abc import Callable, Generator

from covey.world.battery import ARRIVAL_S as ARRIVAL_S
from covey.world.battery import WINDING, arrival_s, upwind_m_s
from covey.world.layers import HEADROOM_M
from covey_flight.onboard.battery import Battery
from covey_flight.onboard.helm import Helm
from covey_flight.onboard.landing import descent_s
from covey_flight.onboard.landing_spot import free_spot
from covey_flight.onboard.link import Link
from covey_flight.onboard.safety import Limits, Posture
from covey_flight.onboard.safety.fallback import parting_s
from covey_flight.onboard.safety.layers import highest_climb_m, pitch_m
from covey_flight.plan import TICK_S

TOUCHING_DOWN_S = 5.0
REPLAN_AFTER_M = 5.0
CORNER_M = 20.0
ARRIVED_M, ARRIVED_M_S = 0.5, 1.0
# Over another vehicle it could not land if it failed. So it passes between those below only once it has been
# held up, or has little time to spare, and then it edges only as near to them as it must.
OVERFLY_AFTER_S, HURRY_S = 4.0, 20.0
EDGING_AFTER_S, EDGING_M_S = 2.0, 0.4
CLIMB_OVER_AFTER_S, GIVE_UP_S = 10.0, 45.0
NEAR_PAD_M = 25.0


def cruise_m_s(limits: Limits, delay_s: float) -> float:
    """Over the ground, were the stated wind dead ahead."""
    return min(limits.cruise_m_s, limits.speed_m_s(delay_s), upwind_m_s(limits.wind_m_s))


def homing_s(
    route_m: float, height_m: float, layer_m: float | None, vehicles: int, limits: Limits, delay_s: float
) -> float:
    """From turning for home to standing on the pad, by way of a layer if one is given.

    In a mission it is in that layer already.
    """
    climb_s = 0.0 if layer_m is None or limits.layered else float(parting_s(height_m, layer_m, limits))
    top_m = height_m if layer_m is None else max(layer_m, height_m)
    flying_s = climb_s + WINDING * route_m / cruise_m_s(limits, delay_s) + descent_s(top_m, limits)
    return flying_s + max(arrival_s(vehicles), TOUCHING_DOWN_S + _turning_s(limits, delay_s))


def _turning_s(limits: Limits, delay_s: float) -> float:
    """To turn right round, and to stop. The time at the pads covers that, unless the team is small."""
    return 2.5 * limits.speed_m_s(delay_s) / (limits.acceleration_m_s2 or math.inf)


class Homing:
    def __init__(self, link: Link, helm: Helm) -> None:
        self._link, self._helm, self._guard = link, helm, helm.guard
        self._planned_at, self._planned_m = complex(math.inf), 0.0
        self._corners = 0.0  # on that route; bends that follow closely count as one
        self.spot = complex(math.nan)  # where it will land

    @property
    def pad(self) -> complex:
        return complex(*self._helm.pad_m[:2])

    @property
    def longest_s(self) -> float:
        """The radio may fail at any moment, so it keeps enough to come home by way of its layer."""
        layers_m = self._guard.fallback.layers_m
        return self._by_way_of_s(None if layers_m is None else layers_m.item(self._guard.table.me))

    @property
    def expected_s(self) -> float:
        fallback = self._guard.fallback
        return self._by_way_of_s(None if fallback.arrived else fallback.layer_m)

    def _by_way_of_s(self, layer_m: float | None) -> float:
        helm, guard = self._helm, self._guard
        route_m = self._route_m()
        if acceleration_m_s2 := guard.limits.acceleration_m_s2:
            # The fence slows it at each corner of a keep-out. A short route's `WINDING` does not cover that.
            lost_m = 1.5 * cruise_m_s(guard.limits, helm.timing.delay_s) ** 2 / acceleration_m_s2
            route_m = max(route_m, (route_m + self._corners * lost_m) / WINDING)
        return homing_s(
            route_m,
            helm.position_enu_m[2] - guard.ground_m,
            None if layer_m is None else layer_m - guard.ground_m,
            len(guard.table.pads),
            guard.limits,
            helm.timing.delay_s,
        )

    def fly(self, abandoned: Callable[[], bool], battery: Battery) -> Generator[None, None, bool]:
        """True once it is over its landing spot, and False if it cannot get there or was `abandoned`."""
        link, helm, guard = self._link, self._helm, self._guard
        height_m = helm.stopping_point_enu_m[2]
        self.spot, chosen_s = self.pad, -math.inf
        nearest_m, progress_s, patient_s = math.inf, link.now_s, link.now_s
        while not abandoned():
            here = complex(*helm.position_enu_m[:2])
            if abs(here - self.pad) < NEAR_PAD_M and link.now_s - chosen_s >= 1:
                self.spot, chosen_s = free_spot(guard, self.pad, self.spot), link.now_s
            left_m, speed_m_s = abs(here - self.spot), math.hypot(*helm.velocity_enu_m_s[:2])
            # Neighbours that stand a little off their pads may hold it a little off its own.
            held_off_m = guard.limits.overlap_m * (link.now_s - progress_s > OVERFLY_AFTER_S)
            if left_m < ARRIVED_M + guard.margin_m / 4 + held_off_m and speed_m_s < ARRIVED_M_S:
                return True
            if guard.fallback.layer_m is not None:  # it stays up there, should the radio come and go
                height_m = helm.position_enu_m[2]
            elif guard.overfly:
                jammed = link.now_s - progress_s > CLIMB_OVER_AFTER_S
                height_m = max(height_m, pitch_m(guard.limits), self._over_blocker_m() if jammed else 0)
            goal_enu_m = self.spot.real, self.spot.imag, height_m
            helm.steer(helm.toward(goal_enu_m), goal_enu_m)

            sided = helm.hindered_by("silent peer")
            walled_in = sided and guard.fallback.walled  # no wait will end that
            if (route_m := self._route_m()) < nearest_m - 1 or (sided and not walled_in):
                nearest_m, progress_s = route_m, link.now_s
            if (guard.fallback.awaiting and not walled_in) or progress_s == link.now_s:
                patient_s = link.now_s
            held_s, hurried = link.now_s - progress_s, battery.usable_s - self.expected_s < HURRY_S
            guard.overfly |= held_s > OVERFLY_AFTER_S or hurried
            edging_s = EDGING_AFTER_S if helm.blocker in guard.traffic.passed else CLIMB_OVER_AFTER_S
            if guard.traffic.passed and held_s > edging_s:
                guard.overfly_aside_m = max(guard.overfly_aside_m - EDGING_M_S * TICK_S, 0.0)
            # A mission has no time in hand for that wait, and the way down from a layer is long.
            down_s = descent_s(helm.position_enu_m[2] - guard.ground_m, guard.limits) + TOUCHING_DOWN_S
            spent = (
                guard.limits.layered and walled_in and held_s > OVERFLY_AFTER_S and battery.usable_s < down_s
            )
            if spent or link.now_s - patient_s > GIVE_UP_S:
                return False
            yield
        return False

    def _over_blocker_m(self) -> float:
        """Of two that keep each other from their pads, the one with the higher number climbs over."""
        guard, peer = self._guard, self._helm.blocker
        if peer is None or guard.fallback.active:  # the heights above are for silent peers
            return 0.0
        climbs = peer < guard.table.me or guard.table.postures[peer] == Posture.PILOTED
        over_m = guard.table.heights_m.item(peer) + pitch_m(guard.limits)
        fits = over_m < min(guard.ceiling_m - HEADROOM_M, highest_climb_m(guard.limits))
        return over_m if climbs and fits else 0.0

    def _route_m(self) -> float:
        """Round the keep-outs. It is planned again every few metres."""
        here, routes = complex(*self._helm.position_enu_m[:2]), self._guard.airspace.routes
        if not abs(here - self._planned_at) < REPLAN_AFTER_M:
            legs_m = routes.legs_m(here, self.pad)
            self._planned_at, self._planned_m = here, float(legs_m.sum()) - abs(here - self.pad)
            self._corners = float((legs_m[1:] / CORNER_M).clip(max=1).sum())
        return abs(here - self.pad) + self._planned_m

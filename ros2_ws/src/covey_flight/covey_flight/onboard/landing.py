"""The last of a flight: straight down under the filter, and then the autopilot's own landing."""

import math
from collections.abc import Callable, Generator

from covey.sites.distances import POSITION_ERROR_M
from covey.world.battery import SINK_M_S
from covey_flight.onboard.helm import Helm
from covey_flight.onboard.landing_spot import free_spot
from covey_flight.onboard.link import AUTO_LAND, OFFBOARD, Link
from covey_flight.onboard.safety import Limits
from covey_flight.onboard.safety.solver import capped
from covey_flight.onboard.setup import until

HAND_OVER_HEIGHT_M = 0.3  # once at rest below this, the autopilot's own landing takes over
AT_REST_M_S, AT_REST_FOR_S = 0.3, 0.25
SLOW_BELOW_M = 1.5  # above wherever the ground may be
SLOW_SINK_M_S, UNSURE_SINK_M_S = 0.7, 0.5
STUCK_S, BLOCKED_S = 10.0, 30.0
LAST_CHOICE_M = 2.0
SLOW_LEVEL_M_S, SLIDING_M_S = 0.8, 1.2  # it must not touch down sliding


def touchdown_m_s(limits: Limits) -> float:
    """A vehicle that is unsure of its position is unsure of its speed too."""
    return SLOW_SINK_M_S if limits.position_error_m <= POSITION_ERROR_M else UNSURE_SINK_M_S


def descent_s(height_m: float, limits: Limits) -> float:
    slow_m = min(max(height_m, 0), SLOW_BELOW_M + limits.height_error_m)
    return (max(height_m, 0) - slow_m) / SINK_M_S + slow_m / touchdown_m_s(limits)


class Landing:
    def __init__(self, link: Link, helm: Helm, report: Callable[[str, str, str], None]) -> None:
        self._link, self._helm, self._report = link, helm, report
        self.begun = False

    def fly(self, pad: complex | None, spot: complex) -> Generator:
        """Onto its pad, or `spot` beside it; with no pad, where it is.

        It ends only with the flight, unless it is kept from descending for long.
        """
        link, helm, guard = self._link, self._helm, self._helm.guard
        self.begun = True
        # Away from its own pad, the ground may be as high as the highest.
        slow_below_m = SLOW_BELOW_M + guard.limits.height_error_m + (0.0 if pad is None else guard.ground_m)
        if pad is None:
            spot = complex(*helm.stopping_point_enu_m[:2])
            spot = spot if guard.airspace.routes.admits(spot) else guard.airspace.routes.entrance(spot)
        wanted = spot if pad is None else pad
        moved_s = sank_s = chosen_s = lower_s = link.now_s
        lowest_m = helm.position_enu_m[2]
        unreported = pad is not None
        while link.mode == OFFBOARD:
            if link.now_s - chosen_s >= 1 and helm.height_m > LAST_CHOICE_M:  # another may come down there
                spot, chosen_s = free_spot(guard, wanted, spot), link.now_s
            if unreported and spot != wanted:
                unreported, off_m = False, abs(spot - wanted)
                self._report(
                    "pad_taken", f"its pad is not clear: the nearest free spot is {off_m:.1f} m off", ""
                )
            low = helm.height_m < HAND_OVER_HEIGHT_M or link.on_ground
            # The filter or a gust may move it faster than it wants to go.
            sliding = math.hypot(*helm.velocity_enu_m_s[:2]) > SLIDING_M_S and not link.on_ground
            resting = abs(helm.estimate.velocity_enu_m_s[2]) <= AT_REST_M_S and not sliding
            level = complex(*helm.toward((spot.real, spot.imag, 0.0))[:2])
            unsure_m = abs(helm.estimate.jump_enu_m[2]) + guard.height_margin_m
            high = helm.position_enu_m[2] > slow_below_m + unsure_m
            if not high:
                level = 0j if low and resting else capped(level, SLOW_LEVEL_M_S)
            sink_m_s = SINK_M_S if high else touchdown_m_s(guard.limits) * (not sliding)
            helm.steer((level.real, level.imag, -sink_m_s), landing=True)
            if low or helm.position_enu_m[2] < lowest_m - 1:
                lowest_m, lower_s = helm.position_enu_m[2], link.now_s
            elif link.now_s - lower_s > BLOCKED_S and helm.hindered_by("separation"):
                self.begun = False
                return
            if not (low and resting):
                moved_s = link.now_s
            if not resting:
                sank_s = link.now_s
            # PX4 starts its landing from the acceleration that it measures at that instant. Given the jolt
            # of touching down, it climbs at full thrust for many seconds. Ground that is higher than the pad
            # must not keep it in OFFBOARD for ever, but a peer below may.
            down = link.now_s - moved_s > AT_REST_FOR_S or (
                link.now_s - sank_s > STUCK_S and not helm.reasons
            )
            # Only straight after a heartbeat do we know that no pilot has taken over.
            if down and not link.age_s("HEARTBEAT"):
                link.ask_mode(AUTO_LAND)
            yield
        while True:
            yield from until(link, lambda: link.on_ground, math.inf)
            yield from until(link, lambda: False, 4)  # PX4 disarms after 2 s, unless it was told not to
            if link.on_ground:
                link.ask_arming(False)

"""Turns a place to go into setpoints: through the safety filter, and into the autopilot's own frame."""

import math

from covey.sites.geometry import Origin
from covey_flight.onboard.frames import LocalFrame, swap_ned_enu
from covey_flight.onboard.link import Link
from covey_flight.onboard.messages import REASONS, Vector
from covey_flight.onboard.safety import SafetyFilter
from covey_flight.plan import TICK_S

STILL = (0.0, 0.0, 0.0)
UNKNOWN = (math.nan, math.nan, math.nan)
FRESH_FOR_S = 0.35
ALIGN_EVERY_S = 0.45
_REASON_BITS = {reason: 1 << bit for bit, reason in enumerate(REASONS)}


class Helm:
    def __init__(self, link: Link, guard: SafetyFilter, origin: Origin | None) -> None:
        self._link, self.guard, self.origin = link, guard, origin
        self._frame = LocalFrame()
        self._aligned_s = -math.inf
        self._yaw_ned_rad = 0.0
        self._sent_s = self._sent_autopilot_s = -math.inf
        self._command_enu_m_s: Vector | None = None
        self.fresh = False  # whether the autopilot has just said where it is
        self.lat_lon_deg = (math.nan, math.nan)
        self.position_enu_m, self.velocity_enu_m_s = UNKNOWN, STILL
        self.reasons = 0

    def locate(self, parked: bool) -> None:
        """Take in the tick's telemetry. A `parked` vehicle's height and heading are those of its pad."""
        link = self._link
        self._command_enu_m_s, self.reasons = None, 0
        self.fresh = link.age_s("LOCAL_POSITION_NED") <= FRESH_FOR_S and link.position_valid
        if not self.fresh:
            return
        position_ned_m, velocity_ned_m_s = link.position_ned_m, link.velocity_ned_m_s
        if parked:
            self._frame.on_ground_at(position_ned_m)
            self._yaw_ned_rad = link.latest["ATTITUDE"].yaw if "ATTITUDE" in link.latest else 0.0
        if link.now_s - self._aligned_s >= ALIGN_EVERY_S and not link.age_s("GLOBAL_POSITION_INT"):
            self._aligned_s = link.now_s
            fix = link.latest["GLOBAL_POSITION_INT"]
            self.lat_lon_deg = (fix.lat / 1e7, fix.lon / 1e7)
            if self.origin:
                later_s = fix.time_boot_ms / 1000 - link.autopilot_time_s
                self._frame.align(
                    self.origin, *self.lat_lon_deg, _ahead(position_ned_m, velocity_ned_m_s, later_s)
                )
        self.position_enu_m = self._frame.to_world(position_ned_m)
        self.velocity_enu_m_s = swap_ned_enu(velocity_ned_m_s)

    @property
    def located(self) -> bool:
        return self.fresh and math.isfinite(self.position_enu_m[0])

    @property
    def height_m(self) -> float:
        """Above its pad, even without a position. NaN if that too is unknown."""
        link = self._link
        known = link.height_valid and link.age_s("LOCAL_POSITION_NED") <= FRESH_FOR_S
        return self._frame.to_world(link.position_ned_m)[2] if known else math.nan

    @property
    def silent_for_s(self) -> float:
        """Since the last setpoint, by either clock: a process that wakes may read an old time from ours."""
        return max(self._link.now_s - self._sent_s, self._link.autopilot_time_s - self._sent_autopilot_s)

    def steer(
        self, wanted_enu_m_s: Vector, waypoint_enu_m: Vector | None = None, landing: bool = False
    ) -> None:
        if self.fresh:
            safe = self.guard.step(
                self._link.now_s,
                self.position_enu_m,
                self.velocity_enu_m_s,
                wanted_enu_m_s,
                waypoint_enu_m,
                landing,
            )
            self._command_enu_m_s = safe.velocity_enu_m_s
            self.reasons = sum(_REASON_BITS.get(reason, 0) for reason in safe.reasons)
            self.send(safe.velocity_enu_m_s)

    def send(self, velocity_enu_m_s: Vector) -> None:
        """The position goes with the velocity, so that the vehicle stops by itself if this is the last."""
        if self.fresh:
            link, velocity_ned_m_s = self._link, swap_ned_enu(velocity_enu_m_s)
            midway_ned_m = _ahead(link.position_ned_m, link.velocity_ned_m_s, TICK_S / 2)
            link.send_setpoint(midway_ned_m, velocity_ned_m_s, self._yaw_ned_rad)
            self._sent_s, self._sent_autopilot_s = link.now_s, link.autopilot_time_s

    def state(self) -> tuple[float, ...]:
        """The part of a beacon that peers' filters read."""
        command = self._command_enu_m_s
        position_enu_m = self.position_enu_m if self.fresh else UNKNOWN
        return self.guard.beacon(
            position_enu_m, self.velocity_enu_m_s, command or STILL, steered=command is not None
        )


def _ahead(position_m: Vector, velocity_m_s: Vector, time_s: float) -> Vector:
    (x, y, z), (vx, vy, vz) = position_m, velocity_m_s
    return x + vx * time_s, y + vy * time_s, z + vz * time_s

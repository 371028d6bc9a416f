"""Turns a place to go into setpoints: through the safety filter, and into the autopilot's own frame."""

import math
from collections import deque
from collections.abc import Callable

from covey.sites.geometry import Origin
from covey_flight.onboard import guidance
from covey_flight.onboard.estimate import Estimate
from covey_flight.onboard.frames import swap_ned_enu
from covey_flight.onboard.link import Link
from covey_flight.onboard.messages import REASONS, Vector
from covey_flight.onboard.safety import Posture, SafetyFilter
from covey_flight.onboard.timing import Timing
from covey_flight.plan import TICK_S

STILL = (0.0, 0.0, 0.0)
UNKNOWN = (math.nan, math.nan, math.nan)
FRESH_FOR_S = 0.35
PAD_MOVED_M = 0.3  # the pad that peers are told of changes only by this much, so that they all agree on it
CARRIED_M = 3.0
_REASON_BITS = {reason: 1 << bit for bit, reason in enumerate(REASONS)}


class Helm:
    """Its position and velocity are where the vehicle will be when a command sent now reaches it."""

    def __init__(
        self, link: Link, guard: SafetyFilter, origin: Origin | None, note: Callable[[str, str], None]
    ) -> None:
        self._link, self.guard = link, guard
        self.estimate, self.timing = Estimate(link, origin, note), Timing(link)
        self._yaw_ned_rad = 0.0
        self._sent_s = self._sent_autopilot_s = -math.inf
        self._command_enu_m_s: Vector | None = None
        self._commands: deque[tuple[float, Vector]] = deque(maxlen=60)
        self._ground_m = math.nan  # under its pad, above the sea
        self._height_m, self._local_down_m = math.nan, math.nan
        self.settling = True  # until its estimate is first good enough to fly by
        self.fresh = False  # whether the autopilot has just said where it is
        self.pad_m = UNKNOWN  # east, north and height above the sea
        self.position_enu_m, self.velocity_enu_m_s = UNKNOWN, STILL
        self.allows_for_jump = True  # in its distance from peers
        self.reasons = 0
        self.blocker: int | None = None  # the peer that last held it back
        self._resting_enu_m: Vector | None = None

    def locate(self, parked: bool, datum_m: float | None) -> None:
        """Take in the tick's telemetry. Heights count from `datum_m` above the sea, or else from its pad."""
        link, estimate = self._link, self.estimate
        self._command_enu_m_s, self.reasons = None, 0
        self.timing.tick()
        self.fresh = link.age_s("LOCAL_POSITION_NED") <= FRESH_FOR_S and link.position_valid
        if not self.fresh:
            return
        estimate.update(self.settling)
        east, north, altitude_m = estimate.position_m
        if parked:
            self._ground_m = altitude_m
            self._yaw_ned_rad = link.latest["ATTITUDE"].yaw if "ATTITUDE" in link.latest else 0.0
            if not math.dist(self.pad_m, estimate.position_m) < PAD_MOVED_M:
                self.pad_m = estimate.position_m
        datum_m = self._ground_m if datum_m is None else datum_m
        self.guard.ground_m = self._ground_m - datum_m
        self._height_m, self._local_down_m = altitude_m - self._ground_m, link.position_ned_m[2]
        self.position_enu_m = UNKNOWN if math.isnan(datum_m) else (east, north, altitude_m - datum_m)
        self.velocity_enu_m_s = estimate.velocity_enu_m_s
        if self.timing.delay_s and not link.on_ground:
            steered = link.now_s - self._sent_s < FRESH_FOR_S  # if not, our last command says nothing
            self.position_enu_m, self.velocity_enu_m_s = guidance.predicted(
                self.position_enu_m,
                self.velocity_enu_m_s,
                self._commands if steered else (),
                link.now_s,
                self.timing.lead_s,
            )

    def rest(self, down: bool) -> None:
        """Once down, it stays where it touched down however its estimate wanders, unless carried."""
        if not down:
            self._resting_enu_m = None
            return
        if self._resting_enu_m is None or math.dist(self._resting_enu_m, self.position_enu_m) > CARRIED_M:
            self._resting_enu_m = self.position_enu_m
        self.position_enu_m = (*self._resting_enu_m[:2], self.position_enu_m[2])

    def set_margins(self, accuracy_m: float, will_fly: bool) -> None:
        """For the wind, the link's delay, a poor accuracy and any jump of the estimate."""
        guard, delay_s = self.guard, self.timing.delay_s
        east_m, north_m, up_m = self.estimate.jump_enu_m.tolist()
        guard.margin_m = accuracy_m + will_fly * guard.limits.wander_m(delay_s)
        if self._resting_enu_m is None:  # a jump after touchdown must not close the others' pads
            guard.jump = complex(east_m, north_m)
            guard.jump_margin_m = self.estimate.jump_m * self.allows_for_jump
        guard.height_margin_m = 1.5 * accuracy_m + max(up_m, 0.0)
        guard.floor_margin_m = max(-up_m, 0.0)
        guard.max_speed_m_s = guard.limits.speed_m_s(delay_s)

    @property
    def located(self) -> bool:
        return self.fresh and math.isfinite(self.position_enu_m[0])

    @property
    def height_m(self) -> float:
        """Above its pad, as last reported, even without a position. NaN if that too is unknown."""
        link = self._link
        known = link.height_valid and link.age_s("LOCAL_POSITION_NED") <= FRESH_FOR_S
        return self._height_m + self._local_down_m - link.position_ned_m[2] if known else math.nan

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
            self._command_enu_m_s, self.blocker = safe.velocity_enu_m_s, safe.peer
            self.reasons = sum(_REASON_BITS.get(reason, 0) for reason in safe.reasons)
            if self.guard.limits.acceleration_m_s2 and not self._link.on_ground:
                elapsed_s = min(self._link.now_s - self._sent_s, FRESH_FOR_S)
                self._yaw_ned_rad = guidance.yawed(self._yaw_ned_rad, safe.velocity_enu_m_s, elapsed_s)
            self.send(safe.velocity_enu_m_s)

    def toward(self, goal_enu_m: Vector) -> Vector:
        """The velocity that cruises to a point and stays there, within this flight's limits."""
        return guidance.toward(goal_enu_m, self.position_enu_m, self.guard.limits)

    @property
    def stopping_point_enu_m(self) -> Vector:
        """Where to hold, if it is to stop now."""
        return guidance.stopping_point(self.position_enu_m, self.velocity_enu_m_s, self.guard.limits)

    def hindered_by(self, reason: str) -> bool:
        return bool(self.reasons & _REASON_BITS[reason])

    def send(self, velocity_enu_m_s: Vector) -> None:
        """The position goes with the velocity, so that the vehicle stops by itself if this is the last.

        Over a slow link it is left out where the autopilot's own time-out does that job: after a reset, the
        vehicle would dash for the positions that are still on their way.
        """
        if self.fresh:
            link = self._link
            (x, y, z), (vx, vy, vz) = link.position_ned_m, link.velocity_ned_m_s
            ahead_s = TICK_S / 2 + self.timing.lead_s * bool(self.timing.delay_s)
            midway_ned_m = x + vx * ahead_s, y + vy * ahead_s, z + vz * ahead_s
            if self.timing.delay_s and link.parameters.get("COM_OF_LOSS_T", 1.0) <= self.guard.limits.coast_s:
                midway_ned_m = UNKNOWN
            link.send_setpoint(midway_ned_m, swap_ned_enu(velocity_enu_m_s), self._yaw_ned_rad)
            self._sent_s, self._sent_autopilot_s = link.now_s, link.autopilot_time_s
            self._commands.append((link.now_s, velocity_enu_m_s))

    def state(self, posture: Posture) -> tuple[float, ...]:
        """The part of a beacon that peers' filters read."""
        command = self._command_enu_m_s
        position_enu_m = self.position_enu_m if self.fresh else UNKNOWN
        steered = command is not None
        return self.guard.beacon(position_enu_m, self.velocity_enu_m_s, command or STILL, steered, posture)

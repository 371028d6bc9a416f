"""The velocity that a vehicle wants, before the safety filter has had its say."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from covey.world.battery import CLIMB_M_S, SINK_M_S
from covey_flight.onboard.frames import swap_ned_enu
from covey_flight.onboard.messages import Vector
from covey_flight.onboard.safety.limits import HOLD_GAIN_PER_S, Limits

LAG_S = (0.45, 0.45, 0.2)  # how far a PX4 quadrotor's velocity trails its setpoint: east, north, up
SHORTEST_HORIZON_S = 0.7  # aiming closer than this takes violent commands
PREDICTION_STEP_S = 0.1
PREDICTION_LAG_S = (0.6, 0.6, 0.2)  # `LAG_S`, and the time that a tilt takes
TRAVELLING_M_S = 1.0  # a slower vehicle keeps its heading
YAW_GAIN_PER_S, YAW_RAD_S = 2.0, math.radians(60)
_GAMES = Limits()


class Leg(NamedTuple):
    """One step of the task: be at the waypoint when the step ends, and neither sooner nor later."""

    waypoint_enu_m: Vector
    velocity_enu_m_s: Vector  # the leg's mean
    due_s: float

    def wanted(self, now_s: float, position_enu_m: Vector, velocity_enu_m_s: Vector) -> Vector:
        left_s = self.due_s - now_s
        if left_s < -0.25:  # the next step has not come
            return toward(self.waypoint_enu_m, position_enu_m)
        horizon_s = max(left_s, SHORTEST_HORIZON_S)
        wanted = []
        for goal, mean, here, speed, lag_s in zip(
            self.waypoint_enu_m, self.velocity_enu_m_s, position_enu_m, velocity_enu_m_s, LAG_S, strict=True
        ):
            # The steady setpoint that takes a first-order vehicle this far within the horizon.
            distance_m = goal + mean * (horizon_s - left_s) - here
            coasting_s = lag_s * (1 - math.exp(-horizon_s / lag_s))
            wanted.append((distance_m - speed * coasting_s) / (horizon_s - coasting_s))
        return wanted[0], wanted[1], wanted[2]


def toward(goal_enu_m: Vector, position_enu_m: Vector, limits: Limits = _GAMES) -> Vector:
    """Cruise to a point and stay there."""
    east, north, up = (
        HOLD_GAIN_PER_S * (goal - here) for goal, here in zip(goal_enu_m, position_enu_m, strict=True)
    )
    speed_m_s = math.hypot(east, north)
    most_m_s = limits.cruise_m_s
    if limits.acceleration_m_s2 and speed_m_s > 1e-6:
        most_m_s = limits.approach_m_s(speed_m_s / HOLD_GAIN_PER_S)
    slower = most_m_s / max(speed_m_s, most_m_s)
    return east * slower, north * slower, min(max(up, -SINK_M_S), CLIMB_M_S)


def stopping_point(position_enu_m: Vector, velocity_enu_m_s: Vector, limits: Limits = _GAMES) -> Vector:
    """The nearest point ahead that `toward` stops at without turning back."""
    lags_s, speed_m_s = LAG_S, math.hypot(*velocity_enu_m_s[:2])
    if limits.acceleration_m_s2 and speed_m_s:
        level_s = limits.stopping_m(speed_m_s) / speed_m_s
        lags_s = level_s, level_s, LAG_S[2]
    east, north, up = (
        here + speed * lag_s
        for here, speed, lag_s in zip(position_enu_m, velocity_enu_m_s, lags_s, strict=True)
    )
    return east, north, up


def yawed(yaw_ned_rad: float, velocity_enu_m_s: Vector, seconds: float) -> float:
    """The heading after turning towards the travel for this long, the shorter way round."""
    if math.hypot(*velocity_enu_m_s[:2]) < TRAVELLING_M_S:
        return yaw_ned_rad
    north, east, _ = swap_ned_enu(velocity_enu_m_s)
    off_rad = math.remainder(math.atan2(east, north) - yaw_ned_rad, math.tau)
    rate_rad_s = min(max(YAW_GAIN_PER_S * off_rad, -YAW_RAD_S), YAW_RAD_S)
    return math.remainder(yaw_ned_rad + rate_rad_s * seconds, math.tau)


def predicted(
    position_enu_m: Vector,
    velocity_enu_m_s: Vector,
    commands: Sequence[tuple[float, Vector]],
    now_s: float,
    lead_s: float,
) -> tuple[Vector, Vector]:
    """The state once the commands sent in the last `lead_s` have acted. `commands` have their times."""
    steps = max(round(lead_s / PREDICTION_STEP_S), 1)
    step_s, position, velocity = lead_s / steps, list(position_enu_m), list(velocity_enu_m_s)
    for step in range(steps):
        by_s = now_s - lead_s + (step + 0.5) * step_s
        command = next((each for sent_s, each in reversed(commands) if sent_s <= by_s), velocity_enu_m_s)
        for axis, lag_s in enumerate(PREDICTION_LAG_S):
            change = (command[axis] - velocity[axis]) * (1 - math.exp(-step_s / lag_s))
            position[axis] += (velocity[axis] + change / 2) * step_s
            velocity[axis] += change
    return (position[0], position[1], position[2]), (velocity[0], velocity[1], velocity[2])

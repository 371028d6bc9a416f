"""How a vehicle follows a course. `steer` runs on real vehicles too; `fly` stands in for their autopilot."""

import math

import numpy as np

from covey.compiled import kernel
from covey.world.battery import MAX_AIR_SPEED_M_S
from covey.world.plane import capped, clear_share, dot, inside, length, nearest_on, nearest_wall, unit

ACCELERATION_M_S2 = 3.0  # a setpoint changes no faster, which keeps the tilt near 20°
BRAKING_M_S2, SETTLING_PER_S = 1.8, 0.7  # on the way to a stop: at first, and over the last metres
OVERSHOT_M = 12.0  # a waypoint that falls behind this near is passed: turning back would make an orbit
SUBSTEP_S = 0.25
# As the safety filter has it, a vehicle nears the fence no faster than it could coast and then stop.
STOPPING_S, WALL_SLACK_M = 2.0, 1.0

COURSE = np.dtype([("aim", complex), ("then", complex), ("reach_m", float), ("passed", bool)], align=True)
"""Fly at `aim` until it is within `reach_m`, and on to `then` to stop there."""


@kernel
def steer(course: np.void, position: complex, velocity: complex, speed_m_s: float) -> complex:
    """The velocity that the course asks for. It notes when its aim is passed."""
    if not course["passed"]:
        ahead = course["aim"] - position
        overshot = length(ahead) < OVERSHOT_M and dot(ahead, velocity) < -length(ahead)
        course["passed"] = length(ahead) <= course["reach_m"] or overshot
    aim = course["then"] if course["passed"] else course["aim"]
    left_m = length(aim - position) + length(course["then"] - aim)
    speed_m_s = min(speed_m_s, math.sqrt(2 * BRAKING_M_S2 * left_m), SETTLING_PER_S * left_m)
    return speed_m_s * unit(aim - position)


@kernel
def fly(
    course: np.void,
    state: np.ndarray,
    walls: np.ndarray,
    seconds: float,
    speed_m_s: float,
    lag_s: float,
    wind: complex,
    error: complex,
) -> None:
    """`state` is the position, the velocity and the setpoint. The vehicle steers by position + `error`."""
    position, velocity, setpoint = state[0], state[1], state[2]
    steps = math.ceil(seconds / SUBSTEP_S)
    step_s = seconds / steps
    following = 1 - math.exp(-step_s / lag_s)
    fenced = length(nearest_wall(walls, position) - position) < speed_m_s * (seconds + STOPPING_S)
    for _ in range(steps):
        wanted = wind + capped(steer(course, position + error, velocity, speed_m_s) - wind, MAX_AIR_SPEED_M_S)
        setpoint += capped(wanted - setpoint, ACCELERATION_M_S2 * step_s)
        if fenced:
            setpoint = _kept_inside(walls, position, setpoint)
        change = following * (setpoint - velocity)
        move = step_s * (velocity + change / 2)
        position += move
        velocity += change
        if fenced and clear_share(walls, position - move, move) < 1:
            position = inside(walls, position)
    state[0], state[1], state[2] = position, velocity, setpoint


@kernel
def _kept_inside(walls: np.ndarray, position: complex, setpoint: complex) -> complex:
    for wall in range(len(walls)):
        offset = nearest_on(walls[wall, 0], walls[wall, 1], position) - position
        gap_m = length(offset)
        if 1e-6 < gap_m < STOPPING_S * MAX_AIR_SPEED_M_S:
            excess = dot(setpoint, offset) / gap_m - (gap_m + WALL_SLACK_M) / STOPPING_S
            setpoint -= offset * (max(excess, 0.0) / gap_m)
    return setpoint

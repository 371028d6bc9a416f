"""Every change of frame. PX4 works in north-east-down from its own start; the swarm, in east-north-up."""

import math

from covey_flight.onboard.messages import Vector


def swap_ned_enu(vector: Vector) -> Vector:
    """The same swap converts either way."""
    return vector[1], vector[0], -vector[2]


def orientation_enu(
    roll_rad: float, pitch_rad: float, yaw_ned_rad: float
) -> tuple[float, float, float, float]:
    """PX4's attitude as the quaternion x, y, z, w of a forward-left-up body in east-north-up."""
    # Yaw is counted from another axis as well as the other way round.
    halves = roll_rad / 2, -pitch_rad / 2, (math.pi / 2 - yaw_ned_rad) / 2
    (cr, cp, cy), (sr, sp, sy) = map(math.cos, halves), map(math.sin, halves)
    return (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )


def to_body(vector_enu: Vector, orientation: tuple[float, float, float, float]) -> Vector:
    """A world vector in the axes of a body with that orientation."""
    (x, y, z, w), (east, north, up) = orientation, vector_enu
    tx, ty, tz = 2 * (north * z - up * y), 2 * (up * x - east * z), 2 * (east * y - north * x)
    return east + w * tx + ty * z - tz * y, north + w * ty + tz * x - tx * z, up + w * tz + tx * y - ty * x

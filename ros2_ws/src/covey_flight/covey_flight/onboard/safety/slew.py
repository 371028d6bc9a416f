"""Smooth setpoints: a limit on their acceleration, and an early start to braking for peers."""

import math

from covey_flight.onboard.safety.solver import Bound, capped

EASY_M_S = 5.0  # a bound that allows less than this is braked for gently enough as it is
STALE_S = 0.5  # after a longer gap, the last setpoint no longer says how the vehicle moves


def foreseen_m_s(speed_m_s: float) -> float:
    """A bound that allows more than this does not slow a vehicle at this speed, even when `eased`."""
    return max(speed_m_s, speed_m_s**2 / EASY_M_S)


def eased(bounds: list[Bound]) -> list[Bound]:
    """A bound's speed goes with its gap, which brakes hardest at first. With its root, braking is even."""
    return [
        bound._replace(speed_m_s=math.sqrt(EASY_M_S * bound.speed_m_s))
        if bound.speed_m_s > EASY_M_S
        else bound
        for bound in bounds
    ]


class Slew:
    def __init__(self, acceleration_m_s2: float) -> None:
        self._acceleration_m_s2 = acceleration_m_s2
        self._time_s, self._step_m_s = -math.inf, 0.0
        self.setpoint = 0j  # the last one that the filter gave

    def advance(self, now_s: float, velocity: complex) -> None:
        elapsed_s, self._time_s = now_s - self._time_s, now_s
        if elapsed_s > STALE_S:
            self.setpoint, elapsed_s = velocity, 0.0
        self._step_m_s = self._acceleration_m_s2 * max(elapsed_s, 0.0)

    def toward(self, wanted: complex) -> complex:
        return self.setpoint + capped(wanted - self.setpoint, self._step_m_s)

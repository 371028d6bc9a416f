"""The error of every vehicle's estimate: it wanders slowly, as a GNSS-aided EKF's does, and it can jump."""

import math

import numpy as np

from covey_sim.autopilot.status import TICK_S

WANDER_S = 8.0  # how long a position error lasts
SMOOTHING_S = 2.0  # a filter passes a receiver's error on gradually
VELOCITY_PER_POSITION_ERROR = 0.25  # per second, on top of the wander's own rate
# One horizontal RMS is shared between east and north. Height errs as much as both together.
_AXES = np.array([0.5**0.5, 0.5**0.5, 1.0])


class Estimator:
    """`error` [vehicles, 6] is estimate minus truth: position, then velocity."""

    def __init__(self, vehicles: int, position_error_m: float, random: np.random.Generator) -> None:
        self._random, self._scale = random, position_error_m * _AXES
        self._drive, self._velocity_noise = random.normal(size=(2, vehicles, 3))
        self._wander = self._drive.copy()
        self.jumps_enu_m = np.zeros((vehicles, 3))
        self.error = np.zeros((vehicles, 6))
        self.step()

    def step(self) -> None:
        noise = self._random.normal(size=(2, *self._drive.shape))
        self._drive = _decayed(self._drive, noise[0], WANDER_S)
        self._velocity_noise = _decayed(self._velocity_noise, noise[1], SMOOTHING_S)
        # Smoothing takes some of the variance, which the drive makes up.
        rate = (math.sqrt(1 + SMOOTHING_S / WANDER_S) * self._drive - self._wander) / SMOOTHING_S
        self._wander += rate * TICK_S
        self.error[:, :3] = self._scale * self._wander + self.jumps_enu_m
        self.error[:, 3:] = self._scale * (rate + VELOCITY_PER_POSITION_ERROR * self._velocity_noise)


def _decayed(state: np.ndarray, noise: np.ndarray, lasting_s: float) -> np.ndarray:
    """One step of a Gauss-Markov process of unit variance."""
    memory = math.exp(-TICK_S / lasting_s)
    return memory * state + math.sqrt(1 - memory**2) * noise

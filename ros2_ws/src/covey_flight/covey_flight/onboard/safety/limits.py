"""What the filter keeps to, and what it assumes of a vehicle."""

import math
from typing import Any, Self

import numpy as np
from pydantic import Field

from covey.config import Model
from covey.sites.distances import LEAST_ABOVE_M, LEAST_APART_M, SEPARATION_M
from covey.world.layers import HEADROOM_M

FAR_M, FAR_S = 50.0, 12.5  # at the games' top speed, and as a time at any speed
STEADY_WIND_M_S = 4.0  # the usual distances allow for this much
WANDER_S = 0.04  # metres of wander for each further m/s of wind
DELAY_WANDER_M_S = 0.3
MISSION_ACCELERATION_M_S2 = 3.0
FAILSAFE_BRAKING_M_S2 = 3.0  # PX4's MPC_ACC_HOR
HOLD_GAIN_PER_S = 0.9
BRAKING_SHARE = 0.85  # of the acceleration: a planned stop leaves the rest for corrections


class Limits(Model):
    """Every vehicle of a swarm must have the same."""

    separation_m: float = Field(SEPARATION_M, ge=2, description="horizontal, between estimates")
    fence_buffer_m: float = Field(0.0, ge=0, description="kept from the fence, on top of the usual margin")
    max_speed_m_s: float = Field(4.0, gt=0, le=12)
    cruise_m_s: float = Field(3.0, gt=0, description="on detours and on the way home")
    acceleration_m_s2: float | None = Field(None, gt=0, description="of setpoints, unless a bound needs more")
    max_climb_m_s: float = Field(2.5, gt=0)
    max_descent_m_s: float = Field(1.5, gt=0)
    braking_s: float = Field(0.8, gt=0, description="told to stop, a vehicle goes on for its speed × this")
    coast_s: float = Field(1.2, ge=1, description="an autopilot flies the last setpoint for this long")
    failsafe_braking_m_s2: float | None = Field(
        None, gt=0, description="after that; at the games' speeds, braking_s and the margins cover it"
    )
    silence_s: float = Field(1.0, ge=0.5, le=1.2, description="a peer whose beacon is older is silent")
    far_m: float = Field(FAR_M, gt=0, description="a peer that falls silent this far off is out of range")
    wind_m_s: float = Field(0.0, ge=0, description="the stated mean")
    task_top_m: float = Field(10.0, description="the task's greatest height: the layers lie above it")
    layered: bool = Field(False, description="each works in a layer of its own, the lowest at task_top_m")
    sees_fence: bool = Field(False, description="the policy knows the keep-outs, so no detour overrules it")

    @classmethod
    def for_mission(cls, speed_m_s: float, height_m: float, **other_fields: Any) -> Self:
        """Smooth flight at this speed, in layers from this height up."""
        fields = {
            "max_speed_m_s": speed_m_s,
            "cruise_m_s": speed_m_s,
            "acceleration_m_s2": MISSION_ACCELERATION_M_S2,
            "failsafe_braking_m_s2": FAILSAFE_BRAKING_M_S2,
            "far_m": max(FAR_S * speed_m_s, FAR_M),
            "task_top_m": height_m,
            "layered": True,
            "sees_fence": True,
        }
        return cls(**fields | other_fields)

    @property
    def position_error_m(self) -> float:
        """How far each of two vehicles may be from its estimate."""
        return (self.separation_m - LEAST_APART_M) / 2

    @property
    def height_error_m(self) -> float:
        """How far two estimated heights may differ in error: each errs 1.5 times as much as a position."""
        return 3 * self.position_error_m

    @property
    def vertical_m(self) -> float:
        """Between the estimates of two vehicles, one above the other."""
        return LEAST_ABOVE_M + self.height_error_m

    @property
    def overlap_m(self) -> float:
        """Two that are this far inside their separation must keep their heights apart."""
        return 0.5 + 0.4 * self.position_error_m

    def ceiling_buffer_m(self, ceiling_m: float) -> float:
        """What `fence_buffer_m` is to the fence. It never puts the task's own height out of reach."""
        return min(1.5 * self.fence_buffer_m, max(ceiling_m - HEADROOM_M - self.task_top_m, 0.0))

    def accuracy_margin_m(self, accuracy_m: float) -> float:
        """What a vehicle with this RMS error adds to its distances."""
        return max(3 * accuracy_m - self.position_error_m, 0.0)

    def wander_m(self, delay_s: float) -> float:
        """What a vehicle in the air adds to its distances, for gusts and for answering them late."""
        gusts_m = WANDER_S * max(self.wind_m_s - STEADY_WIND_M_S, 0.0)
        return gusts_m + delay_s * (DELAY_WANDER_M_S + WANDER_S * self.wind_m_s)

    def speed_m_s(self, delay_s: float) -> float:
        """The top speed of a vehicle whose commands act this long after the position that they answer."""
        return self.max_speed_m_s / (1 + delay_s)

    def runaway_s(self, speed_m_s: float) -> float:
        """If a setpoint of this speed is the last, the stopping point moves on by this × the speed."""
        return self.coast_s + speed_m_s / (2 * (self.failsafe_braking_m_s2 or math.inf))

    def within_m_s(self, gaps_m: np.ndarray) -> np.ndarray:
        """The speeds that would use up these gaps, were they the last setpoint."""
        if not (braking_m_s2 := self.failsafe_braking_m_s2):
            return gaps_m / self.coast_s
        knee_m_s = braking_m_s2 * self.coast_s
        return np.sqrt(knee_m_s**2 + 2 * braking_m_s2 * np.maximum(gaps_m, 0)) - knee_m_s

    def stopping_m(self, speed_m_s: float) -> float:
        """How far a planned stop from this speed takes."""
        braking_m_s2 = BRAKING_SHARE * (self.acceleration_m_s2 or math.inf)
        return speed_m_s / HOLD_GAIN_PER_S + speed_m_s**2 / (2 * braking_m_s2)

    def approach_m_s(self, left_m: float) -> float:
        """The speed this far from a planned stop: the inverse of `stopping_m`, up to the cruise."""
        if self.acceleration_m_s2 is None:
            return min(HOLD_GAIN_PER_S * left_m, self.cruise_m_s)
        braking_m_s2 = BRAKING_SHARE * self.acceleration_m_s2
        knee_m_s = braking_m_s2 / HOLD_GAIN_PER_S
        return min(math.sqrt(knee_m_s**2 + 2 * braking_m_s2 * left_m) - knee_m_s, self.cruise_m_s)

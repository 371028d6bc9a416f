"""What the filter keeps to, and what it assumes of a vehicle."""

from pydantic import Field

from covey.config import Model
from covey.sites.distances import LEAST_APART_M, SEPARATION_M


class Limits(Model):
    """Every vehicle of a swarm must have the same."""

    separation_m: float = Field(SEPARATION_M, ge=2, description="horizontal, between estimates")
    fence_buffer_m: float = Field(0.0, ge=0, description="kept from the fence, on top of the usual margin")
    max_speed_m_s: float = Field(4.0, gt=0, le=6)
    max_climb_m_s: float = Field(2.5, gt=0)
    max_descent_m_s: float = Field(1.5, gt=0)
    braking_s: float = Field(0.8, gt=0, description="told to stop, a vehicle goes on for its speed × this")
    coast_s: float = Field(1.2, ge=1, description="an autopilot flies the last setpoint for this long")
    silence_s: float = Field(1.0, ge=0.5, le=1.2, description="a peer whose beacon is older is silent")

    @property
    def position_error_m(self) -> float:
        """How far each of two vehicles may be from its estimate."""
        return (self.separation_m - LEAST_APART_M) / 2

"""The rules that all missions share."""

from typing import Self

from pydantic import Field, model_validator

from covey.config import Model
from covey.sites.distances import ENDURANCE_MINUTES, ESTIMATE_ERROR_M
from covey.sites.mission_site import MissionSite
from covey.world.battery import RESERVE

MOST_VEHICLES = 100
Span = tuple[float, float]


class Variation(Model):
    """What training draws at random, each from its span. Scores and flights use the rules as they stand."""

    share: float = Field(0.6, ge=0, le=1, description="of the training episodes")
    least_vehicles: int = Field(1, ge=1, le=MOST_VEHICLES)
    footprint_radius_m: Span = Field((10.0, 60.0), description="a random site grows with it")
    area_share: Span = Field((0.08, 1.0), description="of the rules' own area, in footprints")
    speed_m_s: Span = (5.0, 12.0)
    wind_m_s: Span = (0.0, 8.0)
    lag_s: Span = (0.35, 0.8)
    position_error_m: Span = (0.05, 1.0)
    range_footprints: Span = Field((10.0, 100.0), description="of the radio")
    loss: Span = (0.0, 0.5)
    failures: float = Field(0.2, ge=0, le=1, description="share of those episodes that lose a vehicle")

    @model_validator(mode="after")
    def _spans(self) -> Self:
        for name, span in self:
            floor = 0 if name in ("wind_m_s", "position_error_m", "loss") else 0.01
            if isinstance(span, tuple) and not floor <= span[0] <= span[1]:
                raise ValueError(f"{name} must be [low, high], from {floor:g} up")
        if self.area_share[1] > 1:
            raise ValueError("area_share is at most 1")
        return self


class MissionRules(Model):
    vehicles: int = Field(6, ge=1, le=MOST_VEHICLES)
    footprint_radius_m: float = Field(20.0, ge=5, le=500, description="a vehicle sees the ground this far")
    speed_m_s: float = Field(8.0, ge=1, le=12)
    height_m: float = Field(30.0, ge=5, le=1000, description="of the lowest layer")
    layer_pitch_m: float = Field(5.0, ge=5, le=500, description="each vehicle works in a layer of its own")
    endurance_minutes: float = Field(ENDURANCE_MINUTES, ge=0.5, le=600, description="of a hover")
    step_s: float = Field(2.0, ge=1, le=4, multiple_of=1, description="between a vehicle's decisions")
    wind_m_s: float = Field(0.0, ge=0, le=15)
    lag_s: float = Field(0.5, gt=0, le=2, description="how far the velocity trails its setpoint")
    position_error_m: float = Field(ESTIMATE_ERROR_M, ge=0, le=10, description="horizontal RMS")
    lost_vehicles: int = Field(0, ge=0, le=MOST_VEHICLES, description="this many fail, each at a random time")
    area_ha: float = Field(265.0, ge=1, le=100_000, description="of a random site")
    keep_outs: int = Field(3, ge=0, le=100, description="in a random site")
    site: MissionSite | None = Field(None, description="with none, each episode draws one")
    variation: Variation = Field(default_factory=Variation)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.lost_vehicles > self.vehicles:
            raise ValueError(f"lost_vehicles is {self.lost_vehicles}, and the team has only {self.vehicles}")
        return self

    @property
    def sortie_s(self) -> float:
        return 60 * self.endurance_minutes * (1 - RESERVE)

    @property
    def max_steps(self) -> int:
        return max(round(self.sortie_s / self.step_s), 1)

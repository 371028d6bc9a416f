"""The power drawn by the coverage paper's air taxi: its equations 7 and 8, with Table 1 as printed."""

import math

from pydantic import Field

from covey.config import LARGEST, SMALLEST, Model


class AirTaxi(Model):
    speed_m_s: float = Field(73.762, ge=0, le=LARGEST)
    weight_n: float = Field(17_799.0, ge=SMALLEST, le=LARGEST)
    rotor_radius_m: float = Field(1.45, ge=SMALLEST, le=LARGEST)
    disc_area_m2: float = Field(6.61, ge=SMALLEST, le=LARGEST)
    solidity: float = Field(0.2449, ge=SMALLEST, le=LARGEST)
    rotor_rad_s: float = Field(78.0, ge=SMALLEST, le=LARGEST)
    tip_speed_m_s: float = Field(112.776, ge=SMALLEST, le=LARGEST)
    air_density_kg_m3: float = Field(1.225, ge=SMALLEST, le=LARGEST)
    fuselage_drag_ratio: float = Field(0.01, ge=0, le=LARGEST)
    induced_speed_m_s: float = Field(26.45, ge=SMALLEST, le=LARGEST)
    drag_coefficient: float = Field(0.045, ge=0, le=LARGEST)
    induced_drag_factor: float = Field(0.052, ge=0, le=LARGEST)

    @property
    def _blade_air_kg_m(self) -> float:
        return self.air_density_kg_m3 * self.solidity * self.disc_area_m2

    @property
    def blade_power_w(self) -> float:
        return (
            self.drag_coefficient / 8 * self._blade_air_kg_m * (self.rotor_rad_s * self.rotor_radius_m) ** 3
        )

    @property
    def induced_power_w(self) -> float:
        momentum = math.sqrt(2 * self.air_density_kg_m3 * self.disc_area_m2)
        return (1 + self.induced_drag_factor) * self.weight_n**1.5 / momentum

    def power_w(self, speed_m_s: float) -> float:
        """Equation 8, which at rest is equation 7."""
        ratio = speed_m_s**2 / (2 * self.induced_speed_m_s**2)
        blade = self.blade_power_w * (1 + 3 * speed_m_s**2 / self.tip_speed_m_s**2)
        induced = self.induced_power_w * math.sqrt(math.hypot(1, ratio) - ratio)
        return blade + induced + self.fuselage_drag_ratio * self._blade_air_kg_m * speed_m_s**3 / 2

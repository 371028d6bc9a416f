"""One episode's conditions: the rules' own, or in training a random draw."""

import math
from typing import NamedTuple

import numpy as np

from covey.tasks.mission.rules import MissionRules, Span


class Conditions(NamedTuple):
    vehicles: int
    footprint_radius_m: float
    speed_m_s: float
    area_m2: float
    wind: complex
    lag_s: float
    position_error_m: float
    lost_vehicles: int
    range_m: float = math.inf  # this and the loss come on top of the run's own radio
    loss: float = 0.0
    varied: bool = False


def conditions_of(rules: MissionRules, rng: np.random.Generator, training: bool) -> Conditions:
    variation, downwind = rules.variation, np.exp(2j * np.pi * rng.random())
    own = Conditions(
        vehicles=rules.vehicles,
        footprint_radius_m=rules.footprint_radius_m,
        speed_m_s=rules.speed_m_s,
        area_m2=1e4 * rules.area_ha,
        wind=rules.wind_m_s * downwind,
        lag_s=rules.lag_s,
        position_error_m=rules.position_error_m,
        lost_vehicles=rules.lost_vehicles,
    )
    if not training or rng.random() >= variation.share:
        return own

    def by_ratio(span: Span) -> float:
        return math.exp(rng.uniform(*np.log(span)))

    radius_m = rules.footprint_radius_m if rules.site else by_ratio(variation.footprint_radius_m)
    return Conditions(
        vehicles=int(rng.integers(min(variation.least_vehicles, rules.vehicles), rules.vehicles + 1)),
        footprint_radius_m=radius_m,
        speed_m_s=rng.uniform(*variation.speed_m_s),
        area_m2=own.area_m2 * by_ratio(variation.area_share) * (radius_m / rules.footprint_radius_m) ** 2,
        wind=rng.uniform(*variation.wind_m_s) * downwind,
        lag_s=rng.uniform(*variation.lag_s),
        position_error_m=rng.uniform(*variation.position_error_m),
        lost_vehicles=max(rules.lost_vehicles, int(rng.random() < variation.failures)),
        range_m=radius_m * by_ratio(variation.range_footprints),
        loss=rng.uniform(*variation.loss),
        varied=True,
    )

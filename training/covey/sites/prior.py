"""Reads a site's prior: Gaussians and areas, each with a weight."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import shapely

from covey.sites.areas import LeftOut
from covey.sites.geometry import Fence, Origin, Spot
from covey.sites.measures import sigma_m
from covey.sites.points import nearby
from covey.sites.regions import Region, is_region, named, over_free_area, read_region
from covey.sites.survey import MAX_RADIUS_M, Feature, Survey, listed, quoted
from covey.sites.weights import weighed

TAIL_SIGMAS = 4  # under 0.004% of a Gaussian lies past a line this far from its middle


@dataclass(frozen=True)
class Gaussian:
    feature: Feature
    spot: Spot
    sigma_m: float
    weight: float

    @property
    def name(self) -> str:
        return self.feature.name


@dataclass(frozen=True)
class Prior:
    clusters: tuple[Gaussian, ...]
    areas: tuple[Region, ...]

    @property
    def parts(self) -> tuple[Gaussian | Region, ...]:
        return (*self.clusters, *self.areas)


def read_prior(
    survey: Survey, features: Sequence[Feature], origin: Origin, fence: Fence
) -> tuple[Prior, list[LeftOut]]:
    """`features` are points and outlines. A point may lie outside the fence, since its tails count."""
    weights, weightless = weighed(survey, named(features))
    clusters, areas = [], []
    for feature, weight in weights.items():
        sigma, name = sigma_m(survey, feature), quoted(feature.name)
        if is_region(survey, feature):
            if sigma is not None:
                kind = "an area" if feature.is_outline else "a circle, by its radius,"
                raise survey.refusal(f"{name} is {kind} and has a sigma too: only a plain point takes one")
            areas.append(replace(read_region(survey, feature, origin, fence), weight=weight))
        elif sigma is None:
            raise survey.refusal(f"{name} has no sigma_m: give it one, or a radius_m to make it a circle")
        elif not 0 < sigma <= MAX_RADIUS_M:
            raise survey.refusal(
                f"the sigma of {name} is {sigma:g} m: it must be over 0, and at most {MAX_RADIUS_M:,.0f} m"
            )
        else:
            ((east_m, north_m),) = nearby(survey, feature.name, feature.rings[0], origin, fence).tolist()
            clusters.append(Gaussian(feature, (east_m, north_m), sigma, weight))
    areas, outside = over_free_area(_parts_sharing_weight(areas), fence)
    if not (clusters or areas):
        raise survey.refusal(
            f"none of it lies inside the fence ({quoted(outside[0].name)}: {outside[0].reason})"
        )
    if far := [
        each.name
        for each in clusters
        if not shapely.dwithin(fence.free, shapely.Point(each.spot), TAIL_SIGMAS * each.sigma_m)
    ]:
        survey.note(f"over {TAIL_SIGMAS} sigmas from any ground that can be searched: {listed(far)}")
    return Prior(tuple(clusters), tuple(areas)), weightless + outside


def _parts_sharing_weight(areas: list[Region]) -> list[Region]:
    """A shape in several parts has one weight, which is spread evenly over them all."""
    whole_m2: dict[object, float] = defaultdict(float)
    for area in areas:
        whole_m2[area.feature.whole] += area.shape.area
    return [
        replace(area, weight=area.weight * (area.shape.area / (whole_m2[area.feature.whole] or 1)))
        for area in areas
    ]

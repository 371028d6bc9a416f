"""A site as a mission's rule holds it, so that a run or a flight needs none of its files."""

from typing import Any, Self

import shapely
from pydantic import Field, FieldSerializationInfo, field_serializer

from covey.config import LARGEST, Model
from covey.errors import InputError
from covey.sites.geometry import Fence, Origin, Spot

Ring = tuple[Spot, ...]


class Cluster(Model):
    """One Gaussian of a prior."""

    spot: Spot
    sigma_m: float = Field(gt=0, le=LARGEST)
    weight: float = Field(1.0, gt=0, le=LARGEST)


class Patch(Model):
    """An area. In a prior, its weight is spread evenly over it."""

    rings: tuple[Ring, ...] = Field(min_length=1, description="the outline, then its holes")
    weight: float = Field(1.0, gt=0, le=LARGEST)

    @property
    def polygon(self) -> Any:
        return shapely.make_valid(shapely.Polygon(self.rings[0], self.rings[1:]), method="structure")


class Target(Model):
    spot: Spot
    weight: float = Field(1.0, gt=0, le=LARGEST)
    name: str = ""


class MissionSite(Model):
    """Places are metres east and north of `origin`."""

    name: str = ""
    origin: Origin = Field(default_factory=Origin)
    fence: Fence
    pads: tuple[Spot, ...] = Field((), description="with none, they are laid out by the base or in a corner")
    base: Spot | None = Field(None, description="where the ground's radio stands; else the pads' middle")
    clusters: tuple[Cluster, ...] = ()
    likely_areas: tuple[Patch, ...] = ()
    unsearched: tuple[Patch, ...] | None = Field(None, description="what an earlier sortie left")
    targets: tuple[Target, ...] = ()

    @field_serializer("fence")
    def _without_nulls(self, fence: Fence, info: FieldSerializationInfo) -> dict[str, Any]:
        """A run's config holds the site, and TOML has no null for a keep-out that is no circle."""
        return fence.model_dump(mode=info.mode, exclude_none=True)

    def with_pads(self, pads: tuple[Spot, ...], vehicles: int) -> Self:
        if len(pads) < vehicles:
            raise InputError(f"the site has pads for {len(pads)} of the {vehicles} vehicles")
        return self.model_copy(update={"pads": pads[:vehicles]})

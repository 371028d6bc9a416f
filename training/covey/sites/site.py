"""A site, from a fence file or from a TOML file that names one. All of it is checked before use."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.sites.areas import Areas, LeftOut
from covey.sites.distances import FENCE_MARGIN_M
from covey.sites.fencing import check_keep_out_file, origin_of, zones_of
from covey.sites.formats import read_survey
from covey.sites.geometry import Fence, Origin, Zone
from covey.sites.point_lists import chosen_points
from covey.sites.points import Points, read_base, read_pads, read_points
from covey.sites.prior import Prior, read_prior
from covey.sites.regions import Region, named, set_aside
from covey.sites.roles import Role
from covey.sites.survey import Feature, Survey, quoted, short_name
from covey.sites.unmarked import check_declared
from covey.sites.unsearched import read_unsearched
from covey.sites.weights import weighed

POINT_LISTS = ("targets", "ground_nodes", "passengers", "points")
MIN_HEIGHT_BAND_M = 2.0


class SiteFile(Model):
    """The keys of a site's TOML file. Files are named relative to it."""

    version: Literal[1] = 1
    name: str | None = None
    fence: str
    keep_out: str | None = Field(None, description="a second file, whose areas are all keep-outs")
    roles: dict[str, Role] = Field(default_factory=dict, description="by name, over what the files say")
    crs: str | None = Field(None, description="of the files that declare none, such as EPSG:32654")
    min_height_m: float = Field(1.0, ge=0)
    max_height_m: float = Field(120.0, gt=0, le=5000)
    height_m: float | None = Field(None, gt=0, description="the lowest at which the task flies")
    ground_alt_m: float | None = Field(None, ge=-500, le=9000, description="above sea level")
    metres_per_unit: float | None = Field(None, gt=0, le=100_000, description="instead of a fitted scale")
    pads: str | None = None
    targets: str | None = None
    ground_nodes: str | None = None
    passengers: str | None = None
    points: str | None = Field(None, description="for any task that has no list of its own here")
    prior: str | None = Field(None, description="where a search is likeliest to succeed")
    base: str | None = Field(None, description="one point, where the ground's radio stands")
    unsearched: str | None = Field(None, description="the areas that an earlier sortie left")


@dataclass(frozen=True)
class Site:
    path: Path
    settings: SiteFile
    origin: Origin
    fence: Fence
    keep_in_parts: tuple[Zone, ...]  # as they were drawn, before they were joined
    pads: Points | None
    lists: dict[str, Points]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    target_weights: tuple[float, ...]
    prior: Prior | None
    base: Points | None
    unsearched: tuple[Region, ...] | None  # empty when nothing is left to search

    @property
    def name(self) -> str:
        return short_name(self.settings.name or self.path.stem)


def load_site(path: str | Path) -> Site:
    path = Path(path)
    settings = SiteFile.from_toml(path) if path.suffix.lower() == ".toml" else SiteFile(fence=path.name)
    if settings.max_height_m < settings.min_height_m + MIN_HEIGHT_BAND_M:
        raise InputError(f"{path}: max_height_m must be {MIN_HEIGHT_BAND_M:g} m or more above min_height_m")
    surveys: dict[Path, Survey] = {}

    def surveyed(name: str) -> Survey:
        if (file := path.parent / name) not in surveys:
            surveys[file] = read_survey(file, settings.crs)
        return surveys[file]

    survey, areas = surveyed(settings.fence), Areas(settings.roles)
    areas.add_fence_file(survey)
    zones_file = None if settings.keep_out is None else surveyed(settings.keep_out)
    if zones_file:
        areas.add_keep_out_file(zones_file)
    _check_role_names(path, areas)
    origin = origin_of(survey, areas, settings.ground_alt_m)
    check_declared(survey, areas, origin)
    zones = zones_of(survey, areas, origin)
    if zones_file:
        check_keep_out_file(zones_file, areas, origin)
    fence = Fence(
        keep_in=zones.keep_in,
        keep_out=tuple(zones.keep_out),
        min_height_m=settings.min_height_m,
        max_height_m=settings.max_height_m,
    )
    if fence.room.is_empty:
        raise survey.refusal(f"no place in it is {FENCE_MARGIN_M:g} m clear of the fence and its keep-outs")

    files = {
        key: surveyed(name)
        for key in (*POINT_LISTS, "pads", "base", "prior")
        if (name := getattr(settings, key)) is not None
    }
    chosen = chosen_points(files, areas.decided)
    taken = {each for features in chosen.values() for each in features}
    left_out = [each for each in areas.left_out + zones.left_out if each.feature not in taken]
    for file in dict.fromkeys(files[key].path for key in ("base", "prior") if key in files):
        unused = [each for each in surveys[file].features if each not in taken and each not in areas.decided]
        left_out += map(set_aside, named(unused))

    weights: dict[Feature, float] = {}
    if "targets" in files:
        weights, weightless = weighed(files["targets"], chosen["targets"])
        chosen["targets"] = tuple(weights)
        left_out += weightless
    lists = {key: read_points(files[key], chosen[key], origin, fence) for key in files if key in POINT_LISTS}
    pads = read_pads(files["pads"], chosen["pads"], origin, fence) if "pads" in files else None
    base = read_base(files["base"], chosen["base"], origin, fence) if "base" in files else None
    prior = unsearched = None
    if "prior" in files:
        prior, dropped = read_prior(files["prior"], chosen["prior"], origin, fence)
        left_out += dropped
    if settings.unsearched is not None:
        ground = surveyed(settings.unsearched)
        if any(ground is each for each in (survey, zones_file, *files.values())):
            raise ground.refusal("all its areas would count as unsearched: give unsearched a file of its own")
        unsearched, dropped = read_unsearched(ground, origin, fence)
        left_out += dropped
    return Site(
        path=path,
        settings=settings,
        origin=origin,
        fence=fence,
        keep_in_parts=tuple(zones.parts),
        pads=pads,
        lists=lists,
        left_out=tuple(left_out),
        notes=tuple(note for each in surveys.values() for note in each.notes),
        target_weights=tuple(weights.values()),
        prior=prior,
        base=base,
        unsearched=unsearched,
    )


def _check_role_names(path: Path, areas: Areas) -> None:
    """A misspelt keep-out would otherwise be no keep-out."""
    for name in areas.roles:
        if name not in areas.names and name not in areas.corner_names:
            close = difflib.get_close_matches(name[:200], areas.names, n=1)
            hint = f" (did you mean {quoted(close[0])}?)" if close else ""
            raise InputError(f"{path}: roles names {quoted(name)}, which is in no fence file{hint}")

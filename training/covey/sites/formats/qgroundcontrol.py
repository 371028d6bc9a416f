"""QGroundControl plans: the fence, survey areas, waypoints and rally points. Latitude comes first."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from covey.config import Model
from covey.sites.formats.mission_items import RALLY_POINT, RELATIVE_FRAME, add_item
from covey.sites.survey import Feature, Survey

Position = Annotated[list[float], Field(min_length=2, max_length=4)]


class _Foreign(Model):
    """Part of another tool's file, which may hold more than is read."""

    model_config = ConfigDict(extra="ignore")


class _Polygon(_Foreign):
    inclusion: bool
    polygon: list[Position]


class _Disc(_Foreign):
    center: Position
    radius: float


class _Circle(_Foreign):
    inclusion: bool
    circle: _Disc


class _Fence(_Foreign):
    polygons: list[_Polygon] = Field(default_factory=list)
    circles: list[_Circle] = Field(default_factory=list)


class _Item(_Foreign):
    command: int = 0
    frame: int = RELATIVE_FRAME
    params: list[float | None] = Field(default_factory=list)
    coordinate: list[float | None] = Field(default_factory=list)  # older plans keep the last three here
    pattern: str | None = Field(None, alias="complexItemType")
    polygon: list[Position] = Field(default_factory=list)


class _Mission(_Foreign):
    home: list[float | None] = Field(default_factory=list, alias="plannedHomePosition")
    items: list[_Item] = Field(default_factory=list)


class _Rally(_Foreign):
    points: list[Position] = Field(default_factory=list)


def read_plan(survey: Survey, plan: dict[str, Any]) -> None:
    if plan["fileType"] != "Plan":
        raise survey.refusal(f"its fileType is {plan['fileType']!r:.40}, not 'Plan'")
    if plan.get("version") != 1:
        raise survey.refusal(f"it is a plan of version {plan.get('version')!r:.40}, and only 1 is known")
    survey.is_plan = True
    _read_fence(survey, plan.get("geoFence") or {"version": 2})
    _read_mission(survey, _Mission.parse(plan.get("mission") or {}, f"{survey.path}: mission."))
    rally = _Rally.parse(plan.get("rallyPoints") or {}, f"{survey.path}: rallyPoints.")
    for number, (lat_deg, lon_deg, *_) in enumerate(rally.points, 1):
        add_item(survey, number, RALLY_POINT, RELATIVE_FRAME, [lat_deg, lon_deg, 0.0])


def _read_fence(survey: Survey, section: Any) -> None:
    fence = _Fence.parse(section, f"{survey.path}: geoFence.")
    if section.get("version") != 2:
        raise survey.refusal(
            f"its geoFence is of version {section.get('version')!r:.40}, not 2:"
            " save it again in QGroundControl"
        )
    survey.overlap_only = bool(fence.polygons or fence.circles)  # as PX4 reads it
    for number, shape in enumerate(fence.polygons, 1):
        labels = Feature({"inclusion": shape.inclusion}, name=f"polygon {number}")
        survey.add(labels, "polygon", [[corner[:2] for corner in shape.polygon]])
    for number, disc in enumerate(fence.circles, 1):
        attributes = {"inclusion": disc.inclusion, "radius_m": disc.circle.radius}
        survey.add(Feature(attributes, name=f"circle {number}"), "point", [disc.circle.center[:2]])


def _read_mission(survey: Survey, mission: _Mission) -> None:
    match mission.home:
        case [float(lat_deg), float(lon_deg), alt_m]:
            survey.home = lat_deg, lon_deg, alt_m or 0.0
    unused = "a survey area, in a plan that has a fence" if survey.features else ""
    for number, item in enumerate(mission.items, 1):
        if item.pattern == "survey":
            labels = Feature(name=f"survey {number}", unused=unused)
            survey.add(labels, "polygon", [[corner[:2] for corner in item.polygon]])
            if not unused:
                survey.note("it has no geofence, so its survey area stands for one")
        elif item.pattern:
            survey.add(Feature(name=f"{item.pattern} {number}", unused="a flight pattern that is no survey"))
        elif len(position := item.coordinate or item.params[4:]) == 3:
            add_item(survey, number, item.command, item.frame, position)

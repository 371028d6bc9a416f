"""The MAVLink mission items that ground stations save, as points of a survey."""

from covey.sites.survey import RALLY_POINTS, WAYPOINTS, Feature, Survey

WAYPOINT, _SPLINE_WAYPOINT, RALLY_POINT = 16, 82, 5100
_ABOVE_SEA = (0, 5)  # MAV_FRAME_GLOBAL
_ABOVE_GROUND = (3, 6, 10, 11)  # above home, and above the terrain: Covey's ground is flat
RELATIVE_FRAME = 3


def add_item(survey: Survey, number: int, command: int, frame: int, position: list[float | None]) -> None:
    """A waypoint or a rally point is a point. Any other item that has a place is named as left out."""
    lat_deg, lon_deg, alt_m = position
    if (
        frame not in _ABOVE_SEA + _ABOVE_GROUND
        or lat_deg is None
        or lon_deg is None
        or lat_deg == lon_deg == 0
    ):
        return  # an order with no place, such as a change of speed
    if command not in (WAYPOINT, _SPLINE_WAYPOINT, RALLY_POINT):
        survey.add(Feature(name=f"item {number}", unused="a mission item that is no waypoint"))
        return
    if frame in _ABOVE_GROUND:
        attributes = {"height_agl_m": alt_m}
    elif survey.home and alt_m is not None:
        attributes = {"height_agl_m": alt_m - survey.home[2]}
    else:
        attributes = {"elevation": alt_m}
    kind, folder = ("rally point", RALLY_POINTS) if command == RALLY_POINT else ("waypoint", WAYPOINTS)
    labels = Feature(attributes, (folder,), name=f"{kind} {number}", unused=f"a {kind} that no list takes")
    survey.add(labels, "point", [[lat_deg, lon_deg]])

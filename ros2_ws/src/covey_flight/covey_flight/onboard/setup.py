"""Exchanges with the autopilot that take several ticks. Each is a generator that yields once a tick."""

import math
from collections.abc import Callable, Generator, Mapping

from pymavlink.dialects.v20 import common as mavlink

from covey.sites.geometry import Fence, Origin
from covey_flight.onboard.link import Link

Steps = Generator[None, None, bool]
"""Its result says whether the exchange succeeded."""

# With PX4's defaults, vehicles that lose their setpoints all climb to 30 m and fly home through each other.
LAND_IN_PLACE = {"COM_OBL_RC_ACT": 4, "COM_LOW_BAT_ACT": 2}
LAND_AT_THE_FENCE = {"GF_ACTION": 5}
LAND_SPEED = "MPC_LAND_SPEED"
MAX_FENCE_ITEMS = 60  # PX4 stores 64
RETRY_S = 1.5  # longer than the slowest round trip that Covey flies on


class Refused(Exception):
    """The vehicle stays on the ground. The arguments are the kind of fault and its text."""


def until(
    link: Link, done: Callable[[], object], timeout_s: float, ask: Callable[[], None] | None = None
) -> Steps:
    """Wait for telemetry to show something, and `ask` for it again every second."""
    deadline_s, ask_at_s = link.now_s + timeout_s, link.now_s
    while not done():
        if link.now_s >= deadline_s:
            return False
        if ask and link.now_s >= ask_at_s:
            ask_at_s = link.now_s + 1
            ask()
        yield
    return True


def read_parameters(link: Link, names: list[str]) -> Steps:
    """It succeeds once the autopilot has given each, or said that it has none of that name."""

    def unanswered() -> list[str]:
        return [name for name in names if name not in link.parameters and name not in link.unknown_parameters]

    def ask() -> None:
        for name in unanswered():
            link.ask_parameter(name)

    return until(link, lambda: not unanswered(), 10, ask)


def set_parameters(link: Link, values: Mapping[str, float]) -> Steps:
    def wrong() -> list[str]:
        stored = link.parameters
        return [name for name in values if not abs(stored.get(name, math.nan) - values[name]) < 1e-3]

    def ask() -> None:
        for name in wrong():
            link.set_parameter(name, values[name])

    # An earlier change may still be on its way, so what was heard before proves nothing.
    for name in values:
        link.parameters.pop(name, None)
    return until(link, lambda: not wrong(), 5, ask)


def fence_items(fence: Fence, origin: Origin) -> list[tuple[int, float, float, float]]:
    """The fence as MAVLink lists it: command, vertex count or radius, latitude and longitude."""
    fence = fence.coarse(MAX_FENCE_ITEMS)
    items = []
    for zone in (fence.keep_in, *fence.keep_out):
        side = "INCLUSION" if zone is fence.keep_in else "EXCLUSION"
        if zone.circle:
            shape, size, points = "CIRCLE", zone.circle[2], [zone.circle[:2]]
        else:
            shape, size, points = "POLYGON_VERTEX", len(zone.vertices), list(zone.vertices)
        command = getattr(mavlink, f"MAV_CMD_NAV_FENCE_{shape}_{side}")
        items += [(command, size, *origin.to_lat_lon(*point)) for point in points]
    return items


def upload_fence(link: Link, items: list[tuple[int, float, float, float]]) -> Steps:
    fence = mavlink.MAV_MISSION_TYPE_FENCE
    for _ in range(3):
        link.latest.pop("MISSION_ACK", None)
        link.mav.mission_count_send(link.system, 1, len(items), fence)
        while (
            yield from until(link, lambda: link.latest.keys() & {"MISSION_ACK", "MISSION_REQUEST_INT"}, 3)
        ):
            request = link.latest.pop("MISSION_REQUEST_INT", None)
            if "MISSION_ACK" in link.latest:
                if link.latest["MISSION_ACK"].type == mavlink.MAV_MISSION_ACCEPTED:
                    return True
                break
            command, size, lat_deg, lon_deg = items[request.seq]
            link.mav.mission_item_int_send(
                *(link.system, 1, request.seq, mavlink.MAV_FRAME_GLOBAL, command, 0, 0, size, 0, 0, 0),
                *(round(lat_deg * 1e7), round(lon_deg * 1e7), 0, fence),
            )
    return False

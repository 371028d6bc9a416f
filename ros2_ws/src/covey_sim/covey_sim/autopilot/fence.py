"""The geofence, and the mission protocol that uploads it. There are no missions and no rally points."""

import math
from collections.abc import Callable
from typing import Any

import pymap3d
import shapely
from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot.status import Status
from covey_sim.worlds.world import Origin

_POLYGONS = (
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION,
    mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION,
)
_CIRCLES = (mavlink.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION, mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION)
_RETRY_S, _GIVE_UP_S = 0.25, 5.0


class Geofence:
    def __init__(self, status: Status, origin: Origin, send: Callable[[Any], None]) -> None:
        self._status, self._origin, self._send = status, origin, send
        self._items: list[Any] = []
        self._areas: list[tuple[shapely.Geometry, bool]] = []  # and whether to stay inside
        self._upload: list[Any] = []
        self._expected = 0
        self._client = (0, 0)
        self._asked_at_s = self._heard_at_s = 0.0

    def update(self) -> None:
        status = self._status
        if self._expected and status.since(self._heard_at_s) > _GIVE_UP_S:
            self._finish(mavlink.MAV_MISSION_OPERATION_CANCELLED)
        elif self._expected and status.since(self._asked_at_s) > _RETRY_S:
            self._ask()
        (east, north, up), home, parameters = status.position_enu_m, status.home_enu_m, status.parameters
        status.outside_fence = (
            0 < parameters["GF_MAX_VER_DIST"] < up - home[2]
            or 0 < parameters["GF_MAX_HOR_DIST"] < math.hypot(east - home[0], north - home[1])
            or any(shapely.intersects_xy(area, east, north) != inside for area, inside in self._areas)
        )

    def handle(self, message: Any) -> None:
        self._client = (message.get_srcSystem(), message.get_srcComponent())
        kind, store = message.get_type(), message.mission_type
        items = self._items if store == mavlink.MAV_MISSION_TYPE_FENCE else []
        if kind == "MISSION_REQUEST_LIST":
            self._send(mavlink.MAVLink_mission_count_message(*self._client, len(items), store))
        elif kind == "MISSION_REQUEST_INT" and message.seq < len(items):
            item = items[message.seq]
            item.target_system, item.target_component = self._client
            self._send(item)
        elif kind == "MISSION_CLEAR_ALL" or (kind == "MISSION_COUNT" and not message.count):
            if store in (mavlink.MAV_MISSION_TYPE_FENCE, mavlink.MAV_MISSION_TYPE_ALL):
                self._items, self._areas = [], []
            self._finish(mavlink.MAV_MISSION_ACCEPTED, store)
        elif store != mavlink.MAV_MISSION_TYPE_FENCE:
            self._finish(mavlink.MAV_MISSION_UNSUPPORTED, store)
        elif kind == "MISSION_COUNT":
            self._upload, self._expected, self._heard_at_s = [], message.count, self._status.time_s
            self._ask()
        elif kind == "MISSION_ITEM_INT" and self._expected and message.seq == len(self._upload):
            self._upload.append(message)
            self._heard_at_s = self._status.time_s
            if len(self._upload) < self._expected:
                self._ask()
            else:
                self._finish(self._adopt(self._upload))

    def _ask(self) -> None:
        self._asked_at_s = self._status.time_s
        self._send(
            mavlink.MAVLink_mission_request_int_message(
                *self._client, len(self._upload), mavlink.MAV_MISSION_TYPE_FENCE
            )
        )

    def _finish(self, result: int, store: int = mavlink.MAV_MISSION_TYPE_FENCE) -> None:
        self._expected = 0
        self._send(mavlink.MAVLink_mission_ack_message(*self._client, result, store))

    def _adopt(self, items: list[Any]) -> int:
        """Replace the fence, unless an item is wrong. Returns the MAV_MISSION_RESULT."""
        points = [
            pymap3d.geodetic2enu(i.x / 1e7, i.y / 1e7, self._origin[2], *self._origin)[:2] for i in items
        ]
        areas = []
        index = 0
        while index < len(items):
            command, size, used = items[index].command, items[index].param1, 1
            if command in _POLYGONS and 3 <= size <= len(items) - index:
                used = int(size)
                areas.append((shapely.Polygon(points[index : index + used]), command == _POLYGONS[0]))
            elif command in _CIRCLES and 0 < size < math.inf:
                areas.append((shapely.Point(points[index]).buffer(size), command == _CIRCLES[0]))
            elif command in _POLYGONS + _CIRCLES:
                return mavlink.MAV_MISSION_ERROR
            elif command != mavlink.MAV_CMD_NAV_FENCE_RETURN_POINT:
                return mavlink.MAV_MISSION_UNSUPPORTED
            index += used
        shapely.prepare([area for area, _ in areas])
        self._items, self._areas = items, areas
        return mavlink.MAV_MISSION_ACCEPTED

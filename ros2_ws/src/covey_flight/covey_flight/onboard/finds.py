"""What a vehicle's detector has found. The vehicle keeps each find, and repeats it until the base has it."""

import math
from collections import deque
from itertools import islice
from typing import Self

from pydantic import Field, model_validator

from covey.config import LARGEST, Model
from covey.sites.geometry import Origin

MAX_LABEL = 200
MAX_KEPT = 10_000
REPEAT_EVERY_S, REPEATED_AT_ONCE = 1.0, 10


class Detection(Model):
    """What a detector publishes. Without a place, the thing lies under the vehicle."""

    label: str = Field("", max_length=MAX_LABEL)
    east_m: float | None = Field(None, ge=-LARGEST, le=LARGEST)
    north_m: float | None = Field(None, ge=-LARGEST, le=LARGEST)
    lat_deg: float | None = Field(None, ge=-90, le=90)
    lon_deg: float | None = Field(None, ge=-180, le=180)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        given = {name for name, value in self if value is not None} - {"label"}
        if given not in (set(), {"east_m", "north_m"}, {"lat_deg", "lon_deg"}):
            raise ValueError("give east_m and north_m, or lat_deg and lon_deg, or no place")
        return self

    def place_enu_m(self, origin: Origin, vehicle_enu_m: tuple[float, ...]) -> tuple[float, float]:
        if self.east_m is not None and self.north_m is not None:
            return self.east_m, self.north_m
        if self.lat_deg is not None and self.lon_deg is not None:
            east_m, north_m = origin.to_enu(self.lat_deg, self.lon_deg)
            return float(east_m), float(north_m)
        return vehicle_enu_m[0], vehicle_enu_m[1]


class Find(Model):
    vehicle: int = Field(ge=0)
    number: int = Field(ge=0, description="each vehicle counts its own")
    found_s: float
    east_m: float
    north_m: float
    label: str = Field(max_length=MAX_LABEL)


class Finds:
    def __init__(self, me: int) -> None:
        self._me, self._count, self._sent_s = me, 0, -math.inf
        self.kept: deque[Find] = deque()

    def add(self, now_s: float, east_m: float, north_m: float, label: str) -> bool:
        """False if it has no place, or there is no room for it."""
        if len(self.kept) >= MAX_KEPT or not math.isfinite(now_s + east_m + north_m):
            return False
        place = {"east_m": east_m, "north_m": north_m}
        self.kept.append(Find(vehicle=self._me, number=self._count, found_s=now_s, label=label, **place))
        self._count += 1
        return True

    def delivered(self, count: float) -> None:
        while self.kept and self.kept[0].number < count:
            self.kept.popleft()

    def due(self, now_s: float) -> list[Find]:
        """The oldest that the base lacks, once a second."""
        if not self.kept or now_s - self._sent_s < REPEAT_EVERY_S - 1e-6:
            return []
        self._sent_s = now_s
        return list(islice(self.kept, REPEATED_AT_ONCE))

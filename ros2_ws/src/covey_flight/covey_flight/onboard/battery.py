"""How long a vehicle can fly before its battery is down to the reserve."""

import math
from collections import deque

from covey.world import battery
from covey.world.battery import RESERVE as RESERVE
from covey.world.battery import RESOLUTION, usable_s
from covey_flight.plan import FlightPlan

WATCHED_FOR_S, WATCHED_AT_LEAST_S = 90.0, 40.0
SUDDEN = 0.05  # a change this large at once says nothing of the rate


def drain_per_s(plan: FlightPlan) -> float:
    """The share of a full battery that a second's flight in the stated wind is expected to take."""
    return battery.drain_per_s(plan.endurance_s, plan.limits.wind_m_s)


class Battery:
    """It goes by the autopilot's figure and how fast that falls, or by the clock if there is none."""

    def __init__(self, plan: FlightPlan) -> None:
        self._drain = self._expected = drain_per_s(plan)
        self._readings: deque[tuple[float, float]] = deque()
        self._updated_s = math.nan
        self.share = 1.0

    @property
    def usable_s(self) -> float:
        return usable_s(self.share, self._drain)

    def lasts_s(self, down_to: float) -> float:
        return (self.share - down_to) / self._drain

    def update(self, now_s: float, reported: float, flying: bool, real: bool) -> None:
        """Only a `real` battery's rate is believed: PX4's simulator loses half of its own in 30 s."""
        if flying and now_s > self._updated_s:
            self.share -= self._drain * (now_s - self._updated_s)
        self._updated_s = now_s
        if math.isnan(reported):
            return
        self.share = min(max(self.share, reported - RESOLUTION / 2), reported + RESOLUTION / 2, 1.0)
        readings = self._readings
        if not (flying and real) or (readings and abs(reported - readings[-1][1]) > SUDDEN):
            readings.clear()
        readings.append((now_s, reported))
        while now_s - readings[0][0] > WATCHED_FOR_S:
            readings.popleft()
        then_s, then = readings[0]
        if now_s - then_s >= WATCHED_AT_LEAST_S:
            self._drain = max(self._expected, (then - reported - RESOLUTION) / (now_s - then_s))

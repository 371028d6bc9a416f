"""The telemetry that a flight needs: asking for it, making room for it, and putting the link back."""

import math
from collections.abc import Generator, Mapping
from typing import NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard import intervals
from covey_flight.onboard.intervals import DEFAULT, OFF
from covey_flight.onboard.link import Link
from covey_flight.onboard.setup import until


class Rates(NamedTuple):
    full_hz: float
    thin_hz: float  # together these fit PX4's default for a telemetry radio, 1,200 B/s
    least_hz: float


NEEDED = {
    "LOCAL_POSITION_NED": Rates(30, 10, 5),
    "GLOBAL_POSITION_INT": Rates(2, 2, 1),
    "ESTIMATOR_STATUS": Rates(5, 2, 1),
    "SYS_STATUS": Rates(2, 1, 0.5),
    "EXTENDED_SYS_STATE": Rates(5, 2, 0.5),
    "GPS_RAW_INT": Rates(2, 2, 0),  # a vehicle may have no receiver
    "ATTITUDE": Rates(5, 1, 0),
    "ODOMETRY": Rates(2, 0, 0),
}
# PX4 slows all of a full link's streams by one factor. A link has room if the position comes quickly, or
# if it comes at some 10 Hz while the estimator's status has not been slowed.
_QUICK_HZ, _ENOUGH_HZ, _UNSLOWED_HZ = 20, 8, 3.5
# While a text waits for a ground station, PX4 sets 1,320 B/s aside for STATUSTEXT at its default rate.
_KEPT_HZ = {"GPS2_RAW": 1, "STATUSTEXT": 2}
_KEPT_FOR_A_STATION_HZ = {"VFR_HUD": 1, "BATTERY_STATUS": 0.5, "HOME_POSITION": 0.2, "ADSB_VEHICLE": 1}
# PX4 sends some 420 messages a second. On a simulated link nobody else wants them.
_BULK = (
    *("ALTITUDE", "ATTITUDE_QUATERNION", "ATTITUDE_TARGET", "HIGHRES_IMU", "TIMESYNC"),
    *("POSITION_TARGET_GLOBAL_INT", "POSITION_TARGET_LOCAL_NED", "SERVO_OUTPUT_RAW", "VFR_HUD"),
)
# These take a share of PX4's budget, but may not be heard before take-off, or within a few seconds.
_SELDOM_HEARD = (
    *("BATTERY_STATUS", "DISTANCE_SENSOR", "GPS2_RAW", "GPS_GLOBAL_ORIGIN", "GPS_STATUS", "HOME_POSITION"),
    *("MOUNT_ORIENTATION", "NAV_CONTROLLER_OUTPUT", "OBSTACLE_DISTANCE", "OPTICAL_FLOW_RAD", "RC_CHANNELS"),
    *("SCALED_PRESSURE", "SYSTEM_TIME", "VIBRATION", "WIND_COV", "ADSB_VEHICLE", "STATUSTEXT", "RAW_RPM"),
    *("GIMBAL_DEVICE_ATTITUDE_STATUS", "GIMBAL_DEVICE_SET_ATTITUDE", "EFI_STATUS"),
)
# The same, by number, since pymavlink lacks some: LINK_NODE_STATUS, GLOBAL_POSITION_SENSOR, ESC_INFO,
# ESC_STATUS, TIME_ESTIMATE_TO_TARGET and CURRENT_MODE.
_SELDOM_HEARD_IDS = {8, 296, 290, 291, 380, 436}
# The law may want a Remote ID module to get its messages.
_LEFT_ALONE = {mavlink.MAVLINK_MSG_ID_HEARTBEAT, mavlink.MAVLINK_MSG_ID_COMMAND_LONG, *range(12_900, 12_920)}


def _number(kind: str) -> int:
    return getattr(mavlink, f"MAVLINK_MSG_ID_{kind}")


def _intervals_us(rates_hz: Mapping[str, float]) -> dict[int, int]:
    return {_number(kind): round(1e6 / rate_hz) if rate_hz else OFF for kind, rate_hz in rates_hz.items()}


_FULL_US = _intervals_us({kind: rates.full_hz for kind, rates in NEEDED.items()})
_THIN_US = _intervals_us({kind: rates.thin_hz for kind, rates in NEEDED.items()})


class Streams:
    """A link that is `ours` goes to a simulator that Covey started, and is not put back."""

    def __init__(self, link: Link, ours: bool, shared_with_station: bool) -> None:
        self._link, self._ours = link, ours
        self._kept_us = _intervals_us(_KEPT_HZ | (_KEPT_FOR_A_STATION_HZ if shared_with_station else {}))
        self._per_tick = 100 if ours else 2  # a radio must not be flooded
        self._found_us: dict[int, int] = {}
        self._changed: set[int] = set()
        self.measured_hz: dict[str, float] = {}
        self.clock_rate = 1.0  # of the autopilot's clock against the link's, as measured
        self.made_room = False

    def request(self) -> Generator:
        """On a link that is not ours this slows nothing, since others may be listening."""
        if self._ours:
            yield from self._change(_FULL_US | _intervals_us(dict.fromkeys(_BULK, 0)))
            return
        yield from self._remember(set(_FULL_US))
        found_us = self._found_us
        yield from self._change(
            {stream: us for stream, us in _FULL_US.items() if not DEFAULT <= found_us.get(stream, OFF) <= us}
        )

    def fit(self) -> Generator:
        """Measure what arrives, and while that is too little, ask for less. The position must be valid."""
        yield from self._measure(1 if self._ours else 2)
        if self._roomy:
            return
        self.made_room = True
        others = self._link.heard_ids | _SELDOM_HEARD_IDS | set(map(_number, _BULK + _SELDOM_HEARD))
        others -= _LEFT_ALONE | set(_FULL_US)
        yield from self._remember(others)
        streaming = {stream: us for stream, us in self._found_us.items() if stream in others and us > 0}
        quiet_us = {
            stream: max(us, self._kept_us[stream]) if stream in self._kept_us else OFF
            for stream, us in streaming.items()
        }
        yield from self._change(quiet_us | _FULL_US)
        yield from self._measure(2)
        if not self._roomy:
            yield from self._change(_THIN_US)
            yield from self._measure(4)

    @property
    def shortfall(self) -> str:
        """The first stream that is too slow to fly on. It is empty if none is."""
        for kind, rates in NEEDED.items():
            if self.measured_hz[kind] < rates.least_hz:
                rate_hz = self.measured_hz[kind]
                return f"{kind} arrives at {rate_hz:.1f} Hz, and a flight needs {rates.least_hz:g}"
        return ""

    def restore(self) -> Generator[None, None, bool]:
        wanted_us = {stream: self._found_us.get(stream, DEFAULT) for stream in sorted(self._changed)}
        if not self._ours:
            self._changed -= set((yield from intervals.change(self._link, wanted_us, self._per_tick)))
        return self._ours or not self._changed

    @property
    def _roomy(self) -> bool:
        wanted_hz = _ENOUGH_HZ if self.measured_hz["ESTIMATOR_STATUS"] >= _UNSLOWED_HZ else _QUICK_HZ
        return not self.shortfall and self.measured_hz["LOCAL_POSITION_NED"] >= wanted_hz

    def _remember(self, streams: set[int]) -> Generator:
        found_us = yield from intervals.read(self._link, sorted(streams), self._per_tick)
        for stream, us in found_us.items():
            # PX4 gives the same answer for a stream that is off as for one that has no limit.
            unlimited = us == OFF and stream in self._link.heard_ids
            self._found_us.setdefault(stream, us if us > 0 else DEFAULT if unlimited else OFF)
        if self._found_us.get(mavlink.MAVLINK_MSG_ID_GPS_RAW_INT) == OFF:  # its receiver may be yet to start
            del self._found_us[mavlink.MAVLINK_MSG_ID_GPS_RAW_INT]

    def _change(self, wanted_us: Mapping[int, int]) -> Generator:
        self._changed |= set(wanted_us)
        yield from intervals.change(self._link, wanted_us, self._per_tick)

    def _measure(self, window_s: float) -> Generator:
        link = self._link

        def clock_offset_s() -> float:
            return link.autopilot_time_s - link.heard_s["LOCAL_POSITION_NED"]

        began_s, counts, offset_s = link.now_s, link.counts.copy(), clock_offset_s()
        yield from until(link, lambda: False, window_s - 1e-6)
        lasted_s = link.now_s - began_s
        # Rounded up, so that a stream at just its least rate passes when the window runs a little over.
        self.measured_hz = {
            kind: math.ceil(10 * (link.counts[kind] - counts[kind]) / lasted_s - 1e-3) / 10 for kind in NEEDED
        }
        self.clock_rate = 1 + (clock_offset_s() - offset_s) / lasted_s

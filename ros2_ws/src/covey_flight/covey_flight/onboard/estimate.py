"""A vehicle's place in the world, from its autopilot's estimate, kept whole through resets."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.sites.geometry import Origin
from covey_flight.onboard.frames import swap_ned_enu
from covey_flight.onboard.link import Link
from covey_flight.onboard.messages import Vector

ALIGN_EVERY_S = 0.45
RESET_M, UNEXPLAINED_M_S2 = 0.5, 4.0  # a step that its velocity cannot explain is a reset
SMALLEST_RESET_M = 0.1
COUNTED_WITHIN_S = 1.5  # ODOMETRY's count of resets may come this long after the step, or a little before
JUMP_M = 0.5


class Estimate:
    """A vehicle does not move when its estimate resets, so neither does its place here.

    If only the local position resets, the origin has moved, and nothing is in doubt. If the global one does
    too, either the old estimate or the new is wrong by `jump_enu_m`. The old one is flown on, since the pads
    and the peers were placed by it.
    """

    def __init__(self, link: Link, origin: Origin | None, note: Callable[[str, str], None]) -> None:
        self._link, self.origin, self._note = link, origin, note
        self._offset_m = np.full(3, np.nan)  # from the local frame to east, north and height above the sea
        self.jump_enu_m = np.zeros(3)
        self.lat_lon_deg = (math.nan, math.nan)
        self.position_m: Vector = (math.nan, math.nan, math.nan)  # east, north and height above the sea
        self.velocity_enu_m_s: Vector = (0.0, 0.0, 0.0)
        self._local_m: Vector | None = None
        self._stamp_s = self._reset_s = self._aligned_s = -math.inf
        self._steps: deque[tuple[float, float, Vector]] = deque(maxlen=15)  # size, time, and the step
        self._count: int | None = None
        self._fix: Any = None

    @property
    def jump_m(self) -> float:
        return math.hypot(*self.jump_enu_m.tolist())

    def update(self, settling: bool) -> None:
        """Take in the tick's telemetry. An estimate that is still `settling` is believed as it comes."""
        link = self._link
        if link.autopilot_time_s != self._stamp_s:
            self._follow_local(settling)
        assert self._local_m
        if "ODOMETRY" in link.latest:
            self._follow_count(link.latest["ODOMETRY"].reset_counter, settling)
        due = link.now_s - self._aligned_s >= ALIGN_EVERY_S and not link.age_s("GLOBAL_POSITION_INT")
        if due and self._fix is None:
            self._fix = link.latest["GLOBAL_POSITION_INT"]
        # A fix is compared only with a local position that has been through the same resets.
        if self._fix and (fix_s := self._fix.time_boot_ms / 1000) <= self._stamp_s:
            if settling or fix_s >= self._reset_s:
                self._align(fix_s, settling)
            self._fix = None
        (east, north, up), (to_east, to_north, to_up) = self._local_m, self._offset_m.tolist()
        self.position_m = east + to_east, north + to_north, up + to_up

    def _follow_local(self, settling: bool) -> None:
        link, before_m, before_m_s = self._link, self._local_m, self.velocity_enu_m_s
        elapsed_s, self._stamp_s = link.autopilot_time_s - self._stamp_s, link.autopilot_time_s
        self._local_m = swap_ned_enu(link.position_ned_m)
        self.velocity_enu_m_s = swap_ned_enu(link.velocity_ned_m_s)
        if elapsed_s < 0:  # the autopilot has restarted
            self._fix = None
        if before_m is None:
            return
        east, north, up = (
            now - before - elapsed_s * (speed + speed_before) / 2
            for now, before, speed, speed_before in zip(
                self._local_m, before_m, self.velocity_enu_m_s, before_m_s, strict=True
            )
        )
        size_m = math.hypot(east, north, up)
        if size_m > RESET_M + UNEXPLAINED_M_S2 * elapsed_s**2:
            self._reset((east, north, up), settling)
        else:
            self._steps.append((size_m, self._stamp_s, (east, north, up)))

    def _follow_count(self, count: int, settling: bool) -> None:
        """The count shows resets that are too small to tell from motion."""
        before, self._count = self._count, count
        since_s = self._stamp_s - COUNTED_WITHIN_S
        if before not in (None, count) and self._reset_s < since_s:
            size_m, _, step_m = max((step for step in self._steps if step[1] > since_s), default=(0, 0, None))
            if step_m and size_m > SMALLEST_RESET_M:
                self._reset(step_m, settling)

    def _reset(self, step_m: Vector, settling: bool) -> None:
        self._offset_m -= step_m
        self._reset_s = self._stamp_s
        self._steps.clear()
        if not settling:
            self._note("reset", f"its estimate reset by {_in_words(step_m)}, and Covey followed it")

    def _align(self, fix_s: float, settling: bool) -> None:
        assert self._local_m
        fix, self._aligned_s = self._fix, self._link.now_s
        self.lat_lon_deg = (fix.lat / 1e7, fix.lon / 1e7)
        if not self.origin:
            return
        local_m = np.array(self._local_m) + np.array(self.velocity_enu_m_s) * (fix_s - self._stamp_s)
        offset_m = np.array([*self.origin.to_enu(*self.lat_lon_deg), fix.alt / 1000]) - local_m
        change_m = offset_m - self.jump_enu_m - self._offset_m
        if settling or not np.linalg.norm(change_m) > JUMP_M:
            self._offset_m = offset_m - self.jump_enu_m
        else:
            self.jump_enu_m += change_m
            words = _in_words(tuple(change_m.tolist()))
            self._note("position_jump", f"its position jumped by {words}: its margins now allow for that")


def _in_words(step_m: Vector) -> str:
    sizes_m = {"sideways": math.hypot(*step_m[:2]), "in height": abs(step_m[2])}
    least_m = min(max(sizes_m.values()), 0.3)
    return " and ".join(f"{size_m:.1f} m {way}" for way, size_m in sizes_m.items() if size_m >= least_m)

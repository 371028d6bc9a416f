"""The autopilots that are heard on one link, and which of them is this vehicle's."""

import math
from collections import Counter
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

LISTEN_S = 2.2  # every autopilot sends two heartbeats in this time
_CLOCK_STEP_MS = 200  # packets that overtake each other are closer together than this
_CLOCK_STEPS = 3  # a restart sets a clock back once, and two clocks in turn do so all the time


def is_autopilot_heartbeat(message: Any) -> bool:
    return (
        message.get_type() == "HEARTBEAT"
        and message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
        and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
    )


class Roster:
    def __init__(self) -> None:
        self.expected: int | None = None  # the system that the endpoint names
        self.listen_s = 0.0  # for others, from the first heartbeat, before one is chosen
        self._is_px4: dict[int, bool] = {}
        self._first_s = math.inf
        self._clocks_ms: dict[tuple[int, str], int] = {}
        self._clock_steps: Counter[tuple[int, str]] = Counter()

    def hear(self, now_s: float, message: Any) -> None:
        system = message.get_srcSystem()
        if is_autopilot_heartbeat(message):
            self._is_px4[system] = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
            self._first_s = min(self._first_s, now_s)
        elif message.get_type() in ("ATTITUDE", "LOCAL_POSITION_NED") and message.get_srcComponent() == 1:
            stream = system, message.get_type()
            if message.time_boot_ms < self._clocks_ms.get(stream, 0) - _CLOCK_STEP_MS:
                self._clock_steps[stream] += 1
            self._clocks_ms[stream] = message.time_boot_ms

    def has_listened(self, now_s: float) -> bool:
        return now_s >= self._first_s + self.listen_s

    def choice(self, now_s: float) -> int:
        """The system to talk to, or 0 while there is none or it is in doubt."""
        if not self.has_listened(now_s) or self.ambiguity():
            return 0
        system = self.expected or next(iter(self._is_px4))
        return system if self._is_px4.get(system) else 0

    def ambiguity(self, endpoint: str = "ENDPOINT") -> str:
        """Why a command on this link could reach the wrong vehicle. It is empty if none could."""
        if self.expected is None and len(self._is_px4) > 1:
            return (
                f"its link has {len(self._is_px4)} autopilots, {self._heard()}: "
                f"name this vehicle's, as in --connect {endpoint}@{min(self._is_px4)}"
            )
        for (system, _), steps in self._clock_steps.items():
            if steps >= _CLOCK_STEPS and self.expected in (None, system):
                return f"two autopilots on its link are both system {system}: give each its own MAV_SYS_ID"
        return ""

    def absence(self, waited_s: float) -> str:
        """What was heard, when the autopilot was not."""
        named = f" that is system {self.expected}" if self.expected else ""
        others = f": its link has only {self._heard()}" if self._is_px4 else ""
        return f"no heartbeat from a PX4 autopilot{named} in {waited_s:.0f} s{others}"

    def _heard(self) -> str:
        names = [f"{system}{'' if px4 else ' (not PX4)'}" for system, px4 in sorted(self._is_px4.items())]
        return f"systems {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"system {names[0]}"

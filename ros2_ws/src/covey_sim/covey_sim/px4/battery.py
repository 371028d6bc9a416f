"""Refills a simulated PX4's battery in the air."""

from typing import Any

from pymavlink.dialects.v20 import common as mavlink

FLOOR = "SIM_BAT_MIN_PCT"
HOLD_S = 1.5  # of simulation time. PX4's battery looks for new parameters once a second.
_RETRY_S = 0.3


class Refill:
    """PX4 lifts the charge to its floor at every step, so this raises the floor to 100% and puts it back."""

    def __init__(self) -> None:
        self.done = True
        self._usual: float | None = None  # the floor that it was started with
        self._raised_s: float | None = None
        self._asked_s: float | None = None
        self._lowering = False

    def begin(self) -> None:
        self.done, self._raised_s, self._asked_s, self._lowering = False, None, None, False

    def hear(self, time_s: float, message: Any) -> None:
        """Take a PARAM_VALUE."""
        if self.done or message.param_id != FLOOR:
            return
        if self._usual is None:
            self._usual, self._asked_s = message.param_value, None
        elif self._lowering:
            self.done = message.param_value == self._usual
        elif message.param_value == 100 and self._raised_s is None:
            self._raised_s = time_s

    def request(self, time_s: float, system: int) -> Any:
        """The message to send now, if any."""
        if self.done or (self._asked_s is not None and time_s - self._asked_s < _RETRY_S):
            return None
        if self._raised_s is not None and time_s - self._raised_s < HOLD_S:
            return None
        self._asked_s, self._lowering = time_s, self._raised_s is not None
        if self._usual is None:
            return mavlink.MAVLink_param_request_read_message(system, 1, FLOOR.encode(), -1)
        floor = self._usual if self._lowering else 100.0
        return mavlink.MAVLink_param_set_message(
            system, 1, FLOOR.encode(), floor, mavlink.MAV_PARAM_TYPE_REAL32
        )

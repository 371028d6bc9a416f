"""One vehicle's mode and condition, shared by the parts of its autopilot."""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum

from covey_sim.autopilot.control import Setpoint, Vector

TICK_S = 0.1
DEAD_RECKONING_S = 5.0  # PX4's EKF2_NOAID_TOUT


class Mode(IntEnum):
    """Each value is the heartbeat's `custom_mode`."""

    POSCTL = 3 << 16
    OFFBOARD = 6 << 16
    LOITER = 4 << 16 | 3 << 24
    RTL = 4 << 16 | 5 << 24
    LAND = 4 << 16 | 6 << 24


@dataclass(slots=True)
class Status:
    parameters: dict[str, float]
    boot_s: float
    origin_enu_m: Vector  # of its local frame: where it was switched on
    home_enu_m: Vector  # where it was last armed
    position_enu_m: Vector  # this and the velocity are its estimate
    velocity_enu_m_s: Vector = (0.0, 0.0, 0.0)
    thrust_axis_enu: Vector = (0.0, 0.0, 1.0)
    yaw_enu_rad: float = 0.0
    time_s: float = 0.0
    touching: bool = True  # the ground, in truth
    resets: int = 0  # of the estimate

    mode: Mode = Mode.LOITER
    failsafe: bool = False
    armed: bool = False
    armed_at_s: float = 0.0
    landed: bool = True
    landed_at_s: float = -math.inf
    landing: bool = False

    offboard: Setpoint = field(default_factory=Setpoint)
    offboard_at_s: float = -math.inf
    station_at_s: float = -math.inf  # a ground station's last heartbeat
    has_pilot: bool = False

    battery_share: float = 1.0
    failed_check: str | None = None
    accuracy_m: float = 0.02  # what its receiver reports
    fix_lost_at_s: float = math.inf
    position_lost: bool = False
    outside_fence: bool = False
    texts: deque[tuple[float, int, str]] = field(default_factory=lambda: deque(maxlen=8))

    def since(self, then_s: float) -> float:
        """Rounded, so that a time-out of whole ticks always falls on the same tick."""
        return round(self.time_s - then_s, 6)

    def say(self, severity: int, text: str) -> None:
        self.texts.append((self.time_s, severity, text))

    @property
    def has_station(self) -> bool:
        return self.time_s - self.station_at_s < self.parameters["COM_DL_LOSS_T"]

    @property
    def has_setpoints(self) -> bool:
        return self.since(self.offboard_at_s) <= self.parameters["COM_OF_LOSS_T"]

    @property
    def battery_level(self) -> int:
        """0 when good, then 1, 2 and 3 for low, critical and emergency."""
        share, limits = self.battery_share, self.parameters
        return (
            (share < limits["BAT_LOW_THR"])
            + (share < limits["BAT_CRIT_THR"])
            + (share < limits["BAT_EMERGEN_THR"])
        )

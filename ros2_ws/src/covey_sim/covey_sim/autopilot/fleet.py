"""Embedded autopilots on one physics back end. MAVLink bytes go in, time steps, MAVLink bytes come out."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from covey.errors import InputError
from covey_sim.autopilot.commander import CHECKS
from covey_sim.autopilot.control import Controller
from covey_sim.autopilot.parameters import with_defaults
from covey_sim.autopilot.status import TICK_S, Mode, Status
from covey_sim.autopilot.vehicle import Vehicle
from covey_sim.physics.airframe import CONTROL_STEP_S
from covey_sim.physics.base import Physics
from covey_sim.worlds.world import DEFAULT_ORIGIN, Origin

__all__ = ["MAX_VEHICLES", "TICK_S", "Fleet"]

MAX_VEHICLES = 254  # MAVLink's system ids, less the ground station's
_GUST_MEMORY = math.exp(-TICK_S / 2.0)  # a gust lasts about two seconds


class Fleet:
    """Vehicle i is MAVLink system i + 1. Each is ready to arm `boot_s` after the start."""

    def __init__(
        self,
        physics: Physics,
        origin: Origin = DEFAULT_ORIGIN,
        seed: int = 0,
        boot_s: float = 1.0,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        count = len(physics.state)
        if count > MAX_VEHICLES:
            raise InputError(f"the embedded autopilot flies at most {MAX_VEHICLES} vehicles, not {count}")
        self.physics = physics
        self.time_s = 0.0
        self._controller = Controller(count)
        self._random = np.random.default_rng(seed)
        self._mean_wind_m_s, self._gust_m_s, self._gusts = np.zeros(3), 0.0, np.zeros((count, 3))
        self._vehicles = []
        for index, (east, north, _) in enumerate(physics.position_enu_m.tolist()):
            pad = (east, north, 0.0)
            status = Status(with_defaults(parameters or {}), boot_s, pad, pad, pad)
            retune = partial(self._controller.tune, index, status.parameters)
            retune()
            self._vehicles.append(Vehicle(index + 1, status, origin, retune))

    def receive(self, vehicle: int, data: bytes) -> None:
        self._vehicles[vehicle].receive(data)

    def step(self) -> list[bytes]:
        """Advance by TICK_S; returns what each vehicle sent."""
        targets = np.array([vehicle.navigator.target() for vehicle in self._vehicles])
        if self._gust_m_s:
            noise = self._random.normal(0, (1, 1, 0.3), self._gusts.shape)
            self._gusts = _GUST_MEMORY * self._gusts + math.sqrt(1 - _GUST_MEMORY**2) * noise
        wind_m_s = self._mean_wind_m_s + self._gust_m_s * self._gusts
        for _ in range(round(TICK_S / CONTROL_STEP_S)):
            self.physics.step(self._controller.commands(self.physics.state, targets), wind_m_s)
        self.time_s = round(self.time_s + TICK_S, 6)
        states = self.physics.state.tolist()
        return [
            vehicle.tick(self.time_s, state) for vehicle, state in zip(self._vehicles, states, strict=True)
        ]

    @property
    def armed(self) -> np.ndarray:
        return np.array([vehicle.status.armed for vehicle in self._vehicles])

    @property
    def landed(self) -> np.ndarray:
        return np.array([vehicle.status.landed for vehicle in self._vehicles])

    def fail_arming_check(self, vehicle: int, check: str | None = "compass") -> None:
        """Fail one of `CHECKS`; None mends it."""
        if check is not None and check not in CHECKS:
            raise InputError(f"unknown arming check {check!r}: choose from {', '.join(CHECKS)}")
        self._vehicles[vehicle].status.failed_check = check

    def set_battery(self, vehicle: int, share: float) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"a battery's charge is from 0 to 1, not {share}")
        status = self._vehicles[vehicle].status
        status.battery_share = status.full_battery_share = share

    def lose_position(self, vehicle: int, lost: bool = True) -> None:
        self._vehicles[vehicle].status.position_lost = lost

    def lose_fix(self, vehicle: int) -> None:
        """Its receiver says so at once. The position is lost only when dead reckoning runs out."""
        status = self._vehicles[vehicle].status
        status.fix_lost_at_s = min(status.fix_lost_at_s, self.time_s)

    def report_accuracy(self, vehicle: int, accuracy_m: float) -> None:
        """What its receiver claims; 0 is for one that does not say."""
        self._vehicles[vehicle].status.accuracy_m = accuracy_m

    def pilot_sets_mode(self, vehicle: int, mode: str) -> None:
        """A pilot flips the mode switch, and leaves the sticks centred."""
        if mode not in Mode.__members__:
            raise InputError(f"unknown mode {mode!r}: choose from {', '.join(Mode.__members__)}")
        self._vehicles[vehicle].status.has_pilot = True
        self._vehicles[vehicle].commander.ask_for(Mode[mode])

    def set_wind(self, mean_enu_m_s: ArrayLike = (0, 0, 0), gust_m_s: float = 0.0) -> None:
        """Each vehicle meets its own gusts; `gust_m_s` is their standard deviation on each level axis."""
        self._mean_wind_m_s, self._gust_m_s = np.array(mean_enu_m_s, float), gust_m_s

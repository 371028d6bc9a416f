"""Embedded autopilots on one physics back end. MAVLink bytes go in, time steps, MAVLink bytes come out."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from covey.errors import InputError
from covey.sites.distances import ESTIMATE_ERROR_M
from covey_sim.autopilot.commander import CHECKS
from covey_sim.autopilot.control import Controller, Vector
from covey_sim.autopilot.estimator import Estimator
from covey_sim.autopilot.parameters import with_defaults
from covey_sim.autopilot.status import TICK_S, Mode, Status
from covey_sim.autopilot.vehicle import Vehicle
from covey_sim.autopilot.wire import Wire
from covey_sim.physics.airframe import CONTROL_STEP_S
from covey_sim.physics.base import Physics
from covey_sim.worlds.world import DEFAULT_ORIGIN, Origin

__all__ = ["MAX_VEHICLES", "TICK_S", "Fleet"]

MAX_VEHICLES = 254  # MAVLink's system ids, less the ground station's
_TOUCHING_M = 0.05
_GUST_MEMORY = math.exp(-TICK_S / 2.0)  # a gust lasts about two seconds


class Fleet:
    """Vehicle i is MAVLink system i + 1. Each is ready to arm `boot_s` after the start.

    `position_error_m` is the horizontal RMS error of each estimate, and `link_delay_s` how long MAVLink takes
    each way.
    """

    def __init__(
        self,
        physics: Physics,
        origin: Origin = DEFAULT_ORIGIN,
        seed: int = 0,
        boot_s: float = 1.0,
        parameters: Mapping[str, float] | None = None,
        position_error_m: float = ESTIMATE_ERROR_M,
        link_delay_s: float = 0.0,
    ) -> None:
        count = len(physics.state)
        if count > MAX_VEHICLES:
            raise InputError(f"the embedded autopilot flies at most {MAX_VEHICLES} vehicles, not {count}")
        self.physics = physics
        self.time_s = 0.0
        self._controller = Controller(count)
        self._random = np.random.default_rng(seed)
        self._mean_wind_m_s, self._gust_m_s, self._gusts = np.zeros(3), 0.0, np.zeros((count, 3))
        self._estimator = Estimator(count, position_error_m, self._random.spawn(1)[0])
        self._link_delays_s = [link_delay_s] * count
        self._uplinks, self._downlinks = ([Wire() for _ in range(count)] for _ in range(2))
        self._vehicles = []
        for index, (east, north, _) in enumerate(physics.position_enu_m.tolist()):
            pad = (east, north, 0.0)
            status = Status(with_defaults(parameters or {}), boot_s, pad, pad, pad)
            status.accuracy_m = max(position_error_m, status.accuracy_m)
            retune = partial(self._controller.tune, index, status.parameters)
            retune()
            self._vehicles.append(Vehicle(index + 1, status, origin, retune))

    def receive(self, vehicle: int, data: bytes) -> None:
        self._uplinks[vehicle].send(self.time_s + self._link_delays_s[vehicle], data)

    def step(self) -> list[bytes]:
        """Advance by TICK_S; returns what has arrived from each vehicle."""
        for vehicle, uplink in zip(self._vehicles, self._uplinks, strict=True):
            vehicle.receive(uplink.take(self.time_s))
        physics, error = self.physics, self._estimator.error
        targets = np.array([vehicle.navigator.target() for vehicle in self._vehicles])
        if self._gust_m_s:
            noise = self._random.normal(0, (1, 1, 0.3), self._gusts.shape)
            self._gusts = _GUST_MEMORY * self._gusts + math.sqrt(1 - _GUST_MEMORY**2) * noise
        wind_m_s = self._mean_wind_m_s + self._gust_m_s * self._gusts
        for _ in range(round(TICK_S / CONTROL_STEP_S)):
            physics.step(self._controller.commands(physics.state, error, targets), wind_m_s)
        self.time_s = round(self.time_s + TICK_S, 6)
        self._estimator.step()
        estimates = physics.state.copy()
        estimates[:, :6] += error
        touching = (physics.position_enu_m[:, 2] < _TOUCHING_M).tolist()
        for index, (vehicle, estimate) in enumerate(zip(self._vehicles, estimates.tolist(), strict=True)):
            said = vehicle.tick(self.time_s, estimate, touching[index])
            self._downlinks[index].send(self.time_s + self._link_delays_s[index], said)
        return [downlink.take(self.time_s) for downlink in self._downlinks]

    @property
    def batteries(self) -> np.ndarray:
        return np.array([vehicle.status.battery_share for vehicle in self._vehicles])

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
        self._vehicles[vehicle].status.battery_share = share

    def fresh_batteries(self) -> None:
        for vehicle in range(len(self._vehicles)):
            self.set_battery(vehicle, 1.0)

    def set_link_delay(self, vehicle: int, delay_s: float) -> None:
        self._link_delays_s[vehicle] = delay_s

    def move_origin(self, vehicle: int, by_enu_m: Vector) -> None:
        """Its local position resets, and its global one does not, as after PX4's `set_ekf_origin`."""
        status = self._vehicles[vehicle].status
        status.origin_enu_m = _moved(status.origin_enu_m, by_enu_m)
        status.resets += 1

    def jump_position(self, vehicle: int, by_enu_m: Vector) -> None:
        """Its whole estimate resets, as when an EKF gives in to a receiver that has jumped."""
        status = self._vehicles[vehicle].status
        self._estimator.jumps_enu_m[vehicle] += by_enu_m
        self._estimator.error[vehicle, :3] += by_enu_m
        # PX4 moves the setpoint that it holds along with the estimate.
        held = status.offboard
        status.offboard = held._replace(position_enu_m=_moved(held.position_enu_m, by_enu_m))
        status.resets += 1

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


def _moved(spot_m: Vector, by_m: Vector) -> Vector:
    return spot_m[0] + by_m[0], spot_m[1] + by_m[1], spot_m[2] + by_m[2]

"""The model of the link between the vehicles and the ground, which stands at the base or amid the pads."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from covey.policy.radio import Radio
from covey_flight.plan import FlightPlan, tick_number

_GROUND = 65_535  # its number in the radio model
_CHANNELS = 20_000
RELIABLE_TRIES = 3  # a reliable topic sends again what was lost


class GroundLink:
    """Like the radio between vehicles, it is applied by the receiver."""

    def __init__(self, plan: FlightPlan) -> None:
        reach = plan.ground_reach
        self._radio, self._cuts = Radio(**reach.model_dump(exclude={"cuts"})), reach.cuts
        self._key, self._step_s = plan.episode_keys[0], plan.scale.step_s
        self._base_enu_m = plan.base_enu_m
        self.perfect = self._radio.perfect and not reach.cuts
        self.start_s = math.inf  # of the flight: cuts count from it

    def is_cut(self, now_s: float) -> bool:
        flown_s = now_s - self.start_s
        return any(0 <= flown_s - cut.from_s < cut.seconds for cut in self._cuts)

    def carries_one(
        self,
        now_s: float,
        vehicle: int,
        position_enu_m: Sequence[float],
        pads_m: np.ndarray,
        upwards: bool,
        tries: int = 1,
    ) -> bool:
        """Each vehicle asks at every tick, so a link that only has a range is spared the arrays."""
        if self.perfect or self.is_cut(now_s):
            return self.perfect
        if self._radio.loss:
            return bool(self.carries(now_s, vehicle, position_enu_m, pads_m, upwards, tries)[0])
        return not math.dist(position_enu_m, self._base(pads_m)) > (self._radio.range_m or math.inf)

    def _base(self, pads_m: np.ndarray) -> tuple[float, float, float]:
        east_m, north_m = self._base_enu_m or (pads_m[:, :2].sum(axis=0) / len(pads_m)).tolist()
        return east_m, north_m, 0.0

    def carries(
        self,
        now_s: float,
        vehicles: ArrayLike,
        positions_enu_m: ArrayLike,
        pads_m: np.ndarray,
        upwards: bool,
        tries: int = 1,
    ) -> np.ndarray:
        """Whether a message gets to each of these vehicles, or with `upwards` false, from it."""
        vehicles = np.reshape(vehicles, (-1, 1))
        if self.is_cut(now_s):
            return np.zeros(len(vehicles), bool)
        offsets_m = np.reshape(positions_enu_m, (-1, 3)) - self._base(pads_m)
        sender, receiver = (_GROUND, vehicles) if upwards else (vehicles, _GROUND)
        channels = tick_number(now_s) % _CHANNELS + _CHANNELS * np.arange(tries)
        distances_m = np.linalg.norm(offsets_m, axis=1, keepdims=True)
        delays_s = self._radio.delay_s(
            self._key, sender, receiver, int(now_s / self._step_s), channels, distances_m
        )
        return np.isfinite(delays_s.min(axis=1))

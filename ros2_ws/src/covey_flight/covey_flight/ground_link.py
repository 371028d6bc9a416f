"""The model of the link between the vehicles and the ground, which stands in the middle of the pads."""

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
        reach = plan.radio.ground
        self._radio = Radio(**reach.model_dump()) if reach else Radio()
        self._key, self._step_s = plan.episode_keys[0], plan.scale.step_s
        self.perfect = self._radio.perfect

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
        offsets_m = np.reshape(positions_enu_m, (-1, 3)) - (*pads_m[:, :2].mean(axis=0), 0)
        sender, receiver = (_GROUND, vehicles) if upwards else (vehicles, _GROUND)
        channels = tick_number(now_s) % _CHANNELS + _CHANNELS * np.arange(tries)
        distances_m = np.linalg.norm(offsets_m, axis=1, keepdims=True)
        delays_s = self._radio.delay_s(
            self._key, sender, receiver, int(now_s / self._step_s), channels, distances_m
        )
        return np.isfinite(delays_s.min(axis=1))

"""A second opinion on a rehearsal, from the simulator's own state. It is what checks the flight's verdict."""

import numpy as np
import shapely

from covey.sites.distances import HOME_WITHIN_M, LEAST_ABOVE_M, LEAST_APART_M
from covey_sim.rehearsal import Rehearsal

HARD_SINK_M_S, HARD_SLIDE_M_S = 1.3, 2.5  # clearly hard: the verdict's limits are a little lower


class Audit:
    """Pass it to `Rehearsal.run`. It shares no code with the verdict, and reads no recording."""

    def __init__(self) -> None:
        self._states: list[np.ndarray] = []

    def __call__(self, rehearsal: Rehearsal) -> None:
        self._states.append(rehearsal.fleet.physics.state[:, :6].copy())
        self._fence = rehearsal.plan.layout.fence

    def broken_rules(self, due_home: list[int]) -> set[str]:
        states = np.array(self._states)
        spots, heights_m = states[..., 0] + 1j * states[..., 1], states[..., 2]
        one, other = np.triu_indices(spots.shape[1], 1)
        close = np.abs(spots[:, one] - spots[:, other]) < LEAST_APART_M
        close &= np.abs(heights_m[:, one] - heights_m[:, other]) < LEAST_ABOVE_M
        last_in_the_air = states[:-1][(heights_m[:-1] > 0) & (heights_m[1:] <= 0)]
        hard = (last_in_the_air[:, 5] < -HARD_SINK_M_S) | (
            np.hypot(*last_in_the_air[:, 3:5].T) > HARD_SLIDE_M_S
        )
        away = (np.abs(spots[-1] - spots[0]) > HOME_WITHIN_M) | (heights_m[-1] > 0.1)
        found = {
            "separation": close.any(),
            "fence": not shapely.intersects_xy(self._fence.free, spots.real, spots.imag).all(),
            "ceiling": heights_m.max() > self._fence.max_height_m,
            "hard_landing": hard.any(),
            "not_home": away[due_home].any(),
        }
        return {rule for rule, broken in found.items() if broken}

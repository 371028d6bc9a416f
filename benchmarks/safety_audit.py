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

    def broken_rules(self, due_home: list[int]) -> set[tuple[str, int]]:
        """Each rule, with a vehicle that broke it."""
        states = np.array(self._states)
        spots, heights_m = states[..., 0] + 1j * states[..., 1], states[..., 2]
        close = np.abs(spots[:, :, None] - spots[:, None]) < LEAST_APART_M
        close &= np.abs(heights_m[:, :, None] - heights_m[:, None]) < LEAST_ABOVE_M
        close &= ~np.eye(spots.shape[1], dtype=bool)
        touching_down = (heights_m[:-1] > 0) & (heights_m[1:] <= 0)
        fast = (states[..., 5] < -HARD_SINK_M_S) | (np.hypot(states[..., 3], states[..., 4]) > HARD_SLIDE_M_S)
        away = (np.abs(spots[-1] - spots[0]) > HOME_WITHIN_M) | (heights_m[-1] > 0.1)
        found = {
            "separation": close.any(axis=(0, 1)),
            "fence": ~shapely.intersects_xy(self._fence.free, spots.real, spots.imag).all(axis=0),
            "ceiling": heights_m.max(axis=0) > self._fence.max_height_m,
            "hard_landing": (touching_down & fast[:-1]).any(axis=0),
            "not_home": away & np.isin(np.arange(len(away)), due_home),
        }
        return {
            (rule, vehicle) for rule, broken in found.items() for vehicle in np.flatnonzero(broken).tolist()
        }

"""Where the vehicles were at each second of a mission. Their own trails mend what the base did not hear."""

import math

import numpy as np

from covey.tasks.mission import reports
from covey_flight.onboard.messages import Report
from covey_flight.plan import FlightPlan


class Trails:
    def __init__(self, plan: FlightPlan) -> None:
        self._step_s, self._height_m = round(plan.scale.step_s), plan.scale.base_height_m
        self._known = np.zeros(plan.vehicles, reports.VEHICLE)
        self._trails = np.zeros((plan.vehicles, plan.spec.max_steps + 1), np.complex64)
        self._seen: dict[int, np.ndarray] = {}  # by second, until it is taken
        self.absorb(Report(np.zeros(0, np.float32)))  # this loads the kernel

    @property
    def points(self) -> np.ndarray:
        """How many the base holds of each trail."""
        return self._known["points"]

    def see(self, second: int, positions_enu_m: np.ndarray) -> None:
        """[vehicles, 3], with NaN for a vehicle that is not heard."""
        self._seen[second] = np.array(positions_enu_m)

    def absorb(self, report: Report) -> None:
        reports.absorb(-1, self._known, self._trails, report.numbers)

    def settled(self, second: int, gone: np.ndarray) -> bool:
        """Whether nothing more will be learnt of this second. Those that are `gone` will send no more."""
        if second not in self._seen:
            return False
        told = self.points > math.ceil(second / self._step_s)
        return bool((np.isfinite(self._seen[second][:, 0]) | told | gone).all())

    def take(self, second: int) -> np.ndarray:
        """[vehicles, 3]. A trail is drawn only at working height, so elsewhere an unheard one stays NaN."""
        positions_enu_m = self._seen.pop(second, np.full((len(self._known), 3), np.nan))
        before, after = second // self._step_s, math.ceil(second / self._step_s)
        share = second / self._step_s - before
        spots = (1 - share) * self._trails[:, before] + share * self._trails[:, after]
        mended = np.isnan(positions_enu_m[:, 0]) & (self.points > after) & np.isfinite(spots)
        heights_m = np.full(len(spots), self._height_m)
        positions_enu_m[mended] = np.column_stack([spots.real, spots.imag, heights_m])[mended]
        return positions_enu_m

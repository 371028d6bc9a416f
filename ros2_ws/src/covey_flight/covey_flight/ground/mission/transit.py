"""The unscored flight to an episode's starts."""

import math
from collections.abc import Callable, Generator

import numpy as np

from covey.errors import InputError
from covey_flight.ground.mission.forecast import CUT_BEFORE_S
from covey_flight.ground.mission.logbook import Logbook
from covey_flight.ground.mission.team import Team
from covey_flight.onboard.messages import REASONS, Beacon, Phase
from covey_flight.plan import FlightPlan

ARRIVED_M = 0.4
STALLED_S = 12.0  # a transit that gets no nearer for this long is as good as it will be
TRANSIT_S, SLOWEST_M_S = 30.0, 1.0  # one that takes longer is going round in circles
REFILL_S = 3.0  # for a simulated battery to show that it is fresh
_DETOUR = 1 << REASONS.index("detour")


class Transit:
    def __init__(self, plan: FlightPlan, team: Team, starts_enu_m: np.ndarray) -> None:
        self._team = team
        self._margin_m = float(np.median(team.beacons[:, Beacon.MARGIN_M]))
        try:
            spots_enu_m = plan.spread(starts_enu_m, margin_m=self._margin_m)
        except InputError:  # the filter keeps them apart all the same
            spots_enu_m = starts_enu_m[:, :2]
        self.goals_enu_m = np.column_stack([spots_enu_m, starts_enu_m[:, 2]])

    def follow(self, clock_s: Callable[[], float], log: Logbook) -> Generator[None, None, bool]:
        """Wait for the vehicles to arrive. False if the battery runs low on the way."""
        team, began_s = self._team, clock_s()
        nearest_m, progress_s = math.inf, began_s
        deadline_s = began_s + TRANSIT_S + self._left_m().max() / SLOWEST_M_S
        while True:
            yield
            now_s, left_m = clock_s(), self._left_m()
            if now_s - began_s > REFILL_S and team.spare_s < CUT_BEFORE_S:
                return False
            aloft = (team.in_phase(Phase.FLYING) | team.out).all()
            if aloft and left_m.max() < ARRIVED_M + self._margin_m and team.spare_s >= CUT_BEFORE_S:
                return True
            going_round = (team.beacons[~team.out, Beacon.REASONS].astype(np.int64) & _DETOUR).any()
            if not aloft or going_round or left_m.sum() < nearest_m - 0.5:
                nearest_m, progress_s = left_m.sum(), now_s
            if now_s - progress_s > STALLED_S or (aloft and now_s > deadline_s):
                log.note("transit", f"the transit ends with a vehicle {left_m.max():.1f} m from its place")
                return True

    def _left_m(self) -> np.ndarray:
        team = self._team
        return np.linalg.norm(team.beacons[:, Beacon.POSITION] - self.goals_enu_m, axis=1)[~team.out]

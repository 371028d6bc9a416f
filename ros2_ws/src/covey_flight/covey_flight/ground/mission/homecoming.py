"""The end of a flight: waiting until every vehicle is down, or will not be seen to come down."""

from collections.abc import Callable, Generator

import numpy as np

from covey_flight.ground.mission.team import Team
from covey_flight.onboard.messages import Beacon, Phase
from covey_flight.onboard.safety.layers import pitch_m
from covey_flight.plan import FlightPlan

SETTLING_S = 5.0
UNHEARD_S = 40.0


def await_landings(plan: FlightPlan, team: Team, now_s: Callable[[], float], flew: bool) -> Generator:
    deadline_s = now_s() + plan.endurance_s + SETTLING_S  # no battery lasts longer
    yield
    while now_s() < deadline_s:
        # A vehicle says LANDED or GROUNDED only when it has put the autopilot's parameters back.
        busy = (team.phases < Phase.FAILSAFE.value) & ~team.silent & np.isfinite(team.heard_s)
        aloft = ~(team.on_ground | team.in_phase(Phase.PILOTED))
        if not (busy | aloft & (plan.simulated or now_s() < _due_s(plan, team))).any():
            break
        yield
    # A simulator shows a mute vehicle low, but not that it has settled and disarmed.
    deadline_s = now_s() + SETTLING_S * (team.on_ground & (team.phases < Phase.LANDED.value)).any()
    while flew and now_s() < deadline_s:
        yield


def _due_s(plan: FlightPlan, team: Team) -> np.ndarray:
    """When each vehicle will be down at the latest, by its last beacon that held a position."""
    route_m = np.linalg.norm(team.beacons[:, Beacon.POSITION][:, :2] - team.pads.places_m[:, :2], axis=1)
    height_m = plan.limits.task_top_m + pitch_m(plan.limits) * plan.vehicles * team.silent
    return team.beacons[:, Beacon.TIME_S] + UNHEARD_S + route_m + 2 * height_m

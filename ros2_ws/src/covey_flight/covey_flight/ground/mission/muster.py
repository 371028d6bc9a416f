"""Before take-off: waiting for every vehicle, and deciding whether the swarm may fly from where it stands."""

from collections.abc import Callable, Generator

import numpy as np

from covey_flight.ground.mission.forecast import forecast
from covey_flight.ground.mission.ground_plan import origin_around, unsafe_pads
from covey_flight.ground.mission.logbook import Logbook
from covey_flight.ground.mission.team import Team
from covey_flight.onboard.messages import Beacon, Phase
from covey_flight.onboard.safety.filter import HEIGHT_MARGIN_M
from covey_flight.plan import FlightPlan

STEPPED_M = 2.0  # pads that differ in height by this much are worth a word


def muster(
    plan: FlightPlan, team: Team, log: Logbook, starts_enu_m: np.ndarray, started: Callable[[], bool]
) -> Generator[None, None, str | None]:
    """Why the swarm must not take off, or None once it may."""
    for notice in plan.notices:
        log.note("notice", notice)
    began_s = log.time_s
    while not (team.in_phase(Phase.READY).all() and np.isfinite(team.lat_lon_deg).all()):
        if log.time_s - began_s > 2 * plan.ready_timeout_s + 30:
            late = int(np.argmin(team.in_phase(Phase.READY)))
            return f"vehicle {late} " + (
                "was never heard" if np.isnan(team.heard_s[late]) else "is not ready"
            )
        yield
    if not log.origin:
        log.open(origin_around(team.lat_lon_deg, starts_enu_m, plan))
    while np.isnan(team.beacons[:, Beacon.POSITION]).any():
        if log.time_s - began_s > 2 * plan.ready_timeout_s + 60:
            return "the vehicles do not hear the mission node"
        yield

    pads_enu_m = team.beacons[:, Beacon.POSITION]
    if (step_m := -pads_enu_m[:, 2].min()) > STEPPED_M:
        ceiling_m, top_m = plan.layout.fence.max_height_m, plan.limits.task_top_m
        if top_m + step_m > ceiling_m - HEIGHT_MARGIN_M:
            return (
                f"the pads differ in height by {step_m:.1f} m, so a task {top_m:g} m above the highest "
                f"does not fit under a ceiling {ceiling_m:g} m above the lowest"
            )
        log.note("notice", f"the pads differ in height by {step_m:.1f} m: heights count from the highest")
    battery, delay_s = (
        float(team.beacons[:, Beacon.BATTERY].min()),
        float(team.beacons[:, Beacon.DELAY_S].max()),
    )
    if delay_s:
        log.note(
            "notice", f"the slowest MAVLink link takes {delay_s:.1f} s there and back: margins are wider"
        )
    refusal, warning = forecast(plan, pads_enu_m, starts_enu_m, battery, delay_s)
    if warning:
        log.note("notice", warning)
    if refusal:
        return refusal
    how_to_start = (
        "run covey command start FOLDER" if plan.key else "call /swarm/start"
    )  # no services with a key
    log.note("ready", "every vehicle is ready" + ("" if started() else f": {how_to_start}"))
    while not started():
        yield
    if plan.pads_enu_m and plan.simulated:  # these were checked by their true places, before the start
        return None
    refusal = unsafe_pads(team.beacons[:, Beacon.POSITION], team.beacons[:, Beacon.MARGIN_M], plan)
    return refusal or (None if plan.may_arm else "every check passed, but Covey arms only with --arm")

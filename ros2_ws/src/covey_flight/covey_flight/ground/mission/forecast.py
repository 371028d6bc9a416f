"""Before take-off: how much of the task the battery allows."""

import math
from typing import NamedTuple

import numpy as np

from covey_flight.onboard import guidance
from covey_flight.onboard.battery import RESERVE, drain_per_s, usable_s
from covey_flight.onboard.homing import MOST_QUEUED, QUEUE_S, cruise_m_s, homing_s
from covey_flight.onboard.safety.layers import layer_heights_m
from covey_flight.onboard.safety.routes import Routes
from covey_flight.plan import FlightPlan

CUT_BEFORE_S = 5.0  # the ground ends the task this long before a vehicle would leave it by itself
TAKE_OFF_S = 8.0  # to arm and lift off, and to settle at the start


class Forecast(NamedTuple):
    refusal: str | None = None
    notice: str | None = None


def farthest_m(plan: FlightPlan, pads_enu_m: np.ndarray) -> float:
    """How far from a pad the task can take a vehicle, in a straight line."""
    pads = pads_enu_m[:, :2] @ (1, 1j)
    (west, south, *_), (east, north, *_) = plan.motion.low, plan.motion.high
    corners = np.array([plan.spot_enu_m((x, y))[:2] for x in (west, east) for y in (south, north)]) @ (1, 1j)
    fence = np.array(plan.layout.fence.keep_in.vertices) @ (1, 1j)
    return float(min(np.abs(outline[:, None] - pads).max() for outline in (corners, fence)))


def forecast(
    plan: FlightPlan, pads_enu_m: np.ndarray, starts_enu_m: np.ndarray, battery: float, delay_s: float
) -> Forecast:
    """`battery` is the weakest vehicle's share. In simulation each episode has a fresh one."""
    limits, step_s = plan.limits, plan.scale.step_s
    pads = pads_enu_m[:, :2] @ (1, 1j)
    starts, fence = starts_enu_m[:, :2] @ (1, 1j), plan.layout.fence
    routes = Routes(fence.room, fence.free)
    routes_m = np.array([routes.length_m(pad, start) for pad, start in zip(pads, starts, strict=True)])
    out_m, round_m = routes_m.max(), (routes_m - np.abs(starts - pads)).max()

    out_s = TAKE_OFF_S + starts_enu_m[:, 2].max() / guidance.CLIMB_M_S + out_m / cruise_m_s(limits, delay_s)
    out_s += QUEUE_S * min(plan.vehicles - 1, MOST_QUEUED)
    left_s = usable_s(battery, drain_per_s(plan)) - CUT_BEFORE_S - out_s
    layers_m = layer_heights_m(pads, fence, fence.max_height_m, limits)

    def steps_left(vehicle: int, route_m: float, height_m: float) -> int:
        layer_m = None if layers_m is None else layers_m[vehicle]
        home_s = homing_s(route_m, height_m, layer_m, plan.vehicles, limits, delay_s)
        return math.floor((left_s - home_s) / step_s)

    team, far_m = range(plan.vehicles), farthest_m(plan, pads_enu_m) + round_m
    most = min(map(steps_left, team, routes_m, starts_enu_m[:, 2]))
    least = min(most, *(steps_left(vehicle, far_m, limits.task_top_m) for vehicle in team))
    steps = plan.spec.max_steps * (1 if plan.simulated else len(plan.episode_keys))
    battery_words = f"a battery of {plan.endurance_s / 60:g} minutes" + f" at {battery:.0%}" * (
        battery < 0.95
    )
    if most < 1:
        return Forecast(
            refusal=f"{battery_words} cannot fly {out_m:.0f} m to the task and back, and land with "
            f"{RESERVE:.0%} left: give the vehicles' true --endurance, or move the pads nearer"
        )
    if least >= steps:
        return Forecast()
    allowed = f"about {max(least, 1)} to {min(most, steps)}" if max(least, 1) < most else f"about {most}"
    return Forecast(
        notice=f"the task {'will' if most < steps else 'may'} be cut short: {battery_words} allows {allowed} "
        f"of its {steps} steps, to be home with {RESERVE:.0%} left"
    )

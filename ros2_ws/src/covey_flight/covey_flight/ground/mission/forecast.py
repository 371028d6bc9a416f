"""Before take-off: how much of the task the battery allows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covey.world.battery import MOST_QUEUED, QUEUE_S, RESERVE, usable_s
from covey_flight.onboard import guidance
from covey_flight.onboard.battery import drain_per_s
from covey_flight.onboard.homing import cruise_m_s, homing_s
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


def _too_short_to_climb(
    plan: FlightPlan, pads_enu_m: np.ndarray, battery: float, delay_s: float
) -> str | None:
    """A mission lasts as long as its battery, which need only get every vehicle to its layer and back."""
    limits, fence, ground_m = plan.limits, plan.layout.fence, pads_enu_m[:, 2]
    layers_m = layer_heights_m(
        pads_enu_m[:, :2] @ (1, 1j), fence, fence.max_height_m + ground_m.min(), limits
    )
    top_m = float(np.max((limits.task_top_m if layers_m is None else layers_m) - ground_m))
    needs_s = TAKE_OFF_S + top_m / limits.max_climb_m_s + plan.scale.step_s
    needs_s += homing_s(0.0, top_m, None, plan.vehicles, limits, delay_s)
    if usable_s(battery, drain_per_s(plan)) >= needs_s:
        return None
    return (
        f"{_battery_words(plan, battery)} cannot climb to {top_m:.0f} m and land with {RESERVE:.0%} left. "
        f"That takes a full one of {_minutes_for(plan, needs_s):g}: give the true --endurance, "
        "lower height_m, or fly fewer vehicles"
    )


def _battery_words(plan: FlightPlan, battery: float) -> str:
    return f"a battery of {plan.endurance_s / 60:g} minutes" + f" at {battery:.0%}" * (battery < 0.95)


def _minutes_for(plan: FlightPlan, needs_s: float) -> float:
    return math.ceil(needs_s / usable_s(1.0, drain_per_s(plan)) * plan.endurance_s / 6) / 10


def forecast(
    plan: FlightPlan, pads_enu_m: np.ndarray, starts_enu_m: np.ndarray, battery: float, delay_s: float
) -> Forecast:
    """`battery` is the weakest vehicle's share. In simulation each episode has a fresh one."""
    if plan.spec.mission:
        return Forecast(refusal=_too_short_to_climb(plan, pads_enu_m, battery, delay_s))
    limits, step_s = plan.limits, plan.scale.step_s
    pads = pads_enu_m[:, :2] @ (1, 1j)
    starts, fence = starts_enu_m[:, :2] @ (1, 1j), plan.layout.fence
    routes = Routes(fence.room, fence.free)
    routes_m = np.array([routes.length_m(pad, start) for pad, start in zip(pads, starts, strict=True)])
    out_m, round_m = routes_m.max(), (routes_m - np.abs(starts - pads)).max()

    ground_m, heights_m = pads_enu_m[:, 2], starts_enu_m[:, 2]
    layers_m = layer_heights_m(pads, fence, fence.max_height_m + ground_m.min(), limits)

    def way_home_s(routes_m: ArrayLike, heights_m: ArrayLike) -> float:
        """Of the vehicle that would take longest."""
        layers = [None] * len(pads) if layers_m is None else layers_m - ground_m
        ways = zip(*np.broadcast_arrays(routes_m, heights_m - ground_m), layers, strict=True)
        return max(
            homing_s(route, height, layer, len(pads), limits, delay_s) for route, height, layer in ways
        )

    out_s = (
        TAKE_OFF_S + (heights_m - ground_m).max() / guidance.CLIMB_M_S + out_m / cruise_m_s(limits, delay_s)
    )
    queue_s = QUEUE_S * min(plan.vehicles - 1, MOST_QUEUED)
    has_s = usable_s(battery, drain_per_s(plan))
    battery_words = _battery_words(plan, battery)
    if has_s < (needs_s := out_s + queue_s + step_s + CUT_BEFORE_S + way_home_s(routes_m, heights_m)):
        minutes = _minutes_for(plan, needs_s)
        way, remedies = "", "or move the pads nearer"
        if layers_m is not None:
            way = f", by way of a layer {layers_m.max():.0f} m up should the radio fail,"
            remedies = "move the pads nearer, or fly fewer vehicles"
        return Forecast(
            refusal=f"{battery_words} cannot fly {out_m:.0f} m to the task and back{way} and land with "
            f"{RESERVE:.0%} left. That takes a full one of {minutes:g}: give the true --endurance, {remedies}"
        )
    task_s = has_s - CUT_BEFORE_S - out_s
    most = math.floor((task_s - way_home_s(routes_m.min(), heights_m)) / step_s)
    far_s = way_home_s(farthest_m(plan, pads_enu_m) + round_m, limits.task_top_m)
    least = min(math.floor((task_s - queue_s - far_s) / step_s), most)
    steps = plan.spec.max_steps * (1 if plan.simulated else len(plan.episode_keys))
    if least >= steps:
        return Forecast()
    allowed = f"about {max(least, 1)} to {min(most, steps)}" if max(least, 1) < most else f"about {most}"
    return Forecast(
        notice=f"the task {'will' if most < steps else 'may'} be cut short: {battery_words} allows {allowed} "
        f"of its {steps} steps, to be home with {RESERVE:.0%} left"
    )

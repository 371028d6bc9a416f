"""Makes a mission's rules and a flight's flags say the same, so that training can play the same episode."""

import math
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.sites.distances import ENDURANCE_MINUTES
from covey.sites.layout import Layout
from covey.tasks.registry import make_task
from covey_flight.ground.mission.ground_plan import unsafe_pads
from covey_flight.onboard.safety.layers import layer_count, pitch_m
from covey_flight.onboard.safety.limits import Limits
from covey_flight.plan import FlightPlan
from covey_sim.options import FlyOptions, Options

HEARD_FROM_S = 4.0  # two that share a layer must hear each other this long before one could reach the other
_RULES_OF_FLAGS = {"wind": "wind_m_s", "endurance": "endurance_minutes", "position_error": "position_error_m"}


def matched(name: str, task: Any, options: Options) -> tuple[Any, Options]:
    """The task with the flags among its rules, and the flags with what only its rules said."""
    connected = isinstance(options, FlyOptions) and bool(options.connect)
    if options.episodes > 1:
        raise InputError("a mission is one sortie on one battery, so --episodes must be 1: change --seed")
    if connected and options.site is None:
        raise InputError("a mission flies on a real site, so --connect needs --site")
    if options.rules.get("lost_vehicles"):
        raise InputError("rules.lost_vehicles is for training: rehearse with --fault kill:VEHICLE@SECONDS")
    pitch = pitch_m(Limits(separation_m=options.separation))
    if "layer_pitch_m" in options.rules and not math.isclose(task.rules.layer_pitch_m, pitch):
        raise InputError(f"in flight, rules.layer_pitch_m follows from --separation: it is {pitch:g}")
    changes = {"lost_vehicles": 0, "layer_pitch_m": pitch}
    for flag, rule in _RULES_OF_FLAGS.items():
        if (value := getattr(options, flag)) != Options.model_fields[flag].default:
            if options.rules.get(rule, value) != value:
                raise InputError(f"--{flag.replace('_', '-')} and rules.{rule} differ: give one of them")
            changes[rule] = value
    task = make_task(name, task.rules.model_dump() | changes)
    rules = task.rules
    flags = {"wind": rules.wind_m_s}
    if rules.endurance_minutes != ENDURANCE_MINUTES or "endurance_minutes" in options.rules:
        flags["endurance"] = rules.endurance_minutes
    if not connected and options.autopilot != "px4":
        flags["position_error"] = rules.position_error_m
    return task, type(options).parse(dict(options) | flags)


def on_site(name: str, task: Any, key: int, connected: bool) -> tuple[Any, Layout]:
    """The task with its site and pads among its rules. With no site, they are those that `key` draws."""
    rules = task.rules
    if connected and len(rules.site.pads) < rules.vehicles:  # the vehicles will say where they stand
        rules = rules.model_copy(update={"site": rules.site.model_copy(update={"pads": ()})})
    site = task.site_of(rules, key)
    own_pads = site.pads if rules.site and rules.site.pads else None
    layout = Layout(name=site.name, origin=site.origin, fence=site.fence, pads=own_pads)
    return make_task(name, rules.model_dump() | {"site": site.model_dump()}), layout


def with_pads(plan: FlightPlan, task: Any, starts_enu_m: np.ndarray) -> tuple[FlightPlan, np.ndarray]:
    """The plan with its base and wind, and the pads [vehicles, 2]. `task` has begun the episode."""
    found = {"base_enu_m": task.rules.site.base, "downwind_rad": float(np.angle(task.weather["wind"][0]))}
    pads, margins_m = starts_enu_m[:, :2], np.full(plan.vehicles, plan.expected_margin_m)
    if plan.layout.pads is None and unsafe_pads(np.pad(pads, ((0, 0), (0, 1))), margins_m, plan):
        pads = plan.spread(starts_enu_m)  # Covey laid them out, and wide margins need them further apart
        found["rules"] = plan.rules_from(pads)
    plan = plan.model_copy(update=found)
    _check_reach(plan, pads)
    _check_shared_layers(plan)
    return plan, pads


def _check_shared_layers(plan: FlightPlan) -> None:
    layers = layer_count(plan.layout.fence.max_height_m, plan.limits)
    needed_m = HEARD_FROM_S * plan.limits.max_speed_m_s
    if layers < plan.vehicles and (plan.radio.range_m or math.inf) < needed_m:
        raise InputError(
            f"the ceiling has room for {layers} of {plan.vehicles} layers, and vehicles that share one need"
            f" a radio range of {needed_m:g} m at this speed: fly fewer, slower or lower"
        )


def _check_reach(plan: FlightPlan, pads: np.ndarray) -> None:
    """The order to take off needs the ground's link, which the user may not know follows the radio."""
    reach, remedy = plan.ground_reach, "give the radio file a [ground] table that reaches them"
    if reach.loss == 1:
        raise InputError(f"the base's link loses every message, so the vehicles cannot be started: {remedy}")
    far_m = np.linalg.norm(pads - (plan.base_enu_m or pads.mean(axis=0)), axis=1).max()
    if plan.simulated and far_m > (reach.range_m or math.inf):
        raise InputError(f"the pads are up to {far_m:.0f} m from the base, beyond its link's range: {remedy}")

"""The simulated vehicles of a mission: they climb, follow their courses, and turn for home in time."""

import math

import numpy as np

from covey.compiled import kernel
from covey.errors import InputError
from covey.sites.mission_site import MissionSite
from covey.tasks.draws import uniform_draw
from covey.tasks.mission.briefing import PAD_REACH_M, Charts, roads_at
from covey.tasks.mission.conditions import Conditions
from covey.tasks.mission.rules import MissionRules
from covey.world import battery
from covey.world.battery import CLIMB_M_S, SINK_M_S, WINDING
from covey.world.layers import headroom_m, layer_ranks
from covey.world.plane import inside, length
from covey.world.response import fly
from covey.world.routes import route_m

SEES_FROM_BELOW_M = 2.0  # a vehicle this far under the lowest layer is still at its working height
LIFT_OFF_S = 1.5  # to reach the full rate of climb, and to slow down at the top
TOUCHDOWN_S = 2.0  # the last metres are slower
WANDER_S = 8.0  # how long an estimate's error lasts
GUST_SHARE = 0.02  # of the wind's speed: what the autopilot leaves of a gust
OVER_PAD_M = PAD_REACH_M + 1

BODY = np.dtype(
    [
        ("state", complex, 3),  # position, velocity and setpoint
        ("error", complex),  # of its estimate
        ("up_m", float),
        ("layer_m", float),
        ("landing_s", float),  # from above its pad to the ground
        ("lost_s", float),  # when it fails
        ("spare_s", float),
        ("homing", bool),
        ("descending", bool),
    ],
    align=True,
)
WEATHER = np.dtype(
    [
        ("wind", complex),
        ("lag_s", float),
        ("error_m", float),
        ("speed_m_s", float),
        ("homing_m_s", float),
        ("usable_s", float),
        ("range_m", float),
        ("loss", float),
    ],
    align=True,
)


def layers_m(rules: MissionRules, site: MissionSite) -> np.ndarray:
    """The height at which each vehicle works. Under a low ceiling, some share one."""
    room_m = site.fence.max_height_m - headroom_m(rules.layer_pitch_m) - rules.height_m
    if room_m < 0 or rules.height_m < site.fence.min_height_m:
        low_m, high_m = site.fence.min_height_m, site.fence.max_height_m - headroom_m(rules.layer_pitch_m)
        raise InputError(f"height_m is {rules.height_m:g}, and this site allows {low_m:g} to {high_m:g}")
    count = math.floor(room_m / rules.layer_pitch_m) + 1
    return rules.height_m + rules.layer_pitch_m * layer_ranks(
        np.array(site.pads) @ (1, 1j), site.fence, count
    )


def on_pads(
    rules: MissionRules, site: MissionSite, given: Conditions, rng: np.random.Generator
) -> np.ndarray:
    """A `BODY` for each of the rules' vehicles. Those that the episode leaves out are lost from the start."""
    bodies, team = np.zeros(rules.vehicles, BODY), given.vehicles
    bodies["state"][:, 0] = np.resize(np.array(site.pads) @ (1, 1j), rules.vehicles)
    bodies["layer_m"][:team] = layers_m(rules, site)
    bodies["landing_s"] = bodies["layer_m"] / SINK_M_S + TOUCHDOWN_S + battery.arrival_s(team)
    bodies["lost_s"][:team] = np.inf
    victims = rng.permutation(team)[: given.lost_vehicles]
    bodies["lost_s"][victims] = rng.uniform(0, rules.sortie_s, len(victims))
    return bodies


def weather_of(rules: MissionRules, given: Conditions) -> tuple:
    """One `WEATHER`."""
    wind_m_s = abs(given.wind)
    usable_s = battery.usable_s(1.0, battery.drain_per_s(60 * rules.endurance_minutes, wind_m_s))
    speeds = given.speed_m_s, min(given.speed_m_s, battery.upwind_m_s(wind_m_s))
    return given.wind, given.lag_s, given.position_error_m, *speeds, usable_s, given.range_m, given.loss


@kernel
def _noise(key: np.uint64, index: int) -> complex:
    """Of unit RMS."""
    return math.sqrt(6) * complex(uniform_draw(key, 2 * index) - 0.5, uniform_draw(key, 2 * index + 1) - 0.5)


@kernel
def fly_a_second(
    charts: Charts,
    pads: np.ndarray,
    bodies: np.ndarray,
    weather: np.ndarray,
    courses: np.ndarray,
    keys: np.ndarray,
    seconds: np.ndarray,
) -> None:
    """`seconds` is each episode's time so far."""
    memory = math.exp(-1 / WANDER_S)
    for env in range(len(bodies)):
        walls, air, now_s = roads_at(charts, env).walls, weather[env], seconds[env] + 1
        for vehicle, body in enumerate(bodies[env]):
            state, draw = body["state"], 2 * (now_s * bodies.shape[1] + vehicle)
            if now_s > body["lost_s"] or body["descending"]:
                body["up_m"], state[1] = max(body["up_m"] - SINK_M_S, 0), 0
            elif body["up_m"] < body["layer_m"] and not body["homing"]:
                body["up_m"] = min(max(now_s - LIFT_OFF_S, 0) * CLIMB_M_S, body["layer_m"])
                if body["up_m"] == body["layer_m"]:
                    state[0] = inside(walls, state[0])
            else:
                fresh = math.sqrt(1 - memory**2) * air["error_m"] * _noise(keys[env], draw)
                body["error"] = memory * body["error"] + fresh
                state[1] += GUST_SHARE * length(air["wind"]) * _noise(keys[env], draw + 1)
                fly(
                    courses[env, vehicle],
                    state,
                    walls,
                    1.0,
                    air["speed_m_s"],
                    air["lag_s"],
                    air["wind"],
                    body["error"],
                )
                body["descending"] = body["homing"] and length(state[0] - pads[env, vehicle]) < OVER_PAD_M


@kernel
def review_batteries(
    envs: np.ndarray,
    charts: Charts,
    pads: np.ndarray,
    bodies: np.ndarray,
    weather: np.ndarray,
    seconds: np.ndarray,
) -> None:
    for env in envs:
        roads, air = roads_at(charts, env), weather[env]
        for vehicle, body in enumerate(bodies[env]):
            if not body["homing"] and seconds[env] < body["lost_s"]:
                home_s = (
                    WINDING
                    * route_m(roads, body["state"][0] + body["error"], pads[env, vehicle])
                    / air["homing_m_s"]
                )
                body["spare_s"] = air["usable_s"] - seconds[env] - home_s - body["landing_s"]
                body["homing"] = body["spare_s"] < 0

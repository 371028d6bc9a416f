"""Scripted patrols. Each runs on the vehicles, and knows what the policy knows."""

from typing import TYPE_CHECKING

import numpy as np

from covey.compiled import kernel
from covey.tasks.mission import lanes, waypoints
from covey.tasks.mission.briefing import roads_at
from covey.tasks.patrol.places import LATTICE_PITCH, PatrolBriefing, tour_order
from covey.tasks.patrol.proposals import FRESH_S, REACH_M, leg_m, touch_point
from covey.world.plane import length

if TYPE_CHECKING:
    from covey.tasks.patrol.onboard import PatrolOnboard

# Each was tuned for its own best score.
TOUR_REACH_M = 8.0
GREEDY_POWER = 0.5
PHASES = 24


def stations(onboard: "PatrolOnboard") -> None:
    """Each vehicle hovers at the place nearest to one centre of the places' weighted k-means."""
    waypoints.follow(onboard, _stations, 1.0, repeat=True)


def tour(onboard: "PatrolOnboard") -> None:
    """The vehicles space themselves evenly on a short tour through the places themselves."""
    waypoints.follow(onboard, _spaced_on_tour, TOUR_REACH_M, repeat=True)


def scheduled(onboard: "PatrolOnboard") -> None:
    """Each flies its part of a schedule that was annealed before take-off. With no schedule, it is `tour`."""
    briefing, due = onboard.briefing, onboard.due(np.arange(len(onboard.goals)))
    unscheduled = np.flatnonzero(briefing.schedules[:, 0, 0] < 0).tolist()
    waypoints.follow(onboard, _spaced_on_tour, TOUR_REACH_M, repeat=True, envs=unscheduled)
    positions = onboard.own["position"]
    for env, held in zip(*np.nonzero(due[..., 0] >= 0), strict=True):
        spot, then = briefing.places["spot"][env, due[env, held]]
        touch = touch_point(positions[env, held], spot, then, briefing.rounds["radius_m"][env])
        onboard.head_for((env, held), touch, then, REACH_M)


def greedy(onboard: "PatrolOnboard") -> None:
    """To the place with the most weighted idleness for its distance, unless a nearer peer is going there."""
    briefing = onboard.briefing
    given = (
        briefing.places,
        briefing.rounds,
        onboard.numbers,
        onboard.team,
        onboard.seen_s,
        onboard.rules.step_s,
    )
    onboard.head_for(..., _idlest(*given, GREEDY_POWER))


def _stations(briefing: PatrolBriefing, env: int) -> list[np.ndarray]:
    places, vehicles = briefing.places_of(env), briefing.team[env]
    spots, weights = places["spot"], places["weight"]
    centres = spots[np.linspace(0, len(spots) - 1, vehicles).round().astype(int)]
    for _ in range(30):
        nearest = np.abs(spots[:, None] - centres).argmin(axis=1)
        members = (nearest == np.arange(vehicles)[:, None]) * weights
        centres = np.where(members.any(axis=1), members @ spots / members.sum(axis=1).clip(1e-9), centres)
    return list(spots[np.abs(spots[:, None] - centres).argmin(axis=0), None])


def _spaced_on_tour(briefing: PatrolBriefing, env: int) -> list[np.ndarray]:
    """Each joins where, allowing for its way there, the spacing comes out even."""
    places, roads, vehicles = briefing.places_of(env), roads_at(briefing.charts, env), briefing.team[env]
    base = briefing.pads[env, :vehicles].mean()
    if briefing.sites[env].targets:
        path = places["spot"][tour_order(places)]
    else:
        pitch_m = LATTICE_PITCH * briefing.footprint_radius_m[env]
        path = lanes.mown(roads, np.isfinite, pitch_m, base, briefing.speed_m_s[env])
    options = []
    for way in (path, path[::-1]):
        closed = np.append(way, way[0])
        along_m = np.concatenate([[0], lanes.legs_m(roads, closed).cumsum()])
        whole_m = max(along_m[-1], 1.0)
        stations_m = np.linspace(0, whole_m, 50 * vehicles, endpoint=False)
        stations = np.interp(stations_m, along_m, closed)
        lags = np.exp(2j * np.pi * (stations_m - np.abs(stations - base)) / whole_m)
        for phase in np.arange(PHASES) / PHASES:
            wanted = np.exp(2j * np.pi * (phase + np.arange(vehicles)) / vehicles)
            joins = np.abs(lags - wanted[:, None]).argmin(axis=1)
            options.append(
                (np.abs(stations[joins] - base).sum(), way, along_m.searchsorted(stations_m[joins]))
            )
    _, way, firsts = min(options, key=lambda option: option[0])
    return [np.roll(way, -first) for first in firsts]


@kernel
def _idlest(
    places: np.ndarray,
    rounds: np.ndarray,
    numbers: np.ndarray,
    team: np.ndarray,
    seen_s: np.ndarray,
    step_s: float,
    power: float,
) -> np.ndarray:
    goals = np.empty(team.shape[:2], np.complex128)
    for env, round_ in enumerate(rounds):
        for held, me in enumerate(numbers):
            own = team[env, held, me]
            here, heading = own["position"], own["velocity"] / max(length(own["velocity"]), 2.0)
            goals[env, held], most = own["goal"], 0.0
            for index, place in enumerate(places[env, : round_["places"]]):
                spot, idle_s = place["spot"], own["step"] * step_s - seen_s[env, held, index]
                way_m = leg_m(here, heading, spot, round_["radius_m"])
                value = (place["weight"] * idle_s) ** power / way_m
                if value <= most:
                    continue
                for number, peer in enumerate(team[env, held]):
                    fresh = (
                        number != me and peer["on_task"] and (own["step"] - peer["step"]) * step_s < FRESH_S
                    )
                    if fresh and length(peer["goal"] - spot) < round_["radius_m"]:
                        value *= length(peer["position"] - spot) > length(here - spot)
                if value > most:
                    goals[env, held], most = spot, value
    return goals

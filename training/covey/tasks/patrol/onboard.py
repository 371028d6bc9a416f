"""A patrolling vehicle: when it knows each place to have been seen, and the choices for its policy."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from covey.compiled import kernel
from covey.tasks.base import Envs
from covey.tasks.mission.briefing import Charts, roads_at, widened
from covey.tasks.mission.onboard import KEEP_COURSE, Script
from covey.tasks.mission.proposing import ProposingOnboard
from covey.tasks.patrol import baselines, proposals
from covey.tasks.patrol.places import PatrolBriefing, see
from covey.tasks.patrol.proposals import (
    ACTIONS,
    EACH_FEATURES,
    FAR,
    NEAR,
    OWN_FEATURES,
    REACH_M,
    SCHEDULED,
    Peers,
    crowd,
    leg_m,
)
from covey.world.plane import dot, length, unit
from covey.world.routes import Roads, route_m

JUST_SEEN_S, MOST_SKIPPED = 4.0, 4  # the second is in one step
_OWN, _EACH = len(OWN_FEATURES), len(EACH_FEATURES)


class PatrolOnboard(ProposingOnboard):
    scripts: ClassVar[dict[str, Script]] = {
        "stations": baselines.stations,
        "tour": baselines.tour,
        "greedy": baselines.greedy,
        "scheduled": baselines.scheduled,
    }
    actions, own_features, each_features = ACTIONS, OWN_FEATURES, EACH_FEATURES

    def __init__(self, briefing: PatrolBriefing, numbers: Sequence[int]) -> None:
        super().__init__(briefing, numbers)
        self.seen_s = np.zeros((*self.goals.shape, 0))
        self.targets = np.zeros(self.goals.shape, np.int64)  # the place that each is making for, or -1
        self.visits = np.zeros(self.goals.shape, np.int64)  # of its schedule, that are done
        self.candidates = np.zeros(self.proposed.shape, np.int64)
        self.thens = np.zeros_like(self.proposed)

    def reset(self, envs: Envs) -> None:
        super().reset(envs)
        self.seen_s = widened(self.seen_s, len(self.numbers), self.briefing.places.shape[1])
        self.seen_s[envs], self.targets[envs], self.visits[envs] = 0, -1, 0

    def update_map(self, envs: Envs) -> None:
        places = self.briefing.places
        given = places["spot"], places["weight"], self.briefing.rounds, self.rules.step_s
        _note_visits(envs, *given, self.team, self.trails, self.seen_s)

    def due(self, envs: Envs) -> np.ndarray:
        """[all envs, held, 2]: the next two places on each schedule, or -1. One just seen is skipped."""
        self.briefing.make_schedules(envs)
        recent_s = np.maximum(self.steps * self.rules.step_s - JUST_SEEN_S, 0)
        return _due(envs, self.briefing.schedules, self.numbers, self.seen_s, recent_s, self.visits)

    def propose(self, envs: Envs) -> None:
        briefing, due = self.briefing, self.due(envs)
        self.thens[envs, :, KEEP_COURSE] = self.goals["then"][envs]
        given = (
            briefing.charts,
            briefing.pads,
            briefing.speed_m_s,
            briefing.places,
            briefing.rounds,
            briefing.team,
        )
        known = self.numbers, self.team, self.working, self.seen_s, self.targets, due, self.spare_s
        times_s = self.rules.step_s, self.rules.sortie_s
        _propose(envs, *given, *known, *times_s, self.features, self.candidates, self.proposed, self.thens)

    def choose(self, actions: np.ndarray) -> None:
        """Keeping the course to a place still moves the spot at which it is passed."""
        if (self.proposed_at == self.steps).all() or (actions != KEEP_COURSE).any():
            which, chosen = self.legal_choices(actions, self.working)
            self.head_for(which, self.proposed[chosen], self.thens[chosen], REACH_M)
            self.targets[which] = self.candidates[chosen]


@kernel
def _note_visits(
    envs: Envs,
    spots: np.ndarray,
    weights: np.ndarray,
    rounds: np.ndarray,
    step_s: float,
    team: np.ndarray,
    trails: np.ndarray,
    seen_s: np.ndarray,
) -> None:
    for env in envs:
        own_spots, radius_m = spots[env, : rounds[env]["places"]], rounds[env]["radius_m"]
        for held in range(team.shape[1]):
            for owner, known in enumerate(team[env, held]):
                for step in range(max(known["mapped"], 1), known["points"]):
                    start, end = (
                        complex(trails[env, held, owner, step - 1]),
                        complex(trails[env, held, owner, step]),
                    )
                    if np.isfinite(start + end):
                        see(own_spots, weights[env], seen_s[env, held], start, end, radius_m, step * step_s)


@kernel
def _due(
    envs: Envs,
    schedules: np.ndarray,
    numbers: np.ndarray,
    seen_s: np.ndarray,
    recent_s: np.ndarray,
    visits: np.ndarray,
) -> np.ndarray:
    due = np.full((*visits.shape, 2), -1)
    for env in envs:
        for held, me in enumerate(numbers):
            route, visit = schedules[env, me], visits[env, held]
            if route[0] < 0:
                continue
            for _ in range(MOST_SKIPPED):
                if seen_s[env, held, route[visit]] > recent_s[env]:
                    visit = visit + 1 if route[visit + 1] >= 0 else 0  # one that runs out begins again
            visits[env, held] = visit
            due[env, held, 0], due[env, held, 1] = (
                route[visit],
                route[visit + 1 if route[visit + 1] >= 0 else 0],
            )
    return due


@kernel
def _propose(
    envs: Envs,
    charts: Charts,
    pads: np.ndarray,
    speeds_m_s: np.ndarray,
    places: np.ndarray,
    rounds: np.ndarray,
    flying: np.ndarray,
    numbers: np.ndarray,
    team: np.ndarray,
    working: np.ndarray,
    seen_s: np.ndarray,
    targets: np.ndarray,
    due: np.ndarray,
    spare_s: np.ndarray,
    step_s: float,
    sortie_s: float,
    features: np.ndarray,
    candidates: np.ndarray,
    proposed: np.ndarray,
    thens: np.ndarray,
) -> None:
    for env in envs:
        roads, own_places = roads_at(charts, env), places[env, : rounds[env]["places"]]
        for held, me in enumerate(numbers):
            if working[env, held]:
                given = roads, own_places, rounds[env], pads[env, me], speeds_m_s[env], flying[env]
                known = me, team[env, held], seen_s[env, held], targets[env, held], due[env, held]
                times_s = step_s, sortie_s, max(spare_s[env, held], 0.0)
                outputs = features[env, held], candidates[env, held], proposed[env, held], thens[env, held]
                _propose_one(*given, *known, *times_s, *outputs)


@kernel
def _propose_one(
    roads: Roads,
    places: np.ndarray,
    round_: np.void,
    pad: complex,
    speed_m_s: float,
    flying: int,
    me: int,
    team: np.ndarray,
    seen_s: np.ndarray,
    target: int,
    due: np.ndarray,
    step_s: float,
    sortie_s: float,
    spare_s: float,
    features: np.ndarray,
    candidates: np.ndarray,
    proposed: np.ndarray,
    thens: np.ndarray,
) -> None:
    here, velocity, step = team[me]["position"], team[me]["velocity"], team[me]["step"]
    radius_m, mean_leg_m, period_s = round_["radius_m"], round_["leg_m"], round_["period_s"]
    heading, spare_m, home_m = velocity / max(length(velocity), 2.0), spare_s * speed_m_s, length(pad - here)
    peers = Peers(np.empty(len(team), np.complex128), np.empty(len(team), np.complex128), np.empty(len(team)))
    count = heard = 0
    for number, peer in enumerate(team):
        if number != me and peer["on_task"]:
            peers.positions[count], peers.goals[count] = peer["position"], peer["goal"]
            peers.unheard_s[count] = (step - peer["step"]) * step_s
            count, heard = count + 1, heard + (step - peer["step"] <= 3)
    peers = Peers(peers.positions[:count], peers.goals[:count], peers.unheard_s[:count])
    worth = proposals.worths(places, seen_s, step * step_s, round_, here, peers)
    beat_m = mean_leg_m * math.sqrt(len(places) / (count + 1))  # the side of one vehicle's share

    values, stride = np.zeros(len(candidates)), 1 + len(places) // proposals.WIDE_SAMPLES
    candidates[:] = -1
    near, far = slice(1, 1 + NEAR), slice(1 + NEAR, 1 + NEAR + FAR)
    candidates[SCHEDULED] = due[0]
    if target >= 0 and target != due[0] and worth[target] > 0:
        candidates[KEEP_COURSE] = target
    for index, place in enumerate(places):
        distance_m = length(place["spot"] - here)
        value = worth[index] / (distance_m + 0.5 * mean_leg_m)
        if value <= values[NEAR] or index == candidates[KEEP_COURSE] or index == due[0]:
            continue
        if distance_m + length(place["spot"] - pad) - 2 * radius_m < spare_m + home_m:
            proposals.keep_best(values[near], candidates[near], value, index)
    for index in range(0, len(places), stride):
        spot = places[index]["spot"]
        reachable = length(spot - here) + length(spot - pad) < spare_m + home_m
        if reachable and index != due[0] and not (candidates[: 1 + NEAR] == index).any():
            value = worth[index] / (
                (length(spot - here) + beat_m) * (1 + 2 * crowd(peers, spot, beat_m / 2, False))
            )
            proposals.keep_best(values[far], candidates[far], value, index)

    mean_worth = max(worth.mean(), 0.05)
    for index, value in enumerate(
        (
            1 - step * step_s / sortie_s,
            math.log1p(spare_s / period_s),
            math.exp(-spare_s / 60),
            length(velocity) / speed_m_s,
            math.sqrt(mean_worth),
            math.log(len(places) / (count + 1)) / 4,
            math.log(period_s / 200) / 2,
            radius_m / mean_leg_m,
            heard / (heard + 3),
            crowd(peers, here, beat_m / 2, False),
            (count + 1) / flying,
            math.log1p(peers.unheard_s.max() / 60) if count else 0.0,
        )
    ):
        features[index] = value
    if candidates.max() >= 0:
        proposed[KEEP_COURSE] = np.nan
    for action, index in enumerate(candidates):
        if index < 0:
            continue
        spot, direction = places[index]["spot"], unit(places[index]["spot"] - here)
        first_m = leg_m(here, heading, spot, radius_m) + route_m(roads, here, spot) - length(spot - here)
        after, of_two, of_four, on_tour = proposals.chain(places, worth, round_, index, direction, first_m)
        then = places[due[1] if action == SCHEDULED else after]["spot"]
        proposed[action], thens[action] = proposals.touch_point(here, spot, then, radius_m), then
        lead_m, claimed = 4 * mean_leg_m, 0.0
        for peer, goal in enumerate(peers.goals):
            if peers.unheard_s[peer] < proposals.FRESH_S:
                lead_m = min(lead_m, length(goal - peers.positions[peer]) + length(spot - goal) - first_m)
                claimed = max(claimed, 1.0 * (length(spot - goal) < radius_m))
        for column, value in enumerate(
            (
                math.log1p(worth[index] / mean_worth),
                math.log1p(first_m / mean_leg_m),
                math.log1p(worth[index] / mean_worth / (first_m / mean_leg_m + 0.3)),
                math.log1p(of_two / mean_worth),
                math.log1p(of_four / mean_worth),
                math.log1p(on_tour / mean_worth),
                math.log1p(
                    2 * (count + 1) * proposals.wide_worth(places, worth, spot, beat_m / 2) / mean_worth
                ),
                (1 - dot(heading, direction)) / 2,
                math.tanh(lead_m / (2 * mean_leg_m)),
                claimed,
                crowd(peers, spot, beat_m / 2, False),
                crowd(peers, spot, 1.2 * beat_m, False) / 2,
                math.log1p(crowd(peers, spot, beat_m, True)),
                1.0 * (index == target),
                1.5 * (action == SCHEDULED),
                first_m / (first_m + spare_m + 1),
                dot(direction, unit(pad - here)),
            )
        ):
            features[_OWN + action * _EACH + column] = value

"""A searching vehicle: its own map, and the choices that it puts to its policy."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from covey.compiled import kernel
from covey.tasks.base import Envs
from covey.tasks.mission.briefing import Charts, roads_at, widened
from covey.tasks.mission.onboard import KEEP_COURSE, Script
from covey.tasks.mission.proposing import ProposingOnboard
from covey.tasks.search import baselines, maps, proposals
from covey.tasks.search.maps import Map, map_of
from covey.tasks.search.prior import BLOCK, RADIUS, REGION, SearchBriefing
from covey.tasks.search.proposals import (
    ACTIONS,
    EACH_FEATURES,
    FIRST_PLACE,
    NEAR,
    OWN_FEATURES,
    TO_STATION,
    TURNS,
    at,
)
from covey.tasks.search.stations import ARRIVED, Outlook, choose_station, first_stations
from covey.world.plane import clear_share, dot, inside, length, squared, unit
from covey.world.response import ACCELERATION_M_S2
from covey.world.routes import Roads, route

DONE_BELOW = 0.001  # of the prior
LEAD_S = 0.8  # a vehicle goes on this long before a turn tells
LINE_S = 9.0  # how far a heading leads
LEAST_ROOM_M = 4.0
RECONSIDER_STEPS = 5  # vehicles take turns at it, so that they do not all leave a place at once
ON_THE_WAY = math.cos(math.radians(25))
SWEEP_CROSSINGS = REGION / (2 * RADIUS * 0.85)  # to search a region, with a real sweep's overlap
MOWABLE = 0.6  # of swath × speed × the sortie: the rest goes on the climb, the way out and home, and turns
AT_WORK = 0.88  # of a sortie; the rest is the climb and the landing
_OWN, _EACH = len(OWN_FEATURES), len(EACH_FEATURES)
_TURN = EACH_FEATURES.index("turn")


class SearchOnboard(ProposingOnboard):
    scripts: ClassVar[dict[str, Script]] = {
        "lawnmower": baselines.lawnmower,
        "informed": baselines.informed,
        "spiral": baselines.spiral,
        "greedy": baselines.greedy,
    }
    actions, own_features, each_features = ACTIONS, OWN_FEATURES, EACH_FEATURES

    def __init__(self, briefing: SearchBriefing, numbers: Sequence[int]) -> None:
        super().__init__(briefing, numbers)
        shape = self.goals.shape
        self.left = np.zeros((*shape, 0), np.uint8)
        self.blocks, self.regions = np.zeros((*shape, 0)), np.zeros((*shape, 0))
        self._dealt = np.zeros(shape[0], bool)  # the first stations

    @property
    def maps(self) -> tuple[np.ndarray, ...]:
        return self.briefing.grids, self.briefing.prior, self.left, self.blocks, self.regions

    def reset(self, envs: Envs) -> None:
        super().reset(envs)
        held, cells = len(self.numbers), self.briefing.prior.shape[1]
        self.left = widened(self.left, held, cells)
        self.blocks = widened(self.blocks, held, cells // BLOCK**2)
        self.regions = widened(self.regions, held, cells // REGION**2)
        self.regions[envs] = 0
        _clear(envs, *self.maps)
        self._dealt[envs] = False

    def update_map(self, envs: Envs) -> None:
        _draw_trails(envs, self.team, self.trails, *self.maps)
        self.goals["done"][envs] |= self.regions[envs].sum(axis=-1) < DONE_BELOW

    def propose(self, envs: Envs) -> None:
        briefing, rules = self.briefing, self.rules
        for env in envs[~self._dealt[envs]].tolist():
            self._deal_stations(env)
        given = briefing.charts, briefing.pads, briefing.speed_m_s, briefing.typical_prior
        known = self.numbers, self.team, self.working, self.spare_s, self.goals
        _propose(envs, *given, *known, rules.step_s, rules.sortie_s, *self.maps, self.features, self.proposed)
        if mown := [env for env in envs.tolist() if self._mows_first(env)]:
            on_lanes = ~baselines.mow(self, mown)
            self.proposed[on_lanes], self.goals["intent"][on_lanes] = np.nan, np.nan
            self.proposed[on_lanes, KEEP_COURSE] = self.goals["spot"][on_lanes]

    def _mows_first(self, env: int) -> bool:
        """On a uniform prior that the team can cover, nothing beats lanes. The policy takes what they leave.

        In training it has such sites to itself, since it would learn nothing on the lanes.
        """
        briefing, rules = self.briefing, self.rules
        if self.training or not rules.lanes_first:
            return False
        site, swath_m = briefing.sites[env], 2 * briefing.footprint_radius_m[env]
        reach_m2 = briefing.team[env] * swath_m * briefing.speed_m_s[env] * rules.sortie_s
        return (
            not (site.clusters or site.likely_areas or site.unsearched)
            and site.fence.free.area < MOWABLE * reach_m2
        )

    def _deal_stations(self, env: int) -> None:
        """Every vehicle works the same ones out from the briefing, so they need no radio."""
        briefing, sortie_s, grid = self.briefing, self.rules.sortie_s, self.briefing.grids[env]
        vehicles, corner, side_m = briefing.team[env], grid["corner"], REGION * grid["cell_m"]
        prior = briefing.as_grid(env, briefing.prior[env])
        regions = prior.reshape(len(prior) // REGION, REGION, -1, REGION).sum(axis=(1, 3), dtype=float)
        crossing_s, pad = side_m / briefing.speed_m_s[env], (briefing.pads[env, 0] - corner) / side_m
        times_s = crossing_s, SWEEP_CROSSINGS * crossing_s, AT_WORK * sortie_s, sortie_s, sortie_s
        team = Outlook(np.zeros(vehicles, complex), np.zeros(vehicles), pad, *times_s)
        stations = corner + side_m * np.resize(first_stations(regions, team), self.rules.vehicles)
        self.goals["intent"][env], self._dealt[env] = stations[self.numbers], True
        unheard = self.team["step"][env] == 0
        self.team["goal"][env] = np.where(unheard, stations, self.team["goal"][env])

    def choose(self, actions: np.ndarray) -> None:
        if (changing := actions != KEEP_COURSE).any():
            which, chosen = self.legal_choices(actions, changing)
            self.head_for(which, self.proposed[chosen])


@kernel
def _clear(
    envs: Envs,
    grids: np.ndarray,
    prior: np.ndarray,
    left: np.ndarray,
    blocks: np.ndarray,
    regions: np.ndarray,
) -> None:
    for env in envs:
        maps.clear(map_of(grids[env], prior[env], left[env, 0], blocks[env, 0], regions[env, 0]))
        for held in range(1, left.shape[1]):
            for cell in range(left.shape[2]):
                left[env, held, cell] = left[env, 0, cell]
            blocks[env, held], regions[env, held] = blocks[env, 0], regions[env, 0]


@kernel
def _draw_trails(
    envs: Envs,
    team: np.ndarray,
    trails: np.ndarray,
    grids: np.ndarray,
    prior: np.ndarray,
    left: np.ndarray,
    blocks: np.ndarray,
    regions: np.ndarray,
) -> None:
    for env in envs:
        corner, scale = grids[env]["corner"], 1 / grids[env]["cell_m"]
        for held in range(team.shape[1]):
            own = map_of(grids[env], prior[env], left[env, held], blocks[env, held], regions[env, held])
            for owner, known in enumerate(team[env, held]):
                for step in range(max(known["mapped"], 1), known["points"]):
                    start, end = trails[env, held, owner, step - 1], trails[env, held, owner, step]
                    if np.isfinite(start + end):
                        maps.draw_swath(own, (start - corner) * scale, (end - corner) * scale)


@kernel
def _propose(
    envs: Envs,
    charts: Charts,
    pads: np.ndarray,
    speeds_m_s: np.ndarray,
    typical: np.ndarray,
    numbers: np.ndarray,
    team: np.ndarray,
    working: np.ndarray,
    spare_s: np.ndarray,
    goals: np.ndarray,
    step_s: float,
    sortie_s: float,
    grids: np.ndarray,
    prior: np.ndarray,
    left: np.ndarray,
    blocks: np.ndarray,
    regions: np.ndarray,
    features: np.ndarray,
    proposed: np.ndarray,
) -> None:
    for env in envs:
        roads = roads_at(charts, env)
        for held, me in enumerate(numbers):
            if working[env, held]:
                known, goal = team[env, held], goals[env, held]
                own = map_of(grids[env], prior[env], left[env, held], blocks[env, held], regions[env, held])
                times_s = step_s, sortie_s, max(spare_s[env, held], 0.0)
                given = grids[env], roads, pads[env, me], speeds_m_s[env], typical[env]
                _propose_one(own, *given, me, known, goal, *times_s, features[env, held], proposed[env, held])


@kernel
def _outlook(
    me: int,
    team: np.ndarray,
    corner: complex,
    scale: float,
    pad_m: complex,
    speed: float,
    step_s: float,
    sortie_s: float,
    spare_s: float,
) -> Outlook:
    """`scale` and `speed` are in regions."""
    spots, ready_s, step = np.zeros(len(team), np.complex128), np.zeros(len(team)), team[me]["step"]
    count = 1
    for number, peer in enumerate(team):
        unheard_s = (step - peer["step"]) * step_s
        if number != me and peer["on_task"] and unheard_s < proposals.FORGETTING_S:
            away = length(peer["goal"] - peer["position"]) * scale
            spots[count] = (
                (peer["goal"] - corner) * scale if away > 1.5 else (peer["position"] - corner) * scale
            )
            ready_s[count] = away / speed * (away > 1.5) - unheard_s
            count += 1
    home_by_s = spare_s + length(team[me]["position"] - pad_m) * scale / speed
    times_s = 1 / speed, SWEEP_CROSSINGS / speed, home_by_s, sortie_s - step * step_s, sortie_s
    return Outlook(spots[:count], ready_s[:count], (pad_m - corner) * scale, *times_s)


@kernel
def _propose_one(
    own: Map,
    grid: np.void,
    roads: Roads,
    pad_m: complex,
    speed_m_s: float,
    typical: float,
    me: int,
    team: np.ndarray,
    goal_m: np.void,
    step_s: float,
    sortie_s: float,
    spare_s: float,
    features: np.ndarray,
    proposed: np.ndarray,
) -> None:
    corner, cell_m, walls = grid["corner"], grid["cell_m"], roads.walls
    scale, step, velocity = 1 / cell_m, team[me]["step"], team[me]["velocity"]
    start_m = inside(walls, team[me]["position"] + LEAD_S * velocity)
    here, pad, goal = (start_m - corner) * scale, (pad_m - corner) * scale, (goal_m["spot"] - corner) * scale
    speed, spare = speed_m_s * scale, spare_s * speed_m_s * scale
    heading = proposals.travel_heading(velocity, goal - here)

    peer_goals, ahead_of_peers = np.empty((2, len(team)), np.complex128)
    unheard_s, peers, heard = np.empty(len(team)), 0, 0
    for number, peer in enumerate(team):
        if number != me and peer["on_task"]:
            peer_goals[peers], unheard_s[peers] = (
                (peer["goal"] - corner) * scale,
                (step - peer["step"]) * step_s,
            )
            if unheard_s[peers] <= 3 * step_s:
                ahead = unit(peer["goal"] - peer["position"]) * (speed * unheard_s[peers] + RADIUS)
                ahead_of_peers[heard] = (peer["position"] - corner) * scale + ahead
                heard += 1
            peers += 1
    view = proposals.overview(own.regions, peer_goals[:peers], unheard_s[:peers])
    station = (goal_m["intent"] - corner) * scale
    if length(station - here) < ARRIVED * REGION:
        station = np.nan + 0j
    if (step + me) % RECONSIDER_STEPS == 0:
        outlook = _outlook(me, team, corner, scale / REGION, pad_m, speed / REGION, step_s, sortie_s, spare_s)
        station = REGION * choose_station(own.regions, outlook, here / REGION, station / REGION)
    goal_m["intent"], travelling, onward, to_station = (
        corner + station * cell_m,
        np.isfinite(station),
        0j,
        0.0,
    )
    if travelling:
        bend_m = route(roads, start_m, inside(walls, goal_m["intent"]))[0]
        onward, to_station = (bend_m - start_m) * scale, length(station - here)
        proposed[KEEP_COURSE] = np.nan
    top, first = max(int(here.imag / REGION) - NEAR, 0), max(int(here.real / REGION) - NEAR, 0)
    best = max(view.richness[top : top + 2 * NEAR + 1, first : first + 2 * NEAR + 1].max(), 1e-4 * typical)
    places = proposals.best_places(own, view, here, heading, pad, spare)
    workload = own.regions.sum() / (best * 2 * RADIUS * (spare + REGION) * (peers + 1))
    for index, value in enumerate(
        (
            1 - step * step_s / sortie_s,
            math.log1p(spare_s / 60) / 2,
            math.exp(-spare_s / 40),
            length(velocity) / speed_m_s,
            math.log(speed * step_s / RADIUS),
            math.log(speed * speed_m_s / ACCELERATION_M_S2 / RADIUS) / 2,
            math.sqrt(best / typical),
            at(view.wide_richness, here, REGION) / best,
            at(view.crowd, here, REGION) / 2,
            math.tanh(math.log(max(workload, 1e-9)) / 2),
            heard / (heard + 3),
            math.log1p(to_station / REGION) / 2,
            math.sqrt(at(view.richness, station, REGION) / typical) if travelling else 0.0,
        )
    ):
        features[index] = value

    line, home = max(LINE_S * speed, 4.0 * RADIUS), unit(pad - here)
    for action in range(len(proposed)):
        is_place = action >= FIRST_PLACE or (action == KEEP_COURSE and length(goal - here) > line)
        if KEEP_COURSE < action < FIRST_PLACE:
            spot = here + line * heading * TURNS[action - 1]
        elif action == TO_STATION or travelling:
            spot = station if action == TO_STATION else np.nan + 0j
        else:
            spot = goal if action == KEEP_COURSE else places[action - FIRST_PLACE]
        if not np.isfinite(spot):
            continue
        direction = unit(onward if action == TO_STATION else spot - here)
        if (
            travelling
            and action != TO_STATION
            and (dot(direction, unit(onward)) < ON_THE_WAY or length(onward) < line)
        ):
            continue
        room = 20 * RADIUS * clear_share(walls, start_m, 20 * RADIUS * cell_m * direction)
        if KEEP_COURSE < action < FIRST_PLACE:
            if room < (line if travelling else LEAST_ROOM_M * scale):
                continue
            spot = here + min(line, room - 0.5 * scale) * direction
        proposed[action], distance = corner + spot * cell_m, length(spot - here)
        out = features[_OWN + action * _EACH : _OWN + (action + 1) * _EACH]
        proposals.describe_line(own, here, direction, room if distance > 0.5 * RADIUS else 0.0, best, out)
        for index, value in enumerate(
            (
                length(direction - heading) / 2,
                min(room / line, 1.0),
                proposals.peer_ahead(here, direction, ahead_of_peers[:heard]),
                dot(direction, home),
                20 * (dot(direction, unit(onward)) - 1) * travelling,
                1.0 * is_place,
                1 / (1 + squared(spot - goal) / REGION**2),
                at(view.richness, spot, REGION) / best,
                at(view.wide_richness, spot, REGION) / best,
                math.log1p(distance / REGION) / 2,
                distance / (distance + spare + 1),
                at(view.crowd, spot, REGION) / 2,
                math.log1p(at(view.unheard_work, spot, REGION)),
            )
        ):
            out[_TURN + index] = value

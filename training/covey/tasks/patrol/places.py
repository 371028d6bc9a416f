"""The places of a patrol: the site's targets, or a lattice over its whole free area."""

import math
from typing import Any

import numpy as np
import shapely

from covey.compiled import kernel
from covey.errors import InputError
from covey.sites.mission_site import MissionSite
from covey.tasks.mission.briefing import Briefing, roads_at, widened
from covey.tasks.mission.sortie import layers_m
from covey.tasks.patrol import schedule
from covey.tasks.patrol.tours import routes_between_m, short_tour
from covey.world.battery import CLIMB_M_S, SINK_M_S, WINDING, arrival_s, drain_per_s, usable_s
from covey.world.plane import nearest_on, squared

NEIGHBOURS = 8
MOST_PLACES = 10_000
LATTICE_PITCH, LATTICE_RADIUS = 1.9, 0.7  # in footprint radii: a node stands for the ground round it
CUT, TURN_S = (
    0.9,
    1.5,
)  # what passing a place at a distance saves, in footprint radii, and what the turn costs

PLACE = np.dtype(
    [
        ("spot", complex),
        ("weight", float),  # their mean is 1
        ("onward", np.int32, 2),  # the next place on a short tour, each way round
        ("neighbours", np.int32, NEIGHBOURS),
    ],
    align=True,
)
ROUND = np.dtype([("places", np.int64), ("radius_m", float), ("leg_m", float), ("period_s", float)])
"""A place is seen from within `radius_m`. `period_s` is between visits, were the team to share the tour."""


class PatrolBriefing(Briefing):
    """Each episode's places are sorted from west to east."""

    def __init__(self, rules: Any, num_envs: int) -> None:
        super().__init__(rules, num_envs)
        self.places, self.rounds = np.zeros((num_envs, 0), PLACE), np.zeros(num_envs, ROUND)
        self.schedules = np.zeros((num_envs, rules.vehicles, 1), np.int64)  # places; -1 past each one's end
        self._scheduled = np.zeros(num_envs, bool)

    def load(self, env: int, site: MissionSite, footprint_radius_m: float, speed_m_s: float) -> None:
        super().load(env, site, footprint_radius_m, speed_m_s)
        sight = self.in_sight(env)
        if site.targets:
            spots, weights = targets_of(site)
            if not (seen := shapely.contains_xy(sight, spots.real, spots.imag)).any():
                raise InputError("keep-outs cut all of the site's targets off from its pads")
            spots, weights = spots[seen], weights[seen]
            tour, radius_m = short_tour(roads_at(self.charts, env), spots), footprint_radius_m
        else:
            spots, tour, pitch_m = _lattice(self.rooms[env], LATTICE_PITCH * footprint_radius_m)
            weights, radius_m = np.ones(len(spots)), pitch_m * LATTICE_RADIUS / LATTICE_PITCH
        places = np.zeros(len(spots), PLACE)
        places["spot"], places["weight"], places["neighbours"] = (
            spots,
            weights / weights.mean(),
            _nearest(spots),
        )
        places["onward"][tour] = np.column_stack([np.roll(tour, -1), np.roll(tour, 1)])
        self.places = widened(self.places, len(places))
        self.places[env, : len(places)] = places
        leg_m = max(np.abs(spots[tour] - np.roll(spots[tour], 1)).mean(), footprint_radius_m)
        period_s = np.clip(leg_m * len(spots) / (len(site.pads) * speed_m_s), 10, self.rules.sortie_s)
        self.rounds[env] = len(spots), radius_m, leg_m, period_s
        self.schedules[env], self._scheduled[env] = (
            -1,
            not (site.targets and 2 < len(spots) <= schedule.MOST_PLACES),
        )

    def make_schedules(self, envs: np.ndarray) -> None:
        """Only those who follow one pay for it. There is none for a whole area, or for very many places."""
        for env in envs[~self._scheduled[envs]].tolist():
            site, places, rules, speed_m_s = (
                self.sites[env],
                self.places_of(env),
                self.rules,
                self.speed_m_s[env],
            )
            spots = np.append(places["spot"], self.pads[env, 0])
            ways_m = np.maximum(
                routes_between_m(roads_at(self.charts, env), spots) - CUT * self.footprint_radius_m[env], 0
            )
            heights_m = layers_m(rules, site)
            home_by_s = usable_s(1.0, drain_per_s(60 * rules.endurance_minutes, rules.wind_m_s))
            home_by_s -= heights_m.mean() / SINK_M_S + arrival_s(len(heights_m))
            legs_s = ways_m / speed_m_s + TURN_S
            legs_s[:, -1] *= WINDING
            given = (
                places["weight"].copy(),
                places["neighbours"].copy(),
                heights_m / CLIMB_M_S,
                home_by_s,
                rules.sortie_s,
            )
            routes = schedule.schedule(schedule.Problem(legs_s, *given), tour_order(places))
            self.schedules = widened(self.schedules + 1, rules.vehicles, routes.shape[1] + 1) - 1
            self.schedules[env, : len(routes), : routes.shape[1]], self._scheduled[env] = routes, True

    def places_of(self, env: int) -> np.ndarray:
        return self.places[env, : self.rounds["places"][env]]


def tour_order(places: np.ndarray) -> np.ndarray:
    order, onward = [0], places["onward"][:, 0].tolist()
    while len(order) < len(places):
        order.append(onward[order[-1]])
    return np.array(order)


def targets_of(site: MissionSite) -> tuple[np.ndarray, np.ndarray]:
    """Their spots and weights, from west to east."""
    targets = sorted(site.targets, key=lambda target: target.spot)
    return np.array([complex(*each.spot) for each in targets]), np.array([each.weight for each in targets])


def _lattice(free: shapely.Polygon, pitch_m: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Its nodes, their order up one column and down the next, and its pitch: wider on a very large site."""
    pitch_m = max(pitch_m, math.sqrt(free.area / MOST_PLACES))
    low, high = np.reshape(free.bounds, (2, 2))
    counts = np.ceil((high - low) / pitch_m).astype(int)
    nodes = np.indices(counts).reshape(2, -1).T
    spots = (low + high) / 2 + pitch_m * (nodes - (counts - 1) / 2)
    if not (kept := shapely.contains_xy(free, spots)).any():
        raise InputError("the site is too narrow to patrol as a whole with this footprint: give it targets")
    column, row = nodes[kept].T
    return spots[kept] @ (1, 1j), np.lexsort((np.where(column % 2, -row, row), column)), pitch_m


def _nearest(spots: np.ndarray) -> np.ndarray:
    """[places, NEIGHBOURS]. Among few places, some are repeated."""
    from scipy.spatial import KDTree

    points = np.column_stack([spots.real, spots.imag])
    ranks = np.minimum(np.arange(NEIGHBOURS) + 2, len(spots))
    return KDTree(points).query(points, k=ranks.tolist())[1]


@kernel
def see(
    spots: np.ndarray,
    weights: np.ndarray,
    seen_s: np.ndarray,
    start: complex,
    end: complex,
    radius_m: float,
    now_s: float,
) -> float:
    """Note the time at each spot that a swath covers, and return the weighted idleness that this ends."""
    first = np.searchsorted(spots.real, min(start.real, end.real) - radius_m)
    ended_s = 0.0
    for index in range(first, len(spots)):
        spot = spots[index]
        if spot.real > max(start.real, end.real) + radius_m:
            break
        if seen_s[index] < now_s and squared(nearest_on(start, end, spot) - spot) <= radius_m**2:
            ended_s += weights[index] * (now_s - seen_s[index])
            seen_s[index] = now_s
    return ended_s

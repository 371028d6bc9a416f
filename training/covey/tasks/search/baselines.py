"""Scripted searches. Each runs on the vehicles, and knows what the policy knows."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from covey.compiled import kernel
from covey.tasks.mission import lanes, waypoints
from covey.tasks.mission.briefing import Charts, roads_at
from covey.tasks.search.maps import UNSEARCHED, map_of
from covey.tasks.search.prior import RADIUS, REGION, SearchBriefing
from covey.tasks.search.proposals import at, overview
from covey.world.plane import clear_share, encloses, inside, length, unit

if TYPE_CHECKING:
    from covey.tasks.search.onboard import SearchOnboard

# Each was tuned for its own best score.
LANE_PITCH = 1.95  # footprint radii
LANE_REACH_M = 6.0
INFORMED_SHARE = 0.2  # of the ground that the team could search in its whole sortie
SPIRAL_PITCH, SPIRAL_HORIZON = 2.0, 0.6  # the second is the share of the sortie that vehicles are dealt for
GREEDY_LINES, GREEDY_LINE_M, GREEDY_STATION_M = 24, 960.0, 16.0
GREEDY_DISCOUNT, GREEDY_TURN_COST, GREEDY_CROWDING = 0.8, 0.4, 1.0


def lawnmower(onboard: "SearchOnboard") -> None:
    """Lanes over the whole area, shared out evenly."""
    onboard.finish(mow(onboard))


def mow(onboard: "SearchOnboard", envs: list[int] | None = None) -> np.ndarray:
    """Returns the vehicles that have no lanes left."""
    return waypoints.follow(onboard, partial(_mow, share=np.inf), LANE_REACH_M, envs=envs)


def informed(onboard: "SearchOnboard") -> None:
    """A lawnmower over the likeliest ground that the team has time for, and then `greedy`."""
    _greedy(onboard, waypoints.follow(onboard, partial(_mow, share=INFORMED_SHARE), LANE_REACH_M))


def spiral(onboard: "SearchOnboard") -> None:
    """Outwards from the prior's peaks. Vehicles that share a peak fly interleaved arms. Then `greedy`."""
    _greedy(onboard, waypoints.follow(onboard, _spirals, 2 * LANE_REACH_M))


def greedy(onboard: "SearchOnboard") -> None:
    """The best of a fan of straight lines on its own map, with what is near counting most."""
    _greedy(onboard, onboard.working)


def _greedy(onboard: "SearchOnboard", which: np.ndarray) -> None:
    briefing = onboard.briefing
    given = (
        briefing.charts,
        briefing.speed_m_s,
        onboard.rules.step_s,
        onboard.numbers,
        onboard.team,
        *onboard.maps,
    )
    goals = _best_lines(which, *given, GREEDY_DISCOUNT, GREEDY_TURN_COST, GREEDY_CROWDING)
    onboard.head_for(which, goals[which])


def _mow(briefing: SearchBriefing, env: int, share: float) -> list[np.ndarray]:
    grid, prior = briefing.grids[env], briefing.as_grid(env, briefing.prior[env])
    radius_m, speed_m_s = briefing.footprint_radius_m[env], briefing.speed_m_s[env]
    pads, roads = briefing.pads[env, : briefing.team[env]], roads_at(briefing.charts, env)
    cells = share * len(pads) * 2 * radius_m * speed_m_s * briefing.rules.sortie_s / grid["cell_m"] ** 2
    least = np.partition(prior, -int(cells), None)[-int(cells)] if 1 <= cells < prior.size else 0

    def wanted(spots: np.ndarray) -> np.ndarray:
        cell = (spots - grid["corner"]) / grid["cell_m"]
        index = np.ravel_multi_index((cell.imag.astype(int), cell.real.astype(int)), prior.shape, "clip")
        return prior.flat[index] >= max(least, 1e-30)

    return lanes.shared_out(roads, lanes.mown(roads, wanted, LANE_PITCH * radius_m, pads[0], speed_m_s), pads)


def _spirals(briefing: SearchBriefing, env: int) -> list[np.ndarray]:
    site, walls = briefing.sites[env], roads_at(briefing.charts, env).walls
    pitch_m, speed_m_s = SPIRAL_PITCH * briefing.footprint_radius_m[env], briefing.speed_m_s[env]
    range_m, base = speed_m_s * briefing.rules.sortie_s, briefing.pads[env, 0]
    peaks = [(complex(*each.spot), each.sigma_m, each.weight) for each in site.clusters]
    areas = [(each.polygon, each.weight) for each in site.likely_areas] or [(site.fence.free, 1)] * (
        not peaks
    )
    peaks += [(complex(*area.centroid.coords[0]), area.area**0.5 / 3, weight) for area, weight in areas]
    centres, sigmas_m, weights = map(np.array, zip(*peaks, strict=True))
    # What is left of a Gaussian falls by this factor with each vehicle that spirals out of its centre.
    flown_m = np.maximum(SPIRAL_HORIZON * range_m - np.abs(centres - base), 1)
    kept, arms = np.exp(-pitch_m * flown_m / (2 * np.pi * sigmas_m**2)), np.zeros(len(peaks), int)
    for _ in range(briefing.team[env]):
        arms[np.argmax(weights * kept**arms * (1 - kept))] += 1
    along_m, paths = np.arange(0, 3 * range_m, 3.5 * speed_m_s), []
    for centre, count in zip(centres, arms.tolist(), strict=True):
        for arm in range(count):
            radii_m = np.sqrt(along_m * count * pitch_m / np.pi)
            path = centre + radii_m * np.exp(2j * np.pi * (radii_m / pitch_m + arm) / count)
            paths.append(path[_within(walls, path)])
    return paths


@kernel
def _within(walls: np.ndarray, spots: np.ndarray) -> np.ndarray:
    return np.array([encloses(walls, spot) for spot in spots])


@kernel
def _best_lines(
    which: np.ndarray,
    charts: Charts,
    speeds_m_s: np.ndarray,
    step_s: float,
    numbers: np.ndarray,
    team: np.ndarray,
    grids: np.ndarray,
    prior: np.ndarray,
    left: np.ndarray,
    blocks: np.ndarray,
    regions: np.ndarray,
    discount: float,
    turn_cost: float,
    crowding: float,
) -> np.ndarray:
    """A line is worth less as it turns from the last, and where a peer is going or about to pass."""
    goals = np.empty(team.shape[:2], np.complex128)
    for env, grid in enumerate(grids):
        walls, corner, scale = roads_at(charts, env).walls, grid["corner"], 1 / grid["cell_m"]
        for held, me in enumerate(numbers):
            if not which[env, held]:
                continue
            known = team[env, held]
            own = map_of(grid, prior[env], left[env, held], blocks[env, held], regions[env, held])
            start, ahead = (
                inside(walls, known[me]["position"] + known[me]["velocity"]),
                unit(known[me]["goal"] - known[me]["position"]),
            )
            claims = [
                peer["position"] + 4 * peer["velocity"]
                for number, peer in enumerate(known)
                if number != me and peer["on_task"] and known[me]["step"] - peer["step"] < 4
            ]
            others = [number for number, peer in enumerate(known) if number != me and peer["on_task"]]
            ages = np.array(
                [(known[me]["step"] - known[peer]["step"]) * step_s for peer in others], np.float64
            )
            ends = np.array([(known[peer]["goal"] - corner) * scale for peer in others], np.complex128)
            crowd = overview(own.regions, ends, ages).crowd
            richest = own.regions.argmax()
            middle = REGION * complex(
                richest % own.regions.shape[1] + 0.5, richest // own.regions.shape[1] + 0.5
            )
            goals[env, held], most = corner + middle / scale, 0.0
            for line in range(GREEDY_LINES):
                heading = ahead * np.exp(2j * np.pi * line / GREEDY_LINES)
                room_m = GREEDY_LINE_M * clear_share(walls, start, GREEDY_LINE_M * heading)
                value, moment, weight = 0.0, 0.0, 1 - turn_cost * length(heading - ahead) / 2
                for station in range(1, int((room_m + RADIUS / scale) / GREEDY_STATION_M) + 1):
                    spot, free = start + station * GREEDY_STATION_M * heading, 1.0
                    before, company = value, at(crowd, (spot - corner) * scale, REGION)
                    for claim in claims:
                        free = min(free, length(claim - spot) * scale / (2 * RADIUS))
                    free /= 1 + crowding * company
                    for lateral in (-3.0, -1.0, 1.0, 3.0):
                        cell = (spot - corner) * scale + lateral * 1j * heading
                        value += weight * free * at(own.prior, cell, 1) * at(own.left, cell, 1) / UNSEARCHED
                    moment += (value - before) * station * GREEDY_STATION_M
                    weight *= discount
                    if weight < 1e-3 and most:
                        break
                if value > most and room_m > GREEDY_STATION_M / 2:
                    goals[env, held], most = (
                        start + min(room_m - 0.5, max(moment / value, 9 * speeds_m_s[env])) * heading,
                        value,
                    )
    return goals

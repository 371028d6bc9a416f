"""Which places a patrolling vehicle could visit next, and what it knows of each."""

import math
from typing import NamedTuple

import numpy as np

from covey.compiled import kernel
from covey.tasks.mission.reports import FORGETTING_S
from covey.world.plane import dot, length, nearest_on, unit

NEAR, FAR = 7, 3
SCHEDULED = 1 + NEAR + FAR
ACTIONS = (
    "keep_course",
    *(f"near_{n + 1}" for n in range(NEAR)),
    *(f"far_{n + 1}" for n in range(FAR)),
    "scheduled",
)
# Times are in the tour's periods, distances in its mean legs, and a place's worth is its weighted idleness.
OWN_FEATURES = (
    "time_left",
    "spare_time",
    "urgency",
    "speed",
    "mean_worth",
    "places_each",
    "period",
    "footprint",
    "peers_heard",
    "crowd_here",
    "team_on_task",
    "longest_unheard",
)
EACH_FEATURES = (
    "worth",
    "distance",
    "rate",  # worth for the distance
    "rate_of_two",  # with the best place after it
    "rate_of_four",
    "rate_on_tour",
    "wide_worth",
    "turn",
    "lead_over_peers",
    "claimed",
    "crowd",
    "wide_crowd",
    "unheard_work",
    "same_place",
    "recommended",  # by its schedule
    "share_of_range",
    "homeward",
)
WIDE_SAMPLES = 48
TURN_M = 12.0  # what a right angle costs
REACH_M = 4.0  # of the spot at which a place is passed
TOUCH_MARGIN_M = 4.0  # it passes this far inside the distance from which a place is seen
FRESH_S = 60.0  # a peer's goal is believed for this long


class Peers(NamedTuple):
    """Those on task."""

    positions: np.ndarray
    goals: np.ndarray
    unheard_s: np.ndarray


@kernel
def leg_m(start: complex, heading: complex, end: complex, radius_m: float) -> float:
    return max(length(end - start) - radius_m / 2, 1.0) + TURN_M * (1 - dot(heading, unit(end - start)))


@kernel
def worths(
    places: np.ndarray, seen_s: np.ndarray, now_s: float, round_: np.void, here: complex, peers: Peers
) -> np.ndarray:
    """A place that a nearer peer is making for has almost none."""
    worth = np.empty(len(places))
    for index, place in enumerate(places):
        worth[index] = (
            place["weight"] * (now_s - seen_s[index] + 0.1 * round_["period_s"]) / round_["period_s"]
        )
        worth[index] *= now_s - seen_s[index] > 4 or not seen_s[index]
        for peer, goal in enumerate(peers.goals):
            if abs(goal.real - place["spot"].real) < round_["radius_m"] and peers.unheard_s[peer] < FRESH_S:
                nearer = length(goal - peers.positions[peer]) < length(goal - here)
                worth[index] *= 0.05 if nearer and length(goal - place["spot"]) < round_["radius_m"] else 1.0
    return worth


@kernel
def wide_worth(places: np.ndarray, worth: np.ndarray, spot: complex, scale_m: float) -> float:
    total, stride = 0.0, 1 + len(places) // WIDE_SAMPLES
    for index in range(0, len(places), stride):
        offset = (places[index]["spot"] - spot) / scale_m
        total += worth[index] / (1 + offset.real**2 + offset.imag**2) ** 2
    return total * stride / len(places)


@kernel
def crowd(peers: Peers, spot: complex, scale_m: float, by_minutes: bool) -> float:
    total = 0.0
    for peer, goal in enumerate(peers.goals):
        unheard_s = peers.unheard_s[peer]
        share = math.exp(-unheard_s / FORGETTING_S - (length(goal - spot) / scale_m) ** 2)
        total += share * unheard_s / 60 if by_minutes else share
    return total


@kernel
def keep_best(values: np.ndarray, chosen: np.ndarray, value: float, index: int) -> None:
    """Insert into a ranking, best first."""
    slot = len(values)
    while slot and value > values[slot - 1]:
        slot -= 1
        if slot + 1 < len(values):
            values[slot + 1], chosen[slot + 1] = values[slot], chosen[slot]
        values[slot], chosen[slot] = value, index


@kernel
def chain(
    places: np.ndarray, worth: np.ndarray, round_: np.void, first: int, heading: complex, first_m: float
) -> tuple[int, float, float, float]:
    """The best place after `first`, and the rates of a greedy two, a greedy four, and the tour."""
    radius_m, offset_m = round_["radius_m"], 0.3 * round_["leg_m"]
    visited, direction = np.full(4, first), heading
    gained, flown_m, rate_of_two = worth[first], first_m + offset_m, 0.0
    for hop in range(1, 4):
        last, best, best_m = places[visited[hop - 1]], 0.0, 0.0
        for other in last["neighbours"]:
            if other != visited[0] and other != visited[1] and other != visited[2]:
                hop_m = leg_m(last["spot"], direction, places[other]["spot"], radius_m)
                if worth[other] > best * (hop_m + offset_m):
                    visited[hop], best, best_m = other, worth[other] / (hop_m + offset_m), hop_m
        gained, flown_m = gained + worth[visited[hop]] * (best > 0), flown_m + best_m
        direction = unit(places[visited[hop]]["spot"] - last["spot"])
        rate_of_two = rate_of_two if hop > 1 else gained / flown_m
    on_tour = 0.0
    for way in range(2):
        index, tour_gain, tour_m = first, worth[first], first_m + offset_m
        for _ in range(min(6, len(places) - 1)):
            onward = places[index]["onward"][way]
            tour_m += length(places[onward]["spot"] - places[index]["spot"])
            index, tour_gain = onward, tour_gain + worth[onward]
        on_tour = max(on_tour, tour_gain / tour_m)
    leg = round_["leg_m"]
    return visited[1], leg * rate_of_two, leg * gained / flown_m, leg * on_tour


@kernel
def touch_point(start: complex, place: complex, then: complex, radius_m: float) -> complex:
    """Where to pass a place on the way to the next, so as to see it from as far off as is sure."""
    offset = nearest_on(start, then, place) - place
    reach_m = max(radius_m - TOUCH_MARGIN_M, 0.0)
    if length(offset) <= reach_m:
        return place + offset
    return place + reach_m * unit(unit(start - place) + unit(then - place))

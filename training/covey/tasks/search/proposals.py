"""What a searching vehicle could do next, and what its own map says of each choice. Places are in cells.

It may keep its course, take one of a fan of headings, go to the best place nearby in one quarter of the
compass, or fly on to its station.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.compiled import kernel
from covey.tasks.mission.reports import FORGETTING_S
from covey.tasks.search.maps import UNSEARCHED, Map
from covey.tasks.search.prior import BLOCK, RADIUS, REGION
from covey.world.plane import cross, dot, length, squared, unit

_TURNS_DEG = (0, *(side * turn for turn in (6, 13, 22, 35, 55, 85, 125) for side in (1, -1)), 180)
TURNS = np.exp(1j * np.radians(_TURNS_DEG))
_QUARTERS = ("ahead", "left", "behind", "right")
ACTIONS = (
    "keep_course",
    *(f"{'left' if turn > 0 else 'right'}_{abs(turn)}" if turn else "straight_on" for turn in _TURNS_DEG),
    *(f"near_{quarter}" for quarter in _QUARTERS),
    "to_station",
)
FIRST_PLACE, TO_STATION = 1 + len(TURNS), len(ACTIONS) - 1

# Gains and richness are the prior that is left, as a share of that in the richest region nearby.
OWN_FEATURES = (
    "time_left",
    "spare_time",
    "urgency",
    "speed",
    "step_length",
    "turn_radius",
    "best_richness",
    "richness_here",
    "crowd_here",
    "work_left",
    "peers_heard",
    "to_station",
    "station_richness",
)
EACH_FEATURES = (
    "first_gain",
    "near_gain",
    "middle_gain",
    "far_gain",
    "unsearched_share",
    "closed_side",  # searched ground or the fence lies along one edge of the swath
    "other_side_closed",
    "sliver",  # it would leave a strip that is narrower than a swath
    "turn",
    "room",
    "peer_ahead",
    "homeward",
    "stationward",
    "is_place",
    "same_goal",
    "richness",
    "wide_richness",
    "distance",
    "share_of_range",
    "crowd",
    "unheard_work",
)
_LINE_FEATURES = EACH_FEATURES.index("turn")

NEAR_HALVES_AT = 2.0 * RADIUS  # a place counts half at this distance
NEAR, CROWD_REACH = 3, 4  # regions
_CROWD = np.exp(
    -np.square(np.mgrid[-CROWD_REACH : CROWD_REACH + 1, -CROWD_REACH : CROWD_REACH + 1]).sum(0) / 6
)


class Overview(NamedTuple):
    """By region. Richness is a cell's mean prior that is left, over a small and a large neighbourhood."""

    richness: np.ndarray
    wide_richness: np.ndarray
    crowd: np.ndarray  # peers that are going there
    unheard_work: np.ndarray  # minutes that peers may have spent there since they were last heard


@kernel
def overview(regions: np.ndarray, goals: np.ndarray, unheard_s: np.ndarray) -> Overview:
    """`goals` are those of the peers on task."""
    rows, columns = regions.shape
    sums = np.zeros((rows + 5, columns + 5))
    for row in range(rows + 2):
        running = 0.0
        for column in range(columns + 2):
            if row < rows and column < columns:
                running += max(regions[row, column], 0.0) * (1 / REGION**2)
            sums[row + 3, column + 3] = sums[row + 2, column + 3] + running
    richness, wide, crowd, work = np.zeros((4, rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            three = sums[row + 4, column + 4] - sums[row + 1, column + 4] - sums[row + 4, column + 1]
            five = (
                sums[row + 5, column + 5] - sums[row, column + 5] - sums[row + 5, column] + sums[row, column]
            )
            own = max(regions[row, column], 0.0) * (1 / REGION**2)
            richness[row, column] = 0.5 * own + (0.5 / 9) * (three + sums[row + 1, column + 1])
            wide[row, column] = five * (1 / 25)
    for peer, goal in enumerate(goals):
        top, first = int(goal.imag / REGION) - CROWD_REACH, int(goal.real / REGION) - CROWD_REACH
        belief = math.exp(-unheard_s[peer] / FORGETTING_S)
        for row in range(max(top, 0), min(top + len(_CROWD), rows)):
            for column in range(max(first, 0), min(first + len(_CROWD), columns)):
                share = belief * _CROWD[row - top, column - first]
                crowd[row, column] += share
                work[row, column] += share * unheard_s[peer] * (1 / 60)
    return Overview(richness, wide, crowd, work)


@kernel
def at(grid: np.ndarray, spot: complex, side: int) -> float:
    """The value of the cell, block or region that holds a spot; 0 off the grid."""
    row, column = np.uint64(int(spot.imag / side + 1) - 1), np.uint64(int(spot.real / side + 1) - 1)
    return grid[row, column] if row < np.uint64(grid.shape[0]) and column < np.uint64(grid.shape[1]) else 0


@kernel
def best_places(
    own: Map, view: Overview, here: complex, heading: complex, pad: complex, spare: float
) -> np.ndarray:
    """The best place in each quarter, NaN where there is none. `spare` is how far it can yet fly."""
    values, places = np.zeros(4), np.full(4, np.nan + 0j)
    back, reach = heading.conjugate() * complex(0.5**0.5, 0.5**0.5), spare + length(here - pad) + REGION
    regions, crowd, work = own.regions, view.crowd, view.unheard_work
    top, first = int(here.imag / REGION), int(here.real / REGION)
    for row in range(max(top - NEAR, 0), min(top + NEAR + 1, regions.shape[0])):
        for column in range(max(first - NEAR, 0), min(first + NEAR + 1, regions.shape[1])):
            mean = regions[row, column] * (1 / REGION**2)
            if mean < 1e-12:
                continue
            middle = REGION * complex(column + 0.5, row + 0.5)
            turned, distance = (middle - here) * back, length(middle - here)
            quarter = (turned.real < 0) * 1 if turned.imag >= 0 else 2 + (turned.real >= 0)
            company = crowd[row, column] + 0.5 * work[row, column]
            near = mean / ((1 + distance / NEAR_HALVES_AT) * (1 + 0.5 * company))
            if near > values[quarter] and distance + length(middle - pad) < reach:
                values[quarter], places[quarter] = near, middle
    for slot, middle in enumerate(places):
        if values[slot]:
            places[slot] = _richest_spot(own, int(middle.imag / REGION), int(middle.real / REGION))
    return places


@kernel
def _richest_spot(own: Map, region_row: int, region_column: int) -> complex:
    """The centre of what is left in the region's richest block."""
    prior, left, blocks, _ = own
    top, first = BLOCK * region_row, BLOCK * region_column
    best_row, best_column = top, first
    for row in range(top, top + BLOCK):
        for column in range(first, first + BLOCK):
            if blocks[row, column] > blocks[best_row, best_column]:
                best_row, best_column = row, column
    total, moment = 1e-30, 1e-30 * BLOCK * complex(best_column + 0.5, best_row + 0.5)
    for row in range(BLOCK * best_row, BLOCK * (best_row + 1)):
        for column in range(BLOCK * best_column, BLOCK * (best_column + 1)):
            worth = prior[row, column] * left[row, column]
            total, moment = total + worth, moment + worth * complex(column + 0.5, row + 0.5)
    return moment / total


@kernel
def _across(
    prior: np.ndarray, left: np.ndarray, middle: complex, side: complex, samples: int
) -> tuple[float, float]:
    """The mean prior that is left across a swath, and the share of it that is unsearched."""
    gain, share, step = 0.0, 0.0, side * (2 * RADIUS / samples)
    spot = middle - step * (0.5 * samples - 0.5) + (1 + 1j)
    for _ in range(samples):
        row, column = np.uint64(int(spot.imag) - 1), np.uint64(int(spot.real) - 1)
        if row < np.uint64(left.shape[0]) and column < np.uint64(left.shape[1]):
            gain += prior[row, column] * left[row, column]
            share += left[row, column]
        spot += step
    return gain / (UNSEARCHED * samples), share / (UNSEARCHED * samples)


@kernel
def describe_line(
    own: Map, start: complex, heading: complex, room: float, best: float, out: np.ndarray
) -> None:
    """The first of `EACH_FEATURES`, for a straight line that meets a wall after `room`."""
    prior, left, blocks, _ = own
    side, seen = 1j * heading, room + RADIUS
    out[:_LINE_FEATURES] = 0
    for along in (2.5, 4.5, 6.5, 8.5, 10.5):
        if along < seen:
            gain, share = _across(prior, left, start + along * heading, side, 2 * RADIUS)
            out[0 if along < 5 else 1] += gain / (best * (2 if along < 5 else 3))
            out[4] += share / 5
    for along in (13.0, 16.0, 19.0, 22.0):
        if along < seen:
            out[2] += _across(prior, left, start + along * heading, side, RADIUS)[0] / (4 * best)
    for along in (28.0, 36.0, 44.0, 52.0, 60.0, 68.0):
        if along < seen:
            out[3] += at(blocks, start + along * heading, BLOCK) / (6 * BLOCK**2 * best)
    closed = np.zeros(2)
    for which, flank in enumerate((side, -side)):
        for along in (3.0, 6.0, 9.0):
            middle = start + min(along, seen) * heading
            beside = at(left, middle + (RADIUS + 0.8) * flank, 1) / UNSEARCHED
            closed[which] += (1 - beside) / 3
            out[7] += beside * (1 - at(left, middle + (RADIUS + 4) * flank, 1) / UNSEARCHED) / 3
    out[5], out[6] = closed.max(), closed.min()


@kernel
def peer_ahead(start: complex, heading: complex, ahead_of_peers: np.ndarray) -> float:
    """How much of the next stretch some peer is about to search."""
    most = 0.0
    for spot in ahead_of_peers:
        offset = spot - start
        if squared(offset) < (6 * RADIUS) ** 2:
            along = dot(offset, heading)
            off = math.hypot(cross(heading, offset), along - min(max(along, 1.0 * RADIUS), 4.0 * RADIUS))
            most = max(most, 1 - off / (2 * RADIUS))
    return most


@kernel
def travel_heading(velocity: complex, towards: complex) -> complex:
    return unit(velocity if length(velocity) > 0.5 else towards)

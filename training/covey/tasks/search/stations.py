"""Which part of the site a vehicle should work in. Places are in regions, and times in seconds from now.

It plays the rest of the sortie out on its coarsest map, for the whole team, once for each place that it could
go to. So it weighs what it would add to the team's find, and not what it would take from a peer.
"""

from typing import NamedTuple

import numpy as np

from covey.compiled import kernel
from covey.world.plane import length

PEAKS, LEFTOVERS = 6, 2  # the places that are tried: the richest, and the best that the team would not reach
APART = 3  # two of them are no nearer
NEARBY = 2  # a vehicle's next region is this near, or one of the peaks
LATE_WORTH = 0.1  # of a find at the last second, beside one at the first
LEAST_GAIN = 0.12  # of one vehicle's share, to change its mind: smaller differences are mostly chance
ARRIVED = 2.5


class Outlook(NamedTuple):
    """The team as one vehicle believes it to be. That vehicle is the first."""

    spots: np.ndarray  # where each works next
    ready_s: np.ndarray  # when: negative for one that has worked there unheard
    pad: complex
    crossing_s: float  # to fly a region's side
    sweeping_s: float  # to search one
    home_by_s: float
    left_s: float  # of the sortie
    sortie_s: float


@kernel
def choose_station(regions: np.ndarray, team: Outlook, here: complex, station: complex) -> complex:
    """The place to go to, or NaN to work on where it is. `station` is the last choice."""
    peaks, current = _peaks(regions, PEAKS, here, 0.0), station if np.isfinite(station) else here
    worth, leftover = _play_out(regions, team, here, current, peaks)
    worth *= 1 + LEAST_GAIN / len(team.spots)
    for place in np.concatenate((np.array([here]), peaks, _peaks(leftover, LEFTOVERS, here, 0.1))):
        if length(place - current) > 1.5 and (place == here or length(place - here) > APART):
            value, _ = _play_out(regions, team, here, place, peaks)
            if value > worth:
                worth, station = value, np.nan + 0j if place == here else place
    return station


@kernel
def first_stations(regions: np.ndarray, team: Outlook) -> np.ndarray:
    """One for each vehicle, from the pads. Each in turn takes its best, given the others', twice over."""
    pad, peaks = team.pad, _peaks(regions, PEAKS, team.pad, 0.0)
    spots, ready_s = team.spots, team.ready_s
    spots[:], ready_s[:] = pad, np.inf
    for _ in range(2 * len(spots)):
        best = spots[0]
        worth, leftover = _play_out(regions, team, pad, best, peaks)
        for place in np.concatenate((np.array([pad]), peaks, _peaks(leftover, LEFTOVERS, pad, 0.1))):
            value, _ = _play_out(regions, team, pad, place, peaks)
            if value > worth:
                worth, best = value, place
        spots[0], ready_s[0] = best, length(best - pad) * team.crossing_s
        spots[:], ready_s[:] = np.roll(spots, -1), np.roll(ready_s, -1)
    return spots


@kernel
def _peaks(regions: np.ndarray, count: int, here: complex, nearness: float) -> np.ndarray:
    left, found = regions.copy(), np.empty(count, np.complex128)
    for index in range(count):
        most, top, first = 0.0, 0, 0
        for row in range(left.shape[0]):
            for column in range(left.shape[1]):
                if left[row, column] > most:
                    value = left[row, column] / (
                        1 + nearness * length(complex(column + 0.5, row + 0.5) - here)
                    )
                    if value > most:
                        most, top, first = value, row, column
        if most < 1e-9:
            return found[:index]
        found[index] = complex(first + 0.5, top + 0.5)
        left[max(top - APART, 0) : top + APART + 1, max(first - APART, 0) : first + APART + 1] = 0
    return found


@kernel
def _play_out(
    regions: np.ndarray, team: Outlook, here: complex, place: complex, peaks: np.ndarray
) -> tuple[float, np.ndarray]:
    """What the team would find and leave, were each to take the best region for the time it costs."""
    left, spots, ready_s = regions.copy(), team.spots.copy(), team.ready_s.copy()
    spots[0], ready_s[0] = place, length(place - here) * team.crossing_s
    rows, columns, worth = left.shape[0], left.shape[1], 0.0
    while True:
        vehicle = ready_s.argmin()
        now_s, spot = ready_s[vehicle], spots[vehicle]
        if now_s == np.inf:
            return worth, left
        top, first, best, most = int(spot.imag), int(spot.real), spot, 0.0
        for row in range(max(top - NEARBY, 0), min(top + NEARBY + 1, rows)):
            for column in range(max(first - NEARBY, 0), min(first + NEARBY + 1, columns)):
                if left[row, column] > most * team.sweeping_s:
                    middle = complex(column + 0.5, row + 0.5)
                    rate = left[row, column] / (
                        team.sweeping_s + _travel_s(team, spot, middle) + 0.3 * length(middle - spot)
                    )
                    if rate > most:
                        best, most = middle, rate
        for peak in peaks:
            rate = left[int(peak.imag), int(peak.real)] / (team.sweeping_s + _travel_s(team, spot, peak))
            if rate > most:
                best, most = peak, rate
        start_s = now_s + _travel_s(team, spot, best)
        share = min(
            (team.home_by_s - length(best - team.pad) * team.crossing_s - start_s) / team.sweeping_s, 1.0
        )
        if share <= 0 or not most:
            ready_s[vehicle] = np.inf
            continue
        found = share * left[int(best.imag), int(best.real)]
        left[int(best.imag), int(best.real)] -= found
        worth += (
            found * (start_s >= 0) * (LATE_WORTH + (1 - LATE_WORTH) * (team.left_s - start_s) / team.sortie_s)
        )
        spots[vehicle], ready_s[vehicle] = best, start_s + team.sweeping_s


@kernel
def _travel_s(team: Outlook, start: complex, end: complex) -> float:
    """Sweeping a region takes a vehicle to the next at no further cost."""
    return max(length(end - start) - 1, 0.0) * team.crossing_s

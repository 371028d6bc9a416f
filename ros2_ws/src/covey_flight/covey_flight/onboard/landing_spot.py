"""Where to land, given the vehicles that are in the way."""

import numpy as np
import shapely

from covey_flight.onboard.safety import Posture, SafetyFilter

SEARCH_M, SEARCH_STEP_M, NEAR_M = 20.0, 0.5, 2.0


def free_spot(guard: SafetyFilter, pad: complex, chosen: complex) -> complex:
    """The pad, or else the nearest spot that is nobody's.

    A pad will not do if a vehicle that will not move is too near it, or if a jump puts it outside the fence.
    """
    spots, keep_m = guard.traffic.standing(guard.now_s, guard.margin_m)
    slack_m, table = guard.limits.overlap_m / 2, guard.table
    for spot in (pad, chosen):
        inside = not guard.jump or guard.airspace.routes.admits(spot + guard.jump)
        if inside and (np.abs(spots - spot) > keep_m - slack_m).all():
            return spot
    steps = np.arange(-SEARCH_M, SEARCH_M, SEARCH_STEP_M)
    offsets = (steps[:, None] + 1j * steps).ravel()
    candidates = pad + offsets[np.abs(offsets).argsort(kind="stable")]
    awaited = (table.postures < Posture.SETTLED.value) & (np.abs(table.pads - pad) < 2 * SEARCH_M)
    awaited[table.me] = False
    apart_m = guard.limits.separation_m + 2 * guard.margin_m - slack_m
    clear = (np.abs(candidates[:, None] - table.pads[awaited]) > apart_m).all(axis=1)
    room = guard.airspace.routes.roomy.buffer(-guard.margin_m)
    for places in (candidates, candidates + guard.jump):
        clear &= shapely.contains_xy(room, places.real, places.imag)
    gaps_m = (np.abs(candidates[:, None] - spots) - keep_m).min(axis=1, initial=np.inf)
    # Among crowded pads, the roomiest spot that the filter allows is better than a clear one far off.
    near = clear & (np.abs(candidates - pad) <= NEAR_M)
    clear &= gaps_m > -slack_m / 2
    if not (clear & near).any() and gaps_m.max(where=near, initial=-np.inf) > -1.6 * slack_m:
        return complex(candidates[np.where(near, gaps_m, -np.inf).argmax()])
    return complex(candidates[clear.argmax()]) if clear.any() else pad

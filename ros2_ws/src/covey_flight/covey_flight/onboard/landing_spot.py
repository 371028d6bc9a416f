"""Where to land, given the vehicles that are in the way."""

import numpy as np
import shapely

from covey.sites.distances import HOME_WITHIN_M
from covey_flight.onboard.safety import Posture, SafetyFilter

SEARCH_M, SEARCH_STEP_M, NEAR_M = 25.0, 0.5, 2.0


def free_spot(guard: SafetyFilter, pad: complex, chosen: complex) -> complex:
    """The pad, or else the nearest spot that is nobody's.

    A pad will not do if a vehicle that will not move is too near it, or if it may be too near the fence.
    After a jump it may be anywhere within that margin, so the others' pads must lie outside it too.
    """
    table, slack_m = guard.table, guard.limits.overlap_m / 2
    margin_m = guard.margin_m + guard.jump_margin_m
    spots, keep_m = guard.traffic.standing(guard.now_s, margin_m)
    in_the_way = slice(None if guard.jump_margin_m else len(spots))
    awaited = (table.postures < Posture.SETTLED.value) & (np.abs(table.pads - pad) < 2 * SEARCH_M)
    awaited[table.me] = False
    spots = np.concatenate([spots, table.pads[awaited]])
    keep_m = np.pad(
        keep_m, (0, awaited.sum()), constant_values=guard.limits.separation_m + guard.margin_m + margin_m
    )
    for spot in (pad, chosen):
        admitted = guard.airspace.routes.admits(spot) and guard.airspace.routes.admits(spot + guard.jump)
        if admitted and (np.abs(spots - spot) > keep_m - slack_m)[in_the_way].all():
            return spot
    steps = np.arange(-SEARCH_M, SEARCH_M, SEARCH_STEP_M)
    offsets = (steps[:, None] + 1j * steps).ravel()
    candidates = pad + offsets[np.abs(offsets).argsort(kind="stable")]
    room = guard.airspace.routes.roomy.buffer(-guard.margin_m)
    inside = np.ones(len(candidates), bool)
    for places in (candidates, candidates + guard.jump):
        inside &= shapely.contains_xy(room, places.real, places.imag)
    gaps_m = np.where(
        inside, (np.abs(candidates[:, None] - spots) - keep_m).min(axis=1, initial=np.inf), -np.inf
    )
    # Among crowded pads, the roomiest spot that the filter allows is better than a clear one far off.
    from_pad_m = np.abs(candidates - pad)
    clear, near_gaps_m = gaps_m > -slack_m / 2, gaps_m[from_pad_m <= NEAR_M]
    if not clear[from_pad_m < HOME_WITHIN_M - 1].any() and near_gaps_m.max() > -1.8 * slack_m:
        return complex(candidates[near_gaps_m.argmax()])
    return complex(candidates[clear.argmax()]) if clear.any() else pad

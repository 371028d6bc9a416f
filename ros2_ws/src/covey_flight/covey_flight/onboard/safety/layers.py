"""A height of its own for each vehicle, above the task, for when the radio fails."""

import math

import numpy as np

from covey.sites.geometry import Fence
from covey_flight.onboard.safety.limits import Limits

SLACK_M = 0.5
HEADROOM_M = 1.5


def pitch_m(limits: Limits) -> float:
    return limits.vertical_m + SLACK_M


def lowest_m(limits: Limits) -> float:
    """A pitch above the task, and above a vehicle that passes over the pads."""
    return max(limits.task_top_m, pitch_m(limits)) + pitch_m(limits)


def highest_climb_m(limits: Limits) -> float:
    """The highest that a vehicle goes outside its layer: over a peer that is itself over another."""
    return lowest_m(limits) + pitch_m(limits) + 1


def layer_count(ceiling_m: float, limits: Limits) -> int:
    return max(math.floor((ceiling_m - HEADROOM_M - lowest_m(limits)) / pitch_m(limits)) + 1, 0)


def layer_heights_m(pads: np.ndarray, fence: Fence, ceiling_m: float, limits: Limits) -> np.ndarray | None:
    """For pads as complex numbers. Under a low ceiling vehicles share layers, or there is none.

    A vehicle lands through the layers below its own, so those keep clear of its pad. The nearer a pad is to
    the open side of the site, the lower its layer: then no vehicle's way home is walled in by higher ones.
    """
    if len(pads) < 2 or not (count := min(layer_count(ceiling_m, limits), len(pads))):
        return None
    corners = np.array(fence.keep_in.vertices) @ (1, 1j)
    open_side = corners[np.abs(corners - pads.mean()).argmax()]
    ranks = np.abs(pads - open_side).argsort(kind="stable").argsort()
    return lowest_m(limits) + pitch_m(limits) * (ranks * count // len(pads))

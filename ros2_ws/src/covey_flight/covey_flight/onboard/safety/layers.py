"""A height of its own for each vehicle, for a whole mission, or above a game for when the radio fails."""

import math

import numpy as np

from covey.sites.geometry import Fence
from covey.world.layers import HEADROOM_M, headroom_m, layer_ranks
from covey_flight.onboard.safety.limits import Limits

SLACK_M = 0.5


def pitch_m(limits: Limits) -> float:
    return limits.vertical_m + SLACK_M


def lowest_m(limits: Limits) -> float:
    """A mission's own height. A pitch above a game, and above a vehicle that passes over the pads."""
    if limits.layered:
        return limits.task_top_m
    return max(limits.task_top_m, pitch_m(limits)) + pitch_m(limits)


def highest_climb_m(limits: Limits) -> float:
    """The highest that a vehicle goes outside its layer: over a peer that is itself over another."""
    return lowest_m(limits) + pitch_m(limits) + 1


def layer_count(ceiling_m: float, limits: Limits) -> int:
    room_m = (
        headroom_m(pitch_m(limits)) if limits.layered else HEADROOM_M + limits.ceiling_buffer_m(ceiling_m)
    )
    count = math.floor((ceiling_m - room_m - lowest_m(limits)) / pitch_m(limits)) + 1
    return max(count, 1 if limits.layered else 0)


def layer_heights_m(pads: np.ndarray, fence: Fence, ceiling_m: float, limits: Limits) -> np.ndarray | None:
    """For pads as complex numbers. Under a low ceiling vehicles share layers, or a game has none."""
    count = layer_count(ceiling_m, limits)
    if not limits.layered and (len(pads) < 2 or not count):
        return None
    return lowest_m(limits) + pitch_m(limits) * layer_ranks(pads, fence, count)

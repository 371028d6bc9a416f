"""A height of its own for each vehicle, above the task, for when the radio fails."""

import numpy as np

from covey.sites.geometry import Fence
from covey_flight.onboard.safety.limits import Limits

SLACK_M = 0.5
HEADROOM_M = 1.5


def pitch_m(limits: Limits) -> float:
    return limits.vertical_m + SLACK_M


def layer_heights_m(pads: np.ndarray, fence: Fence, ceiling_m: float, limits: Limits) -> np.ndarray | None:
    """For pads as complex numbers. None if the layers do not all fit under the ceiling.

    A vehicle lands through the layers below its own, so those keep clear of its pad. The nearer a pad is to
    the open side of the site, the lower its layer: then no vehicle's way home is walled in by higher ones.
    """
    corners = np.array(fence.keep_in.vertices) @ (1, 1j)
    open_side = corners[np.abs(corners - pads.mean()).argmax()]
    ranks = np.abs(pads - open_side).argsort(kind="stable").argsort()
    heights_m = max(limits.task_top_m, pitch_m(limits)) + pitch_m(limits) * (1 + ranks)
    return heights_m if heights_m.max() <= ceiling_m - HEADROOM_M else None

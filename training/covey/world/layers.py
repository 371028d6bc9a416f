"""Which vehicle takes which height layer."""

import numpy as np

from covey.sites.geometry import Fence

HEADROOM_M = 1.5  # between the highest layer and the ceiling
LEAST_PITCH_M = 5.0


def headroom_m(pitch_m: float) -> float:
    """Of a mission. A wider pitch allows for two vehicles' height errors, and the ceiling needs one's."""
    return HEADROOM_M + (pitch_m - LEAST_PITCH_M) / 2


def layer_ranks(pads: np.ndarray, fence: Fence, count: int) -> np.ndarray:
    """Each vehicle's layer, from 0 to `count` - 1, for pads as complex numbers.

    A vehicle lands through the layers below its own, so those keep clear of its pad. The nearer a pad is to
    the open side of the site, the lower its layer: then no vehicle's way home is walled in by higher ones.
    """
    corners = np.array(fence.keep_in.vertices) @ (1, 1j)
    open_side = corners[np.abs(corners - pads.mean()).argmax()]
    return np.abs(pads - open_side).argsort(kind="stable").argsort() * min(count, len(pads)) // len(pads)

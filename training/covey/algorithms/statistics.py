"""Statistics of a run's experience, wherever it was collected."""

from contextvars import ContextVar

import torch
from torch import Tensor, distributed

pooled = ContextVar("pooled", default=False)
"""Whether several workers share the run."""


def mean_and_std(values: Tensor) -> tuple[Tensor, Tensor]:
    """Along the first axis. Every worker must call it at the same point, and all get the same result."""
    wide = values.detach().cpu().double()
    sums = torch.stack([wide.new_full(wide.shape[1:], len(wide)), wide.sum(0), wide.square().sum(0)])
    if pooled.get():
        distributed.all_reduce(sums)
    mean, power = sums[1:] / sums[0].clamp_min(1)
    return mean.to(values), (power - mean.square()).clamp_min(0).sqrt().to(values)

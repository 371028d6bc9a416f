"""How a mission's report should show it. A flight records this, so that its report needs no task code."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field

from covey.config import Model

MOST_CELLS_A_SIDE = 96


class Backdrop(Model):
    """How much each part of the ground matters, on a coarse grid."""

    corner_m: tuple[float, float] = Field(description="south-west")
    cell_m: float
    levels: list[list[int]] = Field(description="rows from the south; 255 is the highest")

    @classmethod
    def of(cls, weights: np.ndarray, corner: complex, cell_m: float) -> Self:
        """`weights` is [rows, columns]. Cells of no weight, as beyond a fence, do not dilute the others."""
        block = math.ceil(max(weights.shape) / MOST_CELLS_A_SIDE)
        padded = np.pad(weights, [(0, -length % block) for length in weights.shape])
        blocks = padded.reshape(len(padded) // block, block, -1, block)
        means = blocks.sum(axis=(1, 3)) / np.maximum(np.count_nonzero(blocks, axis=(1, 3)), 1)
        levels = np.rint(255 * means / means.max()).astype(int).tolist()
        return cls(corner_m=(corner.real, corner.imag), cell_m=block * cell_m, levels=levels)


class View(Model):
    sees_ground: Literal["once", "repeatedly"] | None = Field(
        None, description="the map shows searched ground for `once`, and idleness for `repeatedly`"
    )
    prior: Backdrop | None = None
    better: dict[str, Literal["higher", "lower"]] = Field(default_factory=dict, description="by metric")

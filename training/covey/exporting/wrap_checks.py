"""A wrapped model's output must follow from one observation: a vehicle runs one row, and keeps nothing."""

from collections.abc import Callable

import numpy as np

from covey.errors import InputError
from covey.tasks.base import Task
from covey.tasks.batch import Batch

PROBE_STEPS = 16
PROBE_ROWS = 64
REPEATS = 8
# Shares of the largest output. A batch and a row may take different kernels, and so round differently.
REPEAT_TOLERANCE = 1e-6
ROW_TOLERANCE = 1e-3

Forward = Callable[[np.ndarray], np.ndarray]


def sample_observations(task: Task) -> np.ndarray:
    """[rows, features] from random play, since the first observations may all be alike."""
    batch = Batch(task)
    views = [batch.view(), *(batch.step(batch.sample_actions()).view for _ in range(PROBE_STEPS))]
    rows = np.concatenate([view.observation[view.active] for view in views])
    return batch.rng.permutation(rows)[:PROBE_ROWS]


def recurrent_error(name: str, layer: str) -> InputError:
    return InputError(
        f"{name} is recurrent ({layer:.80}), and would lose its memory at every step:"
        " only a model without memory can be wrapped"
    )


def _agree(got: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return got.size == expected.size and np.allclose(
        got.ravel(), expected.ravel(), rtol=0, atol=tolerance * float(largest), equal_nan=True
    )


def check_rows(forward: Forward, observations: np.ndarray, name: str, varies: Callable[[], str]) -> None:
    """`varies` gives the cause, if one input leads to different outputs."""
    together = forward(observations)
    for _ in range(REPEATS):
        forward(observations[::-1].copy())
        if not _agree(forward(observations), together, REPEAT_TOLERANCE):
            raise InputError(f"{name} {varies()}")
    mixes = f"{name} lets the rows of a batch affect each other, and a vehicle runs one row alone"
    try:
        alone = np.concatenate([forward(row[None]).ravel() for row in observations])
    except InputError as error:
        raise InputError(f"{mixes}: {error}") from None
    if not _agree(alone, together, ROW_TOLERANCE):
        raise InputError(f"{mixes}: use fixed statistics in place of the batch's")

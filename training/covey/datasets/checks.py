"""Refuses episodes that would spoil a run, naming the episode and the step."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from covey.datasets.episodes import Episode
from covey.errors import InputError

ARRAYS = ("observations", "actions", "rewards", "terminations")  # Minari's names
EPISODES_AT_ONCE = 64


def checked(
    numbered: Iterable[tuple[int, Mapping[str, Any]]], features: int, limits: np.ndarray, source: object
) -> Iterator[Episode]:
    """Episodes from their numbers and `ARRAYS`. `limits` is [axes, 2]."""
    remaining = iter(numbered)
    while group := list(islice(remaining, EPISODES_AT_ONCE)):
        places = [f"{source}: episode {number}" for number, _ in group]
        with np.errstate(over="ignore"):
            arrays = [[np.asarray(parts[name], np.float32) for name in ARRAYS] for _, parts in group]
        for place, parts in zip(places, arrays, strict=True):
            _check_shapes(parts, features, len(limits), place)
        _check_values(arrays, limits, places)
        for observations, actions, rewards, terminations in arrays:
            yield Episode(observations, actions, rewards, bool(terminations[-1]))


def _check_shapes(arrays: list[np.ndarray], features: int, axes: int, place: str) -> None:
    steps = len(arrays[2])
    if not steps:
        raise InputError(f"{place} is empty")
    shapes = (steps + 1, features), (steps, axes), (steps,), (steps,)
    for name, array, shape in zip(ARRAYS, arrays, shapes, strict=True):
        if array.shape != shape:
            raise InputError(f"{place}: {name} have the shape {array.shape}, and {steps} steps need {shape}")


def _check_values(episodes: list[list[np.ndarray]], limits: np.ndarray, places: list[str]) -> None:
    """The episodes are laid end to end, since numpy's cost for each call outweighs a short episode."""
    columns = dict(zip(ARRAYS, zip(*episodes, strict=True), strict=True))
    joined = {name: np.concatenate(column) for name, column in columns.items()}

    def refuse(name: str, faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            row, starts = np.argwhere(faulty)[0, 0], np.cumsum([0, *map(len, columns[name])])
            episode = np.searchsorted(starts, row, "right") - 1
            raise InputError(f"{places[episode]}{fault} at step {row - starts[episode]}")

    for name, values in joined.items():
        refuse(name, np.isnan(values), f": {name} hold NaN")
        refuse(name, np.isinf(values), f": {name} hold infinity")
    low, high = limits.T
    outside = np.maximum(low - joined["actions"], joined["actions"] - high) > 1e-4 * (high - low)
    refuse("actions", outside, ": actions leave the action space")
    early = joined["terminations"] != 0
    early[np.cumsum([*map(len, columns["terminations"])]) - 1] = False
    refuse("terminations", early, " goes on after it terminated")

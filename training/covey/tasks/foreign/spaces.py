"""A foreign environment's spaces, as one observation and one set of actions for all agents."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.errors import InputError
from covey.policy.spec import Spec

MAX_FEATURES = 100_000
MAX_ACTIONS = 10_000
LARGEST_SCALED_BOUND = 255  # wider bounds usually stand for "unbounded", and say nothing of a feature's size


def _observed_box(space: spaces.Space) -> spaces.Box:
    if isinstance(space, spaces.Dict) and set(space.keys()) == {"observation", "action_mask"}:
        space = space["observation"]
    if not isinstance(space, spaces.Box):
        raise InputError(
            f"its observation space is {type(space).__name__}, not Box: flatten it with a wrapper,"
            " such as gymnasium.wrappers.FlattenObservation"
        )
    return space


def _action_count(space: spaces.Space) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if not isinstance(space, spaces.Box):
        raise InputError(f"its action space is {type(space).__name__}, not Discrete or Box")
    if not space.is_bounded() or space.dtype is None or space.dtype.kind != "f":
        raise InputError("its Box of actions must hold floats between finite bounds")
    return math.prod(space.shape)


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of unlike lengths as one table, with NaN where a row has ended."""
    table = np.full((len(rows), max(row.size for row in rows)), np.nan)
    for line, row in zip(table, rows, strict=True):
        line[: row.size] = row.ravel()
    return table


class Layout:
    """Agents share one network. Where their spaces differ, each is padded, and told which kind it is."""

    def __init__(self, observed: Sequence[spaces.Space], acted: Sequence[spaces.Space], masks: bool) -> None:
        self.boxes = [_observed_box(space) for space in observed]
        self.action_spaces: Sequence[Any] = acted
        self.sizes = [math.prod(box.shape) for box in self.boxes]
        self.counts = [_action_count(space) for space in acted]
        if max(self.sizes) > MAX_FEATURES or max(self.counts) > MAX_ACTIONS:
            raise InputError(f"the limits are {MAX_FEATURES:,} observed values and {MAX_ACTIONS:,} actions")
        self.discrete = isinstance(acted[0], spaces.Discrete)
        if any(isinstance(space, spaces.Discrete) != self.discrete for space in acted):
            raise InputError("some of its agents have Discrete actions and some a Box: they must be alike")
        # An agent that joins late shows no mask at the start, but its space may promise one.
        masks = masks or any(isinstance(space, spaces.Dict) for space in observed)
        self.masked = self.discrete and (masks or len(set(self.counts)) > 1)
        shapes = list(zip(self.sizes, self.counts, strict=True))
        kinds = list(dict.fromkeys(shapes))
        self.kinds = np.eye(len(kinds))[
            [kinds.index(shape) for shape in shapes], : len(kinds) * (len(kinds) > 1)
        ]

    def spec(self, max_steps: int) -> Spec:
        reach = [
            np.maximum(np.abs(box.low.astype(float)), np.abs(box.high.astype(float))) for box in self.boxes
        ]
        bounds = np.nanmax(_padded(reach), axis=0)
        scale = 1 / np.where((bounds > 0) & (bounds <= LARGEST_SCALED_BOUND), bounds, 1)
        kinds = range(self.kinds.shape[1])
        limits = None
        if not self.discrete:
            low = np.nanmin(_padded([space.low for space in self.action_spaces]), axis=0)
            high = np.nanmax(_padded([space.high for space in self.action_spaces]), axis=0)
            limits = tuple(zip(low.tolist(), high.tolist(), strict=True))
        return Spec(
            vehicles=len(self.boxes),
            max_steps=max_steps,
            observation_names=(*(f"x{k}" for k in range(len(scale))), *(f"is_kind_{k}" for k in kinds)),
            observation_scale=(*scale.tolist(), *(1.0 for _ in kinds)),
            action_names=tuple(f"a{k}" for k in range(max(self.counts))),
            action_limits=limits,
            masked=self.masked,
        )

    def observation(self, agent: int, observed: Any) -> np.ndarray:
        values = np.ravel(observed["observation"] if isinstance(observed, Mapping) else observed)
        if values.size != self.sizes[agent]:
            raise InputError(
                f"the environment gave an observation of {values.size} values, and its space"
                f" has {self.sizes[agent]}"
            )
        return values

    def legal(self, agent: int, mask: Any) -> np.ndarray:
        legal = np.ones(self.counts[agent], bool) if mask is None else np.ravel(mask).astype(bool)
        if legal.size != self.counts[agent]:
            raise InputError(
                f"the environment gave an action mask of {legal.size} values, and its space"
                f" has {self.counts[agent]} actions"
            )
        return legal

    def action(self, agent: int, chosen: np.ndarray) -> Any:
        space = self.action_spaces[agent]
        if self.discrete:
            return int(chosen + space.start)
        own = chosen[: self.counts[agent]].reshape(space.shape).astype(space.dtype)
        return np.clip(own, space.low, space.high)


def action_mask(observed: Any, info: Any) -> Any:
    """PettingZoo and Gymnasium put it in the observation or in the info, if anywhere."""
    for holder in (observed, info):
        if isinstance(holder, Mapping) and holder.get("action_mask") is not None:
            return holder["action_mask"]
    return None

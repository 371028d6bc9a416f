"""A ring of one vehicle's single steps, sampled uniformly."""

from typing import NamedTuple

import numpy as np

from covey.policy.spec import Spec


class Transitions(NamedTuple):
    observation: np.ndarray  # [steps, features]
    action: np.ndarray  # [steps]
    reward: np.ndarray  # [steps]
    goes_on: np.ndarray  # [steps], 0 where the rules ended the episode; a time limit leaves it 1
    next_observation: np.ndarray  # [steps, features]
    next_mask: np.ndarray  # [steps, actions]


class TransitionReplay:
    saved = (*Transitions._fields, "added")

    def __init__(self, spec: Spec, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.observation = np.zeros((capacity, spec.features), np.float32)
        self.action = np.zeros(capacity, np.int64)
        self.reward = np.zeros(capacity, np.float32)
        self.goes_on = np.zeros(capacity, np.float32)
        self.next_observation = np.zeros((capacity, spec.features), np.float32)
        self.next_mask = np.zeros((capacity, spec.actions), bool)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, steps: Transitions) -> None:
        rows = (self.added + np.arange(len(steps.action))) % self.capacity
        for name, column in zip(Transitions._fields, steps, strict=True):
            getattr(self, name)[rows] = column
        self.added += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        rows = rng.integers(len(self), size=count)
        return Transitions(*(getattr(self, name).take(rows, axis=0) for name in Transitions._fields))

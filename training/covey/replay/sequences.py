"""A replay buffer of whole episodes, from which runs of consecutive steps are drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Runs(NamedTuple):
    """Each is [updates, steps, batch, ...]; `observations` has one more step."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    continues: Tensor  # 0 where the rules ended the episode; a time limit is not that
    real: Tensor  # 0 on the padding after an episode shorter than a run


class Sequences:
    """One table without padding: a row for each step, and one more for each episode's last observation."""

    saved = ("table", "lengths", "features")

    def __init__(self, device: torch.device, capacity: int | None = None) -> None:
        self.capacity = capacity
        self.table = torch.empty(0, device=device)
        self.lengths = torch.empty(0, dtype=torch.int64)
        self.features = 0

    @property
    def observations(self) -> Tensor:
        return self.table[:, : self.features]

    def add(self, episodes: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]) -> None:
        """Append episodes: observations, actions, rewards, and whether the rules ended it.

        The oldest leave when there are more than `capacity` steps.
        """
        observations, actions, rewards, terminated = zip(*episodes, strict=True)
        lengths = np.array([len(part) for part in rewards])
        ends = np.cumsum(lengths + 1) - 1
        self.features = observations[0].shape[1]
        table = np.zeros((ends[-1] + 1, self.features + actions[0].shape[1] + 3), np.float32)
        table[:, -2:] = 1
        table[ends, -1] = table[ends[np.array(terminated)] - 1, -2] = 0
        steps = table[:, -1] == 1
        table[:, : self.features] = np.concatenate(observations)
        table[steps, self.features : -3] = np.concatenate(actions)
        table[steps, -3] = np.concatenate(rewards)
        self.table = torch.cat([self.table, torch.from_numpy(table).to(self.table.device)])
        self.lengths = torch.cat([self.lengths, torch.from_numpy(lengths)])
        if self.capacity:
            kept = max(int((self.lengths.flip(0).cumsum(0) <= self.capacity).sum()), 1)
            self.lengths = self.lengths[-kept:]
            self.table = self.table[-int(self.lengths.sum()) - kept :]

    def sample(self, updates: int, steps: int, batch: int) -> Runs:
        """Runs for several updates in one gather. A run never leaves its episode."""
        steps = min(steps, int(self.lengths.max()))
        # Starts before or past the episode are moved inside it, so its first steps are not rarely seen.
        choices = self.lengths + steps - 1
        bounds = choices.cumsum(0)
        drawn = torch.randint(int(bounds[-1]), (updates, 1, batch))
        episode = torch.searchsorted(bounds, drawn, right=True)
        length = self.lengths[episode]
        start = torch.minimum(bounds[episode] - drawn - steps, length - steps).clamp_min(0)
        offsets = torch.minimum(start + torch.arange(steps + 1)[:, None], length)
        index = (self.lengths + 1).cumsum(0)[episode] - length - 1 + offsets
        rows = self.table.index_select(0, index.flatten().to(self.table.device)).unflatten(0, index.shape)
        taken = rows[:, :-1]
        return Runs(rows[..., : self.features], taken[..., self.features : -3], *taken[..., -3:].unbind(-1))

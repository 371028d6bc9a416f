"""Online TD3. With a curriculum of stages, it trains the expert that data sets are played by."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from covey.algorithms.base import Context, Iteration
from covey.algorithms.statistics import mean_and_std
from covey.algorithms.td3 import TD3, TD3Settings
from covey.datasets import episodes
from covey.evaluation.rollout import Driver
from covey.networks.actor import TorchRunner
from covey.replay.sequences import Sequences


class OnlineSettings(TD3Settings):
    num_envs: int = Field(64, ge=1, le=100_000, description="episodes played between rounds of updates")
    updates: int = Field(50, ge=1, le=10_000, description="in each round")
    noise: float = Field(0.5, ge=0, le=10, description="of exploration, in units of half an action's range")
    capacity: int = Field(200_000, ge=1, le=100_000_000, description="steps in the replay buffer")

    def share(self, workers: int) -> Self:
        counts = {name: math.ceil(getattr(self, name) / workers) for name in ("num_envs", "capacity")}
        return super().share(workers).model_copy(update=counts)


class OnlineTD3(TD3):
    Settings = OnlineSettings
    presets = "td3-online"
    saved = (*TD3.saved, "replay", "batch")

    def __init__(self, settings: OnlineSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.replay = Sequences(self.device, settings.capacity)
        self.batch = context.make_batch(settings.num_envs)
        self.blank = True

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        super().warm_start(saved)
        self.blank = False

    def iterate(self, progress: float) -> Iteration:
        settings, batch = self.settings, self.batch
        first = self.blank and not self.updates
        act = episodes.with_noise(Driver(TorchRunner(self.actor)), settings.noise, batch.rng)
        played, scores = episodes.play(batch, (lambda _: batch.sample_actions()) if first else act)
        self.replay.add(played)
        if first:
            self.actor.standardise(*mean_and_std(self.replay.observations))
        self.learn(self.replay, settings.updates, progress)
        return Iteration(sum(len(episode.rewards) for episode in played), scores)

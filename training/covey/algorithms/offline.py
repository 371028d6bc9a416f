"""Learning from a fixed data set: TD3-LSTM, TD3, TD3+BC and BC. No environment step feeds a gradient."""

import hashlib

from pydantic import Field

from covey.algorithms.base import Context, Iteration
from covey.algorithms.td3 import TD3, TD3Settings
from covey.datasets import store
from covey.datasets.recipe import Recipe
from covey.errors import InputError
from covey.replay.sequences import Sequences

UPDATES_AT_ONCE = 50


class OfflineSettings(TD3Settings):
    data: Recipe = Field(default_factory=Recipe, description="the data set to make, when none is given")


class Offline(TD3):
    Settings = OfflineSettings
    presets = "td3-lstm"
    offline = True
    saved = (*TD3.saved, "trained_on")

    def __init__(self, settings: OfflineSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.data = Sequences(self.device)
        self.digest = self.trained_on = ""

    def prepare(self) -> None:
        assert self.context.dataset
        self.data.add(store.read(self.context.dataset, self.spec))
        self.digest = self.trained_on = hashlib.sha256(self.data.table.cpu().numpy().data).hexdigest()
        self.actor.standardise(self.data.observations.mean(0), self.data.observations.std(0, correction=0))

    def iterate(self, progress: float) -> Iteration:
        if self.trained_on != self.digest:
            raise InputError("cannot resume: the data set has changed since this run began")
        updates = min(UPDATES_AT_ONCE, self.context.steps - self.updates)
        self.learn(self.data, updates, progress)
        return Iteration(updates)

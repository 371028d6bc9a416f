"""Learning from a fixed data set: TD3-LSTM, TD3, TD3+BC and BC. No environment step feeds a gradient."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from covey.algorithms.base import Algorithm, Context, Iteration
from covey.algorithms.sequences import Sequences
from covey.algorithms.td3_rule import TD3Rule, TD3Settings
from covey.datasets import episodes, store
from covey.datasets.make import make_dataset
from covey.datasets.recipe import Recipe
from covey.errors import InputError
from covey.policy.spec import Spec

if TYPE_CHECKING:
    from covey.runs.config import TrainConfig

UPDATES_AT_ONCE = 50


class OfflineSettings(TD3Settings):
    data: Recipe = Field(default_factory=Recipe, description="the data set to make, when none is given")


class Offline(Algorithm):
    Settings = OfflineSettings
    saved = ("actor", "rule", "trained_on")

    def __init__(self, settings: OfflineSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.rule = TD3Rule(self.spec, settings, self.device)
        self.actor = self.rule.actor
        self.data = Sequences(self.device)
        self.digest = self.trained_on = ""

    @classmethod
    def unsuitable(cls, spec: Spec) -> str | None:
        return episodes.unsuitable(spec)

    @classmethod
    def check_sources(cls, config: "TrainConfig", spec: Spec) -> None:
        if config.dataset is None:
            if not config.settings["data"]["episodes"]:
                raise InputError("settings.data.episodes is 0, and there is no --dataset")
            return
        if config.disturbances.any:
            raise InputError("disturbances cannot change a data set that is already made: leave one out")
        store.check(config.dataset, spec)

    def prepare(self) -> None:
        self.data.add(store.read(self.context.config.dataset or self._own_dataset(), self.spec))
        self.digest = self.trained_on = hashlib.sha256(self.data.table.cpu().numpy().data).hexdigest()
        self.rule.actor.standardise(self.data.observations)

    def _own_dataset(self) -> Path:
        config, folder = self.context.config, self.context.folder / "dataset"
        if not (folder / store.DATA).exists():
            make_dataset(
                config.task,
                folder,
                seed=config.seed,
                rules=config.rules,
                disturbances=config.disturbances,
                overwrite=True,  # what an interrupted start left
                quiet=self.context.quiet,
                **self.settings.data.model_dump(),
            )
        return folder

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        self.rule.warm_start(saved)

    def iterate(self, progress: float) -> Iteration:
        if self.trained_on != self.digest:
            raise InputError("cannot resume: the data set has changed since this run began")
        updates = min(UPDATES_AT_ONCE, self.context.config.steps - self.rule.updates)
        return Iteration(updates, self.rule.learn(self.data, updates, progress))

"""BenchMARL's MAPPO and QMIX. `config` holds the task, its rules, the algorithm, the seed and the steps."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from benchmarl.algorithms import MappoConfig, QmixConfig
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs import ExplorationType, set_exploration_type

from benchmarks.workloads.benchmarl_task import GROUP, CoveyTask
from benchmarks.workloads.scoring import Curve, seen
from covey.tasks.base import Task

QUIET = {"evaluation": False, "render": False, "loggers": [], "create_json": False}


def _experiment(
    config: dict[str, Any], hidden: list[int], algorithm: dict[str, Any], experiment: dict[str, Any]
) -> Experiment:
    defaults = {"mappo": MappoConfig, "qmix": QmixConfig}[config["algo"]].get_from_yaml()
    return Experiment(
        CoveyTask("task", config),
        replace(defaults, **algorithm),
        MlpConfig(num_cells=hidden, layer_class=torch.nn.Linear, activation_class=torch.nn.ReLU),
        config.get("seed", 0),
        replace(ExperimentConfig.get_from_yaml(), max_n_frames=config["steps"], **QUIET, **experiment),
    )


class _Scoring(Callback):
    def __init__(self, curve: Curve, experiment: Experiment) -> None:
        self.curve, self.experiment = curve, experiment

    def on_train_end(self, training_td: TensorDict, group: str) -> None:
        self.curve.note(self.experiment.total_frames, self.act)

    @torch.no_grad()
    def act(self, task: Task) -> np.ndarray:
        view = TensorDict({GROUP: TensorDict({"observation": seen(task)}, task.active.shape)}, task.num_envs)
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            return self.experiment.policy(view)[GROUP, "action"].numpy()


def curve(config: dict[str, Any], scoring: dict[str, Any], **settings: Any) -> list[dict[str, float]]:
    experiment = _experiment(config, **settings)
    scored = Curve(config, **scoring)
    experiment.callbacks.append(_Scoring(scored, experiment))
    experiment.run()
    return scored.points

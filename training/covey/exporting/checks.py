"""Checks that whole episodes agree in the training pass, the one-step pass and the file."""

import numpy as np
import torch

from covey.algorithms.base import Algorithm
from covey.errors import CoveyError
from covey.evaluation.rollout import Driver, rollout
from covey.networks.actor import Actor, TorchRunner
from covey.policy.format import ILLEGAL, PolicyInfo
from covey.policy.messages import LEVELS
from covey.policy.radio import Radio
from covey.policy.runner import Outputs, Policy, Runner
from covey.tasks.base import Task
from covey.tasks.batch import look
from covey.tasks.draws import VALIDATION
from covey.tasks.registry import make_task

CHECKED_EPISODES = 8
TOLERANCE = 1e-4
# Of the largest value. Rounding builds up through a memory, and may tip a quantised number by one level.
TRAINED_TOLERANCE = 1e-2
_LOSSY = Radio(loss=0.3)  # so that missing messages are checked too


class _Compared(Runner):
    """Runs the file, and fails wherever torch computes something else from the same inputs."""

    def __init__(self, policy: Policy, actor: Actor) -> None:
        super().__init__(policy)
        self.policy, self.torch = policy, TorchRunner(actor)

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        got, expected = self.policy.compute(feed), self.torch.everything(feed)
        for name, value in got._asdict().items():
            wanted, slack = expected.get(name), (name == "outbox" and self.quantised) / LEVELS
            if name == "action" and self.policy.spec.discrete:
                # Two actions may tie to within rounding, so compare what the chosen one is worth.
                worth = np.where(feed.get("mask", True), expected["values"], ILLEGAL)
                value, wanted = np.take_along_axis(worth, value[:, None], 1)[:, 0], worth.max(1)
            if wanted is not None and not np.allclose(value, wanted, rtol=TOLERANCE, atol=TOLERANCE + slack):
                raise CoveyError(f"export failed: the ONNX graph's {name} differs from torch's")
        return got


class _Recorded(TorchRunner):
    """Keeps the values of its last pass, which is the one that has the whole inbox."""

    def everything(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = super().everything(feed)
        self.values = outputs["values"]
        return outputs


def check_file(policy: Policy, actor: Actor, info: PolicyInfo) -> None:
    task = make_task(info.task, info.rules, CHECKED_EPISODES)
    rollout(task, Driver(_Compared(policy, actor), _LOSSY), seed=0, stream=VALIDATION)


@torch.no_grad()
def check_trained_pass(algorithm: Algorithm, flown: Actor, task: Task) -> None:
    """`flown` is the copy of the actor that is exported. It runs one step and one round at a time."""
    runner = _Recorded(flown)
    driver, views, running, values = Driver(runner, _LOSSY), [], [], []

    def act(task: Task) -> np.ndarray:
        views.append(look(task, np.arange(task.num_envs), _LOSSY, runner, with_state=True))
        running.append(~task.finished)
        actions = driver(task)
        values.append(runner.values)
        return actions

    rollout(task, act, seed=0, stream=VALIDATION)
    observations = algorithm.tensor(np.stack([view.observation for view in views]))
    trained = algorithm.actor.to_task(algorithm.trained_values(views), observations).numpy(force=True)
    expected = trained[np.stack(running)].reshape(-1, task.spec.actions)
    if not np.allclose(
        np.concatenate(values), expected, rtol=0, atol=TRAINED_TOLERANCE * np.abs(expected).max()
    ):
        raise CoveyError(
            "the network would not fly as it trains: on one vehicle, a step at a time, it gives other values."
            " Dropout, batch normalisation, mixing rows, or a second pass written for training can do that"
        )

"""Writes an actor as one ONNX file, after checking that the file plays whole episodes as torch does."""

import copy
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch

from covey.errors import CoveyError, InputError
from covey.files import check_output_file, write_atomic
from covey.networks.actor import Actor, TorchRunner
from covey.policy.format import ILLEGAL, PolicyInfo
from covey.policy.runner import Outputs, Policy, Runner
from covey.runs import checkpoint, graph
from covey.runs.config import TrainConfig
from covey.runs.evaluate import evaluate
from covey.runs.loop import build_algorithm
from covey.runs.rollout import Driver, rollout
from covey.tasks.draws import VALIDATION
from covey.tasks.registry import DATA, TRUSTED, make_task

CHECKED_EPISODES = 8
TOLERANCE = 1e-4


class _Compared(Runner):
    """Runs the file, and fails wherever torch computes something else from the same inputs."""

    def __init__(self, policy: Policy, actor: Actor) -> None:
        self.policy, self.torch = policy, TorchRunner(actor)
        self.state_size, self.layers, self.width = policy.state_size, policy.layers, policy.width

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        got, expected = self.policy.compute(feed), self.torch.everything(feed)
        for name, value in got._asdict().items():
            wanted = expected.get(name)
            if name == "action" and self.policy.spec.discrete:
                # Two actions may tie to within rounding, so compare what the chosen one is worth.
                worth = np.where(feed.get("mask", True), expected["values"], ILLEGAL)
                value, wanted = np.take_along_axis(worth, value[:, None], 1)[:, 0], worth.max(1)
            if wanted is not None and not np.allclose(value, wanted, rtol=TOLERANCE, atol=TOLERANCE):
                raise CoveyError(f"export failed: the ONNX graph's {name} differs from torch's")
        return got


def _serialised(model: onnx.ModelProto, info: PolicyInfo) -> bytes:
    onnx.helper.set_model_props(model, info.to_metadata())
    return model.SerializeToString()


def _checked(model: onnx.ModelProto, actor: Actor, info: PolicyInfo, path: Path) -> Policy:
    draft = Policy(path, content=_serialised(model, info), threads=torch.get_num_threads())
    task = make_task(info.task, info.rules, CHECKED_EPISODES)
    rollout(task, Driver(_Compared(draft, actor)), seed=0, stream=VALIDATION)
    return draft


def _sound_graph(actor: Actor, info: PolicyInfo, path: Path) -> tuple[onnx.ModelProto, Policy]:
    """A kept graph passes the same check as a new one, and is traced again if it fails."""
    if (model := graph.recalled(actor, info.spec)) is not None:
        with suppress(CoveyError):
            return model, _checked(model, actor, info, path)
    model = graph.traced(actor, info.spec)
    return model, _checked(model, actor, info, path)


def write_policy(actor: Actor, info: PolicyInfo, path: Path, score_episodes: int) -> Policy:
    """Export, check, score and write. `info.task` is imported, so it must come from the user."""
    model, draft = _sound_graph(copy.deepcopy(actor).cpu().eval(), info, path)
    score = evaluate(draft, episodes=score_episodes, task=info.task).metrics
    write_atomic(
        path, _serialised(model, info.model_copy(update={"score": score, "score_episodes": score_episodes}))
    )
    return Policy(path)


def export_actor(actor: Actor, config: TrainConfig, path: Path) -> Policy:
    info = PolicyInfo(
        task=config.task,
        rules=config.rules,
        spec=make_task(config.task, config.rules).spec,
        algorithm=config.algo,
        command=config.command(),
        config=config.model_dump(mode="json"),
    )
    return write_policy(actor, info, path, config.score_episodes)


def export(run: str | Path, out: str | Path, *, task: str | None = None, overwrite: bool = False) -> Policy:
    """Export a run's latest checkpoint. A task that is not built in must be named again."""
    check_output_file(Path(out), overwrite)
    state = checkpoint.load(Path(run))
    if state["config"]["task"] == DATA and task not in (None, DATA):
        raise InputError(
            f"{run} learnt from a data set alone: export it without --task, and give that to eval"
        )
    config = TrainConfig.parse(state["config"] | {"device": "cpu"} | ({"task": task} if task else {}))
    if task is None and config.task not in TRUSTED:
        raise InputError(f"this run is of a user's own task, {config.task!r:.80}: name it with --task")
    algorithm = build_algorithm(config, Path(run))
    try:
        algorithm.actor.load_state_dict(state["loop"]["algorithm"]["actor"])
    except RuntimeError:
        raise InputError(f"the network of {run} does not fit the task {config.task}") from None
    return export_actor(algorithm.actor, config, Path(out))

"""A run's policy file, checked against the pass that was trained."""

from pathlib import Path

import torch

from covey.algorithms.base import Algorithm
from covey.errors import InputError
from covey.exporting.checks import CHECKED_EPISODES, check_trained_pass
from covey.exporting.policy_file import as_flown, checked_draft, write_policy
from covey.files import check_output_file
from covey.policy.format import PolicyInfo
from covey.policy.runner import Policy
from covey.runs import checkpoint
from covey.runs.config import TrainConfig, own_code
from covey.runs.learner import build_algorithm
from covey.tasks.registry import DATA, TRUSTED


def _checked_info(algorithm: Algorithm, config: TrainConfig) -> PolicyInfo:
    task = config.make_task(CHECKED_EPISODES)
    check_trained_pass(algorithm, as_flown(algorithm.actor), task)
    return PolicyInfo(
        task=config.task,
        rules=config.rules,
        spec=task.spec,
        quantised=algorithm.actor.quantised,
        algorithm=config.algo,
        command=config.command(),
        config=config.model_dump(mode="json"),
    )


def export_trained(algorithm: Algorithm, config: TrainConfig, path: Path) -> Policy:
    return write_policy(algorithm.actor, _checked_info(algorithm, config), path, config.score_episodes)


def check_exportable(config: TrainConfig) -> None:
    """Try a user's own learner or network before it is trained, in case it cannot fly."""
    try:
        algorithm = build_algorithm(config)
        checkpoint.check_saved(algorithm)
        for (
            parameter
        ) in algorithm.actor.parameters():  # a layer that starts at zero would hide those before it
            parameter.data += 0.05 * torch.randn_like(parameter)
        checked_draft(algorithm.actor, _checked_info(algorithm, config), Path("draft.onnx"))
    except InputError:
        raise
    except Exception as error:  # the user's own code may raise anything
        names = " and ".join(own_code(config.model_dump()).values())
        exporting = type(error).__module__.startswith(("torch.onnx", "onnx"))
        cause = " ".join(str(error.__cause__ or error).split())
        problem = "cannot be exported to ONNX" if exporting else "cannot be used"
        raise InputError(f"{names} {problem}: {cause:.300}") from error


def export(
    run: str | Path,
    out: str | Path,
    *,
    task: str | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> Policy:
    """Export a run's latest checkpoint. A user's own task must be named, and their classes trusted."""
    check_output_file(Path(out), overwrite)
    state = checkpoint.load(Path(run))
    if state["config"]["task"] == DATA and task not in (None, DATA):
        raise InputError(
            f"{run} learnt from a data set alone: export it without --task, and give that to eval"
        )
    config = TrainConfig.parse(state["config"] | {"device": "cpu"} | ({"task": task} if task else {}))
    if task is None and config.task not in TRUSTED:
        raise InputError(f"this run is of a user's own task, {config.task!r:.80}: name it with --task")
    if (names := list(own_code(state["config"]).values())) and not trust:
        raise InputError(f"this run used a user's own code, {names!r:.160}: if you trust it, add --trust")
    algorithm = build_algorithm(config)
    try:
        algorithm.actor.load_state_dict(state["loop"]["algorithm"]["actor"])
    except RuntimeError:
        raise InputError(f"the network of {run} does not fit the task {config.task}") from None
    return export_trained(algorithm, config, Path(out))

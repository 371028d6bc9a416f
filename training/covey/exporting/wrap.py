"""Puts a policy that was trained elsewhere into Covey's format, and scores it on its task."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx
from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.evaluation.evaluate import evaluate
from covey.exporting.wrap_checks import sample_observations
from covey.exporting.wrap_graph import load_plain, with_signature
from covey.exporting.wrap_graph_checks import check_model
from covey.files import check_output_file, write_atomic
from covey.policy.format import PolicyInfo
from covey.policy.runner import Policy
from covey.tasks.registry import make_task

if TYPE_CHECKING:
    from torch import nn

PROBE_EPISODES = 5


class _Request(Model):
    episodes: int = Field(ge=1, le=100_000)


def wrap(
    model: "str | Path | nn.Module",
    task: str,
    out: str | Path,
    *,
    rules: Mapping[str, Any] | None = None,
    output: str | None = None,
    episodes: int = 1000,
    overwrite: bool = False,
) -> Policy:
    """`model` maps the task's raw observations to a value for each action, or to the action itself."""
    _Request.parse({"episodes": episodes})
    path = Path(out)
    check_output_file(path, overwrite)
    probe = make_task(task, rules, PROBE_EPISODES)
    described = {"task": task, "rules": probe.rules.model_dump(mode="json"), "spec": probe.spec}
    if not isinstance(model, str | Path):
        from covey.exporting.wrap_module import wrap_module  # an ONNX file is wrapped without loading torch

        info = PolicyInfo.parse(
            described | {"algorithm": "wrapped", "command": f"covey.wrap(module, {task!r})"}
        )
        return wrap_module(model, sample_observations(probe), info, path, episodes)

    source = Path(model)
    if path.resolve() == source.resolve():
        raise InputError(f"--out would replace the model {source}: choose another file")
    command = shlex.join(
        ["covey", "wrap", source.name, "--task", task, *(["--output", output] if output else [])]
    )
    info = PolicyInfo.parse(described | {"algorithm": "wrapped", "command": command})
    plain = load_plain(source)
    graph = with_signature(plain, probe.spec, output, source)
    onnx.helper.set_model_props(graph, info.to_metadata())
    draft = Policy(source, content=graph.SerializeToString())
    check_model(plain, graph, sample_observations(probe), probe.spec, source)
    score = evaluate(draft, episodes=episodes, task=task).metrics
    scored = info.model_copy(update={"score": score, "score_episodes": episodes})
    onnx.helper.set_model_props(graph, scored.to_metadata())
    write_atomic(path, graph.SerializeToString())
    return Policy(path)

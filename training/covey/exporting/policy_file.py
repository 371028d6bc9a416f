"""Writes an actor as one ONNX file, after checking that the file plays whole episodes as torch does."""

import copy
from pathlib import Path

import onnx
import torch

from covey.evaluation.evaluate import evaluate
from covey.exporting.checks import check_file
from covey.exporting.graph import traced
from covey.files import write_atomic
from covey.networks.actor import Actor
from covey.policy.format import PolicyInfo
from covey.policy.runner import Policy


def _serialised(model: onnx.ModelProto, info: PolicyInfo) -> bytes:
    onnx.helper.set_model_props(model, info.to_metadata())
    return model.SerializeToString()


def as_flown(actor: Actor) -> Actor:
    return copy.deepcopy(actor).cpu().eval()


def checked_draft(actor: Actor, info: PolicyInfo, path: Path) -> tuple[onnx.ModelProto, Policy]:
    actor = as_flown(actor)
    model = traced(actor, info.spec)
    draft = Policy(path, content=_serialised(model, info), threads=torch.get_num_threads())
    check_file(draft, actor, info)
    return model, draft


def write_policy(actor: Actor, info: PolicyInfo, path: Path, score_episodes: int) -> Policy:
    """Export, check, score and write. `info.task` is imported, so it must come from the user."""
    model, draft = checked_draft(actor, info, path)
    score = evaluate(draft, episodes=score_episodes, task=info.task).metrics
    write_atomic(
        path, _serialised(model, info.model_copy(update={"score": score, "score_episodes": score_episodes}))
    )
    return Policy(path)

"""Gives a plain torch module the policy signature."""

import copy
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from covey.errors import InputError
from covey.exporting.policy_file import write_policy
from covey.exporting.wrap_checks import REPEATS, check_rows, recurrent_error
from covey.networks.actor import Actor
from covey.policy.format import PolicyInfo
from covey.policy.runner import Policy
from covey.policy.spec import Spec

_NAME = "the module"
_KEEPS_STATE = "keeps state between calls: only a model without memory can be wrapped"


class _Outside(Actor):
    def __init__(self, spec: Spec, module: nn.Module) -> None:
        super().__init__(spec)
        self.module = module

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        return {"values": self.module(observation)}


def _fresh(module: nn.Module) -> nn.Module:
    try:
        return copy.deepcopy(module).cpu().eval()
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{_NAME} keeps state that cannot be copied, such as a result of its last call: {_cause(error)}"
        ) from error


def _cause(error: BaseException) -> str:
    return " ".join(str(error).split())[:200]


@torch.no_grad()
def _forward(module: nn.Module, spec: Spec, observations: np.ndarray) -> np.ndarray:
    wanted = f"[rows, {spec.features}] observations to [rows, {spec.actions}] floats, one for each action"
    try:
        values = module(torch.tensor(observations))
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"{_NAME} must map {wanted}: {_cause(error)}") from error
    shape = (len(observations), spec.actions)
    if not (isinstance(values, Tensor) and values.shape == shape and values.is_floating_point()):
        raise InputError(f"{_NAME} must map {wanted}")
    return values.double().numpy(force=True).copy()


def _check_not_recurrent(module: nn.Module, spec: Spec, row: np.ndarray) -> None:
    """A recurrent layer may read a sequence inside one observation. One step a call needs memory."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.RNNBase | nn.RNNCellBase)]
    steps: Counter[nn.Module] = Counter()

    def count(layer: nn.Module, _: Any, output: Any) -> None:
        is_sequence = isinstance(layer, nn.RNNBase)
        steps[layer] += output[0].data.shape[:-1].numel() if is_sequence else 1

    for layer in layers:
        layer.register_forward_hook(count)
    try:
        _forward(module, spec, row)
        recurrent = [layer for layer in layers if steps[layer] == 1]
    except InputError:  # it may want its state as an argument, or return it
        recurrent = [layer for layer in layers if steps[layer] <= 1]
    if recurrent:
        raise recurrent_error(_NAME, type(recurrent[0]).__name__)


def _why_it_varies(module: nn.Module, spec: Spec, observations: np.ndarray) -> str:
    """Fresh copies share their state, so only chance can part their first outputs."""
    first, *others = (_forward(_fresh(module), spec, observations) for _ in range(4 * REPEATS))
    if all(np.array_equal(first, other, equal_nan=True) for other in others):
        return _KEEPS_STATE
    return "is random between calls: wrap it without sampling, noise or dropout"


def _check_module(module: nn.Module, spec: Spec, observations: np.ndarray) -> None:
    _check_not_recurrent(_fresh(module), spec, observations[:1])
    used, varies = _fresh(module), partial(_why_it_varies, module, spec, observations)
    check_rows(partial(_forward, used, spec), observations, _NAME, varies)
    # A running normaliser that has seen many rows drifts too slowly to show in the outputs.
    before = dict(_fresh(module).named_buffers())
    for name, buffer in used.named_buffers():
        if name in before and not np.array_equal(buffer.double(), before[name].double(), equal_nan=True):
            raise InputError(f"{_NAME} changes its buffer {name!r:.80}, so it {_KEEPS_STATE}")


def wrap_module(
    module: nn.Module, observations: np.ndarray, info: PolicyInfo, path: Path, episodes: int
) -> Policy:
    if not isinstance(module, nn.Module):
        raise InputError(f"wrap takes a torch module or an ONNX file's path, not a {type(module).__name__}")
    _check_module(module, info.spec, observations)
    try:
        return write_policy(_Outside(info.spec, module), info, path, episodes)
    except Exception as error:  # the exporter's and onnxruntime's errors share no base class
        if not type(error).__module__.startswith(("torch.", "onnx")):
            raise
        raise InputError(f"{_NAME} cannot be exported to ONNX: {_cause(error.__cause__ or error)}") from error

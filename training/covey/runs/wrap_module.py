"""Gives a plain torch module the policy signature."""

import copy

import torch
from torch import Tensor, nn

from covey.errors import InputError
from covey.networks.actor import Actor
from covey.policy.spec import Spec


class _Outside(Actor):
    def __init__(self, spec: Spec, module: nn.Module) -> None:
        super().__init__(spec)
        self.module = module

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        return {"values": self.module(observation)}


@torch.no_grad()
def _check_module(module: nn.Module, spec: Spec) -> None:
    wanted = f"[rows, {spec.features}] observations to [rows, {spec.actions}] floats, one for each action"
    device = next(module.parameters(), torch.zeros(())).device
    try:
        values = module(torch.zeros(3, spec.features, device=device))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"the module must map {wanted}: {error}") from error
    if not (isinstance(values, Tensor) and values.shape == (3, spec.actions) and values.is_floating_point()):
        raise InputError(f"the module must map {wanted}")


def as_actor(module: nn.Module, spec: Spec) -> Actor:
    if not isinstance(module, nn.Module):
        raise InputError(f"wrap takes a torch module or an ONNX file's path, not a {type(module).__name__}")
    _check_module(copy.deepcopy(module).eval(), spec)
    return _Outside(spec, module)

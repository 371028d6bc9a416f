"""Dense layers. On a CPU the product, the bias and the ReLU are one pass, and so are their gradients."""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from covey.networks.kernels.fallback import covered, needs_torch_backward, quicker, torch_backward
from covey.networks.kernels.products import (
    BLOCK,
    NO_FLOOR,
    Matrix,
    Padded,
    add_rows,
    compiled,
    multiply,
    packed,
    padded,
    zeros,
)

_NOTHING = np.empty((0, 0), np.float32)


def torch_dense(
    weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None, relu: bool
) -> Tensor:
    outputs = nn.functional.linear(inputs if more is None else torch.cat([inputs, more], -1), weight, bias)
    return outputs.relu() if relu else outputs


def dense(
    weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None = None, relu: bool = False
) -> Tensor:
    """A linear layer on `inputs`, with `more` joined along the last axis."""
    given = weight, bias, inputs, more
    if not (covered(*given) and quicker(inputs, weight) and _fit(*given)):
        return torch_dense(*given, relu)
    return _Dense.apply(*given, relu) if torch.is_grad_enabled() else _Dense.compute(*given, relu)


class Dense(nn.Linear):
    """`nn.Linear`, which can also join a second input and apply a ReLU."""

    def forward(self, inputs: Tensor, more: Tensor | None = None, relu: bool = False) -> Tensor:
        return dense(self.weight, self.bias, inputs, more, relu)


def _fit(weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None) -> bool:
    """The kernel checks no shape."""
    if more is not None and (more.shape[:-1] != inputs.shape[:-1] or not more.numel()):
        return False
    joined = inputs.shape[-1] + (0 if more is None else more.shape[-1])
    return weight.shape[1:] == (joined,) and (bias is None or bias.shape == weight.shape[:1])


def _rows(tensor: Tensor | None) -> np.ndarray:
    if tensor is None:
        return _NOTHING
    array = tensor.numpy(force=True)
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


def _tensor(rows: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(rows if like.ndim == 2 else rows.reshape(*like.shape[:-1], rows.shape[1]))


class _Dense(torch.autograd.Function):
    @staticmethod
    def compute(
        weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None, relu: bool
    ) -> Tensor:
        outputs = _forward(_rows(weight), _rows(inputs), _rows(more), _rows(bias), relu)
        return _tensor(np.ascontiguousarray(outputs[:, : len(weight)]), inputs)

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None, relu: bool
    ) -> Tensor:
        outputs = _Dense.compute(weight, bias, inputs, more, relu)
        ctx.save_for_backward(weight, bias, inputs, more, outputs if relu else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        weight, bias, inputs, more, rectified = ctx.saved_tensors
        if needs_torch_backward(upstream):
            forward = partial(torch_dense, relu=rectified is not None)
            return *torch_backward(forward, (weight, bias, inputs, more), upstream), None
        _, bias_wanted, inputs_wanted, more_wanted, _ = ctx.needs_input_grad
        by_weight, by_bias, by_inputs, by_more = _backward(
            *map(_rows, (weight, inputs, more, rectified, upstream.contiguous())), inputs_wanted, more_wanted
        )
        return (
            torch.from_numpy(by_weight),
            torch.from_numpy(by_bias) if bias_wanted else None,
            _tensor(by_inputs, upstream) if inputs_wanted else None,
            _tensor(by_more, upstream) if more_wanted else None,
            None,
        )


@compiled((Matrix, Matrix, Matrix, Matrix, numba.boolean))
def _forward(
    weight: np.ndarray, inputs: np.ndarray, more: np.ndarray, bias: np.ndarray, relu: bool
) -> np.ndarray:
    joint = inputs.shape[1]
    right, start = packed(weight.T), packed(bias) if len(bias) else zeros(1, len(weight))
    outputs, floor = padded(len(inputs), len(weight)), np.float32(0) if relu else NO_FLOOR
    for first in range(0, len(inputs), BLOCK):
        block = outputs[first : first + BLOCK]
        multiply(block, start, inputs[first : first + BLOCK], right, NO_FLOOR if more.size else floor)
        multiply(block, block, more[first : first + BLOCK], right[joint:], floor)
    return outputs


@compiled((Matrix, Matrix, Matrix, Padded, Padded, numba.boolean, numba.boolean))
def _backward(
    weight: np.ndarray,
    inputs: np.ndarray,
    more: np.ndarray,
    rectified: np.ndarray,
    upstream: np.ndarray,
    inputs_wanted: bool,
    more_wanted: bool,
) -> tuple[np.ndarray, ...]:
    """Gradients of the weight, the bias, and the inputs that are wanted. `rectified` is the ReLU's output."""
    (rows, width), joint = upstream.shape, inputs.shape[1]
    by_weight, by_bias = zeros(weight.shape[1], width), zeros(1, width)
    by_inputs, by_more = padded(rows * inputs_wanted, joint), padded(rows * more_wanted, more.shape[1])
    of_inputs, of_more = packed(weight[: width * inputs_wanted, :joint]), packed(weight[:, joint:])
    scratch, nothing = zeros(min(BLOCK, rows), width), zeros(1, weight.shape[1])
    for first in range(0, rows, BLOCK):
        span = slice(first, first + BLOCK)
        given, passed = upstream[span], rectified[span]
        block = scratch[: len(given)]
        for row in range(np.uint64(len(given))):
            if len(passed):
                for unit in range(np.uint64(width)):
                    block[row, unit] = given[row, unit] * np.float32(passed[row, unit] > 0)
            else:
                for unit in range(np.uint64(width)):
                    block[row, unit] = given[row, unit]
        add_rows(by_bias, block)
        multiply(by_weight, by_weight, inputs[span].T, block, NO_FLOOR)
        multiply(by_weight[joint:], by_weight[joint:], more[span].T, block, NO_FLOOR)
        if inputs_wanted:
            multiply(by_inputs[span], nothing, block[:, :width], of_inputs, NO_FLOOR)
        if more_wanted:
            multiply(by_more[span], nothing, block[:, :width], of_more, NO_FLOOR)
    return by_weight[:, :width].T, by_bias[0, :width], by_inputs[:, :joint], by_more[:, : more.shape[1]]

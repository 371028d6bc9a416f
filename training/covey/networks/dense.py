"""Dense layers. On a CPU the product, the bias and the ReLU are one pass, and so are their gradients."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from covey.networks.products import (
    BLOCK,
    LANES,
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

_WIDE = 2**17  # weights; for a few rows, laying so many out takes longer than the product
_NOTHING = np.empty((0, 0), np.float32)


def fits_kernels(inputs: Tensor, weight: Tensor | None = None) -> bool:
    """A GPU and the exporter get torch's own operations, and so does a wide layer where they are quicker."""
    if not inputs.is_cpu or inputs.dtype is not torch.float32 or torch.compiler.is_compiling():
        return False
    if weight is None or weight.numel() <= _WIDE:
        return True
    return 2 * inputs.numel() >= weight.numel() and torch.get_num_threads() == 1


def dense(
    weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None = None, relu: bool = False
) -> Tensor:
    """A linear layer on `inputs`, with `more` joined along the last axis."""
    if not fits_kernels(inputs, weight):
        outputs = nn.functional.linear(
            inputs if more is None else torch.cat([inputs, more], -1), weight, bias
        )
        return outputs.relu() if relu else outputs
    if torch.is_grad_enabled():
        return _Dense.apply(weight, bias, inputs, more, relu)
    return _Dense.compute(weight, bias, inputs, more, relu)[0]


class Dense(nn.Linear):
    def forward(self, inputs: Tensor, more: Tensor | None = None, relu: bool = False) -> Tensor:
        return dense(self.weight, self.bias, inputs, more, relu)


def _rows(tensor: Tensor | None) -> np.ndarray:
    if tensor is None:
        return _NOTHING
    array = tensor.detach().numpy()
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


def _tensor(rows: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(rows if like.ndim == 2 else rows.reshape(*like.shape[:-1], rows.shape[1]))


class _Dense(torch.autograd.Function):
    @staticmethod
    def compute(weight: Tensor, bias: Tensor | None, inputs: Tensor, more: Tensor | None, relu: bool) -> Any:
        given = _rows(weight), _rows(inputs), _rows(more)
        outputs = _forward(*given, _rows(bias), relu)
        return _tensor(outputs[:, : len(given[0])], inputs), (*given, outputs if relu else _NOTHING)

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        outputs, ctx.arrays = _Dense.compute(*arguments)
        return outputs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        _, bias_wanted, inputs_wanted, more_wanted, _ = ctx.needs_input_grad
        by_weight, by_bias, by_inputs, by_more = _backward(
            *ctx.arrays, _rows(upstream.contiguous()), inputs_wanted, more_wanted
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
    if joint + more.shape[1] != weight.shape[1] or (more.shape[1] and len(more) != len(inputs)):
        raise ValueError("the inputs do not fit the layer")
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


def team_product(weights: Tensor, vectors: Tensor) -> Tensor:
    """Constant weights [teams, vehicles, vehicles] times vectors [teams, vehicles, width]."""
    if not fits_kernels(vectors) or vectors.shape[2] % LANES or weights.shape[::2] != vectors.shape[:2]:
        return weights @ vectors
    return _TeamProduct.apply(weights.numpy(), vectors)


class _TeamProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: np.ndarray, vectors: Tensor) -> Tensor:
        ctx.weights = weights
        return torch.from_numpy(_by_team(weights, vectors.detach().contiguous().numpy()))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(_by_team(ctx.weights.swapaxes(1, 2), upstream.contiguous().numpy()))


@compiled((numba.float32[:, :, :], numba.float32[:, :, ::1]))
def _by_team(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    (teams, vehicles, _), width = weights.shape, vectors.shape[2]
    products, nothing = padded(teams * vehicles, width).reshape(teams, vehicles, width), zeros(1, width)
    for team in range(teams):
        multiply(products[team], nothing, weights[team], vectors[team], NO_FLOOR)
    return products

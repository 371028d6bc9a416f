"""A GRU over sequences of unequal length, with no padding.

Rows are packed as in torch's `PackedSequence`: step 0 of every sequence, longest first, then step 1, and so
on. A GPU has a fused kernel for that. On a CPU torch runs a dozen small operations a step, so there the
whole recurrence is one kernel.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from covey.networks.kernels.fallback import covered, needs_torch_backward, quicker, torch_backward
from covey.networks.kernels.products import (
    BLOCK,
    NO_FLOOR,
    add_rows,
    compiled,
    multiply,
    packed,
    padded,
    zeros,
)

_WEIGHT_NAMES = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")  # of one layer, one way
_ONE, _HALF, _SATURATED = np.float32(1), np.float32(0.5), np.float32(7)
Weights = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Of the input and of the memory, then the biases of each."""


def unroll(gru: nn.GRU, inputs: Tensor, start: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """As `gru` on packed rows: every row's output, and the last state [layers, sequences, size]."""
    weights = dict(gru.named_parameters())
    plain = type(gru) is nn.GRU and tuple(weights) == _WEIGHT_NAMES
    fits = inputs.shape == (sum(sizes), gru.input_size) and start.shape == (1, sizes[0], gru.hidden_size)
    if not (
        plain
        and fits
        and sorted(sizes, reverse=True) == list(sizes)
        and covered(inputs, start, *weights.values())
        and quicker(inputs, weights["weight_ih_l0"])
    ):
        outputs, last = gru(PackedSequence(inputs, torch.tensor(sizes)), start)
        return outputs.data, last
    outputs = _Recurrence.apply(np.array(sizes), torch.is_grad_enabled(), inputs, start[0], *weights.values())
    return outputs, last_rows(outputs, sizes)[None]


def last_rows(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    """Each packed sequence's last row."""
    if len(sizes) == 1:
        return rows
    sequences = np.arange(sizes[0])
    lengths = np.searchsorted(-np.array(sizes), -sequences)
    return rows[torch.as_tensor(np.cumsum([0, *sizes])[lengths - 1] + sequences)]


def _torch_gru(sizes: np.ndarray, inputs: Tensor, start: Tensor, *weights: Tensor) -> Tensor:
    return torch.gru(inputs, torch.as_tensor(sizes), start[None], weights, True, 1, 0.0, True, False)[0]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sizes: np.ndarray, learning: bool, inputs: Tensor, start: Tensor, *weights: Tensor
    ) -> Tensor:
        given = (
            np.ascontiguousarray(inputs.numpy(force=True)),
            packed(start.numpy(force=True)),
            sizes,
            tuple(np.ascontiguousarray(weight.numpy(force=True)) for weight in weights),
        )
        after, kept = _forward(*given, learning)
        ctx.sizes, ctx.arrays = sizes, (*given, after, kept)
        ctx.save_for_backward(inputs, start, *weights)
        return torch.from_numpy(after[:, : start.shape[1]].copy())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        given = ctx.saved_tensors
        if needs_torch_backward(upstream):
            return None, None, *torch_backward(partial(_torch_gru, ctx.sizes), given, upstream)
        return None, None, *map(torch.from_numpy, _backward(upstream.contiguous().numpy(), *ctx.arrays))


# Loops below are short, separate and indexed without a sign: the compiler turns those into vector code.
@numba.njit(cache=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction to ten terms, within 3e-6. Unlike libm's, it compiles to vector code."""
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    f = np.float32
    odd = f(13749310575) + s * (f(1964187225) + s * (f(64324260) + s * (f(675675) + s * (f(2145) + s))))
    even = f(13749310575) + s * (
        f(6547290750) + s * (f(413513100) + s * (f(7567560) + s * (f(45045) + s * f(66))))
    )
    return x * odd / even


@compiled()
def _forward(
    inputs: np.ndarray, start: np.ndarray, sizes: np.ndarray, weights: Weights, learning: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs and, if learning, each row's reset, update, recalled and candidate values."""
    width = weights[1].shape[1]
    of_input, of_memory = packed(weights[0].T), packed(weights[1].T)
    input_bias, memory_bias = packed(weights[2][None]), packed(weights[3][None])
    after, kept = padded(len(inputs), width), padded(len(inputs) if learning else BLOCK, 4 * width)
    seen, recalled = padded(BLOCK, 3 * width), padded(BLOCK, 3 * width)
    before, step = start, 0
    for size in sizes:
        for first in range(0, size, BLOCK):
            last = min(first + BLOCK, size)
            multiply(seen, input_bias, inputs[step + first : step + last], of_input, NO_FLOOR)
            multiply(recalled, memory_bias, before[first:last, :width], of_memory, NO_FLOOR)
            gates = kept[(step + first) * learning :]
            _gate(seen, recalled, before[first:last], gates, after[step + first :], np.uint64(width))
        before = after[step:]
        step += size
    return after, kept


@compiled()
def _gate(
    seen: np.ndarray,
    recalled: np.ndarray,
    before: np.ndarray,
    gates: np.ndarray,
    after: np.ndarray,
    width: np.uint64,
) -> None:
    third = width + width
    fourth = third + width
    for row in range(np.uint64(len(before))):
        for unit in range(third):
            gates[row, unit] = _HALF + _HALF * _tanh(_HALF * (seen[row, unit] + recalled[row, unit]))
    for row in range(np.uint64(len(before))):
        for unit in range(width):
            after[row, unit] = _tanh(seen[row, third + unit] + gates[row, unit] * recalled[row, third + unit])
    for row in range(np.uint64(len(before))):
        for unit in range(width):
            gates[row, third + unit] = recalled[row, third + unit]
        for unit in range(width):
            gates[row, fourth + unit] = after[row, unit]
        for unit in range(width):
            after[row, unit] += gates[row, width + unit] * (before[row, unit] - after[row, unit])


@compiled()
def _backward(
    upstream: np.ndarray,
    inputs: np.ndarray,
    start: np.ndarray,
    sizes: np.ndarray,
    weights: Weights,
    after: np.ndarray,
    kept: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The gradients of the inputs, of the start, and of each of the weights."""
    (span, features), width = weights[0].shape, weights[1].shape[1]
    of_input, of_memory, nothing = packed(weights[0]), packed(weights[1]), zeros(1, features)
    by_inputs, carried = padded(len(inputs), features), zeros(len(start), width)
    by_of_input, by_of_memory = zeros(features, span), zeros(width, span)
    by_input_bias, by_memory_bias = zeros(1, span), zeros(1, span)
    by_seen, by_recalled = zeros(BLOCK, span), zeros(BLOCK, span)
    step = len(inputs)
    for time in range(len(sizes) - 1, -1, -1):
        step -= sizes[time]
        earlier = after[step - sizes[time - 1] :] if time else start
        for first in range(0, sizes[time], BLOCK):
            last = min(first + BLOCK, sizes[time])
            rows, count = slice(step + first, step + last), last - first
            before, onward = earlier[first:last], carried[first:last]
            _ungate(upstream[rows], onward, kept[rows], before, by_seen, by_recalled)
            add_rows(by_input_bias, by_seen[:count])
            multiply(by_inputs[rows], nothing, by_seen[:count, :span], of_input, NO_FLOOR)
            multiply(by_of_input, by_of_input, inputs[rows].T, by_seen, NO_FLOOR)
            add_rows(by_memory_bias, by_recalled[:count])
            multiply(by_of_memory, by_of_memory, before[:, :width].T, by_recalled, NO_FLOOR)
            multiply(onward, onward, by_recalled[:count, :span], of_memory, NO_FLOOR)
    by_weights = by_of_input[:, :span].T, by_of_memory[:, :span].T
    by_biases = by_input_bias[0, :span], by_memory_bias[0, :span]
    return (by_inputs[:, :features], carried[:, :width], *by_weights, *by_biases)


@compiled()
def _ungate(
    upstream: np.ndarray,
    carried: np.ndarray,
    gates: np.ndarray,
    before: np.ndarray,
    by_seen: np.ndarray,
    by_recalled: np.ndarray,
) -> None:
    """The gradients of both products. `carried` becomes the part that bypasses the gates."""
    width = np.uint64(upstream.shape[1])
    third = width + width
    fourth = third + width
    by_reset, by_update, by_candidate = np.empty((3, width), np.float32)
    for row in range(np.uint64(len(upstream))):
        for unit in range(width):
            total = upstream[row, unit] + carried[row, unit]
            update, candidate = gates[row, width + unit], gates[row, fourth + unit]
            carried[row, unit] = total * update
            by_candidate[unit] = total * (_ONE - update) * (_ONE - candidate * candidate)
            by_update[unit] = total * (_ONE - update) * update * (before[row, unit] - candidate)
        for unit in range(width):
            reset = gates[row, unit]
            by_recalled[row, third + unit] = by_candidate[unit] * reset
            by_reset[unit] = by_candidate[unit] * reset * (_ONE - reset) * gates[row, third + unit]
        for unit in range(width):
            by_seen[row, unit] = by_recalled[row, unit] = by_reset[unit]
        for unit in range(width):
            by_seen[row, width + unit] = by_recalled[row, width + unit] = by_update[unit]
        for unit in range(width):
            by_seen[row, third + unit] = by_candidate[unit]

"""Refuses an ONNX model that samples, mixes its rows, or has had its memory frozen."""

import copy
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import inliner

from covey.errors import InputError
from covey.exporting.wrap_checks import Forward, check_rows, recurrent_error
from covey.policy.spec import Spec

_RECURRENT = ("RNN", "GRU", "LSTM")
_CELL_WEIGHT = re.compile(r"(^|\.)weight_ih(_l\d+)?$")  # torch's name, in each of its recurrent layers


def _forward(model: onnx.ModelProto, tensor: str, spec: Spec, source: Path) -> Forward:
    """From observations to any tensor of the model's main graph."""
    model = copy.deepcopy(model)
    if all(output.name != tensor for output in model.graph.output):
        model.graph.output.add().name = tensor
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    given, *masks = session.get_inputs()
    kind = next(each for each in model.graph.input if each.name == given.name).type.tensor_type.elem_type

    def forward(observations: np.ndarray) -> np.ndarray:
        feed = {mask.name: np.ones((len(observations), spec.actions), bool) for mask in masks}
        feed[given.name] = observations.astype(onnx.helper.tensor_dtype_to_np_dtype(kind))
        try:
            return session.run([tensor], feed)[0]
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{source} fails on this task's observations: {error!s:.200}") from None

    return forward


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes in these nodes' branches and loops."""
    for node in nodes:
        for attribute in node.attribute:
            yield from attribute.g.node
            yield from _nested(attribute.g.node)


def _check_not_recurrent(model: onnx.ModelProto, row: np.ndarray, spec: Spec, source: Path) -> None:
    """A recurrent layer may read a sequence inside one observation. One step a call is a frozen state."""
    model = inliner.inline_local_functions(model) if model.functions else model
    nodes = model.graph.node
    for node in _nested(nodes):  # their sequences cannot be read from outside
        if node.op_type in _RECURRENT:
            raise recurrent_error(str(source), node.op_type)
    for node in nodes:
        if node.op_type in _RECURRENT:
            time_axis = next((each.i for each in node.attribute if each.name == "layout"), 0)
            if _forward(model, node.input[0], spec, source)(row).shape[time_axis] == 1:
                raise recurrent_error(str(source), node.op_type)
    # A cell is exported as plain arithmetic, and only the name of its weights tells of it.
    for weight in filter(_CELL_WEIGHT.search, (tensor.name for tensor in model.graph.initializer)):
        steps = [node for node in nodes if weight in node.input]
        if len(steps) == 1 and steps[0].op_type in ("Gemm", "MatMul"):
            gates = _forward(model, steps[0].output[0], spec, source)(row)
            if gates.size == gates.shape[-1]:
                raise recurrent_error(str(source), weight)


def check_model(
    plain: onnx.ModelProto, wrapped: onnx.ModelProto, observations: np.ndarray, spec: Spec, source: Path
) -> None:
    _check_not_recurrent(plain, observations[:1], spec, source)
    # A fault may change the values and seldom the choice.
    tensor = "values" if any("values" in node.output for node in wrapped.graph.node) else "action"
    check_rows(
        _forward(wrapped, tensor, spec, source),
        observations,
        str(source),
        lambda: "is random between calls: export it without sampling",
    )

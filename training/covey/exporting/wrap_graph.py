"""Gives a plain ONNX model the policy signature: the mask, the choice of action, and the NaN guard."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from covey.errors import InputError
from covey.files import read_bytes
from covey.policy.format import ILLEGAL, MAX_POLICY_BYTES
from covey.policy.spec import Spec

OLDEST_OPSET = 9
_WHOLE = (TensorProto.INT32, TensorProto.INT64)


def load_plain(path: Path) -> onnx.ModelProto:
    """A checked model, with the weights of its `.data` file inside it."""
    content = read_bytes(path, MAX_POLICY_BYTES)
    try:
        model = onnx.load_from_string(content)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf's and onnx's errors share no base class
        raise InputError(f"{path} is not a valid ONNX model: {error!s:.200}") from None
    if model.ByteSize() > MAX_POLICY_BYTES:
        raise InputError(f"{path} and its weights are larger than the limit of {MAX_POLICY_BYTES / 1e6:g} MB")
    if any(entry.key == "covey.format_version" for entry in model.metadata_props):
        raise InputError(f"{path} is already a Covey policy")
    if not any(
        entry.version >= OLDEST_OPSET for entry in model.opset_import if entry.domain in ("", "ai.onnx")
    ):
        raise InputError(f"{path} is too old: export it with opset {OLDEST_OPSET} or later")
    return model


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(
            numpy_helper.from_array(np.array(value, dtype), f"constant_{len(self.constants)}")
        )
        return self.constants[-1].name

    def add(self, operator: str, *inputs: str, named: str | None = None, **attributes: Any) -> str:
        output = named or f"step_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def reshape(self, tensor: str, *shape: int, named: str | None = None) -> str:
        return self.add("Reshape", tensor, self.constant(shape, np.int64), named=named)

    def poison(self, tensor: str, columns: int) -> str:
        """[rows]: zero, or NaN for a row that is not finite."""
        return self.add("MatMul", self.add("Sub", tensor, tensor), self.constant(np.ones(columns)))


def _shape(tensor: onnx.ValueInfoProto) -> list[int | None]:
    return [axis.dim_value or None for axis in tensor.type.tensor_type.shape.dim]


def _ends(graph: onnx.GraphProto, spec: Spec, output: str | None, source: Path) -> onnx.GraphProto:
    """The graph with its one input and the one output that is used, both checked against the task."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [tensor for tensor in graph.input if tensor.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"{source} has {len(inputs)} inputs: it must take the observation alone")
    if _shape(inputs[0]) not in ([None, spec.features], [1, spec.features]):
        given = [size or "rows" for size in _shape(inputs[0])]
        raise InputError(f"{source} takes {given}, and this task's observation is ['rows', {spec.features}]")
    outputs = [tensor for tensor in graph.output if output in (None, tensor.name)]
    if not outputs:
        known = ", ".join(tensor.name for tensor in graph.output)
        raise InputError(f"{source} has no output {output!r}; it has {known!r:.200}")
    per_row = _shape(outputs[0])[1:]
    if outputs[0].type.tensor_type.elem_type in _WHOLE:
        if per_row not in ([], [1]) or not spec.discrete or spec.masked:
            raise InputError(f"{source} gives whole numbers, and this task needs a float for each action")
    elif per_row not in ([spec.actions], [None]):
        raise InputError(f"{source} gives {per_row} values a row, and this task has {spec.actions} actions")
    for node in graph.node:  # exporters note their stack traces here, and so the paths of a machine
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    trimmed = helper.make_graph(graph.node, "model", inputs, outputs[:1], graph.initializer)
    return compose.add_prefix_graph(trimmed, "model/")


def _run_inner(graph: _Graph, inner: onnx.GraphProto, spec: Spec) -> str:
    given, result = inner.input[0], inner.output[0]
    kind = given.type.tensor_type.elem_type
    if _shape(given)[0] == 1:  # it was exported for one observation, so it is run row by row
        rows = graph.add("Cast", graph.reshape("observation", -1, 1, spec.features), to=kind)
        return graph.add("Scan", rows, body=inner, num_scan_inputs=1)
    graph.add("Cast", "observation", to=kind, named=given.name)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    return result.name


def _choose(graph: _Graph, result: str, whole: bool, spec: Spec) -> None:
    """`Actor.forward`, as ONNX nodes."""
    result = graph.add("Cast", result, to=TensorProto.FLOAT)
    if whole:
        chosen = graph.reshape(result, -1)
        known = graph.add("Less", chosen, graph.constant(spec.actions))
        chosen = graph.add("Where", known, chosen, graph.constant(-1))
        best = graph.add("Cast", graph.add("Max", chosen, graph.constant(-1)), to=TensorProto.INT64)
        poison = graph.poison("observation", spec.features)
    else:
        values = graph.reshape(result, -1, spec.actions, named="values")
        if spec.action_limits is not None:
            low, high = map(graph.constant, np.transpose(spec.action_limits))
            clipped = graph.add("Min", graph.add("Max", values, low), high)
            graph.add("Add", clipped, graph.add("Sub", values, values), named="action")
            return
        legal = graph.add("Where", "mask", values, graph.constant(ILLEGAL)) if spec.masked else values
        best, poison = graph.add("ArgMax", legal, axis=1, keepdims=0), graph.poison(values, spec.actions)
    graph.add("Where", graph.add("IsNaN", poison), graph.constant(-1, np.int64), best, named="action")


def with_signature(model: onnx.ModelProto, spec: Spec, output: str | None, source: Path) -> onnx.ModelProto:
    inner, graph = _ends(model.graph, spec, output, source), _Graph()
    _choose(graph, _run_inner(graph, inner, spec), inner.output[0].type.tensor_type.elem_type in _WHOLE, spec)
    declare = helper.make_tensor_value_info
    inputs = [declare("observation", TensorProto.FLOAT, ["vehicles", spec.features])]
    if spec.masked:
        inputs.append(declare("mask", TensorProto.BOOL, ["vehicles", spec.actions]))
    action = declare("action", TensorProto.FLOAT, ["vehicles", spec.actions])
    if spec.discrete:
        action = declare("action", TensorProto.INT64, ["vehicles"])
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, [action], graph.constants),
        opset_imports=model.opset_import,
        ir_version=max(model.ir_version, 4),
        functions=model.functions,
    )

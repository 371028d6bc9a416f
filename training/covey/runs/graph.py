"""An actor as an ONNX graph.

Loading and running torch's exporter takes seconds, and what it makes of one of Covey's networks does not
depend on the weights. So that graph is kept without them, in `__pycache__` as numba's kernels are.
"""

import hashlib
import inspect
import logging
import warnings
from contextlib import suppress
from importlib.metadata import version
from importlib.util import cache_from_source
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from torch import Tensor

from covey.files import write_atomic
from covey.networks.actor import Actor
from covey.policy.format import OUTPUTS
from covey.policy.spec import Spec

KEPT = Path(cache_from_source(__file__)).parent
_NETWORKS = Path(inspect.getfile(Actor)).parent


def traced(actor: Actor, spec: Spec) -> onnx.ModelProto:
    """The graph, from torch's exporter. `values` and `attention` stay in it by name, for `covey explain`."""
    if not _is_ours(actor):
        return _export(actor, spec, {})
    blank, path = _export(actor, spec, _weights(actor)), _kept_path(actor, spec)
    with suppress(OSError):  # an install that cannot be written to traces every time
        write_atomic(path, blank.SerializeToString())
    return _filled(blank, actor)


def recalled(actor: Actor, spec: Spec) -> onnx.ModelProto | None:
    """What `traced` would give, if a network of this shape has been traced before."""
    if not _is_ours(actor):
        return None
    try:
        return _filled(onnx.load_from_string(_kept_path(actor, spec).read_bytes()), actor)
    except (OSError, DecodeError):
        return None


def _is_ours(actor: Actor) -> bool:
    homes = (type(module).__module__ for module in actor.modules())
    return all(home.startswith(("covey.networks.", "torch.nn.")) for home in homes)


def _weights(actor: Actor) -> dict[str, Tensor]:
    return dict(actor.named_parameters()) | dict(actor.named_buffers())


def _example(actor: Actor, spec: Spec) -> dict[str, Tensor]:
    rows = 3
    example = {"observation": torch.zeros(rows, spec.features)}
    if actor.state_size:
        example["state"] = torch.zeros(rows, actor.state_size)
    if actor.layers:
        example["inbox"] = torch.zeros(rows, actor.layers, actor.width)
    if spec.masked:
        example["mask"] = torch.ones(rows, spec.actions, dtype=torch.bool)
    return example


def _kept_path(actor: Actor, spec: Spec) -> Path:
    """Named by all that shapes the graph: the code, the exporter, each module's options, and every shape."""
    code = [file.read_bytes() for file in (Path(__file__), *sorted(_NETWORKS.glob("*.py")))]
    options = [
        (name, type(module), {key: value for key, value in vars(module).items() if key[0] != "_"})
        for name, module in actor.named_modules()
    ]
    tensors = _weights(actor) | _example(actor, spec)
    shapes = [(name, tensor.shape, tensor.dtype) for name, tensor in tensors.items()]
    described = repr((code, torch.__version__, version("onnxscript"), OUTPUTS, options, shapes))
    return KEPT / f"graph-{hashlib.sha256(described.encode()).hexdigest()[:32]}.onnx"


def _export(actor: Actor, spec: Spec, left_out: dict[str, Tensor]) -> onnx.ModelProto:
    """The weights in `left_out` become inputs before the optimiser runs, so that it folds none of them in."""
    example, vehicles = _example(actor, spec), torch.export.Dim("vehicles")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            actor,
            kwargs=example,
            input_names=list(example),
            output_names=list(actor(**example)),
            dynamic_shapes={name: {0: vehicles} for name in example},
            opset_version=18,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        initializers = program.model.graph.initializers
        for name in [name for name in initializers if name in left_out]:
            weight = initializers.pop(name)
            weight.const_value = None
            program.model.graph.inputs.append(weight)
        program.optimize()
    model = program.model_proto
    graph = model.graph
    for output in [output for output in graph.output if output.name not in OUTPUTS]:
        graph.output.remove(output)
    # The exporter's notes hold stack traces, and so the paths of the machine that trained it.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    return model


def _filled(model: onnx.ModelProto, actor: Actor) -> onnx.ModelProto:
    graph, weights = model.graph, _weights(actor)
    used = {name for node in graph.node for name in node.input}
    for blank in [blank for blank in graph.input if blank.name in weights]:
        graph.input.remove(blank)
        if blank.name in used:
            graph.initializer.append(
                numpy_helper.from_array(weights[blank.name].numpy(force=True), blank.name)
            )
    return model

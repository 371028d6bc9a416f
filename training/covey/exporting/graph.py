"""An actor as an ONNX graph."""

import io
import logging
import warnings
from contextlib import redirect_stderr

import onnx
import torch

from covey.networks.actor import Actor, TorchRunner
from covey.policy.format import OUTPUTS
from covey.policy.spec import Spec

_ROWS, _SENDERS = 3, 2  # of the example; the graph takes any number of each


def traced(actor: Actor, spec: Spec) -> onnx.ModelProto:
    """`values` and `attention` stay in the graph by name, for `covey explain`."""
    example = {"observation": torch.zeros(_ROWS, spec.features)}
    if actor.state_size:
        example["state"] = torch.zeros(_ROWS, actor.state_size)
    if actor.layers:
        example["inbox"] = torch.as_tensor(TorchRunner(actor).empty_inbox(_ROWS, _SENDERS))
    if spec.masked:
        example["mask"] = torch.ones(_ROWS, spec.actions, dtype=torch.bool)
    vehicles = torch.export.Dim("vehicles")
    dynamic = {name: {0: vehicles} for name in example}
    if actor.by_neighbour:
        dynamic["inbox"][2] = torch.export.Dim("senders")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # When it fails it prints the graph so far, and its error says all that matters.
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        program = torch.onnx.export(
            actor,
            kwargs=example,
            input_names=list(example),
            output_names=list(actor(**example)),
            dynamic_shapes=dynamic,
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for output in [output for output in graph.output if output.name not in OUTPUTS]:
        graph.output.remove(output)
    # The exporter's notes hold stack traces, and so the paths of the machine that trained it.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    return model

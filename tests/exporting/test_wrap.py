import json

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import covey
from covey.tasks.registry import make_task

DOORS = "tasks.outside_envs:Doors"


def linear_model(path, weights, rows="rows", tail=None, **save_options):
    """Its tensors take names that a policy's signature needs too."""
    nodes = [helper.make_node("MatMul", ["action", "weights"], ["values"], doc_string="/home/a/train.py")]
    output = helper.make_tensor_value_info("values", TensorProto.FLOAT, [rows, weights.shape[1]])
    if tail == "choice":
        nodes.append(helper.make_node("ArgMax", ["values"], ["mask"], axis=1, keepdims=0))
        output = helper.make_tensor_value_info("mask", TensorProto.INT64, [rows])
    elif tail == "noise":
        nodes.append(helper.make_node("RandomUniformLike", ["values"], ["mask"]))
        output.name = "mask"
    given = helper.make_tensor_value_info("action", TensorProto.FLOAT, [rows, len(weights)])
    graph = helper.make_graph(nodes, "g", [given], [output], [numpy_helper.from_array(weights, "weights")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, path, **save_options)
    return path


def random_weights(task):
    spec = make_task(task).spec
    return np.random.default_rng(0).normal(0, 0.05, (spec.features, spec.actions)).astype(np.float32)


@pytest.mark.parametrize("rows", ["rows", 1])
@pytest.mark.parametrize(
    ("task", "tail"), [("coverage", None), ("coverage", "choice"), ("escort", None), ("relay", None)]
)
def test_a_wrapped_model_chooses_as_it_did_and_does_not_hide_a_nan(tmp_path, task, tail, rows):
    weights = random_weights(task)
    model = linear_model(tmp_path / "plain.onnx", weights, rows, tail)
    policy = covey.wrap(model, task, tmp_path / "policy.onnx", episodes=2, rules={"max_steps": 3})
    observation = covey.make_batch(task, num_envs=9).reset().observation[:, 0]
    observation[0, 0] = np.nan
    action, values = policy.run(observation).action, observation @ weights
    assert action[1:] == pytest.approx(
        values[1:].argmax(1) if policy.spec.discrete else values[1:].clip(-0.3, 0.3), abs=1e-6
    )
    assert action[0] == -1 if policy.spec.discrete else np.isnan(action[0]).all()
    assert policy.info.score == covey.evaluate(policy, episodes=2).metrics
    assert b"train.py" not in policy.path.read_bytes()
    onnx.checker.check_model(policy.path, full_check=True)


def test_a_wrapped_model_obeys_the_mask_keeps_its_side_file_and_is_explained(covey_cli, tmp_path):
    weights = -np.eye(4, dtype=np.float32)  # it would choose any door but the open one
    sidecar = {"save_as_external_data": True, "location": "plain.data", "size_threshold": 0}
    model, out = linear_model(tmp_path / "plain.onnx", weights, **sidecar), tmp_path / "policy.onnx"
    assert covey_cli("wrap", model, "--task", DOORS, "--out", out, "--episodes", 4)[0] == 0
    (tmp_path / "plain.data").unlink()
    assert "--task" in covey_cli("eval", out)[2]  # the file alone does not make Covey import a module
    _, output, _ = covey_cli("eval", out, "--task", DOORS, "--episodes", 4, "--json")
    assert json.loads(output)["metrics"] == {"return": 3}
    explanation = covey.explain(out, task=DOORS)
    assert (explanation.gradients == weights).all()
    assert explanation.legal.sum() == 1


def test_what_does_not_fit_is_refused_and_nothing_is_written(covey_cli, tmp_path):
    weights, out = random_weights("coverage"), tmp_path / "policy.onnx"
    fitting = linear_model(tmp_path / "fitting.onnx", weights)
    (tmp_path / "cut.onnx").write_bytes(fitting.read_bytes()[:200])
    choice = linear_model(tmp_path / "choice.onnx", np.eye(4, dtype=np.float32), tail="choice")
    for model, more, cause in [
        (linear_model(tmp_path / "narrow.onnx", weights[1:]), [], "this task's observation is"),
        (linear_model(tmp_path / "few.onnx", weights[:, 1:]), [], "5 actions"),
        (linear_model(tmp_path / "noisy.onnx", weights, tail="noise"), [], "without sampling"),
        (choice, ["--task", DOORS], "a float for each action"),
        (tmp_path / "cut.onnx", [], "not a valid ONNX"),
        (covey.Policy("coverage").path, [], "already a Covey policy"),
        (fitting, ["--output", "logits"], "no output 'logits'"),
        (fitting, ["--out", choice], "already exists"),
        (fitting, ["--out", fitting, "--overwrite"], "would replace"),
    ]:
        status, _, error = covey_cli("wrap", model, "--task", "coverage", "--out", out, *more)
        assert (status, error.count("\n"), out.exists()) == (2, 1, False)
        assert cause in error
    for module in (torch.nn.Linear(3, 5), torch.nn.Linear(len(weights), 4)):
        with pytest.raises(covey.InputError, match="must map"):
            covey.wrap(module, "coverage", out)

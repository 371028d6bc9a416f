import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import covey
from covey.evaluation.rollout import Driver
from covey.explaining.gradients import differentiate
from covey.policy.radio import Radio
from covey.tasks.registry import BUILT_IN
from recordings.recorded import IdealFlight


def slopes(model, feed, name, nudge):
    """Forward and backward differences of `values` through onnxruntime, each [actions, numbers in `name`]."""
    if "values" not in [output.name for output in model.graph.output]:
        model.graph.output.append(helper.make_empty_tensor_value_info("values"))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    size = feed[name].size
    rows = {key: value.repeat(2 * size + 1, axis=0) for key, value in feed.items()}
    rows[name][1:] += (np.vstack([np.eye(size), -np.eye(size)]) * nudge).reshape(rows[name][1:].shape)
    (values,) = session.run(["values"], rows)
    return (values[1 : size + 1] - values[0]).T / nudge, (values[0] - values[size + 1 :]).T / nudge


@pytest.mark.parametrize("task", BUILT_IN)
def test_derivatives_agree_with_finite_differences(task):
    policy = covey.Policy(task)
    explanation = covey.explain(policy, step=5)
    feed = {name: value[:1] for name, value in explanation.moment.feed.items()}
    for name, exact in explanation.derivatives.by_input.items():
        exact = exact.reshape(policy.spec.actions, -1)
        nudge = np.full(exact.shape[1], 1e-3)
        if name == "observation":
            nudge /= [size or 1 for size in policy.spec.observation_scale or [1]]
            if policy.spec.action_frames:
                nudge[-1] = 1e-9  # the frame's number is an index
        ahead, behind = slopes(onnx.load(policy.path), feed, name, nudge)
        # A ReLU may bend within the nudge on one side, and rarely on both.
        error = np.minimum(np.abs(ahead - exact), np.abs(behind - exact)) * nudge
        assert np.abs(exact).max() > 0
        assert (error < 0.02 * np.abs(exact * nudge).max()).mean() > 0.99
        assert np.linalg.norm(error) < 0.05 * np.linalg.norm(exact * nudge)


def one_node(operator, *constants, **attributes):
    weights = [numpy_helper.from_array(value, f"w{k}") for k, value in enumerate(constants)]
    node = helper.make_node(operator, ["observation", *(w.name for w in weights)], ["values"], **attributes)
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("observation", "values")]
    graph = helper.make_graph([node], "test", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


TABLE = np.arange(9, dtype=np.float32).reshape(3, 3) / 9
NODES = [
    *(
        one_node(name)
        for name in ("Abs", "Elu", "Erf", "Gelu", "LeakyRelu", "LogSoftmax", "Softmax", "Softplus")
    ),
    *(one_node(name, np.int64([1])) for name in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")),
    *(one_node(name, TABLE[1]) for name in ("Div", "LayerNormalization", "Max", "Min", "Sub")),
    one_node("Clip", np.array(0, np.float32)),
    one_node("Einsum", TABLE, equation="bi,ji->bj"),
    one_node("Gemm", TABLE, TABLE[0], alpha=2.0, beta=3.0, transB=1),
    one_node("Gather", np.int64([2, 2, 0]), axis=1),
    one_node("Pad", np.int64([0, 1, 0, 0]), np.array(7, np.float32)),
]


@pytest.mark.parametrize("model", NODES, ids=lambda model: model.graph.node[0].op_type)
def test_operators_that_other_peoples_models_use_are_differentiated(model):
    feed = {"observation": np.float32([[0.7, -0.4, 0.2]])}
    exact = differentiate(model, feed).by_input["observation"]
    assert exact == pytest.approx(np.mean(slopes(model, feed, "observation", 0.01), axis=0), abs=2e-3)


def test_an_unknown_operator_is_named():
    with pytest.raises(covey.InputError, match="Atan"):
        differentiate(one_node("Atan"), {"observation": np.float32([[1]])})


def test_it_explains_the_very_decisions_that_eval_makes():
    options = {"seed": 4, "vehicles": 6, "radio": Radio(loss=0.4)}
    trace = covey.evaluate("coverage", episodes=3, trace=True, **options).trace
    explanation = covey.explain("coverage", episode=2, step=9, vehicle=5, **options)
    assert (explanation.moment.actions == trace["actions"][2, 9]).all()
    assert explanation.values.argmax() == explanation.action == trace["actions"][2, 9, 5]
    assert (explanation.moment.paths == trace["positions"][2, :10]).all()


@pytest.mark.parametrize("task", ["coverage", "relay"])
def test_a_flights_messages_and_memory_are_rebuilt(tmp_path, task):
    policy, radio = covey.Policy(task), Radio(loss=0.4)
    options = {"rules": {"max_steps": 6}, "radio": radio}
    flight = IdealFlight(tmp_path, task, act=Driver(policy, radio), policy_sha256=policy.sha256, **options)
    flight.episode()
    flight.episode()
    flown = covey.explain(policy, flight=tmp_path, episode=1, step=5)
    assert flown.hidden_inputs
    assert not flown.notes
    played = covey.explain(policy, episode=1, step=5, **options)
    assert flown.gradients == pytest.approx(played.gradients, abs=1e-4)
    with pytest.raises(covey.InputError, match="steps 0 to 5"):
        covey.explain(policy, flight=tmp_path, step=6)
    with pytest.raises(covey.InputError, match="does not fit this flight"):
        covey.explain("taxi", flight=tmp_path)


def test_features_are_ranked_by_what_they_do_to_the_actions_lead():
    explanation = covey.explain("taxi", step=8)
    gradients = explanation.gradients / explanation.spec.observation_scale
    lead = gradients[explanation.action] - np.delete(gradients, explanation.action, axis=0).mean(axis=0)
    assert explanation.lead_effects == pytest.approx(lead, abs=1e-5)
    assert explanation.ranking[0] == np.abs(lead).argmax()


def test_a_mirrored_frame_is_named_in_the_worlds_directions():
    rules = {"start": (5, 5), "fixed_passengers": [(6, 5)], "vertiport": (2, 5)}
    explanation = covey.explain("taxi", step=4, rules=rules)
    assert explanation.summary()["action"] == "west"
    assert explanation.notes == [
        "Features are mirrored: their first axis points west, and their second north."
    ]


def test_a_flight_by_another_policy_is_marked(tmp_path):
    IdealFlight(tmp_path, "taxi", {"max_steps": 2}, act=lambda task: np.array([[6]])).episode()
    notes = " ".join(covey.explain("taxi", flight=tmp_path).notes)
    assert "Another policy" in notes
    assert "flown is stop" in notes


def test_the_command_prints_attention_and_draws_without_overwriting(covey_cli, tmp_path):
    arguments = ("explain", "taxi", "--step", 3, "--out", tmp_path / "why.svg")
    status, output, _ = covey_cli(*arguments, "--json", "--action", "stop")
    summary = json.loads(output)
    assert (status, summary["explained"]) == (0, "stop")
    assert summary["gradients"]["stop"].keys() == summary["observation"].keys()
    weights = np.array(summary["attention"])
    assert weights.sum(axis=1) == pytest.approx(1)
    distances = [summary["observation"][f"slot_{slot}_distance"] for slot in range(4)]
    assert weights.mean(axis=0).argmax() == np.argmin(distances)
    assert "Attention" in (tmp_path / "why.svg").read_text()
    assert covey_cli(*arguments)[0] == 2
    assert "head 0" in covey_cli("explain", "taxi")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--step", 199], "no step 199"),
        (["--step", -1], "step"),
        (["--vehicle", 1], "no vehicle 1"),
        (["--action", "land"], "choose climb"),
        (["--flight", "."], "not a recorded flight"),
        (["--flight", ".", "--seed", 1], "its own seed"),
        (["--out", "why.txt"], ".png"),
    ],
)
def test_bad_requests_get_one_line(covey_cli, arguments, cause):
    status, _, error = covey_cli("explain", "taxi", *arguments)
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error

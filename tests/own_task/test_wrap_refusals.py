"""Models whose output does not follow from one observation alone, and their likes whose output does."""

import numpy as np
import pytest
import torch
from torch import nn

import covey

FEATURES, ACTIONS, HIDDEN = 10, 3, 8  # the first two are relay's
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters'


class Net(nn.Module):
    """A linear head on `body(self, observation)`."""

    def __init__(self, body, width=FEATURES, **parts):
        super().__init__()
        self.body, self.head = body, nn.Linear(width, ACTIONS)
        self.register_buffer("mean", torch.zeros(FEATURES))
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, observation):
        return self.head(self.body(self, observation))


def frozen(layer):
    return Net(lambda net, x: net.rnn(x[None])[0][0], HIDDEN, rnn=layer(FEATURES, HIDDEN))


def frozen_cell():
    return Net(lambda net, x: net.cell(x), HIDDEN, cell=nn.GRUCell(FEATURES, HIDDEN))


def over_rows():
    return Net(lambda net, x: net.rnn(x)[0], HIDDEN, rnn=nn.GRU(FEATURES, HIDDEN))


def over_slots():
    rnn = nn.GRU(2, HIDDEN, batch_first=True)
    return Net(lambda net, x: net.rnn(x.reshape(-1, 5, 2))[0][:, -1], HIDDEN, rnn=rnn)


def centred():
    return Net(lambda _, x: x - x.mean(0))


def difference(net, x):
    change, net.last = x - net.last, x.mean(0)
    return change


def running_mean(net, x):
    net.mean += 1e-12 * x.mean(0)
    return x - net.mean


def used():
    return Net(lambda _, x: x, last=torch.ones(1, requires_grad=True) * 2)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (centred, "rows of a batch affect each other"),
        (
            lambda: Net(lambda net, x: net.norm(x), norm=nn.BatchNorm1d(FEATURES, track_running_stats=False)),
            "rows of a batch affect each other",
        ),
        (lambda: frozen(nn.GRU), r"recurrent \(GRU\)"),
        (frozen_cell, r"recurrent \(GRUCell\)"),
        (over_rows, r"recurrent \(GRU\)"),
        (lambda: nn.LSTM(FEATURES, ACTIONS), r"recurrent \(LSTM\)"),
        (lambda: Net(difference, last=0), "keeps state between calls"),
        (lambda: Net(running_mean), "changes its buffer 'mean'"),
        (used, "keeps state that cannot be copied"),
        (lambda: Net(lambda _, x: nn.functional.dropout(x, 0.1)), "random between calls"),
        (lambda: Net(lambda _, x: x + np.random.default_rng().random()), "random between calls"),
        (
            lambda: Net(lambda _, x: torch.tensor([[min(each, 1.0) for each in row] for row in x.tolist()])),
            "cannot be exported",
        ),
    ],
)
def test_a_module_is_refused_by_cause(tmp_path, make, cause):
    with pytest.raises(covey.InputError, match=cause) as refusal:
        covey.wrap(make(), "relay", tmp_path / "policy.onnx", episodes=1)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def exported(module, path, rows=1, dynamo=False):
    dynamic = None if rows == 1 else {"x": {0: "rows"}}
    example = (torch.zeros(rows, FEATURES),)
    torch.onnx.export(module.eval(), example, path, input_names=["x"], dynamic_axes=dynamic, dynamo=dynamo)
    return path


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: frozen(nn.GRU), {}, "recurrent (GRU)"),
        (lambda: frozen(nn.LSTM), {"rows": 2}, "recurrent (LSTM)"),
        (lambda: frozen(nn.GRU), {"dynamo": True}, "recurrent"),
        (frozen_cell, {}, "recurrent (cell.weight_ih)"),
        (frozen_cell, {"dynamo": True}, "recurrent (cell.weight_ih)"),
        (centred, {"rows": 2}, "rows of a batch affect each other"),
        (lambda: Net(lambda _, x: x + 1e-4 * torch.randn_like(x)), {}, "random between calls"),
    ],
)
def test_an_onnx_model_is_refused_by_cause(covey_cli, tmp_path, make, options, cause):
    model, out = exported(make(), tmp_path / "plain.onnx", **options), tmp_path / "policy.onnx"
    status, _, error = covey_cli("wrap", model, "--task", "relay", "--out", out, "--episodes", 1)
    assert (status, error.count("\n"), out.exists()) == (2, 1, False)
    assert cause in error


def normalised():
    return nn.Sequential(nn.BatchNorm1d(FEATURES), nn.Dropout(), nn.Linear(FEATURES, ACTIONS))


@pytest.mark.parametrize(("make", "as_file"), [(normalised, False), (over_slots, False), (over_slots, True)])
def test_fixed_statistics_and_a_sequence_inside_one_observation_are_accepted(tmp_path, make, as_file):
    module = make()
    model = exported(module, tmp_path / "plain.onnx") if as_file else module
    policy = covey.wrap(model, "relay", tmp_path / "policy.onnx", episodes=1)
    observation = np.random.default_rng(0).normal(0, 0.1, (4, FEATURES)).astype(np.float32)
    expected = module.eval()(torch.tensor(observation)).clip(-0.3, 0.3).numpy(force=True)
    assert policy.run(observation).action == pytest.approx(expected, abs=1e-5)

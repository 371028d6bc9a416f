"""Every network and kernel gives plain torch's values and gradients, to the second order."""

import copy
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence

from covey.networks import mixers
from covey.networks.commnet import CommNet, CommNetShape
from covey.networks.critic import Critic
from covey.networks.kernels.dense import Dense
from covey.networks.kernels.gru import unroll
from covey.networks.q_network import QNetwork, QShape
from covey.networks.recurrent_q import RecurrentQNetwork, RecurrentQShape
from covey.networks.trainable import TrainableActor
from covey.tasks.registry import make_task

ROWS = st.sampled_from([1, 5, 6, 7, 96, 97, 200])
WIDTHS = st.sampled_from([1, 3, 16, 17, 48, 64, 70, 130])
SIZES = st.lists(st.sampled_from([1, 2, 5, 7, 100]), min_size=1, max_size=6).map(lambda s: sorted(s)[::-1])
TEAM, TAXI = make_task("coverage").spec, make_task("taxi").spec


def derivatives(outputs, leaves):
    """The outputs, their gradients, and the gradients of a penalty on those."""
    outputs = torch.cat([output.flatten() for output in outputs])
    loss = (outputs.sin() * torch.linspace(-1, 1, len(outputs))).sum()
    options = {"retain_graph": True, "materialize_grads": True}
    first = torch.autograd.grad(loss, leaves, **options)
    penalty = sum(
        part.square().sum() for part in torch.autograd.grad(loss, leaves, create_graph=True, **options)
    )
    return [outputs, *first, *torch.autograd.grad(penalty, leaves, **options)]


def assert_same(ours, theirs, leaves):
    for got, wanted in zip(derivatives(ours, leaves), derivatives(theirs, leaves), strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-3 * wanted.abs().max().item() + 1e-5)


def used_a_kernel(output):
    nodes, names = [output.grad_fn], set()
    for node in nodes:
        names.add(node.name())
        nodes += [before for before, _ in node.next_functions if before and before not in nodes]
    return bool(names & {"_DenseBackward", "_RecurrenceBackward"})


@given(ROWS, WIDTHS, st.just(0) | WIDTHS, WIDTHS, st.booleans(), st.booleans(), st.booleans())
def test_a_dense_layer_is_torchs_at_any_shape_and_stride(rows, first, second, width, bias, relu, by_team):
    torch.manual_seed(0)
    layer = Dense(first + second, width, bias)
    joined = torch.randn(*((rows, 2) if by_team else (rows,)), first + second, requires_grad=True)
    ours = layer(joined[..., :first], joined[..., first:] if second else None, relu)
    theirs = nn.functional.linear(joined, layer.weight, layer.bias)
    assert used_a_kernel(ours)
    assert_same([ours], [theirs.relu() if relu else theirs], [joined, *layer.parameters()])


@given(SIZES, st.integers(1, 40), st.sampled_from([1, 2]), st.booleans())
def test_a_gru_is_torchs_with_a_learned_start_and_any_layers(sizes, width, layers, bias):
    torch.manual_seed(0)
    gru, inputs = nn.GRU(3, width, layers, bias), torch.randn(sum(sizes), 3, requires_grad=True)
    start = torch.rand(layers, sizes[0], width, requires_grad=True)
    ours, (theirs, last) = (
        unroll(gru, inputs, start, sizes),
        gru(PackedSequence(inputs, torch.tensor(sizes)), start),
    )
    assert used_a_kernel(ours[0]) == (layers == 1 and bias)
    assert_same(ours, [theirs.data, last], [inputs, start, *gru.parameters()])


def commnet(rows, **shape):
    actor = TrainableActor(TEAM, CommNet(TEAM, CommNetShape(hidden=20, gated=True, **shape)))
    weights = torch.rand(rows, 2, 4, 4).round()
    return actor, (rows, 4, TEAM.features), lambda seen: actor.team(seen, weights).values()


def recurrent_q(rows):
    network, start = RecurrentQNetwork(TEAM, RecurrentQShape(hidden=20, memory=9)), torch.rand(rows + 1, 9)
    return network, (2 * rows + 1, TEAM.features), lambda seen: network.unroll(seen, start, [rows + 1, rows])


def attention_q(rows):
    network = QNetwork(TAXI, QShape(hidden=(20,), attention_heads=2))
    return network, (rows, TAXI.features), lambda seen: network(seen).values()


def critic(rows):
    network, state = Critic(5, 7, 20, 0), torch.randn(rows, 7)
    return network, (rows, 4, 5), lambda seen: [network(None, seen, state)]


def mixer(rows, network, *context):
    actions, regrets = torch.randint(3, (rows, 4)), torch.rand(rows, 4)
    active, context = torch.rand(rows, 4) < 0.8, torch.randn(rows, *context)
    return (
        network,
        (rows, 4),
        lambda values: [network(mixers.Choices(values, actions, regrets), active, context)],
    )


NETWORKS = {
    "commnet": commnet,
    "commnet with attention": lambda rows: commnet(rows, combine="attention", message_bytes=5),
    "recurrent q": recurrent_q,
    "attention q": attention_q,
    "critic": critic,
    "qmix": lambda rows: mixer(rows, mixers.QMIX(4, 7, 10, 6), 7),
    "pooled qmix": lambda rows: mixer(rows, mixers.PooledQMIX(torch.ones(7), 6), 4, 7),
    "qplex": lambda rows: mixer(rows, mixers.QPLEX(4, 3, 7, 10, 2, 5, 0.3), 7),
}


@pytest.mark.parametrize("name", NETWORKS)
@given(st.integers(1, 9), st.integers(0, 1000))
def test_a_network_is_the_same_without_its_kernels(name, rows, seed):
    torch.manual_seed(seed)
    network, shape, run = NETWORKS[name](rows)
    given = torch.randn(shape, requires_grad=True)
    ours = list(run(given))
    with (
        mock.patch("covey.networks.kernels.dense.covered", return_value=False),
        mock.patch("covey.networks.kernels.gru.covered", return_value=False),
    ):
        theirs = list(run(given))
    assert used_a_kernel(ours[0]) and not used_a_kernel(theirs[0])
    assert_same(ours, theirs, [given, *network.parameters()])


def tangent(layer, inputs):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(layer(forward_ad.make_dual(inputs, inputs.cos()))).tangent


def in_bfloat16(layer, inputs):
    with torch.autocast("cpu"):
        return layer(inputs)


@pytest.mark.parametrize(
    "use",
    [
        tangent,
        in_bfloat16,
        lambda layer, inputs: torch.func.vmap(layer)(inputs),
        lambda layer, inputs: torch.func.jacrev(layer)(inputs),
        lambda layer, inputs: torch.autograd.functional.jacobian(layer, inputs, vectorize=True),
        lambda layer, inputs: layer.double()(inputs.double()),
        lambda layer, inputs: layer(inputs[:0]),
        lambda layer, inputs: layer(inputs[0]),
        lambda layer, inputs: layer(inputs).view(-1),
    ],
)
def test_what_a_kernel_does_not_cover_is_left_to_torch(use):
    ours, theirs, inputs = Dense(3, 5), nn.Linear(3, 5), torch.randn(4, 3)
    theirs.load_state_dict(copy.deepcopy(ours.state_dict()))
    torch.testing.assert_close(use(ours, inputs), use(theirs, inputs))


def test_an_input_that_is_changed_before_the_backward_pass_is_an_error_as_in_torch():
    inputs = torch.ones(4, 3)
    outputs = Dense(3, 5)(inputs)
    inputs.mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        outputs.sum().backward()


def test_a_dense_layer_keeps_a_nan_in_its_own_row():
    inputs = torch.ones(8, 3)
    inputs[2, 1] = torch.nan
    assert Dense(3, 4)(inputs, relu=True).isnan().any(1).tolist() == [row == 2 for row in range(8)]


@pytest.mark.parametrize("shapes", [[(4, 2)], [(4, 2), (4, 2)], [(4, 2), (3, 1)]])
def test_a_dense_layer_refuses_inputs_that_it_would_read_past(shapes):
    with pytest.raises(RuntimeError, match=r"shapes|Sizes"):
        Dense(3, 4)(*map(torch.ones, shapes))

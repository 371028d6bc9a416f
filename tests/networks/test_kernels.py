"""The hand-written passes and gradients are torch's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import linear

from covey.algorithms.distributions import Categorical, Gaussian
from covey.algorithms.ppo import PPO, PPOSettings
from covey.networks.dense import Dense, team_product

ROWS = st.sampled_from([1, 5, 6, 7, 96, 97, 200])
WIDTHS = st.sampled_from([1, 3, 16, 17, 48, 64, 70, 130])


def assert_same_with_gradients(ours, theirs, leaves):
    upstream = torch.randn_like(theirs)
    got, wanted = ([out, *torch.autograd.grad(out, leaves, upstream)] for out in (ours, theirs))
    torch.testing.assert_close(got, wanted, atol=2e-4, rtol=1e-4)


@given(ROWS, WIDTHS, st.just(0) | WIDTHS, WIDTHS, st.booleans(), st.booleans(), st.booleans())
def test_a_dense_layer_is_torchs_at_any_shape_and_stride(rows, first, second, width, bias, relu, by_team):
    torch.manual_seed(0)
    layer = Dense(first + second, width, bias)
    joined = torch.randn(*((rows, 2) if by_team else (rows,)), first + second, requires_grad=True)
    ours = layer(joined[..., :first], joined[..., first:] if second else None, relu)
    theirs = linear(joined, layer.weight, layer.bias)
    # A sum within rounding of zero may fall on either side.
    theirs = theirs * ((ours > 0) | (theirs > 1e-5)) if relu else theirs
    assert_same_with_gradients(ours, theirs, [joined, *layer.parameters()])
    assert not relu or (ours >= 0).all()


def test_a_dense_layer_keeps_a_nan_in_its_own_row():
    inputs = torch.ones(8, 3)
    inputs[2, 1] = torch.nan
    assert Dense(3, 4)(inputs, relu=True).isnan().any(1).tolist() == [row == 2 for row in range(8)]


@pytest.mark.parametrize("shapes", [[(4, 2)], [(4, 2), (4, 2)], [(4, 2), (3, 1)]])
def test_a_dense_layer_refuses_inputs_that_it_would_read_past(shapes):
    with pytest.raises(ValueError, match="do not fit"):
        Dense(3, 4)(*map(torch.ones, shapes))


@given(st.integers(1, 5), st.integers(1, 14), WIDTHS)
def test_the_teams_product_is_torchs(teams, vehicles, width):
    torch.manual_seed(0)
    weights = torch.randn(teams, 2, vehicles, vehicles)[:, 1]
    vectors = torch.randn(teams, vehicles, width, requires_grad=True)
    assert_same_with_gradients(team_product(weights, vectors), weights @ vectors, [vectors])


def assert_same_distribution(ours, actions, log_prob, entropy, leaves):
    by_log_prob, by_entropy = torch.randn(2, len(actions))
    got = [ours.log_prob(actions), ours.entropy()]
    got += ours.gradients(actions, by_log_prob.numpy(), by_entropy.numpy())
    wanted = [log_prob, entropy, *torch.autograd.grad(log_prob @ by_log_prob + entropy @ by_entropy, leaves)]
    torch.testing.assert_close([torch.tensor(part) for part in got], wanted, atol=1e-4, rtol=1e-4)


@given(ROWS, st.integers(1, 9), st.sampled_from([0, 0.3, 1]))
def test_the_categorical_gradient_is_autograds(rows, count, epsilon):
    torch.manual_seed(0)
    logits, mask = torch.randn(rows, count, requires_grad=True), torch.rand(rows, count) < 0.6
    mask[:, -1] = True
    ours = Categorical(logits.detach().numpy(), mask.numpy(), epsilon)
    actions = ours.sample(np.random.default_rng(0))
    assert mask[range(rows), actions].all()
    theirs = torch.distributions.Categorical(logits=logits.masked_fill(~mask, -1e9))
    chances = theirs.probs.lerp(mask / mask.sum(1, keepdim=True), epsilon)
    assert_same_distribution(ours, actions, chances[range(rows), actions].log(), theirs.entropy(), [logits])


def test_actions_are_drawn_as_often_as_their_chances():
    logits = np.log(np.tile(np.float32([0.1, 0.4, 0.3, 0.6]), (40_000, 1)))
    drawn = Categorical(logits, logits != logits[0, 1], 0.3).sample(np.random.default_rng(0))
    assert np.bincount(drawn) / len(drawn) == pytest.approx([0.17, 0, 0.31, 0.52], abs=0.01)


@given(ROWS, st.integers(1, 4))
def test_the_gaussian_gradient_is_autograds(rows, axes):
    torch.manual_seed(0)
    mean, log_std = torch.randn(rows, axes, requires_grad=True), torch.randn(axes, requires_grad=True)
    ours = Gaussian(mean.detach().numpy(), log_std.detach().numpy())
    actions, theirs = ours.sample(np.random.default_rng(0)), torch.distributions.Normal(mean, log_std.exp())
    constant = float(np.log(2 * np.pi)) / 2
    log_prob, entropy = theirs.log_prob(torch.tensor(actions)) + constant, theirs.entropy() - constant - 0.5
    assert_same_distribution(ours, actions, log_prob.sum(1), entropy.sum(1), [mean, log_std])


def test_ppos_slope_is_that_of_its_clipped_gain():
    ppo, rng = object.__new__(PPO), np.random.default_rng(0)
    ppo.settings = PPOSettings()
    log_ratio, advantages = rng.normal(0, 0.3, (2, 500))
    (gain, slope), (nudged, _) = (ppo.surrogate(log_ratio + nudge, advantages) for nudge in (0, 1e-7))
    assert slope == pytest.approx((nudged - gain) / 1e-7, abs=1e-5)
    assert 0 < (slope == 0).mean() < 0.5

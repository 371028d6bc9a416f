import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import covey
from covey.algorithms.dqn import Minibatch
from covey.evaluation.rollout import Driver, rollout
from covey.networks.actor import TorchRunner
from covey.networks.q_network import QNetwork, QShape
from covey.networks.trainable import TrainableActor
from covey.replay.transitions import TransitionReplay, Transitions
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.tasks.registry import make_task

SMALL = {"num_envs": 4, "horizon": 8, "warm_up": 40, "steps_per_update": 8, "batch_size": 8, "buffer": 100}


def learner(settings=SMALL, **config):
    return build_algorithm(resolve({"task": "taxi", "threads": 1, "settings": settings}, config))


def attentive(slots):
    torch.manual_seed(0)
    spec = make_task("taxi", {"slots": slots}).spec
    return TrainableActor(spec, QNetwork(spec, QShape(hidden=(16,), attention_heads=2, attention_width=8)))


def observed(passengers, slots):
    return torch.tensor(covey.make("taxi", fixed_passengers=passengers, slots=slots).reset(seed=0)[0][None])


@given(st.permutations([(3, 14), (8, 4), (13, 16)]), st.integers(3, 9))
def test_attention_is_indifferent_to_the_slots_order_and_number(passengers, slots):
    expected = attentive(4)(observed(sorted(passengers), 4))
    outputs = attentive(slots)(observed(passengers, slots))
    torch.testing.assert_close(outputs["values"], expected["values"])
    order = [sorted(passengers).index(cell) for cell in passengers]
    torch.testing.assert_close(outputs["attention"][..., :3], expected["attention"][..., order])
    assert not outputs["attention"][..., 3:].any()


def test_attention_is_torchs_scaled_dot_product():
    network = attentive(3)
    layer, scaled = network.network.attention, network.scaled(observed([(3, 14), (8, 4), (13, 16)], 3))
    own = layer.slots.own
    embedded = layer.embed(scaled[0, own:-1].view(3, -1)).relu()
    parts = layer.query(scaled[:, :own]), layer.key(embedded), layer.value(embedded)
    by_head = [part.view(len(part), 2, 4).transpose(0, 1) for part in parts]
    expected = torch.nn.functional.scaled_dot_product_attention(*by_head)
    torch.testing.assert_close(layer(scaled)[0][0, own:], expected.flatten())


def test_with_everyone_aboard_nothing_is_attended_to():
    outputs = attentive(4)(torch.zeros(1, make_task("taxi").spec.features))
    assert outputs["values"].isfinite().all()
    assert not outputs["attention"].any()


def test_the_loss_is_on_the_value_of_the_action_that_was_taken_in_any_frame():
    dqn, observation = learner(), observed([(3, 14)], 4).repeat(28, 1)
    observation[:, -1], actions = torch.arange(28) // 7, torch.arange(28) % 7
    flown = dqn.actor(observation)["values"][range(28), actions]
    assert dqn.losses(Minibatch(observation, actions, flown + 2))["td_loss"].item() == pytest.approx(4)


def test_a_time_limit_bootstraps_from_the_episodes_own_last_observation():
    dqn = learner(rules={"max_steps": 8})
    dqn.iterate(0.0)
    replay, names = dqn.replay, dqn.spec.observation_names
    assert replay.goes_on[:32].all()
    # The next episode's passengers stand elsewhere, so this offset would jump.
    apart = replay.next_observation[:32] - replay.observation[:32]
    assert np.abs(apart[:, names.index("slot_0_east")]).max() <= 1


def test_an_arrival_is_terminal():
    rules = {"cells": 2, "levels": 2, "passengers": 1}
    dqn = learner(SMALL | {"horizon": 200, "buffer": 800, "warm_up": 800}, rules=rules)
    dqn.iterate(0.0)
    assert 0 < (dqn.replay.goes_on == 0).sum() == (dqn.replay.reward > 15).sum()


@pytest.mark.parametrize("double", [False, True])
def test_targets_take_the_best_legal_action_and_stop_at_the_end(double):
    dqn = learner(SMALL | {"double": double, "gamma": 0.5, "dueling": False})
    dqn.spec = dqn.spec.model_copy(update={"masked": True})
    with torch.no_grad():
        for network, values in [(dqn.target, [100, 4, 8, 0, 0, 0, 0]), (dqn.actor, [100, 9, 1, 0, 0, 0, 0])]:
            network.network.decode.weight.zero_()
            network.network.decode.bias.copy_(torch.tensor(values))
    seen, legal = np.zeros((2, dqn.spec.features), np.float32), np.tile(np.arange(7) > 0, (2, 1))
    steps = Transitions(seen, np.zeros(2, int), np.float32([1, 1]), np.float32([1, 0]), seen, legal)
    assert dqn.targets(steps).tolist() == [1 + 0.5 * (4 if double else 8), 1]


def test_the_target_network_moves_only_on_its_schedule():
    dqn = learner(SMALL | {"target_every": 5})
    dqn.iterate(0.0)
    first = dqn.target.network.decode.bias.clone()
    dqn.learn(4)
    assert torch.equal(dqn.target.network.decode.bias, first)
    dqn.learn(1)
    assert torch.equal(dqn.target.network.decode.bias, dqn.actor.network.decode.bias)
    assert not torch.equal(dqn.target.network.decode.bias, first)


def test_the_replay_keeps_the_newest_steps_and_samples_only_those():
    replay = TransitionReplay(make_task("taxi").spec, 5)
    for first, kept in [(1, {1, 2, 3}), (4, {2, 3, 4, 5, 6})]:
        replay.add(Transitions(0, np.zeros(3, int), first + np.arange(3), 1, 0, True))
        assert set(replay.sample(200, np.random.default_rng(0)).reward) == kept


def test_a_resumed_learner_equals_an_unbroken_one(tmp_path):
    options = {"settings": SMALL | {"target_every": 7}, "rules": {"max_steps": 11}}
    unbroken, resumed = learner(**options), learner(**options)
    for _ in range(5):
        unbroken.iterate(0.1)
    checkpoint.save(tmp_path, checkpoint.capture(unbroken))
    checkpoint.restore(resumed, checkpoint.load(tmp_path))
    for _ in range(4):
        unbroken.iterate(0.2), resumed.iterate(0.2)
    assert unbroken.logs == resumed.logs
    torch.testing.assert_close(resumed.actor.state_dict(), unbroken.actor.state_dict(), rtol=0, atol=0)


def test_it_learns_a_small_map():
    rules = {"cells": 4, "levels": 2, "passengers": 2, "max_steps": 30}
    dqn = learner({"steps_per_update": 16, "batch_size": 64, "target_every": 32}, rules=rules)
    for index in range(40):
        dqn.iterate(index / 40)
    scores = rollout(make_task("taxi", rules, 50), Driver(TorchRunner(dqn.actor)), 0).scores
    assert scores["success"].mean() >= 0.9


def test_the_paper_presets_differ_in_attention_alone():
    plain, attention = (
        resolve({"task": "taxi", "algo": a, "preset": "paper"}) for a in ("dqn", "attention-dqn")
    )
    assert dict(plain.differences(attention)) == {"algo": "dqn", "settings.attention_heads": 0}
    assert [plain.settings[key] for key in ("batch_size", "lr", "gamma", "buffer")] == [
        128,
        0.001,
        0.99,
        100_000,
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["relay", "--algo", "dqn"], "continuous"),
        (["coverage", "--algo", "dqn"], "team"),
        (["coverage", "--algo", "attention-dqn", "--vehicles", 1], "slot_K_NAME"),
        (["taxi", "--set", "settings.attention_heads=5"], "multiple"),
    ],
)
def test_what_dqn_cannot_train_is_refused_before_a_folder_is_made(covey_cli, tmp_path, arguments, cause):
    status, _, error = covey_cli("train", *arguments, "--out", tmp_path / "run")
    assert (status, cause in error, (tmp_path / "run").exists()) == (2, True, False)


@pytest.mark.slow
def test_default_training_meets_its_targets(tmp_path):
    score = covey.train("taxi", tmp_path / "run", threads=1, quiet=True).info.score
    assert score["success"] >= 0.99
    assert score["route_ratio"] <= 1.05

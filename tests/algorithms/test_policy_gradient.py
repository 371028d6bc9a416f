import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import covey
from covey.algorithms.base import Iteration
from covey.networks.actor import TorchRunner
from covey.networks.commnet import CommNet, CommNetShape
from covey.networks.trainable import TrainableActor
from covey.policy.radio import Radio
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.runs.loop import Job, Loop
from covey.tasks.batch import Batch
from covey.tasks.registry import make_task


def learner(**config):
    small = {"num_envs": 4, "horizon": 6, "hidden": 8}
    return build_algorithm(resolve({"task": "coverage", "threads": 1, "settings": small}, config))


@given(st.integers(1, 6), st.integers(2, 9), st.floats(0, 1), st.sampled_from(["mean", "attention"]))
def test_one_round_a_layer_equals_the_centralised_pass(layers, vehicles, loss, combine):
    torch.manual_seed(0)
    task = make_task("coverage", {"vehicles": vehicles}, 2)
    actor = TrainableActor(
        task.spec, CommNet(task.spec, CommNetShape(layers=layers, hidden=8, combine=combine))
    )
    view = Batch(task, radio=Radio(loss=loss), messages=actor).reset()
    observation = torch.tensor(view.observation)
    central = actor.to_task(
        actor.team(actor.scaled(observation), torch.tensor(view.weights))["values"], observation
    )
    runner, rows = TorchRunner(actor), view.observation.reshape(2 * vehicles, -1)
    inbox = runner.exchange(rows, None, view.weights, None)
    apart = runner.everything({"observation": rows, "inbox": inbox})["values"]
    assert apart == pytest.approx(central.detach().flatten(0, 1).numpy(), abs=1e-6)


def test_a_layers_outbox_depends_only_on_earlier_inboxes():
    policy = covey.Policy("coverage")
    observation = covey.make_batch("coverage", num_envs=1).reset().observation[0]
    silent = policy.run(observation).outbox
    for layer in range(policy.layers):
        inbox = np.zeros_like(silent)
        inbox[:, layer] = 1
        same = (policy.run(observation, inbox=inbox).outbox == silent).all(axis=(0, 2))
        assert same.tolist() == [later <= layer for later in range(policy.layers)]


def test_a_nan_does_not_pass_for_an_action():
    policy = covey.Policy("coverage")
    observation = covey.make_batch("coverage", num_envs=1).reset().observation[0]
    observation[1, 0] = np.nan
    assert (policy.run(observation).action < 0).tolist() == [False, True, False, False]


def test_the_shipped_policy_meets_its_targets_with_and_without_loss():
    clear, lossy = (covey.evaluate("coverage", loss=loss) for loss in (0, 0.3))
    assert clear.metrics["support"] >= 0.79
    assert clear.metrics["overlap"] <= 0.09
    assert lossy.metrics["support"] >= 0.95 * clear.metrics["support"]
    assert lossy.messages_used_share == pytest.approx(0.7, abs=0.01)


def test_a_time_limit_is_not_a_terminal_state():
    ppo = learner(rules={"max_steps": 1, "watch_radius": 1e-9}, settings={"gamma": 0.9})
    ppo.critic.out.weight.data.zero_()
    ppo.critic.out.bias.data.fill_(10)
    assert ppo.collect(Iteration(0)).returns.numpy() == pytest.approx(9)


def test_vehicles_that_are_out_do_not_count_in_the_losses():
    losses = []
    for junk in (0.0, 1e3):
        ppo = learner(rules={"battery_kwh": 25})
        experience = ppo.collect(Iteration(0))
        out = ~experience.view.active
        assert out.any()
        for column in (experience.advantages, experience.returns, experience.view.observation):
            column[out] = junk
        losses.append([loss.item() for loss in ppo.losses(experience).values()])
    assert losses[0] == pytest.approx(losses[1])


def test_the_papers_epsilon_falls_by_the_episode():
    paper = learner(algo="actor-critic", preset="paper")
    assert (paper.actor.layers, paper.epsilon) == (6, 0.3)
    paper.batch.started += 1000
    assert paper.epsilon == pytest.approx(0.2)
    paper.batch.started += 10_000
    assert paper.epsilon == 0.01


@pytest.mark.parametrize("algo", ["ppo", "mappo", "actor-critic"])
def test_a_short_run_beats_random_flight(tmp_path, algo):
    config = {"task": "coverage", "algo": algo, "steps": 120_000, "threads": 1, "curve_points": 1}
    loop = Loop(Job(resolve(config, {"settings": {"num_envs": 32, "hidden": 32}}), tmp_path))
    loop.run()
    assert loop.rows[-1]["eval/support"] > 0.45  # random flight has 0.37

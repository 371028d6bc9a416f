import numpy as np
import pytest
import torch

import covey
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from tasks import outside_envs

HERE = "tasks.outside_envs:"


def test_a_gymnasium_episode_is_the_environments_own():
    batch = covey.make_batch(HERE + "cart_pole", num_envs=1)
    env = outside_envs.cart_pole()
    observation, _ = env.reset(seed=int(batch.task.keys[0]) % 2**31)
    assert batch.spec.max_steps == 500
    assert (batch.reset().observation == observation).all()
    terminated = False
    while not terminated:
        observation, reward, terminated, _, _ = env.step(1)
        step = batch.step([[1]])
        assert (step.reward[0], step.terminated[0], step.truncated[0]) == (reward, terminated, False)
        assert ((step.ended or step).view.observation == observation).all()


def test_an_unstated_time_limit_truncates_and_nothing_is_stepped_past_its_end():
    batch = covey.make_batch(HERE + "Doors", num_envs=2)
    assert batch.spec.observation_scale == (1 / 255,) * 4
    *_, last = (batch.step(batch.sample_actions()) for _ in range(3))
    assert last.truncated.all()
    assert last.ended.view.active.all()  # so that learners bootstrap
    result = covey.evaluate(HERE + "cart_pole", baseline="random", episodes=40, trace=True)
    assert (result.scores["return"] == result.trace["length"]).all()
    assert covey.evaluate(HERE + "Doors", baseline="random", episodes=2, rules={"max_steps": 2}).metrics == {
        "return": 2
    }


def test_unlike_agents_are_padded_and_may_leave_and_join():
    batch = covey.make_batch(HERE + "Shifts", num_envs=1)
    batch.with_state = batch.with_own_rewards = True
    view = batch.reset()
    assert view.observation[0].tolist() == [[1, 0, 0, 1, 0], [1, 1, 1, 0, 1], [0, 0, 0, 1, 0]]
    assert view.mask[0].tolist() == [[0, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]]
    steps = [batch.step(batch.sample_actions()) for _ in range(4)]
    assert [(step.ended or step).view.active[0].tolist() for step in steps] == [[1, 1, 1]] + [[0, 1, 1]] * 3
    assert [step.own_rewards[0].tolist() for step in steps] == [[5, 6, 0], [5, 6, 4], [0, 6, 4], [0, 6, 4]]
    assert steps[-1].truncated[0]
    assert steps[-1].ended.scores["return"] == pytest.approx(46 / 3)
    assert steps[-1].ended.view.state.tolist() == [[4] * 6]


SMALL = {"num_envs": 3, "horizon": 7}


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("cart_pole", "dqn", {"warm_up": 10}),
        ("Doors", "dqn", {"warm_up": 10}),
        ("pendulum", "ppo", {"epochs": 1}),
        ("Shifts", "mappo", {"epochs": 1}),
        ("Shifts", "qmix", {"batch_size": 2}),
    ],
)
def test_training_resumes_exactly_in_the_middle_of_an_episode(tmp_path, env, algo, settings):
    config = resolve({"task": HERE + env, "algo": algo, "threads": 1, "settings": SMALL | settings})
    unbroken, resumed = build_algorithm(config), build_algorithm(config)
    for _ in range(2):
        unbroken.iterate(0.1)
    checkpoint.save(tmp_path, checkpoint.capture(unbroken))
    checkpoint.restore(resumed, checkpoint.load(tmp_path))
    for learner in (unbroken, resumed):
        torch.manual_seed(1)
        logs = [learner.iterate(0.2) and learner.logs for _ in range(2)]
        assert len(logs[-1]) > 1
        assert np.isfinite(list(logs[-1].values())).all()
    torch.testing.assert_close(resumed.actor.state_dict(), unbroken.actor.state_dict(), rtol=0, atol=0)


def test_an_environment_that_ignores_its_seed_resumes_with_a_warning():
    batch = covey.make_batch(HERE + "Unrepeatable", num_envs=2)
    with pytest.warns(UserWarning, match="does not repeat"):
        checkpoint.restore(covey.make_batch(HERE + "Unrepeatable", num_envs=2), checkpoint.capture(batch))


def test_a_reward_that_is_not_a_number_stops_the_run():
    with pytest.raises(covey.CoveyError, match="not finite"):
        covey.evaluate(HERE + "Broken", baseline="random", episodes=1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (HERE + "lake", "Discrete, not Box"),
        (HERE + "many_choices", "MultiDiscrete"),
        (HERE + "unbounded", "finite bounds"),
        (HERE + "needs_arguments", "size"),
        (HERE + "always_the_same", "same object"),
        (HERE + "ONE", "name a function"),
        ("builtins:dict", "not a Gymnasium Env"),
    ],
)
def test_what_cannot_be_a_task_is_refused_in_one_line(covey_cli, tmp_path, name, cause):
    status, _, error = covey_cli("train", name, "--out", tmp_path / "run")
    assert (status, error.count("\n"), (tmp_path / "run").exists()) == (2, 1, False)
    assert cause in error


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_the_simple_spread_example_trains(root, monkeypatch, tmp_path, algo):
    pytest.importorskip("mpe2")
    monkeypatch.syspath_prepend(root)
    settings = covey.config.read_toml(root / f"examples/simple_spread.{algo}.toml")
    learner = build_algorithm(resolve(settings, {"task": "examples.simple_spread:make", "threads": 1}))
    assert (learner.spec.vehicles, learner.spec.features, learner.spec.max_steps) == (3, 18, 25)
    episodes = []
    while not episodes:
        episodes = learner.iterate(0.0).episodes
    assert -40 < episodes[0]["return"].mean() < -15
    with pytest.raises(covey.InputError, match="parallel_env"):
        covey.make_batch("mpe2.simple_spread_v4:env")

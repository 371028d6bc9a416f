"""The update rule, its buffer, and the runs that use them."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import covey
from covey.algorithms.base import Context
from covey.algorithms.offline import Offline, OfflineSettings
from covey.datasets.episodes import Episode
from covey.policy.spec import Spec
from covey.replay.sequences import Sequences
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.loop import Job, Loop
from covey.tasks.base import Task

CPU = torch.device("cpu")
SPEC = Spec(vehicles=1, max_steps=9, observation_names=("x",), action_names=("a",), action_limits=((-1, 1),))
TINY = {"hidden": [8], "batch": 2, "sequence": 4}
OFFLINE = ("td3-lstm", "td3", "td3-bc", "bc")


@pytest.fixture(autouse=True)
def _seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def td3(**settings):
    return Offline(OfflineSettings(**settings), Context(SPEC, CPU, 1, None, None))


def filled(episodes, capacity=None):
    data = Sequences(CPU, capacity)
    data.add(episodes)
    return data


def numbered(index, steps, terminated=False):
    count = 100.0 * index + np.arange(steps + 1)
    return Episode(count[:, None], count[:-1, None], count[:-1], terminated)


def loop_of(folder, **config):
    whole = resolve({"task": "relay", "curve_points": 1, "curve_episodes": 1, "settings": TINY}, config)
    folder.mkdir(exist_ok=True)
    return Loop(Job(whole, folder, dataset=whole.dataset))


@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1, max_size=4), st.integers(1, 9))
def test_runs_stay_inside_one_episode_and_reach_every_step(shapes, steps):
    runs = filled([numbered(index, *shape) for index, shape in enumerate(shapes)]).sample(2, steps, 400)
    real, now, following = runs.real.bool(), runs.observations[:, :-1, :, 0], runs.observations[:, 1:, :, 0]
    assert real[:, 0].all()
    assert (following == now + 1)[real].all()
    assert ((runs.rewards == now) & (runs.actions[..., 0] == now))[real].all()
    assert len(now[real].unique()) == sum(length for length, _ in shapes)
    terminal = {100 * index + length - 1 for index, (length, ended) in enumerate(shapes) if ended}
    assert set(now[real & (runs.continues == 0)].tolist()) == terminal


def test_the_oldest_episodes_leave_a_full_buffer():
    data = filled([numbered(0, 4), numbered(1, 3)], capacity=8)
    data.add([numbered(2, 5)])
    assert set(data.sample(1, 1, 300).rewards.flatten().tolist()) == {100, 101, 102, *range(200, 205)}


@pytest.mark.parametrize(("terminated", "worth"), [(True, 1), (False, 2)])
def test_a_time_limit_is_not_a_terminal_state_and_padding_counts_for_nothing(terminated, worth):
    rng = np.random.default_rng(0)
    short = [Episode(np.zeros((2, 1)), rng.uniform(-1, 1, (1, 1)), np.ones(1), terminated) for _ in range(30)]
    long = Episode(np.ones((4, 1)), np.zeros((3, 1)), np.zeros(3), False)
    rule = td3(memory=0, hidden=(8,), sequence=3, gamma=0.5, trace_decay=0.8, tau=1, lr=0.03)
    data = filled([*short, long])
    for progress in (0, 0.5, 0.9):
        rule.learn(data, 50, progress)
    values = rule.critics(torch.zeros(1, 1, 1), torch.zeros(1, 1, 1))
    assert values.flatten().tolist() == pytest.approx([worth] * 2, abs=0.15)


def test_memory_recalls_a_cue_from_random_data():
    rng, episodes = np.random.default_rng(0), []
    for cue in rng.choice([-1.0, 1.0], 200):
        actions = rng.uniform(-1, 1, (3, 1))
        episodes.append(Episode(np.array([[cue], [0], [0], [0]]), actions, cue * actions[:, 0], True))
    rule = td3(memory=4, encoder=4, hidden=(16,), gamma=0.5, lr=0.01)
    rule.learn(filled(episodes), 150, 0)
    state = torch.zeros(2, rule.actor.state_size)
    for observation in ([[-1.0], [1.0]], [[0.0], [0.0]], [[0.0], [0.0]]):
        outputs = rule.actor(torch.tensor(observation), state)
        state = outputs["next_state"]
    assert outputs["action"].flatten().tolist() == pytest.approx([-1, 1], abs=0.3)


@pytest.mark.parametrize("shape", [{}, {"encoder": 0, "skip": False}, {"memory": 0}])
def test_step_by_step_the_actor_acts_as_it_does_on_a_whole_run(shape):
    actor, observations = td3(**shape).actor, torch.randn(6, 3, 1) * 5 + 2
    actor.standardise(observations.mean(), observations.std())
    state = torch.zeros(3, actor.state_size)
    for observation, drive in zip(observations, actor.sequence(actor.scaled(observations)), strict=True):
        outputs = actor(observation, state)
        state = outputs.get("next_state")
        torch.testing.assert_close(outputs["action"], drive.tanh())


@pytest.mark.parametrize("preset", ["tuned", "paper"])
@pytest.mark.parametrize("algo", OFFLINE)
def test_every_offline_preset_learns_without_an_environment_step(
    algo, preset, small_dataset, tmp_path, monkeypatch
):
    learner = loop_of(tmp_path, algo=algo, preset=preset, steps=4, dataset=str(small_dataset)).algorithm
    monkeypatch.delattr(Task, "step")
    before = [weights.clone() for weights in learner.actor.parameters()]
    assert learner.iterate(0).steps == 4
    assert not any(map(torch.equal, before, learner.actor.parameters()))
    assert (learner.actor.state_size == 0) == (algo == "td3")


def interrupted(loop):
    """Stop as a killed run does: its checkpoint is from after the first iteration."""
    loop.steps += loop.algorithm.iterate(0).steps
    loop.save()


@pytest.mark.parametrize("algo", ["td3-lstm", "td3-online"])
def test_a_resumed_run_equals_an_unbroken_one(algo, small_dataset, tmp_path):
    online = {"steps": 240, "settings": {"num_envs": 2, "updates": 3, "capacity": 200}}
    config = {"algo": algo} | (
        online if algo == "td3-online" else {"steps": 55, "dataset": str(small_dataset)}
    )
    interrupted(loop_of(tmp_path / "broken", **config))
    weights = []
    for name in ("broken", "whole"):
        loop_of(tmp_path / name, **config).run()
        weights.append(checkpoint.load(tmp_path / name)["loop"]["algorithm"]["actor"])
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_does_not_resume_on_other_data(small_dataset, tmp_path):
    config = {"steps": 55, "dataset": str(shutil.copytree(small_dataset, tmp_path / "data"))}
    interrupted(loop_of(tmp_path / "run", **config))
    covey.make_dataset("relay", tmp_path / "data", episodes=2, expert_share=0, overwrite=True)
    with pytest.raises(covey.InputError, match="data set has changed"):
        loop_of(tmp_path / "run", **config).run()


def test_a_run_makes_its_own_data_set_and_exports_without_it(tmp_path):
    run = tmp_path / "run"
    covey.train(
        "relay",
        run,
        steps=2,
        score_episodes=2,
        settings=TINY | {"data": {"episodes": 4, "expert_share": 0}},
        quiet=True,
    )
    shutil.rmtree(run / "dataset")
    policy = covey.export(run, tmp_path / "policy.onnx")
    assert policy.state_size == 64
    assert not (run / "dataset").exists()


@pytest.mark.slow
def test_the_default_command_trains_an_expert_then_a_good_policy(tmp_path):
    assert covey.train("relay", tmp_path, seed=1, quiet=True).info.score["hit_ratio"] >= 0.72
    assert covey.Policy(tmp_path / "dataset/expert").info.algorithm == "td3-online"

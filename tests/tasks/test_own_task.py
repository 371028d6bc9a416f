"""The tutorial's commands, run from a folder that holds only the user's one file."""

import json
import shutil
import sys

import numpy as np
import pytest

import covey
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm

TASK = "search_and_rescue:SearchAndRescue"
TEAM = ("ppo", "mappo", "actor-critic", "iql", "vdn", "qmix", "qplex", "qplex-per")
every_algorithm = pytest.mark.parametrize(("algo", "vehicles"), [*((algo, 3) for algo in TEAM), ("dqn", 1)])


@pytest.fixture(autouse=True)
def users_folder(root, tmp_path, monkeypatch):
    shutil.copy(root / "examples/search_and_rescue.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_the_tutorial_is_under_a_hundred_lines(root):
    assert len((root / "examples/search_and_rescue.py").read_text().splitlines()) < 100


def test_the_tutorial_trains_exports_and_flies(covey_cli, tmp_path):
    quick = ("--set", "threads=1", "--set", "curve_points=1", "--set", "score_episodes=100")
    assert (
        covey_cli("train", TASK, "--out", "run", "--steps", 16_000, "--set", "settings.num_envs=16", *quick)[
            0
        ]
        == 0
    )
    random = covey.evaluate(TASK, baseline="random", episodes=100).metrics
    assert covey.Policy("run").info.score["found"] > random["found"] + 0.25
    assert covey_cli("rehearse", "run", "--out", "flight")[0] == 2  # the user must name their code
    assert covey_cli("rehearse", "run", "--task", TASK, "--out", "flight")[0] == 0
    summary = json.loads((tmp_path / "flight/summary.json").read_text())
    assert summary["completed"]
    assert summary["min_separation_m"] >= 1.5
    assert summary["metrics"]["searched"] > random["searched"] + 0.2
    assert not covey.explain("run", flight="flight", step=10, vehicle=2).notes


@every_algorithm
def test_every_suitable_algorithm_updates_on_it(tmp_path, algo, vehicles):
    config = resolve({"task": TASK, "algo": algo, "threads": 1, "rules": {"vehicles": vehicles}})
    learner = build_algorithm(config)
    before = [weights.clone() for weights in learner.actor.parameters()]
    for _ in range(50):
        learner.iterate(0.1)
        logs = learner.logs
        if any("loss" in name for name in logs):
            break
    assert np.isfinite(list(logs.values())).all()
    assert any((old != new).any() for old, new in zip(before, learner.actor.parameters(), strict=True))


@pytest.mark.slow
@every_algorithm
def test_every_suitable_algorithm_learns_it_and_flies(covey_cli, algo, vehicles):
    rules = {"vehicles": vehicles}
    policy = covey.train(TASK, "run", algo=algo, steps=60_000, rules=rules, threads=1, curve_points=1)
    random = covey.evaluate(TASK, baseline="random", rules=rules).metrics
    assert policy.info.score["found"] > 1.4 * random["found"]
    assert covey_cli("rehearse", "run", "--task", TASK, "--out", "flight")[0] == 0
    assert covey.explain("run", flight="flight", step=10).gradients.any()


@pytest.mark.parametrize("steps", [200, pytest.param(None, marks=pytest.mark.slow)])
def test_a_stable_baselines3_policy_is_wrapped_and_flies(root, covey_cli, tmp_path, steps):
    pytest.importorskip("stable_baselines3")
    sys.path.append(str(root))
    from examples import stable_baselines3_taxi as example

    policy = example.main("sb3.onnx", steps or example.STEPS)
    assert (policy.info.algorithm, policy.info.rules["passengers"]) == ("wrapped", 1)
    if steps is None:
        assert policy.info.score["success"] >= 0.9
        assert covey_cli("rehearse", "sb3.onnx", "--out", "flight")[0] == 0
        assert json.loads((tmp_path / "flight/summary.json").read_text())["metrics"]["success"] == 1

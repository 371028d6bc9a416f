"""A user's own loss, network and messages train, export and fly, or are refused by cause."""

import json
import shutil

import numpy as np
import pytest
import torch

import covey
import covey_sim
from covey.policy.radio import Radio
from covey.recordings.log import read_flight
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.runs.records import read_curves

EXAMPLES = ("own_loss.py", "own_network.py", "graph_network.py", "small_radio.toml")
FEW = {"curve_points": 1, "curve_episodes": 2, "score_episodes": 2, "quiet": True}
PPO = {"num_envs": 4, "horizon": 8, "hidden": 8}
VALUE = {"num_envs": 4, "hidden": 8, "memory": 4, "segment": 4, "batch_size": 4, "replay_steps": 200}
TD3 = {"batch": 2, "sequence": 4, "data": {"episodes": 4, "expert_share": 0}}
ODD = "algorithms.odd_networks:"


@pytest.fixture(autouse=True)
def users_folder(root, tmp_path, monkeypatch):
    for name in EXAMPLES:
        assert len((root / "examples" / name).read_text().splitlines()) < 60
        shutil.copy(root / "examples" / name, tmp_path)
    monkeypatch.chdir(tmp_path)


def rehearsed(policy, **flags):
    summary = covey_sim.rehearse(policy.path, "flight", rules={"max_steps": 6}, **flags)
    assert summary["completed"]
    return summary


def test_a_loss_term_is_added_by_one_method_and_changes_what_is_learned():
    config = {"algo": "own_loss:SmoothPPO", "steps": 128, **FEW}
    policies = [
        covey.train("coverage", f"run{weight}", settings=PPO | {"smoothness": weight}, **config)
        for weight in (0, 1000)
    ]
    assert policies[0].info.config["settings"]["gamma"] == resolve({"task": "coverage"}).settings["gamma"]
    assert (read_curves(policies[1].path.parent)["learn/gradient_penalty"] > 0).all()
    observation = covey.make_batch("coverage", 1).reset().observation[0]
    assert not np.allclose(*(policy.run(observation).outbox for policy in policies), atol=1e-3)


def test_a_parameter_group_anneals_from_its_own_learning_rate():
    learner = build_algorithm(
        resolve({"task": "coverage", "algo": ODD + "Forgetful", "settings": PPO | {"lr": 0.01}})
    )
    for progress in (0.5, 0.75):
        learner.iterate(progress)
    assert [group["lr"] for group in learner.optimizer.param_groups] == pytest.approx([0.0025, 0.25e-5])


def test_a_runs_files_alone_cannot_make_covey_import_code(covey_cli):
    covey.train("coverage", "run", algo="own_loss:SmoothPPO", steps=32, settings=PPO, **FEW)
    for command, consent in [
        (["export", "run", "--out", "again.onnx"], ["--trust"]),
        (["train", "coverage", "--out", "run", "--resume"], ["--algo", "own_loss:SmoothPPO"]),
    ]:
        status, _, error = covey_cli(*command)
        assert status == 2 and "own_loss:SmoothPPO" in error and "trust" in error
        assert covey_cli(*command, *consent)[0] == 0


@pytest.mark.parametrize(
    ("task", "algo", "network", "settings"),
    [
        ("coverage", "ppo", "own_network:Normed", PPO),
        ("taxi", "dqn", "own_network:Normed", {"num_envs": 4, "warm_up": 16, "batch_size": 8}),
        ("coverage", "qmix", "own_network:Remembering", VALUE),
        ("coverage", "vdn", ODD + "TwoLayers", VALUE),
        ("coverage", "vdn", ODD + "Doubled", VALUE),
        ("relay", "td3-bc", "own_network:Remembering", TD3),
    ],
)
def test_every_learner_trains_all_of_a_users_network_and_it_flies(task, algo, network, settings):
    config = {"task": task, "algo": algo, "steps": 96, "settings": settings | {"network": network}}
    before = build_algorithm(resolve(config)).actor.state_dict()
    policy = covey.train(task, "run", config=config, **FEW)
    after = covey.runs.checkpoint.load(policy.path.parent)["loop"]["algorithm"]["actor"]
    assert not [name for name in before if torch.equal(before[name], after[name])]
    rehearsed(policy)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([f"--set=settings.network={ODD}BatchNormed"], "would not fly as it trains"),
        ([f"--set=settings.network={ODD}DroppingQuietly"], "would not fly as it trains"),
        ([f"--algo={ODD}Telepathic"], "would not fly as it trains"),
        ([f"--set=settings.network={ODD}TooWide"], "of shape [rows, 5]"),
        ([f"--set=settings.network={ODD}Mute"], "must call hear 2 times"),
        ([f"--set=settings.network={ODD}Untraceable"], "cannot be exported"),
        (["--set=settings.network=own_network:Remembering"], "trains no memory"),
        ([f"--set=settings.network={ODD}Talking", "--algo=vdn"], "trains no messages"),
        (["--set=settings.network=own_loss:SmoothPPO"], "not a subclass of torch"),
        ([f"--algo={ODD}Forgetful"], "'decoder': add it to `saved`"),
        (["--algo=own_loss:Missing"], "cannot load the algorithm"),
    ],
)
def test_what_would_not_fly_is_refused_before_it_is_trained(covey_cli, tmp_path, given, cause):
    status, _, error = covey_cli("train", "coverage", "--out", "run", "--steps", 1, *given)
    assert (status, error.count("\n")) == (2, 1) and cause in error and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "config",
    [{"settings": {"network": "graph_network:MaxGraph"}}, "small_radio.toml"],
    ids=["graph", "attention"],
)
def test_messages_by_neighbour_fly_as_the_centralised_pass_within_a_budget(covey_cli, config):
    policy = covey.train("coverage", "run", config=config, steps=96, settings=PPO, **FEW)
    radio = Radio(loss=0.2, bytes_per_s=24)
    summary, episode = rehearsed(policy, radio=radio, vehicles=5), read_flight("flight").episode(0)
    assert policy.by_neighbour and summary["messages_used_share"] == pytest.approx(0.8 * 0.5, abs=0.12)
    for step, (observation, active) in enumerate(zip(episode.observations[:6], episode.active, strict=False)):
        weights = radio.mean_weights(
            np.array([episode.key]), np.array([step]), active[None], policy.layers, None, 48
        )
        inbox = policy.exchange(observation, None, weights, None)
        assert (weights[0].any(0) == episode.heard[step]).all()
        assert policy.run(observation, None, inbox).action.tolist() == episode.actions[step].tolist()
    status, output, _ = covey_cli("explain", "run", "--json")
    assert status == 0 and json.loads(output)["hidden_inputs"]["messages, layer 0"] > 0

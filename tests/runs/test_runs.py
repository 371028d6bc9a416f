import csv
import json
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import covey
from covey.config import parse_assignments
from covey.errors import CoveyError
from covey.exporting.policy_file import write_policy
from covey.networks.commnet import CommNet, CommNetShape
from covey.networks.trainable import TrainableActor
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.loop import Job, Loop

CONFIG = {
    "task": "coverage",
    "steps": 24_000,
    "threads": 1,
    "curve_episodes": 2,
    "score_episodes": 2,
    "settings": {"num_envs": 8, "horizon": 15, "hidden": 8, "epochs": 1, "minibatches": 1},
    "radio": {"loss": 0.3},
    "disturbances": {"position_noise_m": 0.5, "action_lag": 0.2, "drift_m_s": 0.1},
}
# The command itself, but saving after every iteration, so that a signal is likely to land inside a save.
EAGER = """
from covey.commands.main import main
from covey.runs.loop import Loop
Loop._next_save_s = lambda *_: 0
main()
"""


def weights(path):
    return {tensor.name: tensor.raw_data for tensor in onnx.load(path).graph.initializer}


def steps_logged(folder):
    with (folder / "curves.csv").open() as file:
        return [(row["step"], row.get("train/support")) for row in csv.DictReader(file)]


@pytest.mark.parametrize("workers", [1, 2] if sys.platform == "linux" else [1])
def test_a_run_resumed_after_ctrl_c_and_kill_gives_the_same_policy(tmp_path, workers):
    (tmp_path / "run.toml").write_text(resolve(CONFIG, {"workers": workers}).to_toml())
    broken = tmp_path / "broken"
    arguments = ["train", "coverage", "--out", broken, "--config", tmp_path / "run.toml", "--resume"]
    for stop, rows, status in [(signal.SIGINT, 5, 130), (signal.SIGKILL, 30, -9)]:
        with subprocess.Popen(
            [sys.executable, "-c", EAGER, *arguments], stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None and not (
                (broken / "curves.csv").exists() and len(steps_logged(broken)) > rows
            ):
                time.sleep(0.005)
            process.send_signal(stop)
        assert process.returncode == status
        assert 0 < checkpoint.load(broken)["loop"]["steps"] < CONFIG["steps"]
    resumed = covey.train("coverage", broken, resume=True, quiet=True)
    unbroken = covey.train("coverage", tmp_path / "whole", config=CONFIG, workers=workers, quiet=True)
    assert weights(resumed.path) == weights(unbroken.path)
    assert steps_logged(broken) == steps_logged(tmp_path / "whole")


def test_a_run_leaves_curves_and_one_self_describing_file(small_run):
    board = EventAccumulator(str(small_run)).Reload()
    assert board.Scalars("eval/support")[-1].step == int(steps_logged(small_run)[-1][0]) == 400
    policy = covey.Policy(small_run)
    assert policy.info.score == covey.evaluate(policy, episodes=4).metrics
    assert not list(small_run.glob("*.data"))
    assert b".py" not in policy.path.read_bytes()


def test_the_recorded_command_gives_the_same_config():
    extras = {
        "stages": [{"steps": 5, "rules": {"vehicles": 2}}],
        "radio": {"partitions": [{"vehicles": [0]}]},
    }
    config = resolve(CONFIG, extras)
    words = shlex.split(config.command())
    assignments = [value for flag, value in zip(words, words[1:]) if flag == "--set"]  # noqa: B905, RUF007
    assert resolve({"task": "coverage"}, parse_assignments(assignments)) == config


def test_a_command_is_recorded_where_the_default_rules_would_not_suit_the_algorithm():
    config = resolve({"task": "coverage", "algo": "dqn", "rules": {"vehicles": 1}, "workers": 1})
    assert config.command().endswith("--algo dqn --seed 0 --set workers=1 --set rules.vehicles=1")


def test_export_writes_the_runs_policy_again(covey_cli, small_run, tmp_path):
    assert covey_cli("export", small_run, "--out", tmp_path / "again.onnx")[0] == 0
    assert weights(tmp_path / "again.onnx") == weights(small_run / "policy.onnx")


def test_export_fails_when_the_graph_is_not_the_network(small_run, tmp_path):
    class TwoFaced(CommNet):
        def forward(self, observation, hear):
            return super().forward(observation * (2 if torch.onnx.is_in_onnx_export() else 1), hear)

    info = covey.Policy(small_run).info
    actor = TrainableActor(info.spec, TwoFaced(info.spec, CommNetShape(layers=1, hidden=8)))
    with pytest.raises(CoveyError, match="differs from torch"):
        write_policy(actor, info, tmp_path / "policy.onnx", 1)
    assert not list(tmp_path.iterdir())


def test_init_from_starts_with_the_other_runs_weights(small_run, tmp_path):
    config = resolve(CONFIG, {"seed": 3, "rules": {"vehicles": 7}})
    started = Loop(Job(config, tmp_path, small_run)).algorithm.actor.state_dict()
    torch.testing.assert_close(started, checkpoint.load(small_run)["loop"]["algorithm"]["actor"])


def test_eval_prints_one_json_object_and_writes_a_trace(covey_cli, tmp_path):
    status, output, _ = covey_cli(
        "eval", "coverage", "--episodes", 3, "--vehicles", 6, "--json", "--trace", tmp_path / "t.npz"
    )
    assert status == 0
    assert {"support", "overlap", "energy_kwh"} <= json.loads(output)["metrics"].keys()
    with np.load(tmp_path / "t.npz") as trace:
        assert trace["positions"].shape == (3, 41, 6, 2)
        assert trace["targets"].shape == (3, 25, 2)


@pytest.mark.parametrize("at_step", [120, 360])
def test_ctrl_c_stops_and_saves_a_run_after_the_iteration_that_it_came_in(tmp_path, monkeypatch, at_step):
    monkeypatch.setattr("covey.runs.interrupts.GRACE_S", 60)

    def press(steps, _):
        if steps == at_step - 8:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match=f"from step {at_step}"):
        Loop(Job(resolve(CONFIG, {"steps": 360}), tmp_path), watcher=press).run()
    assert checkpoint.load(tmp_path)["loop"]["steps"] == at_step


def test_ctrl_c_does_not_wait_for_an_iteration_that_never_ends(tmp_path):
    def press_and_hang(*_):
        signal.raise_signal(signal.SIGINT)
        while True:
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt, match="from step 0"):
        Loop(Job(resolve(CONFIG), tmp_path), watcher=press_and_hang).run()
    assert not (tmp_path / checkpoint.FILE).exists()

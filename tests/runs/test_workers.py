import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import torch

import covey
from covey.errors import CoveyError, InputError
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.loop import Job, Loop
from covey.runs.workers import start_workers

SMALL = {"num_envs": 6, "horizon": 4}
RUNS = {
    "mappo": ("coverage", SMALL | {"hidden": 8, "minibatches": 2}),
    "qplex-per": ("skirmish-5v6", SMALL | {"hidden": 8, "batch_size": 6, "segment": 4, "replay_steps": 600}),
    "attention-dqn": ("taxi", SMALL | {"warm_up": 60, "batch_size": 12, "steps_per_update": 6}),
    "td3-online": ("relay", {"num_envs": 3, "hidden": [8], "batch": 6, "sequence": 4, "updates": 4}),
}
RELEASED = Path(__file__).with_name("released")


def config_of(algo, **more):
    task, settings = RUNS[algo]
    whole = {
        "task": task,
        "algo": algo,
        "steps": 720,
        "curve_points": 1,
        "curve_episodes": 2,
        "score_episodes": 2,
    }
    return resolve(whole, {"settings": settings}, more)


def states_of(folder):
    whole = checkpoint.load(folder)
    return [state["loop"]["algorithm"] for state in (whole, *whole["other_workers"])]


def assert_equal_weights(states):
    for state in states[1:]:
        torch.testing.assert_close(state["actor"], states[0]["actor"], atol=0, rtol=0)


def test_three_workers_share_every_learner_keep_equal_weights_and_resume_exactly(tmp_path, monkeypatch):
    kept, save = [], checkpoint.save
    monkeypatch.setattr(Loop, "_next_save_s", lambda *_: 0)

    def keep_one_from_half_way(folder, state):
        save(folder, state)
        if state["loop"]["steps"] >= 300 and folder not in kept:
            kept.append(folder)
            save(folder.with_suffix(".broken"), state)

    monkeypatch.setattr(checkpoint, "save", keep_one_from_half_way)
    with start_workers(3) as workers:
        for algo in RUNS:
            whole, broken = tmp_path / algo, tmp_path / f"{algo}.broken"
            loop = Loop(workers.broadcast(Job(config_of(algo), whole)), workers)
            first = {name: weight.clone() for name, weight in loop.algorithm.actor.state_dict().items()}
            loop.run()
            states = states_of(whole)
            assert loop.steps == 720 == loop.rows[-1]["step"] and len(states) == 3
            assert any(not torch.equal(weight, states[0]["actor"][name]) for name, weight in first.items())
            assert_equal_weights(states)
            keys = [key for state in states for key in state.get("explorer", state)["batch"]["task"]["keys"]]
            assert len(set(keys)) == len(keys) >= 3

            assert checkpoint.load(broken)["loop"]["steps"] < 720
            kept.append(broken)
            Loop(workers.broadcast(Job(config_of(algo), broken)), workers).run()
            assert_equal_weights([states[0], *states_of(broken)])
    with pytest.raises(InputError, match="began with workers = 3"):
        Loop(Job(config_of(algo), broken))


def test_workers_that_share_a_data_set_count_each_update_once(tmp_path):
    settings = {"hidden": [8], "batch": 4, "data": {"episodes": 4, "expert_share": 0}}
    covey.train("relay", tmp_path, workers=2, steps=60, settings=settings, score_episodes=2, quiet=True)
    states = states_of(tmp_path)
    assert [state["updates"] for state in states] == [60, 60]
    assert_equal_weights(states)


def test_torchrun_shares_one_run_among_its_processes(tmp_path):
    (tmp_path / "run.toml").write_text(config_of("mappo").to_toml())
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
    ]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    train = ["-m", "covey", "train", "coverage", "--config", "run.toml", "--out", "run"]
    subprocess.run(torchrun + train, cwd=tmp_path, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
    assert covey.Policy(tmp_path / "run").info.config["workers"] == len(states_of(tmp_path / "run")) == 2
    assert_equal_weights(states_of(tmp_path / "run"))


def test_a_workers_error_reaches_the_user(tmp_path):
    with pytest.raises(CoveyError, match="unknown task 'nothing'"), start_workers(2) as workers:
        workers.broadcast(Job(config_of("mappo").model_copy(update={"task": "nothing"}), tmp_path))
        workers.sum(1)


def test_a_second_ctrl_c_frees_a_leader_that_waits_for_a_hung_worker():
    before, pressed = set(psutil.Process().children()), []
    previous = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        with pytest.raises(CoveyError, match="has died"), start_workers(2) as workers:
            (started,) = set(psutil.Process().children()) - before
            started.suspend()
            for delay_s in (0.2, 0.4):
                threading.Timer(delay_s, os.kill, (os.getpid(), signal.SIGINT)).start()
            workers.sum(1)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert pressed and not started.is_running()


def test_workers_listen_on_loopback_alone_and_a_dead_one_stops_the_run(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(CoveyError, match="has died"), start_workers(2) as workers:
        (started,) = set(psutil.Process().children()) - before
        assert {each.laddr.ip for each in started.net_connections()} == {"127.0.0.1"}
        started.kill()
        Loop(workers.broadcast(Job(config_of("mappo"), tmp_path)), workers).run()
    assert not started.is_running()


@pytest.mark.parametrize(
    ("cores", "given", "workers"),
    [
        (2, {}, 2),
        (64, {}, 2),
        (1, {}, 1),
        (1, {"workers": 5}, 5),
        (2, {"steps": 1000}, 1),
        (2, {"threads": 2}, 1),
        (2, {"device": "cuda"}, 1),
        (2, {"algo": "covey.algorithms.ppo:PPO"}, 1),
        (2, {"task": "skirmish-10v13", "preset": "paper"}, 1),
        (2, {"task": "algorithms.games:Recall"}, 1),
    ],
)
def test_a_second_worker_is_the_default_only_where_it_helps(monkeypatch, cores, given, workers):
    monkeypatch.setattr("covey.runs.config.usable_cores", lambda: cores)
    config = resolve({"task": "coverage"}, given)
    assert config.workers == workers
    assert f"workers={workers}" in config.command()


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASED.iterdir()))
def test_a_run_that_a_release_left_half_done_resumes_whole(tmp_path, name):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    stored, states = checkpoint.load(folder), states_of(folder)
    assert 0 < stored["loop"]["steps"] < 480 and len(states) == 1 + name.endswith("two-workers")
    assert_equal_weights(states)
    if len(states) == 1:
        loaded = checkpoint.capture(Loop(Job(resolve(stored["config"]), folder)).algorithm)
        for part in (part for part in states[0] if part == "actor" or part.endswith("optimizer")):
            both = (state[part].get("state", state[part]) for state in (loaded, states[0]))
            torch.testing.assert_close(*both, atol=0, rtol=0)
    policy = covey.train(stored["config"]["task"], folder, resume=True, quiet=True)
    assert policy.info.config["workers"] == len(states)
    assert_equal_weights(states_of(folder))
    optimizer = next(part for name, part in states_of(folder)[0].items() if name.endswith("optimizer"))
    assert optimizer["param_groups"][0]["initial_lr"] == stored["config"]["settings"]["lr"]
    rows = checkpoint.load(folder)["loop"]["rows"]
    assert (rows[: len(stored["loop"]["rows"])], rows[-1]["step"]) == (stored["loop"]["rows"], 480)

import shutil
import sys
from pathlib import Path

import psutil
import pytest
import torch

import covey
from covey.errors import CoveyError, InputError
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.loop import Loop
from covey.runs.workers import crew_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a second worker needs Linux")
SMALL = {"num_envs": 6, "horizon": 4}
RUNS = {
    "mappo": ("coverage", {"hidden": 8, "minibatches": 2}),
    "qplex-per": ("skirmish-5v6", {"hidden": 8, "batch_size": 6, "segment": 4, "replay_steps": 600}),
    "attention-dqn": ("taxi", {"warm_up": 60, "batch_size": 12, "steps_per_update": 6}),
}
RELEASED = Path(__file__).with_name("released")


def config_of(algo, **more):
    task, settings = RUNS[algo]
    whole = {"task": task, "algo": algo, "steps": 480, "curve_points": 1, "curve_episodes": 2}
    return resolve(whole, {"settings": SMALL | settings}, more)


def states_of(folder):
    whole = checkpoint.load(folder)
    return [state["loop"]["algorithm"] for state in (whole, *whole["other_workers"])]


@pytest.fixture(scope="module")
def pair():
    with crew_of(2) as crew:
        yield crew


@pytest.mark.parametrize(("algo", "batch_size"), [*((algo, None) for algo in RUNS), ("qplex-per", 300)])
def test_workers_share_the_steps_keep_equal_weights_and_resume_exactly(pair, tmp_path, algo, batch_size):
    config = config_of(algo, settings={"batch_size": batch_size})
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    loop = Loop(config, whole, None, crew=pair)
    first = {name: weight.clone() for name, weight in loop.algorithm.actor.state_dict().items()}
    loop.run(lambda *_: None)
    assert loop.steps == 480 == loop.rows[-1]["step"]
    states = states_of(whole)
    assert any(not torch.equal(weight, states[0]["actor"][name]) for name, weight in first.items())
    keys = [key for state in states for key in state.get("explorer", state)["batch"]["task"]["keys"]]
    assert len(set(keys)) == len(keys) >= 6

    loop.algorithm.descent.wait_turn()  # taking turns, the leader ends one step behind
    torch.testing.assert_close(loop.algorithm.actor.state_dict(), states[1]["actor"], atol=0, rtol=0)

    loop = Loop(config, broken, None, crew=pair)
    for _ in range(5):
        loop.iterate()
    loop._save()
    pair.tell(None)
    Loop(config, broken, None, crew=pair).run(lambda *_: None)
    for state, resumed in zip(states, states_of(broken), strict=True):
        torch.testing.assert_close(resumed["actor"], state["actor"], atol=0, rtol=0)
    with pytest.raises(InputError, match="began with workers = 2"):
        Loop(config, broken, None)


def test_a_workers_error_reaches_the_user(tmp_path):
    with crew_of(2) as crew, pytest.raises(InputError, match="no checkpoint"):
        crew.tell((config_of("mappo"), tmp_path, tmp_path / "missing"))
        crew.exchange(None)


def test_a_dead_worker_stops_the_run_and_none_is_left_behind(tmp_path):
    before = set(psutil.Process().children())
    with crew_of(2) as crew:
        started = set(psutil.Process().children()) - before
        next(iter(started)).kill()
        with pytest.raises(CoveyError, match="has died"):
            Loop(config_of("mappo"), tmp_path, None, crew=crew).run(lambda *_: None)
    assert len(started) == 1
    assert not any(process.is_running() for process in started)


@pytest.mark.parametrize(
    ("cores", "given", "workers"),
    [
        (2, {}, 2),
        (64, {}, 2),
        (1, {}, 1),
        (1, {"workers": 2}, 2),
        (2, {"steps": 1000}, 1),
        (2, {"algo": "qmix", "settings": {"num_envs": 1}}, 1),
        (2, {"threads": 2}, 1),
        (2, {"device": "cuda"}, 1),
        (2, {"task": "taxi", "preset": "paper"}, 1),
        (2, {"task": "value.games:Recall"}, 1),
    ],
)
def test_a_second_worker_is_the_default_only_where_it_helps(monkeypatch, cores, given, workers):
    monkeypatch.setattr("covey.runs.config.usable_cores", lambda: cores)
    config = resolve({"task": "coverage"}, given)
    assert config.workers == workers
    assert f"workers={workers}" in config.command()


def test_an_algorithm_that_cannot_be_shared_says_so():
    with pytest.raises(InputError, match="one process"):
        resolve({"task": "relay", "workers": 2})


@pytest.mark.parametrize("algo", RUNS)
def test_a_run_that_release_0_1_0_left_half_done_resumes_whole(monkeypatch, tmp_path, algo):
    monkeypatch.setattr("covey.runs.config._default_workers", lambda _: 2)
    folder = shutil.copytree(RELEASED / algo, tmp_path / algo)
    stored = checkpoint.load(folder)
    assert 0 < stored["loop"]["steps"] < 480
    assert covey.export(folder, tmp_path / "half.onnx").info.config["workers"] == 1
    loop = Loop(resolve(stored["config"]), folder, None)
    for name in ("actor", "optimiser"):
        kept = checkpoint.capture(loop)["algorithm"][name], stored["loop"]["algorithm"][name]
        torch.testing.assert_close(*(part.get("state", part) for part in kept), atol=0, rtol=0)
    policy = covey.train(RUNS[algo][0], folder, resume=True, quiet=True)
    assert policy.info.config["workers"] == 1
    rows = checkpoint.load(folder)["loop"]["rows"]
    assert (rows[: len(loop.rows)], rows[-1]["step"]) == (stored["loop"]["rows"], 480)

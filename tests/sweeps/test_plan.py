import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.runs.config import resolve
from covey.sweeps.plan import Plan, parse_grid


def test_a_grid_takes_numbers_words_and_lists():
    grid = parse_grid(["settings.lr=0.1, 1e-3", "algo=ppo, qplex-per", "settings.hidden=[8,8],[16]"])
    assert grid == {
        "settings.lr": [0.1, 0.001],
        "algo": ["ppo", "qplex-per"],
        "settings.hidden": [[8, 8], [16]],
    }


def test_every_combination_runs_with_every_seed_and_the_grid_wins():
    config = {"task": "coverage", "seed": 10, "settings": {"lr": 5, "gamma": 0.5}}
    trials = Plan(seeds=2, config=config, grid={"algo": ["a", "b"], "settings.lr": [1, 2]}).trials(
        Path("out")
    )
    chosen = [
        (trial.config["seed"], trial.config["algo"], trial.config["settings"]["lr"]) for trial in trials
    ]
    assert chosen == [(seed, algo, lr) for seed in (10, 11) for algo in "ab" for lr in (1, 2)]
    assert {trial.config["settings"]["gamma"] for trial in trials} == {0.5}
    assert trials[1].folder == Path("out/runs/2-algo=a-lr=2/seed-10")


@given(st.lists(st.text() | st.just("../up"), min_size=1, max_size=5, unique=True))
def test_any_values_get_folders_of_their_own_inside_the_sweep(values):
    trials = Plan(seeds=1, config={}, grid={"dataset": values}).trials(Path("out"))
    assert len({str(trial.folder).lower() for trial in trials}) == len(values)
    assert {trial.folder.parents[1] for trial in trials} == {Path("out/runs")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--grid", "settings.lrr=1,2"], "unknown key settings.lrr"),
        (["--grid", "settings.lr=0.1,-1"], "settings.lr"),
        (["--grid", "settings.lr=0.1,0.1"], "same value twice"),
        (["--grid", "seed=1,2"], "--seeds"),
        (["--grid", "algo"], "KEY=VALUE"),
        (["--seeds", "0"], "seeds"),
        (["--seeds", "1000000000"], "limit is 10,000"),
        (["--workers", "0"], "workers"),
        (["--set", "seed=first"], "seed"),
        (["--set", "grid=3"], "grid must be a table"),
        (["--address", "no-port"], "HOST:PORT"),
        (["--site", "missing.plan"], "missing.plan"),
        (["--resume", "--overwrite"], "not both"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(covey_cli, tmp_path, arguments, cause):
    status, _, error = covey_cli("sweep", "coverage", "--out", tmp_path / "out", *arguments)
    assert status == 2 and cause in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.fixture
def begun(tmp_path):
    plan = Plan(seeds=3, config={"task": "coverage", "steps": 4096}, grid={"settings.lr": [0.1, 0.2]})
    (tmp_path / "sweep.toml").write_text(plan.to_toml())
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--resume or --overwrite"),
        (["--resume", "--steps", "8192"], "cannot resume with this steps"),
        (["--resume", "--grid", "settings.lr=0.1"], "grid.settings.lr"),
        (["--resume", "--seeds", "2"], "has 3"),
    ],
)
def test_a_sweep_is_neither_overwritten_nor_changed_unasked(covey_cli, begun, arguments, cause):
    before = (begun / "sweep.toml").read_text()
    status, _, error = covey_cli("sweep", "coverage", "--out", begun, *arguments)
    assert status == 2 and cause in error
    assert (begun / "sweep.toml").read_text() == before


def test_a_cluster_that_does_not_answer_costs_no_earlier_sweep(covey_cli, begun):
    before = (begun / "sweep.toml").read_text()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        status, _, error = covey_cli("sweep", "coverage", "--out", begun, "--overwrite", "--address", address)
    assert status == 2 and "no Ray cluster answers" in error
    assert (begun / "sweep.toml").read_text() == before


@pytest.mark.parametrize(
    ("config", "grid", "workers"),
    [({}, {}, [1]), ({"workers": 2}, {}, [2]), ({}, {"workers": [1, 2]}, [1, 2])],
)
def test_a_run_has_one_worker_unless_told_otherwise(config, grid, workers):
    trials = Plan(seeds=1, config={"task": "coverage"} | config, grid=grid).trials(Path("out"))
    assert [resolve(trial.config).workers for trial in trials] == workers


def test_a_seed_that_is_added_later_keeps_the_settings_of_the_first(tmp_path):
    plan = Plan(seeds=2, config={"task": "coverage"})
    record = tmp_path / "runs/1/seed-0/config.toml"
    record.parent.mkdir(parents=True)
    record.write_text('task = "coverage"\nalgo = "ppo"\nseed = 0\n[settings]\nlr = 0.123\n')
    added = resolve(plan.trials(tmp_path, begun=True)[1].config)
    assert (added.seed, added.workers, added.settings["lr"]) == (1, 1, 0.123)
    assert resolve(plan.trials(tmp_path)[1].config).settings["lr"] != 0.123

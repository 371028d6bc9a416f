"""Real processes, real DDS and real UDP, on the embedded autopilot."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mcap.stream_reader import StreamReader

import covey
import covey_sim
from covey.policy.radio import Radio
from covey.recordings.log import read_flight
from flight import records
from flight.central import central_pass, coverage_policy
from flight.running import PATIENCE_S, Running, command, joined, wait_for

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.timeout(PATIENCE_S)]


def test_a_users_node_sees_and_commands_a_swarm_whose_messages_are_those_of_the_centralised_pass(tmp_path):
    out = tmp_path / "a folder: with 'odd' $signs"
    with Running.fly(out, "--wait", "--speed", 10, "--vehicles", 3) as flight:
        flight.until_event("ready")
        for process in flight.family():
            assert {link.laddr.ip for link in process.net_connections("inet")} == {"127.0.0.1"}
        loaded = " ".join(part.path for part in flight.node("vehicle", "0").memory_maps())
        assert "onnxruntime" in loaded and "libtorch" not in loaded and "llvmlite" not in loaded
        onlooker = [
            sys.executable,
            Path(__file__).with_name("onlooker.py"),
            "3",
            str(coverage_policy().layers),
        ]
        seen = json.loads(subprocess.check_output(onlooker, env=joined(out)))
        assert flight.finish() == 1  # it was told to land before its end
    assert seen["answers"] == [False, True, True, True, True] and seen["sim_time"]
    assert {"/swarm/mission", "/vehicle_2/policy", "/vehicle_2/comm", "/vehicle_2/vehicle"} <= set(
        seen["nodes"]
    )
    assert seen["frames"] == ["map", "vehicle_1/base_link"] and seen["states"]["vehicle_2"] == "flying"
    assert seen["markers"]["vehicles"] == 3 and seen["markers"]["idle"] + seen["markers"]["served"] == 25
    track = records.tracks(out, 1)
    assert track[np.abs(track[:, 0] - seen["odometry"][0]).argmin()] == pytest.approx(
        seen["odometry"], abs=0.3
    )
    flown, episode = records.summary(out), read_flight(out).episode(0)
    assert records.faults(flown) == [("stopped", None)] and flown["landed"] == 3
    central = [central_pass(episode, step, Radio()) for step in range(5)]
    compared = [row for row in seen["hidden"] if row[2] < 5]
    assert len(compared) == 5 * 3 * coverage_policy().layers
    for sender, _, step, layer, _, _, _, _, *vector in compared:
        assert vector == pytest.approx(central[int(step)].outbox[int(sender), int(layer)], abs=1e-5)
    assert [each.action.tolist() for each in central] == episode.actions[:5].tolist()


def test_two_flights_at_once_do_not_hear_each_other_and_killing_one_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "99")
    with Running.fly(tmp_path / "first", "--vehicles", 2, "--speed", 4) as first:
        first.until_steps(1)
        options = {"vehicles": 2, "seed": 1, "loss": 0.3, "rules": {"max_steps": 5}}
        second = covey_sim.fly("coverage", tmp_path / "second", speed=100, **options)
        first.until_steps(1)
        first.launcher.kill()
        wait_for(lambda: not first.family(), "the first flight's processes to end")
    rehearsed = covey_sim.rehearse("coverage", tmp_path / "rehearsed", **options)
    assert second["completed"] and second["messages_used_share"] == rehearsed["messages_used_share"] < 1
    assert second["metrics"]["support"] == pytest.approx(rehearsed["metrics"]["support"], abs=0.05)
    assert records.faults(records.summary(first.out)) == [("stopped", None)]
    assert len(read_flight(first.out).episode(0).actions) >= 2 and len(records.tracks(first.out, 1)) > 100
    with (first.out / "flight.mcap").open("rb") as bag:
        assert sum(1 for _ in StreamReader(bag).records) > 100


@pytest.mark.slow
def test_when_the_mission_node_is_killed_everyone_lands_and_the_report_says_so(tmp_path):
    with Running.fly(tmp_path / "out", "--vehicles", 2, "--speed", 10) as flight:
        flight.until_steps(1)
        flight.node("mission").kill()
        assert flight.finish() == 1
    flown = records.summary(flight.out)
    assert flown["landed"] == 2 and "mission node was lost" in (flight.out / "report.html").read_text()
    for vehicle in range(2):  # it found the loss by itself, and was not told to land
        assert "mission node" in (flight.out / f"logs/vehicle_{vehicle}.log").read_text()


@pytest.mark.slow
def test_ctrl_c_before_the_flight_has_begun_ends_it(tmp_path):
    with Running.fly(tmp_path / "out", "--vehicles", 2) as flight:
        flight.until(lambda: len(flight.family()) == 4, "its processes")
        flight.ctrl_c()
        assert flight.finish() == 1
    assert "Traceback" not in flight.printed


@pytest.mark.slow
def test_a_users_node_stands_in_for_the_mission_node(tmp_path, root):
    with Running.fly(tmp_path / "out", "--own-mission", "--vehicles", 2, "--speed", 3, steps=4) as flight:
        flight.until(lambda: flight.family(), "its processes")
        example = [sys.executable, root / "examples/own_mission.py", flight.out / "swarm.json"]
        landed = json.loads(
            subprocess.check_output(example, env=joined(flight.out), text=True).partition("at")[2]
        )
        assert flight.finish() == 0
    pads = json.loads((flight.out / "swarm.json").read_text())["pads_enu_m"]
    assert np.linalg.norm(np.subtract(landed, pads), axis=1).min() > 5


@pytest.mark.gazebo
def test_a_flight_in_gazebo_physics(tmp_path):
    with Running.fly(tmp_path / "out", "--physics", "gazebo", "--speed", 50, steps=10) as flight:
        assert flight.finish() == 0
    flown = records.summary(flight.out)
    assert (
        flown["physics"] == "gazebo"
        and flown["metrics"]["support"] > 0.9 * flown["reference_metrics"]["support"]
    )


def test_a_command_for_an_earlier_flight_does_not_reach_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "98")
    covey_sim.fly("coverage", tmp_path / "earlier", vehicles=1, speed=100, rules={"max_steps": 1})
    with Running.fly(tmp_path / "live", "--wait", "--speed", 10, "--vehicles", 1, steps=1) as flight:
        flight.until_event("ready")
        assert "that flight has ended" in command("land", tmp_path / "earlier").stderr
        assert command("start", flight.out).returncode == 0 and flight.finish() == 0


def test_attention_over_quantised_messages_flies_as_the_centralised_pass(tmp_path, root):
    few = {"steps": 64, "curve_points": 1, "curve_episodes": 1, "score_episodes": 1, "quiet": True}
    settings = {"num_envs": 4, "horizon": 8, "hidden": 8}
    policy = covey.train(
        "coverage", tmp_path / "run", config=root / "examples/small_radio.toml", settings=settings, **few
    )
    flown = covey_sim.fly(policy.path, tmp_path / "flight", speed=10, vehicles=3, rules={"max_steps": 5})
    episode = read_flight(tmp_path / "flight").episode(0)
    assert flown["completed"] and flown["messages_used_share"] == 1
    central = [central_pass(episode, step, Radio(), policy).action.tolist() for step in range(5)]
    assert central == episode.actions[:5].tolist()

"""What the launcher does as processes end, and when nothing can be written."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from covey_flight.exits import LANDED_AFTER_FAULT, MISSION_EXITED
from covey_flight.keyfile import RETIRED
from covey_flight.plan import FlightPlan
from covey_sim import launcher
from covey_sim.processes import LOOKOUT, MISSION, SIMULATOR, Flight
from covey_sim.swarm import FlyOptions
from flight.field import Field
from flight.running import PATIENCE_S, Running, command

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.timeout(PATIENCE_S)]
REAL = {"connect": ["udpin:127.0.0.1:1", "udpin:127.0.0.1:2"]}
VEHICLES = ("vehicle_0", "vehicle_1")


@pytest.fixture
def prepare(tmp_path):
    flights = []

    def build(summary=None, **options):
        flights.append(Flight("coverage", tmp_path / "out", FlyOptions(vehicles=2, **options)))
        if summary:
            (flights[-1].out / "summary.json").write_text(summary)
        return flights[-1]

    yield build
    for flight in flights:
        flight.domain.close()


def test_without_the_mission_node_the_simulator_runs_until_the_vehicles_are_down(prepare):
    flight = prepare()
    assert flight.ended(MISSION, -9) == {SIMULATOR: signal.SIGINT} | dict.fromkeys(VEHICLES, MISSION_EXITED)
    assert flight.ended("vehicle_0", LANDED_AFTER_FAULT) == {}
    assert flight.ended("vehicle_1", LANDED_AFTER_FAULT) == {SIMULATOR: signal.SIGTERM}
    assert flight.conclude()["landed"] == 2


def test_a_real_vehicle_outlasts_a_mission_that_ended_in_good_order_for_a_batterys_time(prepare, monkeypatch):
    flight = prepare(json.dumps({"completed": False, "landed": 1, "failure": "one is unheard"}), **REAL)

    class Stragglers:
        running, now_s = True, 0.0

        def __init__(self):
            self.sent, self._ends = [], [{"vehicle_0": 0}, {MISSION: 1}]

        def ended(self):
            self.now_s += 100
            return self._ends.pop() if self._ends else {}

        def send(self, _, number):
            self.sent.append(number)

    children = Stragglers()
    monkeypatch.setattr(launcher.time, "monotonic", lambda: children.now_s)
    launcher._supervise(flight, children, [])
    assert set(children.sent) == {MISSION_EXITED}
    assert flight.plan.endurance_s < children.now_s < flight.plan.endurance_s + 400
    assert set(flight.interrupt().values()) == {signal.SIGINT}


def test_the_key_is_private_while_anyone_may_fly_and_gone_afterwards(prepare):
    flight = prepare(**REAL, remote=True)
    path = flight.out / "swarm.json"
    assert flight.ended(MISSION, -9) == {LOOKOUT: MISSION_EXITED}
    assert FlightPlan.read(path).key == flight.plan.key and path.stat().st_mode & 0o777 == 0o600
    flight.ended(LOOKOUT, 1)
    assert not flight.conclude()["completed"]
    assert FlightPlan.read(path).key == RETIRED and flight.plan.key not in path.read_text()


@pytest.mark.parametrize("summary", [None, '{"completed": tr', "[1]", "{}"])
def test_a_flight_without_a_whole_summary_has_failed(prepare, summary):
    flight = prepare(summary)
    for name, _ in flight.processes:
        flight.ended(name, 0)
    flown = flight.conclude()
    assert not flown["completed"] and flown["landed"] == 2 and "no whole summary.json" in flown["failure"]


@pytest.mark.parametrize("sink", ["a full disk", "a closed pipe"])
def test_a_node_outlives_its_console_and_needs_no_log_folder(sink, tmp_path):
    program = """
from rclpy.logging import get_logger
from covey.errors import InputError
from covey_flight.nodes.shell import run

def main(shell):
    for _ in range(100):
        get_logger("node").error("x" * 1000)
    raise InputError("it got this far")

run(main)
"""
    reader, writer = os.pipe()
    os.close(reader)
    env = os.environ | {"ROS_LOG_DIR": "/dev/full/logs"}
    with Path("/dev/full").open("wb") as full, os.fdopen(writer, "wb") as pipe:
        output = full if sink == "a full disk" else pipe
        assert (
            subprocess.run([sys.executable, "-c", program], stdout=output, stderr=output, env=env).returncode
            == 2
        )


@pytest.mark.slow
def test_a_vehicle_that_cannot_save_its_parameters_stays_on_the_ground(tmp_path):
    with Field(["udp"]) as field, Running.fly(tmp_path / "out", *field.flags(), "--arm", "--wait") as flight:
        before = field.parameters()
        flight.until_event("ready")
        flight.node("vehicle", "0").rlimit(psutil.RLIMIT_FSIZE, (1, 1))
        assert command("start", flight.out).returncode == 0
        assert flight.finish() == 1
    assert "parameters cannot be saved" in flight.printed and "too large" in flight.printed
    assert not field.ever_armed and field.parameters() == before


@pytest.mark.slow
def test_vehicles_on_the_ground_do_not_wait_for_a_mission_node_that_has_died(tmp_path):
    with Running.fly(tmp_path / "out", "--vehicles", 2, "--wait", "--speed", 10) as flight:
        flight.until_event("ready")
        flight.node("mission").kill()
        assert flight.finish() == 1
    assert "mission node was lost" in flight.printed

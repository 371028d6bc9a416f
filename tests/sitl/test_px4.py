"""Real PX4 and real `ros2 launch`. These fail, and do not skip, where either is missing."""

import shutil
import socket

import numpy as np
import pytest

import covey_sim
from covey_flight.onboard.link import Link
from covey_sim.children import Children
from covey_sim.px4.sitl import Sitl
from covey_sim.worlds.world import World
from flight import records
from flight.running import PATIENCE_S, Running, wait_for

pytestmark = [pytest.mark.sitl, pytest.mark.usefixtures("ros"), pytest.mark.timeout(2 * PATIENCE_S)]


@pytest.fixture
def launch(root, tmp_path):
    assert shutil.which("ros2"), "ros2 is not on PATH: source ROS 2's setup.bash"

    def start(*arguments):
        out = tmp_path / "out"
        return Running(
            ["ros2", "launch", root / "launch/swarm_sim.launch.py", f"out:={out}", *arguments], out
        )

    return start


def test_the_launch_file_flies_four_px4_vehicles_in_gazebo(launch):
    with launch() as flight:
        assert flight.finish() == 0, flight.printed
    flown = records.summary(flight.out)
    assert (flown["autopilot"], flown["physics"], flown["landed"]) == ("px4", "gazebo", 4)
    assert flown["metrics"]["support"] > 0.9 * flown["reference_metrics"]["support"]
    assert flown["min_separation_m"] > 1.5 and flown["fence_violations"] == 0


def test_px4_vehicles_search_on_with_the_ground_cut_for_a_third_of_the_flight(launch, tmp_path):
    radio = tmp_path / "radio.toml"
    radio.write_text("[ground]\ncuts = [{ from_s = 60, seconds = 80 }]\n")
    rules = "set:=rules.area_ha=25 rules.hidden=20"
    with launch("policy:=search", "vehicles:=4", "endurance:=5", f"radio:={radio}", rules) as flight:
        assert flight.finish() == 0, flight.printed
    flown = records.summary(flight.out)
    assert (flown["autopilot"], flown["landed"], flown["faults"]) == ("px4", 4, [])
    assert flown["metrics"]["mean_found"] >= 0.95 * flown["reference_metrics"]["mean_found"]
    assert all(0.2 <= share < 0.5 for share in flown["batteries"])
    assert sum(status["in_reach"] == "00" for status in records.of_kind(flight.out, "status")) >= 75
    assert any(find["time_s"] > find["found_s"] + 5 for find in records.of_kind(flight.out, "find"))


def test_ctrl_c_on_the_launch_lands_everyone(launch):
    with launch("physics:=embedded", "vehicles:=2") as flight:
        flight.until_steps(1)
        flight.ctrl_c()
        flight.finish()
    flown = records.summary(flight.out)
    assert records.faults(flown) == [("stopped", None)] and flown["landed"] == 2


def test_killing_the_launch_leaves_neither_px4_nor_gazebo(launch):
    with launch("vehicles:=1") as flight:
        flight.until_event("takeoff")
        assert "px4" in [each.name() for each in flight.family()]
        flight.launcher.kill()
        wait_for(lambda: not flight.family(), "every process to end")
    assert len(records.tracks(flight.out, 0))


def test_the_launch_fails_when_px4_dies_and_on_bad_arguments(launch):
    with launch("loss:=2") as refused:
        assert refused.finish() == 1 and "radio.loss" in refused.printed
    with launch("physics:=embedded", "vehicles:=1") as flight:
        flight.until_event("takeoff")
        next(each for each in flight.family() if each.name() == "px4").kill()
        assert flight.finish() == 1
    assert "the simulator stopped" in records.summary(flight.out)["failure"]


def test_px4_takes_a_sites_fence(tmp_path, root):
    flown = covey_sim.fly(
        "coverage",
        tmp_path,
        autopilot="px4",
        vehicles=1,
        site=root / "examples/site/site.toml",
        rules={"max_steps": 1},
    )
    messages = records.tlog(tmp_path / "vehicle_0.tlog")
    assert flown["completed"] and [each.type for each in messages if each.get_type() == "MISSION_ACK"] == [0]


def test_a_px4_that_is_already_running_passes_at_the_default_separation_because_it_is_simulated(tmp_path):
    with Sitl(tmp_path, [[0, 0, 0]], World(), gazebo=False) as sitl, Children() as children:
        for spec in sitl.processes:
            children.start(spec.name, spec.argv, spec.env, spec.log, spec.cwd)
        sitl.wait_ready(alive=lambda: not children.ended())
        flown = covey_sim.fly("coverage", tmp_path / "out", connect=sitl.endpoints)
    assert "every check passed" in flown["failure"]
    messages = records.tlog(tmp_path / "out/vehicle_0.tlog")
    assert max(getattr(each, "h_acc", 0) for each in messages) == 900, "a real one would be refused"


def test_px4_without_its_gnss_is_stopped_and_brought_down_before_it_drifts_far(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as station:
        station.bind(("127.0.0.1", 0))
        flags = ("--autopilot", "px4", "--vehicles", 1, "--speed", 2)
        address = f"127.0.0.1:{station.getsockname()[1]}"
        with Running.fly(tmp_path / "out", *flags, "--ground-station", address) as flight:
            flight.until_steps(1)
            link, vehicle = Link(), station.recvfrom(65_535)[1]
            link.system = next(
                each.get_srcSystem()
                for each in records.tlog(flight.out / "vehicle_0.tlog")
                if each.get_srcComponent() == 1
            )
            link.set_parameter("SIM_GPS_USED", 0)
            station.sendto(*link.drain(), vehicle)
            assert flight.finish() == 1
    flown, track = records.summary(flight.out), records.tracks(flight.out, 0)
    assert records.faults(flown) == [("gnss_lost", 0), ("position_lost", 0)] and flown["landed"] == 1
    air = track[(track[:, 0] >= flown["faults"][0]["time_s"]) & (track[:, 3] > 0.3)]
    # Covey holds the estimate still. SIH's dead reckoning can then be off by over 1 m/s.
    assert air[-1, 0] - air[0, 0] < 12 and np.linalg.norm(air[-1, 1:3] - air[0, 1:3]) < 15
    lost_ms, messages = 1000 * flown["faults"][0]["time_s"], records.tlog(flight.out / "vehicle_0.tlog")
    local = [each for each in messages if each.get_type() == "LOCAL_POSITION_NED"]
    estimates = [(each.x, each.y) for each in local if lost_ms < each.time_boot_ms < lost_ms + 4000]
    assert np.ptp(estimates, axis=0).max() < 3


@pytest.mark.slow
def test_twelve_px4_vehicles(tmp_path):
    flown = covey_sim.fly(
        "coverage", tmp_path, autopilot="px4", vehicles=12, speed=0.5, rules={"max_steps": 5}
    )
    assert flown["completed"] and flown["landed"] == 12 and flown["min_separation_m"] > 1.5

"""Autopilots that are already running. Armed flights run on wall time, so the machine must keep up."""

import socket
import subprocess
import sys

import numpy as np
import pytest

from flight import records
from flight.field import ORIGIN, Field
from flight.running import PATIENCE_S, Running

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.timeout(PATIENCE_S)]


def test_without_the_flag_it_checks_udp_tcp_and_serial_links_and_arms_nothing(tmp_path):
    with Field(["udp", "tcp", "serial"]) as field, Running.fly(tmp_path / "out", *field.flags()) as flight:
        before = field.parameters()
        assert flight.finish() == 1
    assert "every check passed, but Covey arms only with --arm" in flight.printed
    assert not field.ever_armed and field.parameters() == before
    for vehicle in range(3):
        kinds = {message.get_type() for message in records.tlog(flight.out / f"vehicle_{vehicle}.tlog")}
        assert "PARAM_VALUE" in kinds and "PARAM_SET" not in kinds


@pytest.mark.slow
def test_it_flies_over_udp_tcp_and_serial_where_the_vehicles_stand_and_leaves_no_parameter_changed(tmp_path):
    with Field(["udp", "tcp", "serial"]) as field:
        before, pads = field.parameters(), field.fleet.physics.position_enu_m.copy()
        with Running.fly(tmp_path / "out", *field.flags(), "--arm", steps=3) as flight:
            flight.until_steps(1)
            assert [each["COM_OBL_RC_ACT"] for each in field.parameters()] == [4] * 3
            assert flight.finish() == 0
    assert field.parameters() == before and not list(flight.out.glob("swarm.parameters*"))
    assert field.fleet.physics.position_enu_m == pytest.approx(pads, abs=0.6)
    lat_lon = np.loadtxt(flight.out / "tracks.csv", delimiter=",", skiprows=1)[:, 5:]
    assert np.abs(lat_lon - ORIGIN[:2]).max() < 0.001


@pytest.mark.slow
def test_the_launcher_puts_back_the_parameters_of_a_vehicle_whose_process_was_killed(tmp_path):
    with Field(["serial", "udp"]) as field:
        before = field.parameters()
        with Running.fly(tmp_path / "out", *field.flags(), "--arm", steps=4) as flight:
            flight.until_steps(1)
            flight.node("vehicle", "0").kill()
            assert flight.finish() == 1
    assert field.parameters() == before and not field.fleet.armed.any()


@pytest.mark.slow
def test_vehicles_that_stand_too_close_stay_on_the_ground(tmp_path):
    with (
        Field(["udp", "udp"], spacing_m=1) as field,
        Running.fly(tmp_path / "out", *field.flags(), "--arm") as flight,
    ):
        assert flight.finish() == 1
    assert " m apart: give them 2.5 m or more" in flight.printed and not field.ever_armed


@pytest.mark.slow
def test_an_endpoint_that_cannot_be_opened_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"tcp:127.0.0.1:{closed.getsockname()[1]}"
        with Running.fly(tmp_path / "out", "--connect", endpoint, "--arm") as flight:
            assert flight.finish() == 1
    assert f"cannot open {endpoint}" in flight.printed.splitlines()[-1]


@pytest.mark.slow
def test_vehicles_on_separate_hosts(tmp_path, root):
    namespace = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*namespace, "ip", "link", "add", "switch", "type", "bridge"]).returncode:
        pytest.skip("this needs network namespaces with bridges")
    status = subprocess.run(
        [*namespace, sys.executable, "-m", "flight.hosts", tmp_path], cwd=root / "tests"
    ).returncode
    assert status == 0, (tmp_path / "ground.txt").read_text()
    flown = records.summary(tmp_path / "ground")
    assert flown["completed"] and flown["messages_used_share"] > 0.8
    assert (tmp_path / "host_1/vehicle_1.tlog").stat().st_size

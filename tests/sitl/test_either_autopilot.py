"""The same flights on the embedded autopilot, on PX4's SIH, and on the endpoints of `pytest --connect`."""

import socket

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey.recordings.log import read_flight
from flight import records
from flight.running import PATIENCE_S, Running, wait_for

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.timeout(2 * PATIENCE_S)]
LOITER = (1, 4, 3)


@pytest.fixture(params=["embedded", pytest.param("px4", marks=pytest.mark.sitl)])
def swarm(request):
    """Flags for a swarm of at least that many vehicles."""
    endpoints = request.config.getoption("--connect") if request.param == "px4" else []

    def flags(vehicles):
        if not endpoints:
            return [
                "--autopilot",
                request.param,
                "--vehicles",
                vehicles,
                "--speed",
                1 if request.param == "px4" else 10,
            ]
        if len(endpoints) < vehicles:
            pytest.skip(f"this needs {vehicles} endpoints")
        return ["--arm", *(part for endpoint in endpoints for part in ("--connect", endpoint))]

    flags.connected = bool(endpoints)
    return flags


class GroundStation:
    def __init__(self):
        self.port = socket.socket(type=socket.SOCK_DGRAM)
        self.port.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.port.getsockname()[1]}"

    def set_mode(self, system, mode):
        self.port.settimeout(PATIENCE_S)
        while True:
            data, sender = self.port.recvfrom(65_535)
            if data[0] == 0xFD and data[5] == system:
                mav = mavlink.MAVLink(None, 255, 190)
                self.port.sendto(
                    mav.command_long_encode(system, 1, 176, 0, *mode, 0, 0, 0, 0).pack(mav), sender
                )
                return


def test_a_swarm_takes_off_flies_its_task_and_lands(swarm, tmp_path):
    with Running.fly(tmp_path / "out", *swarm(1 if swarm.connected else 2), steps=6) as flight:
        assert flight.finish() == 0, flight.printed
    flown = records.summary(flight.out)
    assert flown["landed"] == flown["vehicles"] and flown["fence_violations"] == 0
    assert (flown["min_separation_m"] or np.inf) > 1.5
    # So few steps score in whole targets of 0.04, so the moves themselves are checked too.
    assert flown["metrics"]["support"] == pytest.approx(flown["reference_metrics"]["support"], abs=0.1)
    recorded = read_flight(flight.out)
    episode = recorded.episode(0)
    waypoints = recorded.info.spec.motion.after(episode.positions[:-1], episode.actions)
    assert np.median(100 * np.linalg.norm(episode.positions[1:] - waypoints, axis=-1)) < 1.5, "of 4 m a move"
    slack_m = 2 if swarm.connected else 0.7  # without ground truth, heights are the drifting estimates
    for vehicle in range(flown["vehicles"]):
        heights_m = records.tracks(flight.out, vehicle)[:, 3]
        assert heights_m.max() == pytest.approx(10, abs=1) and heights_m[-1] == pytest.approx(0, abs=slack_m)
    if flown["autopilot"] == "px4" and not swarm.connected:
        assert len(list(flight.out.rglob("*.ulg"))) >= 2 and (flight.out / "logs/px4-1.log").stat().st_size


def test_a_killed_a_frozen_and_a_piloted_vehicle_and_then_ctrl_c(swarm, tmp_path):
    station, out = GroundStation(), tmp_path / "out"
    with station.port, Running.fly(out, *swarm(4), "--ground-station", station.address) as flight:
        flight.until_steps(1)
        killed, frozen = flight.node("vehicle", "0"), flight.node("vehicle", "1")
        killed.kill()
        frozen.suspend()
        flight.until_event("vehicle_lost", 1)
        frozen.resume()
        flight.until_event("process_stalled", 1)
        heard = (each for each in records.tlog(out / "vehicle_2.tlog") if each.get_srcComponent() == 1)
        station.set_mode(next(heard).get_srcSystem(), LOITER)
        flight.until_event("pilot", 2)
        flight.until_steps(2)
        flight.ctrl_c()
        assert flight.finish() == 1
    flown = records.summary(out)
    assert {("vehicle_lost", 0), ("stopped", None)} <= set(records.faults(flown))
    assert flown["min_separation_m"] > 1.5
    assert not records.orders_after(out, 1, records.left_offboard())
    assert not records.orders_after(out, 2, records.left_offboard())
    heights_m = [records.tracks(out, vehicle)[:, 3] for vehicle in range(4)]
    assert max(each.max() for each in heights_m) < 11.5, "PX4's default would climb to 30 m and fly home"
    assert heights_m[2][-1] > 8 and max(heights_m[1][-1], heights_m[3][-1]) < (2 if swarm.connected else 0.7)
    assert swarm.connected or flown["landed"] == 3


def test_the_simulators_death_ends_the_flight(swarm, tmp_path):
    if swarm.connected:
        pytest.skip("Covey did not start this simulator")
    with Running.fly(tmp_path / "out", *swarm(1)) as flight:
        flight.until_steps(1)
        flight.node("simulator").kill()
        flight.launcher.wait(PATIENCE_S)
        wait_for(lambda: not flight.family(), "the autopilots to end")
    assert flight.launcher.returncode == 1
    assert records.faults(records.summary(flight.out)) == [("simulator_lost", None)]

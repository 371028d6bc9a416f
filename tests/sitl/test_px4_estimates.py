"""`--connect` flights on real PX4 with a reset, a jump, a slow link, and pads at different heights.

The flight's own tracks are estimates here, so each test follows the simulator's ground truth itself.
"""

import socket
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from covey_sim.px4.watch import SitlWatch
from flight import records
from flight.running import PATIENCE_S, Running
from sitl.bench import Bench

pytestmark = [pytest.mark.sitl, pytest.mark.usefixtures("ros"), pytest.mark.timeout(PATIENCE_S)]
HUNT = ("--task", "benchmarks.safety_hunt:Hunt")


class Field:
    """PX4s on SIH, their true tracks, and links to them that may be delayed."""

    def __init__(self, held, folder, count, rises_m=(), delay_s=0.0):
        self.bench = Bench(held, folder / "px4", count, {}, rises_m)
        self.out, self._held, self._delay_s = folder / "out", held, delay_s
        self._watch = held.enter_context(SitlWatch(self.bench.sitl.link))
        self._wires, self.flags, self.truth = [], ["--arm"], []
        for endpoint in self.bench.sitl.endpoints:
            self.flags += ["--connect", self._delayed(endpoint) if delay_s else endpoint]
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=[stop])
        thread.start()
        held.callback(thread.join)
        held.callback(stop.set)

    def _delayed(self, endpoint):
        near, far = (self._held.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2))
        near.bind(("127.0.0.1", 0))
        far.connect(("127.0.0.1", int(endpoint.rpartition(":")[2])))
        self._wires += [(near, far, deque()), (far, near, deque())]
        return f"udpout:127.0.0.1:{near.getsockname()[1]}"

    def _run(self, stop):
        while not stop.wait(0.01):
            if self._watch.poll():
                self.truth.append(self._watch.position_enu_m.copy())
            for source, sink, on_the_way in self._wires:
                with suppress(OSError):
                    while True:
                        data, sender = source.recvfrom(65_535, socket.MSG_DONTWAIT)
                        source.connect(sender)
                        on_the_way.append((time.monotonic() + self._delay_s, data))
                while on_the_way and on_the_way[0][0] <= time.monotonic():
                    with suppress(OSError):
                        sink.send(on_the_way.popleft()[1])

    def fly(self, *flags, **more):
        return self._held.enter_context(Running.fly(self.out, *self.flags, *flags, **more))

    def events(self):
        return {each["kind"]: each["text"] for each in records.journal(self.out) if each["record"] == "event"}

    def apart_m(self, since=0):
        truth = np.array(self.truth[since:])
        return np.linalg.norm(truth[:, 0, :2] - truth[:, 1, :2], axis=1)

    def from_pads_m(self):
        return np.linalg.norm(self.truth[-1] - self.truth[0], axis=1)


@pytest.fixture
def field(tmp_path, root, monkeypatch):
    monkeypatch.chdir(root)  # the nodes import the hunters' task from here
    with ExitStack() as held:
        yield lambda count, **settings: Field(held, tmp_path, count, **settings)


def test_a_height_reset_does_not_fly_the_vehicle_into_the_ground(field):
    field = field(1)
    flight, (lat, lon, alt) = field.fly(steps=10), field.bench.sitl.link.origin
    flight.until_steps(1)
    since = len(field.truth)
    field.bench.shell(0, "commander", "set_ekf_origin", lat, lon, alt - 12)
    flight.until_event("return")
    heights_m = np.array(field.truth[since:])[:, 0, 2]
    assert flight.finish() == 0, flight.printed
    assert "m in height" in field.events()["reset"] and np.abs(heights_m - 10).max() < 2
    assert field.from_pads_m().max() < 2


def test_a_position_jump_is_an_event_and_widens_the_margins(field, own_policy):
    field = field(2)
    flight = field.fly(*HUNT, policy=own_policy, steps=30)
    flight.until_steps(1)
    field.bench.shell(0, "param", "set", "SENS_GPS0_OFFX", 8)
    flight.until_event("position_jump", 0)
    flight.until_steps(5)
    since = len(field.truth)
    flight.until_event("return")
    widened_m = field.apart_m(since).min()
    # The false lever arm also corrupts the velocity, so PX4's jump can be a few metres or twenty.
    status, flown = flight.finish(), records.summary(field.out)
    assert set(records.faults(flown)) <= {("position_jump", 0)}, flight.printed
    assert {breach["kind"] for breach in flown["breaches"]} <= {"not_home"}, flight.printed
    assert status == bool(flown["faults"] or flown["breaches"])
    assert widened_m > 4, "they are kept 2.5 m apart without the jump"
    assert field.apart_m().min() > 1.5 and flown["landed"] == 2


def test_half_a_second_of_delay_each_way_is_measured_and_hunters_stay_apart(field, own_policy):
    field = field(2, delay_s=0.5)
    flight = field.fly(*HUNT, policy=own_policy, steps=30)
    assert flight.finish() == 0, flight.printed
    assert any(f"takes 1.{tenths} s there and back" in flight.printed for tenths in range(3))
    assert 1.5 < field.apart_m().min() < 6 and field.from_pads_m().max() < 2.5


def test_pads_six_metres_apart_in_height_share_one_datum(field):
    field = field(2, rises_m=(0, 6))
    flight = field.fly(steps=3)
    assert flight.finish() == 0, flight.printed
    low, high = (records.tracks(field.out, vehicle)[:, 3] for vehicle in range(2))
    assert (low[0], high[0]) == pytest.approx((-6, 0), abs=1) and low[-1] == pytest.approx(-6, abs=1.5)
    assert np.array(field.truth)[:, :, 2].max(axis=0) == pytest.approx([16, 16], abs=1.5)
    assert records.summary(field.out)["landed"] == 2

"""No command goes to an autopilot that may be another vehicle's."""

import socket
from contextlib import ExitStack, closing

import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey_flight.endpoint import Connection
from covey_flight.onboard.preflight import Refused
from flight.mock_px4 import ENDPOINT, Bench, MockPx4


def test_two_systems_are_refused_before_either_hears_anything():
    one, other = MockPx4(1), MockPx4(7)
    other.time_s, other._due_s = 0.0, {0: 0.9}  # its heartbeat comes last
    bench = Bench(one, other)
    with pytest.raises(Refused, match=f"systems 1 and 7.*--connect {ENDPOINT}@1"):
        bench.prepare()
    bench.run(bench.preflight.restore_parameters())
    bench.run(bench.preflight.restore_streams())
    bench.wait(1)
    assert not one.heard and not other.heard


def test_the_named_system_is_the_only_one_addressed():
    one, other = MockPx4(1), MockPx4(7, boot_s=100)
    Bench(one, other, system=7).prepare()
    assert {each.target_system for each in one.heard} == {7}


def test_a_named_system_that_is_not_there_is_told_from_those_that_are():
    bench = Bench(MockPx4(1), MockPx4(2), system=3, ready_timeout_s=15)
    with pytest.raises(Refused, match="system 3 in 15 s: its link has only systems 1 and 2"):
        bench.prepare()
    assert [kind for kind, _ in bench.notes] == ["waiting"]


@pytest.mark.parametrize("system", [None, 1])
def test_two_autopilots_that_share_a_system_id_are_refused(system):
    with pytest.raises(Refused, match=r"both system 1.*MAV_SYS_ID"):
        Bench(MockPx4(1), MockPx4(1, boot_s=3), system=system).prepare()


def test_an_autopilot_that_is_switched_on_later_stops_the_arming():
    bench = Bench(MockPx4(1)).prepare()
    bench.autopilots += (MockPx4(2),)
    bench.wait(2)
    with pytest.raises(Refused, match="systems 1 and 2"):
        bench.run(bench.preflight.arm())


@pytest.fixture
def udp():
    """A free port to listen on, and two sockets that send to it."""
    with ExitStack() as held:
        free, *senders = (held.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(3))
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
        for sender in senders:
            sender.connect(address)
            sender.settimeout(0.2)
        free.close()
        yield f"udpin:127.0.0.1:{address[1]}", *senders


def packed(system, kind, *fields):
    mav = mavlink.MAVLink(None, system, 1)
    return getattr(mav, f"{kind}_encode")(*fields).pack(mav)


def test_udpin_answers_the_named_system_though_another_spoke_first(udp):
    endpoint, first, second = udp
    heartbeats = [packed(system, "heartbeat", 2, 12, 0, 0, 3) for system in (1, 2)]
    command = packed(245, "command_long", 2, 1, 400, *[0] * 8)
    with closing(Connection(f"{endpoint}@2")) as connection:
        first.send(heartbeats[0])
        second.send(heartbeats[1])
        assert connection.read() == b"".join(heartbeats)
        connection.write(packed(245, "heartbeat", 18, 8, 0, 0, 4))
        connection.write(command)
        assert second.recv(300) == command, "the heartbeat was held back"
        with pytest.raises(TimeoutError):
            first.recv(300)

        first.send(packed(2, "attitude", *[0] * 7) + heartbeats[1] + heartbeats[0])
        assert connection.read() == heartbeats[0], "another sender cannot speak for the vehicle"

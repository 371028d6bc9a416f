import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from covey.errors import InputError
from covey_flight.endpoint import Endpoint
from covey_flight.onboard import setup
from covey_flight.onboard.frames import orientation_enu, to_body
from covey_flight.onboard.link import AUTO_LAND, OFFBOARD, Link
from flight.records import tlog

LOITER = 50593792
angles = st.floats(-1.2, 1.2)


def linked(system=7):
    link, autopilot = Link(), mavlink.MAVLink(None, system, 1)
    link.receive(0, autopilot.heartbeat_encode(2, 12, 29, LOITER, 3).pack(autopilot))
    return link, autopilot


def sent(link):
    return mavlink.MAVLink(None).parse_buffer(b"".join(link.drain())) or []


def test_a_recording_of_real_px4_reads_as_the_flight_that_it_was(shared):
    link, states = Link(), []
    for message in tlog(shared / "px4/gz_flight.tlog"):
        link.receive(0, message.get_msgbuf())
        if (
            link.system
            and (states or link.on_ground)
            and states[-1:] != [state := (link.mode, link.armed, link.on_ground)]
        ):
            states.append(state)
    assert states == [
        (LOITER, False, True),
        (OFFBOARD, True, True),
        (OFFBOARD, True, False),
        (AUTO_LAND, True, False),
        (AUTO_LAND, True, True),
        (OFFBOARD, False, True),
    ]
    assert link.position_valid and link.battery == 0.98


def test_px4s_whole_numbers_are_read_and_written_bytewise(shared):
    link = Link()
    for message in tlog(shared / "px4/sih_protocol.tlog"):
        link.receive(0, message.get_msgbuf())
    assert (link.parameters["RTL_CONE_ANG"], link.parameters["MPC_TILTMAX_AIR"]) == (45, 45.0)
    link.set_parameter("COM_OBL_RC_ACT", 4)
    (message,) = sent(link)
    assert (message.param_type, struct.pack("<f", message.param_value)) == (6, struct.pack("<i", 4))


def test_commands_go_to_the_system_that_was_heard_and_others_are_not_listened_to():
    link, _ = linked(system=7)
    stranger = mavlink.MAVLink(None, 1, 1)
    link.receive(0, stranger.heartbeat_encode(2, 12, 145, OFFBOARD, 4).pack(stranger))
    link.ask_arming(True)
    link.send_setpoint((0, 0, 0), (0, 0, 0), 0)
    assert [message.target_system for message in sent(link)] == [7, 7]
    assert not link.armed


def test_a_mode_is_not_believed_because_it_was_acknowledged():
    link, autopilot = linked()
    switching = setup.until(link, lambda: link.mode == OFFBOARD, 3, lambda: link.ask_mode(OFFBOARD))
    for tick, _ in enumerate(switching, 1):
        link.receive(tick / 10, autopilot.command_ack_encode(176, 0).pack(autopilot))
    assert link.now_s >= 3 and link.mode == LOITER
    assert len(sent(link)) == 3


def test_the_repeats_of_a_command_are_counted_until_it_is_answered():
    link, autopilot = linked()
    for ack_for in (255, 255, 245, 255):  # a ground station's acknowledgement answers nothing of ours
        link.ask_arming(True)
        link.receive(
            link.now_s + 1, autopilot.command_ack_encode(400, 1, target_system=ack_for).pack(autopilot)
        )
    link.ask_arming(False)
    assert [message.confirmation for message in sent(link)] == [0, 1, 2, 0, 0]


def test_only_replies_are_kept_of_timesync():
    link, autopilot = linked()
    for fields in ((5, 7), (0, 9)):
        link.receive(0, autopilot.timesync_encode(*fields).pack(autopilot))
    assert [asked_ns for asked_ns, _ in link.time_replies] == [7]


@given(st.binary(max_size=60), st.integers(1, 20))
def test_noise_on_the_line_and_split_packets_lose_only_what_they_touch(noise, size):
    link, autopilot = linked()
    stream = noise + autopilot.heartbeat_encode(2, 12, 145, OFFBOARD, 4).pack(autopilot) * 30
    for start in range(0, len(stream), size):
        link.receive(0, stream[start : start + size])
    assert link.armed


@given(angles, angles, st.floats(-math.pi, math.pi))
def test_attitude_keeps_its_meaning_from_px4s_frames_to_ross(roll, pitch, yaw):
    ned = Rotation.from_euler("ZYX", [yaw, pitch, roll])
    turn = orientation_enu(roll, pitch, yaw)
    for forward_right_down, forward_left_up in zip(np.eye(3), np.diag([1.0, -1, -1]), strict=True):
        north, east, down = ned.apply(forward_right_down)
        assert to_body((east, north, -down), turn) == pytest.approx(forward_left_up, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("udp:0.0.0.0:14540", "udpin:0.0.0.0:14540"),
        ("udpout://companion-2.local:14580", "udpout:companion-2.local:14580"),
        ("tcp:127.0.0.1:5760", "tcp:127.0.0.1:5760"),
        ("/dev/ttyACM0", "serial:/dev/ttyACM0:921600"),
        ("/dev/ttyUSB0,57600", "serial:/dev/ttyUSB0:57600"),
        ("serial:///dev/serial/by-path/pci-0:1.0:115200", "serial:/dev/serial/by-path/pci-0:1.0:115200"),
        ("udp:0.0.0.0:14550@2", "udpin:0.0.0.0:14550@2"),
        ("/dev/ttyUSB0,57600@255", "serial:/dev/ttyUSB0:57600@255"),
    ],
)
def test_endpoints_as_people_write_them(text, meant):
    assert str(Endpoint.parse(text)) == meant


@pytest.mark.parametrize("text", ["", "14540", "udp:14540", "tcp:host:70000", "flight.tlog"])
def test_what_is_no_endpoint_is_refused(text):
    with pytest.raises(InputError, match="udpin:HOST:PORT"):
        Endpoint.parse(text)


@pytest.mark.parametrize("system", [0, 256])
def test_a_system_that_cannot_exist_is_refused(system):
    with pytest.raises(InputError, match="from 1 to 255"):
        Endpoint.parse(f"tcp:127.0.0.1:5760@{system}")

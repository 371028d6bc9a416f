import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot.fleet import TICK_S, Fleet
from covey_sim.physics.embedded import EmbeddedPhysics

NAN = (math.nan,) * 3


class Client:
    """A MAVLink client of one vehicle in a fleet. It repeats its setpoint every tick."""

    def __init__(self, physics=None, vehicle=0, station=True, **parameters):
        self.physics = physics or EmbeddedPhysics([[0, 0, 0]])
        self.fleet = Fleet(self.physics, parameters={"NAV_DLL_ACT": 0} | parameters, position_error_m=0)
        self.vehicle, self.target, self.station = vehicle, (vehicle + 1, 1), station
        self.mav = mavlink.MAVLink(self, 245, 191)
        self.heard, self.setpoint = [], None

    def write(self, data):
        self.fleet.receive(self.vehicle, data)

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            if self.station:
                self.mav.heartbeat_send(mavlink.MAV_TYPE_GCS, 8, 0, 0, 4)
            if self.setpoint:
                self.mav.set_position_target_local_ned_send(
                    0, *self.target, 1, 0x9C0, *self.setpoint, *NAN, 0, 0
                )
            self.heard += self.mav.parse_buffer(self.fleet.step()[self.vehicle]) or []

    def steer(self, position=NAN, velocity=NAN):
        self.setpoint = (*position, *velocity)

    def command(self, command, *values):
        """Returns the last ack's result."""
        self.mav.command_long_send(*self.target, command, 0, *values, *[0] * (7 - len(values)))
        self.run(TICK_S)
        return self.last("COMMAND_ACK").result

    def take_off(self, height_m=10):
        self.steer((0, 0, -height_m))
        self.run(1.2)
        assert self.command(mavlink.MAV_CMD_DO_SET_MODE, 1, 6) == 0
        assert self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1) == 0
        self.run(12)
        return self

    def all(self, kind):
        return [message for message in self.heard if message.get_type() == kind]

    def last(self, kind):
        return next(message for message in reversed(self.heard) if message.get_type() == kind)

    @property
    def mode(self):
        return self.last("HEARTBEAT").custom_mode

    @property
    def texts(self):
        return "".join(message.text for message in self.all("STATUSTEXT"))

    @property
    def position(self):
        return self.physics.position_enu_m[self.vehicle].copy()


@pytest.fixture(scope="session")
def client():
    return Client


@pytest.fixture
def step_responses():
    """Fly the x500 recording's steps on a physics back end, and measure them."""

    def measure(physics):
        flier = Client(physics, station=False).take_off(20)
        states = []
        step = physics.step
        physics.step = lambda *inputs: (step(*inputs), states.append(physics.state[0].copy()))
        results = {}
        steps = [("velocity", "x", 1), ("velocity", "x", 3), ("velocity", "x", 5), ("velocity", "z", -1)]
        for kind, axis, size in [*steps, ("velocity", "z", 1), ("position", "y", 3), ("position", "y", 10)]:
            flier.steer(velocity=(0, 0, 0))
            flier.run(5)
            here = flier.last("LOCAL_POSITION_NED")
            change = size * np.eye(3)["xyz".index(axis)]
            flier.steer(**{kind: change + (kind == "position") * np.array([here.x, here.y, here.z])})
            states.clear()
            flier.run(6)
            track = np.array(states)
            column = "yxz".index(axis)
            speed = track[:, 3 + column] * (-1 if axis == "z" else 1)
            share = (speed if kind == "velocity" else track[:, column] - track[0, column]) / size
            times = 0.02 * np.arange(1, len(track) + 1)
            start_s, end_s = np.interp([0.1, 0.9], np.maximum.accumulate(share), times)
            results[kind, axis, size] = {
                "rise_10_90_s": end_s - start_s,
                "time_to_90_s": end_s,
                "peak_accel_m_s2": np.abs(speed[10:] - speed[:-10]).max() / 0.2,
                "peak_speed_m_s": np.abs(speed).max(),
                "peak_tilt_deg": np.degrees(np.arccos(min(track[:, 8].min(), 1))),
                "overshoot_percent": max(100 * (share.max() - 1), 0),
            }
        return results

    return measure

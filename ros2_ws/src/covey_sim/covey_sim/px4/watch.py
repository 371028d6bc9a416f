"""The simulator's side of a PX4 flight: ground truth comes in, and Gazebo's markers are moved."""

import math
import socket
import subprocess
import time
from contextlib import suppress
from itertools import islice
from typing import Self

import numpy as np
import pymap3d
from pymavlink.dialects.v20 import common as mavlink

from covey.tasks.base import Scene
from covey_sim.px4.battery import Refill
from covey_sim.px4.sitl import SitlLink
from covey_sim.worlds.environment import child_environment
from covey_sim.worlds.props import Pose, Props

_GREET_EVERY_S = 0.5
_SYSTEM, _COMPONENT = 246, mavlink.MAV_COMP_ID_USER1
_POSES_A_CALL = 400  # they travel in one command-line argument


class SitlWatch:
    """PX4 passes on its simulator's true state, from Gazebo and SIH alike. It serves the first who asks."""

    def __init__(self, link: SitlLink) -> None:
        count = len(link.truth_ports)
        self.position_enu_m = np.full((count, 3), np.nan)
        self.velocity_enu_m_s = np.full((count, 3), np.nan)
        self.time_s = 0.0
        self._link = link
        self._parsers = [mavlink.MAVLink(None, _SYSTEM, _COMPONENT) for _ in range(count)]
        self._systems = [0] * count
        self._refills = [Refill() for _ in range(count)]
        self._sockets = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(count)]
        for parser, connection, port in zip(self._parsers, self._sockets, link.truth_ports, strict=True):
            parser.robust_parsing = True
            connection.bind(("127.0.0.1", 0))
            connection.connect(("127.0.0.1", port))
            connection.setblocking(False)
        self._greeted_at_s = -math.inf
        self._props = Props(link.scene)
        self._shown = dict(self._props.poses)
        self._call: tuple[subprocess.Popen[bytes], dict[str, Pose]] | None = None

    def poll(self) -> bool:
        """Take what has arrived; True once every vehicle has been heard."""
        if time.monotonic() - self._greeted_at_s > _GREET_EVERY_S:
            self._greeted_at_s = time.monotonic()
            for vehicle in np.flatnonzero(np.isnan(self.position_enu_m[:, 0])).tolist():
                with suppress(ConnectionRefusedError):
                    self._sockets[vehicle].send(b"\0")  # any packet makes PX4 answer to this port
        for vehicle in range(len(self._sockets)):
            self._read(vehicle)
            self._refill(vehicle)
        self._move_markers()
        return not np.isnan(self.position_enu_m).any()

    def fresh_batteries(self) -> None:
        """Refill every battery, in the air too. It takes about 2 s of `poll`, while `refilling` is true."""
        for refill in self._refills:
            refill.begin()

    @property
    def refilling(self) -> bool:
        return not all(refill.done for refill in self._refills)

    def show(self, scene: Scene) -> None:
        self._props.follow(scene)
        self._move_markers()

    def close(self) -> None:
        for connection in self._sockets:
            connection.close()
        if self._call:
            self._call[0].kill()
            self._call[0].communicate()
            self._call = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refill(self, vehicle: int) -> None:
        system = self._systems[vehicle]
        if system and (request := self._refills[vehicle].request(self.time_s, system)):
            with suppress(BlockingIOError, ConnectionRefusedError):
                self._sockets[vehicle].send(request.pack(self._parsers[vehicle]))

    def _read(self, vehicle: int) -> None:
        truth = None
        with suppress(BlockingIOError, ConnectionRefusedError):
            while True:
                for message in self._parsers[vehicle].parse_buffer(self._sockets[vehicle].recv(65535)) or ():
                    if message.get_type() == "HIL_STATE_QUATERNION" and (message.lat or message.lon):
                        truth, self._systems[vehicle] = message, message.get_srcSystem()
                    elif message.get_type() == "PARAM_VALUE":
                        self._refills[vehicle].hear(self.time_s, message)
                    elif (
                        message.get_type() == "TIMESYNC" and vehicle == 0
                    ):  # the truth has no time of its own
                        self.time_s = message.ts1 / 1e9
        if truth:
            origin = self._link.origin
            east, north, _ = pymap3d.geodetic2enu(truth.lat / 1e7, truth.lon / 1e7, origin[2], *origin)
            up = max(truth.alt / 1000 - origin[2] - self._link.rest_height_m, 0)
            self.position_enu_m[vehicle] = east, north, up
            self.velocity_enu_m_s[vehicle] = truth.vy / 100, truth.vx / 100, -truth.vz / 100

    def _move_markers(self) -> None:
        """One call at a time, through Gazebo's command line: its Python bindings do not load here."""
        if self._call:
            process, poses = self._call
            if process.poll() is None:
                return
            if b"true" in process.communicate()[0]:
                self._shown |= poses
            self._call = None
        if not self._link.gz or self._shown == self._props.poses:
            return
        stale = ((name, pose) for name, pose in self._props.poses.items() if pose != self._shown[name])
        poses = dict(islice(stale, _POSES_A_CALL))
        argv = [self._link.gz, "service", "--service", f"/world/{self._link.world_name}/set_pose_vector"]
        argv += ["--reqtype", "gz.msgs.Pose_V", "--reptype", "gz.msgs.Boolean", "--timeout", "3000"]
        argv += ["--req", " ".join(_pose_text(name, pose) for name, pose in poses.items())]
        env = child_environment(self._link.partition)
        self._call = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL), poses


def _pose_text(name: str, pose: Pose) -> str:
    east, north, up, pitch, yaw = pose
    sin_pitch, cos_pitch, sin_yaw, cos_yaw = (
        f(angle / 2) for angle in (pitch, yaw) for f in (math.sin, math.cos)
    )
    return (
        f'pose {{ name: "{name}" position {{ x: {east:.3f} y: {north:.3f} z: {up:.3f} }} orientation {{ '
        f"w: {cos_pitch * cos_yaw:.5f} x: {-sin_pitch * sin_yaw:.5f} "
        f"y: {sin_pitch * cos_yaw:.5f} z: {cos_pitch * sin_yaw:.5f} }} }}"
    )

"""The processes of a PX4 SITL swarm. This says what to start; the caller starts and ends them."""

import math
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from covey.config import Model
from covey.errors import CoveyError, InputError
from covey.tasks.base import Scene
from covey_sim.px4.install import find_gz, find_px4
from covey_sim.worlds import sdf
from covey_sim.worlds.environment import child_environment, new_partition
from covey_sim.worlds.world import Origin, World

MAX_INSTANCES = 100
# Instance N has each of these plus N. PX4 listens on the first three, at its usual numbers.
OFFBOARD_PORT, STATION_PORT, TRUTH_PORT, CLAIM_PORT = 14580, 18570, 19450, 20450
TRUTH_HZ = 20
LOCK_FILE = "/tmp/px4_lock-{}"  # PX4's own, for each instance
_STEP_S = 0.004
_X500_HEIGHT_M = 0.227  # of its GPS antenna, on the ground

# PX4 takes its links from the first px4-rc.mavlink on PATH. These leave out the camera and gimbal ports.
# Until a client speaks, output goes to the port that claims the instance, where no other program listens.
_LINKS = f"""\
mavlink start -u $(({STATION_PORT} + px4_instance)) -r 20000 -x
mavlink start -u $(({OFFBOARD_PORT} + px4_instance)) -o $(({CLAIM_PORT} + px4_instance)) -r 4000000 \\
    -m onboard -x
mavlink start -u $(({TRUTH_PORT} + px4_instance)) -o $(({CLAIM_PORT} + px4_instance)) -r 400000 -m custom
mavlink stream -u $(({TRUTH_PORT} + px4_instance)) -r {TRUTH_HZ} -s TIMESYNC
mavlink stream -u $(({TRUTH_PORT} + px4_instance)) -r {TRUTH_HZ} -s HIL_STATE_QUATERNION
"""
_START = 'sh etc/init.d-posix/rcS "$1" && touch booted\n'


@dataclass(frozen=True)
class ProcessSpec:
    name: str
    argv: list[str]
    env: dict[str, str]
    cwd: Path
    log: Path


class SitlLink(Model):
    """What another process needs to watch the simulation."""

    origin: Origin
    truth_ports: list[int]
    rest_height_m: float
    gz: str | None
    partition: str
    world_name: str
    scene: Scene


class Sitl:
    """Claims free instance numbers until it is closed. Logs and the world go into `folder`."""

    def __init__(
        self,
        folder: Path,
        pads_enu_m: ArrayLike,
        world: World,
        gazebo: bool = True,
        speed: float = 1.0,
        window: bool = False,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        if not 0 < speed < math.inf:
            raise InputError(f"PX4 needs a speed above 0, not {speed}")
        self._folder, pads = folder.resolve(), np.asarray(pads_enu_m, float)[:, :2].tolist()
        px4 = find_px4()
        gz, models = (find_gz(), px4.models()) if gazebo else (None, None)
        with ExitStack() as held:
            self.instances = _claim_instances(len(pads), held)
            # PX4's scripts break on a space in their working folder's path, so it is not under the user's.
            self._scratch = _scratch_folder(held)
            self._held = held.pop_all()
        (self._folder / "logs").mkdir(parents=True, exist_ok=True)
        (self._scratch / "px4-rc.mavlink").write_text(_LINKS)
        self.system_ids = [instance + 1 for instance in self.instances]
        self.endpoints = [f"udpout:127.0.0.1:{OFFBOARD_PORT + instance}" for instance in self.instances]
        self.link = SitlLink(
            origin=world.origin,
            truth_ports=[TRUTH_PORT + instance for instance in self.instances],
            rest_height_m=_X500_HEIGHT_M if gazebo else 0,
            gz=gz,
            partition=new_partition(),
            world_name=sdf.world_name(world),
            scene=world.scene,
        )

        inherited = child_environment(self.link.partition)
        env = {name: value for name, value in inherited.items() if not name.startswith("PX4_")}
        env["PATH"] = os.pathsep.join(
            [str(self._scratch), str(px4.binary.parent), env.get("PATH", os.defpath)]
        )
        self.processes: list[ProcessSpec] = []
        if gz:
            env["GZ_SIM_RESOURCE_PATH"] = str(models)
            x500s = [
                sdf.included_model("model://x500", f"x500_{vehicle}", (east, north, 0.24, 0, 0))
                for vehicle, (east, north) in enumerate(pads)
            ]
            path = sdf.write(sdf.fill(world, x500s, _STEP_S, speed), self._folder / "world.sdf")
            self._add("gazebo", [gz, "sim", "-s", "-r", str(path)], env, self._scratch)
            if window:
                self._add("gazebo-window", [gz, "sim", "-g"], env, self._scratch)

        # No ground station is needed to arm, and a slowed simulation keeps the whole setpoint time-out.
        settings = {
            "NAV_DLL_ACT": 0,
            "COM_OF_LOSS_T": max(speed, 1),
            "SDLOG_PROFILE": 1,
            **(parameters or {}),
        }
        env = env | {f"PX4_PARAM_{name}": str(value) for name, value in settings.items()}
        if speed != 1:
            env["PX4_SIM_SPEED_FACTOR"] = str(speed)
        for vehicle, (instance, pad) in enumerate(zip(self.instances, pads, strict=True)):
            rootfs = self._scratch / str(vehicle)
            rootfs.mkdir()
            self._ulog_folder(vehicle).mkdir(parents=True, exist_ok=True)
            (rootfs / "fs").mkdir()
            for logs in ("log", "fs/log"):  # newer PX4s use the second
                (rootfs / logs).symlink_to(self._ulog_folder(vehicle))
            (rootfs / "start.sh").write_text(_START)
            argv = [
                str(px4.binary),
                "-d",
                "-s",
                "start.sh",
                "-i",
                str(instance),
                "-w",
                str(rootfs),
                str(px4.etc),
            ]
            self._add(f"px4-{vehicle}", argv, env | self._simulator_settings(vehicle, pad), rootfs)

    def wait_ready(self, timeout_s: float = 300, alive: Callable[[], bool] = lambda: True) -> None:
        """Wait until every PX4 has run its start script. Whether it may arm is for its client to find out."""
        deadline_s = time.monotonic() + timeout_s
        for spec in self.processes[-len(self.instances) :]:
            while not (spec.cwd / "booted").exists():
                if not alive():
                    raise CoveyError(f"PX4 or Gazebo stopped before {spec.name} was up: see {spec.log}")
                if time.monotonic() > deadline_s:
                    raise CoveyError(f"{spec.name} was not up after {timeout_s:g} s: see {spec.log}")
                time.sleep(0.1)

    def ulogs(self) -> dict[int, list[Path]]:
        return {v: sorted(self._ulog_folder(v).rglob("*.ulg")) for v in range(len(self.instances))}

    def close(self) -> None:
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add(self, name: str, argv: list[str], env: dict[str, str], cwd: Path) -> None:
        self.processes.append(ProcessSpec(name, argv, env, cwd, self._folder / "logs" / f"{name}.log"))

    def _ulog_folder(self, vehicle: int) -> Path:
        return self._folder / "px4" / str(vehicle) / "log"

    def _simulator_settings(self, vehicle: int, pad: list[float]) -> dict[str, str]:
        if self.link.gz:  # the x500s are in the world already, so no spawn request can get lost
            return {
                "PX4_SIM_MODEL": "gz_x500",
                "PX4_GZ_STANDALONE": "1",
                "PX4_GZ_WORLD": self.link.world_name,
                "PX4_GZ_MODEL_NAME": f"x500_{vehicle}",
            }
        latitude, longitude, _ = pymap3d.enu2geodetic(*pad, 0, *self.link.origin)
        return {
            "PX4_SIM_MODEL": "sihsim_quadx",
            "PX4_HOME_LAT": f"{latitude:.8f}",
            "PX4_HOME_LON": f"{longitude:.8f}",
            "PX4_HOME_ALT": f"{self.link.origin[2]:.3f}",
        }


def _scratch_folder(held: ExitStack) -> Path:
    """A shell removes it when its input closes, so it goes with this process however that ends."""
    folder = tempfile.mkdtemp(prefix="covey-px4-")
    argv = ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"', folder]
    held.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True))
    return Path(folder)


def _claim_instances(count: int, held: ExitStack) -> list[int]:
    """A claim is a bound port and a locked file, so it ends with this process however that ends."""
    claimed: list[int] = []
    for instance in range(MAX_INSTANCES):
        try:
            with ExitStack() as claim:
                claim.enter_context(_bound(CLAIM_PORT + instance))
                for port in (OFFBOARD_PORT, STATION_PORT, TRUTH_PORT):  # a PX4 that is not ours may have them
                    _bound(port + instance).close()
                _lock(instance, claim)
                held.push(claim.pop_all())
        except OSError:
            continue
        claimed.append(instance)
        if len(claimed) == count:
            return claimed
    raise InputError(f"{count} PX4 instances are needed, and only {len(claimed)} of {MAX_INSTANCES} are free")


def _lock(instance: int, held: ExitStack) -> None:
    """Flights in separate network namespaces see none of each other's ports, yet share PX4's lock files.

    PX4 takes a record lock, and only once it runs. A `flock` claims the file before then without barring PX4.
    """
    import fcntl  # not on Windows, where a rehearsal must still import this package

    file = os.open(LOCK_FILE.format(instance), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    held.callback(os.close, file)
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    fcntl.lockf(file, fcntl.LOCK_UN)


def _bound(port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        listener.close()
        raise
    return listener

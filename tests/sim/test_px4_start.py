import os
import socket
import subprocess
import sys
from pathlib import Path

import pymap3d
import pytest

from covey.errors import CoveyError, InputError
from covey_sim.px4 import install
from covey_sim.px4 import sitl as sitl_module
from covey_sim.px4.sitl import OFFBOARD_PORT, Sitl
from covey_sim.worlds.world import DEFAULT_ORIGIN, World

PADS = [[0, 0, 0], [10, -20, 0]]


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def lay_out(root, build="", models="share/gz/models"):
    """The files by which a PX4 is recognised."""
    put(root / build / "bin/px4", "#!/bin/sh\n")
    put(root / build / "etc/init.d-posix/rcS", "# reads PX4_PARAM_ variables")
    put(root / models / "x500/model.sdf")
    return root


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("COVEY_PX4", raising=False)
    monkeypatch.setattr(install, "PACKAGES", ())
    monkeypatch.setattr(sitl_module, "LOCK_FILE", str(tmp_path / "px4_lock-{}"))


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_PX4", str(lay_out(tmp_path / "px4-gazebo")))
    put(tmp_path / "bin/gz", "#!/bin/sh\necho 8.10.0\n")


@pytest.mark.parametrize("inside", ["", "build/px4_sitl_default", "build/px4_sitl_default/bin/px4"])
def test_a_source_build_is_found_from_any_of_its_paths(tmp_path, monkeypatch, inside):
    source = lay_out(tmp_path / "PX4", "build/px4_sitl_default", "Tools/simulation/gz/models")
    monkeypatch.setenv("COVEY_PX4", str(source / inside))
    assert install.find_px4().binary == source / "build/px4_sitl_default/bin/px4"
    assert install.find_px4().models() == source / "Tools/simulation/gz/models"


def test_the_package_is_found_through_its_wrapper_which_is_not_run(tmp_path):
    package = lay_out(tmp_path / "px4-gazebo")
    put(package / "bin/px4-gazebo")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/px4-gazebo").symlink_to(package / "bin/px4-gazebo")
    assert install.find_px4().binary == package / "bin/px4"
    assert install.find_px4().models() == package / "share/gz/models"


def test_what_is_missing_is_named_before_anything_is_written(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="px4-gazebo package"):
        Sitl(tmp_path / "out", PADS, World())
    monkeypatch.setenv("COVEY_PX4", str(lay_out(tmp_path / "px4", models="elsewhere")))
    with pytest.raises(InputError, match="Gazebo Harmonic"):
        Sitl(tmp_path / "out", PADS, World())
    put(tmp_path / "bin/gz")
    with pytest.raises(InputError, match="no x500"):
        Sitl(tmp_path / "out", PADS, World())
    assert not (tmp_path / "out").exists()


def test_two_flights_share_no_port_and_no_partition(tmp_path, installed):
    with Sitl(tmp_path / "a", PADS, World()) as one, Sitl(tmp_path / "b", PADS, World()) as other:
        assert len({*one.endpoints, *other.endpoints}) == 4
        assert len({spec.env["GZ_PARTITION"] for spec in one.processes + other.processes}) == 2
        assert {spec.env["GZ_IP"] for spec in one.processes} == {"127.0.0.1"}
        assert one.system_ids == [instance + 1 for instance in one.instances]


def test_a_killed_simulator_leaves_no_scratch_folder_and_keeps_its_logs(tmp_path, installed):
    program = f"""
import os, pathlib
from covey_sim.px4.sitl import Sitl, World
sitl = Sitl(pathlib.Path({str(tmp_path)!r}), {PADS}, World())
(sitl.processes[-1].cwd / "log/flight.ulg").touch()
print(sitl.processes[-1].cwd.parent, end="", flush=True)
os.kill(os.getpid(), 9)
"""
    # Its output stays open until whatever it started has ended too.
    killed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert killed.returncode == -9 and "covey-px4-" in killed.stdout
    assert not Path(killed.stdout).exists() and (tmp_path / "px4/1/log/flight.ulg").exists()


def test_an_instance_that_another_px4_runs_is_passed_over(tmp_path, installed):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other_px4:
        with Sitl(tmp_path, PADS[:1], World()) as first:
            other_px4.bind(("127.0.0.1", OFFBOARD_PORT + first.instances[0]))
        with Sitl(tmp_path, PADS, World()) as second:
            assert first.instances[0] not in second.instances


@pytest.mark.parametrize("lock", ["flock", "lockf"], ids=["a flight that is starting", "a running PX4"])
def test_an_instance_that_is_taken_in_another_network_namespace_is_passed_over(tmp_path, installed, lock):
    with Sitl(tmp_path, PADS[:1], World()) as first:
        path = sitl_module.LOCK_FILE.format(first.instances[0])
    program = f"import fcntl; fcntl.{lock}(file := open({path!r}, 'w'), fcntl.LOCK_EX); print(); input()"
    argv = [sys.executable, "-u", "-c", program]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with Sitl(tmp_path, PADS, World()) as second:
            holder.communicate(b"\n")
    assert first.instances[0] not in second.instances


@pytest.mark.parametrize("logs", ["log", "fs/log"])
def test_ulogs_are_kept_wherever_this_px4_writes_them(tmp_path, installed, logs):
    with Sitl(tmp_path, PADS[:1], World()) as sitl:
        put(sitl.processes[-1].cwd / logs / "2026-01-01/flight.ulg")
    assert [path.name for path in sitl.ulogs()[0]] == ["flight.ulg"]


def test_a_px4_that_would_ignore_its_parameters_is_refused(tmp_path, installed):
    put(tmp_path / "px4-gazebo/etc/init.d-posix/rcS", "#!/bin/sh\n")
    with pytest.raises(InputError, match="too old"):
        Sitl(tmp_path / "out", PADS, World())


def test_sih_vehicles_start_on_their_pads_whatever_the_shell_has_set(tmp_path, installed, monkeypatch):
    monkeypatch.setenv("PX4_SYS_AUTOSTART", "4001")
    with Sitl(tmp_path, PADS, World(), gazebo=False) as sitl:
        for spec, pad in zip(sitl.processes, PADS, strict=True):
            home = [float(spec.env[f"PX4_HOME_{part}"]) for part in ("LAT", "LON", "ALT")]
            assert pymap3d.geodetic2enu(*home, *DEFAULT_ORIGIN) == pytest.approx(pad, abs=0.01)
            assert "PX4_SYS_AUTOSTART" not in spec.env
    assert not sitl.processes[0].cwd.exists()


def test_the_wait_has_a_deadline_and_names_the_log(tmp_path, installed):
    with Sitl(tmp_path, PADS, World()) as sitl:
        with pytest.raises(CoveyError, match=r"px4-0 was not up .*px4-0\.log"):
            sitl.wait_ready(0)
        with pytest.raises(CoveyError, match="stopped before"):
            sitl.wait_ready(alive=lambda: False)


def test_doctor_says_how_to_get_what_is_missing(covey_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_GAZEBO", os.fspath(tmp_path))
    status, out, _ = covey_cli("doctor", "covey", "px4", "gazebo", "ros2")
    assert status == 1
    assert [line.split()[0] for line in out.splitlines()] == ["ok", "MISSING", "MISSING", "MISSING"]
    assert all(remedy in out for remedy in ("px4-gazebo package", "micromamba create", "ROS 2 Jazzy"))
    assert covey_cli("doctor", "px5")[0] == 2


def test_doctor_passes_px4_only_with_a_gazebo_that_it_can_use(covey_cli, tmp_path, installed):
    assert covey_cli("doctor", "px4", "px4-gazebo")[0] == 0
    put(tmp_path / "bin/gz", "#!/bin/sh\necho 7.9.0\n")
    assert covey_cli("doctor", "px4", "px4-gazebo")[0] == 1

"""A real Ray cluster, in a network namespace that has loopback alone."""

import json
import os
import secrets
import shutil
import signal
import site
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import covey
from covey.runs import checkpoint
from sweeps.lab import TASK, TINY, kill_tree, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

NAMESPACE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture
def cluster(lab, tmp_path):
    """Its address, and each node's process id. What the lab starts from now on joins its namespace."""
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("this needs network namespaces")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path must be short
        # Unless it finds this file in its home, Ray tries to ask cloud metadata services who hosts it.
        Path(short, "ray_bootstrap_config.yaml").write_text("{}\n")
        lab.environment |= {
            "HOME": short,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback on Linux too
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        lab.launcher = NAMESPACE
        nodes = lab.start("python", Path(__file__).with_name("two_nodes.py"), cwd=tmp_path)
        lab.launcher = ["nsenter", "--target", nodes.pid, "--user", "--net", "--preserve-credentials"]
        yield json.loads(next(line for line in nodes.stdout if line.startswith('["')))
        kill_tree(nodes.pid)


def test_a_run_that_fits_on_no_node_is_refused(lab, cluster):
    address, _ = cluster
    sweep = lab.sweep("--set", "threads=2", "--address", address)
    assert "no Ray node has what a run needs: 2 cores" in sweep.communicate()[1]
    assert sweep.returncode == 2 and not (lab.folder / "out").exists()


def test_ctrl_c_ends_the_workers_and_clears_their_scratch_folders(lab, cluster, tmp_path):
    address, _ = cluster
    sweep = lab.sweep("--seeds", 1, "--address", address)
    [arrival] = lab.arrivals(1, sweep)
    assert list(tmp_path.glob("*/covey-run-*"))
    sweep.send_signal(signal.SIGINT)
    assert "--resume" in sweep.communicate()[1] and sweep.returncode == 130
    wait_for(lambda: not psutil.pid_exists(arrival["pid"]))
    assert not list(tmp_path.glob("*/covey-run-*"))


def test_a_sweep_on_two_nodes_outlives_a_worker_a_node_and_its_own_death(lab, cluster, tmp_path, monkeypatch):
    address, nodes = cluster
    sweep = lab.sweep("--seeds", 2, "--address", address)
    first = {arrival["node"]: arrival for arrival in lab.arrivals(2, sweep)}
    assert first.keys() == nodes.keys()
    runs = [lab.folder / f"out/runs/1/seed-{seed}" for seed in (0, 1)]
    wait_for(lambda: all((run / checkpoint.FILE).exists() for run in runs), sweep)

    os.kill(first["other"]["pid"], signal.SIGKILL)
    [again] = [arrival for arrival in lab.arrivals(3, sweep) if arrival not in first.values()]
    assert again["resumed"], "the new worker was sent the checkpoint"

    sweep.kill()
    wait_for(lambda: not psutil.pid_exists(first["head"]["pid"]) and not psutil.pid_exists(again["pid"]))
    resumed = lab.start("covey", "sweep", TASK, "--out", "out", "--resume", "--address", address)
    assert sum(arrival["resumed"] for arrival in lab.arrivals(5, resumed)) == 3

    kill_tree(nodes["other"])
    (lab.gate / "open").touch()
    output, errors = resumed.communicate()
    assert resumed.returncode == 0, errors
    assert "its worker died" in errors and "report: out/report.html" in output

    monkeypatch.syspath_prepend(lab.folder)
    for seed, run in enumerate(runs):
        unbroken = covey.train(TASK, tmp_path / f"unbroken-{seed}", seed=seed, threads=1, quiet=True, **TINY)
        assert covey.Policy(run).info.score == unbroken.info.score

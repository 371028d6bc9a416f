"""Real Ray processes, on loopback. Each test ends what it started, by id."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import covey
from covey.runs import checkpoint, curves
from covey.runs.sweep_ray import local_ray, private_environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

BIN = Path(sys.executable).parent
TASK = "gated_task:Gated"
TINY = {"steps": 16_000, "score_episodes": 8, "curve_episodes": 4, "curve_points": 2}
FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


def wait_for(condition, process=None):
    while not (value := condition()):
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.2)
    return value


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Lab:
    """A user's folder with their task in it, and the processes started from there."""

    def __init__(self, folder, short):
        self.folder, self.gate, self.short = folder / "lab", folder / "gate", short
        self.folder.mkdir()
        self.gate.mkdir()
        shutil.copy(Path(__file__).with_name("gated_task.py"), self.folder)
        self.environment = os.environ | {"RAY_TMPDIR": str(short)}
        self.started = []

    def start(self, program, *arguments, cwd=None):
        words = [str(word) for word in (BIN / program, *arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"text": True}
        process = subprocess.Popen(words, cwd=cwd or self.folder, env=self.environment, **pipes)
        self.started.append(process)
        return process

    def sweep(self, *arguments):
        gate = f"rules.gate={json.dumps(str(self.gate))}"
        return self.start("covey", "sweep", TASK, "--out", "out", "--set", gate, *FLAGS, *arguments)

    def arrivals(self, count, process):
        wait_for(lambda: len(list(self.gate.glob("*.json"))) >= count, process)
        return [json.loads(path.read_text()) for path in self.gate.glob("*.json")]


@pytest.fixture
def lab(tmp_path):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path must be short
        lab = Lab(tmp_path, Path(short))
        yield lab
        for process in lab.started:
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()


def test_a_local_sweep_stays_on_loopback_stops_on_ctrl_c_and_resumes_past_a_failing_run(lab):
    sweep = lab.sweep("--seeds", 1, "--grid", "rules.broken=false,true", "--workers", 1)
    lab.arrivals(1, sweep)
    family = psutil.Process(sweep.pid).children(recursive=True)
    sockets = [link for process in [psutil.Process(sweep.pid), *family] for link in process.net_connections()]
    assert any(link.status == psutil.CONN_LISTEN for link in sockets)
    assert {link.laddr.ip.removeprefix("::ffff:") for link in sockets} <= {"127.0.0.1", "::1"}

    sweep.send_signal(signal.SIGINT)
    assert "--resume" in sweep.communicate()[1]
    assert sweep.returncode == 130
    wait_for(lambda: not any(map(alive, family)))

    (lab.gate / "open").touch()
    resumed = lab.start("covey", "sweep", TASK, "--out", "out", "--resume")
    last_line = resumed.communicate()[1].splitlines()[-1]
    assert resumed.returncode == 1
    assert "1 of 2 runs failed" in last_line and "a mistake in the user's task" in last_line
    assert [path.parts[-3] for path in lab.folder.rglob("policy.onnx")] == ["1-broken=False"]
    assert (lab.folder / "out/report.html").exists()


def test_a_run_in_a_used_worker_equals_one_in_a_new_process(lab, tmp_path):
    sweep = lab.start("covey", "sweep", "coverage", "--out", "out", "--seeds", 2, "--workers", 1, *FLAGS)
    errors = sweep.communicate()[1]
    assert sweep.returncode == 0, errors
    runs = [lab.folder / f"out/runs/1/seed-{seed}" for seed in (0, 1)]
    writers = {next(run.glob(curves.EVENTS)).name.split(".")[-2] for run in runs}  # TensorBoard notes the pid
    assert len(writers) == 1
    alone = covey.train("coverage", tmp_path / "alone", seed=1, workers=1, quiet=True, **TINY)
    assert covey.Policy(runs[1]).sha256 == alone.sha256


def test_one_process_can_start_ray_twice_and_keeps_its_environment(lab, monkeypatch):
    import ray

    monkeypatch.setenv("RAY_TMPDIR", str(lab.short))
    home = Path.home()
    for _ in range(2):
        with local_ray(1):
            assert ray.get(ray.remote(lambda: 7).remote()) == 7
            assert Path.home() == home


def test_a_sweep_on_two_nodes_outlives_a_worker_a_node_and_its_own_death(lab, tmp_path, monkeypatch):
    (lab.short / "home").mkdir()
    lab.environment |= private_environment(lab.short / "home") | {"RAY_AUTH_MODE": "token"}
    cluster = lab.start("python", Path(__file__).with_name("two_nodes.py"), cwd=tmp_path)
    address, nodes = json.loads(next(line for line in cluster.stdout if line.startswith('["')))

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

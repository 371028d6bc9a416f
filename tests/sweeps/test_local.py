"""Sweeps on this machine's child processes."""

import os
import signal

import psutil
import pytest

import covey
from covey.runs import curves
from covey.sweeps.local import local_pool
from covey.sweeps.plan import Trial
from covey.sweeps.workers import Resources, WorkerDied
from sweeps.lab import FLAGS, TASK, TINY, alive, wait_for

SCRIPT = """
import covey

print("began")
covey.sweep("coverage", "out", seeds=2, workers=1, quiet=True, **{options})
"""


def test_a_script_with_no_main_guard_sweeps_without_ray_and_a_used_worker_is_as_good_as_new(lab, tmp_path):
    (lab.folder / "script.py").write_text(SCRIPT.format(options=TINY))
    (lab.folder / "ray.py").write_text("raise SystemExit('Ray was imported')")
    script = lab.start("python", "script.py")
    assert script.communicate() == ("began\n", "") and script.returncode == 0
    runs = [lab.folder / f"out/runs/1/seed-{seed}" for seed in (0, 1)]
    writers = {next(run.glob(curves.EVENTS)).name.split(".")[-2] for run in runs}  # TensorBoard notes the pid
    assert len(writers) == 1
    alone = covey.train("coverage", tmp_path / "alone", seed=1, workers=1, quiet=True, **TINY)
    assert covey.Policy(runs[1]).sha256 == alone.sha256


@pytest.mark.slow
def test_a_sweep_opens_no_network_socket_stops_on_ctrl_c_and_resumes_past_a_failing_run(lab):
    sweep = lab.sweep("--seeds", 1, "--grid", "rules.broken=false,true", "--workers", 1)
    lab.arrivals(1, sweep)
    family = psutil.Process(sweep.pid).children(recursive=True)
    assert family and not any(process.net_connections() for process in [psutil.Process(sweep.pid), *family])

    rival = lab.start("covey", "sweep", "coverage", "--out", "out", "--overwrite", *FLAGS)
    assert "another process is running the sweep" in rival.communicate()[1]

    sweep.send_signal(signal.SIGINT)
    assert "--resume" in sweep.communicate()[1]
    assert sweep.returncode == 130 and not any(map(alive, family))

    (lab.gate / "open").touch()
    resumed = lab.start("covey", "sweep", TASK, "--out", "out", "--resume")
    last_line = resumed.communicate()[1].splitlines()[-1]
    assert resumed.returncode == 1
    assert "1 of 2 runs failed" in last_line and "a mistake in the user's task" in last_line
    assert [path.parts[-3] for path in lab.folder.rglob("policy.onnx")] == ["1-broken=False"]
    assert (lab.folder / "out/report.html").exists()


@pytest.mark.slow
def test_a_sweep_outlives_a_worker_and_takes_its_workers_with_it_when_killed(lab, tmp_path, monkeypatch):
    sweep = lab.sweep("--seeds", 1)
    [first] = lab.arrivals(1, sweep)
    os.kill(first["pid"], signal.SIGKILL)
    [second] = [arrival for arrival in lab.arrivals(2, sweep) if arrival != first]
    assert second["resumed"]

    worker = psutil.Process(second["pid"])
    sweep.kill()
    assert "its worker died" in sweep.communicate()[1]
    wait_for(lambda: not alive(worker))

    (lab.gate / "open").touch()
    resumed = lab.start("covey", "sweep", TASK, "--out", "out", "--resume")
    errors = resumed.communicate()[1]
    assert resumed.returncode == 0, errors
    monkeypatch.syspath_prepend(lab.folder)
    unbroken = covey.train(TASK, tmp_path / "unbroken", quiet=True, **TINY)
    assert covey.Policy(lab.folder / "out/runs/1/seed-0").info.score == unbroken.info.score


def test_a_dead_worker_says_how_it_died(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text("import os\nos.write(2, b'no licence')\nos._exit(7)")
    monkeypatch.chdir(tmp_path)
    with local_pool([]) as pool:
        worker = pool.acquire(Resources(cores=1, gpus=0))
        worker.start(Trial(tmp_path / "run", {"task": "crashing:Task"}))
        with pytest.raises(WorkerDied, match="exit status 7, after no licence"):
            wait_for(lambda: worker.poll().done)


def test_each_run_gets_the_least_used_gpu():
    with local_pool(["2", "5"]) as pool:
        workers = [pool.acquire(Resources(cores=1, gpus=gpus)) for gpus in (1, 0, 1)]
        assert [worker.gpu for worker in workers] == ["2", None, "5"]
        pool.release(workers[2])
        assert pool.acquire(Resources(cores=1, gpus=1)).gpu == "5"

"""Real sweeps, as processes. Whatever is started here is ended by its id."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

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

    def __init__(self, folder):
        self.folder, self.gate = folder / "lab", folder / "gate"
        self.folder.mkdir()
        self.gate.mkdir()
        shutil.copy(Path(__file__).with_name("gated_task.py"), self.folder)
        self.environment = dict(os.environ)
        self.launcher = []  # the command that each program is started through
        self.started = []

    def start(self, program, *arguments, cwd=None):
        words = [str(word) for word in (*self.launcher, BIN / program, *arguments)]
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

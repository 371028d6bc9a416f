"""A flight that runs as its own processes, for tests that interfere with it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from flight import records

PATIENCE_S = 900
COVEY = str(Path(sys.executable).with_name("covey"))


def wait_for(condition, what):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


class Running:
    """A command that starts a flight into `out`. Leaving the block ends whatever it left."""

    def __init__(self, argv, out, env=None):
        self.out, self._log = out, out.with_suffix(".txt")
        with self._log.open("wb") as log:
            self.launcher = subprocess.Popen(
                list(map(str, argv)), env=env, stdout=log, stderr=log, start_new_session=True
            )
        self._seen = set()

    @classmethod
    def fly(cls, out, *flags, policy="coverage", steps=10_000):
        """A mission takes no `steps`: its battery ends it."""
        length = ("--set", f"rules.max_steps={steps}") if steps else ()
        return cls([COVEY, "fly", policy, "--out", out, *length, *flags], out)

    @property
    def printed(self):
        return self._log.read_text()

    def family(self):
        """Every process that the launcher has started so far, and that still lives."""
        with suppress(psutil.NoSuchProcess):
            self._seen |= set(psutil.Process(self.launcher.pid).children(recursive=True))
        return [each for each in self._seen if _alive(each)]

    def node(self, module, *arguments):
        wanted = [f"nodes.{module}", *arguments]
        for each in self.family():
            with suppress(psutil.NoSuchProcess):
                if all(any(word.endswith(part) for word in each.cmdline()[3:6:2]) for part in wanted):
                    return each
        raise AssertionError(f"no process for {wanted}")

    def until(self, condition, what):
        def check():
            self.family()
            ended = self.launcher.poll() is not None
            found = condition()
            assert found or not ended, f"it ended before {what}:\n{self.printed}"
            return found

        return wait_for(check, what)

    def steps(self):
        return sum(record["record"] == "step" for record in records.journal(self.out))

    def until_steps(self, more):
        wanted = self.steps() + more
        self.until(lambda: self.steps() >= wanted, f"step {wanted}")

    def until_event(self, kind, vehicle=None):
        def logged():
            return any(
                each.get("kind") == kind and each["vehicle"] == vehicle for each in records.journal(self.out)
            )

        self.until(logged, kind)

    def ctrl_c(self):
        """As a terminal sends it: to the whole foreground group."""
        os.killpg(self.launcher.pid, signal.SIGINT)

    def finish(self):
        """The exit status. No process may be left by then."""
        self.until(lambda: self.launcher.poll() is not None, "the end")
        assert not self.family(), self.printed
        return self.launcher.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self.family():
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.launcher.kill()
        self.launcher.wait()


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def command(name, folder):
    """`covey command`, as a process of its own, since it starts ROS."""
    return subprocess.run([COVEY, "command", name, folder], capture_output=True, text=True)


def joined(out):
    """The environment in which a process of the user's is part of that flight's ROS network."""
    printed = subprocess.check_output(["sh", "-c", '. "$0" && env -0', out / "swarm.env"], text=True)
    return dict(entry.split("=", 1) for entry in printed.split("\0") if entry)

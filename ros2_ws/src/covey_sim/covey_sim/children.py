"""Child processes that end with their parent, and that Ctrl-C does not reach."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self


def tethered(argv: Sequence[str], last_signal: str) -> list[str]:
    """The kernel sends the command this signal when its parent ends, even by `kill -9`."""
    return ["setpriv", "--pdeathsig", last_signal, "--", *argv]


class Children:
    """Closing it ends them all, the last started first, each with its whole process group."""

    def __init__(self, grace_s: float = 5.0) -> None:
        self.running: dict[str, subprocess.Popen] = {}
        self._grace_s = grace_s

    def start(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        log: Path | None,
        cwd: Path | None = None,
    ) -> None:
        """Without a `log`, it writes to this process's own output."""
        with ExitStack() as files:
            output: IO[bytes] | int | None
            try:
                output = files.enter_context(log.open("wb")) if log else None
            except OSError:  # a full disk costs the log, not the process
                output = subprocess.DEVNULL
            self.running[name] = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def send(self, name: str, number: int) -> None:
        if name in self.running:
            self.running[name].send_signal(number)

    def ended(self) -> dict[str, int]:
        """The exit status of each child that has ended since the last call."""
        statuses = {
            name: child.returncode for name, child in self.running.items() if child.poll() is not None
        }
        for name in statuses:
            _signal_group(self.running.pop(name), signal.SIGKILL)
        return statuses

    def close(self) -> None:
        for child in reversed(self.running.values()):
            _signal_group(child, signal.SIGTERM)
            _signal_group(child, signal.SIGCONT)
        try:
            deadline_s = time.monotonic() + self._grace_s
            while self.running and time.monotonic() < deadline_s:
                time.sleep(0.02)
                self.ended()
        finally:
            while self.running:
                _, child = self.running.popitem()
                _signal_group(child, signal.SIGKILL)
                child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _signal_group(child: subprocess.Popen, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(child.pid, number)

"""Workers on this machine: child processes, each on a pipe. They open no network socket."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from queue import SimpleQueue

import torch

from covey.sweeps.plan import Trial
from covey.sweeps.workers import POLL_EVERY_S, Resources, Status, WorkerDied, train_trial

# Collecting garbage less often saves a third of the time that torch takes to import.
_START = f"import gc, sys; gc.set_threshold(100_000); from {__name__} import serve; serve(int(sys.argv[1]))"


class LocalWorker:
    def __init__(self, cores: int, gpu: str | None) -> None:
        self.gpu = gpu
        self.connection, theirs = Pipe()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        environment = {"OMP_NUM_THREADS": str(cores), **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            # Autograd may not survive a fork, and multiprocessing's spawn would rerun the user's script.
            self._process = subprocess.Popen(
                [sys.executable, "-Pc", _START, str(theirs.fileno())],
                env=environment | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # or Ctrl-C would count as the run's failure
            )

    def start(self, trial: Trial) -> None:
        with suppress(ConnectionError):  # `poll` tells of the death
            self.connection.send(trial)

    def poll(self) -> Status:
        with suppress(EOFError, ConnectionError):
            if self.connection.poll():
                return self.connection.recv()
            if self._process.poll() is None:  # a fork of a dead worker may hold the pipe open
                return Status(done=False)
        self._kill()
        code = self._process.returncode
        self._stderr.seek(0)
        last_line = self._stderr.read().decode(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise WorkerDied(", after ".join([str(how), *last_line]))

    def stop(self) -> None:
        self._kill()
        self.connection.close()
        self._stderr.close()

    def _kill(self) -> None:
        """With whatever the user's task started."""
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a zombie
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class LocalPool:
    reuses_workers = True

    def __init__(self, gpus: list[str]) -> None:
        self.workers: list[LocalWorker] = []
        self._gpus = gpus

    def acquire(self, resources: Resources) -> LocalWorker:
        in_use = [worker.gpu for worker in self.workers]
        gpu = min(self._gpus, key=in_use.count, default=None) if resources.gpus else None
        self.workers.append(LocalWorker(resources.cores, gpu))
        return self.workers[-1]

    def wait(self, workers: Collection[LocalWorker]) -> list[LocalWorker]:
        wait([worker.connection for worker in workers], POLL_EVERY_S)
        return list(workers)

    def release(self, worker: LocalWorker) -> None:
        self.workers.remove(worker)
        worker.stop()


@contextmanager
def local_pool(gpus: list[str]) -> Iterator[LocalPool]:
    """Each run that wants a GPU sees only the least used of `gpus`. With none given, it sees them all."""
    pool = LocalPool(gpus)
    try:
        yield pool
    finally:
        for worker in pool.workers:
            worker.stop()


def visible_gpus() -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` names them."""
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def serve(descriptor: int) -> None:
    """The child's side: trains each trial that it is sent."""
    connection = Connection(descriptor)
    trials: SimpleQueue[Trial] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                trials.put(connection.recv())
        finally:  # the pipe closes however the sweep ends, by SIGKILL too
            os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        connection.send(Status(done=True, error=train_trial(trials.get())))
        gc.collect()  # the run may have left a replay buffer

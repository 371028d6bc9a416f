"""Workers on a Ray cluster that is already running. Nothing else imports Ray."""

import logging
import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError

from covey.errors import InputError
from covey.sweeps.actor import TrainingActor
from covey.sweeps.plan import Trial
from covey.sweeps.transfer import pack, unpack
from covey.sweeps.workers import Resources, Status, WorkerDied
from covey.terminal import counted

CONNECT_TIMEOUT_S = 5
CLEAR_TIMEOUT_S = 3


class ClusterWorker:
    """An actor, and the one call to it that is awaited."""

    def __init__(self, resources: Resources) -> None:
        remote: Any = ray.remote(num_cpus=resources.cores, num_gpus=resources.gpus)(TrainingActor)
        self.actor = remote.remote()

    def start(self, trial: Trial) -> None:
        # The answer comes when Ray has found room. Only then are the run's files read and sent.
        self._trial, self.call = trial, self.actor.version.remote()

    def poll(self) -> Status:
        try:
            reply = ray.get(self.call)
        except RayError as error:
            cause = str(error.cause if isinstance(error, RayTaskError) else error)
            raise WorkerDied(cause.strip()[-300:]) from error
        if isinstance(reply, str):
            if reply != version("covey"):
                raise InputError(f"a Ray node has Covey {reply}, and this machine has {version('covey')}")
            self.call = self.actor.start.remote(*pack(self._trial))
            return Status(done=False)
        unpack(reply.files, self._trial.folder)
        if not reply.status.done:
            self.call = self.actor.update.remote()
        return reply.status


class ClusterPool:
    reuses_workers = False

    def __init__(self) -> None:
        self.workers: list[ClusterWorker] = []

    def acquire(self, resources: Resources) -> ClusterWorker:
        self.workers.append(ClusterWorker(resources))
        return self.workers[-1]

    def wait(self, workers: Collection[ClusterWorker]) -> list[ClusterWorker]:
        by_call = {worker.call: worker for worker in workers}
        ready, _ = ray.wait(list(by_call))
        return [by_call[call] for call in ready]

    def release(self, worker: ClusterWorker) -> None:
        self.workers.remove(worker)
        ray.kill(worker.actor)


@contextmanager
def cluster_pool(address: str, needs: Iterable[Resources]) -> Iterator[ClusterPool]:
    if ray.is_initialized():
        raise InputError("this process already uses Ray: call ray.shutdown() first")
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # by cause, Ray raises connection, authentication, value and runtime errors
        ray.shutdown()
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    pool = ClusterPool()
    try:
        for resources in needs:
            _check_room(resources)
        yield pool
    finally:
        try:
            if clearing := [worker.actor.clear.remote() for worker in pool.workers]:
                ray.wait(clearing, num_returns=len(clearing), timeout=CLEAR_TIMEOUT_S)
        finally:
            ray.shutdown()  # which ends the actors


def _check_reachable(address: str) -> None:
    """Ray itself goes on trying a wrong address for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port) or parts.scheme not in ("", "ray"):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise InputError(f"--address takes HOST:PORT, ray://HOST:PORT or auto, not {address!r:.80}") from None
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def _check_room(needed: Resources) -> None:
    """Ray would let a run that fits nowhere wait for ever."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(node.get("CPU", 0) >= needed.cores and node.get("GPU", 0) >= needed.gpus for node in nodes):
        gpu = ", and a GPU" * needed.gpus
        raise InputError(f"no Ray node has what a run needs: {counted(needed.cores, 'core')}{gpu}")

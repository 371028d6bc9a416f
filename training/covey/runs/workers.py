"""The processes that share a run, over `torch.distributed`. Worker 0 leads: it alone writes files.

Each has a learner of its own, on its own episodes. Before every step of an optimizer their gradients are
averaged, so their weights stay equal.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from torch.optim.optimizer import register_optimizer_step_pre_hook

from covey.algorithms.statistics import pooled
from covey.errors import CoveyError
from covey.runs.interrupts import at_second_interrupt

ERROR = "error"  # a file in the meeting folder, with a follower's last words
_PATIENCE = timedelta(days=1)  # followers wait while the leader scores, or makes a data set
# Collecting garbage less often saves a third of the time that torch takes to import.
_FOLLOW = "import gc; gc.set_threshold(100_000); from covey.runs.follower import main; main()"


class Workers:
    """All workers must make the same calls in the same order. With one, each call just returns."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size

    @property
    def leading(self) -> bool:
        return not self.rank

    def broadcast(self, value: Any = None) -> Any:
        """The leader's value."""
        return self.scatter([value] * self.size)

    def scatter(self, values: Sequence[Any] | None) -> Any:
        """This worker's item of the leader's list."""
        if self.size == 1:
            return values[0] if values else None
        received = [None]
        distributed.scatter_object_list(received, list(values or ()) if self.leading else None)
        return received[0]

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value on the leader, and none on the others."""
        values = [value] * self.size * self.leading
        if self.size > 1:
            distributed.gather_object(value, values or None)
        return values

    def sum(self, *counts: int) -> list[int]:
        if self.size == 1:
            return list(counts)
        totals = torch.tensor(counts, dtype=torch.int64)
        distributed.all_reduce(totals)
        return totals.tolist()

    @contextmanager
    def learning_together(self) -> Iterator[None]:
        """Within it, every optimizer's gradients and every `mean_and_std` are those of all workers."""
        with ExitStack() as stack:
            if self.size > 1:
                stack.enter_context(register_optimizer_step_pre_hook(self._average_gradients))
                stack.callback(pooled.reset, pooled.set(True))
            yield

    def _average_gradients(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        parameters = [
            each for group in optimizer.param_groups for each in group["params"] if each.requires_grad
        ]
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        flat = torch.cat([gradient.flatten() for gradient in gradients]).div_(self.size)
        distributed.all_reduce(flat)
        for parameter, part in zip(
            parameters, flat.split([each.numel() for each in parameters]), strict=True
        ):
            parameter.grad = part.view_as(parameter)


def _join(**how: Any) -> None:
    """Gloo's threads inherit a policy under which they preempt nobody.

    With as many workers as cores, an exchange otherwise takes several times as long.
    """
    with ExitStack() as stack:
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        distributed.init_process_group("gloo", timeout=_PATIENCE, **how)


@contextmanager
def join_torchrun() -> Iterator[Workers]:
    with ExitStack() as stack:
        if not distributed.is_initialized():
            _join()
            stack.callback(distributed.destroy_process_group)
        yield Workers(distributed.get_rank(), distributed.get_world_size())


def join_locally(folder: Path, rank: int, size: int) -> Workers:
    """They meet in a private folder, and talk over the loopback interface alone."""
    before = os.environ.get("GLOO_SOCKET_IFNAME")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    try:
        store = distributed.FileStore(str(folder / "store"), size)
        _join(store=store, rank=rank, world_size=size)
    finally:
        del os.environ["GLOO_SOCKET_IFNAME"]
        os.environ.update({"GLOO_SOCKET_IFNAME": before} if before else {})
    return Workers(rank, size)


@contextmanager
def start_workers(size: int) -> Iterator[Workers]:
    """Lead a run on this machine. The followers are gone when it ends."""
    if size == 1:
        yield Workers()
        return
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="covey-workers-")))
        followers = [stack.enter_context(_follower(folder, rank, size)) for rank in range(1, size)]

        def kill_followers() -> None:
            for follower in followers:
                follower.kill()

        stack.enter_context(at_second_interrupt(kill_followers))  # one that hangs would hold the leader too
        # Joining would wait for ever for one that died as it started.
        while not all((folder / str(rank)).exists() for rank in range(1, size)):
            if any(follower.poll() is not None for follower in followers):
                raise _failure(folder)
            time.sleep(0.01)
        workers = join_locally(folder, 0, size)
        stack.callback(distributed.destroy_process_group)
        try:
            yield workers
        except RuntimeError as error:
            if "gloo" not in str(error):  # gloo's errors have no class of their own
                raise
            raise _failure(folder) from None


@contextmanager
def _follower(folder: Path, rank: int, size: int) -> Iterator[subprocess.Popen]:
    # Autograd may not survive a fork, and multiprocessing's spawn would run the user's script again.
    with subprocess.Popen(
        [sys.executable, "-Pc", _FOLLOW, folder, str(rank), str(size)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the leader, which saves every worker's state
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _failure(folder: Path) -> CoveyError:
    if (folder / ERROR).exists():
        return CoveyError(f"a worker failed: {(folder / ERROR).read_text()}")
    return CoveyError("a worker of this run has died: add --resume to go on")

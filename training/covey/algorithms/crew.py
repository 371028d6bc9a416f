"""The processes that share one run: each learns from its own experience, and all take the mean step."""

import mmap
import os
import pickle
import select
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import Tensor

from covey.errors import CoveyError

_SPIN_S = 0.005  # waking a sleeping core takes longer than most waits last


class Crew:
    """One worker's side. Every worker must make the same calls in the same order.

    Worker 0 leads: it has a link to each of the others, and they have one to it. `memory` is a file that
    all have open. A crew of one needs neither.
    """

    def __init__(
        self, rank: int = 0, size: int = 1, links: Sequence[Connection] = (), memory: int = -1
    ) -> None:
        self.rank, self.size, self.links = rank, size, links
        self._memory, self._allotted = memory, 0

    def shared(self, count: int) -> Tensor:
        """Zeros [workers, count] that every worker sees."""
        if self.size == 1:
            return torch.zeros(1, count)
        first, length = self._allotted, 4 * self.size * count
        self._allotted += length + -length % mmap.ALLOCATIONGRANULARITY
        os.posix_fallocate(self._memory, first, length)
        return torch.frombuffer(mmap.mmap(self._memory, length, offset=first), dtype=torch.float32).view(
            self.size, count
        )

    def tell(self, message: Any = None) -> Any:
        """The leader's message, on every worker. The leader does not wait."""
        if self.rank:
            return self._hear()[0]
        self.send(message)
        return message

    def collect(self, value: Any = None) -> list[Any]:
        """Every worker's value, on the leader alone. The others do not wait."""
        if self.rank:
            self.send(value)
            return []
        return [value, *self._hear()]

    def exchange(self, value: Any = None) -> list[Any]:
        """Every worker's value, on every worker. None goes on until all have come this far."""
        return self.tell(self.collect(value))

    def send(self, message: Any) -> None:
        """An exception is raised where it is heard."""
        for link in self.links:
            try:
                link.send_bytes(pickle.dumps(message))
            except ConnectionError:
                self._hear()  # its last words say why

    def _hear(self) -> list[Any]:
        messages = []
        for link in self.links:
            waiting, until = select.poll(), time.perf_counter() + _SPIN_S
            waiting.register(link, select.POLLIN)
            while not waiting.poll(0) and time.perf_counter() < until:
                os.sched_yield()
            try:
                messages.append(pickle.loads(link.recv_bytes()))
            except (EOFError, OSError):
                raise CoveyError("a worker of this run has died: add --resume to go on") from None
            if isinstance(messages[-1], Exception):
                raise messages[-1]
        return messages

"""The one or two processes that share a run, and how they reach each other."""

import mmap
import os
import pickle
import select
import time
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import Tensor

from covey.errors import CoveyError

_SPIN_S = 0.005  # waking a sleeping core takes longer than most waits last


class Link:
    """Messages to and from the other worker, in order. An exception is raised where it is heard."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._waiting = connection, select.poll()
        self._waiting.register(connection, select.POLLIN)

    def send(self, message: Any) -> None:
        try:
            self._connection.send_bytes(pickle.dumps(message))
        except ConnectionError:
            while True:  # its last words say why it left
                self.hear()

    def hear(self) -> Any:
        until = time.perf_counter() + _SPIN_S
        while not self._waiting.poll(0) and time.perf_counter() < until:
            os.sched_yield()
        try:
            message = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise CoveyError("this run's other worker has died: add --resume to go on") from None
        if isinstance(message, Exception):
            raise message
        return message


class Crew:
    """A worker alone. Both workers of a `Pair` must make the same calls in the same order."""

    rank, size = 0, 1

    def tell(self, message: Any = None) -> Any:
        """The leader's message, on every worker. The leader does not wait."""
        return message

    def collect(self, value: Any) -> list[Any]:
        """Every worker's value, on the leader alone. The other does not wait."""
        return [value]

    def exchange(self, value: Any) -> list[Any]:
        """Every worker's value, on every worker."""
        return self.tell(self.collect(value))


class Pair(Crew):
    """Worker 0 leads. `signals` announce gradients, which may be heard late, and `memory` holds them."""

    size = 2

    def __init__(self, rank: int, messages: Connection, signals: Connection, memory: int) -> None:
        self.rank, self.messages, self.signals = rank, Link(messages), Link(signals)
        self._memory, self._allotted = memory, 0

    def tell(self, message: Any = None) -> Any:
        if self.rank:
            return self.messages.hear()
        self.messages.send(message)
        return message

    def collect(self, value: Any) -> list[Any]:
        if not self.rank:
            return [value, self.messages.hear()]
        self.messages.send(value)
        return []

    def shared(self, count: int) -> Tensor:
        """A new vector that both workers see."""
        first, length = self._allotted, 4 * count
        self._allotted += length + -length % mmap.ALLOCATIONGRANULARITY
        os.posix_fallocate(self._memory, first, length)
        return torch.frombuffer(mmap.mmap(self._memory, length, offset=first), dtype=torch.float32)

"""The one or two processes that share a run, and how they reach each other."""

import mmap
import os
import pickle
import select
import time
from contextlib import suppress
from socket import socket
from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey.errors import CoveyError

_SPIN_S = 0.005  # waking a sleeping core takes longer than most waits last


class Link:
    """Messages to and from the other worker, in order. An exception is raised where it is heard."""

    def __init__(self, connection: socket) -> None:
        self._connection, self._waiting = connection, select.poll()
        self._waiting.register(connection, select.POLLIN)

    def send(self, message: Any) -> None:
        try:
            data = pickle.dumps(message, protocol=5)
            self._connection.sendall(len(data).to_bytes(8))
            self._connection.sendall(data)
        except ConnectionError:
            while True:  # its last words say why it left
                self.hear()

    def hear(self) -> Any:
        until = time.perf_counter() + _SPIN_S
        while not self._waiting.poll(0) and time.perf_counter() < until:
            os.sched_yield()
        message = pickle.loads(self._read(int.from_bytes(self._read(8))))
        if isinstance(message, Exception):
            raise message
        return message

    def _read(self, count: int) -> memoryview:
        """In place: multiprocessing's connections take seconds over a replay buffer."""
        data = left = np.empty(count, np.uint8).data
        with suppress(ConnectionError):
            while left and (got := self._connection.recv_into(left)):
                left = left[got:]
        if left:
            raise CoveyError("this run's other worker has died: add --resume to go on")
        return data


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

    def __init__(self, rank: int, messages: socket, signals: socket, memory: int) -> None:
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

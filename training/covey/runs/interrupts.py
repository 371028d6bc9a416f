"""Ctrl-C during a run: wait a moment for a point where it can be saved."""

import _thread
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Self

GRACE_S = 1.0


class DeferredInterrupt:
    """The first Ctrl-C sets `asked`. It is raised if `heed` does not follow soon, or at a second."""

    def __init__(self) -> None:
        self.asked = False
        self._timer = threading.Timer(GRACE_S, _thread.interrupt_main)
        self._before: Any = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.heed()
        if self._before is not None:
            signal.signal(signal.SIGINT, self._before)

    def heed(self) -> None:
        self._timer.cancel()

    def _handle(self, *_: Any) -> None:
        if self.asked:
            raise KeyboardInterrupt
        self.asked = True
        self._timer.start()


@contextmanager
def at_second_interrupt(act: Callable[[], None]) -> Iterator[None]:
    """Act from another thread, since no handler runs while the main one waits in compiled code."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def watch() -> None:
        with reader:
            signals = b""
            while arrived := reader.recv(64):
                signals += arrived
                if signals.count(signal.SIGINT) > 1:
                    act()

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    before = signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        writer.close()

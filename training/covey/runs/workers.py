"""A run's second worker: how it is started, and what it does."""

import os
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from socket import socket, socketpair

from covey.algorithms.crew import Crew, Pair
from covey.errors import CoveyError
from covey.runs.loop import Loop

# Collecting garbage less often saves a third of the time that torch takes to import.
_START = (
    f"import gc, sys; gc.set_threshold(100_000); from {__name__} import work; work(*map(int, sys.argv[1:]))"
)


@contextmanager
def crew_of(size: int) -> Iterator[Crew]:
    """The leader's side. The other waits to be told a `Loop`'s arguments."""
    if size == 1:
        yield Crew()
        return
    with ExitStack() as stack:
        memory = os.memfd_create("covey-gradients")
        stack.callback(os.close, memory)
        (messages, their_messages), (signals, their_signals) = socketpair(), socketpair()
        pair = Pair(0, stack.enter_context(messages), stack.enter_context(signals), memory)
        with their_messages, their_signals:
            inherited = their_messages.fileno(), their_signals.fileno(), memory
            # Autograd may not survive a fork, and multiprocessing's spawn would rerun the user's script.
            process = subprocess.Popen(
                [sys.executable, "-Pc", _START, *map(str, inherited)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=inherited,
                start_new_session=True,  # Ctrl-C is for the leader, which saves both workers' state
            )
        stack.callback(process.wait)
        stack.callback(process.kill)
        yield pair


def work(messages: int, signals: int, memory: int) -> None:
    pair = Pair(1, socket(fileno=messages), socket(fileno=signals), memory)
    try:
        while True:
            config, folder, init_from = pair.tell()
            Loop(config, folder, init_from, crew=pair).follow()
    except Exception as error:
        failure = CoveyError(f"the second worker failed: {traceback.format_exc()}")
        for link in (pair.messages, pair.signals):
            with suppress(CoveyError):  # the leader may be what has gone
                link.send(error if isinstance(error, CoveyError) else failure)

"""Starts the other processes of a run that has several workers. Run as a module, it is one of them."""

import os
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

from covey.algorithms.crew import Crew
from covey.errors import CoveyError, InputError


@contextmanager
def crew_of(size: int) -> Iterator[Crew]:
    """The leader's side. The others wait to be told a `Loop`'s arguments."""
    if size == 1:
        yield Crew()
        return
    if sys.platform != "linux":
        raise InputError(f"workers = {size} needs Linux")
    with ExitStack() as stack:
        memory, links = os.memfd_create("covey-gradients"), []
        stack.callback(os.close, memory)
        for rank in range(1, size):
            ours, theirs = Pipe()
            links.append(stack.enter_context(ours))
            # Autograd may not survive a fork, and multiprocessing's spawn would rerun the user's script.
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-Pm", __name__, *map(str, (rank, size, theirs.fileno(), memory))],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.DEVNULL,
                    pass_fds=(theirs.fileno(), memory),
                    start_new_session=True,  # Ctrl-C is for the leader, which saves everyone's state
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
        yield Crew(0, size, links, memory)


def _work(rank: int, size: int, link: int, memory: int) -> None:
    from covey.runs.loop import Loop

    crew = Crew(rank, size, [Connection(link)], memory)
    try:
        while True:
            Loop(*crew.tell(), crew=crew).follow()
    except Exception as error:
        failure = CoveyError(f"worker {rank} failed: {traceback.format_exc()}")
        with suppress(CoveyError):  # the leader may be what has gone
            crew.send(error if isinstance(error, CoveyError) else failure)


if __name__ == "__main__":
    _work(*map(int, sys.argv[1:]))

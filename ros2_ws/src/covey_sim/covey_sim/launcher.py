"""Runs a flight's processes, and sees that none outlives it."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from covey_flight.console import say
from covey_sim.children import Children
from covey_sim.interrupts import first_ctrl_c
from covey_sim.processes import MISSION, Flight
from covey_sim.swarm import FlyOptions

STRAGGLER_S = 120.0  # how long a process may go on once no vehicle can still be flying
_PLAIN_LOG = {
    "RCUTILS_CONSOLE_OUTPUT_FORMAT": "{message}",
    "RCUTILS_LOGGING_USE_STDOUT": "1",
    "RCUTILS_LOGGING_BUFFERED_STREAM": "0",
}


def fly(policy: str | Path, out: str | Path, *, quiet: bool = True, **options: Any) -> dict[str, Any]:
    """Fly into the folder `out`, and return the summary. `options` are the command's flags."""
    flight = Flight(policy, Path(out), FlyOptions.parse(options))
    if not quiet:
        say(flight.greeting, sys.stdout)
    try:
        with suppress(KeyboardInterrupt), Children(grace_s=10) as children, first_ctrl_c() as pressed:
            for name, argv in flight.processes:
                shown = name in flight.shown and not quiet
                env = {**os.environ, **flight.environment, **(_PLAIN_LOG if shown else {})}
                children.start(name, argv, env, None if shown else flight.logs / f"{name}.log")
            _supervise(flight, children, pressed)
    except BaseException:
        flight.retire_key()
        raise
    return flight.conclude()


def _supervise(flight: Flight, children: Children, pressed: list[bool]) -> None:
    give_up_s = float("inf")
    while children.running and time.monotonic() < give_up_s:
        time.sleep(0.05)
        signals = flight.interrupt() if pressed and pressed.pop() else {}
        for name, status in children.ended().items():
            signals |= flight.ended(name, status)
        for name, number in signals.items():
            children.send(name, number)
        if flight.plan.simulated and flight.recorded:
            return
        if flight.deserted:
            give_up_s = min(give_up_s, time.monotonic() + STRAGGLER_S)
        elif MISSION in flight.statuses:
            give_up_s = min(give_up_s, time.monotonic() + flight.longest_way_home_s + STRAGGLER_S)

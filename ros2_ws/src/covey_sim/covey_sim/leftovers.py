"""Gives an autopilot its parameters back, where a vehicle's process died before it could."""

import json
import time
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from covey.errors import CoveyError
from covey_flight.endpoint import Connection
from covey_flight.onboard import setup
from covey_flight.onboard.link import Link
from covey_flight.onboard.roster import LISTEN_S
from covey_flight.plan import TICK_S, FlightPlan, changed_parameters_file

LANDING_S = 90.0


def restore_parameters(plan: FlightPlan, folder: Path) -> list[str]:
    """Returns what the user must put right by hand."""
    problems = []
    for vehicle, endpoint in enumerate(plan.endpoints):
        path = changed_parameters_file(folder, vehicle)
        if path.exists():
            originals = json.loads(path.read_text())
            with suppress(CoveyError), closing(Connection(endpoint)) as connection:
                _converse(connection, originals, path)
            if path.exists():
                values = ", ".join(f"{name} to {value}" for name, value in originals.items())
                problems.append(f"vehicle {vehicle}'s autopilot could not be reached: set {values}")
    return problems


def _converse(connection: Connection, originals: dict[str, float], path: Path) -> None:
    link = Link()
    link.expect(connection.system)
    link.roster.listen_s = LISTEN_S  # another vehicle's autopilot must not get these values
    link.now_s = time.monotonic()

    def exchange() -> Generator:
        # A failsafe that is still landing it needs the values that Covey set.
        if (
            (yield from setup.until(link, lambda: link.system, 5 + LISTEN_S, link.send_heartbeat))
            and (yield from setup.until(link, lambda: not (link.armed and link.in_failsafe), LANDING_S))
            and (yield from setup.set_parameters(link, originals))
        ):
            path.unlink()

    for _ in exchange():
        for packet in link.drain():
            connection.write(packet)
        time.sleep(TICK_S)
        link.receive(time.monotonic(), connection.read())

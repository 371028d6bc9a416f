"""`covey command`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from covey.errors import CoveyError


def command(
    name: Annotated[str, Argument(metavar="COMMAND", help="start, hold, resume, home or land.")],
    folder: Annotated[
        Path, Argument(help="The flight's folder, or any that holds a copy of its swarm.json.")
    ],
) -> None:
    """Command a swarm that `covey fly` is flying."""
    from covey.terminal import printable
    from covey_flight.nodes.crew import ask

    if refusal := ask(folder, name):
        raise CoveyError(f"{name} was refused: {printable(refusal)}")
    print(f"{name}: accepted")

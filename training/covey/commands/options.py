"""Options and output that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PolicyName = Annotated[
    str, Argument(metavar="POLICY", help="A policy file, a run's folder, or a task with a shipped policy.")
]
Vehicles = Annotated[int | None, Option(help="Team size, if not the task's or the policy's own.")]
Loss = Annotated[float | None, Option(help="Share of messages between vehicles that is lost.")]
RadioFile = Annotated[Path | None, Option("--radio", help="TOML with range, delay, burst loss and deadline.")]
SITE_HELP = "A site TOML, or a fence file: .plan, KML, KMZ, GeoJSON, Shapefile, GeoPackage, GPX and others."
SiteFile = Annotated[Path | None, Option("--site", help=SITE_HELP)]
OwnTask = Annotated[
    str | None, Option("--task", help="module:callable of your own task. A file never makes Covey import it.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output of this command.")]


def format_scores(scores: Mapping[str, float | None]) -> str:
    return ", ".join(
        f"{name} {'none' if value is None else format(value, '.4g')}" for name, value in scores.items()
    )

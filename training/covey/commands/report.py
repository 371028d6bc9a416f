"""`covey report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="One flight, or any runs and sweeps.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Default: DIR/report.html, or comparison.html for several folders."),
    ] = None,
    metric: Annotated[
        str | None, Option(help="The score to compare runs by, if not the task's main one.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file that is in the way.")] = False,
) -> None:
    """Compare runs, or build a flight's page."""
    from covey.reports.report import report

    result = report(*folders, out=out, metric=metric, overwrite=overwrite)
    print(json.dumps(result.data) if as_json else result)

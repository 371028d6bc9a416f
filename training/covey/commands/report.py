"""`covey report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.commands.options import OwnTask


def command(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="One flight, or any runs and sweeps.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Default: DIR/report.html, or comparison.html for several folders."),
    ] = None,
    metric: Annotated[
        str | None, Option(help="The score to compare runs by, if not the task's main one.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also draw the runs' figures for a paper, with baselines.")
    ] = None,
    figure_format: Annotated[
        str | None, Option("--format", metavar="pdf|svg", help="Of the figures. Default pdf.")
    ] = None,
    task: OwnTask = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that are in the way.")] = False,
) -> None:
    """Compare runs, or build a flight's page."""
    from covey.reports.report import report

    result = report(
        *folders,
        out=out,
        metric=metric,
        figures=figures,
        figure_format=figure_format,
        task=task,
        overwrite=overwrite,
    )
    print(json.dumps(result.data) if as_json else result)

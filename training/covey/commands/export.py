"""`covey export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.commands.options import Overwrite, OwnTask, format_scores


def command(
    run: Annotated[Path, Argument(metavar="DIR", help="A run's folder, finished or not.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    task: OwnTask = None,
    trust: Annotated[
        bool, Option("--trust", help="Load the algorithm or network of your own that the run names.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's latest checkpoint as a policy file."""
    from covey.runs.export import export

    policy = export(run, out, task=task, trust=trust, overwrite=overwrite)
    print(f"{policy.path}: {format_scores(policy.info.score)}")

"""`covey sweep`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from covey.commands.options import Overwrite, SiteFile


def command(
    task: Annotated[str, Argument(metavar="TASK", help="As for train.")],
    out: Annotated[Path, Option(metavar="DIR", help="The sweep's folder.")],
    seeds: Annotated[int | None, Option(help="How many runs of each variant. Default 5.")] = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Values to try, such as algo=ppo,mappo. Every combination runs."),
    ] = None,
    algo: Annotated[str | None, Option(help="As for train.")] = None,
    preset: Annotated[str | None, Option(help="As for train.")] = None,
    steps: Annotated[int | None, Option(help="Of each run.")] = None,
    config: Annotated[
        Path | None, Option(help="Train's TOML file; it may also hold seeds and [grid].")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A config key, for every run.")
    ] = None,
    site: SiteFile = None,
    address: Annotated[
        str | None, Option(help="A Ray cluster: HOST:PORT, ray://HOST:PORT or auto. Default: this machine.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Runs at once; by default, all that fit. --set workers=N is each run's.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Finish the folder's sweep.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train many seeds and settings, and compare them."""
    from covey.config import merged, parse_assignments, read_toml
    from covey.sweeps.plan import parse_grid

    flags = {"algo": algo, "preset": preset, "steps": steps}
    given = merged(read_toml(config) if config else {}, flags, parse_assignments(assignments or []))
    choices = parse_grid(grid or [])

    from covey.reports.sweep import sweep

    try:
        result = sweep(
            task,
            out,
            seeds=seeds,
            grid=choices,
            config=given,
            site=site,
            address=address,
            workers=workers,
            resume=resume,
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        print("covey: stopped: add --resume to go on", file=sys.stderr)
        raise Exit(130) from None
    print(result)

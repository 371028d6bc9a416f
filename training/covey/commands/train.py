"""`covey train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from covey.algorithms.registry import ALGORITHMS
from covey.commands.options import Loss, Overwrite, RadioFile, SiteFile, Vehicles, format_scores
from covey.commands.output import PlainOutput
from covey.errors import InputError
from covey.tasks.registry import BUILT_IN, DATA


def command(
    task: Annotated[str, Argument(metavar="TASK", help=f"{', '.join(BUILT_IN)}, or module:callable.")],
    out: Annotated[
        Path | None, Option(help="The run's folder; the policy is DIR/policy.onnx.", metavar="DIR")
    ] = None,
    algo: Annotated[str | None, Option(help=f"{', '.join(ALGORITHMS)}, or module:Class.")] = None,
    preset: Annotated[str | None, Option(help="tuned (the default) or paper.")] = None,
    seed: Annotated[int | None, Option(help="Default 0.")] = None,
    steps: Annotated[int | None, Option(help="Environment steps; updates for an offline algorithm.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file; flags win over it.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any config key, such as settings.lr=0.001."),
    ] = None,
    vehicles: Vehicles = None,
    loss: Loss = None,
    radio: RadioFile = None,
    site: SiteFile = None,
    init_from: Annotated[Path | None, Option(help="Start from this run's weights.")] = None,
    dataset: Annotated[str | None, Option(help="A Minari data set's folder or id, to learn offline.")] = None,
    device: Annotated[str | None, Option(help="cpu (the default), cuda or mps.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    overwrite: Overwrite = False,
    show_config: Annotated[
        bool, Option("--show-config", help="Print the whole config as TOML and stop.")
    ] = False,
) -> None:
    """Train a policy and export it."""
    from covey.config import merged, parse_assignments, read_toml

    flags = {
        "algo": algo,
        "preset": preset,
        "seed": seed,
        "steps": steps,
        "device": device,
        "dataset": dataset,
    }
    given = merged(
        read_toml(config) if config else {},
        {"radio": read_toml(radio) if radio else None, "init_from": init_from and str(init_from)},
        flags | {"rules": {"vehicles": vehicles}, "radio": {"loss": loss}},
        parse_assignments(assignments or []),
    )
    if show_config:
        from covey.runs.config import resolve
        from covey.runs.train import on_site

        given, notices = on_site(merged(given, {"task": task}), site)
        print(resolve(given).to_toml(), end="")
        for notice in notices:
            print(notice, file=PlainOutput(sys.stderr))
        return
    if out is None:
        raise InputError("give --out DIR, the folder for this run")

    from covey.runs.train import train

    try:
        policy = train(task, out, config=given, site=site, resume=resume, overwrite=overwrite)
    except KeyboardInterrupt as stop:
        print(f"covey: {str(stop) or 'stopped: add --resume to go on'}", file=sys.stderr)
        raise Exit(130) from None
    info = policy.info
    scored = f"{format_scores(info.score)} over {info.score_episodes} unseen episodes"
    print(f"{policy.path}: {'no score yet: see covey eval --task' if task == DATA else scored}")

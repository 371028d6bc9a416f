"""`covey dataset`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.commands.options import Overwrite, format_scores
from covey.commands.rule_changes import RuleChanges, parse_rule_changes


def command(
    task: Annotated[str, Argument(metavar="TASK", help="A task of one vehicle with continuous actions.")],
    out: Annotated[Path, Option(metavar="DIR", help="The data set's folder.")],
    flights: Annotated[
        list[Path] | None, Argument(metavar="[FLIGHT]...", help="Folders of recorded flights to take in.")
    ] = None,
    episodes: Annotated[int | None, Option(help="How many to play: 4,000, or none beside flights.")] = None,
    expert_share: Annotated[
        float | None, Option(help="The expert's share of them; the rest are random. Default 0.5.")
    ] = None,
    expert: Annotated[
        str | None, Option(help="A policy file or a baseline's name. Without it, an expert is trained first.")
    ] = None,
    expert_preset: Annotated[str | None, Option(help="The preset of td3-online that trains it.")] = None,
    expert_steps: Annotated[int | None, Option(help="Its steps, if not the preset's.")] = None,
    noise: Annotated[
        float | None, Option(help="On the expert's actions, in units of half their range. Default 0.2.")
    ] = None,
    seed: Annotated[int, Option(help="Of the expert's training and of the episodes.")] = 0,
    assignments: RuleChanges = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a Minari data set from an expert, a random policy or recorded flights."""
    from covey.runs.datasets import make_dataset

    sources = make_dataset(
        task,
        out,
        flights=flights or (),
        expert=expert,
        seed=seed,
        rules=parse_rule_changes(assignments),
        overwrite=overwrite,
        episodes=episodes,
        expert_share=expert_share,
        expert_preset=expert_preset,
        expert_steps=expert_steps,
        noise=noise,
    )
    print(f"{out}: a Minari data set of {task}")
    for name, source in sources.items():
        print(
            f"  {name:<7}{source.episodes:,} episodes, {source.steps:,} steps: {format_scores(source.scores)}"
        )

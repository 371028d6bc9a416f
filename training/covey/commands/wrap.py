"""`covey wrap`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.commands.options import Overwrite, format_scores
from covey.commands.rule_changes import RuleChanges, parse_rule_changes


def command(
    model: Annotated[Path, Argument(metavar="MODEL.onnx", help="A plain ONNX model of one input.")],
    task: Annotated[str, Option(help="The task that it was trained on: a built-in one, or module:callable.")],
    out: Annotated[Path, Option(help="The policy file to write.")],
    output: Annotated[
        str | None, Option(help="Which of the model's outputs to use, if not the first.")
    ] = None,
    assignments: RuleChanges = None,
    episodes: Annotated[int, Option(help="How many unseen episodes it is scored on.")] = 1000,
    overwrite: Overwrite = False,
) -> None:
    """Make a policy file from a model that was trained elsewhere."""
    from covey.exporting.wrap import wrap

    rules = parse_rule_changes(assignments)
    policy = wrap(model, task, out, rules=rules, output=output, episodes=episodes, overwrite=overwrite)
    print(f"{policy.path}: {format_scores(policy.info.score)} over {episodes} unseen episodes")

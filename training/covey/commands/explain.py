"""`covey explain`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from covey.commands.options import Loss, Overwrite, OwnTask, PolicyName, RadioFile, Vehicles
from covey.commands.rule_changes import RuleChanges, parse_rule_changes


def command(
    policy: PolicyName,
    step: Annotated[int, Option(help="The decision made after this many steps.")] = 0,
    vehicle: Annotated[int, Option(help="Whose decision; vehicles count from 0.")] = 0,
    episode: Annotated[int, Option(help="Of the seed's episodes, or of the flight's.")] = 0,
    action: Annotated[str | None, Option(help="Explain this action's value, not the chosen one's.")] = None,
    flight: Annotated[Path | None, Option(metavar="DIR", help="Explain a recorded flight.")] = None,
    seed: Annotated[int | None, Option(help="Which episodes, as in eval. Default 0.")] = None,
    vehicles: Vehicles = None,
    loss: Loss = None,
    radio: RadioFile = None,
    assignments: RuleChanges = None,
    task: OwnTask = None,
    top: Annotated[int, Option(min=1, help="How many features the table and the picture show.")] = 15,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, with every derivative.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Draw it to a .png, .svg or .pdf file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show which observed features drive a policy's decision."""
    from covey.explaining.explanation import explain
    from covey.explaining.table import table
    from covey.policy.radio import Radio

    if out:
        from covey.explaining.picture import check_picture_file

        check_picture_file(out, overwrite)
    explanation = explain(
        policy,
        step=step,
        vehicle=vehicle,
        episode=episode,
        action=action,
        flight=flight,
        seed=seed,
        vehicles=vehicles,
        rules=parse_rule_changes(assignments),
        radio=Radio.from_options(radio, loss) if radio or loss is not None else None,
        task=task,
    )
    if out:
        explanation.draw(out, top, overwrite)
    if as_json:
        print(json.dumps(explanation.summary()))
        return
    print(table(explanation, top))
    print(f"\nPicture: {out}" if out else "\nAdd --out FILE.png for a picture beside the scene.")

"""`covey eval`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from covey.commands.options import Loss, Overwrite, OwnTask, PolicyName, RadioFile, SiteFile, Vehicles
from covey.commands.output import PlainOutput
from covey.commands.rule_changes import RuleChanges, parse_rule_changes
from covey.errors import InputError
from covey.terminal import counted


def command(
    policy: PolicyName,
    episodes: Annotated[int, Option(help="How many unseen episodes.")] = 1000,
    seed: Annotated[int, Option(help="Which episodes; a flight with this seed flies the same ones.")] = 0,
    vehicles: Vehicles = None,
    loss: Loss = None,
    radio: RadioFile = None,
    site: SiteFile = None,
    assignments: RuleChanges = None,
    baseline: Annotated[str | None, Option(help="Score this scripted policy; POLICY is then a task.")] = None,
    task: OwnTask = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    trace: Annotated[Path | None, Option(help="Write every position to this .npz file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a policy on unseen episodes."""
    import numpy as np

    from covey.evaluation.evaluate import evaluate
    from covey.files import atomic, check_output_file
    from covey.policy.radio import Radio

    if trace and trace.suffix != ".npz":
        raise InputError(f"--trace takes a file ending in .npz, not {trace}")
    if trace:
        check_output_file(trace, overwrite)
    result = evaluate(
        policy,
        episodes=episodes,
        seed=seed,
        vehicles=vehicles,
        rules=parse_rule_changes(assignments),
        radio=Radio.from_options(radio, loss),
        site=site,
        task=task,
        baseline=baseline,
        trace=trace is not None,
    )
    if trace:
        with atomic(trace) as scratch, scratch.open("wb") as file:
            np.savez(file, **result.trace)  # type: ignore[arg-type]
    for notice in result.notices:
        print(notice, file=PlainOutput(sys.stderr) if as_json else None)
    if as_json:
        print(json.dumps(result.summary()))
        return
    size = f"{counted(result.vehicles, 'vehicle')}, {counted(episodes, 'episode')}"
    print(f"{result.task}: {size}, seed {seed} (mean ± 95% interval)")
    for name, mean in result.metrics.items():
        spread = result.half_widths[name]
        print(
            f"  {name:<14}"
            + ("none" if mean is None else f"{mean:.4f}")
            + (f" ± {spread:.4f}" if spread else "")
        )
    if result.messages_used_share is not None:
        print(f"  messages used {result.messages_used_share:.1%}")

"""`covey rehearse`."""

from typing import Annotated

from typer import Option

from covey.commands.options import Loss, Overwrite, OwnTask, PolicyName, RadioFile, SiteFile, Vehicles
from covey.commands.rule_changes import RuleChanges, parse_rule_changes
from covey.sites.distances import SEPARATION_M
from covey_sim.commands import shared
from covey_sim.faults import KINDS


def rehearse(
    policy: PolicyName,
    out: shared.Out,
    vehicles: Vehicles = None,
    seed: shared.Seed = 0,
    episodes: shared.Episodes = 1,
    speed: Annotated[
        float | None, Option(help="At most this many times real time. Default: no limit.")
    ] = None,
    loss: Loss = None,
    radio: RadioFile = None,
    site: SiteFile = None,
    autopilot: Annotated[str | None, Option(hidden=True)] = None,
    physics: Annotated[str, Option(metavar="embedded|gazebo", help="What moves the vehicles.")] = "embedded",
    separation: shared.Separation = SEPARATION_M,
    wind: shared.Wind = 0.0,
    endurance: shared.Endurance = None,
    position_error: shared.PositionError = None,
    link_delay: shared.LinkDelay = 0.0,
    faults: Annotated[
        list[str] | None,
        Option("--fault", metavar="KIND:VEHICLE@SECONDS", help=f"Stage a fault: {', '.join(KINDS)}."),
    ] = None,
    assignments: RuleChanges = None,
    task: OwnTask = None,
    baseline: shared.Baseline = None,
    gui: shared.Gui = False,
    overwrite: Overwrite = False,
) -> None:
    """Fly a policy in one process, without ROS."""
    options = {name: value for name, value in locals().items() if name not in ("assignments", "faults")}
    from covey_sim import rehearsal

    summary = rehearsal.rehearse(
        **options, rules=parse_rule_changes(assignments), faults=faults or (), quiet=False
    )
    shared.conclude(summary, out)

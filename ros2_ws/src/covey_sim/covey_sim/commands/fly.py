"""`covey fly`."""

from typing import Annotated

from typer import Option

from covey.commands.options import Loss, Overwrite, OwnTask, PolicyName, RadioFile, SiteFile, Vehicles
from covey.commands.rule_changes import RuleChanges, parse_rule_changes
from covey.sites.distances import SEPARATION_M
from covey_sim.commands import shared


def fly(
    policy: PolicyName,
    out: shared.Out,
    vehicles: Vehicles = None,
    seed: shared.Seed = 0,
    episodes: shared.Episodes = 1,
    speed: Annotated[float, Option(help="At most this many times real time.")] = 1.0,
    loss: Loss = None,
    radio: RadioFile = None,
    site: SiteFile = None,
    autopilot: shared.Autopilot = None,
    physics: shared.Physics = "embedded",
    separation: shared.Separation = SEPARATION_M,
    wind: shared.Wind = 0.0,
    endurance: shared.Endurance = None,
    position_error: shared.PositionError = None,
    link_delay: shared.LinkDelay = 0.0,
    connect: Annotated[
        list[str] | None,
        Option(
            metavar="ENDPOINT",
            help="A PX4 that is already running, once for each vehicle: "
            "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or serial:DEVICE:BAUD.",
        ),
    ] = None,
    arm: Annotated[bool, Option("--arm", help="Let Covey arm the autopilots of --connect.")] = False,
    remote: Annotated[bool, Option("--remote", help="The vehicles' processes run on other hosts.")] = False,
    wait: Annotated[bool, Option("--wait", help="Take off only at `covey command start`.")] = False,
    own_mission: Annotated[
        bool, Option("--own-mission", help="Your node stands in for the mission's.")
    ] = False,
    ground_station: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Relay MAVLink to QGroundControl: 127.0.0.1:14550.")
    ] = None,
    assignments: RuleChanges = None,
    task: OwnTask = None,
    baseline: shared.Baseline = None,
    gui: shared.Gui = False,
    overwrite: Overwrite = False,
) -> None:
    """Fly a policy over ROS 2 and MAVLink, one process a vehicle."""
    options = {name: value for name, value in locals().items() if name not in ("assignments", "connect")}
    from covey_sim import launcher

    summary = launcher.fly(
        **options, rules=parse_rule_changes(assignments), connect=connect or (), quiet=False
    )
    shared.conclude(summary, out)

"""The flags and the closing words that `fly` and `rehearse` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from covey.errors import CoveyError
from covey.sites.distances import ENDURANCE_MINUTES, ESTIMATE_ERROR_M

Out = Annotated[Path, Option(help="The folder for the recording and the report.")]
Seed = Annotated[int, Option(help="Which episodes; `covey eval` with this seed scores the same ones.")]
Episodes = Annotated[int, Option(help="How many episodes, flown one after another without landing.")]
Baseline = Annotated[str | None, Option(metavar="NAME", help="Fly this script; POLICY is then a task.")]
Autopilot = Annotated[str | None, Option(metavar="embedded|px4", help="Default: embedded.")]
Physics = Annotated[str, Option(metavar="embedded|gazebo", help="With PX4, embedded is PX4's own SIH.")]
Wind = Annotated[
    float, Option(help="The mean wind in m/s. Margins allow for it, and the embedded autopilot flies in it.")
]
Endurance = Annotated[
    float | None,
    Option(metavar="MINUTES", help=f"How long a full battery hovers. Default: {ENDURANCE_MINUTES:g}."),
]
PositionError = Annotated[
    float | None,
    Option(
        metavar="M", help=f"The RMS error of the embedded autopilot's estimate. Default: {ESTIMATE_ERROR_M}."
    ),
]
LinkDelay = Annotated[
    float, Option(metavar="MS", help="The embedded autopilot's MAVLink takes this long each way.")
]
Separation = Annotated[
    float, Option(help="Metres kept between vehicles. Real ones without RTK need more, and say how much.")
]
Gui = Annotated[bool, Option("--gui", help="Open Gazebo's window.")]


def conclude(summary: Mapping[str, Any], out: Path) -> None:
    """Print flown beside trained and name the report; raise if the flight failed."""
    from covey.recordings.log import PAGE
    from covey.recordings.summary import format_summary
    from covey.terminal import printable

    if "metrics" in summary:
        print(f"{format_summary(summary)}\nreport: {out / PAGE}", flush=True)
    if not summary["completed"]:
        raise CoveyError(f"the flight was not completed: {printable(summary['failure'])}")

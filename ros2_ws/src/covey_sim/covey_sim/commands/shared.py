"""The flags and the closing words that `fly` and `rehearse` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from covey.errors import CoveyError

Out = Annotated[Path, Option(help="The folder for the recording and the report.")]
Seed = Annotated[int, Option(help="Which episodes; `covey eval` with this seed scores the same ones.")]
Episodes = Annotated[int, Option(help="How many episodes, flown one after another without landing.")]
Autopilot = Annotated[str | None, Option(metavar="embedded|px4", help="Default: embedded.")]
Physics = Annotated[str, Option(metavar="embedded|gazebo", help="With PX4, embedded is PX4's own SIH.")]
Wind = Annotated[float, Option(help="Gusty wind of this mean speed in m/s (embedded autopilot).")]
Separation = Annotated[
    float, Option(help="Metres kept between vehicles. Real ones without RTK need more, and say how much.")
]
Gui = Annotated[bool, Option("--gui", help="Open Gazebo's window.")]


def conclude(summary: Mapping[str, Any], out: Path) -> None:
    """Print flown beside trained and name the report; raise if the flight failed."""
    from covey.reports.flight_log import PAGE
    from covey.reports.flight_summary import format_summary
    from covey.reports.terminal import printable

    if "metrics" in summary:
        print(f"{format_summary(summary)}\nreport: {out / PAGE}", flush=True)
    if not summary["completed"]:
        raise CoveyError(f"the flight was not completed: {printable(summary['failure'])}")

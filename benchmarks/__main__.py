"""`python -m benchmarks [ROW ...]`."""

import tempfile
import traceback
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import flight, table
from benchmarks.figures import Bench, Clock, Figure
from benchmarks.rows import commands, races, scaling, stepping

ROWS = {row.name: row for module in (stepping, scaling, commands, flight, races) for row in module.ROWS}


def main(
    names: Annotated[list[str] | None, Argument(metavar="[ROW]...", help="Default: the short rows.")] = None,
    list_rows: Annotated[bool, Option("--list", help="Name the rows and stop.")] = False,
    long: Annotated[bool, Option("--long", help="Add the rows that train to the end.")] = False,
    clock: Annotated[Clock, Option(help="Quote cpu time on a busy machine.")] = Bench.clock,
    rounds: Annotated[int, Option(min=1, help="Samples of each side.")] = Bench.rounds,
    seconds: Annotated[float, Option(min=0.01, help="The length of a sample.")] = Bench.seconds,
    seeds: Annotated[int, Option(min=1, help="Training runs of each side, in the long rows.")] = Bench.seeds,
    out: Annotated[Path | None, Option(help="Default: a dated folder under out/.")] = None,
) -> None:
    """Time Covey beside its peers. A missed target is a result; a row that fails gives exit status 1."""
    if list_rows:
        for row in ROWS.values():
            print(f"{row.name:18}{'--long' * row.long:8}{(row.measure.__doc__ or '').partition(chr(10))[0]}")
        return
    if unknown := [name for name in names or [] if name not in ROWS]:
        raise typer.BadParameter(f"no row is called {unknown[0]!r}: see --list")
    chosen = names or [row.name for row in ROWS.values() if long or not row.long]
    out = out or Path("out") / f"bench-{datetime.now():%Y%m%d-%H%M%S}"
    results: list[tuple[str, Figure]] = []
    failed = []
    print(*table.HEAD, sep="\n")
    for name in chosen:
        with tempfile.TemporaryDirectory(prefix="covey-bench-") as scratch:
            bench = Bench(Path(scratch), rounds, seconds, clock, seeds)
            try:
                for figure in ROWS[name].measure(bench):
                    results.append((name, figure))
                    print(table.line(name, figure), flush=True)
            except Exception:  # one broken peer must not cost the other rows
                traceback.print_exc()
                failed.append(name)
        table.write(out, bench, results, failed)
    print(f"\nWrote {out / 'results.md'} and results.json.")
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    typer.run(main)

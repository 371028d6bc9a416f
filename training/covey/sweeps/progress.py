"""A sweep's progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from covey.sweeps.scheduler import Run, Watcher
from covey.terminal import printable


@contextmanager
def progress_bar(runs: list[Run], quiet: bool) -> Iterator[Watcher]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    left = [run for run in runs if not run.finished]
    with Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=2) as bar:
        row = bar.add_task("", total=len(runs))

        def watch(line: str) -> None:
            left[:] = [run for run in left if not (run.share_done == 1 and run.finished)]
            done = len(runs) - len(left)
            share = done + sum(run.share_done for run in left)
            bar.update(row, description=f"{done} of {len(runs)} runs", completed=share)
            if line:
                console.print(printable(line))

        watch("")
        yield watch

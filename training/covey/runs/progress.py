"""A run's progress: a bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from covey.runs.config import TrainConfig
from covey.runs.loop import Watcher
from covey.tasks.registry import find_task

LINE_EVERY_S = 10.0


@contextmanager
def show_progress(config: TrainConfig, title: str, quiet: bool) -> Iterator[Watcher]:
    headline, console = find_task(config.task).headline, Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[score]}", markup=False),
    )
    score, line_due_s = "", 0.0

    def watch(steps: int, row: dict[str, float]) -> None:
        nonlocal score, line_due_s
        score = f"{headline} {row[f'eval/{headline}']:.3f}" if f"eval/{headline}" in row else score
        bar.update(line, completed=steps, score=score)
        if not (quiet or console.is_terminal) and (
            time.monotonic() >= line_due_s or row.get("step", 0) >= config.steps
        ):
            line_due_s = time.monotonic() + LINE_EVERY_S
            print(f"{title}: step {steps:,} of {config.steps:,} {score}".strip(), file=sys.stderr, flush=True)

    with Progress(
        *columns, console=console, disable=quiet or not console.is_terminal, refresh_per_second=2
    ) as bar:
        line = bar.add_task(title, total=config.steps, score="")
        yield watch

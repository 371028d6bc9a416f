"""A comparison's figures for a paper: which there are, their files, and their baseline lines."""

import re
from collections import defaultdict
from pathlib import Path

from covey.config import flattened
from covey.errors import InputError
from covey.files import check_output_file, write_atomic
from covey.reports.baselines import Scoring, baseline_scores
from covey.reports.comparison import Row
from covey.reports.plots import Panel, plot_curves, plot_scores
from covey.reports.variants import Variant
from covey.tasks.registry import BUILT_IN

FORMATS = ("pdf", "svg")
MAX_VARIANTS = 35  # there are no more pairs of colour and marker
_CURVE_AXES = {"steps": "step", "seconds": "seconds"}


def write_figures(
    comparison: Row,
    variants: list[Variant],
    folder: Path,
    *,
    file_format: str,
    own_task: str | None,
    overwrite: bool,
) -> list[Path]:
    """Each row of `comparison` gains its `baselines`. Nothing is written if any file is in the way."""
    if file_format not in FORMATS:
        raise InputError(f"--format takes {' or '.join(FORMATS)}, not {file_format!r:.40}")
    if own_task and all(variant.task != own_task for variant in variants):
        raise InputError(f"none of these runs is of the task {own_task}")
    files = {table["task"]: _files(table, folder, file_format) for table in comparison["tasks"]}
    paths = [path for by_name in files.values() for path in by_name.values()]
    if not paths:
        raise InputError("these runs have no scores or curves to draw yet")
    for path in paths:
        check_output_file(path, overwrite)

    drawn = {}
    for table in comparison["tasks"]:
        task, metric, rows = table["task"], table["metric"], table["variants"]
        scorings = [Scoring.of(variant.runs[0]) for variant in variants if variant.task == task]
        if task in BUILT_IN or task == own_task:  # a run's record never makes Covey import a module
            for row, scores in zip(rows, baseline_scores(task, scorings, metric), strict=True):
                row["baselines"] = scores
        panels = _panels(rows, [flattened(scoring.rules) for scoring in scorings])
        for name, path in files[task].items():
            if name in _CURVE_AXES:
                drawn[path] = plot_curves(panels, metric, _curve_kind(rows), _CURVE_AXES[name], file_format)
            else:
                drawn[path] = plot_scores(panels, metric, file_format)
    for path, content in drawn.items():
        write_atomic(path, content)
    return paths


def _curve_kind(rows: list[Row]) -> str:
    """The greedy policy's curves, or else the exploring one's. It is empty if there are neither."""
    return next((kind for kind in ("eval", "train") if any(row["curves"][kind]["mean"] for row in rows)), "")


def _files(table: Row, folder: Path, file_format: str) -> dict[str, Path]:
    """By figure, for those that have something to show."""
    task, rows = table["task"], table["variants"]
    if len(rows) > MAX_VARIANTS:
        raise InputError(f"{task} has {len(rows)} variants, and a figure holds {MAX_VARIANTS}: name fewer")
    names = [*_CURVE_AXES] * bool(_curve_kind(rows)) + ["final"] * any(row["finals"] for row in rows)
    # LaTeX stumbles over most other letters in a file's name.
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", f"{task:.100}-{table['metric']:.100}").lstrip("-")
    return {name: folder / f"{stem}-{name}.{file_format}" for name in names}


def _panels(rows: list[Row], rules: list[Row]) -> list[Panel]:
    """Variants share a panel unless their rules give the baselines different scores."""
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[tuple(row.get("baselines", {}).items())].append(index)
    keys = dict.fromkeys(key for table in rules for key in table)
    differing = [key for key in keys if any(table.get(key) != rules[0].get(key) for table in rules)]
    panels = []
    for baselines, members in groups.items():
        first = rules[members[0]]
        shared = [key for key in differing if all(rules[i].get(key) == first.get(key) for i in members)]
        title = ", ".join(f"{key}={first.get(key)!s:.30}" for key in shared)
        panels.append(Panel(title, dict(baselines), {index: rows[index] for index in members}))
    return panels

"""Runs side by side: final scores with intervals, and learning curves with bands."""

import html
from pathlib import Path
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.intervals import Estimate, estimate, figure, interquartile_interval, interquartile_mean
from covey.recordings.log import plain
from covey.reports.page import write_page
from covey.reports.variants import Variant
from covey.runs.records import RunRecord
from covey.tasks.registry import BUILT_IN, DATA, find_task
from covey.terminal import aligned, printable

FORMAT_VERSION = 1
FEWEST_TO_RESAMPLE = 5  # with fewer seeds a bootstrap interval is far too narrow

Row = dict[str, Any]


def compare(variants: list[Variant], metric: str | None = None) -> dict[str, Any]:
    """The comparison as plain data: a table for each task, with a row for each variant."""
    tasks = []
    for task in dict.fromkeys(variant.task for variant in variants):
        ours = [variant for variant in variants if variant.task == task]
        runs = [run for variant in ours for run in variant.runs]
        names = {name: None for run in runs for name in _score_names(run)}
        # A user's task is never imported for a report, so its headline is not known.
        chosen = metric or (find_task(task).headline if task in BUILT_IN else "return")
        if metric and metric not in names:
            raise InputError(f"{task} has no score {metric!r}: choose {', '.join(names)}")
        tasks.append(
            {"task": task, "metric": chosen, "variants": [_row(variant, chosen) for variant in ours]}
        )
    return plain({"format_version": FORMAT_VERSION, "tasks": tasks})


def _score_names(run: RunRecord) -> list[str]:
    curves = [name.partition("/")[2] for name in run.curves if name.startswith(("eval/", "train/"))]
    return [*(run.score or ()), *curves]


def _row(variant: Variant, metric: str) -> Row:
    scores = [run.score or {} for run in variant.finished]
    names = dict.fromkeys([metric, *(name for score in scores for name in score)])
    finals = np.array([score[metric] for score in scores if score.get(metric) is not None], float)
    # Mixing in unfinished runs would bend the curve wherever one of them stops.
    runs = variant.finished or variant.runs
    return {
        "label": variant.label,
        "runs": [str(run.folder) for run in variant.finished],
        "unfinished": [str(run.folder) for run in variant.runs if run.score is None],
        "command": runs[0].command,
        "finals": finals,
        "scores": {name: estimate(score.get(name) for score in scores)._asdict() for name in names},
        "interquartile_mean": interquartile_mean(finals) if len(finals) else None,
        "interquartile_interval": interquartile_interval(finals)
        if len(finals) >= FEWEST_TO_RESAMPLE
        else None,
        "steps": estimate(run.curves["step"].max(initial=0) for run in runs).mean,
        "seconds": estimate(run.curves["seconds"].max(initial=0) for run in runs).mean,
        "curves": {kind: _curve(runs, f"{kind}/{metric}") for kind in ("eval", "train")},
    }


def _curve(runs: list[RunRecord], column: str) -> dict[str, Any]:
    """The mean over the runs at the first one's steps, as far as all of them go."""
    lines = []
    for curves in (run.curves for run in runs if column in run.curves):
        if (known := np.isfinite(curves[column])).any():
            lines.append([curves[name][known] for name in ("step", "seconds", column)])
    if not lines:
        return {"step": [], "seconds": [], "mean": [], "half_width": []}
    steps = lines[0][0][lines[0][0] <= min(line[0][-1] for line in lines)]
    seconds, values = (np.array([np.interp(steps, line[0], line[part]) for line in lines]) for part in (1, 2))
    points = [estimate(column) for column in values.T]
    return {
        "step": steps,
        "seconds": seconds.mean(axis=0),
        "mean": [point.mean for point in points],
        "half_width": [point.half_width for point in points],
    }


def table(task: Row) -> list[list[str]]:
    """A header, then the variants, as text."""
    metric, variants = task["metric"], task["variants"]
    others = [name for name in {name: None for row in variants for name in row["scores"]} if name != metric]
    rows = [["variant", "seeds", metric, "interquartile mean", *others, "steps", "seconds"]]
    for row in variants:
        middle, interval = row["interquartile_mean"], row["interquartile_interval"]
        bounds = f" [{figure(interval[0], middle)}, {figure(interval[1], middle)}]" if interval else ""
        rows.append(
            [
                row["label"],
                str(len(row["runs"])) + f" (+{len(row['unfinished'])} unfinished)" * bool(row["unfinished"]),
                str(Estimate(**row["scores"][metric])),
                figure(middle) + bounds,
                *(figure(row["scores"].get(name, {}).get("mean")) for name in others),
                f"{row['steps']:,.0f}",
                f"{row['seconds']:,.1f}",
            ]
        )
    return rows


def certainty(task: Row) -> str:
    """What the intervals are, and which variants have too few seeds for one."""
    seeds = [len(row["runs"]) for row in task["variants"]]
    if max(seeds) < 2:
        return "One seed cannot settle a gap, and gives no interval: train more."
    return "Intervals are 95%, over seeds." + " One seed cannot settle a gap, and gives none." * (1 in seeds)


def format_comparison(comparison: Row, with_figures: bool) -> str:
    lines = []
    for task in comparison["tasks"]:
        lines.append(f"{task['task']}: exported policies on unseen episodes. {certainty(task)}")
        lines += aligned(table(task))
        if with_figures and task["task"] != DATA and "baselines" not in task["variants"][0]:
            lines.append(
                "  The figures have no baselines: if you trust this task's code, name it with --task."
            )
    return "\n".join(map(printable, lines))


def write_comparison(comparison: Row, page: Path) -> None:
    from plotly.offline import get_plotlyjs

    # Plotly reads a few HTML tags in its labels.
    charts = [
        {
            "metric": html.escape(task["metric"], quote=False),
            "variants": [row | {"label": html.escape(row["label"], quote=False)} for row in task["variants"]],
        }
        for task in comparison["tasks"]
    ]
    write_page(
        page,
        "comparison.html",
        tasks=comparison["tasks"],
        table=table,
        certainty=certainty,
        charts=charts,
        plotly=get_plotlyjs(),
    )

"""Reads what a run left in its folder. It loads no torch, so a report works without the extras."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey.config import read_toml
from covey.errors import InputError
from covey.files import read_text
from covey.policy.runner import Policy

CONFIG, CURVES, POLICY = "config.toml", "curves.csv", "policy.onnx"
STAGES = "stage-[0-9]*"
MAX_CURVES_BYTES = 20_000_000
MAX_DEPTH = 4
_LATER_SETTINGS = {"combine": "mean", "optimizer": "adam", "proposal_hidden": 32}
_WHOLE_POLICY_GRADIENT = {"messages", "critic", "credit", "anneal", "value_weight", "max_grad_norm"}

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class RunRecord:
    folder: Path
    config: dict[str, Any]
    curves: Columns  # steps and seconds count from the start of a curriculum's first stage
    score: dict[str, float | None] | None  # the exported policy's; None while the run is unfinished
    command: str | None


def read_run(folder: Path) -> RunRecord:
    config, curves = read_config(folder), read_curves(folder)
    for stage in _stage_curves(folder):
        for axis in ("step", "seconds"):
            curves[axis] = curves[axis] + stage[axis].max(initial=0)
    info = Policy(folder / POLICY).info if is_finished(folder) else None
    return RunRecord(folder, config, curves, info.score if info else None, info.command if info else None)


def read_config(folder: Path) -> dict[str, Any]:
    """The recorded config in today's keys. Nothing that it names is imported."""
    config = {"workers": 1} | read_toml(folder / CONFIG)  # 0.1.0 had one worker, and no key for it
    if not (isinstance(config.get("task"), str) and "algo" in config):
        raise InputError(f"{folder / CONFIG} is not a run's config: it names no task and algo")
    return with_later_settings(config)


def with_later_settings(config: dict[str, Any]) -> dict[str, Any]:
    """A whole record from before a setting existed gets what was then the only way, not a preset's."""
    if isinstance(settings := config.get("settings"), dict) and settings.keys() >= _WHOLE_POLICY_GRADIENT:
        return config | {"settings": _LATER_SETTINGS | settings}
    return config


def read_curves(folder: Path) -> Columns:
    """Each column, NaN where a row has no value."""
    path = folder / CURVES
    text = read_text(path, MAX_CURVES_BYTES)
    try:
        names, *rows = [row for row in csv.reader(io.StringIO(text)) if any(row)]
        cells = [[cell or "nan" for cell in row] for row in rows]
        table = np.array(cells, float).reshape(len(rows), len(names))
        if not {"step", "seconds"} <= set(names):
            raise ValueError
    except (ValueError, csv.Error):
        raise InputError(f"{path} is not as Covey wrote it: numbers between commas, under a header") from None
    return dict(zip(names, table.T, strict=True))


def steps_logged(folder: Path) -> float:
    """How far a run has come, a curriculum's earlier stages included."""
    own = [read_curves(folder)] if (folder / CURVES).exists() else []
    return sum(curves["step"].max(initial=0) for curves in [*_stage_curves(folder), *own])


def is_finished(folder: Path) -> bool:
    return (folder / POLICY).exists()


def find_runs(folder: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    """The runs with curves at or below `folder`. A curriculum's stages are not runs of their own."""
    if (folder / CONFIG).is_file() and (folder / CURVES).is_file():
        yield folder
    elif depth and not ((folder / CONFIG).is_file() and any(folder.glob(STAGES))):
        inner = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]
        # A sweep numbers its variants, and 10 must follow 9.
        for path in sorted(inner, key=lambda path: (len(path.name.partition("-")[0]), path.name)):
            yield from find_runs(path, depth - 1)


def _stage_curves(folder: Path) -> list[Columns]:
    return [read_curves(path.parent) for path in folder.glob(f"{STAGES}/{CURVES}")]

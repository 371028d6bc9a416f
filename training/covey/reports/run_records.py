"""Reads training runs back, and sorts them into variants: runs that differ in their seed alone."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey.config import read_toml
from covey.errors import InputError
from covey.files import read_text
from covey.policy.runner import Policy
from covey.runs.sweep_plan import flattened

CONFIG, CURVES, POLICY = "config.toml", "curves.csv", "policy.onnx"
MAX_CURVES_BYTES = 20_000_000
MAX_DEPTH = 4
_NOT_COMPARED = ("seed", "threads", "device")
_NAMED_FIRST = ("algo", "preset")

Curves = dict[str, np.ndarray]


@dataclass(frozen=True)
class Run:
    folder: Path
    given: Path  # the folder that the user named
    config: dict[str, Any]  # with dotted keys
    curves: Curves
    score: dict[str, float | None] | None  # the exported policy's; None while the run is unfinished
    command: str | None


@dataclass(frozen=True)
class Variant:
    task: str
    label: str
    runs: list[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.score is not None]


def read_curves(folder: Path) -> Curves:
    """Each column, NaN where a row has no value."""
    path = folder / CURVES
    try:
        names, *rows = [row for row in csv.reader(io.StringIO(read_text(path, MAX_CURVES_BYTES))) if any(row)]
        table = np.array([[cell or "nan" for cell in row] for row in rows], float).reshape(
            len(rows), len(names)
        )
        if not {"step", "seconds"} <= set(names):
            raise ValueError
    except InputError:
        raise
    except (ValueError, csv.Error):
        raise InputError(f"{path} is not as Covey wrote it: numbers between commas, under a header") from None
    return dict(zip(names, table.T, strict=True))


def _read_run(folder: Path, given: Path) -> Run:
    config = {"workers": 1} | flattened(read_toml(folder / CONFIG))  # a record with none is of one process
    if not (isinstance(config.get("task"), str) and "algo" in config):
        raise InputError(f"{folder / CONFIG} is not a run's config: it names no task and algo")
    curves = read_curves(folder)
    # What a curriculum's earlier stages cost is part of the comparison.
    for stage in folder.glob(f"stage-[0-9]*/{CURVES}"):
        earlier = read_curves(stage.parent)
        for axis in ("step", "seconds"):
            curves[axis] = curves[axis] + earlier[axis].max(initial=0)
    info = Policy(folder / POLICY).info if (folder / POLICY).exists() else None
    return Run(folder, given, config, curves, info.score if info else None, info.command if info else None)


def _run_folders(folder: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    if (folder / CONFIG).is_file() and ((folder / CURVES).is_file() or (folder / "stage-1").is_dir()):
        yield from [folder] * (folder / CURVES).is_file()
    elif depth:
        inner = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]
        for path in sorted(inner, key=lambda path: (len(path.name.partition("-")[0]), path.name)):
            yield from _run_folders(path, depth - 1)


def read_variants(folders: Sequence[Path]) -> list[Variant]:
    """From runs, sweeps, and folders that hold either."""
    runs: dict[Path, Run] = {}
    for given in folders:
        if not given.is_dir():
            raise InputError(f"{given} is not a folder: name a flight, a run or a sweep")
        if not (found := list(_run_folders(given))):
            raise InputError(f"{given} is not a flight, and holds no run with a {CONFIG} and a {CURVES}")
        runs |= {folder.resolve(): _read_run(folder, given) for folder in found}
    alike = defaultdict(list)
    for run in runs.values():
        alike[json.dumps(_settings(run), sort_keys=True, default=str)].append(run)
    by_task: dict[str, list[Group]] = defaultdict(list)
    for group in alike.values():
        by_task[group[0].config["task"]] += _apart_where_seeds_repeat(group)
    return [
        Variant(task, ", ".join(words), group)
        for task, groups in by_task.items()
        for words, group in _labelled(groups)
    ]


Group = tuple[dict[str, Any], list[Run]]


def _settings(run: Run) -> dict[str, Any]:
    return {key: value for key, value in run.config.items() if key not in _NOT_COMPARED}


def _apart_where_seeds_repeat(runs: list[Run]) -> list[Group]:
    """One seed twice is not two samples. It is a before and an after, so each folder stands alone."""
    for place in (lambda run: "", lambda run: str(run.given), lambda run: str(run.folder)):
        if len({(place(run), str(run.config.get("seed"))) for run in runs}) == len(runs):
            break
    return [
        (_settings(runs[0]) | {"folder": name}, [run for run in runs if place(run) == name])
        for name in dict.fromkeys(map(place, runs))
    ]


def _labelled(groups: list[Group], named: bool = False) -> Iterator[tuple[list[str], list[Run]]]:
    """Name each group by its algorithm, then by as few keys as tell it from the others."""
    if named and len(groups) == 1:
        yield [], groups[0][1]
        return
    keys = dict.fromkeys([*_NAMED_FIRST, *(key for settings, _ in groups for key in settings)])
    differing = (key for key in keys if len({repr(settings.get(key)) for settings, _ in groups}) > 1)
    key = next(differing) if named else "algo"
    for value in dict.fromkeys(repr(settings.get(key)) for settings, _ in groups):
        same = [group for group in groups if repr(group[0].get(key)) == value]
        for words, runs in _labelled(same, named=True):
            yield [_word(key, same[0][0].get(key)), *words], runs


def _word(key: str, value: Any) -> str:
    if key in (*_NAMED_FIRST, "folder"):
        return str(value)
    if key == "stages":
        return f"stages={[stage.get('steps') for stage in value or ()]}"
    return f"{key.removeprefix('settings.')}={'unset' if value is None else value!s:.60}"

"""Sorts runs into variants: runs that differ in their seed alone."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from covey.config import flattened
from covey.errors import InputError
from covey.runs.records import CONFIG, CURVES, RunRecord, find_runs, read_run

_NOT_COMPARED = ("seed", "threads", "device")
_NAMED_FIRST = ("algo", "preset")


@dataclass(frozen=True)
class Variant:
    task: str
    label: str
    runs: list[RunRecord]

    @property
    def finished(self) -> list[RunRecord]:
        return [run for run in self.runs if run.score is not None]


def read_variants(folders: Sequence[Path]) -> list[Variant]:
    """From runs, sweeps, and folders that hold either."""
    runs: dict[Path, RunRecord] = {}
    found_in: dict[Path, Path] = {}  # the folder that the user named, by the run's own
    for given in folders:
        if not given.is_dir():
            raise InputError(f"{given} is not a folder: name a flight, a run or a sweep")
        if not (found := list(find_runs(given))):
            raise InputError(f"{given} is not a flight, and holds no run with a {CONFIG} and a {CURVES}")
        runs |= {folder.resolve(): read_run(folder) for folder in found}
        found_in |= dict.fromkeys(found, given)
    alike = defaultdict(list)
    for run in runs.values():
        alike[json.dumps(_settings(run), sort_keys=True, default=str)].append(run)
    by_task: dict[str, list[Group]] = defaultdict(list)
    for group in alike.values():
        by_task[group[0].config["task"]] += _apart_where_seeds_repeat(group, found_in)
    return [
        Variant(task, ", ".join(words), group)
        for task, groups in by_task.items()
        for words, group in _labelled(groups)
    ]


Group = tuple[dict[str, Any], list[RunRecord]]


def _settings(run: RunRecord) -> dict[str, Any]:
    return {key: value for key, value in flattened(run.config).items() if key not in _NOT_COMPARED}


def _apart_where_seeds_repeat(runs: list[RunRecord], found_in: Mapping[Path, Path]) -> list[Group]:
    """One seed twice is not two samples. It is a before and an after, so each folder stands alone."""
    for place in (lambda run: "", lambda run: str(found_in[run.folder]), lambda run: str(run.folder)):
        if len({(place(run), str(run.config.get("seed"))) for run in runs}) == len(runs):
            break
    return [
        (_settings(runs[0]) | {"folder": name}, [run for run in runs if place(run) == name])
        for name in dict.fromkeys(map(place, runs))
    ]


def _labelled(groups: list[Group], named: bool = False) -> Iterator[tuple[list[str], list[RunRecord]]]:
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

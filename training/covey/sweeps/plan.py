"""What a sweep trains: one config, a grid of changes to it, and seeds."""

import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
from pydantic import Field

from covey.config import Model, merged, nested, parse_assignments, parse_toml, read_toml
from covey.errors import InputError
from covey.runs.config import own_code
from covey.runs.records import CONFIG, read_config

FORMAT_VERSION = 1
FILE = "sweep.toml"
RUNS = "runs"
MAX_RUNS = 10_000


class Trial(NamedTuple):
    folder: Path
    config: dict[str, Any]  # as `covey train` would be given it

    @property
    def own_modules(self) -> set[str]:
        """The user's modules that the run names as `module:callable`."""
        names = (str(self.config.get("task")), *own_code(self.config).values())
        return {name.partition(":")[0] for name in names if ":" in name}


class Plan(Model):
    format_version: int = FORMAT_VERSION
    seeds: int = Field(5, ge=1, description="how many; they count up from the config's seed")
    config: dict[str, Any]
    grid: dict[str, list[Any]] = Field(
        default_factory=dict, description="dotted keys; every combination runs"
    )

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        table = read_toml(folder / FILE)
        if (version := table.get("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{folder / FILE} has sweep format {version!r:.20}, and this Covey reads {FORMAT_VERSION}"
            )
        return cls.parse(table, f"{folder / FILE}: ")

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json"))

    def variants(self, begun_in: Path | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each combination's folder name and config.

        A run has one worker unless told otherwise: runs side by side use the cores better. In a sweep that
        has begun, a record stands in for the presets, which an upgrade may have changed: the variant's own
        first, or another's where the presets are the same.
        """
        self._check()
        for number, values in enumerate(itertools.product(*self.grid.values()), 1):
            chosen = dict(zip(self.grid, values, strict=True))
            words = [f"{key.rpartition('.')[2]}={value}" for key, value in chosen.items()]
            name = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", "-".join([str(number), *words]))[:80]
            records = sorted((begun_in / RUNS / name).glob(f"seed-*/{CONFIG}")) if begun_in else []
            if begun_in and not records and not self.grid.keys() & {"algo", "preset"}:
                records = sorted((begun_in / RUNS).glob(f"*/seed-*/{CONFIG}"))
                records = [path for path in records if not own_code(read_config(path.parent))]
            below = read_config(records[0].parent) if records else {"workers": 1}
            planned = merged(self.config, *map(nested, chosen, values))
            if unplanned := set(own_code(below).values()) - set(own_code(planned).values()):
                raise InputError(
                    f"{records[0]} names {unplanned.pop()!r:.80}, which is not in the sweep's plan"
                )
            yield name, merged(below, planned)

    def trials(self, out: Path, begun: bool = False) -> list[Trial]:
        """Seed by seed, so that a sweep stopped early has every variant equally often."""
        variants, first = list(self.variants(out if begun else None)), self.config.get("seed", 0)
        return [
            Trial(out / RUNS / name / f"seed-{seed}", config | {"seed": seed})
            for seed in range(first, first + self.seeds)
            for name, config in variants
        ]

    def _check(self) -> None:
        runs = self.seeds * math.prod(map(len, self.grid.values()))
        if runs > MAX_RUNS:
            raise InputError(f"this sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}")
        for key, values in self.grid.items():
            if key in ("seed", "task"):
                advice = "give --seeds" if key == "seed" else "run one sweep a task"
                raise InputError(f"{key} cannot be in the grid: {advice}")
            if not values or None in values:
                raise InputError(f"the grid's {key} lacks a value")
            if len({json.dumps(value, default=str) for value in values}) < len(values):
                raise InputError(f"the grid's {key} has the same value twice")


def parse_grid(assignments: list[str]) -> dict[str, list[Any]]:
    """`settings.lr=0.001,0.003` or `algo=ppo,mappo` as lists by key."""
    grid: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text):
            raise InputError(f"--grid takes KEY=VALUE,VALUE,..., not {assignment!r}")
        try:
            values = parse_toml(f"[{text}]", "--grid", key)
        except tomllib.TOMLDecodeError:
            values = [parse_assignments([f"value={word.strip()}"])["value"] for word in text.split(",")]
        grid.setdefault(key, []).extend(values)
    return grid

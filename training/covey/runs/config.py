"""One typed config is a run's command line, its TOML file and its record."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from covey.algorithms.registry import default_algorithm, find_algorithm
from covey.config import Model, merged, read_toml
from covey.errors import InputError
from covey.policy.radio import Radio
from covey.runs.cores import usable_cores
from covey.tasks.disturbances import Disturbances
from covey.tasks.registry import BUILT_IN, DATA, make_task

PRESETS = Path(__file__).parents[1] / "presets"
_SHORTEST_SHARED_RUN = 200_000  # steps; a second worker takes a second or two to start


class Stage(Model):
    """An earlier part of a curriculum. Its tables are laid over the run's own."""

    steps: int = Field(ge=1, le=10**12)
    rules: dict[str, Any] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)


class TrainConfig(Model):
    task: str
    algo: str
    preset: str = Field("tuned", pattern=r"^[\w-]+$", description="tuned, paper, or another that ships")
    seed: int = Field(0, ge=0, lt=2**62)
    steps: int = Field(1_000_000, ge=1, le=10**12, description="environment steps; updates if offline")
    device: str = Field("cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    workers: int | None = Field(None, ge=1, le=2, description="processes; unless given, 2 where that helps")
    threads: int = Field(1, ge=1, le=256, description="torch's, in each worker; more help only wide networks")
    init_from: str | None = Field(None, description="a run whose weights this one starts from")
    dataset: str | None = Field(None, description="a Minari data set, for an offline algorithm")
    curve_points: int = Field(10, ge=1, le=10_000, description="how often the greedy policy is scored")
    curve_episodes: int = Field(100, ge=1, le=100_000, description="on how many episodes")
    score_episodes: int = Field(1000, ge=1, le=100_000, description="for the exported file's score")
    rules: dict[str, Any] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)
    radio: Radio = Field(default_factory=Radio)
    disturbances: Disturbances = Field(default_factory=Disturbances)
    stages: tuple[Stage, ...] = Field((), description="trained first, in order; each starts the next")

    def to_toml(self) -> str:
        return tomli_w.dumps(merged(self.model_dump(mode="json", exclude_none=True)))

    def stage(self, index: int) -> "TrainConfig":
        stage = self.stages[index]
        return _completed(merged(self.model_dump(), stage.model_dump(), {"stages": ()}))

    def command(self) -> str:
        """The shortest `covey train` that gives this config."""
        words = ["covey", "train", self.task, "--out", "DIR", "--algo", self.algo, "--seed", str(self.seed)]
        if self.preset != "tuned":
            words += ["--preset", self.preset]
        named = {"task": self.task, "algo": self.algo, "preset": self.preset, "seed": self.seed}
        plain = _over_presets(merged(named, {"rules": self.rules if self.task == DATA else None}))
        for key, value in self.differences(plain):
            words += ["--set", f"{key}={_inline_toml(value)}"]
        return shlex.join(words)

    def differences(self, other: "TrainConfig") -> Iterator[tuple[str, Any]]:
        """Each dotted key where this config is not `other`, with this one's value."""
        yield from _differences(self.model_dump(mode="json"), other.model_dump(mode="json"))


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in ours.items():
        if isinstance(value, Mapping) and isinstance(theirs.get(key), Mapping):
            yield from ((f"{key}.{inner}", item) for inner, item in _differences(value, theirs[key]))
        elif value != theirs.get(key):
            yield key, value


def _inline_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}={_inline_toml(item)}" for key, item in merged(value).items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def resolve(*layers: Mapping[str, Any]) -> TrainConfig:
    """The whole config: the user's layers over the preset, with every default written out.

    Presets are `presets/ALGO.toml`, then `presets/TASK/ALGO.toml`, then `presets/TASK/ALGO.PRESET.toml`.
    """
    config = _over_presets(merged(*layers))
    for part in (config, *map(config.stage, range(len(config.stages)))):
        if reason := find_algorithm(part.algo).unsuitable(make_task(part.task, part.rules).spec):
            raise InputError(f"{part.algo} cannot train {part.task}: {reason}")
    if config.workers == 2 and not find_algorithm(config.algo).shared:
        raise InputError(f"{config.algo} runs in one process: leave workers out")
    if config.workers == 2 and sys.platform != "linux":
        raise InputError("workers = 2 needs Linux")
    return config.model_copy(update={"workers": config.workers or _default_workers(config)})


def _default_workers(config: TrainConfig) -> int:
    """A user's own task may not bear a second process, and a paper's settings are for one."""
    algorithm = find_algorithm(config.algo)
    able = algorithm.shared and sys.platform == "linux" and config.device == "cpu"
    tried = config.task in BUILT_IN and config.preset != "paper"
    worth_it = usable_cores() >= 2 * config.threads and config.steps >= _SHORTEST_SHARED_RUN
    halves = "num_envs" not in algorithm.divided or config.settings["num_envs"] % 2 == 0
    return 2 if able and tried and worth_it and halves else 1


def _over_presets(given: dict[str, Any]) -> TrainConfig:
    task = str(given.get("task"))
    if task == DATA and not given.get("rules"):
        from covey.datasets.store import rules_of

        given["rules"] = rules_of(given.get("dataset"))
    named = {"task": task, "algo": given.get("algo", default_algorithm(task)), "preset": given.get("preset")}
    head = TrainConfig.parse(merged(named))
    find_algorithm(head.algo)
    folder = PRESETS / (task if task in BUILT_IN else "none")
    files = [PRESETS / f"{head.algo}.toml", folder / f"{head.algo}.toml"]
    if head.preset != "tuned":
        files.append(folder / f"{head.algo}.{head.preset}.toml")
        if not files[-1].exists():
            known = ", ".join(
                sorted(f"--algo {file.stem.replace('.', ' --preset ')}" for file in folder.glob("*.*.toml"))
            )
            raise InputError(
                f"{task} has no preset {head.preset!r} for {head.algo}; it has: {known or 'none'}"
            )
    return _completed(merged(*(read_toml(file) for file in files if file.exists()), named, given))


def _completed(values: Mapping[str, Any]) -> TrainConfig:
    config = TrainConfig.parse(values)
    task = make_task(config.task, config.rules)
    settings = find_algorithm(config.algo).Settings.parse(config.settings, "settings.")
    whole = {"rules": task.rules.model_dump(mode="json"), "settings": settings.model_dump(mode="json")}
    # One radio file serves training and flight, and only a flight has a link to the ground.
    return config.model_copy(update=whole | {"radio": config.radio.model_copy(update={"ground": None})})

"""One typed config is a run's command line, its TOML file and its record."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import tomli_w
from pydantic import Field

from covey.algorithms.registry import ALGORITHMS, PRESETS, find_algorithm
from covey.config import Model, merged, read_toml
from covey.cores import usable_cores
from covey.errors import InputError
from covey.policy.radio import Radio
from covey.runs.records import with_later_settings
from covey.tasks.disturbances import Disturbances
from covey.tasks.registry import DATA, find_task, presets_folder

if TYPE_CHECKING:
    from covey.algorithms.base import Algorithm
    from covey.tasks.base import Task

DEFAULT_ALGORITHM = "ppo"
_SHORTEST_SHARED_RUN = 200_000  # steps; a second worker takes a second or two to start


class Stage(Model):
    """An earlier part of a curriculum. Its tables are laid over the run's own."""

    steps: int = Field(ge=1, le=10**12)
    rules: dict[str, Any] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)


class Parsed(NamedTuple):
    task_type: Any
    rules: Model
    algorithm: "type[Algorithm]"
    settings: Any


class TrainConfig(Model):
    task: str
    algo: str
    preset: str = Field("tuned", pattern=r"^[\w-]+$", description="tuned, paper, or another that ships")
    seed: int = Field(0, ge=0, lt=2**62)
    steps: int = Field(1_000_000, ge=1, le=10**12, description="environment steps; updates if offline")
    device: str = Field("cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    workers: int | None = Field(None, ge=1, le=4096, description="processes that share the run")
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

    @cached_property
    def parsed(self) -> Parsed:
        """The tables as their owners' types. This imports the task and the learner."""
        task_type, algorithm = find_task(self.task), find_algorithm(self.algo)
        rules = task_type.Rules.parse(self.rules, "rules.")
        return Parsed(task_type, rules, algorithm, algorithm.Settings.parse(self.settings, "settings."))

    def make_task(self, num_envs: int = 1) -> "Task":
        return self.parsed.task_type(self.parsed.rules, num_envs)

    def __copy__(self) -> Self:
        copy = super().__copy__()
        vars(copy).pop("parsed", None)  # `model_copy` may change its tables
        return copy

    def __getstate__(self) -> dict[Any, Any]:
        """Another process parses it for itself: a user's task may be a class that cannot be pickled."""
        return super().__getstate__() | {
            "__dict__": {name: getattr(self, name) for name in type(self).model_fields}
        }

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
        for key, value in self.differences(plain.model_copy(update={"workers": None})):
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

    Presets are the algorithm's own, then the task's `default.toml`, `ALGO.toml` and `ALGO.PRESET.toml`.
    """
    given = with_later_settings(merged(*layers))
    config = _over_presets(given)
    for part in (config, *map(config.stage, range(len(config.stages)))):
        if reason := part.parsed.algorithm.unsuitable(part.make_task().spec, part.parsed.settings):
            raise InputError(f"{part.algo} cannot train {part.task}: {reason}")
    return config if "workers" in given else config.model_copy(update={"workers": _default_workers(config)})


def own_code(config: Mapping[str, Any]) -> dict[str, str]:
    """The `module:Class` names in a config's table, by key. A file alone must not make Covey import them."""
    found = {"algo": config.get("algo")}
    stages = config.get("stages")
    for index, table in enumerate([config, *(stages if isinstance(stages, list | tuple) else ())]):
        settings = table.get("settings") if isinstance(table, Mapping) else None
        for key, value in settings.items() if isinstance(settings, Mapping) else ():
            if key in ("network", "combine"):
                found[f"settings.{key}" + f" of stage {index}" * bool(index)] = value
    return {key: name for key, name in found.items() if isinstance(name, str) and ":" in name}


def torchrun_workers() -> int | None:
    """How many processes torchrun has started, if it started this one."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else None


def _default_workers(config: TrainConfig) -> int:
    """A preset names as many as help. A paper's settings are for one, and a user's code may not bear more."""
    tried = config.device == "cpu" and config.preset != "paper" and not own_code(config.model_dump())
    if not tried or config.steps < _SHORTEST_SHARED_RUN:
        return 1
    return max(min(config.workers or 1, usable_cores() // config.threads), 1)


def _over_presets(given: dict[str, Any]) -> TrainConfig:
    task = str(given.get("task"))
    if task == DATA and not given.get("rules"):
        from covey.datasets.store import rules_of

        given["rules"] = rules_of(given.get("dataset"))
    folder = presets_folder(task)
    of_task = {file.stem: file for file in folder.glob("*.toml")} if folder else {}
    default = read_toml(of_task["default"]) if "default" in of_task else {}
    named = {
        "task": task,
        "algo": given.get("algo", default.get("algo", DEFAULT_ALGORITHM)),
        "preset": given.get("preset"),
    }
    head = TrainConfig.parse(merged(named))
    algorithm = find_algorithm(head.algo)
    tuned = head.algo if head.algo in ALGORITHMS else algorithm.presets
    if head.preset != "tuned" and f"{tuned}.{head.preset}" not in of_task:
        known = ", ".join(
            sorted(f"--algo {name.replace('.', ' --preset ')}" for name in of_task if "." in name)
        )
        raise InputError(f"{task} has no preset {head.preset!r} for {head.algo}; it has: {known or 'none'}")
    files = [*PRESETS.glob(f"{tuned}.toml"), *map(of_task.get, ("default", tuned, f"{tuned}.{head.preset}"))]
    return _completed(merged(*(read_toml(file) for file in files if file), named, given))


def _completed(values: Mapping[str, Any]) -> TrainConfig:
    config = TrainConfig.parse(values)
    rules, settings = config.make_task().rules, config.parsed.settings
    whole = {"rules": rules.model_dump(mode="json"), "settings": settings.model_dump(mode="json")}
    # One radio file serves training and flight, and only a flight has a link to the ground.
    return config.model_copy(update=whole | {"radio": config.radio.model_copy(update={"ground": None})})

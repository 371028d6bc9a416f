"""Makes a data set from an expert, a random policy and recorded flights, in any mix."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from covey.config import merged
from covey.datasets import store
from covey.datasets.episodes import Act, Episode, play, unsuitable, with_noise
from covey.datasets.flights import flown_episodes
from covey.datasets.recipe import Recipe
from covey.errors import InputError
from covey.evaluation.evaluate import scripted
from covey.evaluation.rollout import Driver, means
from covey.files import claim_folder
from covey.policy.runner import Policy
from covey.recordings.log import read_flight
from covey.tasks.base import Task
from covey.tasks.batch import Batch
from covey.tasks.disturbances import Disturbances
from covey.tasks.registry import make_task, task_for_policy

MARKER = ".covey-dataset"
EXPERT = "expert"
_STREAMS = {"expert": 11, "random": 12}  # episodes that neither `covey eval` nor a run's curves use


@dataclass(frozen=True)
class Source:
    """The episodes that one kind of source gave."""

    episodes: int
    steps: int
    scores: dict[str, float | None]


def write_dataset(
    task: str,
    out: str | Path,
    expert_trainer: Callable[[dict[str, Any]], Callable[[Path], Policy]],
    *,
    flights: Sequence[str | Path] = (),
    expert: str | Path | None = None,
    seed: int = 0,
    rules: Mapping[str, Any] | None = None,
    disturbances: Disturbances | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **recipe: Any,
) -> dict[str, Source]:
    """Write a Minari data set to `out`, and return what went into it. `recipe` has `Recipe`'s keys.

    `expert` is a policy file or one of the task's baselines; without it, `expert_trainer` is given
    a config, and then the folder `out/expert`.
    With `flights`, nothing else is played unless `episodes` asks for it.
    """
    folder, flown = Path(out), [Path(flight) for flight in flights]
    plan = Recipe.parse(merged({"episodes": 0} if flown else {}, recipe))
    probe = make_task(task, rules)
    spec, whole_rules = probe.spec, probe.rules.model_dump(mode="json")
    for flight in flown if spec.mission else ():
        read_flight(flight).require_observations()
    _check_request(task, probe, plan, seed, bool(flown))
    if expert is not None and not plan.expert_episodes:
        raise InputError("--expert would play no episode: give --episodes, and an --expert-share above 0")
    for source in (*flown, *([] if expert is None or expert in probe.baselines else [Path(expert)])):
        if source.exists() and source.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{source} is inside --out {folder}: choose another folder")
    act = None if expert is None else _given_expert(expert, task, probe, seed)
    episodes = flown_episodes(flown, task, spec)
    sources = {"flown": _source(episodes, {})} if episodes else {}
    train_expert = None
    if act is None and plan.expert_episodes:  # its config is refused before anything is removed
        train_expert = expert_trainer(_expert_config(task, plan, seed, whole_rules))
    claim_folder(folder, marker=MARKER, ours=(store.DATA, EXPERT), overwrite=overwrite)
    (folder / MARKER).touch()
    if train_expert:
        act = Driver(train_expert(folder / EXPERT))
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=quiet or not console.is_terminal) as progress:
        for name, count in (
            ("expert", plan.expert_episodes),
            ("random", plan.episodes - plan.expert_episodes),
        ):
            if count:
                batch = Batch(
                    make_task(task, whole_rules, count),
                    seed,
                    stream=_STREAMS[name],
                    disturbances=disturbances,
                )
                noisy = with_noise(act, plan.noise, batch.rng) if act and name == "expert" else None
                line = progress.add_task(f"playing {name} episodes", total=spec.max_steps)
                played, scores = play(
                    batch, noisy or scripted(probe, "random", seed), partial(progress.advance, line)
                )
                columns = {key: np.concatenate([part[key] for part in scores]) for key in scores[0]}
                sources[name] = _source(played, means(columns))
                episodes += played
        origin = {
            "task": task,
            "rules": whole_rules,
            "sources": {name: source.episodes for name, source in sources.items()},
            "seed": seed,
            "recipe": plan.model_dump(),
        }
        store.write(folder, progress.track(episodes, description="writing"), spec, origin)
    return sources


def _check_request(name: str, task: Task, plan: Recipe, seed: int, has_flights: bool) -> None:
    if reason := unsuitable(task.spec):
        raise InputError(f"cannot make a data set of {name}: {reason}")
    if not 0 <= seed < 2**62:
        raise InputError(f"seed = {seed}: it must be from 0 to 2**62 - 1")
    if not (plan.episodes or has_flights):
        raise InputError("the data set would be empty: give --episodes above 0, or a flight")
    if plan.episodes * task.spec.max_steps * task.spec.features > store.MAX_VALUES:
        raise InputError(
            f"{plan.episodes:,} episodes could pass the limit of {store.MAX_VALUES:,} observed values"
        )


def _source(episodes: Sequence[Episode], scores: dict[str, float | None]) -> Source:
    returns = {"return": float(np.mean([episode.rewards.sum() for episode in episodes]))}
    return Source(len(episodes), sum(len(episode.rewards) for episode in episodes), scores | returns)


def _given_expert(expert: str | Path, name: str, task: Task, seed: int) -> Act:
    if expert in task.baselines:
        return scripted(task, str(expert), seed)
    policy = Policy(expert)
    if policy.spec.action_limits != task.spec.action_limits:
        raise InputError(f"the expert {expert} does not fit {name} and its rules: the action limits differ")
    task_for_policy(policy.info.model_copy(update={"rules": {}}), name, task.rules.model_dump())
    return Driver(policy)


def _expert_config(task: str, plan: Recipe, seed: int, rules: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "task": task,
        "algo": "td3-online",
        "preset": plan.expert_preset,
        "steps": plan.expert_steps,
        "seed": seed,
        "rules": rules,
    }

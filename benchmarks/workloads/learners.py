"""Covey's learners, built as `covey train` builds them."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from benchmarks.worker import Work
from benchmarks.workloads.scoring import Curve
from covey.algorithms.base import Iteration
from covey.algorithms.crew import Crew
from covey.networks.actor import TorchRunner
from covey.runs.config import resolve
from covey.runs.loop import Loop
from covey.runs.rollout import Driver
from covey.runs.workers import crew_of

Config = dict[str, Any]


def _loop(config: Config, crew: Crew | None = None) -> Loop:
    return Loop(resolve(config), Path(tempfile.mkdtemp(dir=Path.cwd())), None, crew=crew)


def _built(config: Config) -> Any:
    return _loop(config).algorithm


def _learning(config: Config) -> Any:
    """A learner whose replay buffer has filled enough for it to make updates."""
    algorithm = _built(config)
    while not any("loss" in name for name in algorithm.iterate(0.0).logs):
        pass
    return algorithm


def curve(config: Config, scoring: dict[str, Any], until: float | None = None) -> list[dict[str, float]]:
    """A run's scores, to its end or to the first that reaches `until`."""
    with crew_of(resolve(config).workers or 1) as crew:
        loop = _loop(config, crew)
        last = loop.config.steps
        scored, driver = Curve(config | {"steps": last}, **scoring), Driver(TorchRunner(loop.algorithm.actor))
        while loop.steps < last and (
            until is None or not scored.points or scored.points[-1]["score"] < until
        ):
            loop.iterate()
            scored.note(loop.steps, driver)
    return scored.points


def resident_mb(config: Config) -> list[float]:
    """The most memory held in each tenth of a run, with its logging, scoring and checkpoints."""
    loop, process, peaks = _loop(config), psutil.Process(), [0.0] * 10

    def watch(steps: int, _: Any) -> None:
        tenth = min((steps - 1) * 10 // loop.config.steps, 9)
        peaks[tenth] = max(peaks[tenth], process.memory_info().rss / 1e6)

    loop.run(watch)
    return peaks


def ppo_updates(config: Config, batch: int) -> Work:
    ppo = _built(config)
    experience = ppo.collect(Iteration(0))

    def work() -> float:
        ppo.update(
            experience, ppo.batch.rng.permutation(len(experience.actions))[:batch], ppo.settings.entropy
        )
        return 1

    return work


def dqn_updates(config: Config, at_once: int) -> Work:
    dqn = _learning(config)

    def work() -> float:
        dqn.learn(at_once)
        return at_once

    return work


def offline_updates(config: Config) -> Work:
    offline = _built(config)
    return lambda: offline.iterate(0.0).steps


def _sampled(learner: Any) -> Any:
    return learner.replay.sample(learner.settings.batch_size, learner.settings.beta, learner.explorer.rng)


def _with_episodes(config: Config) -> Any:
    """A value learner with some hundreds of whole episodes to draw from."""
    learner = _learning(config)
    while len(learner.replay) < 300:
        learner.explorer.step(1.0)
    return learner


def value_shapes(config: Config) -> dict[str, int]:
    """What a peer needs to make an update of the same size."""
    learner = _with_episodes(config)
    spec, lengths = learner.spec, [_sampled(learner).lengths for _ in range(100)]
    return {
        "agents": spec.vehicles,
        "features": spec.features,
        "actions": spec.actions,
        "state_size": learner.replay.steps.state.shape[1],
        "instants": round(np.mean(lengths)) + 1,
    }


def value_updates(config: Config, count_flops: bool = False) -> Work:
    learner = _with_episodes(config)
    per_row = _flops(learner.actor, learner.spec.features)
    per_instant = _flops(learner.mixer, learner.replay.steps.state.shape[1])

    def work() -> float:
        episodes = _sampled(learner)
        learner.replay.prioritise(episodes, learner.update(episodes)[1])
        if not count_flops:
            return 1
        return (
            per_row * int(episodes.steps.active[episodes.slots].sum()) + per_instant * len(episodes.slots)
        ) / 1e9

    return work


def _flops(network: torch.nn.Module, inputs: int) -> int:
    """Of one row's matrix products: the online and target passes, and the gradients that are needed."""
    matrices = [weight for weight in network.parameters() if weight.ndim == 2]
    return sum(2 * weight.numel() * (3 if weight.shape[1] == inputs else 4) for weight in matrices)

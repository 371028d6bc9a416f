"""d3rlpy's TD3+BC on a Minari data set of Covey's."""

from typing import Any

import d3rlpy
import minari
import numpy as np
from d3rlpy.dataset import Episode, InfiniteBuffer, ReplayBuffer
from d3rlpy.models import VectorEncoderFactory
from d3rlpy.preprocessing import MinMaxActionScaler, StandardObservationScaler

from benchmarks.worker import Work
from benchmarks.workloads.scoring import Curve


def _learner(config: dict[str, Any], hidden: list[int], td3: dict[str, Any]) -> tuple[Any, Work]:
    d3rlpy.seed(config.get("seed", 0))
    dataset = minari.MinariDataset(f"{config['dataset']}/data")
    episodes = [
        Episode(each.observations[:-1], each.actions, each.rewards[:, None], bool(each.terminations[-1]))
        for each in dataset.iterate_episodes()
    ]
    buffer = ReplayBuffer(InfiniteBuffer(), episodes=episodes)
    learner = d3rlpy.algos.TD3PlusBCConfig(
        actor_encoder_factory=VectorEncoderFactory(hidden),
        critic_encoder_factory=VectorEncoderFactory(hidden),
        observation_scaler=StandardObservationScaler(),
        action_scaler=MinMaxActionScaler(dataset.action_space.low, dataset.action_space.high),
        **td3,
    ).create("cpu")
    learner.observation_scaler.fit_with_transition_picker(episodes[::10], buffer.transition_picker)
    learner.build_with_dataset(buffer)

    def update() -> float:
        """The body of `fit`, without its logging."""
        learner.update(buffer.sample_transition_batch(learner.batch_size))
        return 1

    return learner, update


def curve(config: dict[str, Any], scoring: dict[str, Any], **settings: Any) -> list[dict[str, float]]:
    learner, update = _learner(config, **settings)
    scored = Curve(config, **scoring)
    for done in range(1, config["steps"] + 1):
        update()
        scored.note(done, lambda task: learner.predict(task.observe(np.arange(task.num_envs))[:, 0])[:, None])
    return scored.points

"""Plays a team ε-greedily and writes what happens to the replay buffer."""

import numpy as np
import psutil
import torch

from covey.errors import InputError
from covey.networks.trainable import TrainableActor
from covey.replay.episodes import EpisodeReplay, Steps
from covey.tasks.batch import Batch, View, random_actions


class TeamExplorer:
    """Actions and masks are stored as the network sees them: in each observation's own frame."""

    saved = ("batch", "replay", "memory", "rng", "steps")

    def __init__(
        self, batch: Batch, actor: TrainableActor, segment: int, capacity: int, alpha: float
    ) -> None:
        self.batch, self.actor, spec = batch, actor, batch.spec
        self.steps = 0  # in each environment
        self.segment = min(segment, spec.max_steps)
        self.rng = np.random.default_rng([batch.seed, batch.stream, 0, 1])
        self.to_frame = np.array(spec.action_frames or [range(spec.actions)])
        self.to_world = self.to_frame.argsort(1)
        self.memory = np.zeros((batch.num_envs, spec.vehicles, actor.state_size), np.float32)
        instant = self._instant(batch.view())
        reward = np.zeros((batch.num_envs, spec.vehicles if batch.with_own_rewards else 1), np.float32)
        example = Steps(*instant, np.zeros(instant[1].shape, np.int32), reward)
        ring = max(capacity // batch.num_envs, 2 * self.segment + 2)
        needed, memory = ring * sum(part.nbytes for part in example), psutil.virtual_memory().total
        if needed > memory:
            raise InputError(
                f"the replay buffer needs {needed / 1e9:.0f} GB, and this machine has {memory / 1e9:.0f}:"
                " lower settings.replay_steps, num_envs or segment"
            )
        self.replay = EpisodeReplay(example, actor.state_size, ring, alpha)
        self.replay.see(batch.all, *instant)

    def _frames(self, observation: np.ndarray) -> np.ndarray:
        mirrored = self.batch.spec.action_frames is not None
        return (
            observation[..., -1].astype(np.int64) if mirrored else np.zeros(observation.shape[:2], np.int64)
        )

    def _instant(self, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if view.mask is None:
            mask = np.ones((*view.active.shape, self.batch.spec.actions), bool)
        else:
            mask = (
                np.take_along_axis(view.mask, self.to_world[self._frames(view.observation)], -1)
                if len(self.to_world) > 1
                else view.mask
            )
        state = np.zeros((len(mask), 0), np.float32) if view.state is None else view.state
        return view.observation, view.active, mask, state

    @torch.no_grad()
    def step(self, epsilon: float) -> dict[str, np.ndarray] | None:
        """One step in every environment; returns the scores of the episodes that it ended."""
        batch, replay, actor = self.batch, self.replay, self.actor
        observation, mask = replay.steps.observation[replay.latest], replay.steps.mask[replay.latest]
        rows, memory = (
            torch.as_tensor(part, device=actor.scale.device).flatten(0, 1)
            for part in (observation, self.memory)
        )
        values, memory = actor.unroll(actor.scaled(rows), memory, [len(rows)])
        self.memory = memory.numpy(force=True).reshape(self.memory.shape)
        greedy = np.where(mask, values.numpy(force=True).reshape(mask.shape), -np.inf).argmax(-1)
        random = random_actions(batch.spec, len(mask), mask if batch.spec.masked else None, self.rng)
        actions = np.where(self.rng.random(greedy.shape) < epsilon, random, greedy)
        self.steps += 1
        step = batch.step(self.to_world[self._frames(observation), actions])
        replay.act(actions, step.reward[:, None] if step.own_rewards is None else step.own_rewards)
        if ended := step.ended:
            # A time limit is not a terminal state: there the team stays active, and is worth its value.
            active = ended.view.active & step.truncated[ended.envs, None]
            replay.see(ended.envs, *self._instant(ended.view._replace(active=active)))
            replay.close(ended.envs)
            self.memory[ended.envs] = 0
        if cut := step.cut_short:
            replay.see(cut.envs, *self._instant(cut.view))
            replay.close(cut.envs)
        replay.see(batch.all, *self._instant(step.view))
        if cut:
            replay.open(cut.envs, self.memory[cut.envs])
        if ended:
            replay.open(ended.envs, 0.0)
        if len(full := np.flatnonzero(replay.open_lengths >= self.segment)):
            replay.close(full)
            replay.open(full, self.memory[full])
        return ended.scores if ended else None

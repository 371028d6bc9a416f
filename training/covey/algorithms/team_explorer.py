"""Plays a team ε-greedily and writes what happens to the replay buffer."""

import numpy as np
import psutil
import torch

from covey.algorithms.episode_replay import EpisodeReplay, Steps
from covey.errors import InputError
from covey.networks.q_agent import QAgent
from covey.tasks.batch import Batch, View
from covey.tasks.draws import kernel


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Without waiting for the GPU, which may be busy with other runs."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda" and array.size:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class TeamExplorer:
    """Actions and masks are stored as the network sees them: in each observation's own frame."""

    saved = ("batch", "replay", "memory", "rng")

    def __init__(self, batch: Batch, agent: QAgent, segment: int, capacity: int, alpha: float) -> None:
        self.batch, self.agent, spec = batch, agent, batch.spec
        self.segment = min(segment, spec.max_steps)
        self.rng = np.random.default_rng([batch.seed, batch.stream, 0, 1])
        self.to_frame = np.array(spec.action_frames or [range(spec.actions)])
        self.to_world = self.to_frame.argsort(1)
        self.memory = np.zeros((batch.num_envs, spec.vehicles, agent.state_size), np.float32)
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
        self.replay = EpisodeReplay(example, agent.state_size, ring, alpha)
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
            mask = _turned(view.mask, self._frames(view.observation), self.to_world)
        state = np.zeros((len(mask), 0), np.float32) if view.state is None else view.state
        return view.observation, view.active, mask, state

    @torch.no_grad()
    def step(self, epsilon: float) -> dict[str, np.ndarray] | None:
        """One step in every environment; returns the scores of the episodes that it ended."""
        batch, replay, device = self.batch, self.replay, self.agent.scale.device
        observation, mask = replay.steps.observation[replay.latest], replay.steps.mask[replay.latest]
        seen, recalled = (to_device(part, device).flatten(0, 1) for part in (observation, self.memory))
        values, memory = self.agent.unroll(seen, recalled, [len(seen)])
        if memory is not None:
            self.memory = memory.cpu().numpy().reshape(self.memory.shape)
        draws = self.rng.random(mask.shape[:2]) / max(epsilon, 1e-300)
        actions = _choose(values.cpu().numpy().reshape(mask.shape), mask, draws)
        step = batch.step(self.to_world[self._frames(observation), actions])
        replay.act(actions, step.reward[:, None] if step.own_rewards is None else step.own_rewards)
        if ended := step.ended:
            # A time limit is not the end of the world: there the team stays active, and is worth its value.
            active = ended.view.active & step.truncated[ended.envs, None]
            replay.see(ended.envs, *self._instant(ended.view._replace(active=active)))
            replay.close(ended.envs)
            self.memory[ended.envs] = 0
        replay.see(batch.all, *self._instant(step.view))
        if ended:
            replay.open(ended.envs, 0.0)
        if len(full := np.flatnonzero(replay.open_lengths >= self.segment)):
            replay.close(full)
            replay.open(full, self.memory[full])
        return ended.scores if ended else None


@kernel
def _turned(mask: np.ndarray, frames: np.ndarray, to_world: np.ndarray) -> np.ndarray:
    turned = np.empty_like(mask)
    for env, vehicle, action in np.ndindex(mask.shape):
        turned[env, vehicle, action] = mask[env, vehicle, to_world[frames[env, vehicle], action]]
    return turned


@kernel
def _choose(values: np.ndarray, mask: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The best legal action; but where a draw is below 1, the one that far through the legal ones."""
    actions = np.zeros(draws.shape, np.int64)
    for env, vehicle in np.ndindex(draws.shape):
        draw, best = draws[env, vehicle], -np.inf
        wanted = int(draw * mask[env, vehicle].sum()) if draw < 1 else -1
        for action in range(mask.shape[2]):
            if mask[env, vehicle, action]:
                value = np.inf if wanted == 0 else values[env, vehicle, action]
                if value > best:
                    best, actions[env, vehicle] = value, action
                wanted -= 1
    return actions

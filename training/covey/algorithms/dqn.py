"""Deep Q-learning for one vehicle, with or without attention over the things that it observes."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from covey.algorithms.base import Algorithm, Context, Iteration, Losses, Settings, scale_learning_rates
from covey.networks.attention import find_slots
from covey.networks.q_network import QNetwork, QShape
from covey.networks.trainable import TrainableActor
from covey.policy.format import ILLEGAL
from covey.policy.spec import Spec
from covey.replay.transitions import TransitionReplay, Transitions
from covey.tasks.batch import View, random_actions

ROWS_AT_ONCE = 2048  # of targets in one pass: enough to hide the call overhead, few enough to stay in cache


class DQNSettings(QShape, Settings):
    num_envs: int = Field(16, ge=1, le=100_000)
    horizon: int = Field(8, ge=1, le=10_000, description="steps in each environment between updates")
    steps_per_update: float = Field(4.0, ge=0.01, description="environment steps for each gradient step")
    batch_size: int = Field(128, ge=1, le=100_000)
    buffer: int = Field(100_000, ge=1, le=100_000_000, description="steps that the replay holds")
    warm_up: int = Field(1000, ge=0, description="steps before the first update")
    lr: float = Field(1e-3, gt=0, le=1)
    final_lr_share: float = Field(0.0, ge=0, le=1, description="lr falls to this share of itself")
    gamma: float = Field(0.99, ge=0, le=1)
    target_every: int = Field(128, ge=1, description="updates between copies to the target network")
    final_epsilon: float = Field(0.05, ge=0, le=1)
    exploration: float = Field(0.2, gt=0, le=1, description="share of the run over which epsilon falls")
    double: bool = Field(True, description="the online network picks the action that the target values")

    def share(self, workers: int) -> Self:
        counts = {
            name: math.ceil(getattr(self, name) / workers) for name in ("batch_size", "buffer", "warm_up")
        }
        return self.model_copy(update=counts | {"steps_per_update": self.steps_per_update / workers})


class Minibatch(NamedTuple):
    observation: Tensor  # [rows, features]
    action: Tensor  # [rows]
    target: Tensor  # [rows]


class DQN(Algorithm):
    Settings = DQNSettings
    presets = "dqn"
    saved: tuple[str, ...] = ("actor", "target", "optimizer", "replay", "batch", "rng", "updates")

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = TrainableActor(self.spec, self.make_network(QNetwork)).to(self.device)
        self.target = copy.deepcopy(self.actor).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.actor.parameters(), settings.lr, fused=True)
        self.replay = TransitionReplay(self.spec, min(settings.buffer, context.steps))
        self.batch = context.make_batch(settings.num_envs)
        self.rng = context.rng
        self.updates = 0

    @classmethod
    def unsuitable(cls, spec: Spec, settings: Any) -> str | None:
        if not spec.discrete:
            return "its actions are continuous"
        if spec.vehicles > 1:
            return "it has a team: iql is deep Q-learning for teams"
        if settings.attention_heads and not (settings.network or find_slots(spec)):
            return "attention needs an observation that ends in features named slot_K_NAME: use --algo dqn"
        return None

    def losses(self, minibatch: Minibatch) -> Losses:
        chosen = q_values(self.actor, minibatch.observation).gather(1, minibatch.action[:, None])[:, 0]
        self.logs["q"] = chosen.detach().mean()
        return {"td_loss": torch.nn.functional.mse_loss(chosen, minibatch.target)}

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        super().warm_start(saved)
        self.target.load_state_dict(self.actor.state_dict())

    def iterate(self, progress: float) -> Iteration:
        settings = self.settings
        iteration = Iteration(settings.num_envs * settings.horizon)
        epsilon = 1 - (1 - settings.final_epsilon) * min(progress / settings.exploration, 1)
        self.collect(iteration, epsilon)
        scale_learning_rates(self.optimizer, 1 - (1 - settings.final_lr_share) * progress)
        self.logs["epsilon"] = epsilon
        self.learn(int((self.replay.added - settings.warm_up) / settings.steps_per_update) - self.updates)
        return iteration

    @torch.no_grad()
    def act(self, view: View, epsilon: float) -> np.ndarray:
        values = q_values(self.actor, self.tensor(view.observation[:, 0])).cpu().numpy()
        greedy = (values if view.mask is None else np.where(view.mask[:, 0], values, -np.inf)).argmax(1)
        random = random_actions(self.spec, len(greedy), view.mask, self.rng)[:, 0]
        return np.where(self.rng.random(len(greedy)) < epsilon, random, greedy)

    def collect(self, iteration: Iteration, epsilon: float) -> None:
        view = self.batch.view()
        for _ in range(self.settings.horizon):
            action = self.act(view, epsilon)
            step = self.batch.step(action[:, None])
            after = step.view.observation[:, 0].copy()
            legal = np.ones((1, 1), bool) if step.view.mask is None else step.view.mask[:, 0].copy()
            if step.ended:  # the view is already the next episode's
                iteration.episodes.append(step.ended.scores)
                after[step.ended.envs] = step.ended.view.observation[:, 0]
                if step.ended.view.mask is not None:
                    legal[step.ended.envs] = step.ended.view.mask[:, 0]
            self.replay.add(
                Transitions(view.observation[:, 0], action, step.reward, ~step.terminated, after, legal)
            )
            view = step.view

    @torch.no_grad()
    def targets(self, steps: Transitions) -> Tensor:
        after = self.tensor(steps.next_observation)
        values = q_values(self.target, after)
        choosing = q_values(self.actor, after) if self.settings.double else values
        if self.spec.masked:
            choosing = choosing.masked_fill(~self.tensor(steps.next_mask), ILLEGAL)
        best = values.gather(1, choosing.max(1, keepdim=True).indices)[:, 0]
        return self.tensor(steps.reward) + self.settings.gamma * self.tensor(steps.goes_on) * best

    def learn(self, updates: int) -> None:
        """Take gradient steps. The target network stands still for many, so their targets share one pass."""
        settings, last = self.settings, self.updates + updates
        while self.updates < last:
            until_copy = settings.target_every - self.updates % settings.target_every
            count = min(last - self.updates, until_copy, max(ROWS_AT_ONCE // settings.batch_size, 1))
            steps = self.replay.sample(count * settings.batch_size, self.rng)
            columns = self.tensor(steps.observation), self.tensor(steps.action), self.targets(steps)
            for parts in zip(*(column.chunk(count) for column in columns), strict=True):
                self.minimise(self.losses(Minibatch(*parts)), self.optimizer)
            self.updates += count
            if count == until_copy:
                self.target.load_state_dict(self.actor.state_dict())


def q_values(actor: TrainableActor, observation: Tensor) -> Tensor:
    """[rows, actions], in the world's frame."""
    return actor.head(observation, None, None)["values"]

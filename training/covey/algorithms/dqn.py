"""Deep Q-learning for one vehicle, with or without attention over the things that it observes."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from covey.algorithms.base import Algorithm, Context, Iteration
from covey.algorithms.descent import Together, make_descent
from covey.algorithms.transition_replay import TransitionReplay, Transitions
from covey.config import Model
from covey.errors import InputError
from covey.networks.attention import SlotAttention, find_slots
from covey.networks.q_network import QNetwork
from covey.policy.format import ILLEGAL
from covey.policy.spec import Spec
from covey.tasks.batch import View, random_actions

if TYPE_CHECKING:
    from covey.runs.config import TrainConfig

ROWS_AT_ONCE = 2048  # of targets in one pass: enough to hide the call overhead, few enough to stay in cache


class DQNSettings(Model):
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
    dueling: bool = True
    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((64, 64), max_length=32)
    attention_heads: int = Field(0, ge=0, le=64, description="0 for a plain network")
    attention_width: int = Field(32, ge=1, le=4096, description="of all heads together")

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.attention_heads and self.attention_width % self.attention_heads:
            raise ValueError("attention_width must be a multiple of attention_heads")
        return self


class DQN(Algorithm):
    Settings = DQNSettings
    shared, divided = True, ("buffer", "warm_up", "target_every")
    saved = ("actor", "target", "optimiser", "replay", "batch", "rng", "updates")
    actor: QNetwork

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        attention = None
        if settings.attention_heads and (slots := find_slots(self.spec)):
            attention = SlotAttention(slots, settings.attention_width, settings.attention_heads)
        self.actor = QNetwork(self.spec, settings.hidden, settings.dueling, attention).to(self.device)
        self.target = copy.deepcopy(self.actor).requires_grad_(False)
        self.optimiser = torch.optim.Adam(self.actor.parameters(), settings.lr, fused=True)
        self.descent = make_descent(self.optimiser, self.crew, Together)
        self.replay = TransitionReplay(self.spec, min(settings.buffer, context.config.steps))
        self.batch = context.make_batch(settings.num_envs)
        self.rng = np.random.default_rng([context.config.seed, 0, self.crew.rank])
        self.updates = 0

    @classmethod
    def unsuitable(cls, spec: Spec) -> str | None:
        if not spec.discrete:
            return "its actions are continuous"
        return "it has a team: iql is deep Q-learning for teams" if spec.vehicles > 1 else None

    @classmethod
    def check_sources(cls, config: "TrainConfig", spec: Spec) -> None:
        super().check_sources(config, spec)
        if config.settings["attention_heads"] and not find_slots(spec):
            raise InputError(
                f"attention needs an observation that ends in features named slot_K_NAME, and {config.task}"
                " has none: use --algo dqn"
            )

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        super().warm_start(saved)
        self.target.load_state_dict(self.actor.state_dict())

    def iterate(self, progress: float) -> Iteration:
        settings = self.settings
        iteration = Iteration(settings.num_envs * settings.horizon)
        epsilon = 1 - (1 - settings.final_epsilon) * min(progress / settings.exploration, 1)
        self.collect(iteration, epsilon)
        self.descent.lr = settings.lr * (1 - (1 - settings.final_lr_share) * progress)
        due = int((self.replay.added - settings.warm_up) / settings.steps_per_update) - self.updates
        iteration.logs = {"epsilon": epsilon} | (self.learn(due) if due > 0 else {})
        return iteration

    @torch.no_grad()
    def act(self, view: View, epsilon: float) -> np.ndarray:
        values = self.actor.values(self.tensor(view.observation[:, 0])).cpu().numpy()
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
        values = self.target.values(after)
        choosing = self.actor.values(after) if self.settings.double else values
        if self.spec.masked:
            choosing = choosing.masked_fill(~self.tensor(steps.next_mask), ILLEGAL)
        best = values.gather(1, choosing.max(1, keepdim=True).indices)[:, 0]
        return self.tensor(steps.reward) + self.settings.gamma * self.tensor(steps.goes_on) * best

    def learn(self, updates: int) -> dict[str, float]:
        """Take gradient steps. The target network stands still for many, so their targets share one pass."""
        settings, last = self.settings, self.updates + updates
        while self.updates < last:
            until_copy = settings.target_every - self.updates % settings.target_every
            count = min(last - self.updates, until_copy, max(ROWS_AT_ONCE // settings.batch_size, 1))
            steps = self.replay.sample(count * settings.batch_size, self.rng)
            observation = self.tensor(steps.observation)
            action = self.actor.to_frame(self.tensor(steps.action[:, None]), observation)
            columns = self.actor.scaled(observation), action, self.targets(steps)[:, None]
            for minibatch in zip(*(column.chunk(count) for column in columns), strict=True):
                loss, chosen = self._descend(*minibatch)
            self.updates += count
            if count == until_copy:
                self.target.load_state_dict(self.actor.state_dict())
        return {"loss": loss.item(), "q": chosen.mean().item()}

    def _descend(self, scaled_observation: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        chosen = self.actor.in_frame(scaled_observation)[0].gather(1, action)
        loss = torch.nn.functional.mse_loss(chosen, target)
        self.descent.step([loss])
        return loss, chosen

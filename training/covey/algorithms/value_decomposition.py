"""Double Q-learning for a team that shares one recurrent network: IQL, VDN, QMIX or QPLEX, by the mixer."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from covey.algorithms.base import Algorithm, Context, Iteration
from covey.algorithms.descent import ByHalves, InTurns, make_descent
from covey.algorithms.episode_packing import Packing, judge, lambda_returns, pack
from covey.algorithms.episode_replay import Episodes
from covey.algorithms.team_explorer import TeamExplorer, to_device
from covey.config import LARGEST, Model
from covey.errors import CoveyError, InputError
from covey.networks import mixers
from covey.networks.q_agent import QAgent
from covey.policy.spec import Spec

_LEAST_PRIORITY = 1e-6
_ROWS_WORTH_HALVING = 4096  # a smaller batch takes little longer than its half
_MIXER_SETTINGS = {"mixer", "hyper_hidden", "mixing_width", "heads", "attention_hidden"}


class ValueSettings(Model):
    mixer: Literal["none", "vdn", "qmix", "pooled", "qplex"] = "qmix"
    credit: Literal["team", "own"] = Field(
        "team", description="without a mixer, each may learn its own reward"
    )
    layers: int = Field(2, ge=1, le=32, description="dense layers before the GRU")
    hidden: int = Field(64, ge=1, le=4096)
    memory: int = Field(32, ge=0, le=4096, description="the GRU's size; 0 for none")
    skip: bool = Field(True, description="the head reads the dense layers as well as the GRU")
    dueling: bool = True
    hyper_hidden: int = Field(64, ge=1, le=4096, description="of the networks that make the mixer's weights")
    mixing_width: int = Field(32, ge=1, le=4096, description="of QMIX's hidden layer")
    heads: int = Field(4, ge=1, le=64, description="of QPLEX's attention")
    attention_hidden: int = Field(
        32, ge=0, le=4096, description="where it reads the joint action; 0 for linear"
    )
    floor: float = Field(
        0.3, ge=0, le=LARGEST, description="under QPLEX's weights and regrets; 0 in the paper"
    )

    num_envs: int = Field(32, ge=1, le=100_000)
    horizon: int = Field(4, ge=1, le=10_000, description="steps in each environment between updates")
    updates: int = Field(2, ge=1, le=10_000, description="after each horizon")
    epsilon_start: float = Field(1.0, ge=0, le=1)
    epsilon_end: float = Field(0.05, ge=0, le=1)
    epsilon_share: float = Field(0.2, gt=0, le=1, description="share of the run over which ε falls")

    segment: int = Field(16, ge=1, le=100_000, description="longer episodes are replayed in parts this long")
    batch_size: int = Field(32, ge=1, le=100_000, description="episodes, or segments, in an update")
    replay_steps: int = Field(100_000, ge=1, le=10**9)
    alpha: float = Field(0.0, ge=0, le=1, description="power of the priorities; 0 is uniform replay")
    beta: float = Field(0.4, ge=0, le=1, description="power of the weights that undo their bias")
    priority: Literal["error", "weighted-loss"] = Field(
        "error", description="an episode's mean |TD error|, or its loss times its weight"
    )

    optimiser: Literal["adam", "rmsprop"] = "adam"
    lr: float = Field(2e-3, gt=0, le=1)
    lr_decay: bool = Field(True, description="the learning rate falls to zero over the run")
    gamma: float = Field(0.95, ge=0, le=1)
    td_lambda: float = Field(0.6, ge=0, le=1, description="0 for one-step targets")
    target_every: int = Field(20, ge=1, description="updates between copies to the target networks")
    reward_scale: float | None = Field(
        None, gt=0, le=LARGEST, description="unless given, set from the first rewards"
    )
    max_grad_norm: float = Field(10.0, gt=0)

    @model_validator(mode="after")
    def _credit_fits_the_mixer(self) -> Self:
        if self.credit == "own" and self.mixer != "none":
            raise ValueError('a mixer learns from the team\'s reward: credit = "own" needs mixer = "none"')
        return self


class ValueDecomposition(Algorithm):
    Settings = ValueSettings
    shared, divided = True, ("num_envs", "replay_steps")
    saved = (
        "actor",
        "mixer",
        "mixer_shape",
        "targets",
        "optimiser",
        "descent",
        "explorer",
        "reward_scale",
        "updated",
    )
    actor: QAgent

    def __init__(self, settings: ValueSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = QAgent(
            self.spec, settings.layers, settings.hidden, settings.memory, settings.skip, settings.dueling
        )
        batch = context.make_batch(
            settings.num_envs,
            with_state=settings.mixer in ("qmix", "qplex"),
            with_own_rewards=settings.credit == "own",
        )
        self.explorer = TeamExplorer(
            batch, self.actor, settings.segment, settings.replay_steps, settings.alpha
        )
        self.replay = self.explorer.replay
        self.mixer = self._make_mixer(self.replay.steps.state.shape[1])
        self.mixer_shape = (self.spec.vehicles, settings.model_dump(include=_MIXER_SETTINGS))
        self.learned = nn.ModuleList([self.actor, self.mixer])
        self.targets = copy.deepcopy(self.learned).requires_grad_(False).to(self.device)
        weights = list(self.learned.to(self.device).parameters())
        self.optimiser = (
            torch.optim.Adam(weights, settings.lr, betas=(0.9, 0.99), eps=1e-8, fused=True)
            if settings.optimiser == "adam"
            else torch.optim.RMSprop(weights, settings.lr, eps=1e-5, foreach=True)
        )
        # Not `Together`: a gradient that is one step old costs these learners several points of score.
        halved = settings.batch_size * self.explorer.segment * self.spec.vehicles >= _ROWS_WORTH_HALVING
        sharing = ByHalves if halved else InTurns
        self.descent = make_descent(self.optimiser, self.crew, sharing, settings.max_grad_norm)
        turns = 1 if halved else self.crew.size  # steps of the optimiser for each update made here
        self.horizon = settings.horizon * turns
        self.batch_size = math.ceil(settings.batch_size * turns / self.crew.size)
        self.target_every = math.ceil(settings.target_every / turns)
        self.reward_scale = settings.reward_scale
        self.updated = 0

    @classmethod
    def unsuitable(cls, spec: Spec) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    def _make_mixer(self, state_size: int) -> mixers.Mixer:
        settings, spec = self.settings, self.spec
        match settings.mixer:
            case "vdn":
                return mixers.VDN()
            case "qmix":
                return mixers.QMIX(spec.vehicles, state_size, settings.hyper_hidden, settings.mixing_width)
            case "pooled":
                return mixers.PooledQMIX(self.actor.scale, settings.mixing_width)
            case "qplex":
                sizes = (settings.hyper_hidden, settings.heads, settings.attention_hidden)
                return mixers.QPLEX(spec.vehicles, spec.actions, state_size, *sizes, settings.floor)
        return mixers.Mixer()

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        """The agents' weights, and the mixer's too if it is of the same kind, widened to this team."""
        super().warm_start(saved)
        vehicles, sizes = saved["mixer_shape"]
        if sizes == self.mixer_shape[1]:
            try:
                weights = mixers.widened(
                    saved["mixer"], self.mixer.state_dict(), vehicles, self.spec.vehicles
                )
            except ValueError as error:
                raise InputError(
                    f'--init-from cannot widen the mixer, as {error}: use mixer = "pooled"'
                ) from None
            self.mixer.load_state_dict(weights)
        self.targets.load_state_dict(self.learned.state_dict())
        self.reward_scale = self.settings.reward_scale or saved["reward_scale"]

    def iterate(self, progress: float) -> Iteration:
        settings = self.settings
        fallen = min(progress / settings.epsilon_share, 1)
        epsilon = settings.epsilon_start + fallen * (settings.epsilon_end - settings.epsilon_start)
        iteration = Iteration(settings.num_envs * self.horizon, {"epsilon": epsilon})
        for _ in range(self.horizon):
            if scores := self.explorer.step(epsilon):
                iteration.episodes.append(scores)
        ready = len(self.replay) >= min(self.batch_size, settings.num_envs)
        if not self.updated and not all(self.crew.exchange(ready)):
            return iteration
        self.reward_scale = self.reward_scale or self._measure_reward_scale()
        self.descent.lr = settings.lr * (1 - progress * settings.lr_decay)
        for _ in range(settings.updates):
            episodes = self.replay.sample(self.batch_size, settings.beta, self.explorer.rng)
            iteration.logs["td_loss"], priorities = self.update(episodes)
            self.replay.prioritise(episodes, priorities)
        return iteration

    def _measure_reward_scale(self) -> float | None:
        """What brings returns to about unit size; None until some reward has been seen."""
        power = np.square(self.replay.steps.reward[: self.replay.filled], dtype=np.float64).mean()
        spread = math.sqrt(np.mean(self.crew.exchange(power)))
        foresight = 1 / max(1 - self.settings.gamma, 1 / self.spec.max_steps)
        return 1 / (spread * math.sqrt(foresight)) if spread else None

    def update(self, episodes: Episodes) -> tuple[float, np.ndarray]:
        """One gradient step. Returns the loss, and each episode's new priority."""
        settings, packing = self.settings, pack(episodes)
        firsts, spans = episodes.firsts, episodes.lengths + 1
        present = packing.active if settings.mixer == "none" else packing.active.max(1, keepdims=True)
        # Nothing is learned at an episode's last instant, or of a vehicle that is out.
        counted = present.astype(np.float32)
        counted[firsts + episodes.lengths] = 0
        weights = np.repeat(episodes.weights, spans)[:, None] / max(counted.sum(), 1)
        rewards = episodes.steps.reward[packing.slots] * np.float32(self.reward_scale or 1)
        values, onward = self._team_values(episodes, packing)
        onward *= present if settings.credit == "own" else present.max(1, keepdims=True)
        targets = lambda_returns(rewards, onward, episodes.lengths, settings.gamma, settings.td_lambda)
        errors = (values.numpy(force=True) - targets) * counted
        loss = float((weights * errors * errors).sum())
        if not math.isfinite(loss):
            raise CoveyError(f"training diverged after {self.updated:,} updates: td_loss is {loss}")
        self.descent.step([values], [self.tensor(2 * weights * errors)])
        self.updated += 1
        if self.updated % self.target_every == 0:
            self.targets.load_state_dict(self.learned.state_dict())

        squared = settings.priority == "weighted-loss"
        sizes = np.add.reduceat(np.square(errors) if squared else np.abs(errors), firsts).sum(1)
        sizes /= np.add.reduceat(counted, firsts).sum(1).clip(1)
        return loss, (sizes * episodes.weights if squared else sizes) + _LEAST_PRIORITY

    def _team_values(self, episodes: Episodes, packing: Packing) -> tuple[Tensor, np.ndarray]:
        """At each instant: the value of the actions taken, and the targets' value of the best ones."""
        steps, (target_agent, target_mixer) = episodes.steps, self.targets
        seen, mask, taken = (
            part.reshape(-1, *part.shape[2:]).take(packing.rows, axis=0)
            for part in (steps.observation, steps.mask, steps.actions)
        )
        observation, cells, active, start = map(
            self.tensor, (seen, packing.cells, packing.active, packing.memory)
        )
        context = self.tensor(getattr(steps, self.mixer.reads or "state").take(packing.slots, axis=0))
        with torch.no_grad():
            lagged, _ = target_agent.unroll(observation, start, packing.sizes)  # type: ignore[operator]
        self.descent.wait_turn()
        values, _ = self.actor.unroll(observation, start, packing.sizes)
        judged = judge(
            values.numpy(force=True), lagged.numpy(force=True), mask, taken, packing.cells, packing.active
        )
        actions, regrets, *best = map(self.tensor, judged)
        with torch.no_grad():
            onward = target_mixer(mixers.Choices(*best), active, context)
        chosen = values.gather(1, self.tensor(taken[:, None].astype(np.int64)))[:, 0]
        chosen = chosen.new_zeros(active.numel()).scatter(0, cells, chosen).view_as(active) * active
        return self.mixer(mixers.Choices(chosen, actions, regrets), active, context), onward.numpy(force=True)

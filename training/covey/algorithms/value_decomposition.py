"""Double Q-learning for a team that shares one recurrent network: IQL, VDN, QMIX or QPLEX, by the mixer."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from covey.algorithms.base import Algorithm, Context, Iteration, Losses, Settings, scale_learning_rates
from covey.algorithms.statistics import mean_and_std
from covey.algorithms.team_explorer import TeamExplorer
from covey.config import LARGEST
from covey.errors import CoveyError, InputError
from covey.networks import mixers
from covey.networks.recurrent_q import RecurrentQNetwork, RecurrentQShape
from covey.networks.trainable import TrainableActor
from covey.policy.format import ILLEGAL
from covey.policy.spec import Spec
from covey.replay.episodes import Episodes
from covey.replay.packing import lambda_returns, pack
from covey.tasks.batch import View

_LEAST_PRIORITY = 1e-6
_MIXER_SETTINGS = {"mixer", "hyper_hidden", "mixing_width", "heads", "attention_hidden"}


class ValueSettings(RecurrentQShape, Settings):
    mixer: Literal["none", "vdn", "qmix", "pooled", "qplex"] = "qmix"
    credit: Literal["team", "own"] = Field(
        "team", description="without a mixer, each may learn its own reward"
    )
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

    def share(self, workers: int) -> Self:
        counts = ("num_envs", "batch_size", "replay_steps")
        return self.model_copy(update={name: math.ceil(getattr(self, name) / workers) for name in counts})


class Minibatch(NamedTuple):
    """Sampled episodes. A row is one vehicle at one instant, packed as in `covey.replay.packing`."""

    observation: Tensor  # [rows, features], scaled
    mask: Tensor  # [rows, actions]
    actions: Tensor  # [rows]
    memory: Tensor  # at the start of each vehicle's rows
    sizes: list[int]
    cells: Tensor  # each row's place in `active`, flattened
    active: Tensor  # [instants, vehicles]
    context: Tensor  # what the mixer reads
    rewards: np.ndarray  # [instants, 1 or vehicles], scaled
    lengths: np.ndarray  # [episodes]
    counted: Tensor  # [instants, 1 or vehicles]: 1 where there is something to learn
    weights: Tensor  # [instants, 1]: of each error in the loss


class ValueDecomposition(Algorithm):
    Settings = ValueSettings
    presets = "qmix"
    saved: tuple[str, ...] = (
        "actor",
        "mixer",
        "mixer_shape",
        "targets",
        "optimizer",
        "explorer",
        "reward_scale",
        "updated",
    )

    def __init__(self, settings: ValueSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = TrainableActor(self.spec, self.make_network(RecurrentQNetwork, memory=True))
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
        self.learned = nn.ModuleList([self.actor, self.mixer]).to(self.device)
        self.targets = copy.deepcopy(self.learned).requires_grad_(False)
        parameters = list(self.learned.parameters())
        self.optimizer = (
            torch.optim.Adam(parameters, settings.lr, betas=(0.9, 0.99), eps=1e-8, fused=True)
            if settings.optimiser == "adam"
            else torch.optim.RMSprop(parameters, settings.lr, eps=1e-5, foreach=True)
        )
        self.reward_scale = settings.reward_scale
        self.updated = 0
        self.errors = np.zeros((0, 1), np.float32)  # the last minibatch's TD errors, for its priorities

    @classmethod
    def unsuitable(cls, spec: Spec, settings: Any) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    def losses(self, minibatch: Minibatch) -> Losses:
        values, _ = self.actor.unroll(minibatch.observation, minibatch.memory, minibatch.sizes)
        team_values = self.mixer(
            _choices(values, minibatch.actions, minibatch), minibatch.active, minibatch.context
        )
        errors = (team_values - self.td_targets(values, minibatch)) * minibatch.counted
        self.errors = errors.numpy(force=True)
        return {"td_loss": (minibatch.weights * errors.square()).sum()}

    @torch.no_grad()
    def td_targets(self, values: Tensor, minibatch: Minibatch) -> Tensor:
        """TD(λ) returns. The learned `values` pick each next action, and the target networks value it."""
        settings, active, (target_actor, target_mixer) = self.settings, minibatch.active, self.targets
        lagged, _ = target_actor.unroll(minibatch.observation, minibatch.memory, minibatch.sizes)  # type: ignore[operator]
        greedy = torch.where(minibatch.mask, values, ILLEGAL).max(1).indices
        next_values = target_mixer(_choices(lagged, greedy, minibatch), active, minibatch.context)
        next_values = next_values * (active if settings.credit == "own" else active.any(1, keepdim=True))
        returns = lambda_returns(
            minibatch.rewards,
            next_values.numpy(force=True),
            minibatch.lengths,
            settings.gamma,
            settings.td_lambda,
        )
        return self.tensor(returns)

    def trained_values(self, views: Sequence[View]) -> Tensor:
        observation = self.actor.scaled(self.tensor(np.stack([view.observation for view in views])))
        rows = views[0].active.size
        blank = observation.new_zeros(rows, self.actor.state_size)
        values, _ = self.actor.unroll(observation.flatten(0, 2), blank, [rows] * len(views))
        return values.unflatten(0, observation.shape[:3])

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
        self.logs["epsilon"] = epsilon
        iteration = Iteration(settings.num_envs * settings.horizon)
        for _ in range(settings.horizon):
            if scores := self.explorer.step(epsilon):
                iteration.episodes.append(scores)
        if (
            self.updated or self.explorer.steps >= self.explorer.segment
        ):  # each environment has given a segment
            self.reward_scale = self.reward_scale or self._measure_reward_scale()
            scale_learning_rates(self.optimizer, 1 - progress * settings.lr_decay)
            for _ in range(settings.updates):
                episodes = self.replay.sample(settings.batch_size, settings.beta, self.explorer.rng)
                self.replay.prioritise(episodes, self.update(episodes))
        return iteration

    def _measure_reward_scale(self) -> float | None:
        """What brings returns to about unit size; None until some reward has been seen."""
        rewards = torch.as_tensor(self.replay.steps.reward[: self.replay.filled]).flatten()
        size = math.hypot(*mean_and_std(rewards))
        foresight = 1 / max(1 - self.settings.gamma, 1 / self.spec.max_steps)
        return 1 / (size * math.sqrt(foresight)) if size else None

    def update(self, episodes: Episodes) -> np.ndarray:
        """One gradient step. Returns each episode's new priority."""
        settings, minibatch = self.settings, self.minibatch(episodes)
        self.minimise(self.losses(minibatch), self.optimizer, settings.max_grad_norm)
        if not np.isfinite(self.errors).all():
            raise CoveyError(f"training diverged after {self.updated:,} updates: a TD error is not finite")
        self.updated += 1
        if self.updated % settings.target_every == 0:
            self.targets.load_state_dict(self.learned.state_dict())
        squared, firsts = settings.priority == "weighted-loss", episodes.firsts
        sizes = np.add.reduceat(np.square(self.errors) if squared else np.abs(self.errors), firsts).sum(1)
        sizes /= np.add.reduceat(minibatch.counted.numpy(force=True), firsts).sum(1).clip(1)
        return (sizes * episodes.weights if squared else sizes) + _LEAST_PRIORITY

    def minibatch(self, episodes: Episodes) -> Minibatch:
        steps, packing = episodes.steps, pack(episodes)
        observation, mask, actions = (
            self.tensor(part.reshape(-1, *part.shape[2:]).take(packing.rows, axis=0))
            for part in (steps.observation, steps.mask, steps.actions)
        )
        present = packing.active if self.settings.mixer == "none" else packing.active.max(1, keepdims=True)
        # Nothing is learned at an episode's last instant, or of a vehicle that is out.
        counted = present.astype(np.float32)
        counted[episodes.firsts + episodes.lengths] = 0
        weights = np.repeat(episodes.weights, episodes.lengths + 1)[:, None] / max(counted.sum(), 1)
        return Minibatch(
            observation=self.actor.scaled(observation),
            mask=mask,
            actions=actions.long(),
            memory=self.tensor(packing.memory),
            sizes=packing.sizes,
            cells=self.tensor(packing.cells),
            active=self.tensor(packing.active),
            context=self.tensor(getattr(steps, self.mixer.reads or "state").take(packing.slots, axis=0)),
            rewards=steps.reward[packing.slots] * np.float32(self.reward_scale or 1),
            lengths=episodes.lengths,
            counted=self.tensor(counted),
            weights=self.tensor(weights),
        )


def _choices(values: Tensor, actions: Tensor, minibatch: Minibatch) -> mixers.Choices:
    """Each row's action and its value, laid out by instant and vehicle."""
    chosen = values.gather(1, actions[:, None])[:, 0]
    regrets = torch.where(minibatch.mask, values.detach(), ILLEGAL).amax(1) - chosen.detach()
    active, cells = minibatch.active, minibatch.cells
    return mixers.Choices._make(
        rows.new_zeros(active.numel()).scatter(0, cells, rows).view(active.shape) * active
        for rows in (chosen, actions, regrets)
    )

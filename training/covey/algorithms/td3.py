"""TD3's update on runs of steps. Its settings also give TD3 without memory, TD3+BC and behaviour cloning."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from covey.algorithms.base import Algorithm, Context, Losses, Settings, scale_learning_rates
from covey.config import LARGEST
from covey.datasets import episodes
from covey.errors import InputError
from covey.networks.lstm import LSTMNetwork, Shape, TwinCritics
from covey.networks.trainable import BoundedActor
from covey.policy.spec import Spec
from covey.replay.sequences import Sequences
from covey.tasks.batch import View


class TD3Settings(Shape, Settings):
    critic_memory: Literal["shared", "own"] = Field(
        "shared",
        description="one LSTM that the critics train and the actor reads, or an LSTM in each network",
    )
    sequence: int = Field(15, ge=1, le=10_000, description="consecutive steps in a run; each has its loss")
    batch: int = Field(32, ge=1, le=65_536, description="runs in an update")
    lr: float = Field(3e-3, gt=0, le=1)
    final_lr_share: float = Field(
        0.0, ge=0, le=1, description="the learning rate falls to this share of `lr`"
    )
    gamma: float = Field(0.95, ge=0, le=1)
    trace_decay: float = Field(
        0.0, ge=0, le=1, description="λ of the return along a run; 0 is the paper's one-step target"
    )
    tau: float = Field(0.05, gt=0, le=1, description="how far the targets follow at each update of the actor")
    actor_every: int = Field(2, ge=1, le=1000)
    target_noise: float = Field(0.2, ge=0, le=2, description="in units of half an action's range")
    target_noise_clip: float = Field(0.5, ge=0, le=2)
    reward_scale: float = Field(1.0, gt=0, le=LARGEST)
    q_weight: float = Field(
        1.0, ge=0, le=LARGEST, description="of the value in the actor's objective; 0 is cloning"
    )
    relative_q: bool = Field(False, description="divide that value by its mean size")
    imitation: float = Field(
        0.0, ge=0, le=LARGEST, description="weight of the squared distance from the data's action"
    )
    smoothness: float = Field(
        0.0, ge=0, le=LARGEST, description="weight of the action's change from step to step"
    )
    saturation: float = Field(
        0.001, ge=0, le=LARGEST, description="weight of the action's square before its tanh"
    )

    @model_validator(mode="after")
    def _has_an_objective(self) -> Self:
        if not (self.q_weight or self.imitation):
            raise ValueError("q_weight and imitation are both 0, so the actor has nothing to learn")
        if self.sequence == 1 and (self.smoothness or self.trace_decay):
            raise ValueError("smoothness and trace_decay need a sequence of 2 or more")
        return self

    def share(self, workers: int) -> Self:
        return self.model_copy(update={"batch": math.ceil(self.batch / workers)})


class Minibatch(NamedTuple):
    """Runs of consecutive steps. Each part is [steps, batch, ...]; the first two have one more step."""

    observations: Tensor  # standardised
    encodings: Tensor  # what the critics read: the actor's memory of them if that is shared, else the same
    actions: Tensor  # in units of half their range
    rewards: Tensor
    discounts: Tensor  # 0 where the rules ended the episode
    shares: Tensor  # of each step in a loss; 0 on padding


class TD3(Algorithm):
    """The networks and the update, which the online and the offline learner share."""

    saved: tuple[str, ...] = (
        "actor",
        "critics",
        "target_actor",
        "target_critics",
        "actor_optimizer",
        "critic_optimizer",
        "updates",
    )
    actor: BoundedActor

    def __init__(self, settings: TD3Settings, context: Context) -> None:
        super().__init__(settings, context)
        spec, self.updates = self.spec, 0
        self.actor = BoundedActor(spec, self.make_network(LSTMNetwork, memory=True)).to(self.device)
        lends = settings.q_weight and (settings.critic_memory == "shared" or not settings.memory)
        self.shared = self.actor.lstm if lends else None  # the network whose memory the critics train
        if self.shared:
            size = settings.encoding_size(spec.features)
            self.critics = TwinCritics(size + spec.actions, settings.model_copy(update={"memory": 0}))
        else:
            self.critics = TwinCritics(spec.features + spec.actions, settings)
        self.critics.to(self.device)
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        lent = list(self.shared.memory.parameters()) if self.shared and self.shared.memory else []
        kept = [each for each in self.actor.parameters() if all(each is not other for other in lent)]
        self.actor_optimizer = torch.optim.Adam(kept, settings.lr, fused=True)
        self.critic_optimizer = torch.optim.Adam([*self.critics.parameters(), *lent], settings.lr, fused=True)

    @classmethod
    def unsuitable(cls, spec: Spec, settings: Any) -> str | None:
        return episodes.unsuitable(spec)

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        try:
            for name in ("actor", "critics", "target_actor", "target_critics"):
                getattr(self, name).load_state_dict(saved[name])
        except (KeyError, RuntimeError):
            raise InputError("--init-from names a run with a different network") from None

    def critic_losses(self, minibatch: Minibatch) -> Losses:
        errors = self.critics(minibatch.encodings[:-1], minibatch.actions) - self.targets(minibatch)
        return {"critic_loss": errors.square().sum(0) @ minibatch.shares.flatten()}

    def losses(self, minibatch: Minibatch) -> Losses:
        """The actor's."""
        settings, shares, encodings = self.settings, minibatch.shares, minibatch.encodings[:-1].detach()
        drive = self._drive(self.actor, encodings)
        action, losses = drive.tanh(), {}

        def mean(costs: Tensor) -> Tensor:
            return (shares[len(shares) - len(costs) :] * costs.mean(-1)).sum()

        if settings.q_weight:
            value = self.critics(encodings, action, critics=1)[0]
            size = value.detach().abs() @ shares.flatten() + 1e-6 if settings.relative_q else 1.0
            losses["actor_loss"] = -settings.q_weight / size * (value @ shares.flatten())
        if settings.imitation:
            losses["imitation_loss"] = settings.imitation * mean((action - minibatch.actions).square())
        if settings.smoothness:
            # Nearly the change's size, not its square: one clean turn is cheap, and dithering is dear.
            losses["smoothness_loss"] = settings.smoothness * mean(
                (action.diff(dim=0).square() + 0.01).sqrt()
            )
        if settings.saturation:  # a saturated tanh has no gradient to come back by
            losses["saturation_loss"] = settings.saturation * mean(drive.square())
        return losses

    @torch.no_grad()
    def targets(self, minibatch: Minibatch) -> Tensor:
        """The lesser target critic's value of the target actor's next action, smoothed by noise."""
        settings, following = self.settings, minibatch.encodings[1:]
        noise = settings.target_noise * torch.randn_like(minibatch.actions)
        noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        action = (self._drive(self.target_actor, following).tanh() + noise).clamp(-1, 1)
        value = torch.minimum(*self.target_critics(following, action)).view_as(minibatch.rewards)
        target = minibatch.rewards + minibatch.discounts * value
        if settings.trace_decay:
            steps = torch.arange(len(target), device=self.device)
            lags = steps[1:] - steps[:, None]
            traces = (settings.gamma * settings.trace_decay) ** lags.clamp_min(0) * (lags > 0)
            target = target + traces @ ((target[1:] - value[:-1]) * (minibatch.shares[1:] > 0))
        return target.flatten()

    def _encode(self, observations: Tensor) -> Tensor:
        return self.shared.encode(observations) if self.shared else observations

    def _drive(self, actor: BoundedActor, encodings: Tensor) -> Tensor:
        """The actions before their tanh."""
        return actor.lstm.decode(encodings) if self.shared and actor.lstm else actor.sequence(encodings)

    def trained_values(self, views: Sequence[View]) -> Tensor:
        observations = self.actor.scaled(self.tensor(np.stack([view.observation[:, 0] for view in views])))
        return self._drive(self.actor, self._encode(observations))[:, :, None]

    def learn(self, data: Sequences, updates: int, progress: float) -> None:
        settings, limits = self.settings, self.actor.limits
        assert limits is not None
        for optimizer in (self.actor_optimizer, self.critic_optimizer):
            scale_learning_rates(optimizer, 1 - progress * (1 - settings.final_lr_share))
        runs = data.sample(updates, settings.sequence, settings.batch)
        for observations, *others in zip(
            self.actor.scaled(runs.observations),
            (runs.actions - limits.mean(1)) / (limits[:, 1] - limits[:, 0]) * 2,
            runs.rewards * settings.reward_scale,
            runs.continues * settings.gamma,
            runs.real / runs.real.sum((1, 2), keepdim=True),
            strict=True,
        ):
            self.update(Minibatch(observations, self._encode(observations), *others))

    def update(self, minibatch: Minibatch) -> None:
        settings = self.settings
        self.updates += 1
        if settings.q_weight:
            self.minimise(self.critic_losses(minibatch), self.critic_optimizer)
        if self.updates % settings.actor_every == 0:
            self.minimise(self.losses(minibatch), self.actor_optimizer)
            if settings.q_weight:
                self._move_targets()

    @torch.no_grad()
    def _move_targets(self) -> None:
        for target, online in ((self.target_actor, self.actor), (self.target_critics, self.critics)):
            for following, leading in zip(target.parameters(), online.parameters(), strict=True):
                following.lerp_(leading, self.settings.tau)

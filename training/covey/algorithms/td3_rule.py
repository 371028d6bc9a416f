"""TD3's update on runs of steps. Its settings also give TD3 without memory, TD3+BC and behaviour cloning."""

import copy
from collections.abc import Mapping
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from covey.algorithms.sequences import Sequences
from covey.config import LARGEST
from covey.errors import InputError
from covey.networks.lstm import LSTMActor, Shape, TwinCritics
from covey.policy.spec import Spec


class TD3Settings(Shape):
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


class TD3Rule:
    """The networks and optimisers, and the update that both the online and the offline learner make."""

    saved = (
        "actor",
        "critics",
        "target_actor",
        "target_critics",
        "actor_optimiser",
        "critic_optimiser",
        "updates",
    )

    def __init__(self, spec: Spec, settings: TD3Settings, device: torch.device) -> None:
        self.settings, self.updates = settings, 0
        self.shared = bool(settings.q_weight) and (settings.critic_memory == "shared" or not settings.memory)
        actor = LSTMActor(spec, settings)
        if self.shared:
            known = settings.known_size(spec.features)
            critics = TwinCritics(known + spec.actions, settings.model_copy(update={"memory": 0}))
        else:
            critics = TwinCritics(spec.features + spec.actions, settings)
        self.target_actor = copy.deepcopy(actor).to(device).requires_grad_(False)
        self.target_critics = copy.deepcopy(critics).to(device).requires_grad_(False)
        self.actor, self.critics = actor.to(device), critics.to(device)
        self._online: list[Tensor] = [*actor.parameters(), *critics.parameters()]
        self._targets: list[Tensor] = [*self.target_actor.parameters(), *self.target_critics.parameters()]
        self._actor_weights = list((actor.linears if self.shared else actor).parameters())
        lent = actor.memory.parameters() if self.shared and actor.memory else ()
        self.actor_optimiser = torch.optim.Adam(self._actor_weights, settings.lr, fused=True)
        self.critic_optimiser = torch.optim.Adam([*critics.parameters(), *lent], settings.lr, fused=True)

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        """Take the networks from the saved attributes of a learner with such a rule."""
        try:
            for name in ("actor", "critics", "target_actor", "target_critics"):
                getattr(self, name).load_state_dict(saved["rule"][name])
        except (KeyError, RuntimeError):
            raise InputError("--init-from names a run with a different network") from None

    def learn(self, data: Sequences, updates: int, progress: float) -> dict[str, float]:
        """Make some updates, and return the last losses."""
        settings, limits = self.settings, self.actor.limits
        assert limits is not None
        for optimiser in (self.actor_optimiser, self.critic_optimiser):
            optimiser.param_groups[0]["lr"] = settings.lr * (1 - progress * (1 - settings.final_lr_share))
        # All that does not depend on the weights is computed for every update at once.
        runs = data.sample(updates, settings.sequence, settings.batch)
        observations = self.actor.scaled(runs.observations)
        actions = (runs.actions - limits.mean(1)) / (limits[:, 1] - limits[:, 0]) * 2
        shares = (runs.real / runs.real.sum((1, 2), keepdim=True)).flatten(1)
        rewards = runs.rewards * settings.reward_scale
        discounts = runs.continues * settings.gamma
        noises = torch.randn(actions.shape, device=actions.device).mul_(settings.target_noise)
        noises.clamp_(-settings.target_noise_clip, settings.target_noise_clip)
        lags = torch.arange(actions.shape[1], device=actions.device)
        lags = lags[1:] - lags[:, None]
        traces = (settings.gamma * settings.trace_decay) ** lags.clamp_min(0) * (lags > 0)
        losses = {}
        for seen, done, share, reward, discount, noise in zip(
            observations, actions, shares, rewards, discounts, noises, strict=True
        ):
            self.updates += 1
            known = self.actor.recall(seen) if self.shared else seen
            if settings.q_weight:
                target = self.targets(known, reward, discount, noise, share, traces)
                loss = (self.critics(known[:-1], done) - target).square().sum(0) @ share
                self.critic_optimiser.zero_grad()
                loss.backward()
                self.critic_optimiser.step()
                losses["critic_loss"] = loss
            if self.updates % settings.actor_every == 0:
                losses["actor_loss"] = self._improve_actor(known[:-1].detach(), done, share)
        return {name: loss.item() for name, loss in losses.items()}

    @torch.no_grad()
    def targets(
        self, known: Tensor, reward: Tensor, discount: Tensor, noise: Tensor, share: Tensor, traces: Tensor
    ) -> Tensor:
        """The lesser target critic's value of the target actor's next action, smoothed by noise."""
        following = known[1:]
        drive = self.target_actor.drive(following if self.shared else self.target_actor.recall(following))
        values = self.target_critics(following, drive.tanh_().add_(noise).clamp_(-1, 1))
        value = torch.minimum(*values).view_as(reward)
        target = reward.addcmul(discount, value)
        if self.settings.trace_decay:
            target.addmm_(traces, (target[1:] - value[:-1]) * (share.view_as(reward)[1:] > 0))
        return target.flatten()

    def _improve_actor(self, known: Tensor, done: Tensor, share: Tensor) -> Tensor:
        settings = self.settings
        drive = self.actor.drive(known if self.shared else self.actor.recall(known))
        action = drive.tanh()
        costs = []
        if settings.q_weight:
            value = self.critics(known, action, critics=1)[0]
            size = value.detach().abs() @ share + 1e-6 if settings.relative_q else 1.0
            costs.append(value @ share * (-settings.q_weight / size))
        if settings.imitation:
            costs.append((share @ (action - done).square().flatten(0, 1)).mean() * settings.imitation)
        if settings.smoothness:
            # Nearly the change's size, not its square: one clean turn is cheap, and dithering is dear.
            change = (action[1:] - action[:-1]).square().add(0.01).sqrt().flatten(0, 1)
            costs.append((share[action.shape[1] :] @ change).mean() * settings.smoothness)
        if settings.saturation:  # a saturated tanh has no gradient to come back by
            costs.append((share @ drive.square().flatten(0, 1)).mean() * settings.saturation)
        loss = sum(costs[1:], costs[0])
        self.actor_optimiser.zero_grad()
        loss.backward(inputs=self._actor_weights)
        self.actor_optimiser.step()
        if settings.q_weight:
            with torch.no_grad():
                torch._foreach_lerp_(self._targets, self._online, settings.tau)
        return loss

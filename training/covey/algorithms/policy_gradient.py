"""What PPO and the plain actor-critic share: on-policy rollouts of a team, and their loss."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from covey.algorithms.base import Algorithm, Context, Iteration, Losses, Settings, scale_learning_rates
from covey.algorithms.statistics import mean_and_std
from covey.config import LARGEST
from covey.errors import InputError
from covey.networks.commnet import CommNet, CommNetShape
from covey.networks.critic import Critic
from covey.networks.trainable import TrainableActor
from covey.policy.format import ILLEGAL
from covey.tasks.batch import View

_BETAS = (0.9, 0.99)


class PolicyGradientSettings(CommNetShape, Settings):
    num_envs: int = Field(64, ge=1, le=100_000)
    horizon: int = Field(32, ge=1, le=10_000, description="steps in each environment between updates")
    epochs: int = Field(4, ge=1, le=100)
    minibatches: int = Field(4, ge=1, le=10_000)
    optimizer: Literal["adam", "soap"] = Field(
        "adam", description="soap is Adam in the eigenbasis of each layer's gradients: fewer, dearer steps"
    )
    lr: float = Field(2e-3, gt=0, le=1)
    anneal: bool = Field(True, description="lr and entropy fall to zero over the run")
    gamma: float = Field(0.95, ge=0, le=1)
    gae_lambda: float = Field(0.9, ge=0, le=1)
    entropy: float = Field(0.01, ge=0, le=LARGEST, description="weight of the entropy bonus")
    value_weight: float = Field(0.5, ge=0, le=LARGEST)
    max_grad_norm: float = Field(1.0, gt=0)
    critic: Literal["shared", "central"] = Field(
        "shared", description="a head on the actor's layers, or a network of its own that sees the state"
    )
    credit: Literal["own", "team"] = Field("own", description="which reward each vehicle learns from")

    def share(self, workers: int) -> Self:
        # Each keeps all its environments, since a smaller batch of them steps little quicker.
        return self.model_copy(update={"minibatches": self.minibatches * workers})


class Experience(NamedTuple):
    """Each array is [samples, vehicles, ...]. The view holds NumPy arrays."""

    view: View
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor

    def take(self, samples: np.ndarray) -> "Experience":
        index = torch.as_tensor(samples, device=self.actions.device)
        chosen = View._make(None if part is None else part.take(samples, 0) for part in self.view)
        return Experience(chosen, *(tensor.index_select(0, index) for tensor in self[1:]))


class PolicyGradient(Algorithm):
    saved: tuple[str, ...] = ("actor", "critic", "log_std", "optimizer", "batch")

    def __init__(self, settings: PolicyGradientSettings, context: Context) -> None:
        super().__init__(settings, context)
        network = self.make_network(CommNet, messages=True)
        self.actor = TrainableActor(self.spec, network, quantised=bool(settings.message_bytes)).to(
            self.device
        )
        if self.actor.quantised and self.actor.width != settings.message_bytes:
            raise InputError(f"settings.message_bytes must be the network's message_size, {self.actor.width}")
        self.batch = context.make_batch(
            settings.num_envs,
            messages=self.actor,
            with_state=settings.critic == "central",
            with_own_rewards=settings.credit == "own",
        )
        self.critic = self._make_critic(self.batch.view(self.batch.all[:2])).to(self.device)
        self.log_std = nn.Parameter(torch.full((self.spec.actions,), -0.5, device=self.device))
        parameters = [*self.actor.parameters(), *self.critic.parameters(), self.log_std]
        self.optimizer = self._make_optimizer(parameters)
        self.entropy_weight = settings.entropy

    def _make_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        if self.settings.optimizer == "adam":
            return torch.optim.Adam(parameters, self.settings.lr, _BETAS, eps=1e-6, fused=True)
        from pytorch_optimizer import SOAP

        return SOAP(parameters, self.settings.lr, _BETAS, weight_decay=0, precondition_frequency=40, eps=1e-6)

    @torch.no_grad()
    def _make_critic(self, view: View) -> Critic:
        hidden = self.actor.team(*self.team_inputs(view)).get("hidden")
        state_size = 0 if view.state is None else view.state.shape[1]
        borrowed = 0 if hidden is None or state_size else hidden.shape[-1]
        return Critic(self.spec.features, state_size, self.settings.hidden, borrowed)

    @abstractmethod
    def surrogate(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        """What the policy climbs, for each vehicle of each sample."""

    def losses(self, minibatch: Experience) -> Losses:
        values, critic_output = self.predict(minibatch.view)
        policy = self.distribution(values, minibatch.view)
        # Absent vehicles count for nothing.
        active = self.tensor(minibatch.view.active)
        share = active / active.sum().clamp_min(1)
        log_ratio = (policy.log_prob(minibatch.actions) - minibatch.log_probs) * active
        value_error = critic_output - (minibatch.returns - self.critic.mean) / self.critic.spread
        entropy = (share * policy.entropy()).sum()
        self.logs["entropy"] = entropy.detach()
        return {
            "policy_loss": -(share * self.surrogate(log_ratio, minibatch.advantages)).sum(),
            "value_loss": self.settings.value_weight * (share * value_error.square()).sum(),
            "entropy_loss": -self.entropy_weight * entropy,
        }

    def iterate(self, progress: float) -> Iteration:
        settings = self.settings
        iteration = Iteration(settings.num_envs * settings.horizon)
        experience = self.collect(iteration)
        returns = experience.returns[self.tensor(experience.view.active)]
        self.critic.rescale(*mean_and_std(returns), 0.05 if progress else 1.0)
        remaining = 1 - progress if settings.anneal else 1.0
        scale_learning_rates(self.optimizer, remaining)
        self.entropy_weight = settings.entropy * remaining
        for _ in range(settings.epochs):
            order = self.batch.rng.permutation(iteration.steps)
            for samples in np.array_split(order, min(settings.minibatches, len(order))):
                self.minimise(self.losses(experience.take(samples)), self.optimizer, settings.max_grad_norm)
        return iteration

    def predict(self, view: View) -> tuple[Tensor, Tensor]:
        """The policy's logits (or its mean, if continuous), and the critic's unscaled output."""
        scaled, weights = self.team_inputs(view)
        outputs = self.actor.team(scaled, weights)
        state = None if view.state is None else self.tensor(view.state)
        return outputs["values"], self.critic(outputs.get("hidden"), scaled, state)

    def trained_values(self, views: Sequence[View]) -> Tensor:
        return torch.stack([self.predict(view)[0] for view in views])

    def distribution(self, values: Tensor, view: View) -> Distribution:
        """Over the world's legal actions. A continuous action is in units of half its range."""
        if not self.spec.discrete:
            return Independent(Normal(values, self.log_std.exp(), validate_args=False), 1)
        logits = self.actor.to_world(values, self.tensor(view.observation))
        if view.mask is not None:
            logits = logits.masked_fill(~self.tensor(view.mask), ILLEGAL)
        return Categorical(logits=logits, validate_args=False)

    def _value(self, active: np.ndarray, critic_output: Tensor) -> np.ndarray:
        """A vehicle that is out earns nothing more of its own, but still receives the team's rewards."""
        value = (critic_output * self.critic.spread + self.critic.mean).numpy(force=True) * active
        if self.settings.credit == "own":
            return value
        living = active.sum(-1, np.float32, keepdims=True).clip(1)
        return np.where(active, value, value.sum(-1, keepdims=True) / living)

    def _bootstrap(self, view: View) -> np.ndarray:
        """A time limit is not a terminal state: what would have followed still counts."""
        return self.settings.gamma * self._value(view.active, self.predict(view)[1])

    @torch.no_grad()
    def collect(self, iteration: Iteration) -> Experience:
        settings, batch, spec = self.settings, self.batch, self.spec
        views, critic_outputs, actions, log_probs = [batch.view()], [], [], []
        rewards = np.empty((settings.horizon, batch.num_envs, spec.vehicles), np.float32)
        discounts = np.full((settings.horizon, batch.num_envs, 1), settings.gamma, np.float32)
        for reward, discount in zip(rewards, discounts, strict=True):
            values, critic_output = self.predict(views[-1])
            policy = self.distribution(values, views[-1])
            action = policy.sample()
            step = batch.step((action if spec.discrete else self.actor.to_limits(action)).numpy(force=True))
            reward[:] = step.reward[:, None] if step.own_rewards is None else step.own_rewards
            if ended := step.ended:
                iteration.episodes.append(ended.scores)
                discount[ended.envs] = 0
                if step.truncated.any():
                    reward[ended.envs] += step.truncated[ended.envs, None] * self._bootstrap(ended.view)
            if cut := step.cut_short:
                discount[cut.envs] = 0
                reward[cut.envs] += self._bootstrap(cut.view)
            views.append(step.view)
            critic_outputs.append(critic_output)
            actions.append(action)
            log_probs.append(policy.log_prob(action))
        critic_outputs.append(self.predict(views[-1])[1])
        active = np.stack([view.active for view in views])
        value = self._value(active, torch.stack(critic_outputs))
        # A vehicle that leaves and joins again starts a new life of its own.
        traces = settings.gae_lambda * discounts * (active[1:] | (settings.credit == "team"))
        gae = rewards + discounts * value[1:] - value[:-1]
        for index in reversed(range(settings.horizon - 1)):
            gae[index] += traces[index] * gae[index + 1]
        seen = View._make(
            None if parts[0] is None else np.concatenate(parts) for parts in zip(*views[:-1], strict=True)
        )
        returns, advantages = (self.tensor(part).flatten(0, 1) for part in (gae + value[:-1], gae))
        mean, std = mean_and_std(advantages[self.tensor(seen.active)])
        advantages = (advantages - mean) / (std + 1e-8)
        return Experience(seen, torch.cat(actions), torch.cat(log_probs), advantages, returns)

"""What PPO and the plain actor-critic share: on-policy rollouts of a CommNet team, and their update."""

from abc import abstractmethod
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from covey.algorithms.base import Algorithm, Context, Iteration
from covey.algorithms.descent import Together, make_descent
from covey.algorithms.distributions import Categorical, Distribution, Gaussian
from covey.config import LARGEST, Model
from covey.networks.commnet import CommNet
from covey.networks.critic import Critic
from covey.tasks.batch import View


class PolicyGradientSettings(Model):
    num_envs: int = Field(64, ge=1, le=100_000)
    horizon: int = Field(32, ge=1, le=10_000, description="steps in each environment between updates")
    epochs: int = Field(4, ge=1, le=100)
    minibatches: int = Field(4, ge=1, le=10_000)
    lr: float = Field(2e-3, gt=0, le=1)
    anneal: bool = Field(True, description="lr and entropy fall to zero over the run")
    gamma: float = Field(0.95, ge=0, le=1)
    gae_lambda: float = Field(0.9, ge=0, le=1)
    entropy: float = Field(0.01, ge=0, le=LARGEST, description="weight of the entropy bonus")
    value_weight: float = Field(0.5, ge=0, le=LARGEST)
    max_grad_norm: float = Field(1.0, gt=0)
    layers: int = Field(2, ge=1, le=32)
    hidden: int = Field(64, ge=1, le=4096)
    gated: bool = Field(False, description="each layer's update is multiplied by a gate")
    messages: bool = Field(True, description="CommNet messages between vehicles")
    critic: Literal["shared", "central"] = Field(
        "shared", description="a head on the actor's layers, or a network of its own that sees the state"
    )
    credit: Literal["own", "team"] = Field("own", description="which reward each vehicle learns from")


class Experience(NamedTuple):
    """Each array is [samples, vehicles, ...]."""

    view: View
    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


def _rows(array: np.ndarray) -> np.ndarray:
    """One for each vehicle of each sample."""
    return array.reshape(-1, *array.shape[2:])


class PolicyGradient(Algorithm):
    shared = True
    saved = ("actor", "critic", "log_std", "optimiser", "batch")
    actor: CommNet

    @property
    def epsilon(self) -> float:
        """The share of actions taken at random."""
        return 0.0

    def __init__(self, settings: PolicyGradientSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.actor = CommNet(
            self.spec, settings.layers, settings.hidden, settings.messages, settings.gated
        ).to(self.device)
        self.batch = context.make_batch(
            settings.num_envs,
            layers=self.actor.layers,
            with_state=settings.critic == "central",
            with_own_rewards=settings.credit == "own",
        )
        state = self.batch.view().state
        self.critic = Critic(self.spec.features, 0 if state is None else state.shape[1], settings.hidden).to(
            self.device
        )
        self.log_std = nn.Parameter(torch.full((self.spec.actions,), -0.5, device=self.device))
        weights = [*self.actor.parameters(), *self.critic.parameters(), self.log_std]
        self.optimiser = torch.optim.Adam(weights, settings.lr, betas=(0.9, 0.99), eps=1e-6, fused=True)
        self.descent = make_descent(self.optimiser, self.crew, Together, settings.max_grad_norm)

    def iterate(self, progress: float) -> Iteration:
        settings = self.settings
        iteration = Iteration(settings.num_envs * settings.horizon)
        experience = self.collect(iteration)
        self.critic.rescale(
            *self._moments(experience.returns[experience.view.active]), 0.05 if progress else 1.0
        )
        remaining = 1 - progress if settings.anneal else 1.0
        self.descent.lr = settings.lr * remaining
        for _ in range(settings.epochs):
            order = self.batch.rng.permutation(iteration.steps)
            for chosen in np.array_split(order, min(settings.minibatches, len(order))):
                iteration.logs = self.update(experience, chosen, settings.entropy * remaining)
        return iteration

    def _moments(self, values: np.ndarray) -> tuple[float, float]:
        """The mean and spread of every worker's values together."""
        counts, means, variances = np.transpose(
            self.crew.exchange((len(values), float(values.mean()), float(values.var())))
        )
        mean = np.average(means, weights=counts)
        return float(mean), float(np.average(variances + (means - mean) ** 2, weights=counts) ** 0.5)

    def predict(self, view: View) -> tuple[Tensor, Tensor]:
        """The policy's logits (or its mean, if continuous), and the critic's unscaled output."""
        observation = self.tensor(view.observation)
        scaled = self.actor.scaled(observation)
        weights = None if view.weights is None else self.tensor(np.require(view.weights, None, "W"))
        hidden = self.actor.team(scaled, weights)
        state = None if view.state is None else self.tensor(view.state)
        return self.actor.values(hidden, observation), self.critic(hidden, scaled, state)

    def distribution(self, policy: Tensor, view: View) -> Distribution:
        outputs = _rows(policy.numpy(force=True))
        if self.spec.discrete:
            return Categorical(outputs, None if view.mask is None else _rows(view.mask), self.epsilon)
        return Gaussian(outputs, self.log_std.numpy(force=True))

    def _value(self, active: np.ndarray, output: Tensor) -> np.ndarray:
        """A vehicle that is out earns nothing more of its own, but still shares in the team's reward."""
        value = (output * self.critic.spread + self.critic.mean).numpy(force=True) * active
        if self.settings.credit == "own":
            return value
        living = active.sum(-1, np.float32, keepdims=True).clip(1)
        return np.where(active, value, value.sum(-1, keepdims=True) / living)

    @torch.no_grad()
    def collect(self, iteration: Iteration) -> Experience:
        settings, batch, spec = self.settings, self.batch, self.spec
        views, outputs, actions, log_probs = [batch.view()], [], [], []
        rewards = np.empty((settings.horizon, batch.num_envs, spec.vehicles), np.float32)
        carries = np.full((settings.horizon, batch.num_envs, 1), settings.gamma, np.float32)
        for reward, carry in zip(rewards, carries, strict=True):
            policy, output = self.predict(views[-1])
            distribution = self.distribution(policy, views[-1])
            drawn = distribution.sample(batch.rng)
            action = drawn.reshape(*reward.shape, *drawn.shape[1:])
            step = batch.step(
                action if spec.discrete else self.actor.to_limits(self.tensor(action)).numpy(force=True)
            )
            reward[:] = step.reward[:, None] if step.own_rewards is None else step.own_rewards
            if ended := step.ended:
                iteration.episodes.append(ended.scores)
                carry[ended.envs] = 0
                if step.truncated.any():  # a time limit is not the end of the world
                    onward = self._value(ended.view.active, self.predict(ended.view)[1])
                    reward[ended.envs] += settings.gamma * step.truncated[ended.envs, None] * onward
            views.append(step.view)
            outputs.append(output)
            actions.append(action)
            log_probs.append(distribution.log_prob(drawn).reshape(reward.shape))
        outputs.append(self.predict(views[-1])[1])
        value = self._value(np.stack([view.active for view in views]), torch.stack(outputs))
        advantages = rewards + carries * value[1:] - value[:-1]
        for index in reversed(range(settings.horizon - 1)):
            advantages[index] += settings.gae_lambda * carries[index] * advantages[index + 1]
        seen = View._make(
            None if same[0] is None else np.concatenate(same) for same in zip(*views[:-1], strict=True)
        )
        returns, advantages = _rows(advantages + value[:-1]), _rows(advantages)
        mean, spread = self._moments(advantages[seen.active])
        advantages = (advantages - mean) / (spread + 1e-8)
        return Experience(seen, np.concatenate(actions), np.concatenate(log_probs), advantages, returns)

    @abstractmethod
    def surrogate(self, log_ratio: np.ndarray, advantages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the policy climbs for each sample, and its slope in `log_ratio`."""

    def update(self, experience: Experience, chosen: np.ndarray, entropy_weight: float) -> dict[str, float]:
        view = View._make(None if part is None else part.take(chosen, 0) for part in experience.view)
        actions, log_probs, advantages, returns = (_rows(part.take(chosen, 0)) for part in experience[1:])
        policy, output = self.predict(view)
        distribution = self.distribution(policy, view)
        # Absent vehicles count for nothing.
        share = view.active.ravel() / view.active.sum(dtype=np.float32).clip(1)
        gain, slope = self.surrogate((distribution.log_prob(actions) - log_probs) * (share > 0), advantages)
        error = (
            output.numpy(force=True).ravel() - (returns - self.critic.mean.item()) / self.critic.spread.item()
        )
        gradients = [
            2 * self.settings.value_weight * share * error,
            *distribution.gradients(actions, -share * slope, -entropy_weight * share),
        ]
        outputs = [output, policy, self.log_std][: len(gradients)]
        self.descent.step(
            outputs,
            [
                self.tensor(gradient.reshape(of.shape))
                for gradient, of in zip(gradients, outputs, strict=True)
            ],
        )
        terms = {"policy_loss": -gain, "value_loss": np.square(error), "entropy": distribution.entropy()}
        return {name: float((term * share).sum()) for name, term in terms.items()}

"""The coverage paper's learner: a plain actor-critic with ε-greedy exploration."""

from typing import Any, Self

from pydantic import Field
from torch import Tensor
from torch.distributions import Categorical, Distribution

from covey.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from covey.policy.spec import Spec
from covey.tasks.batch import View


class ActorCriticSettings(PolicyGradientSettings):
    num_envs: int = Field(32, ge=1, le=100_000)
    horizon: int = Field(10, ge=1, le=10_000, description="steps in each environment between updates")
    epochs: int = Field(1, ge=1, le=1, description="nothing corrects for reused experience")
    minibatches: int = Field(1, ge=1, le=10_000)
    epsilon_start: float = Field(0.3, ge=0, le=1, description="share of actions taken at random")
    epsilon_end: float = Field(0.01, ge=0, le=1)
    epsilon_decay: float = Field(1e-4, ge=0, description="taken off for each episode")

    def share(self, workers: int) -> Self:
        return super().share(workers).model_copy(update={"epsilon_decay": self.epsilon_decay * workers})


class EpsilonSoftmax(Categorical):
    """The random actions count in `log_prob`: otherwise a bad one would push its logit down for ever."""

    def __init__(self, softmax: Categorical, uniform: Tensor, epsilon: float) -> None:
        super().__init__(softmax.probs.lerp(uniform, epsilon), validate_args=False)
        self.softmax = softmax

    def entropy(self) -> Tensor:
        return self.softmax.entropy()


class ActorCritic(PolicyGradient):
    Settings = ActorCriticSettings
    presets = "actor-critic"

    @classmethod
    def unsuitable(cls, spec: Spec, settings: Any) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    @property
    def epsilon(self) -> float:
        settings = self.settings
        episodes = self.batch.started - self.batch.num_envs
        return max(settings.epsilon_start - settings.epsilon_decay * episodes, settings.epsilon_end)

    def distribution(self, values: Tensor, view: View) -> Distribution:
        softmax = super().distribution(values, view)
        assert isinstance(softmax, Categorical)
        legal = values.new_ones(values.shape) if view.mask is None else self.tensor(view.mask).to(values)
        return EpsilonSoftmax(softmax, legal / legal.sum(-1, keepdim=True).clamp_min(1), self.epsilon)

    def surrogate(self, log_ratio: Tensor, advantages: Tensor) -> Tensor:
        # The paper's equation 13, with the critic's value taken off Q: the gradient is the same in the mean.
        return log_ratio * advantages

"""A policy's distribution over actions, with its gradients written out.

These are a few numbers a vehicle. Through autograd they took longer than a layer of the network.
"""

from abc import ABC, abstractmethod

import numpy as np

from covey.policy.format import ILLEGAL


class Distribution(ABC):
    """One for each row. Arrays are held as [actions, rows], since NumPy is slow along a short last axis."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def log_prob(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def entropy(self) -> np.ndarray: ...

    @abstractmethod
    def gradients(
        self, actions: np.ndarray, by_log_prob: np.ndarray, by_entropy: np.ndarray
    ) -> list[np.ndarray]:
        """Of the network's outputs [rows, actions], then of `log_std` if there is one."""


class Categorical(Distribution):
    """A softmax over the legal actions. A share `epsilon` of the draws is uniform over them instead.

    `log_prob` counts those draws too: otherwise a bad random action would push its logit down for ever.
    """

    def __init__(self, logits: np.ndarray, mask: np.ndarray | None, epsilon: float = 0.0) -> None:
        self.logs = logits.T.copy()
        if mask is not None:
            np.copyto(self.logs, ILLEGAL, where=~mask.T)
        self.logs -= self.logs.max(0)
        self.softmax = np.exp(self.logs)
        total = self.softmax.sum(0)
        self.softmax /= total
        self.logs -= np.log(total)
        self.epsilon, self.chances = epsilon, self.softmax
        if epsilon:
            legal = (self.logs > ILLEGAL / 2).astype(np.float32)
            self.chances = (1 - epsilon) * self.softmax + epsilon * legal / legal.sum(0)

    def _places(self, actions: np.ndarray) -> np.ndarray:
        return actions * len(actions) + np.arange(len(actions))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        running = self.chances.cumsum(0)
        return (running[:-1] <= rng.random(running.shape[1]) * running[-1]).sum(0)

    def log_prob(self, actions: np.ndarray) -> np.ndarray:
        places = self._places(actions)
        return np.log(self.chances.take(places)) if self.epsilon else self.logs.take(places)

    def entropy(self) -> np.ndarray:
        return -(self.softmax * self.logs).sum(0)

    def gradients(
        self, actions: np.ndarray, by_log_prob: np.ndarray, by_entropy: np.ndarray
    ) -> list[np.ndarray]:
        places = self._places(actions)
        if self.epsilon:
            by_log_prob = (
                by_log_prob * (1 - self.epsilon) * self.softmax.take(places) / self.chances.take(places)
            )
        by_logits = self.softmax * (-by_log_prob - by_entropy * (self.logs + self.entropy()))
        by_logits.ravel()[places] += by_log_prob
        return [by_logits.T]


class Gaussian(Distribution):
    """Independent axes about the network's mean. The log-probability and entropy omit constants."""

    def __init__(self, mean: np.ndarray, log_std: np.ndarray) -> None:
        self.mean, self.log_std, self.std = mean.T.copy(), log_std.sum(), np.exp(log_std)[:, None]

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return (self.mean + self.std * rng.standard_normal(self.mean.shape, np.float32)).T

    def _deviations(self, actions: np.ndarray) -> np.ndarray:
        return (actions.T - self.mean) / self.std

    def log_prob(self, actions: np.ndarray) -> np.ndarray:
        return -0.5 * np.square(self._deviations(actions)).sum(0) - self.log_std

    def entropy(self) -> np.ndarray:
        return np.full(self.mean.shape[1], self.log_std)

    def gradients(
        self, actions: np.ndarray, by_log_prob: np.ndarray, by_entropy: np.ndarray
    ) -> list[np.ndarray]:
        deviations = self._deviations(actions)
        by_log_std = (by_log_prob * (np.square(deviations) - 1) + by_entropy).sum(1)
        return [(by_log_prob * deviations / self.std).T, by_log_std]

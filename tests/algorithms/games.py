"""Tiny tasks whose right answers are known, and a learner to try on them."""

import numpy as np

from covey.policy.spec import Spec
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.tasks.base import Task

PAYOFFS = np.array([[8.0, -12, -12], [-12, 0, 0], [-12, 0, 0]])


def learner(task, algo="qmix", rules=None, **settings):
    task = task if isinstance(task, str) else f"algorithms.games:{task.__name__}"
    small = {"hidden": 16, "hyper_hidden": 16, "mixing_width": 8, "num_envs": 8, "replay_steps": 2000}
    config = resolve({"task": task, "algo": algo, "threads": 1, "rules": rules, "settings": small | settings})
    return build_algorithm(config)


def learn(algorithm, iterations):
    for done in range(iterations):
        algorithm.iterate(done / iterations)
    return algorithm


class Game(Task):
    vehicles, length, actions, masked = 2, 1, 3, False

    def __init__(self, rules, num_envs):
        spec = Spec(
            vehicles=self.vehicles,
            max_steps=self.length,
            observation_names=("first", "second"),
            action_names=tuple("abc"[: self.actions]),
            masked=self.masked,
        )
        super().__init__(rules, num_envs, spec)

    def reset(self, envs, draws):
        pass

    def move(self, actions):
        pass

    def observe(self, envs):
        return np.tile(np.eye(2, dtype=np.float32)[: self.vehicles], (len(envs), 1, 1))


class MatrixGame(Game):
    """The one-step game of the QPLEX paper. No monotonic mixer can fit it."""

    def score(self, actions):
        self.terminated[:] = True
        return PAYOFFS[actions[:, 0], actions[:, 1]]


class Endless(Game):
    """1 a step, until the time limit. The last action is never legal."""

    vehicles, length, masked = 1, 2, True

    def score(self, actions):
        assert (actions != 2).all()
        return np.ones(self.num_envs)

    def mask(self, envs):
        return np.tile([True, True, False], (len(envs), 1, 1))


class Ending(Endless):
    def score(self, actions):
        self.terminated[:] = True
        return super().score(actions)


class Recall(Game):
    """The first observation shows which action will pay at the last step."""

    vehicles, length, actions = 1, 3, 2

    def observe(self, envs):
        cue = np.eye(2, dtype=np.float32)[self.keys[envs] % 2]
        return (cue * (self.steps[envs] == 0)[:, None])[:, None]

    def score(self, actions):
        self.terminated = self.steps == self.length
        return 1.0 * self.terminated * (actions[:, 0] == self.keys % 2)

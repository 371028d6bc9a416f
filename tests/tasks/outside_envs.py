"""Small environments that know nothing of Covey."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


def cart_pole():
    return gymnasium.make("CartPole-v1")


def pendulum():
    return gymnasium.make("Pendulum-v1")


class Doors(gymnasium.Env):
    """Three steps, then its own unstated time limit. Only the door that it shows is open."""

    observation_space = spaces.Box(0, 255, (2, 2), np.uint8)
    action_space = spaces.Discrete(4, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show()

    def _show(self):
        self.open = (np.arange(4) == self.np_random.integers(4)).astype(np.int8)
        return self.open.astype(np.uint8).reshape(2, 2) * 255, {"action_mask": self.open}

    def step(self, action):
        assert self.steps < 3, "stepped after its end"
        assert self.open[action - 10], "an illegal action"
        self.steps += 1
        observation, info = self._show()
        return observation, 1.0, False, self.steps == 3, info


class Unrepeatable(Doors):
    def _show(self):
        self.open = np.ones(4, np.int8)
        return np.random.default_rng().integers(256, size=(2, 2), dtype=np.uint8), {}


class Broken(Unrepeatable):
    def step(self, action):
        return self._show()[0], np.nan, False, False, {}


class Shifts(ParallelEnv):
    """Unlike agents. "early" leaves after two steps, "late" joins after one, and time ends after four."""

    possible_agents = ("early", "steady", "late")

    def observation_space(self, agent):
        box = spaces.Box(-np.inf, np.inf, (3 if agent == "steady" else 1,))
        return spaces.Dict(observation=box, action_mask=spaces.MultiBinary(int(self.action_space(agent).n)))

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "steady" else 2)

    def state(self):
        return np.full((2, 3), self.steps)

    def _observe(self):
        return {
            agent: {
                "observation": np.full(self.observation_space(agent)["observation"].shape, self.steps + 1.0),
                "action_mask": np.arange(self.action_space(agent).n) > 0,
            }
            for agent in self.agents
        }

    def reset(self, seed=None, options=None):
        self.steps, self.agents = 0, ["early", "steady"]
        return self._observe(), {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(0 < action < self.action_space(agent).n for agent, action in actions.items())
        self.steps += 1
        self.agents = self.agents + ["late"] * (self.steps == 1)
        observations, rewards = self._observe(), {agent: float(len(agent)) for agent in actions}
        ended = {agent: agent == "early" and self.steps == 2 for agent in self.agents}
        cut_short = dict.fromkeys(self.agents, self.steps == 4)
        self.agents = [agent for agent in self.agents if not (ended[agent] or cut_short[agent])]
        return observations, rewards, ended, cut_short, {}


def lake():
    return gymnasium.make("FrozenLake-v1")


def many_choices():
    env = Doors()
    env.action_space = spaces.MultiDiscrete([2, 2])
    return env


def unbounded():
    env = Doors()
    env.action_space = spaces.Box(-np.inf, np.inf, (1,))
    return env


def needs_arguments(size):
    return Doors()


ONE = Doors()


def always_the_same():
    return ONE

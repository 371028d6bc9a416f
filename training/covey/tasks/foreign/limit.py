"""How long a foreign environment's episodes may last."""

import copy
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from covey.tasks.foreign.spaces import Layout, action_mask

DEFAULT_MAX_STEPS = 1000
PROBE_STEPS = 10_000
_LIMIT_NAMES = ("_max_episode_steps", "max_episode_steps", "max_cycles", "max_steps")


def _limits(layer: Any, names: tuple[str, ...]) -> list[int]:
    values = (getattr(layer, name, None) for name in names)
    return [int(value) for value in values if isinstance(value, int | np.integer) and value > 0]


def _layers(env: Any) -> list[Any]:
    """The environment, then all that it wraps. PettingZoo's own games keep their rules in `env` too."""
    layers: list[Any] = []
    while hasattr(env, "__dict__") and all(env is not layer for layer in layers):
        layers.append(env)
        env = vars(env).get("aec_env", vars(env).get("env"))
    return layers


def stated_limit(env: ParallelEnv) -> int | None:
    """A number of steps that the environment says no episode passes."""
    if limits := _limits(env.unwrapped, ("max_cycles",)):
        return limits[0]
    limits = [limit for layer in _layers(env) for limit in _limits(layer, _LIMIT_NAMES)]
    # The environment applies these itself, and a name may mislead, so they can only put the cut later.
    return max(DEFAULT_MAX_STEPS, *limits) if limits else None


def probed_limit(env: ParallelEnv, layout: Layout) -> int:
    """A cut that leaves room for the environment to end its own episodes, from one of random play."""
    agents = list(env.possible_agents)
    spaces = copy.deepcopy(layout.action_spaces)
    for index, space in enumerate(spaces):
        space.seed(index)
    observed, infos = env.reset(seed=0)
    present = list(env.agents)
    for steps in range(1, PROBE_STEPS + 1):
        actions = {}
        for index, agent in enumerate(agents):
            if agent in present:
                mask = action_mask(observed.get(agent), infos.get(agent))
                legal = layout.legal(index, mask).astype(np.int8) if layout.masked else None
                actions[agent] = spaces[index].sample(legal)
        observed, _, terminated, truncated, infos = env.step(actions)
        present = [agent for agent in env.agents if not (terminated.get(agent) or truncated.get(agent))]
        if not present:
            return max(DEFAULT_MAX_STEPS, 2 * steps)  # other episodes may be longer
    return DEFAULT_MAX_STEPS

"""Finds a learning rule by name. Several names share one class and differ in their presets."""

from pathlib import Path
from typing import TYPE_CHECKING

from covey.errors import InputError
from covey.plugins import load_class

if TYPE_CHECKING:
    from covey.algorithms.base import Algorithm

_FAMILIES = {
    "ppo:PPO": ("ppo", "mappo"),
    "actor_critic:ActorCritic": ("actor-critic",),
    "value_decomposition:ValueDecomposition": ("iql", "vdn", "qmix", "qplex", "qplex-per"),
    "offline:Offline": ("td3-lstm", "td3", "td3-bc", "bc"),
    "online_td3:OnlineTD3": ("td3-online",),
    "dqn:DQN": ("attention-dqn", "dqn"),
}
ALGORITHMS = {name: f"covey.algorithms.{home}" for home, names in _FAMILIES.items() for name in names}

PRESETS = Path(__file__).with_name("presets")


def find_algorithm(name: str) -> "type[Algorithm]":
    """A built-in algorithm, or the user's `module:Class`. Pass only names that the user gave."""
    from covey.algorithms.base import Algorithm  # help must not wait for torch

    home = ALGORITHMS.get(name, name)
    if not all(home.partition(":")):
        raise InputError(f"unknown algorithm {name!r}: choose {', '.join(ALGORITHMS)}, or give module:Class")
    return load_class(home, Algorithm, "the algorithm")  # type: ignore[type-abstract]

"""Recorded flights as episodes: what the vehicle measured, chose and earned."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from covey.datasets.checks import checked
from covey.datasets.episodes import Episode
from covey.errors import InputError
from covey.policy.spec import Spec
from covey.recordings.log import read_flight


def flown_episodes(folders: Sequence[Path], task: str, spec: Spec) -> list[Episode]:
    """Every episode of these flights. One that was cut short counts up to its last whole step."""
    episodes: list[Episode] = []
    for index, folder in enumerate(folders):
        if folder.resolve() in {earlier.resolve() for earlier in folders[:index]}:
            raise InputError(f"the flight {folder} is given twice")
        flight = read_flight(folder)
        flight.require_observations()
        if flight.info.task != task:
            raise InputError(f"{folder} is a flight of {flight.info.task!r:.80}, not of {task}")
        for part in ("observation_names", "action_limits"):
            if getattr(flight.info.spec, part) != getattr(spec, part):
                raise InputError(f"{folder} was flown under other rules: its {part.replace('_', ' ')} differ")
        before = len(episodes)
        for flown in flight.episodes():
            steps = len(flown.rewards)
            parts = {
                "observations": flown.observations[:, 0],
                "actions": flown.actions[:, 0],
                "rewards": flown.rewards,
                "terminations": (np.arange(steps) == steps - 1) & flown.terminated,
            }
            episodes += checked([(flown.index, parts)], spec.features, np.array(spec.action_limits), folder)
        if len(episodes) == before:
            raise InputError(f"the flight {folder} ended before its first step")
    return episodes

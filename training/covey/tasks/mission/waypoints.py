"""For plans that are made before take-off: each vehicle flies its own list of waypoints."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey.tasks.mission.onboard import Onboard

Planner = Callable[[Any, int], Sequence[np.ndarray]]
"""From the briefing and an episode's number in it, each vehicle's waypoints. All work out the same."""


@dataclass
class _Progress:
    waypoints: list[np.ndarray]  # for each vehicle that is held
    legs: np.ndarray
    step: int


def follow(
    onboard: Onboard,
    planner: Planner,
    reach_m: float,
    repeat: bool = False,
    envs: Iterable[int] | None = None,
) -> NDArray[np.bool_]:
    """Send each vehicle to its next waypoint. Returns [envs, held]: those that have none left."""
    reached, finished = onboard.reached, np.ones(onboard.goals.shape, bool)
    for env in range(len(reached)) if envs is None else envs:
        if not (progress := onboard.script_memory.get(env)):
            plans = planner(onboard.briefing, env)
            held = [plans[me] if me < len(plans) else np.zeros(0, complex) for me in onboard.numbers]
            progress = onboard.script_memory[env] = _Progress(held, np.zeros(len(held), np.int64), 0)
        elif progress.step != onboard.steps[env]:
            progress.legs += reached[env]
        progress.step = onboard.steps[env]
        for row, (waypoints, leg) in enumerate(zip(progress.waypoints, progress.legs.tolist(), strict=True)):
            count = len(waypoints)
            if leg < count or (repeat and count):
                after = (leg + 1) % count if repeat else min(leg + 1, count - 1)
                onboard.head_for((env, row), waypoints[leg % count], waypoints[after], reach_m)
                finished[env, row] = False
    return finished

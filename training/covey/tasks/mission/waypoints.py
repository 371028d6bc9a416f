"""For scripts that plan before take-off: each vehicle flies its own list of waypoints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.tasks.mission.onboard import Onboard, Script

Planner = Callable[[Any, int], Sequence[np.ndarray]]
"""From the briefing and an episode's number in it, each vehicle's waypoints. All work out the same."""


@dataclass
class _Progress:
    waypoints: list[np.ndarray]  # for each vehicle that is held
    legs: np.ndarray


def follow(
    onboard: Onboard, planner: Planner, reach_m: float, repeat: bool = False, afterwards: Script | None = None
) -> None:
    """After its last waypoint a vehicle flies home, unless it is to `repeat`, or fly a script `afterwards`."""
    reached = onboard.reached
    if afterwards:
        afterwards(onboard)
    for env in range(len(reached)):
        if not (progress := onboard.script_memory.get(env)):
            plans = planner(onboard.briefing, env)
            held = [plans[me] if me < len(plans) else np.zeros(0, complex) for me in onboard.numbers]
            progress = onboard.script_memory[env] = _Progress(held, np.zeros(len(held), np.int64))
        else:
            progress.legs += reached[env]
        for held, (waypoints, leg) in enumerate(zip(progress.waypoints, progress.legs.tolist(), strict=True)):
            count = len(waypoints)
            if leg < count or (repeat and count):
                after = (leg + 1) % count if repeat else min(leg + 1, count - 1)
                onboard.head_for((env, held), waypoints[leg % count], waypoints[after], reach_m)
            elif not afterwards:
                onboard.finish((env, held))

"""The episode that a flight is about to fly, played in the training environment."""

from contextlib import suppress

import numpy as np

from covey.errors import CoveyError
from covey.evaluation.evaluate import scripted
from covey.evaluation.rollout import Driver, rollout
from covey.policy.radio import Radio
from covey.policy.runner import Runner
from covey.recordings.log import Reference, flown_scores
from covey.tasks.base import Task


def play_reference(
    task: Task, policy: Runner | str, radio: Radio, seed: int, episode: int
) -> Reference | None:
    """`task` has one environment, and is reset. `policy` may name a script. None if it fails there too."""
    driver = scripted(task, policy, seed) if isinstance(policy, str) else Driver(policy, radio)
    scores, positions = [], []

    def note() -> None:
        positions.append(task.positions[0].round(4).tolist())
        if task.steps[0]:
            scores.append(flown_scores(task))

    def act(task: Task) -> np.ndarray:
        note()
        return driver(task)

    try:
        rollout(task, act, seed, first=episode, radio=radio)
    except CoveyError:
        return None
    note()
    return Reference(scores=scores, positions=positions)


def play_baselines(task: Task, radio: Radio, seed: int) -> dict[str, dict[str, float | None]]:
    """Each script's scores in the seed's first episode."""
    scores = {}
    for name, script in task.baselines.items():
        with suppress(CoveyError):  # a planner may refuse rules that are too large for it
            rollout(task, script, seed, radio=radio)
            scores[name] = flown_scores(task)
    return scores

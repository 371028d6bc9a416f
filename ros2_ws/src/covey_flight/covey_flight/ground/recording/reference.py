"""The episode that a flight is about to fly, played in the training environment."""

import numpy as np

from covey.errors import CoveyError
from covey.evaluation.rollout import Driver, rollout
from covey.policy.radio import Radio
from covey.policy.runner import Runner
from covey.recordings.log import Reference, flown_scores
from covey.tasks.base import Task


def play_reference(task: Task, policy: Runner, radio: Radio, seed: int, episode: int) -> Reference | None:
    """`task` has one environment, and is reset. None if the policy fails in training too."""
    driver = Driver(policy, radio)
    scores, positions = [], []

    def note() -> None:
        positions.append(task.positions[0].round(4).tolist())
        if task.steps[0]:
            scores.append(flown_scores(task))

    def act(task: Task) -> np.ndarray:
        note()
        return driver(task)

    try:
        rollout(task, act, seed, first=episode)
    except CoveyError:
        return None
    note()
    return Reference(scores=scores, positions=positions)

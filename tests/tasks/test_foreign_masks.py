"""Legal actions that a foreign environment gives neither in its first observations nor in its infos."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import covey
from tasks.test_foreign_endings import Clock, Rota, batch_of, play


class Turns(Clock):
    def step(self, action):
        assert action == self.steps % 3, "an illegal action"
        return super().step(action)


class MaskedTurns(Turns):
    def action_masks(self):
        assert self.steps != self.ends, "a terminal state has no mask"
        return [action == self.steps % 3 for action in range(3)]


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return np.arange(3)[None] == self.unwrapped.steps % 3


@pytest.mark.parametrize(
    "factory",
    [
        lambda: MaskedTurns(5, "rules"),
        lambda: TimeLimit(MaskedTurns(), 5),
        lambda: TimeLimit(Masker(Turns()), 5),
    ],
)
def test_action_masks_are_obeyed_through_wrappers(factory):
    *steps, last = play(batch_of(factory))
    assert [np.flatnonzero(step.view.mask).tolist() for step in steps] == [[1], [2], [0], [1]]
    assert last.ended.view.mask[0, 0].tolist() == ([0, 0, 1] if last.truncated[0] else [1, 1, 1])


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(covey.InputError, match="mask of 2 values, and its space has 3"):
        batch_of(lambda: Clock(5, action_masks=lambda: [1, 1]))


class LateMask(Rota):
    def observation_space(self, agent):
        box = super().observation_space(agent)
        return spaces.Dict(observation=box, action_mask=spaces.MultiBinary(2)) if agent == "late" else box

    def _advance(self):
        observed = super()._advance()
        if "late" in observed:
            observed["late"] = {"observation": observed["late"], "action_mask": [0, 1]}
        return observed


def test_the_mask_of_an_agent_that_joins_late_is_obeyed():
    steps = play(batch_of(lambda: LateMask(early=(0, 3, "time"), late=(1, 3, "time"))))
    assert steps[0].view.mask[0].tolist() == [[1, 1], [0, 1]]

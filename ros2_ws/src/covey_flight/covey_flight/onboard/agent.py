"""Runs the policy for one vehicle: a pass for each CommNet round, and a last one for the action."""

import numpy as np

from covey.policy.runner import Outputs, Runner
from covey_flight.onboard.messages import Observation


class Agent:
    def __init__(self, policy: Runner, vehicles: int) -> None:
        self.policy = policy
        self._state: np.ndarray | None = None
        self.observation: Observation | None = None
        self.inbox = policy.empty_inbox(1, vehicles)

    def begin(self, observation: Observation) -> None:
        if not (observation.step and self.observation and self.observation.episode == observation.episode):
            self._state = None
        self.observation = observation
        self.inbox[:] = 0

    def hidden(self, layer: int) -> np.ndarray:
        """What to send in this round. The inbox must hold the rounds before it."""
        outbox = self._run().outbox
        assert outbox is not None
        return outbox[0, layer]

    def act(self) -> np.ndarray:
        """The action, and the one pass that advances the memory."""
        action, self._state, _ = self._run()
        return action[0]

    def _run(self) -> Outputs:
        assert self.observation
        features, mask = self.observation.features, self.observation.mask
        return self.policy.run(features[None], self._state, self.inbox, None if mask is None else mask[None])

"""What the ground keeps of any task in flight: its score, and a tally of the vehicles' messages."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from covey.policy.messages import step_bytes
from covey.policy.radio import Radio
from covey.policy.runner import Runner
from covey.tasks.base import Task
from covey_flight.onboard.messages import Decision
from covey_flight.plan import FlightPlan

ONLY_ENV = np.zeros(1, np.int64)


class Scoring(ABC):
    task: Task
    index: int  # of the episode
    starts_enu_m: np.ndarray

    def __init__(self, plan: FlightPlan, policy: Runner) -> None:
        self._plan, self._policy = plan, policy
        self.messages_used = self.messages_sent = self.bytes_sent = 0

    @abstractmethod
    def hear(self, decision: Decision) -> None: ...

    def figures(self) -> dict[str, Any]:
        share = self.messages_used / self.messages_sent if self.messages_sent > 0 else None
        return {"messages_used_share": share}

    def _count_messages(self, decision: Decision, peers: int, radio: Radio) -> None:
        self.messages_used += decision.messages_used
        self.messages_sent += self._policy.layers * peers
        size = step_bytes(self._policy)
        wanted = size / self._plan.scale.step_s
        self.bytes_sent += (
            size * radio.sends(self.task.keys[0], decision.vehicle, decision.step, wanted).item()
        )

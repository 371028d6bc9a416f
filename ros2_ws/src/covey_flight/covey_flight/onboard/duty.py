"""The seam between a vehicle and its task: readings become an observation, and an action a way to fly."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from covey.policy.radio import Radio
from covey_flight.onboard.guidance import Leg
from covey_flight.onboard.messages import Observation, Vector
from covey_flight.plan import FlightPlan


class Guidance(Protocol):
    """How a vehicle flies until its next decision."""

    @property
    def waypoint_enu_m(self) -> Vector | None:
        """The safety filter finds a way to it, round whatever is in between."""

    def wanted(self, now_s: float, position_enu_m: Vector, velocity_enu_m_s: Vector) -> Vector: ...


class Duty(ABC):
    radio: Radio
    """What is left for the policy's messages."""

    @abstractmethod
    def due(self, now_s: float) -> Observation | None:
        """The observation of a step that begins now."""

    @abstractmethod
    def scripted(self, observation: Observation) -> np.ndarray:
        """The action of the script that flies in place of a policy."""

    @abstractmethod
    def carry_out(self, action: np.ndarray | None, began_s: float, began_enu_m: Vector) -> Guidance:
        """There is no action if the vehicle is out of the task, or its policy has failed."""


class Game(Duty):
    """Its reading is its whole observation, which the ground sends. An action is a move to a waypoint."""

    def __init__(self, plan: FlightPlan) -> None:
        self._plan, self.radio = plan, plan.radio
        self._reading: Observation | None = None

    def read(self, reading: Observation) -> None:
        self._reading = reading

    def due(self, now_s: float) -> Observation | None:
        reading = self._reading
        if reading is None or (self._plan.simulated and reading.time_s > now_s + 1e-6):
            return None  # it may come before its tick
        self._reading = None
        return reading

    def scripted(self, observation: Observation) -> np.ndarray:
        spec, action = self._plan.spec, observation.action
        if not spec.discrete:
            return np.full(spec.actions, np.nan) if action is None else action
        return np.array(int(action.item()) if action is not None and 0 <= action < spec.actions else -1)

    def carry_out(self, action: np.ndarray | None, began_s: float, began_enu_m: Vector) -> Leg:
        plan, waypoint_enu_m = self._plan, np.array(began_enu_m)
        if action is not None:
            here = plan.to_units(waypoint_enu_m)
            here = plan.motion.nearest(here) if plan.motion.grid else here
            waypoint_enu_m = plan.to_enu(plan.motion.after(here[None], action[None])[0])
        velocity_enu_m_s = (waypoint_enu_m - began_enu_m) / plan.scale.step_s
        due_s = began_s + plan.scale.step_s
        return Leg(tuple(waypoint_enu_m.tolist()), tuple(velocity_enu_m_s.tolist()), due_s)

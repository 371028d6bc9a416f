"""Chooses the ground's side of a flight by its task."""

from pathlib import Path

from covey.policy.runner import Runner
from covey_flight.ground.mission.game_flight import GameFlight
from covey_flight.ground.mission.mission import Mission
from covey_flight.ground.mission.sortie_flight import SortieFlight
from covey_flight.plan import FlightPlan


def open_flight(plan: FlightPlan, policy: Runner, folder: Path) -> Mission:
    return (SortieFlight if plan.spec.mission else GameFlight)(plan, policy, folder)

"""The crew's commands, from both ends. They travel on topics, since a Trigger call cannot be signed."""

import os
import secrets
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import rclpy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from covey.errors import CoveyError, InputError
from covey_flight.nodes import topics
from covey_flight.nodes.shell import NO_LOG_FILES, PlanNode
from covey_flight.plan import PLAN_FILE, FlightPlan

COMMANDS = ("start", "hold", "resume", "home", "land")  # each is a method of Mission
ANSWER_TIMEOUT_S = 15.0
ASK_EVERY_S = 0.25
_ROS_SETTINGS = ("ROS_", "RMW_", "FASTRTPS_", "FASTDDS_")

Action = Callable[[], str | None]  # it returns why it did nothing, or None


class Request(NamedTuple):
    id: str
    flight_id: str
    command: str


class Answer(NamedTuple):
    id: str
    refusal: str | None


def command_line(folder: Path, command: str) -> str:
    return f"covey command {command} {shlex.quote(str(folder))}"


def serve(node: PlanNode, actions: Mapping[str, Action]) -> None:
    """Answer `covey command`, and in a flight without a key, a Trigger service for each action too."""
    send, answers = topics.ANSWERS.sender(node), dict[str, Answer]()

    def hear(request: Request) -> None:
        if request.flight_id != node.plan.flight_id:
            answers[request.id] = Answer(request.id, "that flight has ended, and another has its ROS domain")
        elif request.id not in answers:  # it is asked until the answer arrives, but done once
            act = actions.get(request.command, lambda: f"this flight takes only {', '.join(actions)}")
            answers[request.id] = Answer(request.id, act())
        send(answers[request.id]._asdict())

    topics.COMMANDS.listen(node, hear, lambda fields: Request(*map(str, Request(**fields))))
    if node.plan.key is None:
        for name, act in actions.items():
            node.create_service(Trigger, f"/swarm/{name}", partial(_trigger, act))


def _trigger(act: Action, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
    refusal = act()
    response.success, response.message = not refusal, refusal or ""
    return response


def ask(folder: Path, command: str, timeout_s: float = ANSWER_TIMEOUT_S) -> str | None:
    """Give the flight in `folder` a command. Returns its refusal, or None. It starts and stops ROS."""
    if command not in COMMANDS:
        raise InputError(f"the command must be one of {', '.join(COMMANDS)}, not {command!r:.40}")
    plan = FlightPlan.read(folder / PLAN_FILE)
    with suppress(FileNotFoundError):  # on another host, the user's own settings hold
        words = shlex.split((folder / "swarm.env").read_text())
        settings = (word.partition("=")[::2] for word in words if "=" in word)
        os.environ.update(setting for setting in settings if setting[0].startswith(_ROS_SETTINGS))
    rclpy.init(args=NO_LOG_FILES, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = PlanNode(f"crew_{os.getpid()}", "/swarm", plan, sim_time=False)
        request, answers = Request(secrets.token_hex(8), plan.flight_id, command), dict[str, str | None]()
        send = topics.COMMANDS.sender(node)
        topics.ANSWERS.listen(node, lambda answer: answers.update([answer]), lambda fields: Answer(**fields))
        node.every_wall(ASK_EVERY_S, lambda: send(request._asdict()))
        deadline_s = time.monotonic() + timeout_s
        while request.id not in answers:
            if time.monotonic() > deadline_s:
                raise CoveyError(
                    f"no answer in {timeout_s:g} s: the flight has ended or is out of reach, "
                    "or this host's clock disagrees with the ground's"
                )
            rclpy.spin_once(node, timeout_sec=0.1)
        return answers[request.id]
    finally:
        rclpy.try_shutdown()

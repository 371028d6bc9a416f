"""Fly a policy on PX4 vehicles in Gazebo. The arguments are the flags of `covey fly`."""

import shlex
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, ExecuteProcess, LogInfo, OpaqueFunction
from launch.events import matches_action
from launch.events.process import ProcessExited, SignalProcess
from launch.substitutions import LaunchConfiguration

from covey.sites.distances import ENDURANCE_MINUTES, SEPARATION_M

ARGUMENTS = {
    "policy": ("coverage", "a policy file, a run's folder, or a task with a shipped policy"),
    "baseline": ("", "fly this script; policy is then a task"),
    "out": ("", "the folder for the recording and the report; default: a new dated one"),
    "vehicles": ("", "team size; default: the policy's"),
    "seed": ("0", "which episodes"),
    "episodes": ("1", "how many episodes"),
    "speed": ("1", "at most this many times real time"),
    "loss": ("", "share of messages between vehicles that is lost"),
    "radio": ("", "TOML with range, delay, burst loss and deadline"),
    "site": ("", "a site TOML, or a fence file"),
    "autopilot": ("px4", "px4 or embedded"),
    "physics": ("", "gazebo (the default, unless connect is given) or embedded"),
    "separation": (str(SEPARATION_M), "metres that the safety filter keeps between vehicles"),
    "wind": ("0", "mean wind in m/s (embedded autopilot, or connect)"),
    "endurance": ("", f"minutes that a full battery hovers; default: {ENDURANCE_MINUTES:g}"),
    "position_error": ("", "RMS error in metres of the embedded autopilot's estimate"),
    "link_delay": ("0", "milliseconds that the embedded autopilot's MAVLink takes each way"),
    "task": ("", "module:callable of your own task"),
    "set": ("", "rules.KEY=VALUE, with spaces between several"),
    "connect": ("", "one MAVLink endpoint a vehicle, with spaces between them"),
    "arm": ("false", "let Covey arm the autopilots of connect"),
    "remote": ("false", "the vehicles' processes run on other hosts"),
    "wait": ("false", "take off only when /swarm/start is called"),
    "own_mission": ("false", "your node stands in for the mission node"),
    "ground_station": ("", "HOST:PORT to relay MAVLink to"),
    "gui": ("false", "open Gazebo's window"),
    "overwrite": ("false", "replace an earlier flight in out"),
}
LANDING_S = "180"  # after Ctrl-C, launch must leave this long for the swarm to land


def start(context: LaunchContext) -> list[Action]:
    from covey.commands.rule_changes import parse_rule_changes
    from covey_sim.commands.shared import conclude
    from covey_sim.processes import Flight
    from covey_sim.swarm import FlyOptions

    given = {name: value for name in ARGUMENTS if (value := LaunchConfiguration(name).perform(context))}
    policy = given.pop("policy")
    out = Path(given.pop("out", f"flights/{datetime.now():%Y-%m-%d_%H-%M-%S}"))
    given["rules"] = parse_rule_changes(shlex.split(given.pop("set", "")))
    given["connect"] = given.get("connect", "").split()
    given.setdefault("physics", "embedded" if given["connect"] else "gazebo")
    flight = Flight(policy, out, FlyOptions.parse(given), domain=0)

    def on_exit(name: str) -> Callable:
        def handle(event: ProcessExited, context: LaunchContext) -> list[Action]:
            signals = flight.ended(name, event.returncode)
            if len(flight.statuses) == len(actions):
                conclude(flight.conclude(), out)  # it raises, or launch would exit 0 after a failed flight
            return [
                EmitEvent(
                    event=SignalProcess(signal_number=number, process_matcher=matches_action(actions[other]))
                )
                for other, number in signals.items()
            ]

        return handle

    actions = {
        name: ExecuteProcess(
            cmd=argv,
            name=name,
            additional_env=flight.environment,
            output="screen" if name in flight.shown else "log",
            sigterm_timeout=LANDING_S,
            on_exit=on_exit(name),
        )
        for name, argv in flight.processes
    }
    return [LogInfo(msg=flight.greeting), *actions.values()]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])

"""A flight's process list, and what to do as each process ends. `covey fly` and the launch file run it."""

import json
import shlex
import shutil
import signal
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from covey.errors import CoveyError, InputError
from covey.files import stored_json
from covey.recordings import log as flight_log
from covey.recordings.summary import UNFINISHED
from covey_flight import keyfile
from covey_flight.exits import LANDED_AFTER_FAULT, LOOKOUT_FILE, MISSION_EXITED
from covey_flight.onboard.planner import Planner
from covey_flight.plan import PLAN_FILE, SIMULATOR_EXITED, VEHICLE_EXITED
from covey_sim.children import tethered
from covey_sim.leftovers import restore_parameters
from covey_sim.network import Domain, loopback_environment
from covey_sim.stage import check_installed
from covey_sim.swarm import FlyOptions, describe

MISSION, SIMULATOR, LOOKOUT = "mission", "simulator", "lookout"
SLOWEST_SIMULATION = 0.25  # times real time, on a busy machine


class Process(NamedTuple):
    name: str
    argv: list[str]


class Flight:
    """Making one checks the input and claims the folder and a ROS domain. It starts nothing."""

    shown = (MISSION, LOOKOUT)  # the processes whose output is for the crew

    def __init__(self, policy: str | Path, out: Path, options: FlyOptions, domain: int | None = None) -> None:
        swarm = describe(policy, options)
        self.plan = plan = swarm.plan
        if not find_spec("rclpy"):
            raise InputError(
                "flying needs ROS 2: source it, or pip install '.[ros]'; covey rehearse needs neither"
            )
        if not shutil.which("setpriv"):
            raise InputError("flying needs Linux's setpriv, from util-linux; covey rehearse does not")
        check_installed(plan)
        if plan.spec.mission and not options.remote:
            Planner(0, plan)  # its kernels are compiled here once, and not by every vehicle at the same time
        self.out, self._remote = out.resolve(), options.remote
        self.domain = Domain(0 if options.remote else domain)
        self._claim = replace(swarm, plan=keyfile.without_key(plan)).move_into(self.out, options.overwrite)
        self._path = self.out / PLAN_FILE
        slowest = min(options.speed or 1, SLOWEST_SIMULATION) if plan.simulated else 1
        self.longest_way_home_s = plan.endurance_s / slowest  # of wall time
        self.logs = self.out / "logs"
        self.logs.mkdir()
        self.processes = (
            [] if plan.own_mission else [Process(MISSION, self._node("covey_flight.nodes.mission"))]
        )
        if options.remote:
            self.processes.append(Process(LOOKOUT, self._node("covey_flight.nodes.lookout")))
        if plan.simulated:
            settings = {"speed": float(options.speed or 1), "wind": plan.limits.wind_m_s, "gui": options.gui}
            flags = [
                part for name, value in settings.items() for part in ("-p", f"{name}:={json.dumps(value)}")
            ]
            self.processes.append(Process(SIMULATOR, self._node("covey_sim.nodes.simulator") + flags))
        self._vehicles = {f"vehicle_{me}" for me in range(0 if options.remote else plan.vehicles)}
        for me in range(len(self._vehicles)):
            argv = self._node(
                "covey_flight.nodes.vehicle", str(me), last_signal="KILL" if plan.simulated else "TERM"
            )
            self.processes.append(Process(f"vehicle_{me}", argv))
        self.network = {"ROS_DOMAIN_ID": str(self.domain.number)}
        if not options.remote:
            self.network |= loopback_environment(self.out, len(self.processes))
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in self.network.items()]
        (self.out / "swarm.env").write_text("".join(lines), encoding="utf-8")
        self.environment = self.network | {"ROS_LOG_DIR": str(self.logs), "OMP_NUM_THREADS": "1"}
        self.statuses: dict[str, int] = {}
        self._signalled: set[tuple[str, int]] = set()
        if plan.key:
            keyfile.write_with_key(plan, self._path)

    @property
    def greeting(self) -> str:
        if self._remote:
            files = "swarm.json" if self.plan.baseline else "swarm.json and swarm.onnx"
            return (
                f"copy {files} from {self.out} to each vehicle's host, and there run: "
                f"ROS_DOMAIN_ID={self.domain.number} python -m covey_flight.nodes.vehicle swarm.json NUMBER\n"
                f"to command the swarm: covey command land {shlex.quote(str(self.out))}"
            )
        return (
            f"ROS domain {self.domain.number}; to join it: source {shlex.quote(str(self.out / 'swarm.env'))}"
        )

    @property
    def recorded(self) -> bool:
        """Whether the mission node has ended in good order."""
        return MISSION in self.statuses and self._summary() is not None

    @property
    def deserted(self) -> bool:
        """Whether every vehicle's process has ended."""
        return bool(self._vehicles) and self._vehicles <= self.statuses.keys()

    def interrupt(self) -> dict[str, int]:
        """The signal for each process that makes the swarm land."""
        return {process.name: signal.SIGINT for process in self.processes}

    def ended(self, name: str, status: int) -> dict[str, int]:
        """Take note that a process has ended. Returns the signal that each of the others should get."""
        self.statuses[name] = status
        news = self._reaction(name, status).items() - self._signalled
        self._signalled |= news
        return dict(news)

    def _reaction(self, name: str, status: int) -> dict[str, int]:
        running = [process.name for process in self.processes if process.name not in self.statuses]
        if MISSION in running:
            news = signal.Signals[SIMULATOR_EXITED if name == SIMULATOR else VEHICLE_EXITED]
            return {MISSION: news} if status and name != LOOKOUT else {}
        summary = self._summary() if MISSION in self.statuses else None
        over = summary is not None and (self.plan.simulated or summary["landed"] == self.plan.vehicles)
        if LOOKOUT in running:
            return {LOOKOUT: signal.SIGTERM if over else MISSION_EXITED}
        flying = self._vehicles & set(running)
        if name == SIMULATOR or not flying or (over and self.plan.simulated):
            return dict.fromkeys(running, signal.SIGTERM)
        if name != MISSION:
            return {}
        # Those in the air fly home. SIGINT ends a simulator only if the flight has not begun.
        return {other: MISSION_EXITED if other in flying else signal.SIGINT for other in running}

    def conclude(self) -> dict[str, Any]:
        """The summary, once every process has ended."""
        self.domain.close()
        problems = list(filter(None, [self.retire_key()]))
        if not self._remote:
            problems += restore_parameters(self.plan, self.out)
        summary = self._summary() or self._stand_in_summary()
        self._claim.close()
        if problems:
            summary |= {
                "completed": False,
                "failure": "; ".join(filter(None, [summary["failure"], *problems])),
            }
        return summary

    def retire_key(self) -> str | None:
        """Take the key out of the flight's folder. Returns what the user must do if that failed."""
        return keyfile.retire_key(self.plan, self._path) if self.plan.key else None

    def _summary(self) -> dict[str, Any] | None:
        summary = stored_json(self.out / flight_log.SUMMARY)
        whole = summary.keys() >= {"completed", "landed", "failure"}
        return summary if whole and summary["failure"] != UNFINISHED else None

    def _stand_in_summary(self) -> dict[str, Any]:
        from covey.reports.flight_page import finish_killed_flight

        statuses = [self.statuses.get(name) for name in self._vehicles or [LOOKOUT]]
        seen = stored_json(self.out / LOOKOUT_FILE)
        if self._remote:
            landed = seen.get("landed", self.plan.vehicles if statuses == [0] else 0)
        else:
            landed = statuses.count(0) + statuses.count(LANDED_AFTER_FAULT)
        if self.plan.own_mission:
            completed = set(statuses) == {0}
            failure = seen.get("failure") or f"a vehicle reported a fault or did not fly: see {self.logs}"
            return {"completed": completed, "landed": landed, "failure": None if completed else failure}
        if (status := self.statuses.get(MISSION)) in (0, 1):  # it ended by its own choice
            failure = f"the mission node left no whole {flight_log.SUMMARY}, so the flight has no verdict"
            outcome = "the recording may be cut short"
        else:
            failure = f"the mission node was lost: its process ended with status {status}"
            outcome = "every vehicle in the air flies home by itself, and lands"
        try:
            if flight_log.is_flight(self.out):
                return finish_killed_flight(self.out, failure, outcome, landed)
        except OSError as error:
            failure += f"; cannot write to {self.out}: {error.strerror}"
        except CoveyError as error:
            failure += f"; {error}"
        return {"completed": False, "landed": landed, "failure": failure}

    def _node(self, module: str, *arguments: str, last_signal: str = "TERM") -> list[str]:
        # -P keeps the user's folder from shadowing a library. A task of their own is still found there.
        command = [sys.executable, "-P", "-m", module, str(self._path), *arguments]
        held_back = ["env", "--block-signal=INT,USR1,USR2"]  # until the node is ready to act on them
        return [*held_back, *tethered(command, last_signal), "--ros-args"]

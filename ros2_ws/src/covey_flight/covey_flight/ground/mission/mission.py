"""The flight as a whole, whatever its task: muster, orders, the crew's commands, faults and the landing."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from covey.tasks.base import Scene
from covey_flight.ground.mission.homecoming import await_landings
from covey_flight.ground.mission.logbook import Logbook
from covey_flight.ground.mission.muster import muster
from covey_flight.ground.mission.scoring import ONLY_ENV, Scoring
from covey_flight.ground.mission.team import Team
from covey_flight.ground_link import GroundLink
from covey_flight.onboard.finds import Find
from covey_flight.onboard.messages import (
    REASONS,
    Beacon,
    Command,
    Decision,
    Fault,
    Observation,
    Order,
    Phase,
    Progress,
    Relay,
    Report,
)
from covey_flight.plan import FlightPlan, tick_number

Outgoing = Order | Relay | dict[int, Observation] | Scene

ORDER_EVERY_S = 0.45
ALL_UP_S = 15.0  # for every vehicle to begin its take-off
# After any other fault a vehicle should still come home, and the verdict says so if it does not.
CANNOT_COME_HOME = ("link_lost", "process_stalled", "position_lost", "gnss_lost", "poor_position", "pilot")


class Mission(ABC):
    """Feed it `hear_beacons`, `hear` and `tick`, send what `drain` returns, and `close` it when `ended`."""

    def __init__(self, plan: FlightPlan, episodes: Scoring, folder: Path) -> None:
        self._plan, self.episodes = plan, episodes
        self.team = Team(plan.vehicles)
        self.log = Logbook(folder, plan, self.episodes.task.headline)
        self.command = Command.WAIT
        self.failure: str | None = None
        self.started, self.holding = plan.autostart, False
        self._script = self._fly()
        self._outgoing: list[Outgoing] = []
        self._goals_enu_m = np.full((plan.vehicles, 3), np.nan)
        self._now_s = math.nan
        self._epoch_s = 0.0 if plan.simulated else math.nan
        self._clock_s = 0.0  # it stands still during a hold
        self._ticked_s = self._ordered_s = -math.inf
        self._ordered: Command | None = None
        self._took_off: tuple[float, float, int] | None = None  # simulation time, wall time, bytes so far
        self._in_episode = self._recording_lost = False
        self._all_up_s = math.inf
        self._ground = GroundLink(plan)
        self._relaying = plan.vehicles > 1 and not (plan.simulated and plan.radio.instant)
        self._excused: set[int] = set()  # from coming home
        self._shortfall: str | None = None  # in case the vehicle's own word on its fault never comes

    @property
    def ended(self) -> bool:
        return self.command is Command.END

    @property
    def _over(self) -> bool:
        return self.command in (Command.HOME, Command.LAND, Command.END)

    @property
    def took_off(self) -> bool:
        return self._took_off is not None

    @property
    def deciding(self) -> bool:
        """Whether this tick's observations still await an answer. A lockstep simulator waits for that."""
        return False

    def drain(self) -> list[Outgoing]:
        messages, self._outgoing = self._outgoing, []
        return messages

    def hear_beacons(self, now_s: float, beacons: np.ndarray) -> None:
        if not self._ground.perfect:
            senders, places = beacons[:, Beacon.VEHICLE].astype(np.int64), beacons[:, Beacon.POSITION]
            beacons = beacons[
                self._ground.carries(now_s, senders, places, self.team.pads.places_m, upwards=False)
            ]
        self.team.hear(now_s, beacons)
        if self._relaying and len(beacons):
            self._outgoing.append(Relay(beacons))
        for vehicle, reasons in beacons[beacons[:, Beacon.REASONS] > 0][
            :, [Beacon.VEHICLE, Beacon.REASONS]
        ].tolist():
            for bit, reason in enumerate(REASONS):
                if int(reasons) >> bit & 1:
                    self.log.recorder.intervention(self.log.time_s, int(vehicle), reason)

    def hear(self, message: Decision | Report | Find | Fault) -> None:
        if isinstance(message, Decision):
            self.episodes.hear(message)
        elif not isinstance(message, Fault):
            return
        elif not message.outcome:
            self.log.note(message.kind, message.text, message.vehicle)
        else:
            self.fault(message.kind, message.text, message.outcome, message.vehicle)

    def fault(self, kind: str, text: str, outcome: str, vehicle: int | None = None) -> None:
        self.log.note(kind, text, vehicle, outcome)
        if vehicle is not None and kind in CANNOT_COME_HOME:
            self._excused.add(vehicle)
        if kind == "still_armed" and not self._over:
            self._call_off("a vehicle cannot take off, so the flight is called off")
        self.failure = self.failure or (text if vehicle is None else f"vehicle {vehicle}: {text}")

    def tick(self, now_s: float, truth_enu_m: np.ndarray | None = None) -> None:
        """Every call is a row of the tracks. The mission itself moves on ten times a second."""
        team = self.team
        if math.isnan(self._epoch_s):
            self._epoch_s = now_s
        self._now_s, self.log.time_s, team.truth_enu_m = now_s, now_s - self._epoch_s, truth_enu_m
        # Before take-off, real vehicles are carried about and their estimates settle: that is not the flight.
        if self.log.origin and (self._plan.simulated or self._took_off or self._over):
            self.log.recorder.track(self.log.time_s, team.scored_enu_m(now_s))
            if (broken := self.log.recorder.broken) and not self._recording_lost:
                self._recording_lost = True
                self.fault("recording_lost", broken, "the flight goes on")
        first = math.isinf(self._ticked_s)
        if self.ended or not (first or tick_number(now_s) > tick_number(self._ticked_s)):
            return
        self._clock_s += 0 if first or self.holding else now_s - self._ticked_s
        self._ticked_s = now_s
        for vehicle in team.review(now_s):
            outcome = "it flies home if it can, and else its autopilot lands it"
            self.fault("vehicle_lost", "the ground no longer hears it", outcome, vehicle)
        waiting = team.in_phase(Phase.READY) & ~team.out
        if self._took_off and self.command is Command.GO and waiting.any() and self._clock_s > self._all_up_s:
            text = "it has not taken off: it does not hear the ground, or some of its peers"
            self.fault("no_take_off", text, "the flight is called off", int(waiting.argmax()))
            self._call_off()
        if not self._over and team.out.any() and (team.in_phase(Phase.GROUNDED).any() or not self._took_off):
            self._shortfall = f"vehicle {team.out.argmax()} dropped out"
            self._call_off("a vehicle cannot take off, so the flight is called off")
        self._watch()
        if not self.holding:
            next(self._script, None)
        self._order()

    def start(self) -> str | None:
        """This and the next four return why they did nothing, or None."""
        if self.started or self._over:
            return "the flight has started already"
        self.started = True
        return None

    def hold(self) -> str | None:
        if self.holding or self.command not in (Command.GO, Command.TASK):
            return "the swarm is holding already" if self.holding else "the swarm is not flying"
        self.holding = True
        self.log.note("hold", "the swarm holds where it is")
        return None

    def resume(self) -> str | None:
        if not self.holding:
            return "the swarm is not holding"
        self.holding = False
        self.log.note("resume", "the swarm flies on")
        return None

    def land(self, why: str = "it was told to land") -> str | None:
        if self.command in (Command.LAND, Command.END):
            return "the swarm is landing already"
        self.fault("stopped", f"the flight was stopped: {why}", "everyone lands where they are")
        self._call_off(command=Command.LAND)
        return None

    def home(self) -> str | None:
        if self._over:
            return "the swarm is landing already"
        self.fault("recalled", "the swarm was called home", "everyone flies home")
        self._call_off()
        return None

    def simulator_lost(self, why: str) -> None:
        self.abandon(f"the simulator stopped: {why}", "simulator_lost")

    def abandon(self, why: str, kind: str = "stopped") -> None:
        """End at once. Any vehicle that is still flying lands by itself."""
        if not self.ended:
            self.fault(kind, why, "the flight ends, and its recording is kept")
            self._excused.update(range(self._plan.vehicles))
            self.command = Command.END
            self._order()

    def close(self) -> dict[str, Any]:
        """Write the summary and the report."""
        self._end_episode()
        team, figures = self.team, self._figures()
        landed = int(team.on_ground.sum())
        due_home = sorted(set(range(self._plan.vehicles)) - self._excused) if self._took_off else []
        failure = self.failure or self._shortfall
        if not failure and (landed < self._plan.vehicles or not self.ended):
            failure = f"vehicle {np.argmin(team.on_ground)} was not seen to land"
        if self._took_off and (flown_s := self._now_s - self._took_off[0]) > 0:
            sent = team.bytes_sent + self.episodes.bytes_sent - self._took_off[2]
            figures["real_time_factor"] = flown_s / (time.perf_counter() - self._took_off[1])
            figures["bytes_per_vehicle_s"] = sent / self._plan.vehicles / flown_s
        on_ground = np.flatnonzero(team.on_ground).tolist()
        return self.log.recorder.close(failure=failure, on_ground=on_ground, due_home=due_home, **figures)

    def _call_off(self, why: str = "", command: Command = Command.HOME) -> None:
        if why:
            self.log.note("called_off", why)
        if command is Command.LAND:
            self._excused.update(range(self._plan.vehicles))
        self.holding, self.command, self._script = False, command, self._come_down(command)

    def _order(self) -> None:
        command = Command.HOLD if self.holding else self.command
        if command is not self._ordered or self._now_s - self._ordered_s > ORDER_EVERY_S:
            self._ordered, self._ordered_s = command, self._now_s
            origin = self.log.origin
            place = (origin.lat_deg, origin.lon_deg) if origin else (math.nan, math.nan)
            order = Order(self._now_s, command, place, self._goals_enu_m, self.team.given_up, self._progress)
            self._outgoing.insert(0, order)

    def _fly(self) -> Generator:
        plan, episodes = self._plan, self.episodes
        if refusal := (
            yield from muster(plan, self.team, self.log, episodes.starts_enu_m, lambda: self.started)
        ):
            self.fault("not_cleared", refusal, "nobody takes off")
            yield from self._come_down(Command.LAND)
            return
        yield from self._fly_task()

    def _take_off(self) -> None:
        self._took_off = (self._now_s, time.perf_counter(), self.team.bytes_sent)
        self._all_up_s = self._clock_s + ALL_UP_S
        self.log.note("takeoff", "the swarm takes off")

    @abstractmethod
    def _fly_task(self) -> Generator:
        """From the muster to the flight's end. It stands still during a hold."""

    @abstractmethod
    def _watch(self) -> None:
        """At every tick, in a hold and on the way home too."""

    @abstractmethod
    def _end_episode(self) -> None:
        """Close the recording's open episode, if there is one."""

    @property
    def _progress(self) -> Progress | None:
        return None

    def _figures(self) -> dict[str, Any]:
        return self.episodes.figures()

    def _note_partitions(self, step: int) -> None:
        for cut in self._plan.radio.partitions:
            if cut.from_step == step:
                text = f"the radio is cut between vehicles {', '.join(map(str, cut.vehicles))} and the rest"
                self.log.note("radio_cut", text, outcome="each part flies on with the messages that it has")

    def _tell_score(self) -> None:
        task = self.episodes.task
        step = int(task.steps[0])
        if self._plan.mode == "fly" and step and not step % 10:
            self.log.tell(
                f"step {step}: {task.headline} {task.scores(ONLY_ENV)[task.headline][0]:.4g} so far"
            )

    def _come_down(self, command: Command) -> Generator:
        self.command = command
        if self._took_off and command is Command.HOME:
            self.log.note("return", "the swarm flies home")
        elif self._took_off:
            self.log.note("landing", "the swarm lands")
        yield from self._await_landings()
        self.command = Command.END

    def _await_landings(self) -> Generator:
        return await_landings(self._plan, self.team, lambda: self._now_s, self.took_off)

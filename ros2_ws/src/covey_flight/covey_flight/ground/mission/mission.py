"""The flight as a whole: muster, take-off, each episode with the transit before it, and the landing."""

import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from covey.policy.runner import Runner
from covey.tasks.base import Scene
from covey_flight.ground.mission.episodes import ONLY_ENV, Episodes
from covey_flight.ground.mission.ground_plan import origin_around, unsafe_pads
from covey_flight.ground.mission.logbook import Logbook
from covey_flight.ground.mission.team import Team
from covey_flight.onboard.messages import REASONS, Beacon, Command, Decision, Fault, Observation, Order, Phase
from covey_flight.plan import FlightPlan, tick_number

ORDER_EVERY_S = 0.45
ARRIVED_M = 0.4
STALLED_S = 12.0  # a transit that gets no nearer for this long is as good as it will be
LONGEST_TRANSIT_S = 900.0
SETTLING_S = 5.0
_DETOUR = 1 << REASONS.index("detour")


class Mission:
    """Feed it `hear_beacons`, `hear` and `tick`, send what `drain` returns, and `close` it when `ended`."""

    def __init__(self, plan: FlightPlan, policy: Runner, folder: Path) -> None:
        self._plan = plan
        self.episodes = Episodes(plan, policy)
        self.team = Team(plan.vehicles)
        self.log = Logbook(folder, plan, self.episodes.task.headline)
        self.command = Command.WAIT
        self.failure: str | None = None
        self.started, self.holding = plan.autostart, False
        self._script = self._fly()
        self._outgoing: list[Order | dict[int, Observation] | Scene] = []
        self._goals_enu_m = np.full((plan.vehicles, 3), np.nan)
        self._now_s = math.nan
        self._epoch_s = 0.0 if plan.simulated else math.nan
        self._clock_s = 0.0  # it stands still during a hold
        self._ticked_s = self._ordered_s = -math.inf
        self._ordered: Command | None = None
        self._took_off: tuple[float, float, int] | None = None  # simulation time, wall time, bytes so far
        self._in_episode = False
        self._returning: list[int] = []
        self._shortfall: str | None = None  # in case the vehicle's own word on its fault never comes

    @property
    def ended(self) -> bool:
        return self.command is Command.END

    @property
    def took_off(self) -> bool:
        return self._took_off is not None

    @property
    def deciding(self) -> bool:
        """Whether this tick's observations still await an answer. A lockstep simulator waits for that."""
        return any(not self.team.silent[vehicle] for vehicle in self.episodes.undecided)

    def drain(self) -> list[Order | dict[int, Observation] | Scene]:
        messages, self._outgoing = self._outgoing, []
        return messages

    def hear_beacons(self, now_s: float, beacons: np.ndarray) -> None:
        self.team.hear(now_s, beacons)
        for vehicle, reasons in beacons[beacons[:, Beacon.REASONS] > 0][
            :, [Beacon.VEHICLE, Beacon.REASONS]
        ].tolist():
            for bit, reason in enumerate(REASONS):
                if int(reasons) >> bit & 1:
                    self.log.recorder.intervention(self.log.time_s, int(vehicle), reason)

    def hear(self, message: Decision | Fault) -> None:
        if isinstance(message, Decision):
            self.episodes.hear(message)
        elif not message.outcome:
            self.log.note(message.kind, message.text, message.vehicle)
        else:
            self.fault(message.kind, message.text, message.outcome, message.vehicle)

    def fault(self, kind: str, text: str, outcome: str, vehicle: int | None = None) -> None:
        self.log.note(kind, text, vehicle, outcome)
        self.failure = self.failure or (text if vehicle is None else f"vehicle {vehicle}: {text}")

    def tick(self, now_s: float, truth_enu_m: np.ndarray | None = None) -> None:
        """Every call is a row of the tracks. The mission itself moves on ten times a second."""
        team = self.team
        if math.isnan(self._epoch_s):
            self._epoch_s = now_s
        self._now_s, self.log.time_s, team.truth_enu_m = now_s, now_s - self._epoch_s, truth_enu_m
        if self.log.origin:
            self.log.recorder.track(self.log.time_s, team.positions_enu_m(now_s))
        first = math.isinf(self._ticked_s)
        if self.ended or not (first or tick_number(now_s) > tick_number(self._ticked_s)):
            return
        self._clock_s += 0 if first or self.holding else now_s - self._ticked_s
        self._ticked_s = now_s
        for vehicle in team.review(now_s):
            outcome = "its autopilot lands it where it is, and the others fly round"
            self.fault("vehicle_lost", "its process has gone silent", outcome, vehicle)
        if self.command < Command.LAND and team.out.any():
            self._shortfall = f"vehicle {team.out.argmax()} dropped out"
            if team.in_phase(Phase.GROUNDED).any() or not self._took_off:
                self._call_off("a vehicle cannot take off, so the flight is called off")
            elif team.out.all():
                self._call_off("no vehicle is left flying")
        if not self.holding:
            next(self._script, None)
        self._order()

    def start(self) -> str | None:
        """This and the next three return why they did nothing, or None."""
        if self.started or self.command >= Command.LAND:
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
        if self.command >= Command.LAND:
            return "the swarm is landing already"
        self.fault("stopped", f"the flight was stopped: {why}", "everyone lands where they are")
        self._call_off()
        return None

    def simulator_lost(self, why: str) -> None:
        self.abandon(f"the simulator stopped: {why}", "simulator_lost")

    def abandon(self, why: str, kind: str = "stopped") -> None:
        """End at once. Any vehicle that is still flying lands by itself."""
        if not self.ended:
            self.fault(kind, why, "the flight ends, and its recording is kept")
            self.command = Command.END
            self._order()

    def close(self) -> dict[str, Any]:
        """Write the summary and the report."""
        self._end_episode()
        team, figures = self.team, self.episodes.figures()
        landed = int(team.on_ground.sum())
        due_home = self._returning
        failure = self.failure or self._shortfall
        if not failure and (landed < self._plan.vehicles or not self.ended):
            failure = f"vehicle {np.argmin(team.on_ground)} was not seen to land"
        if self._took_off and (flown_s := self._now_s - self._took_off[0]) > 0:
            sent = team.bytes_sent + self.episodes.bytes_sent - self._took_off[2]
            figures["real_time_factor"] = flown_s / (time.perf_counter() - self._took_off[1])
            figures["bytes_per_vehicle_s"] = sent / self._plan.vehicles / flown_s
        on_ground = np.flatnonzero(team.on_ground).tolist()
        return self.log.recorder.close(failure=failure, on_ground=on_ground, due_home=due_home, **figures)

    def _call_off(self, why: str = "") -> None:
        if why:
            self.log.note("called_off", why)
        self._end_episode()
        self.holding, self.command, self._script = False, Command.LAND, self._land()

    def _order(self) -> None:
        command = Command.HOLD if self.holding else self.command
        if command is not self._ordered or self._now_s - self._ordered_s > ORDER_EVERY_S:
            self._ordered, self._ordered_s = command, self._now_s
            origin = self.log.origin
            place = (origin.lat_deg, origin.lon_deg) if origin else (math.nan, math.nan)
            given_up = self.team.given_up[: 0 if command >= Command.LAND else None]
            self._outgoing.insert(0, Order(self._now_s, command, place, self._goals_enu_m, given_up))

    def _fly(self) -> Generator:
        plan, episodes = self._plan, self.episodes
        if refusal := (yield from self._muster()):
            self.fault("not_cleared", refusal, "nobody takes off")
            yield from self._land()
            return
        pads_enu_m = self.team.beacons[:, Beacon.POSITION].copy()
        self._took_off = (self._now_s, time.perf_counter(), self.team.bytes_sent)
        self.log.note("takeoff", "the swarm takes off")
        for index in range(len(plan.episode_keys)):
            if index:
                episodes.next()
            self._outgoing.append(episodes.task.scene(0))
            starts_enu_m = episodes.starts_enu_m
            yield from self._transit(plan.spread(starts_enu_m), starts_enu_m[:, 2])
            yield from self._fly_episode()
        # A vehicle that came down adrift may lie under the place where the task has left the others.
        if plan.layout.pads or not plan.simulated or (self.team.out & ~self.team.located).any():
            self.log.note("return", "the swarm returns to its pads")
            self._returning = np.flatnonzero(~self.team.out).tolist()
            yield from self._transit(pads_enu_m[:, :2], self._goals_enu_m[:, 2])
        yield from self._land()

    def _muster(self) -> Generator[None, None, str | None]:
        plan, team = self._plan, self.team
        while not (team.in_phase(Phase.READY).all() and np.isfinite(team.lat_lon_deg).all()):
            if self._clock_s > 2 * plan.ready_timeout_s + 30:
                late = int(np.argmin(team.in_phase(Phase.READY)))
                return f"vehicle {late} " + (
                    "was never heard" if np.isnan(team.heard_s[late]) else "is not ready"
                )
            yield
        if not self.log.origin:
            self.log.open(origin_around(team.lat_lon_deg, self.episodes.starts_enu_m, plan))
        while np.isnan(team.beacons[:, Beacon.POSITION]).any():
            if self._clock_s > 2 * plan.ready_timeout_s + 60:
                return "the vehicles do not hear the mission node"
            yield
        self.log.note("ready", "every vehicle is ready" + ("" if self.started else ": call /swarm/start"))
        while not self.started:
            yield
        refusal = unsafe_pads(team.beacons[:, Beacon.POSITION], plan)
        return refusal or (None if plan.may_arm else "every check passed, but Covey arms only with --arm")

    def _transit(self, spots_enu_m: np.ndarray, heights_m: np.ndarray) -> Generator:
        team = self.team
        self.command, self._goals_enu_m = Command.GO, np.column_stack([spots_enu_m, heights_m])
        nearest_m, began_s, progress_s = math.inf, self._clock_s, self._clock_s
        self._ordered = None
        while True:
            yield
            beacons = team.beacons[~team.out]
            left_m = np.linalg.norm(beacons[:, Beacon.POSITION] - self._goals_enu_m[~team.out], axis=1)
            aloft = (team.in_phase(Phase.FLYING) | team.out).all()
            if aloft and left_m.max() < ARRIVED_M:
                return
            going_round = (beacons[:, Beacon.REASONS].astype(np.int64) & _DETOUR).any()
            if not aloft or going_round or left_m.sum() < nearest_m - 0.5:
                nearest_m, progress_s = left_m.sum(), self._clock_s
            if self._clock_s - progress_s > STALLED_S or self._clock_s - began_s > LONGEST_TRANSIT_S:
                self.log.note(
                    "transit", f"the transit ends with a vehicle {left_m.max():.1f} m from its place"
                )
                return

    def _fly_episode(self) -> Generator:
        plan, team, episodes, recorder = self._plan, self.team, self.episodes, self.log.recorder
        self.command, self._in_episode = Command.TASK, True
        self.log.note("episode", f"episode {episodes.index + 1} of {len(plan.episode_keys)} begins")
        episodes.begin(recorder, self.log.time_s, team.positions_enu_m(self._now_s), team.out)
        due_s = self._clock_s
        while not episodes.task.finished[0]:
            self._note_step()
            self._outgoing.append(episodes.observe(self._now_s, team.out))
            due_s = max(due_s, self._clock_s - 0.1) + plan.scale.step_s
            yield
            while self._clock_s < due_s - 0.05:
                yield
            episodes.score(recorder, self.log.time_s, team.positions_enu_m(self._now_s), team.out)
            self._outgoing.append(episodes.task.scene(0))
        self._end_episode()

    def _note_step(self) -> None:
        plan, task = self._plan, self.episodes.task
        step = int(task.steps[0])
        for cut in plan.radio.partitions:
            if cut.from_step == step:
                text = f"the radio is cut between vehicles {', '.join(map(str, cut.vehicles))} and the rest"
                self.log.note("radio_cut", text, outcome="each part flies on, and keeps to its own side")
        if plan.mode == "fly" and step and not step % 10:
            self.log.tell(
                f"step {step}: {task.headline} {task.scores(ONLY_ENV)[task.headline][0]:.4g} so far"
            )

    def _end_episode(self) -> None:
        if self._in_episode:
            self._in_episode, self.episodes.undecided = False, set()
            self.log.recorder.end_episode(self.log.time_s, self.episodes.task)

    def _land(self) -> Generator:
        team, self.command = self.team, Command.LAND
        if self._took_off:
            self.log.note("landing", "the swarm lands")
        highest_m = np.nanmax(team.beacons[:, Beacon.POSITION][:, 2], initial=0)
        deadline_s = self._clock_s + 40 + 2 * highest_m
        yield
        # A vehicle says LANDED or GROUNDED only when it has put the autopilot's parameters back.
        while self._clock_s < deadline_s:
            busy = (team.phases < Phase.FAILSAFE.value) & ~team.silent & np.isfinite(team.heard_s)
            if not (busy | ~(team.on_ground | team.in_phase(Phase.PILOTED))).any():
                break
            yield
        # A simulator shows a mute vehicle low, but not that it has settled and disarmed.
        deadline_s = self._clock_s + SETTLING_S * (team.on_ground & (team.phases < Phase.LANDED.value)).any()
        while self._took_off and self._clock_s < deadline_s:
            yield
        self.command = Command.END

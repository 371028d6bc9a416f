"""A mission's flight. The vehicles fly it by themselves: the ground starts, holds, recalls and records."""

import math
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from covey.policy.runner import Runner
from covey.sites.distances import HOME_WITHIN_M
from covey_flight.ground.mission.forecast import farthest_m
from covey_flight.ground.mission.mission import Mission
from covey_flight.ground.mission.sortie_score import SortieScore
from covey_flight.ground.mission.team import LOST_AFTER_S
from covey_flight.onboard.finds import REPEAT_EVERY_S, Find
from covey_flight.onboard.homing import cruise_m_s
from covey_flight.onboard.messages import Beacon, Command, Decision, Fault, Phase, Progress, Report
from covey_flight.plan import FlightPlan

LIFTING_M_S, LIFTED_M = 0.5, 2.0
IN_REACH_FOR_S = 1.0
TOLD_AFTER_S = 10.0  # a shorter silence is not worth a line
FLOWN_ON_M = 30.0  # a vehicle that dies comes down this near to where it was last heard
LAST_WORDS_S, MOST_LAST_WORDS_S = 5.0, 120.0


class SortieFlight(Mission):
    episodes: SortieScore

    def __init__(self, plan: FlightPlan, policy: Runner, folder: Path) -> None:
        super().__init__(plan, SortieScore(plan, policy), folder)
        self._start_s = math.nan
        self._second = 0  # of the sortie
        self._status_s = self._news_s = -math.inf  # the second is when a find or a trail last came
        self._finds_held = np.zeros(plan.vehicles)
        self._finds_seen: set[tuple[int, int]] = set()
        self._senders_enu_m = np.full((plan.vehicles, 3), np.nan)  # for the link's model alone
        self._away, self._flew_on = np.zeros((2, plan.vehicles), bool)
        self._cut = self._whole = False  # the second: the flight was watched to its end
        self._outgoing.append(self.episodes.task.scene(0))

    def hear_beacons(self, now_s: float, beacons: np.ndarray) -> None:
        placed = beacons[np.isfinite(beacons[:, Beacon.POSITION.start])]
        self._senders_enu_m[placed[:, Beacon.VEHICLE].astype(np.int64)] = placed[:, Beacon.POSITION]
        sent = self.team.bytes_sent + beacons.nbytes
        super().hear_beacons(now_s, beacons)
        self.team.bytes_sent = sent  # those out of reach send too

    def hear(self, message: Decision | Report | Find | Fault) -> None:
        if isinstance(message, Report):
            self.episodes.bytes_sent += message.numbers.nbytes
            if not self._plan.simulated and self._hears(message.sender):
                self._take_report(message)
        elif isinstance(message, Find):
            if message.vehicle < self._plan.vehicles and self._hears(message.vehicle):
                self._take_find(message)
        else:
            super().hear(message)

    def _hears(self, vehicle: int) -> bool:
        now_s, place = self._now_s, (self._senders_enu_m[vehicle].tolist(), self.team.pads.places_m)
        return math.isfinite(now_s) and self._ground.carries_one(now_s, vehicle, *place, upwards=False)

    def _take_report(self, report: Report) -> None:
        trails = self.episodes.trails
        lacking = trails.points[report.sender] < report.step
        trails.absorb(report)
        if lacking:
            self._news_s = self._now_s

    def _take_find(self, find: Find) -> None:
        self._news_s, vehicle = self._now_s, find.vehicle
        if (vehicle, find.number) in self._finds_seen:
            return
        self._finds_seen.add((vehicle, find.number))
        while (vehicle, int(self._finds_held[vehicle])) in self._finds_seen:
            self._finds_held[vehicle] += 1
        found_s = find.found_s - self._epoch_s
        self.log.recorder.find(self.log.time_s, found_s, vehicle, find.east_m, find.north_m, find.label)
        place = f"{find.east_m:.0f} m east, {find.north_m:.0f} m north"
        self.log.note("find", f"found {find.label or 'something'} at {place}", vehicle)

    @property
    def _progress(self) -> Progress:
        # With ground truth the base has no use for trails, and leaves the reports as they are in training.
        points = np.where(self._plan.simulated, np.nan, self.episodes.trails.points)
        return Progress(self._start_s, self._finds_held.copy(), points)

    def _fly_task(self) -> Generator:
        plan, team = self._plan, self.team
        pads_enu_m = np.array(plan.pads_enu_m or team.pads.places_m[:, :2].round(2))
        team.gives_up = False
        if not plan.simulated:
            self.episodes.lay_out(plan.rules_from(pads_enu_m))
            yield  # that took a while, and the order must bear the right time
        self._take_off()
        heights_m = np.full(plan.vehicles, plan.scale.base_height_m)
        self.command, self._goals_enu_m = Command.GO, np.column_stack([pads_enu_m, heights_m])
        while team.in_phase(Phase.READY).any():
            yield
        self.command = Command.TASK
        yield from self._await_landings()
        self.command = Command.END

    def _watch(self) -> None:
        team, now_s = self.team, self._now_s
        if self.took_off and math.isnan(self._start_s):
            self._watch_for_lift_off()
        if now_s - self._status_s > 1 - 1e-3:
            self._status_s = max(self._status_s + 1, now_s - 0.5)
            self.log.recorder.status(self.log.time_s, team.batteries, now_s - team.heard_s <= IN_REACH_FOR_S)
        if now_s - self._start_s > self._second + 1 - 0.05:
            self._score()
            self._note_silences()

    def _watch_for_lift_off(self) -> None:
        """It goes by the beacons, as it would have to in the field."""
        team = self.team
        beacons = team.beacons[team.phases >= Phase.CLIMBING.value]
        rising = beacons[:, Beacon.VELOCITY.stop - 1] > LIFTING_M_S
        lifted = rising | (beacons[:, Beacon.POSITION.stop - 1] > LIFTED_M)
        if lifted.any():
            self._start_s = self._ground.start_s = float(beacons[lifted, Beacon.TIME_S].min())
            self._in_episode, self._ordered = True, None
            self.log.note("episode", "the sortie begins")
            self.episodes.begin(self.log.recorder, self._start_s - self._epoch_s)
            self._note_partitions(0)

    def _score(self) -> None:
        team, episodes, step_s = self.team, self.episodes, round(self._plan.scale.step_s)
        while self._now_s - self._start_s > self._second + 1 - 0.05:
            self._second += 1
            if self._second > self._plan.spec.max_steps * step_s:
                continue
            missed = not self._plan.simulated and self._now_s - self._start_s > self._second + 0.5
            episodes.trails.see(self._second, team.scored_enu_m(self._now_s) + (np.nan if missed else 0))
            if not self._second % step_s:
                self._note_partitions(self._second // step_s)
        if episodes.catch_up(self.log.recorder, gone=team.lost):
            self._tell_score()
            self._outgoing.append(episodes.task.scene(0))

    def _note_silences(self) -> None:
        team, silent_s = self.team, self._now_s - self.team.heard_s
        if (cut := self._ground.is_cut(self._now_s)) != self._cut:
            self._cut = cut
            self.log.note("ground_cut", f"the ground's link is {'cut' if cut else 'whole again'}")
        if team.truth_enu_m is not None:
            self._find_the_dead(team.truth_enu_m, silent_s > LOST_AFTER_S)
        away = (silent_s > TOLD_AFTER_S) & (team.phases < Phase.LANDED.value)
        for vehicle in np.flatnonzero((away != self._away) & ~team.lost).tolist():
            self.log.note("reach", f"it is {'out of' if away[vehicle] else 'back in'} reach", vehicle)
        self._away = away

    def _find_the_dead(self, truth_enu_m: np.ndarray, silent: np.ndarray) -> None:
        """Only a simulator can tell a vehicle that has failed from one that is out of reach."""
        team = self.team
        moved_m = np.linalg.norm((truth_enu_m - team.beacons[:, Beacon.POSITION])[:, :2], axis=1)
        from_pad_m = np.linalg.norm((truth_enu_m - team.pads.places_m)[:, :2], axis=1)
        self._flew_on = silent & (self._flew_on | (moved_m > FLOWN_ON_M))
        unhearable = self._ground.is_cut(self._now_s)  # else one that had landed on its pad would say so
        came_home = (from_pad_m <= HOME_WITHIN_M) & (self._flew_on | team.out & unhearable)
        dead = silent & team.on_ground & ~came_home & ~team.lost & (team.phases < Phase.FAILSAFE.value)
        for vehicle in np.flatnonzero(dead & (team.phases > Phase.ARMING.value)).tolist():
            self._lose(vehicle, "it fell silent, and came down")

    def _lose(self, vehicle: int, text: str) -> None:
        self.team.lost[vehicle] = True
        self.fault("vehicle_lost", text, "the others fly on without it", vehicle)

    def _call_off(self, why: str = "", command: Command = Command.HOME) -> None:
        super()._call_off(why, command)
        team = self.team
        unheard = np.flatnonzero(team.silent & ~team.out & (team.phases > Phase.READY.value)).tolist()
        if unheard:
            who = f"vehicle {', '.join(map(str, unheard))}"
            self.log.note("notice", f"{who} cannot hear that, and will fly on until back in reach")

    def _await_landings(self) -> Generator:
        """A vehicle that is out of reach is awaited for as long as it could be flying."""
        plan, team = self._plan, self.team
        if self._took_off:
            way_home_s = farthest_m(plan, team.pads.places_m) / cruise_m_s(plan.limits, 0.0)
            due_s = self._took_off[0] + plan.endurance_s + way_home_s
            while (flying := (team.phases < Phase.FAILSAFE.value) & ~team.lost).any():
                if self._now_s > due_s + plan.endurance_s * (flying & ~team.silent).any():
                    break
                yield
        yield from super()._await_landings()
        yield from self._hear_last_words()

    def _hear_last_words(self) -> Generator:
        """Vehicles that have been out of reach may still hold finds and trails."""
        began_s = self._now_s
        self._news_s = max(self._news_s, began_s)
        quiet_s = LAST_WORDS_S * max(REPEAT_EVERY_S, self._plan.scale.step_s / 2) * self.took_off
        while self._now_s < min(self._news_s + quiet_s, began_s + MOST_LAST_WORDS_S):
            yield
        self._whole = True

    def _end_episode(self) -> None:
        if self._in_episode:
            self._in_episode = False
            self.episodes.finish(self.log.recorder, math.inf if self._whole else self.log.time_s)
            self.log.recorder.end_episode(self.log.time_s, self.episodes.task)

    def _figures(self) -> dict[str, Any]:
        landed = self.team.in_phase(Phase.LANDED)
        return super()._figures() | {"batteries": np.where(landed, self.team.batteries, np.nan).round(3)}

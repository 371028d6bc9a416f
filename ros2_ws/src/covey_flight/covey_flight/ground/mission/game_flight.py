"""A game's flight: each episode, with the transit before it. The ground plays the vehicles' sensors."""

from collections.abc import Generator
from pathlib import Path

from covey.policy.runner import Runner
from covey_flight.ground.mission.episodes import Episodes, Fix
from covey_flight.ground.mission.forecast import CUT_BEFORE_S
from covey_flight.ground.mission.mission import Mission
from covey_flight.ground.mission.transit import Transit
from covey_flight.onboard.messages import Command
from covey_flight.plan import FlightPlan


class GameFlight(Mission):
    episodes: Episodes

    def __init__(self, plan: FlightPlan, policy: Runner, folder: Path) -> None:
        super().__init__(plan, Episodes(plan, policy), folder)

    @property
    def deciding(self) -> bool:
        return any(not self.team.silent[vehicle] for vehicle in self.episodes.undecided)

    def _watch(self) -> None:
        out = self.team.out
        if not self._over and out.any():
            self._shortfall = f"vehicle {out.argmax()} dropped out"
            if out.all():
                self._call_off("no vehicle is left on task")

    def _call_off(self, why: str = "", command: Command = Command.HOME) -> None:
        super()._call_off(why, command)
        self._end_episode()

    def _fly_task(self) -> Generator:
        plan, episodes = self._plan, self.episodes
        self._take_off()
        self._ground.start_s = self._now_s
        for index in range(len(plan.episode_keys)):
            if index:
                episodes.next()
            self._outgoing.append(episodes.task.scene(0))
            transit = Transit(plan, self.team, episodes.starts_enu_m)
            self.command, self._goals_enu_m, self._ordered = Command.GO, transit.goals_enu_m, None
            if not (yield from transit.follow(lambda: self._clock_s, self.log)):
                self.fault(
                    "low_battery", "the battery did not last to the episode's start", "everyone flies home"
                )
                break
            if not (yield from self._fly_episode()) and not plan.simulated:
                break
        yield from self._come_down(Command.HOME)

    def _fly_episode(self) -> Generator[None, None, bool]:
        """False if the battery cuts it short."""
        plan, team, episodes, recorder = self._plan, self.team, self.episodes, self.log.recorder
        self.command, self._in_episode = Command.TASK, True
        self.log.note("episode", f"episode {episodes.index + 1} of {len(plan.episode_keys)} begins")
        episodes.begin(recorder, self.log.time_s, self._fix(), team.out)
        due_s = self._clock_s
        while not episodes.task.finished[0]:
            self._note_partitions(int(episodes.task.steps[0]))
            self._tell_score()
            self._outgoing.append(episodes.observe(self._now_s, team.out))
            due_s = max(due_s, self._clock_s - 0.1) + plan.scale.step_s
            yield
            while self._clock_s < due_s - 0.05:
                if team.spare_s < CUT_BEFORE_S:
                    self._cut_short()
                    return False
                yield
            episodes.score(recorder, self.log.time_s, self._fix(), team.out)
            self._outgoing.append(episodes.task.scene(0))
        self._end_episode()
        return True

    def _fix(self) -> Fix:
        return Fix(self.team.estimates_enu_m(self._now_s), self.team.scored_enu_m(self._now_s))

    def _cut_short(self) -> None:
        if steps := int(self.episodes.task.steps[0]):
            text = f"the battery ends the episode after {steps} of its {self._plan.spec.max_steps} steps"
            self.log.note("cut_short", text)
        else:
            self.fault("low_battery", "the battery did not last for one step", "the episode ends")
        self._end_episode(cut_short=bool(steps))

    def _end_episode(self, cut_short: bool = False) -> None:
        if self._in_episode:
            self._in_episode = False
            self.episodes.end(self.log.recorder, self.log.time_s, cut_short)

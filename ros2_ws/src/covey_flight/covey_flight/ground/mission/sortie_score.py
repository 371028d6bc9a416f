"""A mission's score: the same `sweep` and `score` as in training, given measured positions each second."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from covey.policy.runner import Runner
from covey.tasks.mission.onboard import KEEP_COURSE
from covey.tasks.mission.reports import share_radio
from covey.tasks.registry import make_task
from covey_flight.ground.mission.episodes import starts_enu_m
from covey_flight.ground.mission.scoring import Scoring
from covey_flight.ground.mission.trails import Trails
from covey_flight.ground.recording import Recorder
from covey_flight.ground.recording.reference import play_baselines, play_reference
from covey_flight.onboard.messages import Decision
from covey_flight.plan import FlightPlan


class SortieScore(Scoring):
    """Without ground truth it trails the flight, until the vehicles that were out of reach have reported."""

    task: Any
    index = 0

    def __init__(self, plan: FlightPlan, policy: Runner) -> None:
        super().__init__(plan, policy)
        self.trails = Trails(plan)
        self._radio = share_radio(plan.radio, plan.vehicles, plan.scale.step_s)[1]
        self._decisions: dict[int, dict[int, Decision]] = defaultdict(dict)  # by step, then vehicle
        self._start_s = math.nan  # in the recording's time
        self.lay_out(plan.rules)

    def lay_out(self, rules: dict[str, Any]) -> None:
        """Play the episode in training. That also loads the task's kernels."""
        plan, task = self._plan, make_task(self._plan.task, rules)
        self._reference = play_reference(task, plan.baseline or self._policy, plan.radio, plan.seed, 0)
        self._baselines = play_baselines(task, plan.radio, plan.seed)
        self.task, self.starts_enu_m = task, starts_enu_m(task, plan.episode_keys[0], plan)

    @property
    def seconds(self) -> int:
        """That have been scored."""
        return int(self.task.seconds[0])

    def begin(self, recorder: Recorder, time_s: float) -> None:
        self._start_s = time_s
        recorder.begin_episode(time_s, self.task, self._reference)
        recorder.baselines(time_s, self._baselines)
        recorder.view(time_s, self.task.view(0).model_dump())

    def hear(self, decision: Decision) -> None:
        spec = self._plan.spec
        if self.task.steps[0] <= decision.step < spec.max_steps and 0 <= decision.vehicle < spec.vehicles:
            self._decisions[decision.step][decision.vehicle] = decision

    def catch_up(self, recorder: Recorder, gone: np.ndarray) -> bool:
        """Score the seconds that are settled. True if that ended a step."""
        steps = int(self.task.steps[0])
        while not self.task.finished[0] and self.trails.settled(self.seconds + 1, gone):
            self._pass_a_second(recorder)
        return bool(self.task.steps[0] > steps)

    def finish(self, recorder: Recorder, until_s: float = math.inf) -> None:
        """Score the rest with what is known. Training too goes on to the sortie's end, with all landed."""
        while not self.task.finished[0] and self._start_s + self.seconds + 1 <= until_s:
            self._pass_a_second(recorder)

    def _pass_a_second(self, recorder: Recorder) -> None:
        task = self.task
        positions_enu_m = self.trails.take(self.seconds + 1)
        known = np.isfinite(positions_enu_m).all(axis=1)
        spots = np.where(known, positions_enu_m[:, :2] @ (1, 1j), task.spots[0])
        task.pass_a_second(spots[None], np.where(known, positions_enu_m[:, 2], 0)[None], known[None])
        if not self.seconds % round(self._plan.scale.step_s):
            self._end_step(recorder, positions_enu_m)

    def _end_step(self, recorder: Recorder, positions_enu_m: np.ndarray) -> None:
        task, spec = self.task, self._plan.spec
        heard = np.zeros((spec.vehicles, spec.vehicles), bool)
        actions = (
            np.full(spec.vehicles, KEEP_COURSE) if spec.discrete else np.zeros((spec.vehicles, spec.actions))
        )
        decisions = self._decisions.pop(int(task.steps[0]), {}).values()
        acted = [decision for decision in decisions if np.isfinite(decision.action).all()]
        task.active[0] = False
        for decision in acted:
            actions[decision.vehicle] = decision.action[0] if spec.discrete else decision.action
            task.active[0, decision.vehicle] = heard[decision.vehicle, list(decision.heard)] = True
            self._count_messages(decision, max(len(acted) - 1, len(decision.heard)), self._radio)
        reward = task.step(actions[None], task.positions)
        recorder.step(
            self._start_s + self.seconds,
            task,
            None,
            actions,
            reward[0],
            heard=heard if self._policy.layers else None,
            measured_enu_m=positions_enu_m,
        )

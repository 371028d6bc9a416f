"""A mission's own `Onboard` as one vehicle runs it. Its imports wait, since a game needs no numba."""

from typing import TYPE_CHECKING, Any

import numpy as np

from covey_flight.onboard.messages import Report
from covey_flight.plan import FlightPlan

if TYPE_CHECKING:
    from covey.tasks.mission.onboard import Onboard

ONLY_ENV = np.zeros(1, np.int64)
_HEARD = np.ones((1, 1, 1), bool)


class Planner:
    """Places are complex numbers. Making one loads every kernel, which must not happen in the air."""

    def __init__(self, me: int, plan: FlightPlan) -> None:
        from covey.tasks.mission import reports, sortie
        from covey.tasks.registry import find_task

        self._me, self._plan = me, plan
        task: Any = find_task(plan.task)
        self._task, self._script = task, task.Onboard.scripts.get(plan.baseline)
        self._planned = False  # the script's next decision has been made already
        self._random = np.random.default_rng(plan.seed)
        self._report_size, self.radio = reports.share_radio(plan.radio, plan.vehicles, plan.scale.step_s)
        self.channel = reports.CHANNEL
        self.sees_from_m = plan.scale.base_height_m - sortie.SEES_FROM_BELOW_M
        self.onboard = self._alone(plan.rules)
        self._warm_up()
        self._prepare()

    @property
    def pads(self) -> np.ndarray:
        return self.onboard.briefing.pads[0]

    @property
    def done(self) -> bool:
        return bool(self.onboard.goals["done"].item())

    def move_pads(self, pads_enu_m: np.ndarray) -> None:
        if not np.array_equal(pads_enu_m[:, :2] @ (1, 1j), self.pads):
            self.onboard = self._alone(self._plan.rules_from(pads_enu_m))
            self._prepare()

    def sense(
        self, step: int, position: complex, velocity: complex, spare_s: float, at_height: bool, on_task: bool
    ) -> None:
        from covey.tasks.mission.onboard import Readings

        values = complex(position), complex(velocity), float(spare_s), bool(at_height), bool(on_task)
        self.onboard.sense(ONLY_ENV, np.array([step]), Readings(*(np.array([[each]]) for each in values)))

    def observe(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The features, and any mask."""
        features, mask = self.onboard.observe(ONLY_ENV), self.onboard.mask(ONLY_ENV)
        return features[0, 0], None if mask is None else mask[0, 0]

    def scripted(self) -> np.ndarray:
        """A script sets the course itself, so its action keeps it."""
        from covey.tasks.mission.onboard import KEEP_COURSE

        if self._script is None:
            return self._random_action(self._random)
        if not self._planned:
            self._script(self.onboard)
        self._planned = False
        return np.array(KEEP_COURSE)

    def choose(self, action: np.ndarray) -> None:
        self.onboard.choose(np.asarray(action)[None, None])

    def head_home(self) -> None:
        self.onboard.head_for((0, 0), self.pads[self._me])

    def compose(self) -> Report:
        composed, lengths = self.onboard.compose(self._report_size)
        return Report(composed[0, 0, : lengths.item()])

    def absorb(self, report: Report) -> None:
        self.onboard.absorb(report.numbers[None, None], np.array([[len(report.numbers)]]), _HEARD)

    def offer_trails(self, points: np.ndarray) -> None:
        """The base holds this much of each trail, so the next report goes on from there."""
        lacked = self.onboard.team["lacked"][0, 0]
        lacked[:] = np.fmin(lacked, points.clip(0))

    def _alone(self, rules: dict[str, Any]) -> "Onboard":
        return self._task.alone(self._task.Rules.parse(rules, "rules."), self._me)

    def _random_action(self, rng: np.random.Generator) -> np.ndarray:
        """It draws for the whole team, as training does, and takes its own."""
        from covey.tasks.batch import random_actions

        spec, mask = self._plan.spec, self.onboard.mask(ONLY_ENV)
        masks = None if mask is None else np.repeat(mask, spec.vehicles, axis=1)
        return random_actions(spec, 1, masks, rng)[0, self._me]

    def _warm_up(self) -> None:
        pad, rng = self.pads[self._me], np.random.default_rng(0)
        for step in range(3):
            self.sense(step, pad + step, 1, self._plan.endurance_s, at_height=True, on_task=True)
            self.observe()
            if self._script:
                self._script(self.onboard)
            self.choose(self._random_action(rng))
            self.absorb(self.compose())
            self.onboard.wanted_velocity(complex(pad), 0j)
        self.onboard.reset(ONLY_ENV)

    def _prepare(self) -> None:
        """Planning a whole sortie may take seconds, so the first step is worked out on the pad."""
        self.sense(0, self.pads[self._me], 0, self.onboard.rules.sortie_s, at_height=False, on_task=True)
        self._planned = self._script is not None
        if self._script:
            self._script(self.onboard)
        else:
            self.observe()

"""A mission: a job in metres and seconds on a real site, which each vehicle flies from what it knows."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from covey.policy.hashing import derive, unit_interval
from covey.policy.messages import Messages
from covey.policy.radio import Radio
from covey.policy.spec import FlightScale, Motion, Spec
from covey.sites.mission_site import MissionSite
from covey.tasks.base import Envs, Scene, Task
from covey.tasks.draws import Draws
from covey.tasks.mission import reports, sortie
from covey.tasks.mission.briefing import Briefing
from covey.tasks.mission.conditions import Conditions, conditions_of
from covey.tasks.mission.onboard import KEEP_COURSE, Onboard, Readings, Script
from covey.tasks.mission.rules import MissionRules
from covey.tasks.mission.view import View
from covey.world.random_sites import draw_fence, pads_near

_CONDITIONS, _SITE, _BODIES, _WORLD, _NOISE, _LINKS = range(3_000_001, 3_000_007)
_BATCH_BYTES = 300e6


def _as_baseline(script: Script) -> Any:
    def baseline(task: "Mission") -> np.ndarray:
        script(task.onboard)
        return np.full(task.active.shape, KEEP_COURSE)

    return baseline


class Mission(Task):
    """The ground truth and the score. All that a vehicle may know is in its `Briefing` and its `Onboard`.

    A subclass names those two, and writes `sweep`, `score` and `metrics`.
    """

    Rules: ClassVar[type[MissionRules]] = MissionRules
    Briefing: ClassVar[type[Briefing]] = Briefing
    Onboard: ClassVar[type[Onboard]]
    trace_tracks = ("heights_m",)

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "Onboard"):
            cls.baselines = {name: _as_baseline(script) for name, script in cls.Onboard.scripts.items()}

    def __init__(self, rules: MissionRules, num_envs: int, **shape: Any) -> None:
        """`shape` is the `Spec`'s observation and actions. The first action keeps the course."""
        reach_m = 200 * rules.area_ha**0.5
        bounds = (
            rules.site.fence.keep_in.polygon.bounds if rules.site else (-reach_m, -reach_m, reach_m, reach_m)
        )
        spec = Spec(
            vehicles=rules.vehicles,
            max_steps=rules.max_steps,
            motion=Motion(low=bounds[:2], high=bounds[2:]),
            flight=FlightScale(metres_per_unit=1, base_height_m=rules.height_m, step_s=rules.step_s),
            mission=True,
            **shape,
        )
        super().__init__(rules, num_envs, spec)
        self.briefing: Any = self.Briefing(rules, num_envs)
        self.onboard: Any = self.Onboard(self.briefing, range(rules.vehicles))
        self.bodies = np.zeros((num_envs, rules.vehicles), sortie.BODY)
        self.weather = np.zeros(num_envs, sortie.WEATHER)
        self.heights_m = np.zeros(self.active.shape)
        self.seconds = np.zeros(num_envs, np.int64)
        self._all = np.arange(num_envs)
        # Maps and trails take most of an episode's memory.
        area_m2 = rules.site.fence.keep_in.polygon.envelope.area if rules.site else 2e4 * rules.area_ha
        maps = 16 * area_m2 / rules.footprint_radius_m**2 * (2 * rules.vehicles + 6)
        self.max_envs = int(np.clip(_BATCH_BYTES / (maps + 8 * rules.vehicles**2 * rules.max_steps), 1, 25))

    @classmethod
    def draw_site(
        cls, rules: Any, site: MissionSite, given: Conditions, rng: np.random.Generator
    ) -> MissionSite:
        """Add what a user's files would to a random field."""
        return site

    def reset_world(self, env: int, site: MissionSite, rng: np.random.Generator) -> None:
        """Begin an episode's ground truth. Its briefing is loaded already."""

    @abstractmethod
    def sweep(self, starts: np.ndarray, ends: np.ndarray, seeing: NDArray[np.bool_]) -> None:
        """Score a second in which each vehicle [envs, vehicles] flew straight. `seconds` includes it."""

    @classmethod
    def site_of(cls, rules: Any, key: int, given: Conditions | None = None) -> MissionSite:
        """An episode's site, with a pad for each vehicle."""
        given = given or conditions_of(rules, _generator(key, _CONDITIONS), training=False)
        rng, site = _generator(key, _SITE), rules.site
        if site is None:
            field = MissionSite(fence=draw_fence(rng, given.area_m2, rules.keep_outs))
            site = cls.draw_site(rules, field, given, rng)
        pads = site.pads or pads_near(site.base or site.fence.keep_in.vertices[0], site.fence, given.vehicles)
        return site.with_pads(pads, given.vehicles)

    @classmethod
    def alone(cls, rules: Any, vehicle: int) -> Any:
        """The `Onboard` that one real vehicle runs. The rules hold its site."""
        briefing = cls.Briefing(rules, 1)
        briefing.load(0, cls.site_of(rules, 0), rules.footprint_radius_m, rules.speed_m_s)
        onboard = cls.Onboard(briefing, [vehicle])
        onboard.reset(np.zeros(1, np.int64))
        return onboard

    def reset(self, envs: Envs, draws: Draws) -> None:
        rules = self.rules
        for env, key in zip(envs.tolist(), draws.keys.tolist(), strict=True):
            given = conditions_of(rules, _generator(key, _CONDITIONS), self.training)
            site = self.site_of(rules, key, given)
            self.briefing.load(env, site, given.footprint_radius_m, given.speed_m_s)
            self.bodies[env] = sortie.on_pads(rules, site, given, _generator(key, _BODIES))
            self.weather[env] = sortie.weather_of(rules, given)
            self.reset_world(env, site, _generator(key, _WORLD))
        self.seconds[envs] = self.heights_m[envs] = 0
        self.spots[envs] = self.briefing.pads[envs]
        self.onboard.training = self.training
        self.onboard.reset(envs)
        self._sense(envs)

    @property
    def spots(self) -> np.ndarray:
        """`positions` as complex numbers, in the same memory."""
        return self.positions.view(complex)[..., 0]

    def move(self, actions: np.ndarray) -> None:
        onboard, bodies, briefing = self.onboard, self.bodies, self.briefing
        onboard.choose(actions)
        bodies["homing"] |= onboard.goals["done"]
        onboard.head_for(bodies["homing"], briefing.pads[bodies["homing"]])
        composed = onboard.compose(reports.share_radio(self.radio, self.spec.vehicles, self.spec.step_s)[0])
        heard, charts, keys = self._reports_heard(), briefing.charts, derive(self.keys, _NOISE)
        for _ in range(round(self.spec.step_s)):
            sortie.fly_a_second(
                charts, briefing.pads, bodies, self.weather, onboard.courses, keys, self.seconds
            )
            self.pass_a_second(bodies["state"][..., 0], bodies["up_m"], self._alive(self._all))
        onboard.absorb(*composed, heard)
        self._sense(self._all)

    def pass_a_second(self, spots: np.ndarray, heights_m: np.ndarray, alive: NDArray[np.bool_]) -> None:
        """The vehicles [envs, vehicles] have got here. In flight, this stands in for `move`."""
        lowest_m = self.rules.height_m - sortie.SEES_FROM_BELOW_M
        seeing = alive & (np.minimum(heights_m, self.heights_m) >= lowest_m)
        self.seconds += 1
        self.sweep(self.spots.copy(), np.ascontiguousarray(spots), seeing)
        self.spots[...], self.heights_m[...] = spots, heights_m

    def place(self, measured: np.ndarray) -> None:
        """`pass_a_second` has placed them."""

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        return self.onboard.observe(envs)

    def mask(self, envs: Envs) -> NDArray[np.bool_] | None:
        return self.onboard.mask(envs)

    def message_weights(
        self, envs: Envs, active: NDArray[np.bool_], radio: Radio, messages: Messages
    ) -> NDArray[np.float32]:
        _, radio = reports.share_radio(radio, self.spec.vehicles, self.spec.step_s)
        weights = super().message_weights(envs, active, radio, messages)
        if not self.training:
            return weights
        heard = (weights > 0) & self._drawn_links(envs)[:, None]
        return heard / np.maximum(heard.sum(-1, np.float32, keepdims=True), 1)

    def scene(self, env: int) -> Scene:
        return Scene(vehicle_radius=float(self.briefing.footprint_radius_m[env]))

    def view(self, env: int) -> View:
        """What a flight's report should draw, and which way each metric is better."""
        return View()

    @property
    def saved(self) -> tuple[str, ...]:
        return (*super().saved, "briefing", "onboard")

    def _alive(self, envs: Envs) -> NDArray[np.bool_]:
        return self.bodies["lost_s"][envs] > self.seconds[envs, None]

    def _sense(self, envs: Envs) -> None:
        briefing, rules = self.briefing, self.rules
        sortie.review_batteries(envs, briefing.charts, briefing.pads, self.bodies, self.weather, self.seconds)
        bodies, alive = self.bodies[envs], self._alive(envs)
        self.active[envs] = on_task = alive & ~bodies["homing"]
        readings = Readings(
            position=bodies["state"][..., 0] + bodies["error"],
            velocity=bodies["state"][..., 1].copy(),
            spare_s=bodies["spare_s"],
            at_height=alive & (bodies["up_m"] >= rules.height_m - sortie.SEES_FROM_BELOW_M),
            on_task=on_task,
        )
        self.onboard.sense(envs, self.seconds[envs] // round(rules.step_s), readings)

    def _distances_m(self, envs: Envs) -> np.ndarray:
        return np.abs(self.spots[envs, :, None] - self.spots[envs, None])

    def _drawn_links(self, envs: Envs) -> NDArray[np.bool_]:
        """[envs, receiver, sender]: what gets through the radio that a training episode has drawn."""
        weather, vehicles = self.weather[envs, None, None], self.spec.vehicles
        pairs = np.arange(vehicles**2).reshape(vehicles, vehicles)
        fates = unit_interval(derive(derive(self.keys[envs], _LINKS, self.steps[envs])[:, None, None], pairs))
        return (fates >= weather["loss"]) & (self._distances_m(envs) <= weather["range_m"])

    def _reports_heard(self) -> NDArray[np.bool_]:
        alive, radio, numbers = self._alive(self._all), self.radio, np.arange(self.spec.vehicles)
        heard = alive[:, :, None] & alive[:, None]
        if not radio.instant:
            key, step = self.keys[:, None, None], self.steps[:, None, None]
            distances_m = self._distances_m(self._all)
            delay_s = radio.delay_s(key, numbers, numbers[:, None], step, reports.CHANNEL, distances_m)
            heard &= delay_s < self.spec.step_s
        return heard & self._drawn_links(self._all) if self.training else heard


def _generator(key: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng([purpose, key])

"""Patrol: keep every place recently seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from covey.compiled import kernel
from covey.sites.mission_site import MissionSite, Target
from covey.sites.survey import MAX_POINTS
from covey.tasks.base import Envs, Marker, Scene
from covey.tasks.mission.briefing import widened
from covey.tasks.mission.conditions import Conditions
from covey.tasks.mission.rules import MOST_VEHICLES, MissionRules
from covey.tasks.mission.task import Mission
from covey.tasks.patrol.onboard import PatrolOnboard
from covey.tasks.patrol.places import PatrolBriefing, see, targets_of
from covey.world.random_sites import draw_spots

AREA_SAMPLES = 2000  # a whole area is scored at random spots, which no vehicle knows
WHOLE_AREA_IN_TRAINING, WEIGHTED_IN_TRAINING = 0.15, 0.5  # of the varied episodes
TEAM_CREDIT = 0.5  # a visit takes idleness that a peer would have ended, so credit is partly shared
RECENT_S = 60.0  # a map shows a target as served for this long


class PatrolRules(MissionRules):
    vehicles: int = Field(4, ge=1, le=MOST_VEHICLES)
    targets: int = Field(40, ge=0, le=MAX_POINTS, description="in a random site; with 0, its whole area")


class Patrol(Mission):
    Rules = PatrolRules
    Briefing = PatrolBriefing
    Onboard = PatrolOnboard
    headline = "idleness_s"

    def __init__(self, rules: PatrolRules, num_envs: int) -> None:
        super().__init__(rules, num_envs, **PatrolOnboard.shape())
        self.places = np.zeros((num_envs, 0), complex)  # those that are scored
        self.weights, self.seen_s = np.zeros((2, num_envs, 0))
        self.counts = np.zeros(num_envs, np.int64)
        self.idleness_s, self.idle_seconds, self.scored = np.zeros((3, num_envs))
        self.gains, self.credits = np.zeros((2, num_envs, rules.vehicles))

    @classmethod
    def draw_site(
        cls, rules: Any, site: MissionSite, given: Conditions, rng: np.random.Generator
    ) -> MissionSite:
        count, spread = rules.targets, 0.0
        if given.varied:
            count = round(count * 2 ** rng.uniform(-1.5, 1.5)) * (rng.random() > WHOLE_AREA_IN_TRAINING)
            spread = rng.random() * (rng.random() < WEIGHTED_IN_TRAINING)
        drawn = zip(draw_spots(rng, site.fence.free, count), rng.lognormal(0, spread, count), strict=True)
        targets = tuple(Target(spot=(spot.real, spot.imag), weight=weight) for spot, weight in drawn)
        return site.model_copy(update={"targets": targets})

    def reset_world(self, env: int, site: MissionSite, rng: np.random.Generator) -> None:
        if site.targets:
            spots, weights = targets_of(site)
        else:
            spots, weights = np.sort(draw_spots(rng, site.fence.free, AREA_SAMPLES)), np.ones(AREA_SAMPLES)
        self.counts[env] = count = len(spots)
        self.places, self.weights = widened(self.places, count), widened(self.weights, count)
        self.seen_s = widened(self.seen_s, count)
        self.places[env, :count], self.weights[env, :count] = spots, weights / weights.sum()
        self.seen_s[env] = self.idleness_s[env] = self.idle_seconds[env] = self.scored[env] = self.gains[
            env
        ] = 0

    def sweep(self, starts: np.ndarray, ends: np.ndarray, seeing: NDArray[np.bool_]) -> None:
        ground = self.places, self.weights, self.seen_s, self.counts, self.briefing.footprint_radius_m
        gains = _sweep(*ground, starts, ends, seeing, self.seconds)
        self.gains += gains
        self.idleness_s += 1 - gains.sum(axis=1)
        self.idle_seconds += self.idleness_s

    def score(self, actions: np.ndarray) -> np.ndarray:
        """The team's rewards add up to minus `idleness_s`."""
        team = self.briefing.team[:, None]
        shared = (1 - TEAM_CREDIT) * self.gains + TEAM_CREDIT * self.gains.sum(axis=1, keepdims=True) / team
        self.credits, self.gains = shared * team / self.spec.step_s, np.zeros_like(self.gains)
        unscored, self.scored = self.idle_seconds - self.scored, self.idle_seconds.copy()
        return -unscored / (self.spec.step_s * self.spec.max_steps)

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        """The idleness that each has ended. With a discount, to end more of it is to keep it lower."""
        return self.credits

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        unseen = (self.seen_s[envs] == 0) & (np.arange(self.seen_s.shape[1]) < self.counts[envs, None])
        return {
            "idleness_s": self.idle_seconds[envs] / np.maximum(self.seconds[envs], 1),
            "never_seen": (self.weights[envs] * unseen).sum(axis=1),
        }

    def scene(self, env: int) -> Scene:
        targets = sorted(self.briefing.sites[env].targets, key=lambda target: target.spot)
        recent = self.seen_s[env] > max(self.seconds[env] - RECENT_S, 0)
        markers = [
            Marker(
                "target", target.name or f"target {index}", target.spot, "served" if recent[index] else "idle"
            )
            for index, target in enumerate(targets)
        ]
        return Scene(markers, vehicle_radius=super().scene(env).vehicle_radius)


@kernel
def _sweep(
    places: np.ndarray,
    weights: np.ndarray,
    seen_s: np.ndarray,
    counts: np.ndarray,
    radii_m: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    seeing: np.ndarray,
    seconds: np.ndarray,
) -> np.ndarray:
    gains = np.zeros(seeing.shape)
    for env, count in enumerate(counts):
        for vehicle in np.flatnonzero(seeing[env]):
            swath = starts[env, vehicle], ends[env, vehicle], radii_m[env], float(seconds[env])
            gains[env, vehicle] = see(places[env, :count], weights[env], seen_s[env], *swath)
    return gains

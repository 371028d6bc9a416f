"""A mission of your own: look at the fence's first nine corners, as early as can be.

covey train examples.corner_check:CornerCheck --steps 50000 --out out/corners
covey rehearse out/corners --task examples.corner_check:CornerCheck --out out/flight
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from covey.sites.mission_site import MissionSite
from covey.tasks.mission.briefing import Briefing
from covey.tasks.mission.onboard import Onboard
from covey.tasks.mission.rules import MissionRules
from covey.tasks.mission.task import Mission

CORNERS, CHOICES = 9, 3


class CornersBriefing(Briefing):
    def __init__(self, rules: MissionRules, num_envs: int) -> None:
        super().__init__(rules, num_envs)
        self.places = np.zeros((num_envs, CORNERS), complex)

    def load(self, env: int, site: MissionSite, footprint_radius_m: float, speed_m_s: float) -> None:
        super().load(env, site, footprint_radius_m, speed_m_s)
        self.places[env] = np.resize(np.array(site.fence.keep_in.vertices) @ (1, 1j), CORNERS)


def nearest(onboard: Onboard) -> None:
    onboard.choose(np.ones(onboard.goals.shape, int))


class CornersOnboard(Onboard):
    scripts: ClassVar = {"nearest": nearest}

    def __init__(self, briefing: CornersBriefing, numbers: Sequence[int]) -> None:
        super().__init__(briefing, numbers)
        self.seen = np.zeros((*self.goals.shape, CORNERS), bool)

    def reset(self, envs: np.ndarray) -> None:
        super().reset(envs)
        self.seen[envs] = False

    def update_map(self, envs: np.ndarray) -> None:
        """The trails hold where every vehicle has been, as far as this one has heard."""
        for env in envs:
            for held, team in enumerate(self.team[env]):
                for trail, known in zip(self.trails[env, held], team, strict=True):
                    apart_m = np.abs(
                        trail[known["mapped"] : known["points"], None] - self.briefing.places[env]
                    )
                    self.seen[env, held] |= (apart_m < self.briefing.footprint_radius_m[env]).any(axis=0)
        self.finish(self.seen.all(axis=-1))

    def choices(self) -> np.ndarray:
        """The nearest corners that are left."""
        places = self.briefing.places[:, None]
        order = (np.abs(places - self.own["position"][..., None]) + 1e6 * self.seen).argsort()
        return np.take_along_axis(places, order[..., :CHOICES], axis=-1)

    def observe(self, envs: np.ndarray) -> np.ndarray:
        spots = self.choices()
        distances_km = np.abs(spots - self.own["position"][..., None]) / 1000
        going_there = (np.abs(spots[..., None] - self.team["goal"][:, :, None]) < 20).sum(axis=-1)
        return np.concatenate([distances_km, going_there], axis=-1, dtype=np.float32)[envs]

    def choose(self, actions: np.ndarray) -> None:
        spots = np.take_along_axis(self.choices(), actions[..., None] - 1, axis=-1)[..., 0]
        self.head_for(actions > 0, spots[actions > 0])


class CornerCheck(Mission):
    Briefing, Onboard, headline = CornersBriefing, CornersOnboard, "checked"

    def __init__(self, rules: MissionRules, num_envs: int) -> None:
        features = tuple(f"{name}_{n}" for name in ("distance", "going_there") for n in range(CHOICES))
        actions = ("keep_course", *(f"corner_{n}" for n in range(CHOICES)))
        super().__init__(rules, num_envs, observation_names=features, action_names=actions)
        self.checked = np.zeros((num_envs, CORNERS), bool)

    def reset_world(self, env: int, site: MissionSite, rng: np.random.Generator) -> None:
        self.checked[env] = False

    def sweep(self, starts: np.ndarray, ends: np.ndarray, seeing: np.ndarray) -> None:
        near = (
            np.abs(ends[..., None] - self.briefing.places[:, None])
            < self.briefing.footprint_radius_m[:, None, None]
        )
        self.checked |= (near & seeing[..., None]).any(axis=1)

    def score(self, actions: np.ndarray) -> np.ndarray:
        return self.checked.mean(axis=1) / self.spec.max_steps

    def metrics(self, envs: np.ndarray) -> dict[str, np.ndarray]:
        return {"checked": self.checked[envs].mean(axis=1)}

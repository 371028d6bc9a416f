"""Search: sweep a site, likeliest places first."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.compiled import kernel
from covey.sites.mission_site import Cluster, MissionSite
from covey.tasks.base import Envs, Marker, Scene
from covey.tasks.mission.briefing import widened
from covey.tasks.mission.conditions import Conditions
from covey.tasks.mission.rules import MissionRules, Span
from covey.tasks.mission.task import Mission
from covey.tasks.mission.view import Backdrop, View
from covey.tasks.search.maps import search_swath
from covey.tasks.search.onboard import SearchOnboard
from covey.tasks.search.prior import RADIUS, SearchBriefing
from covey.world.plane import length, nearest_on
from covey.world.random_sites import draw_spots

MOSTLY = 0.95
UNIFORM_IN_TRAINING = 0.3  # of the varied episodes
LATE_CREDIT = 0.5  # what is found at the last second adds nothing to `mean_found`, but does to `found`


class SearchRules(MissionRules):
    clusters: tuple[int, int] = Field((3, 6), description="in a random site's prior; [0, 0] is uniform")
    sigma_m: Span = Field((70.0, 240.0), description="of those clusters")
    lanes_first: bool = Field(
        True, description="on a uniform prior, the policy begins with lawnmower's lanes"
    )
    hidden: int = Field(5, ge=0, le=1000, description="things to find in simulation, drawn from the prior")

    @model_validator(mode="after")
    def _spans(self) -> Self:
        if not 0 <= self.clusters[0] <= self.clusters[1] <= 1000:
            raise ValueError("clusters must be [least, most], from 0 to 1,000")
        if not 0 < self.sigma_m[0] <= self.sigma_m[1] <= 1e6:
            raise ValueError("sigma_m must be [least, most], above 0")
        return self


class Search(Mission):
    Rules = SearchRules
    Briefing = SearchBriefing
    Onboard = SearchOnboard
    headline = "mean_found"

    def __init__(self, rules: SearchRules, num_envs: int) -> None:
        super().__init__(rules, num_envs, **SearchOnboard.shape())
        self.searched_s = np.zeros((num_envs, 0), np.uint16)  # when each cell of the prior was; 0 if not yet
        self.found, self.found_seconds, self.mostly_s = np.zeros((3, num_envs))
        self.gains, self.credits = np.zeros((2, num_envs, rules.vehicles))
        self.hidden = np.zeros((num_envs, rules.hidden), complex)
        self.finders = np.zeros((num_envs, rules.hidden), np.int64)  # -1 until it is found

    @classmethod
    def draw_site(
        cls, rules: Any, site: MissionSite, given: Conditions, rng: np.random.Generator
    ) -> MissionSite:
        count = int(rng.integers(rules.clusters[0], rules.clusters[1] + 1))
        count *= not (given.varied and rng.random() < UNIFORM_IN_TRAINING)
        sigmas_m = (
            rng.uniform(rules.sigma_m[0], rules.sigma_m[1], count)
            * (given.area_m2 / (1e4 * rules.area_ha)) ** 0.5
        )
        drawn = zip(
            draw_spots(rng, site.fence.free, count), sigmas_m, rng.uniform(0.5, 1.5, count), strict=True
        )
        clusters = (
            Cluster(spot=(z.real, z.imag), sigma_m=sigma_m, weight=weight) for z, sigma_m, weight in drawn
        )
        return site.model_copy(update={"clusters": tuple(clusters)})

    def reset_world(self, env: int, site: MissionSite, rng: np.random.Generator) -> None:
        prior, grid, count = self.briefing.prior[env], self.briefing.grids[env], self.rules.hidden
        self.searched_s = widened(self.searched_s, len(prior))
        self.searched_s[env] = self.found[env] = self.found_seconds[env] = self.gains[env] = 0
        self.mostly_s[env], self.finders[env] = np.nan, -1
        totals = prior.cumsum(dtype=float)
        rows, columns = np.divmod(
            totals.searchsorted(rng.random(count) * totals[-1], "right"), grid["columns"]
        )
        cells = columns + rng.random(count) + 1j * (rows + rng.random(count))
        self.hidden[env] = grid["corner"] + grid["cell_m"] * cells

    def sweep(self, starts: np.ndarray, ends: np.ndarray, seeing: NDArray[np.bool_]) -> None:
        ground = self.briefing.grids, self.briefing.prior, self.searched_s, self.hidden, self.finders
        gains = _sweep(*ground, starts, ends, seeing, self.seconds)
        gain = gains.sum(axis=1)
        self.gains += gains
        self.found_seconds += self.found + gain / 2
        self.found += gain
        self.mostly_s = np.fmin(self.mostly_s, np.where(self.found >= MOSTLY, self.seconds, np.nan))

    def score(self, actions: np.ndarray) -> np.ndarray:
        """The team's rewards add up to `mean_found`."""
        briefing, step_s, whole_s = self.briefing, self.spec.step_s, self.spec.step_s * self.spec.max_steps
        swath_cells = 2 * RADIUS * briefing.speed_m_s * step_s / briefing.grids["cell_m"]
        time_left = 1 - self.seconds / whole_s
        worth = (LATE_CREDIT + (1 - LATE_CREDIT) * time_left) / (briefing.typical_prior * swath_cells)
        self.credits, self.gains = self.gains * worth[:, None], np.zeros_like(self.gains)
        return self.found_seconds / whole_s + self.found * time_left - self.returns

    def own_rewards(self, team_rewards: np.ndarray) -> np.ndarray:
        """What each was first to search, scaled so that a step over typical ground is worth about 1."""
        return self.credits

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        return {
            "mean_found": self.found_seconds[envs] / np.maximum(self.seconds[envs], 1),
            "found": np.minimum(self.found[envs], 1),
            "time_to_95_s": self.mostly_s[envs],
        }

    def view(self, env: int) -> View:
        grid, cells = self.briefing.grids[env], self.briefing.as_grid(env, self.briefing.prior[env])
        return View(
            sees_ground="once",
            prior=Backdrop.of(cells, grid["corner"], grid["cell_m"]),
            better={"mean_found": "higher", "found": "higher", "time_to_95_s": "lower"},
        )

    def scene(self, env: int) -> Scene:
        markers = [
            Marker("target", f"hidden {index}", (spot.real, spot.imag), "idle" if finder < 0 else "served")
            for index, (spot, finder) in enumerate(
                zip(self.hidden[env].tolist(), self.finders[env], strict=True)
            )
        ]
        return Scene(markers, vehicle_radius=super().scene(env).vehicle_radius)


@kernel
def _sweep(
    grids: np.ndarray,
    prior: np.ndarray,
    searched_s: np.ndarray,
    hidden: np.ndarray,
    finders: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    seeing: np.ndarray,
    seconds: np.ndarray,
) -> np.ndarray:
    gains = np.zeros(seeing.shape)
    for env, grid in enumerate(grids):
        shape, corner, cell_m = (grid["rows"], grid["columns"]), grid["corner"], grid["cell_m"]
        cells = shape[0] * shape[1]
        worth, times_s = prior[env, :cells].reshape(shape), searched_s[env, :cells].reshape(shape)
        for vehicle in np.flatnonzero(seeing[env]):
            start, end = starts[env, vehicle], ends[env, vehicle]
            gains[env, vehicle] = search_swath(
                worth, times_s, (start - corner) / cell_m, (end - corner) / cell_m, seconds[env]
            )
            for index, spot in enumerate(hidden[env]):
                if finders[env, index] < 0 and length(nearest_on(start, end, spot) - spot) <= RADIUS * cell_m:
                    finders[env, index] = vehicle
    return gains

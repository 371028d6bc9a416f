"""The prior of a search, on a grid that is fine beside the footprint."""

import math
from typing import Any

import numpy as np
import shapely

from covey.errors import InputError
from covey.sites.mission_site import MissionSite, Patch
from covey.tasks.mission.briefing import Briefing, widened
from covey.world.plane import fill, walls_of

RADIUS = 4  # of the footprint, in cells
BLOCK = 4  # cells along a block's side, and blocks along a region's
REGION = BLOCK * BLOCK
UNIFORM_SHARE = 0.1  # of a prior that has clusters or likely areas
MOST_CELLS = 16_000_000

GRID = np.dtype([("corner", complex), ("cell_m", float), ("rows", np.int64), ("columns", np.int64)])


class SearchBriefing(Briefing):
    """`prior[env]` holds that episode's grid, row after row. It sums to 1, less what is out of sight."""

    def __init__(self, rules: Any, num_envs: int) -> None:
        super().__init__(rules, num_envs)
        self.grids = np.zeros(num_envs, GRID)
        self.prior = np.zeros((num_envs, 0), np.float32)
        self.typical_prior = np.zeros(num_envs)  # of the cell in which a random find lies

    def load(self, env: int, site: MissionSite, footprint_radius_m: float, speed_m_s: float) -> None:
        grid = _grid_over(site, footprint_radius_m / RADIUS)
        super().load(env, site, footprint_radius_m, speed_m_s)
        prior = (_prior(site, grid) * cells_in(self.in_sight(env), grid)).ravel()
        if not prior.any():
            raise InputError("keep-outs cut all of the site's prior off from its pads")
        self.grids[env], self.prior = grid, widened(self.prior, len(prior))
        self.prior[env, : len(prior)], self.prior[env, len(prior) :] = prior, 0
        self.typical_prior[env] = np.square(prior).sum()

    def as_grid(self, env: int, cells: np.ndarray) -> np.ndarray:
        """[rows, columns], from the south-west corner."""
        rows, columns = self.grids[["rows", "columns"]][env].tolist()
        return cells[: rows * columns].reshape(rows, columns)


def _grid_over(site: MissionSite, cell_m: float) -> np.void:
    west, south, east, north = site.fence.keep_in.polygon.bounds
    rows, columns = (REGION * math.ceil(side_m / cell_m / REGION) for side_m in (north - south, east - west))
    if rows * columns > MOST_CELLS:
        least_m = math.ceil(1.02 * RADIUS * cell_m * math.sqrt(rows * columns / MOST_CELLS))
        raise InputError(
            f"a site of {east - west:,.0f} m by {north - south:,.0f} m is too large to search with this"
            f" footprint: it needs a footprint_radius_m of {least_m} or more"
        )
    return np.array([(complex(west, south), cell_m, rows, columns)], GRID)[0]


def cells_in(area: Any, grid: np.void) -> np.ndarray:
    """[rows, columns]: 1 where a cell's centre is in the area."""
    cells = np.zeros((grid["rows"], grid["columns"]), np.float32)
    fill((walls_of(area) - grid["corner"]) / grid["cell_m"], cells)
    return cells


def _prior(site: MissionSite, grid: np.void) -> np.ndarray:
    prior = free = cells_in(site.fence.free, grid)
    if not free.any():
        raise InputError("the site is too small for this footprint_radius_m")
    if site.clusters or site.likely_areas:
        likely = free * (_mixture(site, grid) + sum(_spread(patch, grid) for patch in site.likely_areas))
        if not likely.sum() > 0:
            raise InputError("none of the site's prior lies inside its fence")
        prior = likely * ((1 - UNIFORM_SHARE) / likely.sum()) + free * (UNIFORM_SHARE / free.sum())
    if site.unsearched == ():
        raise InputError("the site's unsearched file is empty: nothing is left to search")
    if site.unsearched:
        prior = prior * cells_in(shapely.union_all([patch.polygon for patch in site.unsearched]), grid)
        if not prior.any():
            raise InputError("none of the site's unsearched ground lies inside its fence")
    return prior / prior.sum()


def _mixture(site: MissionSite, grid: np.void) -> np.ndarray:
    """Each cell's share of the weighted Gaussians. One that is narrower than a cell is widened to it."""
    table = np.reshape([(*each.spot, each.sigma_m, each.weight) for each in site.clusters], (-1, 4))
    east, north = (table[:, :2] - (grid["corner"].real, grid["corner"].imag)).T / grid["cell_m"]
    sigmas = np.maximum(table[:, 2:3] / grid["cell_m"], 0.5)
    along_rows, along_columns = (
        _bell((np.arange(count) + 0.5 - means[:, None]) / sigmas) / sigmas
        for count, means in ((grid["rows"], north), (grid["columns"], east))
    )
    weighted = along_rows.T * table[:, 3] / (2 * np.pi)
    return np.einsum("rk,kc->rc", weighted.astype(np.float32), along_columns.astype(np.float32))


def _bell(deviations: np.ndarray) -> np.ndarray:
    """Its far tails are cut off: numbers that small are slow to multiply."""
    return np.exp(-0.5 * deviations**2) * (np.abs(deviations) < 7)


def _spread(patch: Patch, grid: np.void) -> np.ndarray:
    """An area that is narrower than a cell is widened to one, so that its weight is not lost."""
    area = patch.polygon
    if area.buffer(-grid["cell_m"] / 2).is_empty:
        area = area.buffer(0.75 * grid["cell_m"])
    return cells_in(area, grid) * np.float32(patch.weight * grid["cell_m"] ** 2 / max(area.area, 1e-9))

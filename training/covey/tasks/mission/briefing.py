"""What every vehicle knows before take-off: the site and the mission's files."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from covey.compiled import kernel
from covey.errors import InputError
from covey.sites.mission_site import MissionSite
from covey.world.routes import WALL_M, Roads, roads_of, room_of

PAD_REACH_M = 8.0  # from the room: a pad may stand in a corner that is too tight to plan in


class Charts(NamedTuple):
    """Each episode's `Roads`, padded to one size."""

    walls: np.ndarray
    corners: np.ndarray
    between_m: np.ndarray
    counts: np.ndarray  # [envs, 2] of walls and corners


@kernel
def roads_at(charts: Charts, env: int) -> Roads:
    walls, corners = charts.counts[env]
    return Roads(charts.walls[env, :walls], charts.corners[env, :corners], charts.between_m[env])


class Arrays:
    """A checkpoint saves its arrays alone: training may read the rest only as an episode begins."""

    @property
    def saved(self) -> tuple[str, ...]:
        return tuple(name for name, value in vars(self).items() if isinstance(value, np.ndarray))


def widened(array: np.ndarray, *sizes: int) -> np.ndarray:
    """The array, padded with zeros wherever an axis after the first is shorter than `sizes`."""
    lacking = [max(size - length, 0) for size, length in zip(sizes, array.shape[1:], strict=True)]
    return np.pad(array, [(0, 0), *((0, more) for more in lacking)]) if any(lacking) else array


class Briefing(Arrays):
    """Every array's first axis is the episode, and places are complex numbers: east + north × i."""

    def __init__(self, rules: Any, num_envs: int) -> None:
        self.rules, self.num_envs = rules, num_envs
        self.sites: dict[int, MissionSite] = {}
        self.rooms: dict[int, shapely.Polygon] = {}  # where the vehicles can fly
        self.team = np.zeros(num_envs, np.int64)  # vehicles from this number on do not fly
        self.pads = np.zeros((num_envs, rules.vehicles), complex)
        self.footprint_radius_m, self.speed_m_s = np.zeros((2, num_envs))
        self.walls, self.corners = np.zeros((num_envs, 0, 2), complex), np.zeros((num_envs, 0), complex)
        self.between_m = np.zeros((num_envs, 0, 0), np.float32)
        self.counts = np.zeros((num_envs, 2), np.int64)
        self._last: tuple[object, shapely.Polygon, Roads] | None = None

    def load(self, env: int, site: MissionSite, footprint_radius_m: float, speed_m_s: float) -> None:
        """The site has a pad for each vehicle that flies."""
        pads = np.array(site.pads) @ (1, 1j)
        self.sites[env], self.team[env] = site, len(pads)
        self.pads[env] = np.resize(pads, self.rules.vehicles)
        self.footprint_radius_m[env], self.speed_m_s[env] = footprint_radius_m, speed_m_s
        if not self._last or self._last[0] is not site.fence:
            room = room_of(site.fence, pads[0])
            self._last = site.fence, room, roads_of(room)
        _, self.rooms[env], roads = self._last
        for vehicle in np.flatnonzero(
            shapely.distance(self.rooms[env], shapely.points(site.pads)) > PAD_REACH_M
        ):
            raise InputError(
                f"vehicle {vehicle}'s pad is cut off by a keep-out, or by a gap of under {2 * WALL_M:g} m"
            )
        self.counts[env] = walls, corners = len(roads.walls), len(roads.corners)
        self.walls, self.corners = widened(self.walls, walls, 2), widened(self.corners, corners)
        self.between_m = widened(self.between_m, corners, corners)
        self.walls[env, :walls], self.corners[env, :corners] = roads.walls, roads.corners
        self.between_m[env, :corners, :corners] = roads.between_m

    def in_sight(self, env: int) -> shapely.Polygon:
        """The ground that a vehicle can get near enough to see. Keep-outs may cut the rest off."""
        return self.rooms[env].buffer(self.footprint_radius_m[env] - 1, quad_segs=4)

    @property
    def charts(self) -> Charts:
        return Charts(self.walls, self.corners, self.between_m, self.counts)

"""Relay: one node of a radio chain is dead. Find the gap and hover where the chain is whole again."""

from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.config import LARGEST, SMALLEST, Model
from covey.errors import InputError
from covey.policy.spec import FlightScale, Motion, Spec
from covey.tasks.base import Baseline, Envs, Marker, Scene, Task
from covey.tasks.draws import Draws, kernel
from covey.tasks.relay import baselines as scripts
from covey.tasks.relay.links import DESTINATION, SOURCE, best_bridges, draw_chains, find_sides, gap_squared

AXES = ("east", "north", "up")
PAPER_NODES = ((0, 0, 0), (3, 2, 2.7), (5.95, 5.05, 3.3), (8.9, 8.1, 3.9), (10, 10, 0))
MAX_NODES = 200
_BOTH = SOURCE | DESTINATION


class RelayRules(Model):
    layout: Literal["paper", "random"] = Field("paper", description="random: a new chain each episode")
    ground_nodes: tuple[tuple[float, float, float], ...] | None = Field(
        None,
        min_length=3,
        max_length=MAX_NODES,
        description="the source first and the destination last; wins over `layout`",
    )
    random_nodes: int = Field(5, ge=3, le=12, description="in a random chain, with its two ends")
    mast: float = Field(4.0, ge=0, le=LARGEST, description="the greatest height of a random chain's nodes")
    size: float = Field(10.0, ge=SMALLEST, le=10_000)
    floor: float = Field(2.0, ge=0, le=LARGEST, description="the vehicle's least height")
    link_range: float = Field(5.5, ge=SMALLEST, le=100_000)
    seen_nodes: int = Field(2, ge=1, le=MAX_NODES, description="how many of the nearest nodes are observed")
    move: float = Field(0.3, ge=SMALLEST, le=10_000, description="the longest move along each axis")
    move_cost: float = Field(0.1, ge=0, le=LARGEST)
    max_steps: int = Field(40, ge=1, le=100_000)
    start_spread: float = Field(
        1.0, ge=0, le=1, description="for a curriculum: below 1, starts are drawn in towards the gap"
    )
    flight: FlightScale = FlightScale(metres_per_unit=5, base_height_m=0, metres_per_level=5)

    @model_validator(mode="after")
    def _floor_is_below_the_ceiling(self) -> Self:
        if self.floor > self.size:
            raise ValueError(f"floor {self.floor:g} is above size {self.size:g}")
        return self


class Relay(Task):
    Rules = RelayRules
    headline = "hit_ratio"
    baselines: ClassVar[dict[str, Baseline]] = {
        "centre": scripts.centre,
        "search": scripts.Search(),
        "planner": scripts.planner,
    }
    trace_arrays = ("scenario", "nodes")

    def __init__(self, rules: RelayRules, num_envs: int) -> None:
        offsets = tuple(f"node_{rank + 1}_{axis}" for rank in range(rules.seen_nodes) for axis in AXES)
        spec = Spec(
            vehicles=1,
            max_steps=rules.max_steps,
            observation_names=(*AXES, *offsets, "connected"),
            observation_scale=(2 / rules.size,) * 3 + (2 / rules.link_range,) * len(offsets) + (1.0,),
            action_names=AXES,
            action_limits=((-rules.move, rules.move),) * 3,
            motion=Motion(low=(0, 0, rules.floor), high=(rules.size,) * 3),
            flight=rules.flight,
        )
        super().__init__(rules, num_envs, spec)
        fixed = rules.ground_nodes or (PAPER_NODES if rules.layout == "paper" else None)
        self.random = fixed is None
        self.nodes = np.zeros((num_envs, len(fixed) if fixed else rules.random_nodes, 3))
        self.scenario = np.zeros(num_envs, np.int64)
        self.sides = np.zeros(self.nodes.shape[:2], np.uint8)
        self.hits = np.zeros(num_envs)
        if fixed:
            self.nodes[:] = fixed
            self._check_layout()

    @property
    def dead(self) -> NDArray[np.int64]:
        """Each episode's dead node. Scenario k is node k, but 0 is the last before the destination."""
        return np.where(self.scenario == 0, self.nodes.shape[1] - 2, self.scenario)

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.spec.motion
        return np.array(self.spec.motion.low), np.array(self.spec.motion.high)

    def bridges(self, nodes: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best spot anywhere to mend each of these chains, and the length of its links."""
        return best_bridges(nodes, sides, *(np.tile(corner, (len(nodes), 1)) for corner in self.box))

    def _check_layout(self) -> None:
        if self.rules.ground_nodes is None:
            return
        dead = np.arange(1, self.nodes.shape[1] - 1)
        reach, shortest = self.rules.link_range, np.inf
        for one in dead[:, None]:
            sides = find_sides(self.nodes[:1], one, reach)
            if sides[0, 0] == _BOTH:
                return
            shortest = min(shortest, self.bridges(self.nodes[:1], sides)[1][0])
            if shortest <= reach:
                return
        metres = self.rules.flight.metres_per_unit
        raise InputError(
            f"one vehicle can never join these ground nodes: it would need links of {shortest:.3g} units"
            f" ({shortest * metres:.0f} m), and rules.link_range is {reach:g} ({reach * metres:.0f} m)"
        )

    def reset(self, envs: Envs, draws: Draws) -> None:
        rules, (low, high) = self.rules, self.box
        self.scenario[envs] = draws.integers(self.nodes.shape[1] - 2)
        starts = draws.uniform(low, high, (3,))
        nodes = self.nodes[envs]
        if self.random:
            if not draw_chains(draws.fork(), low, high, rules.mast, rules.link_range, nodes):
                raise InputError(
                    f"no chain of {rules.random_nodes} nodes with links of {rules.link_range:g} fits"
                    f" a space of size {rules.size:g}: change random_nodes, link_range or size"
                )
            self.nodes[envs] = nodes
        self.sides[envs] = find_sides(nodes, self.dead[envs], rules.link_range)
        if rules.start_spread < 1:
            spots, _ = self.bridges(nodes, self.sides[envs])
            starts = spots + rules.start_spread * (starts - spots)
        self.positions[envs, 0] = starts
        self.hits[envs] = 0

    def score(self, actions: np.ndarray) -> np.ndarray:
        rules = self.rules
        return _score(
            self.positions,
            self.previous,
            self.nodes,
            self.sides,
            rules.link_range,
            rules.move_cost,
            self.hits,
        )

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        return self.observe_if(envs, self.dead, self.sides)

    def observe_if(self, envs: Envs, dead: np.ndarray, sides: np.ndarray) -> NDArray[np.float32]:
        """What the vehicles would observe with these nodes dead."""
        observation = np.zeros((len(envs), 1, self.spec.features), np.float32)
        _observe(envs, self.positions, self.nodes, dead, sides, self.rules.link_range, observation)
        return observation

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        steps = np.maximum(self.steps[envs], 1)
        return {"hit_ratio": self.hits[envs] / steps, "mean_reward": self.returns[envs] / steps}

    def scene(self, env: int) -> Scene:
        reach, dead, sides = self.rules.link_range, self.dead[env], self.sides[env]
        points = np.vstack([self.nodes[env], self.positions[env]])  # the vehicle is last
        linked = np.linalg.norm(points[:, None] - points, axis=-1) <= reach
        linked[dead] = linked[:, dead] = False
        connected = _connected(self.positions[env, 0], self.nodes[env], sides, reach)
        served = sides & (_BOTH if connected else SOURCE)
        names = ["source", *(f"node {index}" for index in range(1, len(sides) - 1)), "destination"]
        spots = [tuple(point) for point in points.tolist()]
        markers = [
            Marker(
                "node", name, spots[index], "out" if index == dead else "served" if served[index] else "idle"
            )
            for index, name in enumerate(names)
        ]
        links = [(spots[one], spots[other]) for one, other in np.argwhere(np.triu(linked, 1))]
        return Scene(markers, links, vehicle_radius=reach)


@kernel
def _connected(position: np.ndarray, nodes: np.ndarray, sides: np.ndarray, reach: float) -> bool:
    heard = 0
    for node in range(len(nodes)):
        if gap_squared(position, nodes[node]) <= reach * reach:
            heard |= sides[node]
    return heard == _BOTH or sides[0] == _BOTH


@kernel
def _score(
    positions: np.ndarray,
    previous: np.ndarray,
    nodes: np.ndarray,
    sides: np.ndarray,
    reach: float,
    move_cost: float,
    hits: np.ndarray,
) -> np.ndarray:
    rewards = np.empty(len(positions))
    for env in range(len(positions)):
        connected = _connected(positions[env, 0], nodes[env], sides[env], reach)
        hits[env] += connected
        rewards[env] = connected - move_cost * np.sqrt(gap_squared(positions[env, 0], previous[env, 0]))
    return rewards


@kernel
def _observe(
    envs: Envs,
    positions: np.ndarray,
    nodes: np.ndarray,
    dead: np.ndarray,
    sides: np.ndarray,
    reach: float,
    out: np.ndarray,
) -> None:
    gaps = np.empty(nodes.shape[1])
    for row, env in enumerate(envs):
        position = positions[env, 0]
        for node in range(len(gaps)):
            gaps[node] = np.inf if node == dead[env] else gap_squared(position, nodes[env, node])
        for axis in range(3):
            out[row, 0, axis] = position[axis]
        for first in range(3, out.shape[2] - 1, 3):
            nearest = gaps.argmin()
            if gaps[nearest] <= reach * reach:
                gaps[nearest] = np.inf
                for axis in range(3):
                    out[row, 0, first + axis] = nodes[env, nearest, axis] - position[axis]
        out[row, 0, -1] = _connected(position, nodes[env], sides[env], reach)

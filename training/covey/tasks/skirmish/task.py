"""Skirmish: an outnumbered team in a SMACv2-style board game. A learning benchmark, which never flies."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from covey.config import LARGEST, SMALLEST, Model
from covey.policy.spec import Spec
from covey.tasks.base import Baseline, Envs, Marker, Scene, Task
from covey.tasks.draws import Draws, kernel
from covey.tasks.mirrors import action_frames
from covey.tasks.skirmish import baselines as scripts
from covey.tasks.skirmish import senses
from covey.tasks.skirmish.senses import FIRST_SHOT, MOVES, STEPS, Side

_DIAGONALS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_GROUPS = 3


class SkirmishRules(Model):
    vehicles: int = Field(5, ge=1, le=100)
    opponents: int = Field(6, ge=1, le=100)
    size: float = Field(32.0, ge=SMALLEST, le=10_000)
    max_steps: int = Field(200, ge=1, le=100_000)
    health: int = Field(45, ge=1, le=10_000)
    damage: int = Field(6, ge=1, le=10_000)
    reach: float = Field(5.0, gt=0, le=LARGEST, description="how far a shot carries")
    sight: float = Field(9.0, ge=SMALLEST, le=10_000)
    move: float = Field(1.125, ge=SMALLEST, le=LARGEST)
    reload_steps: int = Field(1, ge=0, le=1000, description="steps without a shot after each one")
    start_spread: float = Field(
        1.5, ge=0, le=LARGEST, description="the team starts this near the centre on each axis"
    )
    group_offsets: tuple[float, float] = Field((5.0, 14.0), description="from the centre, on both axes")
    group_spread: float = Field(1.0, ge=0, le=LARGEST)
    total_reward: float = Field(20.0, gt=0, le=LARGEST, description="for all of the opponents' health")

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        if self.reach > self.sight:
            raise ValueError("reach must not exceed sight")
        if max(self.start_spread, max(map(abs, self.group_offsets)) + self.group_spread) > self.size / 2:
            raise ValueError(f"the units would start off a map of size {self.size:g}")
        return self


class Skirmish(Task):
    """Action `shoot_k` aims at the opponent in slot k of the unit's own observation."""

    headline = "win_rate"
    baselines: ClassVar[dict[str, Baseline]] = {
        "nearest": scripts.nearest,
        "weakest": scripts.weakest,
        "kite": scripts.kite,
    }
    trace_tracks = ("health", "opponent_positions", "opponent_health")

    def __init__(self, rules: SkirmishRules, num_envs: int) -> None:
        team, opponents = rules.vehicles, rules.opponents
        features = senses.features(team, opponents, rules.health, rules.size, rules.sight)
        spec = Spec(
            vehicles=team,
            max_steps=rules.max_steps,
            observation_names=tuple(features),
            observation_scale=tuple(features.values()),
            action_names=(*MOVES, *(f"shoot_{slot}" for slot in range(opponents))),
            action_frames=action_frames((*MOVES.values(), *[(0, 0)] * opponents)),
            masked=True,
        )
        super().__init__(rules, num_envs, spec)
        self.health = np.zeros((num_envs, team), np.int32)
        self.reloading = np.zeros((num_envs, team), np.int32)  # steps until the next shot
        self.opponent_positions = np.zeros((num_envs, opponents, 2))
        self.opponent_health = np.zeros((num_envs, opponents), np.int32)
        self.opponent_reloading = np.zeros((num_envs, opponents), np.int32)
        # What `survey` derives from the above.
        self.distances = np.zeros((num_envs, team, opponents), np.float32)  # infinite if either is out
        self.slots = np.zeros((num_envs, team, opponents), np.uint8)  # the opponent in each slot
        self.in_reach = np.zeros((num_envs, team), np.uint8)  # how many; they fill the first slots

    @property
    def sides(self) -> tuple[Side, Side]:
        return (
            (self.positions, self.health, self.reloading),
            (self.opponent_positions, self.opponent_health, self.opponent_reloading),
        )

    def survey(self, envs: Envs) -> None:
        """Bring `distances`, `slots` and `in_reach` up to date with the units."""
        senses.survey(envs, *self.sides, self.rules.reach, self.distances, self.slots, self.in_reach)

    def reset(self, envs: Envs, draws: Draws) -> None:
        rules, centre = self.rules, self.rules.size / 2
        self.positions[envs] = centre + draws.uniform(-1, 1, (rules.vehicles, 2)) * rules.start_spread
        groups = draws.integers(_GROUPS, (rules.opponents,))
        groups[:, :_GROUPS] = np.arange(_GROUPS)[: rules.opponents]
        diagonals = _DIAGONALS[(draws.integers(4, (1,)) + groups) % 4]
        near, far = rules.group_offsets
        offsets = np.take_along_axis(draws.uniform(near, far, (_GROUPS,)), groups, 1)
        jitter = draws.uniform(-1, 1, (rules.opponents, 2)) * rules.group_spread
        self.opponent_positions[envs] = centre + diagonals * offsets[..., None] + jitter
        self.health[envs] = self.opponent_health[envs] = rules.health
        self.reloading[envs] = self.opponent_reloading[envs] = 0
        self.survey(envs)

    def move(self, actions: np.ndarray) -> None:
        _move(self.positions, self.active, actions, self.rules.move, self.rules.size)

    def score(self, actions: np.ndarray) -> np.ndarray:
        """The survey is still that of the step's start, from which everyone decides."""
        rules = self.rules
        seen = (self.previous, self.distances, self.slots, self.in_reach)
        arms = (rules.damage, rules.reload_steps, rules.reach, rules.move)
        dealt = _play(*self.sides, actions, *seen, *arms, self.terminated)
        self.active = self.health > 0
        self.survey(np.arange(self.num_envs))
        return dealt * (rules.total_reward / (rules.opponents * rules.health))

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        rules = self.rules
        observation = np.zeros((len(envs), rules.vehicles, self.spec.features), np.float32)
        ranges = (rules.size, rules.sight, rules.reach, rules.move)
        seen = (self.distances, self.slots)
        senses.observe(envs, *self.sides, *seen, ranges, rules.damage, observation)
        return observation

    def mask(self, envs: Envs) -> NDArray[np.bool_]:
        return senses.legal_actions(envs, self.health, self.in_reach, self.spec.actions)

    def state(self, envs: Envs) -> NDArray[np.float32]:
        rules = self.rules
        return senses.state(envs, *self.sides, self.distances, rules.health, rules.size, rules.sight)

    def metrics(self, envs: Envs) -> dict[str, np.ndarray]:
        won = self.active[envs].any(axis=1) & ~self.opponent_health[envs].any(axis=1)
        return {"win_rate": won.astype(float)}

    def scene(self, env: int) -> Scene:
        markers = [
            Marker("opponent", f"opponent {index}", tuple(spot), "idle" if health else "out")
            for index, (spot, health) in enumerate(
                zip(self.opponent_positions[env].tolist(), self.opponent_health[env], strict=True)
            )
        ]
        return Scene(markers, vehicle_radius=self.rules.reach)


class Skirmish5v6(Skirmish):
    Rules = SkirmishRules


class LargerSkirmishRules(SkirmishRules):
    vehicles: int = Field(10, ge=1, le=100)
    opponents: int = Field(13, ge=1, le=100)


class Skirmish10v13(Skirmish):
    Rules = LargerSkirmishRules


@kernel
def _move(positions: np.ndarray, active: np.ndarray, actions: np.ndarray, move: float, size: float) -> None:
    for env in range(len(positions)):
        for unit in range(positions.shape[1]):
            action = actions[env, unit] * (active[env, unit] & (actions[env, unit] < FIRST_SHOT))
            for axis in range(2):
                moved = positions[env, unit, axis] + STEPS[action, axis] * move
                positions[env, unit, axis] = min(max(moved, 0.0), size)


@kernel
def _play(
    team: Side,
    opponents: Side,
    actions: np.ndarray,
    starts: np.ndarray,
    distances: np.ndarray,
    slots: np.ndarray,
    in_reach: np.ndarray,
    damage: int,
    reload_steps: int,
    reach: float,
    move: float,
    over: np.ndarray,
) -> np.ndarray:
    """Both sides' shots and the opponents' moves; returns the health taken off the opponents.

    Who may shoot is read from the survey, so a unit that falls in this step still has its shot.
    """
    _, health, reloading = team
    spots, opponent_health, opponent_reloading = opponents
    dealt = np.zeros(len(health))
    for env in range(len(health)):
        for unit in range(health.shape[1]):
            slot = actions[env, unit] - FIRST_SHOT
            if (slot >= 0) & (slot < in_reach[env, unit]) & (reloading[env, unit] == 0):
                aim = slots[env, unit, slot]
                taken = min(damage, opponent_health[env, aim])
                opponent_health[env, aim] -= taken
                dealt[env] += taken
                reloading[env, unit] = reload_steps
            else:
                reloading[env, unit] = max(reloading[env, unit] - 1, 0)
        theirs = ours = 0
        for opponent in range(spots.shape[1]):
            prey, gap = 0, np.float32(np.inf)
            for unit in range(health.shape[1]):
                nearer = distances[env, unit, opponent] < gap
                prey, gap = unit if nearer else prey, min(distances[env, unit, opponent], gap)
            wait = opponent_reloading[env, opponent]
            fires = (gap <= reach) & (wait == 0)
            health[env, prey] = max(health[env, prey] - damage * fires, 0)
            opponent_reloading[env, opponent] = reload_steps if fires else max(wait - 1, 0)
            share = min(move / gap, 1.0) if gap > reach and math.isfinite(gap) else 0.0
            for axis in range(2):
                spots[env, opponent, axis] += share * (starts[env, prey, axis] - spots[env, opponent, axis])
            theirs += opponent_health[env, opponent]
        for unit in range(health.shape[1]):
            ours += health[env, unit]
        over[env] = ours == 0 or theirs == 0
    return dealt

"""What a skirmish unit knows: itself, and the health and place of each unit within its sight."""

import math

import numpy as np
from numpy.typing import NDArray

from covey.tasks.base import Envs
from covey.tasks.draws import kernel
from covey.tasks.mirrors import frame_of, mirrored

Side = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Positions, health, and steps until the next shot: each [envs, units, ...]."""

MOVES = {"no_op": (0, 0), "stop": (0, 0), "east": (1, 0), "west": (-1, 0), "north": (0, 1), "south": (0, -1)}
STEPS = np.array(list(MOVES.values()), np.float32)
FIRST_SHOT = len(MOVES)

_Sums = tuple[float, float, float, float]
_OWN, _PER_OPPONENT, _PER_ALLY = 28, 8, 5
# Where parts of the unit's own features start, in the order that `features` names them.
_WALLS, _NEAREST, _PURSUERS, _OPPONENTS, _ALLIES, _RANKS = 4, 8, 12, 18, 22, 26
_FAR = np.float32(np.inf)
_CLEAR_LEAD = np.float32(2.0)


def features(team: int, opponents: int, health: int, size: float, sight: float) -> dict[str, float]:
    """Each feature's scale. `ahead` is the map axis nearest to the bearing of the nearest opponent.

    An opponent goes for the member nearest to it, so several features say who that is, of those in sight:
    `lead` is how much nearer this unit is than any ally, and `threats` counts those that could shoot it.
    `shots_wanted` is how many an opponent could still take if every nearer ally fired: it lets a team share
    out its shots though no unit has a number.
    """
    seen = {"health": 1 / health, "closeness": 2 / sight, "ahead": 2 / sight, "aside": 2 / sight}
    own = {"health": 2 / health, "reloading": 1.0, "ahead_of_centre": 2 / size, "aside_of_centre": 2 / size}
    own |= {f"wall_{side}": 0.3 for side in ("ahead", "behind", "aside", "other_side")}
    own |= {"nearest_beyond_reach": 0.7, "nearest_ahead": 2 / sight, "nearest_aside": 2 / sight}
    own |= {"nearest_lead": 0.7, "pursuers": 0.5}
    own |= {f"threats_after_{ahead:+}{aside:+}": 0.7 for ahead, aside in list(MOVES.values())[1:]}
    for side, count in (("opponents", opponents), ("allies", team)):
        own |= {f"{side}_seen": 2 / count, f"{side}_ahead": 4 / sight, f"{side}_aside": 4 / sight}
        own |= {f"{side}_health_above_own": 4 / health}
    own |= {"allies_healthier": 2 / team, "allies_in_front": 2 / team}
    opponent = seen | {"in_reach": 1.0, "lead": 0.5, "allies_in_reach": 2 / team, "shots_wanted": 0.5}
    ally = seen | {"exposure": 0.5}
    slots = [(f"opponent_{slot}", opponent) for slot in range(opponents)]
    slots += [(f"ally_{slot}", ally) for slot in range(team - 1)]
    return (
        own
        | {f"{slot}_{name}": scale for slot, parts in slots for name, scale in parts.items()}
        | {"frame": 0}
    )


@kernel
def survey(
    envs: Envs,
    team: Side,
    opponents: Side,
    reach: float,
    distances: np.ndarray,
    slots: np.ndarray,
    in_reach: np.ndarray,
) -> None:
    """Slots hold the opponents in reach, weakest first, and then the rest, nearest first."""
    positions, health, _ = team
    spots, opponent_health, _ = opponents
    count = spots.shape[1]
    keys = np.empty(count, np.int64)
    for env in envs:
        for unit in range(positions.shape[1]):
            if health[env, unit] == 0:
                for opponent in range(count):
                    distances[env, unit, opponent] = _FAR
                in_reach[env, unit] = 0
                continue
            reached = 0
            for opponent in range(count):
                dx = spots[env, opponent, 0] - positions[env, unit, 0]
                dy = spots[env, opponent, 1] - positions[env, unit, 1]
                left = opponent_health[env, opponent]
                distance = np.sqrt(np.float32(dx * dx + dy * dy)) if left else _FAR
                distances[env, unit, opponent] = distance
                reached += int(distance <= reach)
                # A positive float's bits sort as it does, and above any health.
                keys[opponent] = (
                    left if distance <= reach else np.float32(distance).view(np.int32)
                ) * 256 + opponent
            in_reach[env, unit] = reached
            for opponent in range(count):
                slots[env, unit, _rank(keys, count, keys[opponent])] = opponent


@kernel
def _rank(keys: np.ndarray, count: int, key: int) -> np.uint64:
    """Counting the smaller keys has no branch to mispredict, which for so few beats a sort."""
    rank = 0
    for index in range(count):
        rank += keys[index] < key
    return np.uint64(rank)


@kernel
def legal_actions(envs: Envs, health: np.ndarray, in_reach: np.ndarray, actions: int) -> NDArray[np.bool_]:
    mask = np.empty((len(envs), health.shape[1], actions), np.bool_)
    for row, env in enumerate(envs):
        for unit in range(health.shape[1]):
            alive = health[env, unit] > 0
            end = (FIRST_SHOT + in_reach[env, unit]) * alive
            for action in range(actions):
                mask[row, unit, action] = action < end
            mask[row, unit, 0] = not alive
    return mask


@kernel
def _counted_in(sums: _Sums, ahead: float, aside: float, health: float) -> _Sums:
    return sums[0] + 1, sums[1] + ahead, sums[2] + aside, sums[3] + health


@kernel
def observe(
    envs: Envs,
    team: Side,
    opponents: Side,
    distances: np.ndarray,
    slots: np.ndarray,
    ranges: tuple[float, float, float, float],
    damage: int,
    out: np.ndarray,
) -> None:
    """Fills `out`, which starts as zeros: those stand for a unit that is out or unseen."""
    positions, health, reloading = team
    spots, opponent_health, _ = opponents
    size, sight, reach, move = ranges
    units, count = distances.shape[1:]
    allies, keys = np.empty(units, np.uint64), np.empty(units, np.int64)
    gaps, exposed = np.empty(units, np.float32), np.empty(units, np.float32)
    for row, env in enumerate(envs):
        for unit in range(units):
            if health[env, unit] == 0:
                continue
            x, y = positions[env, unit, 0], positions[env, unit, 1]
            nearest, least = 0, _FAR
            for opponent in range(count):
                distance = distances[env, unit, opponent]
                nearest, least = opponent if distance < least else nearest, min(distance, least)
            faced_x, faced_y = spots[env, nearest, 0], spots[env, nearest, 1]
            frame = (
                frame_of(faced_x - x, faced_y - y) if least <= sight else frame_of(size / 2 - x, size / 2 - y)
            )
            out[row, unit, out.shape[2] - 1] = frame

            friends = 0
            for other in range(units):
                gap = np.float32((positions[env, other, 0] - x) ** 2 + (positions[env, other, 1] - y) ** 2)
                allies[friends], gaps[friends], exposed[friends] = other, gap, _FAR
                keys[friends] = np.int64(gap.view(np.int32)) * 256 + other
                friends += (gap <= sight * sight) & (health[env, other] > 0) & (other != unit)

            ahead, aside = mirrored(frame, x - size / 2, y - size / 2)
            out[row, unit, 0], out[row, unit, 1] = health[env, unit], reloading[env, unit]
            out[row, unit, 2], out[row, unit, 3] = ahead, aside
            for wall, offset in enumerate((ahead, -ahead, aside, -aside)):
                out[row, unit, _WALLS + wall] = max(offset - size / 2 + 4 * move, 0.0)
            out[row, unit, _NEAREST] = min(float(least), sight) - reach

            foes = mates = (0.0, 0.0, 0.0, 0.0)
            for slot in range(count):
                opponent = slots[env, unit, slot]
                distance = distances[env, unit, opponent]
                if distance > sight:
                    break
                ahead, aside = mirrored(frame, spots[env, opponent, 0] - x, spots[env, opponent, 1] - y)
                rival, helpers, nearer = _FAR, 0, 0
                for friend in range(friends):
                    theirs = distances[env, allies[friend], opponent]
                    rival, exposed[friend] = min(rival, theirs), min(exposed[friend], theirs)
                    helpers += theirs <= reach
                    nearer += theirs < distance
                lead = min(max(rival - distance, -_CLEAR_LEAD), _CLEAR_LEAD)
                at = np.uint64(_OWN + _PER_OPPONENT * slot)
                seen = (float(opponent_health[env, opponent]), sight - distance, ahead, aside)
                in_reach = 1.0 * (distance <= reach)
                wanted = min(max(np.ceil(seen[0] / damage) - nearer, 0.0), 3.0) * in_reach
                for part, value in enumerate((*seen, in_reach, np.float64(lead), float(helpers), wanted)):
                    out[row, unit, at + np.uint64(part)] = value
                if opponent == nearest:
                    for part, value in enumerate((ahead, aside, np.float64(lead))):
                        out[row, unit, _NEAREST + 1 + part] = value
                out[row, unit, _PURSUERS] += lead > 0
                foes = _counted_in(foes, ahead, aside, seen[0] - health[env, unit])
                danger = min(float(rival), reach) ** 2
                for step in range(1, FIRST_SHOT):
                    after = (ahead - STEPS[step, 0] * move) ** 2 + (aside - STEPS[step, 1] * move) ** 2
                    out[row, unit, _PURSUERS + step] += np.float32(after <= danger)

            for friend in range(friends):
                ally = allies[friend]
                rank = np.intp(_rank(keys, friends, keys[friend]))
                at = np.uint64(_OWN + _PER_OPPONENT * count + _PER_ALLY * rank)
                ahead, aside = mirrored(frame, positions[env, ally, 0] - x, positions[env, ally, 1] - y)
                seen = (float(health[env, ally]), sight - math.sqrt(gaps[friend]), ahead, aside)
                for part, value in enumerate((*seen, max(reach + 2 * move - exposed[friend], 0.0))):
                    out[row, unit, at + np.uint64(part)] = value
                out[row, unit, _RANKS] += health[env, ally] > health[env, unit]
                out[row, unit, _RANKS + 1] += exposed[friend] < least
                mates = _counted_in(mates, ahead, aside, seen[0] - health[env, unit])

            for first, sums in ((_OPPONENTS, foes), (_ALLIES, mates)):  # a count, then three means
                share = 1 / max(sums[0], 1.0)
                for part, value in enumerate((sums[0], sums[1] * share, sums[2] * share, sums[3] * share)):
                    out[row, unit, first + part] = value


@kernel
def state(
    envs: Envs, team: Side, opponents: Side, distances: np.ndarray, health: int, size: float, sight: float
) -> NDArray[np.float32]:
    """Each side's share of its health and of its units; then, for each opponent and member that is not out,
    its health, reload, distance to the other side, and position."""
    units, count = distances.shape[1:]
    out = np.zeros((len(envs), 4 + 5 * (count + units)), np.float32)
    for row, env in enumerate(envs):
        at = 4
        for side, (positions, left, reloading) in enumerate((opponents, team)):
            members = left.shape[1]
            for member in range(members):
                if left[env, member]:
                    gap = _FAR
                    for other in range(count if side else units):
                        gap = min(
                            gap, distances[env, member, other] if side else distances[env, other, member]
                        )
                    out[row, 2 * side] += 2 * left[env, member] / (health * members)
                    out[row, 2 * side + 1] += 2 / members
                    out[row, at], out[row, at + 1] = left[env, member] / health, reloading[env, member] > 0
                    out[row, at + 2] = min(gap / sight, 2.0)
                    out[row, at + 3] = positions[env, member, 0] / size - 0.5
                    out[row, at + 4] = positions[env, member, 1] / size - 0.5
                at += 5
    return out

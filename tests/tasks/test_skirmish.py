import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import covey
from covey.tasks.skirmish.senses import FIRST_SHOT, STEPS

ALL = np.arange(2)
both_sizes = pytest.mark.parametrize("name", ["skirmish-5v6", "skirmish-10v13"])


def by_the_book(task, actions):
    """The first episode's next positions and health, for both sides, straight from the rules."""
    (ours, health, wait), (theirs, their_health, their_wait) = (
        [part[0] for part in side] for side in task.sides
    )
    gaps = np.linalg.norm(ours[:, None] - theirs, axis=-1)
    gaps[health == 0] = gaps[:, their_health == 0] = np.inf
    after = [part.copy() for part in (ours, health, theirs, their_health)]
    for unit in np.flatnonzero(health):
        in_reach = sorted(np.flatnonzero(gaps[unit] <= 5), key=lambda opponent: their_health[opponent])
        assert task.mask(ALL)[0, unit].sum() == 5 + len(in_reach)
        if actions[unit] < FIRST_SHOT:
            after[0][unit] = np.clip(ours[unit] + 1.125 * STEPS[actions[unit]], 0, 32)
        elif not wait[unit]:
            after[3][in_reach[actions[unit] - FIRST_SHOT]] -= 6
    for opponent in np.flatnonzero(their_health):
        prey = gaps[:, opponent].argmin()
        if gaps[prey, opponent] > 5:
            after[2][opponent] += 1.125 * (ours[prey] - theirs[opponent]) / gaps[prey, opponent]
        elif not their_wait[opponent]:
            after[1][prey] -= 6
    return [part.clip(0) for part in after]


@both_sizes
@pytest.mark.parametrize("seed", range(3))
def test_whole_episodes_follow_the_rules(name, seed):
    batch = covey.make_batch(name, 2, seed)
    task, fired = batch.task, []
    while not task.finished[0]:
        scripted = batch.rng.random(task.active.shape) < 0.9
        actions = np.where(scripted, task.baselines["kite"](task), batch.sample_actions())
        expected, left = by_the_book(task, actions[0]), task.opponent_health[0].sum()
        reward = task.step(actions)[0]
        got = (task.positions, task.health, task.opponent_positions, task.opponent_health)
        assert all(
            np.allclose(part[0], wanted, atol=1e-5) for part, wanted in zip(got, expected, strict=True)
        )
        assert reward == pytest.approx(20 * (left - expected[3].sum()) / (45 * len(expected[3])))
        assert (task.mask(ALL)[..., 0] == ~task.active).all()
        fired.append(np.r_[task.reloading[0], task.opponent_reloading[0]] > 0)
    assert np.any(fired) and not np.logical_and(fired[1:], fired[:-1]).any()
    assert not (task.health[0].any() and task.opponent_health[0].any())


@both_sizes
def test_opponents_start_in_three_diagonal_groups(name):
    task = covey.make_batch(name, 200).task
    offsets = task.opponent_positions - 16
    corners = (offsets > 0) @ [1, 2]
    assert all(len(set(row)) == 3 for row in corners) and len({frozenset(row) for row in corners}) == 4
    assert 4 <= abs(offsets).min() < 4.5 and 14.5 < abs(offsets).max() <= 15
    assert all(np.ptp(abs(offsets[0])[corners[0] == corner]) <= 2 for corner in corners[0])
    assert abs(task.positions - 16).max() <= 1.5


@pytest.mark.parametrize(
    ("name", "baseline", "low", "high"),
    [
        ("skirmish-5v6", "nearest", 0, 0.01),
        ("skirmish-5v6", "weakest", 0, 0.01),
        ("skirmish-5v6", "kite", 0.35, 0.55),
        ("skirmish-10v13", "kite", 0.05, 0.2),
    ],
)
def test_scripted_policies_score_what_the_reference_does(name, baseline, low, high):
    assert low <= covey.evaluate(name, baseline=baseline, episodes=400).metrics["win_rate"] <= high


def test_falling_together_and_running_out_of_time_are_losses():
    duel = covey.make_batch("skirmish-5v6", 2, vehicles=1, opponents=1, health=6, max_steps=1)
    duel.task.positions[:], duel.task.opponent_positions[:] = 16, [[(16, 21)], [(16, 30)]]
    duel.task.survey(ALL)
    step = duel.step(np.full((2, 1), FIRST_SHOT))
    assert step.reward.tolist() == [20, 0] and not step.ended.scores["win_rate"].any()
    assert step.terminated.tolist() == [True, False] and step.truncated.tolist() == [False, True]


@both_sizes
def test_a_unit_knows_nothing_beyond_its_sight_nor_the_reload_of_others(name):
    task, rng = covey.make_batch(name, 2).task, np.random.default_rng(0)
    for _ in range(50):
        for positions, health, _ in task.sides:
            positions[:], health[:] = (
                rng.uniform(6, 26, positions.shape[1:]),
                rng.integers(1, 46, health.shape[1]),
            )
        task.reloading[1, 1:] = task.opponent_reloading[1] = 1
        for positions, health, _ in task.sides:
            unseen = np.linalg.norm(positions[1] - task.positions[0, 0], axis=-1) > 9
            health[1, unseen] = 0
        task.survey(ALL)
        with_them, without = task.observe(ALL)[:, 0]
        assert (with_them == without).all()


def test_a_turned_map_looks_the_same():
    batch = covey.make_batch("skirmish-5v6", 2)
    task = batch.task
    for _ in range(6):
        seen = batch.step(batch.sample_actions()).view.observation
    for positions, _, _ in task.sides:
        positions[:] = (positions - 16) @ [[0, -1], [1, 0]] + 16
    task.survey(ALL)
    assert np.allclose(task.observe(ALL)[..., :-1], seen[..., :-1], atol=1e-4)


@both_sizes
def test_it_has_no_flight_mapping_and_passes_pettingzoos_api_test(name):
    env = covey.make(name)
    assert env.task.spec.flight is None and env.task.spec.motion is None
    parallel_api_test(env, num_cycles=60)

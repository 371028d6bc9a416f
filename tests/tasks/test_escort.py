import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test

import covey
from covey.tasks.escort.senses import MOVES

ALL = np.arange(2)


def by_the_book(before, after, target, target_move, actions):
    """Rewards and Table 1 for one episode, straight from the rules."""
    offsets, moves = after[None] - after[:, None], after - before
    gaps = np.linalg.norm(offsets, axis=-1) + np.diag(np.full(len(after), np.inf))
    distance = np.linalg.norm(target - after, axis=1)
    rewards = np.where(distance <= 12, 1, -distance / 100) - (gaps <= 1).any(1) - 0.01 * (actions != 0)
    shares = (gaps <= 3)[..., None] / np.maximum((gaps <= 3).sum(1), 1)[:, None, None]
    means = [(shares * part).sum(1) for part in (offsets, moves[None] - moves[:, None])]
    harm = (gaps <= 1) @ ((gaps <= 1).sum(1) == 1).astype(int)
    return rewards, rewards - harm, np.hstack([*means, target - after, target_move - moves])


@given(seed=st.integers(0, 10**6), vehicles=st.integers(1, 40), size=st.sampled_from([20, 100]))
def test_rewards_and_senses_follow_the_rules(seed, vehicles, size):
    batch = covey.make_batch("escort", 2, seed, vehicles=vehicles, size=size, target_start=size / 2 - 1)
    task = batch.task
    for _ in range(4):
        before, target, actions = (
            task.positions.copy(),
            task.target + task.target_move,
            batch.sample_actions(),
        )
        reward = batch.step(actions).reward
        assert (task.positions == np.clip(before + MOVES[actions], 0, size - 1)).all()
        own, credit, sensed = by_the_book(
            before[1], task.positions[1], target[1], task.target_move[1], actions[1]
        )
        assert reward[1] == pytest.approx(own.mean())
        assert np.allclose(task.own_rewards(reward)[1], credit - 15 * (task.crowded_for[1] == 2))
        assert np.allclose(task.sensed(ALL)[1], sensed)


def test_vehicles_start_on_distinct_cells_spread_evenly_round_the_target():
    task = covey.make_batch("escort", 400).task
    distances = np.linalg.norm(task.positions - task.target[:, None], axis=-1)
    assert 24.9 < distances.max() <= 25
    assert task.positions.min() == 0 and task.positions.max() == 99
    assert all(len(np.unique(cells, axis=0)) == 20 for cells in task.positions)
    assert np.allclose(task.target + 80 * task.target_move, 50)
    centred = covey.make_batch("escort", 400, target_start=0).task
    assert np.linalg.norm(centred.positions - 50, axis=-1).mean() == pytest.approx(25 * 2 / 3, abs=0.25)


@pytest.mark.parametrize(
    ("baseline", "reference", "slack"), [("random", -59, 3), ("chase", 3.5, 1), ("flock", 153, 2)]
)
def test_scripted_policies_score_what_the_reference_does(baseline, reference, slack):
    score = covey.evaluate("escort", baseline=baseline, episodes=60).metrics["return"]
    assert score == pytest.approx(reference, abs=slack)


@pytest.mark.parametrize("turn", [[[0, -1], [1, 0]], [[-1, 0], [0, 1]], [[0, 1], [1, 0]]])
def test_a_mirrored_world_looks_the_same_and_its_actions_mirror_too(turn):
    batch = covey.make_batch("escort", 2, start_radius=8)
    task, frames = batch.task, np.array(batch.spec.action_frames)
    seen = batch.step(batch.sample_actions()).view.observation
    for name in ("positions", "previous", "target"):
        setattr(task, name, (getattr(task, name) - 50) @ turn + 50)
    task.target_move = task.target_move @ turn
    turned = task.observe(ALL)
    assert np.allclose(turned[..., :-1], seen[..., :-1], atol=1e-5)
    same_move = [MOVES.tolist().index(move) for move in (MOVES @ turn).tolist()]
    assert (frames[turned[..., -1].astype(int)][..., same_move] == frames[seen[..., -1].astype(int)]).all()


def test_a_vehicle_knows_nothing_of_one_out_of_view_or_out_of_the_team():
    task = covey.make_batch("escort", 2, vehicles=2).task
    task.target[1], task.target_move[1] = task.target[0], task.target_move[0]
    task.positions[:] = task.previous[:] = [[(50, 50), (53, 51)], [(50, 50), (51, 50)]]
    task.active[1, 1] = False
    far, out = task.observe(ALL)[:, 0]
    assert (far == out).all() and not far[:4].any()


def test_crowding_that_lasts_is_charged_once_to_the_vehicle_and_never_to_the_team():
    task = covey.make_batch("escort", 1, vehicles=2).task
    task.positions[:] = task.target.round()
    credits = [task.own_rewards(task.step(np.zeros((1, 2), int)))[0, 0] for _ in range(3)]
    assert credits == [-1, -16, -1] and task.returns[0] == 0


def test_measured_positions_replace_the_move():
    task = covey.make_batch("escort", 2, vehicles=1).task
    start = task.positions.copy()
    task.step(np.ones((2, 1), int), measured=start + 0.3)  # told to move, but held back
    assert np.allclose(task.sensed(ALL)[:, 0, 6:], task.target_move)


@pytest.mark.parametrize("rules", [{"vehicles": 900}, {"size": 50}])
def test_a_team_or_a_path_that_does_not_fit_the_map_is_refused(rules):
    with pytest.raises(covey.InputError, match="size"):
        covey.make("escort", **rules)


def test_the_pettingzoo_face_passes_its_api_test():
    parallel_api_test(covey.make("escort", vehicles=3, max_steps=10), num_cycles=20)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.replay.episodes import EpisodeReplay, Steps
from covey.replay.packing import lambda_returns
from covey.replay.sum_tree import SumTree

ONLY = np.arange(1)


def replay_of(lengths, ring, alpha):
    """Each stored observation is (episode, step), and each episode's memory is its number."""
    blank = Steps(np.zeros((1, 1, 2)), np.ones((1, 1), bool), *np.zeros((4, 1, 1)))
    replay = EpisodeReplay(blank, 1, ring, alpha)
    for episode, length in enumerate(lengths):
        for step in range(length + 1):
            replay.see(ONLY, np.array([episode, step]))
            if step == 0:
                replay.open(ONLY, episode)
        replay.close(ONLY)
    return replay


@given(st.lists(st.sampled_from([0, 1e-9, 0.3, 1, 7]), min_size=1, max_size=40).filter(any))
def test_the_tree_draws_each_leaf_in_proportion_and_never_an_empty_one(weights):
    tree, leaves = SumTree(len(weights)), np.arange(len(weights))
    tree[leaves] = 1e9
    tree[leaves] = weights
    counts = np.bincount(tree.draw(1000, np.random.default_rng(0)), minlength=len(weights))
    assert tree.total == pytest.approx(sum(weights))
    assert counts == pytest.approx(1000 * np.array(weights) / sum(weights), abs=2)
    assert not counts[np.equal(weights, 0)].any()


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0.4), (0.1, 0.1), (0.6, 0.4), (1, 1)])
def test_frequencies_and_weights_follow_the_priorities(alpha, beta):
    replay, rng = replay_of([3, 1, 2, 5], 100, alpha), np.random.default_rng(0)
    priorities = np.array([0.5, 4, 1, 10])
    replay.prioritise(replay.sample(4, beta, rng), priorities)
    chances = priorities**alpha / (priorities**alpha).sum()
    draws = [replay.sample(5, beta, rng) for _ in range(1000)]
    drawn = np.concatenate([draw.memory.ravel() for draw in draws]).astype(int)
    assert np.bincount(drawn) / len(drawn) == pytest.approx(chances, abs=0.02)
    weights = (4 * chances[drawn[:5]]) ** -beta
    assert draws[0].weights == pytest.approx(weights / weights.max())


def test_a_new_episode_gets_the_top_priority():
    replay = replay_of([1, 1], 100, 1)
    replay.prioritise(replay.sample(2, 0, np.random.default_rng(0)), np.array([2, 5]))
    replay.open(ONLY, 0)
    replay.see(ONLY, np.zeros(2))
    replay.close(ONLY)
    assert replay.tree.total == 2 + 5 + 5


@given(st.lists(st.integers(1, 6), min_size=1, max_size=30), st.integers(7, 40))
def test_a_full_ring_drops_the_oldest_episodes_and_keeps_the_rest_whole(lengths, ring):
    episodes = replay_of(lengths, ring, 0).sample(100, 0, np.random.default_rng(0))
    numbers = episodes.memory.ravel().astype(int)
    expected = [[number, step] for number in numbers for step in range(lengths[number] + 1)]
    assert episodes.steps.observation[episodes.slots, 0].tolist() == expected
    assert set(numbers) == {n for n in range(len(lengths)) if sum(lengths[n:]) + len(lengths[n:]) <= ring}


@pytest.mark.parametrize(
    ("td_lambda", "first"), [(0, 1 + 0.5 * 20), (1, 1 + 0.5 * 2 + 0.25 * 30), (0.5, 10.25)]
)
def test_targets_blend_one_step_and_whole_returns_within_each_episode(td_lambda, first):
    rewards, values = np.array([[1, 2, 99, 3, 99], [10, 20, 30, 40, 0]], np.float32)[..., None]
    targets = lambda_returns(rewards, values, np.array([2, 1]), 0.5, td_lambda)
    assert targets[[0, 1, 3], 0].tolist() == [first, 2 + 0.5 * 30, 3]

"""The rules of relay, against a plain model of them and the reference scores."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import covey
from covey.tasks.draws import episode_keys
from covey.tasks.registry import make_task

SOURCE, A, B, C, DESTINATION = (0, 0, 0), (3, 2, 2.7), (5.95, 5.05, 3.3), (8.9, 8.1, 3.9), (10, 10, 0)
ONLY = np.zeros(1, np.int64)


def joined(*points):
    """Whether the first two points reach each other."""
    points = np.array(points)
    _, labels = connected_components(np.linalg.norm(points[:, None] - points, axis=-1) <= 5.5)
    return labels[0] == labels[1]


def begun(envs=1, seed=0, **rules):
    task = make_task("relay", rules, envs)
    task.begin(np.arange(envs), episode_keys(seed, np.arange(envs)))
    return task


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|probably too)")
def test_the_gymnasium_face_passes_its_checker():
    check_env(covey.make("relay"), skip_render_check=True)


@given(seed=st.integers(0, 10**6), action=st.tuples(*[st.floats(-0.3, 0.3)] * 3))
def test_observations_and_rewards_are_those_of_a_plain_model(seed, action):
    task = begun(seed=seed)
    alive = {0: (A, B), 1: (B, C), 2: (A, C)}[task.scenario[0]]
    nodes, position = np.array([SOURCE, DESTINATION, *alive]), task.positions[0, 0].copy()
    for _ in range(6):
        before, position = position, np.clip(position + action, (0, 0, 2), 10)
        reward, connected = task.step(np.array([[action]]))[0], joined(*nodes, position)
        offsets = sorted(nodes - position, key=np.linalg.norm)
        seen = [offset * (np.linalg.norm(offset) <= 5.5) for offset in offsets[:2]]
        assert task.observe(ONLY)[0, 0] == pytest.approx(
            [*position, *seen[0], *seen[1], float(connected)], abs=1e-5
        )
        assert reward == pytest.approx(connected - 0.1 * np.linalg.norm(position - before))


def test_random_and_the_planner_score_the_reference_figures():
    def hit_ratios(baseline, episodes):
        return covey.evaluate("relay", baseline=baseline, episodes=episodes).scores["hit_ratio"]

    assert hit_ratios("random", 2000).mean() == pytest.approx(0.04, abs=0.01)
    best = hit_ratios("planner", 2000)
    assert best.mean() == pytest.approx(0.78, abs=0.01)
    for rival in (hit_ratios("search", 100), covey.evaluate("relay", episodes=100).scores["hit_ratio"]):
        assert (rival <= best[:100]).all()
        assert rival.mean() > best[:100].mean() - 0.04


def test_a_score_can_be_recomputed_from_its_trace():
    result = covey.evaluate("relay", baseline="centre", episodes=6, trace=True)
    for scenario, track, score in zip(
        result.trace["scenario"], result.trace["positions"], result.scores["hit_ratio"], strict=True
    ):
        alive = {0: (A, B), 1: (B, C), 2: (A, C)}[scenario]
        assert np.mean([joined(SOURCE, DESTINATION, *alive, spot) for spot in track[1:, 0]]) == score


def test_every_random_chain_is_whole_until_a_node_dies_and_can_be_mended():
    result = covey.evaluate("relay", baseline="planner", episodes=40, rules={"layout": "random"}, trace=True)
    assert len(np.unique(result.trace["nodes"][:, 0, 0])) == 40
    assert result.scores["hit_ratio"].min() > 0
    for source, *between, destination in result.trace["nodes"]:
        assert joined(source, destination, *between)
        for dead in range(3):
            assert not joined(source, destination, *np.delete(between, dead, 0))


def test_a_users_nodes_win_over_the_layout_and_may_have_a_spare():
    nodes = [(0, 0, 0), (4, 0, 0), (4, 1, 0), (8, 0, 0)]
    task = begun(4, layout="random", ground_nodes=nodes)
    assert (task.nodes == nodes).all()
    assert task.observe(np.arange(4))[..., -1].all()


def test_a_curriculum_starts_nearer_the_gap():
    shares = [begun(300, start_spread=s).observe(np.arange(300))[..., -1].mean() for s in (0, 0.4, 1)]
    assert shares[0] == 1 > shares[1] > 3 * shares[2]


def test_measured_positions_are_scored_and_drawn():
    task = next(task for seed in range(99) if (task := begun(seed=seed)).scenario[0] == 2)
    task.step(np.zeros((1, 1, 3)), np.array([[(0, 10, 10)]]))
    assert [marker.status for marker in task.scene(0).markers] == ["served", "served", "out", "idle", "idle"]
    assert task.scene(0).links == [(SOURCE, A), (C, DESTINATION)]
    task.step(np.zeros((1, 1, 3)), np.array([[B]]))
    assert [marker.status for marker in task.scene(0).markers].count("served") == 4
    assert len(task.scene(0).links) == 4
    assert task.metrics(ONLY)["hit_ratio"] == 0.5


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"ground_nodes": [(0, 0, 0), (1, 0, 0), (10, 10, 0)]}, "can never join"),
        ({"ground_nodes": [(0, 0, 0), (1, 0, 0)]}, "at least 3"),
        ({"layout": "random", "link_range": 20}, "no chain of 5 nodes"),
        ({"floor": 11}, "above size"),
    ],
)
def test_impossible_rules_are_refused_by_name(rules, cause):
    with pytest.raises(covey.InputError, match=cause):
        begun(**rules)

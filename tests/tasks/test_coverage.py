import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test

import covey
from covey.tasks.coverage.discs import union_area
from covey.tasks.coverage.energy import AirTaxi
from covey.tasks.coverage.strips import new_strips, sort_into

# Coarse coordinates make centres coincide and line up, which is where exact geometry breaks.
coordinate = st.one_of(st.floats(0, 1), st.sampled_from([0.0, 0.04, 0.12, 0.04 + 0.08, 0.48, 0.5]))


def polygon_union_area(centres, radius):
    return shapely.union_all(shapely.buffer(shapely.points(centres), radius, quad_segs=256)).area


@given(st.lists(st.tuples(coordinate, coordinate), min_size=1, max_size=9), st.floats(0.05, 0.5))
def test_the_union_of_discs_equals_that_of_fine_polygons(centres, radius):
    discs, starts = new_strips(len(centres), 64)
    sort_into(np.array(centres).T.copy(), len(centres), discs, starts)
    area = union_area(discs, starts, radius, np.empty((len(centres), 3)))
    assert area == pytest.approx(polygon_union_area(centres, radius), rel=1e-4)


def test_the_energy_model_gives_the_papers_values():
    taxi = AirTaxi()
    assert taxi.blade_power_w == pytest.approx(16_137.5, abs=0.1)
    assert taxi.induced_power_w == pytest.approx(620_762.4, abs=0.1)
    assert taxi.power_w(0) == pytest.approx(636_899.9, abs=0.1)
    assert taxi.power_w(73.762) == pytest.approx(261_634.8, abs=0.1)


@pytest.mark.parametrize(
    ("baseline", "support", "overlap"),
    [("random", 0.37, 0.47), ("quadrants", 0.68, 0.07)],
)
def test_scripted_baselines_reach_the_reference_scores(baseline, support, overlap):
    metrics = covey.evaluate("coverage", baseline=baseline, episodes=400).metrics
    assert metrics["support"] == pytest.approx(support, abs=0.02)
    assert metrics["overlap"] == pytest.approx(overlap, abs=0.015)


def test_the_planner_is_at_least_as_good_as_the_reference_planner():
    metrics = covey.evaluate("coverage", baseline="planner", episodes=200).metrics
    assert metrics["support"] >= 0.81
    assert metrics["overlap"] <= 0.08


def test_scores_can_be_recomputed_from_the_trace():
    result = covey.evaluate("coverage", baseline="random", episodes=2, trace=True)
    positions, targets = result.trace["positions"], result.trace["targets"]
    assert positions.shape == (2, 41, 4, 2)
    assert (np.abs(positions[:, 0] - 0.5) <= 0.1).all()
    distances = np.linalg.norm(positions[:, 1:, :, None] - targets[:, None, None], axis=-1)
    support = (distances <= 0.24).any(axis=2).mean(axis=-1)
    union = np.array([[polygon_union_area(team, 0.24) for team in episode[1:]] for episode in positions])
    overlap = 1 - union / (4 * np.pi * 0.24**2)
    assert result.scores["support"] == pytest.approx(support.mean(axis=1))
    assert result.scores["overlap"] == pytest.approx(overlap.mean(axis=1), abs=1e-4)
    assert result.scores["return"] == pytest.approx((support / (1 + overlap)).sum(axis=1), rel=1e-4)


@given(st.integers(0, 2**32))
def test_a_vehicle_senses_neither_teammates_nor_distant_targets(seed):
    batch = covey.make_batch("coverage", num_envs=1, seed=seed)
    task, before = batch.task, batch.reset().observation[0, 0]
    task.positions[0, 1:] = 0.9
    distant = np.linalg.norm(task.targets[0] - task.positions[0, 0], axis=-1) > 0.36
    task.targets[0, distant] = 0.0
    assert (batch.view().observation[0, 0] == before).all()


@given(st.integers(0, 2**32), st.sampled_from([2, 4, 20]))
def test_a_vehicles_credit_is_what_the_team_would_lose_without_it(seed, vehicles):
    task = covey.make_batch("coverage", 1, seed, vehicles=vehicles, start_spread=0.4, watch_radius=0.15).task
    hover = np.zeros((1, vehicles), int)
    whole = task.score(hover).copy()
    credit = task.own_rewards(whole)[0, 1]
    task.active[0, 1] = False
    assert credit == pytest.approx((whole - task.score(hover))[0], abs=1e-6)


def test_a_vehicle_with_an_empty_battery_stops_and_is_not_heard():
    batch = covey.make_batch("coverage", num_envs=1, battery_kwh=20)
    batch.messages = covey.Policy("coverage")
    hover_or_move = np.array([[0, 1, 1, 1]])  # hovering costs 10.6 kWh a step and cruising 4.4
    batch.step(hover_or_move)
    view = batch.step(hover_or_move).view
    assert view.active.tolist() == [[False, True, True, True]]
    assert view.observation[0, :, -1] == pytest.approx([0, *[1 - 2 * 4.36058 / 20] * 3], abs=1e-5)
    assert view.weights[0, 0, 1].tolist() == [0, 0, 0.5, 0.5]
    stopped_at = batch.task.positions[0, 0].copy()
    batch.step(np.ones((1, 4), int))
    assert (batch.task.positions[0, 0] == stopped_at).all()


@pytest.mark.parametrize("rules", [{}, {"battery_kwh": 60, "vehicles": 3}])
def test_pettingzoos_own_checks_pass(rules):
    parallel_api_test(covey.make("coverage", **rules), num_cycles=100)
    parallel_seed_test(lambda: covey.make("coverage", **rules))

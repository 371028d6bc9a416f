from itertools import pairwise, permutations

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import covey
from covey.tasks.taxi.routes import plan
from covey.tasks.taxi.task import ACTIONS

ground_cells = st.tuples(st.integers(0, 19), st.integers(0, 19))


def play(env, *names):
    return [env.step(list(ACTIONS).index(name)) for name in names]


def started(**rules):
    env = covey.make("taxi", **rules)
    env.reset(seed=0)
    return env


def test_it_passes_gymnasiums_checks():
    check_env(covey.make("taxi"))


def test_a_trip_earns_its_progress_the_pick_up_and_the_arrival():
    env = started(fixed_passengers=[(1, 0)], vertiport=(1, 1))
    steps = play(env, "east", "climb", "east", "descend", "climb", "north", "stop", "descend")
    assert [step[1] for step in steps] == [0, -1, 1, 11, -1, 1, 0, 21]  # it cannot move on the ground
    assert [step[2] for step in steps] == [False] * 7 + [True]
    assert steps[-1][4] == {"success": 1, "route_ratio": 8 / 6, "aboard": 1, "return": 32}


def test_the_vertiport_ends_nothing_while_someone_waits_and_a_time_out_is_not_terminal():
    env = started(fixed_passengers=[(5, 5)], vertiport=(1, 0), max_steps=3)
    *_, terminated, truncated, info = play(env, "climb", "east", "descend")[-1]
    assert (terminated, truncated, info["success"]) == (False, True, 0)
    assert np.isnan(info["route_ratio"])


def test_passengers_stand_on_distinct_cells_other_than_the_start_and_the_vertiport():
    task = covey.make_batch("taxi", num_envs=200, cells=3, passengers=6).task
    numbers = (task.passengers @ (3, 1, 100)).astype(int)
    assert all(len(set(row)) == 6 for row in numbers.tolist())
    assert set(numbers.ravel()) == set(range(1, 8))


@given(st.lists(ground_cells, min_size=2, max_size=6, unique=True))
def test_the_plan_is_the_best_of_all_orders(cells):
    *stops, end = np.array([(east + 1, north, 0.0) for east, north in cells])
    start = np.zeros(3)
    routes = [pairwise([start, *order, end]) for order in permutations(stops)]
    fewest = min(sum(np.abs(a - b).sum() + 2 for a, b in legs) for legs in routes)
    assert plan(start, np.array(stops), end)[0] == fewest


def test_the_baselines_score_the_reference_figures():
    nearest = covey.evaluate("taxi", baseline="nearest").metrics
    assert (nearest["success"], round(nearest["route_ratio"], 2)) == (1, 1.04)
    shortest = covey.evaluate("taxi", baseline="shortest", episodes=500, trace=True)
    assert (shortest.scores["route_ratio"] == 1).all()
    assert shortest.trace["length"].mean() == pytest.approx(62, abs=1.5)


def test_the_trace_is_enough_to_recompute_the_score():
    result = covey.evaluate("taxi", episodes=20, trace=True)
    positions, passengers, length = (result.trace[name] for name in ("positions", "passengers", "length"))
    assert (positions.shape, passengers.shape) == ((20, 201, 1, 3), (20, 4, 3))
    visited = (positions == passengers[:, None]).all(-1).any(1).all(1)
    landed = (positions[np.arange(20), length, 0] == (19, 19, 0)).all(-1)
    assert ((visited & landed) == result.scores["success"]).all()
    assert (positions[:, -1] == positions[np.arange(20), length]).all()


def test_in_flight_a_pick_up_is_a_low_hover_over_the_passenger():
    task = started(fixed_passengers=[(2, 1)]).task
    for measured_m, waiting in [
        ((11.0, 4.0, 3.9), True),
        ((13.0, 4.0, 2.1), True),
        ((11.0, 4.0, 2.6), False),
    ]:
        task.step(np.array([[6]]), task.spec.flight.to_units(np.array([[measured_m]])))
        assert task.waiting[0, 0] == waiting
    assert [marker.status for marker in task.scene(0).markers] == ["served", "idle"]


def test_of_many_passengers_the_nearest_waiting_are_observed():
    env = covey.make("taxi", fixed_passengers=[(9, 0), (3, 0), (1, 0), (7, 0)], slots=2)
    names = env.task.spec.observation_names
    east = [names.index(f"slot_{slot}_east") for slot in range(2)]
    assert env.reset(seed=0)[0][east].tolist() == [3, 1]
    assert play(env, "climb", "east", "descend")[-1][0][east].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"fixed_passengers": [(20, 3)]}, "passenger 0, at .20, 3., is outside"),
        ({"fixed_passengers": [(1, 1), (0, 0)]}, "passenger 1 is on the start"),
        ({"vertiport": (-1, 0)}, "vertiport"),
        ({"cells": 2, "passengers": 3}, "do not fit"),
    ],
)
def test_impossible_layouts_are_refused(rules, cause):
    with pytest.raises(covey.InputError, match=cause):
        covey.make_batch("taxi", **rules)


def test_the_shipped_policy_meets_its_targets():
    metrics = covey.evaluate("taxi", seed=7).metrics
    assert metrics["success"] >= 0.99
    assert metrics["route_ratio"] <= 1.05


@pytest.mark.parametrize(
    "rules",
    [
        {"passengers": 1},
        {"passengers": 9},
        {"start": (10, 19), "vertiport": (4, 9)},
        {"fixed_passengers": [(5, 5), (5, 5), (19, 19)]},
    ],
)
def test_the_shipped_policy_serves_other_layouts(rules):
    assert covey.evaluate("taxi", rules=rules, episodes=50).metrics["success"] >= 0.98

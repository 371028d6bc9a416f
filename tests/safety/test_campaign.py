"""A few of the campaign's flights: the whole stack, under a policy that tries to crash."""

import importlib

import pytest

from covey_flight.onboard.safety import Safe, SafetyFilter


@pytest.fixture
def campaign(root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    return importlib.import_module("benchmarks.safety_campaign")


@pytest.mark.parametrize(
    "seed", [3, 8, 11, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 42))]
)
def test_a_hostile_policy_with_faults_and_wind_stays_apart_and_inside_and_comes_home(
    campaign, tmp_path, seed
):
    outcome = campaign.rehearse_one(seed, tmp_path)
    assert outcome.safe, outcome
    assert outcome.flew or seed > 11  # a swarm that never moved would be safe too


def test_a_jumped_vehicle_with_no_way_out_lands_soon_and_does_not_drift_over_the_fence(campaign, tmp_path):
    flown = campaign.draw_rehearsal(5382, tmp_path)[0].run()
    assert (
        flown["breach_counts"].keys() <= {"not_home"} and flown["landed"] == 4 and flown["duration_s"] < 300
    )


def test_without_the_filter_the_verdict_names_what_goes_wrong(campaign, tmp_path, monkeypatch):
    monkeypatch.setattr(
        SafetyFilter, "step", lambda self, now_s, position, velocity, wanted, *_: Safe(wanted)
    )
    outcome = campaign.rehearse_one(8, tmp_path)
    assert {"separation", "fence"} <= set(outcome.breaches) and not outcome.missed


@pytest.mark.sitl
def test_a_hostile_policy_on_px4_stays_apart_and_inside(campaign, tmp_path, root, monkeypatch):
    monkeypatch.chdir(root)  # the nodes import the task from here
    outcome = campaign.fly_one_on_px4(0, tmp_path)
    assert outcome.safe and outcome.flew, outcome

"""Missions in rehearsal, on short batteries."""

import json

import numpy as np
import pytest

import covey_sim
from covey.datasets.flights import flown_episodes
from covey.errors import InputError
from covey.evaluation.evaluate import evaluate
from covey.explaining.explanation import explain
from covey.policy.radio import Cut, Radio, Reach
from covey.recordings.log import read_flight, unpack_bits
from covey.runs.datasets import make_dataset
from covey.tasks.registry import make_task
from covey_flight.onboard.finds import Detection
from covey_flight.onboard.messages import Phase, Report
from covey_flight.onboard.safety import Posture
from covey_sim.faults import StagedFault
from covey_sim.swarm import FlyOptions, Options, describe
from flight import records
from flight.sites import write_site

SMALL = {"area_ha": 12, "hidden": 30, "sigma_m": [30, 60]}
SHORT = {"vehicles": 3, "endurance": 3.0, "rules": SMALL}


def run_until(rehearsal, time_s):
    while rehearsal.fleet.time_s < time_s:
        rehearsal.step()


def in_reach(out, vehicles):
    statuses = records.of_kind(out, "status")
    times_s = np.array([each["time_s"] for each in statuses])
    return times_s, np.array([unpack_bits(each["in_reach"], vehicles) for each in statuses])


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    out = tmp_path_factory.mktemp("search")
    return out, covey_sim.rehearse("search", out, seed=1, **SHORT)


def test_the_shipped_policy_scores_as_the_same_episode_does_in_eval(searched):
    _, flown = searched
    rules = SMALL | {"endurance_minutes": 3.0}
    trained = evaluate("search", episodes=1, seed=1, vehicles=3, rules=rules).metrics
    assert flown["completed"] and flown["landed"] == 3 and flown["messages_used_share"] in (None, 1)
    assert flown["reference_metrics"] == pytest.approx(trained)
    assert flown["metrics"]["mean_found"] > 0.85 * trained["mean_found"]
    assert flown["episodes"][0]["steps"] == flown["max_steps"] and min(flown["batteries"]) >= 0.2


def test_the_journal_has_batteries_finds_and_baselines_but_no_observations(searched):
    out, _ = searched
    statuses, finds = records.of_kind(out, "status"), records.of_kind(out, "find")
    assert np.diff([each["time_s"] for each in statuses[1:]]) == pytest.approx(1, abs=0.01)
    assert max(statuses[-1]["batteries"]) < 0.4 and statuses[-1]["in_reach"] == "e0"
    (baselines,) = records.of_kind(out, "baselines")
    assert baselines["metrics"].keys() == make_task("search").baselines.keys()
    assert 0 < len(finds) == len({find["label"] for find in finds})
    assert not any("observation" in record for record in records.journal(out))
    lifted_s = min(track[track[:, 3] > 0.1][0, 0] for track in (records.tracks(out, me) for me in range(3)))
    assert records.of_kind(out, "episode")[0]["time_s"] == pytest.approx(lifted_s, abs=0.5)


def test_a_data_set_and_an_explanation_say_why_they_cannot_use_it(searched, tmp_path):
    out, _ = searched
    for use in (
        lambda: explain("search", flight=out),
        lambda: flown_episodes([out], "search", read_flight(out).info.spec),
        lambda: make_dataset("search", tmp_path / "data", flights=[out]),
    ):
        with pytest.raises(InputError, match="observations stay on its vehicles"):
            use()


def test_a_vehicle_that_dies_on_its_way_down_fails_the_flight(stage):
    rehearsal = stage("search", baseline="greedy", **SHORT)
    while rehearsal.vehicles[1].pilot.posture != Posture.DESCENDING:
        rehearsal.step()
    rehearsal._stage(StagedFault(0, "kill", 1))
    flown = rehearsal.run()
    assert not flown["completed"] and [(each["kind"], each["vehicle"]) for each in flown["faults"]] == [
        ("vehicle_lost", 1)
    ]


def test_a_landing_short_of_the_reserve_fails_the_flight(stage):
    rehearsal = stage("search", baseline="greedy", **SHORT | {"vehicles": 1})
    run_until(rehearsal, 60)
    rehearsal.fleet.set_battery(0, 0.4)
    flown = rehearsal.run()
    assert flown["batteries"][0] < 0.18 and [each["kind"] for each in flown["faults"]] == ["low_battery"]


@pytest.mark.parametrize("method", ["observe", "choose", "wanted_velocity"])
def test_an_error_in_the_missions_code_sends_that_vehicle_home(stage, method):
    rehearsal = stage("search", **SHORT | {"vehicles": 2})
    run_until(rehearsal, 40)
    setattr(rehearsal.vehicles[1].duty.planner.onboard, method, lambda *_: 1 / 0)
    flown = rehearsal.run()
    assert [(each["kind"], each["vehicle"]) for each in flown["faults"]] == [("policy_failed", 1)]
    assert flown["landed"] == 2 and not flown["breaches"]


def test_with_the_ground_cut_all_fly_on_and_each_find_arrives_later_and_once(stage):
    cut = Radio(ground=Reach(cuts=[Cut(from_s=20, seconds=160)]))
    whole = stage("search", baseline="greedy", **SHORT).run()
    rehearsal = stage("search", baseline="greedy", radio=cut, **SHORT)
    run_until(rehearsal, 40)
    label = '<b>"é"</b>\n\x1b[2J'
    rehearsal.vehicles[1].detect(Detection(label=label))
    flown, finds = rehearsal.run(), records.of_kind(rehearsal.out, "find")
    assert flown["completed"] and not flown["faults"] and flown["metrics"] == whole["metrics"]
    (own,) = [find for find in finds if find["label"] == label]
    assert own["found_s"] == pytest.approx(40) and own["time_s"] > 180 and own["vehicle"] == 1
    track = records.tracks(rehearsal.out, 1)
    assert (own["east_m"], own["north_m"]) == pytest.approx(track[track[:, 0] == 40][0, 1:3], abs=1)
    assert 1 < len(finds) == len({find["label"] for find in finds})
    assert "<b>" + '"' not in (rehearsal.out / "report.html").read_text()
    times_s, heard = in_reach(rehearsal.out, 3)
    assert not heard[(times_s > 30) & (times_s < 180)].any() and heard[-1].all()


def test_beyond_a_short_radio_they_fly_on_and_mend_their_maps(stage):
    rehearsal = stage("search", baseline="lawnmower", radio=Radio(range_m=80, loss=0.2), **SHORT)
    flown = rehearsal.run()
    assert flown["completed"] and not flown["faults"] and min(flown["batteries"]) >= 0.2
    assert (~in_reach(rehearsal.out, 3)[1]).sum() > 60
    for vehicle in rehearsal.vehicles:
        assert vehicle.duty.planner.onboard.team["points"].min() > 60


def test_reports_are_absorbed_a_step_later_by_the_draws_of_training(stage):
    radio = Radio(loss=0.5, ground=Reach())
    rehearsal = stage("search", baseline="greedy", radio=radio, **SHORT)
    task, sortie, absorbed = make_task("search", rehearsal.plan.rules), rehearsal.vehicles[0].duty, set()
    absorb = sortie.planner.absorb

    def note(report: Report):
        assert report.step == sortie.planner.onboard.steps[0]  # the next is yet to be sensed
        absorbed.add((report.step, report.sender))
        absorb(report)

    sortie.planner.absorb = note
    run_until(rehearsal, 50)
    task.radio, expected = radio, set()
    task.begin(np.arange(1), np.array(rehearsal.plan.episode_keys, np.uint64))
    for step in range(sortie.planner.onboard.steps[0]):
        task.steps[0] = step
        expected |= {(step, sender) for sender in (1, 2) if task._reports_heard()[0, 0, sender]}
    rehearsal.mission.abandon("the test is over")
    assert absorbed == expected and len(expected) > 10 and not rehearsal.run()["completed"]


def test_a_vehicle_that_dies_out_of_reach_fails_the_flight_and_the_others_finish(stage):
    flown = stage("search", "ground:1@25", "kill:1@50", baseline="greedy", **SHORT).run()
    assert records.faults(flown) == [("vehicle_lost", 1)] and "not_home" in flown["breach_counts"]
    assert flown["episodes"][0]["finished"] and flown["batteries"][1] is None
    assert [landing["from_pad_m"] < 2 for landing in flown["landings"]] == [True, False, True]


def test_the_ground_holds_and_recalls(stage):
    rehearsal = stage("search", baseline="greedy", **SHORT)
    run_until(rehearsal, 35)
    assert rehearsal.mission.hold() is None
    run_until(rehearsal, 47)
    assert np.abs(rehearsal.fleet.physics.state[:, 3:6]).max() < 0.5
    rehearsal.mission.resume()
    run_until(rehearsal, 53)
    assert np.linalg.norm(rehearsal.fleet.physics.state[:, 3:5], axis=1).max() > 5
    rehearsal.mission.home()
    run_until(rehearsal, 54)
    assert all(vehicle.pilot.phase is Phase.LANDING for vehicle in rehearsal.vehicles)
    flown = rehearsal.run()
    assert records.faults(flown) == [("recalled", None)] and flown["landed"] == 3 and not flown["breaches"]
    assert flown["metrics"]["found"] > 0


def test_another_mission_flies_a_site_and_its_targets_are_no_finds(stage, root):
    rehearsal = stage(
        "patrol", baseline="tour", site=root / "examples/farm/site.toml", vehicles=2, endurance=3
    )
    flown = rehearsal.run()
    assert flown["completed"] and not records.of_kind(rehearsal.out, "find")
    assert flown["metrics"]["idleness_s"] == pytest.approx(flown["reference_metrics"]["idleness_s"], rel=0.1)
    assert not (rehearsal.out / "swarm.onnx").exists() and flown["baseline"] == "tour"


def test_flags_and_rules_say_the_same(tmp_path):
    pads = [(0, 0), (10, 0), (20, 0)]
    options = {"wind": 3, "endurance": 8, "position_error": 0.4, "separation": 4}
    site = write_site(tmp_path, 100, pads)
    plan = describe("search", Options(baseline="random", site=site, vehicles=2, **options)).plan
    names = ("wind_m_s", "endurance_minutes", "position_error_m", "layer_pitch_m")
    assert [plan.rules[name] for name in names] == [3, 8, 0.4, 7.25]
    assert np.allclose(plan.pads_enu_m, pads[:2], atol=0.01)
    assert json.dumps(plan.rules["site"]["pads"]) == json.dumps(plan.pads_enu_m)
    plan = describe("search", Options(separation=12, rules={"wind_m_s": 5, "endurance_minutes": 20})).plan
    assert (plan.limits.wind_m_s, plan.endurance_s) == (5, 1200)


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("search", {"episodes": 2}, "--episodes must be 1"),
        ("search", {"endurance": 1}, "cannot climb to 55 m and land"),
        ("search", {"rules": {"lost_vehicles": 1}}, "--fault kill"),
        ("search", {"wind": 2, "rules": {"wind_m_s": 3}}, "--wind and rules.wind_m_s differ"),
        ("search", {"rules": {"layer_pitch_m": 9}}, "follows from --separation"),
        ("search", {"connect": ["udpout:127.0.0.1:1"]}, "--connect needs --site"),
        ("search", {"radio": Radio(bytes_per_s=100)}, "this team needs"),
        ("search", {"loss": 1}, "loses every message"),
        ("search", {"radio": Radio(range_m=3)}, "beyond its link's range"),
        ("search", {"separation": 12, "rules": {"height_m": 118}}, "this site allows"),
        ("search", {"vehicles": 2, "radio": Radio(range_m=20), "rules": {"height_m": 117}}, "share one need"),
        ("search", {"baseline": "zigzag"}, "unknown baseline 'zigzag': choose random, lawnmower"),
        ("skirmish-5v6", {"baseline": "random"}, "cannot fly"),
    ],
)
def test_what_cannot_fly_is_refused_by_cause(task, options, words):
    with pytest.raises(InputError, match=words):
        describe(task, FlyOptions(**{"baseline": "random"} | options))


@pytest.mark.parametrize(
    ("task", "script"), [("coverage", "planner"), ("relay", "planner"), ("escort", "flock")]
)
def test_a_games_script_flies_as_it_plays(stage, task, script):
    flown = stage(task, baseline=script, steps=15).run()
    trained = evaluate(task, baseline=script, episodes=1, rules={"max_steps": 15}).metrics["return"]
    assert flown["completed"] and flown["reference_metrics"]["return"] == pytest.approx(trained)
    assert flown["metrics"]["return"] == pytest.approx(trained, rel=0.2)


def test_a_timed_cut_takes_a_games_vehicles_home(stage):
    flown = stage(vehicles=2, radio=Radio(ground=Reach(cuts=[Cut(from_s=30, seconds=10)]))).run()
    assert ("mission_lost", 0) in records.faults(flown) and flown["landed"] == 2

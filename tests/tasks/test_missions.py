"""What every mission keeps to, and the scores of search and patrol against a plain count."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import covey
from covey.evaluation.rollout import Driver, rollout
from covey.policy.radio import Partition, Radio
from covey.sites.geometry import Fence, Zone
from covey.sites.mission_site import Cluster, MissionSite, Patch, Target
from covey.tasks.batch import Batch
from covey.tasks.draws import TRAINING, episode_keys
from covey.tasks.mission import reports
from covey.tasks.mission.onboard import Readings
from covey.tasks.registry import find_task, make_task

MISSIONS = ["search", "patrol"]
SCRIPTS = [(name, script) for name in MISSIONS for script in find_task(name).baselines]
SMALL = {"area_ha": 30, "endurance_minutes": 5, "vehicles": 3}
ONLY = np.zeros(1, np.int64)
FIELD = Fence(keep_in=Zone.of(shapely.box(0, 0, 400, 400)))
every_mission = pytest.mark.parametrize("name", MISSIONS)


def played(name, act=None, radio=None, envs=1, **rules):
    task = make_task(name, SMALL | rules, envs)
    act = task.baselines[act] if act else Driver(covey.Policy(name), radio)
    return task, rollout(task, act, seed=3, trace=True, radio=radio)


def swaths(task, trace, until_step=None):
    """What the first episode's vehicles saw, from the trace alone."""
    high = trace["heights_m"][0, :until_step] >= task.rules.height_m - 2
    tracks = [trace["positions"][0, :until_step][high[:, n], n] for n in range(task.spec.vehicles)]
    lines = [shapely.LineString(track) for track in tracks if len(track) > 1]
    return shapely.union_all(shapely.buffer(lines, task.rules.footprint_radius_m))


@pytest.mark.parametrize(("name", "script"), [*SCRIPTS, *((name, None) for name in MISSIONS)])
def test_every_vehicle_stays_inside_and_is_down_on_its_pad_in_time(name, script):
    task, (_, trace) = played(name, script, envs=3, wind_m_s=6)
    for env in range(3):
        assert shapely.contains_xy(task.briefing.sites[env].fence.free, *trace["positions"][env].T).all()
    assert np.abs(task.spots - task.briefing.pads).max() < 9
    assert not task.heights_m.any() and trace["heights_m"].max() == 40


def test_found_is_the_share_of_a_uniform_site_that_the_swaths_cover():
    task, (scores, trace) = played("search", "lawnmower", clusters=[0, 0], step_s=1)
    free = task.briefing.sites[0].fence.free
    shares = [swaths(task, trace, step + 1).intersection(free).area / free.area for step in range(5, 240, 10)]
    assert scores["found"][0] == pytest.approx(
        swaths(task, trace).intersection(free).area / free.area, abs=0.005
    )
    assert scores["mean_found"][0] == pytest.approx(np.mean(shares), abs=0.006)
    assert scores["return"][0] == pytest.approx(scores["mean_found"][0])


def test_hidden_things_are_found_just_where_the_swaths_pass():
    task, (_, trace) = played("search", "spiral", hidden=300, step_s=1)
    covered = shapely.contains_xy(swaths(task, trace), task.hidden[0].real, task.hidden[0].imag)
    assert (covered != (task.finders[0] >= 0)).sum() <= 2
    assert covered.mean() == pytest.approx(task.found[0], abs=0.1)


def test_a_prior_is_nine_tenths_its_weighted_parts_and_a_second_sortie_only_what_is_left():
    square = Patch(rings=(((0, 0), (100, 0), (100, 100), (0, 100)),), weight=1)
    site = MissionSite(
        fence=FIELD, clusters=(Cluster(spot=(300, 300), sigma_m=15, weight=2),), likely_areas=(square,)
    )

    def prior_of(site):
        briefing = find_task("search").alone(make_task("search", {"site": site}).rules, 0).briefing
        return briefing.as_grid(0, briefing.prior[0])

    prior = prior_of(site)
    assert prior[:20, :20].sum() == pytest.approx(0.3 + 0.1 / 16, abs=1e-3)
    assert prior[40:, 40:].sum() == pytest.approx(0.6 + 0.1 / 4, abs=1e-3)
    assert prior_of(site.model_copy(update={"unsearched": (square,)}))[:20, :20].sum() == pytest.approx(1)


def test_idleness_is_the_weighted_mean_time_since_each_target_was_seen():
    rng = np.random.default_rng(0)
    spots, weights = rng.uniform(20, 380, (12, 2)), rng.uniform(1, 5, 12)
    targets = tuple(
        Target(spot=tuple(spot), weight=weight) for spot, weight in zip(spots, weights, strict=True)
    )
    _, (scores, trace) = played("patrol", "tour", site=MissionSite(fence=FIELD, targets=targets), step_s=1)
    near = np.linalg.norm(trace["positions"][0, :, :, None] - spots, axis=-1) <= 20
    seconds = np.arange(241)[:, None]
    seen_s = np.maximum.accumulate((near & (trace["heights_m"][0, ..., None] >= 28)).any(axis=1) * seconds)
    assert scores["idleness_s"][0] == pytest.approx(
        np.average((seconds - seen_s)[1:].mean(0), weights=weights), rel=0.03
    )
    assert scores["return"][0] == pytest.approx(-scores["idleness_s"][0])


@every_mission
def test_a_vehicle_alone_observes_what_it_does_in_a_batch(name, monkeypatch):
    """It is given only its readings and the reports that reached it, so it cannot have used the truth."""
    site = find_task(name).site_of(make_task(name, SMALL).rules, 5)
    task = make_task(name, SMALL | {"site": site})
    alone, batch, driver = (
        task.alone(task.rules, 1),
        task.onboard,
        Driver(covey.Policy(name), Radio(loss=0.4)),
    )
    sense, absorb = batch.sense, batch.absorb

    def both_sense(envs, steps, readings):
        sense(envs, steps, readings)
        alone.sense(envs, steps, Readings._make(np.ascontiguousarray(part[:, 1:2]) for part in readings))

    def both_absorb(composed, lengths, heard):
        absorb(composed, lengths, heard)
        own, length = alone.compose(composed.shape[-1])
        np.testing.assert_array_equal(own[0, 0, : length[0, 0]], composed[0, 1, : lengths[0, 1]])
        alone.absorb(composed, lengths, heard[:, 1:2].copy())

    monkeypatch.setattr(batch, "sense", both_sense)
    monkeypatch.setattr(batch, "absorb", both_absorb)
    task.radio = driver.radio
    task.begin(ONLY, episode_keys(0, 0))
    while task.active[0, 1]:
        alone.courses["passed"] = batch.courses["passed"][:, 1:2]  # steering notes this
        np.testing.assert_array_equal(alone.observe(ONLY)[0, 0], task.observe(ONLY)[0, 1])
        actions = driver(task)
        alone.choose(actions[:, 1:2])
        task.step(actions)
    assert task.steps[0] > 50


@pytest.mark.parametrize("bytes_per_s", [None, 2300])
def test_maps_part_while_the_radio_is_cut_and_are_mended_after(bytes_per_s):
    task = make_task("search", SMALL)
    task.radio = Radio(
        partitions=(Partition(vehicles=(0,), from_step=12, steps=30),), bytes_per_s=bytes_per_s
    )
    task.begin(ONLY, episode_keys(0, 0))
    lags = []
    for _ in range(70):
        task.step(task.baselines["lawnmower"](task))
        lags.append(task.steps[0] + 1 - task.onboard.team["points"][0].min())
    assert max(lags) >= 30 and lags[-1] == 1
    left = task.onboard.regions[0].sum(axis=-1)
    assert left == pytest.approx(1 - task.found[0], abs=0.04)


def test_a_trail_is_passed_on_by_a_vehicle_in_between():
    team, trails = np.zeros((3, 3), reports.VEHICLE), np.zeros((3, 3, 50), np.complex64)
    team["lacked"], team["points"][0, 0], trails[0, 0] = reports.NOBODY, 40, np.arange(50) * 1j
    team["step"][np.diag_indices(3)] = 39
    for _ in range(3):
        for sender, receivers in enumerate([(1,), (0, 2), (1,)]):
            report = np.zeros(200, np.float32)
            length = reports.compose(sender, team[sender], trails[sender], report)
            for receiver in receivers:
                reports.absorb(receiver, team[receiver], trails[receiver], report[:length])
    assert team["points"][2, 0] == 40 and (trails[2, 0, :40] == trails[0, 0, :40]).all()
    assert team["position"][2, 0] == 39j


@every_mission
@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2, 3, 40, -1, 0.5, 1e30, np.nan, np.inf]), max_size=40))
def test_a_damaged_report_does_no_harm(name, numbers):
    task = make_task(name, SMALL)
    task.begin(ONLY, episode_keys(0, 0))
    for _ in range(9):
        task.step(np.zeros((1, 3), int))
    report = np.array([[[1, 10, 1, *numbers]]], np.float32)
    task.onboard.absorb(report, np.array([[report.size]]), np.ones((1, 3, 1), bool))
    task.step(np.zeros((1, 3), int))
    assert (task.onboard.team["points"] <= task.spec.max_steps + 1).all()
    assert np.isfinite(task.observe(ONLY)).all()


def test_a_budget_that_the_beacons_alone_would_fill_is_refused():
    with pytest.raises(covey.InputError, match=r"needs \d+ or more"):
        covey.evaluate("search", baseline="spiral", episodes=1, rules=SMALL, radio=Radio(bytes_per_s=100))


def test_ground_that_a_keep_out_cuts_off_counts_in_the_score_but_is_not_chased():
    fence = Fence(keep_in=FIELD.keep_in, keep_out=(Zone.of(shapely.box(250, -9, 300, 409)),))
    targets = tuple(Target(spot=spot) for spot in [(50, 300), (200, 50), (200, 350), (100, 150), (320, 200)])
    site = MissionSite(fence=fence, pads=((20, 20),), targets=targets)
    for script in ("greedy", "scheduled", None):
        assert played("patrol", script, site=site, vehicles=1)[1].scores["never_seen"] == pytest.approx(0.2)
    _, (scores, _) = played("search", site=site, vehicles=1, endurance_minutes=15)
    assert scores["found"] == pytest.approx(250 / 350, abs=0.02)
    with pytest.raises(covey.InputError, match="vehicle 1's pad is cut off"):
        played("search", site=site.model_copy(update={"pads": ((20, 20), (350, 20))}), vehicles=2)


@pytest.mark.parametrize("minutes", [0.5, 15])
def test_a_schedule_serves_the_shortest_sortie_and_never_runs_out(minutes):
    targets = tuple(Target(spot=spot) for spot in [(300, 300), (330, 300), (300, 330)])
    rules = {"site": MissionSite(fence=FIELD, targets=targets), "vehicles": 1, "endurance_minutes": minutes}
    scheduled, tour = (
        played("patrol", name, **rules)[1].scores["idleness_s"] for name in ("scheduled", "tour")
    )
    assert scheduled < 1.2 * tour


def test_a_lost_vehicle_searches_no_more():
    task, (scores, _) = played("search", "lawnmower", vehicles=1, lost_vehicles=1, envs=6)
    assert (task.searched_s.max(axis=1) <= task.bodies["lost_s"][:, 0]).all()
    assert scores["found"].sum() < played("search", "lawnmower", vehicles=1, envs=6)[1].scores["found"].sum()


@every_mission
def test_only_training_varies_the_rules(name):
    scored, trained = (
        Batch(make_task(name, SMALL, 12), stream=stream).task.briefing for stream in (0, TRAINING)
    )
    assert set(scored.footprint_radius_m) == {20} and set(scored.team) == {3}
    assert len(set(trained.footprint_radius_m)) > 3 and len(set(trained.team)) > 1


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"height_m": 200}, "this site allows"),
        ({"area_ha": 100_000}, "too large to search"),
        ({"lost_vehicles": 9}, "team has only"),
        ({"site": MissionSite(fence=FIELD, pads=((9, 9),))}, "pads for 1 of the 6"),
        (
            {"site": MissionSite(fence=FIELD, clusters=(Cluster(spot=(9e3, 0), sigma_m=9),))},
            "none of the site's prior",
        ),
        ({"site": MissionSite(fence=FIELD, unsearched=())}, "nothing is left"),
    ],
)
def test_rules_that_cannot_be_flown_are_refused_by_cause(rules, cause):
    with pytest.raises(covey.InputError, match=cause):
        covey.evaluate("search", baseline="spiral", episodes=1, rules=rules)


@pytest.mark.parametrize("name", [*MISSIONS, "examples.corner_check:CornerCheck"])
def test_a_mission_trains_resumes_exactly_and_explains(name, tmp_path, root, monkeypatch):
    from covey.runs.config import resolve
    from covey.runs.loop import Job, Loop

    monkeypatch.syspath_prepend(root)
    small = {
        "rules": SMALL | {"endurance_minutes": 2},
        "settings": {"num_envs": 2, "horizon": 20},
        "workers": 1,
    }
    config = {"steps": 160, "curve_points": 1, "curve_episodes": 1, "score_episodes": 1} | small
    policy = covey.train(name, tmp_path / "whole", config=config, quiet=True)
    assert covey.explain(policy.path, step=12, task=name).values.shape == (policy.spec.actions,)

    job = Job(resolve(config, {"task": name}), tmp_path)
    unbroken = Loop(job)
    unbroken.iterate()
    unbroken.save()
    rows = [unbroken.iterate()[0] for _ in range(3)]
    resumed = Loop(job)
    assert [resumed.iterate()[0]["learn/value_loss"] for _ in range(3)] == [
        row["learn/value_loss"] for row in rows
    ]


@every_mission
def test_the_pettingzoo_face_passes_its_api_test(name):
    from pettingzoo.test import parallel_api_test

    parallel_api_test(covey.make(name, **SMALL), num_cycles=150)

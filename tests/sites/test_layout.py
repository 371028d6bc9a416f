import json
import tomllib

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import inset
from covey.sites.layout import Layout, Placement
from covey.sites.site import load_site
from covey.tasks.coverage.task import Coverage, CoverageRules
from covey.tasks.registry import make_task
from covey.tasks.site_fit import lay_out
from sites.site_files import SQUARE, polygon, site_toml

STRIP = [(0, 0), (300, 0), (300, 30), (0, 30)]
ELL = [(0, 0), (150, 0), (150, 50), (50, 50), (50, 150), (0, 150)]


def laid(site, name, **rules):
    layout = lay_out(site, make_task(name, rules))
    return layout, make_task(name, rules | layout.rules)


def on_the_ground(layout, task, units):
    return layout.placement.to_enu(task.spec.flight.to_metres(np.array(units, float)))


def footprint(layout, task):
    (west, south, *_), (east, north, *_) = task.spec.motion.low, task.spec.motion.high
    return shapely.Polygon(
        on_the_ground(layout, task, [(west, south), (east, south), (east, north), (west, north)])
    )


def test_a_bearing_turns_the_tasks_north_clockwise():
    placement = Placement(bearing_deg=90, east_m=5)
    assert placement.to_enu([0, 10, 3]) == pytest.approx([15, 0, 3])
    assert placement.to_task([[15, 0]]) == pytest.approx(np.array([[0, 10]]))


@pytest.mark.parametrize("name", ["coverage", "relay", "escort", "taxi"])
def test_with_no_site_a_task_is_unchanged_and_well_inside_its_fence(name):
    layout, task = laid(None, name)
    assert (layout.rules, layout.placement) == ({}, Placement())
    assert layout.fence.free.covers(footprint(layout, task).buffer(9))
    assert Layout.model_validate_json(layout.model_dump_json()) == layout


@settings(max_examples=15)
@given(
    shape=st.sampled_from([STRIP, ELL]), bearing=st.floats(0, 360), name=st.sampled_from(["coverage", "taxi"])
)
def test_a_task_fills_a_site_of_any_shape_and_bearing_and_stays_inside(tmp_path, shape, bearing, name):
    site = site_toml(tmp_path, polygon(Placement(bearing_deg=bearing).to_enu(shape).tolist()))
    layout, task = laid(site, name)
    assert layout.fence.free.covers(footprint(layout, task).buffer(1.8))
    assert footprint(layout, task).area ** 0.5 > (24 if shape is STRIP else 44)
    assert lay_out(site, task) == layout  # as when a policy that was trained there flies


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), bearing=st.floats(0, 360))
def test_points_anywhere_in_the_fence_count_and_stay_where_they_are(tmp_path, seed, bearing):
    turn = Placement(bearing_deg=bearing).to_enu
    spots = np.random.default_rng(seed).uniform((1, 1), (299, 29), (5, 2))
    site = load_site(site_toml(tmp_path, polygon(turn(STRIP).tolist()), points=turn(spots)))
    truth_m = site.lists["points"].enu_m[:, :2]

    layout, task = laid(site, "coverage")
    targets = np.array(task.rules.fixed_targets)
    assert ((targets >= 0) & (targets <= 1)).all()
    assert on_the_ground(layout, task, targets)[:, :2] == pytest.approx(truth_m, abs=0.01)
    assert task.rules.move * task.spec.flight.metres_per_unit / task.spec.flight.step_s <= 2 + 1e-9
    assert lay_out(site, task) == layout

    layout, task = laid(site, "taxi")
    stops_m = on_the_ground(
        layout, task, [*task.rules.fixed_passengers, task.rules.start, task.rules.vertiport]
    )
    assert shapely.contains_xy(layout.fence.free.buffer(-1.5), stops_m[:, :2]).all()
    assert np.abs(stops_m[:5, :2] - truth_m).max() < 1.5 * task.spec.flight.metres_per_unit


def test_a_task_keeps_its_scale_and_avoids_keep_outs_where_there_is_room(shared):
    layout, task = laid(shared / "sites/zurich_fence.plan", "escort")
    assert task.spec.flight == make_task("escort").spec.flight
    assert layout.fence.free.covers(footprint(layout, task))


def test_one_tree_does_not_halve_a_task_unless_it_must_visit_every_place(tmp_path):
    site = site_toml(tmp_path, polygon(SQUARE, [(-1, -1), (1, -1), (1, 1), (-1, 1)]))
    assert laid(site, "coverage")[1].spec.flight.metres_per_unit == 100
    layout, taxi = laid(site, "taxi")
    assert layout.fence.free.covers(footprint(layout, taxi))


@pytest.mark.parametrize("name", ["coverage", "relay", "taxi"])
@pytest.mark.parametrize(("least_m", "most_m"), [(1, 12), (15, 40), (1, 120)])
def test_a_tasks_heights_go_between_the_sites(tmp_path, name, least_m, most_m):
    site = site_toml(tmp_path, settings=f"min_height_m = {least_m}\nmax_height_m = {most_m}")
    layout, task = laid(site, name)
    low_m, high_m = on_the_ground(layout, task, [task.spec.motion.low, task.spec.motion.high])[:, 2]
    assert least_m < low_m <= high_m < most_m - 0.9
    assert lay_out(site, task).rules["flight"] == pytest.approx(layout.rules["flight"], abs=1e-4)


def test_a_site_may_set_the_scale_and_height(tmp_path):
    flight = laid(site_toml(tmp_path, settings="metres_per_unit = 60\nheight_m = 25"), "coverage")[
        1
    ].spec.flight
    assert (flight.metres_per_unit, flight.base_height_m) == (60, 25)


@pytest.mark.parametrize(
    ("name", "site", "cause"),
    [
        ("escort", {}, "at least 248 m by 248 m, does not fit"),
        ("escort", {"points": [(0, 0)]}, "this task takes none"),
        ("skirmish-5v6", {}, "does not fly"),
        ("coverage", {"settings": "metres_per_unit = 200"}, "200 m by 200 m, does not fit"),
        ("coverage", {"settings": "metres_per_unit = 2"}, "needs 12.5 or more"),
        ("coverage", {"settings": "metres_per_unit = 20", "targets": [(-50, 0), (50, 0)]}, "does not cover"),
        ("coverage", {"settings": "height_m = 300"}, "height_m must be between"),
        ("relay", {"settings": "max_height_m = 5"}, "heights do not fit"),
    ],
)
def test_a_task_that_cannot_be_laid_out_is_refused(tmp_path, name, site, cause):
    with pytest.raises(InputError, match=cause):
        laid(site_toml(tmp_path, **site), name)


def test_a_users_task_names_the_rule_that_takes_points(tmp_path):
    class Rules(CoverageRules):
        survivors: tuple[tuple[float, float], ...] = ()

    class Rescue(Coverage):
        site_points = "survivors"

    layout = lay_out(site_toml(tmp_path, points=[(0, 0)]), Rescue(Rules(), 1))
    assert layout.rules["survivors"] == [[pytest.approx(0.5, abs=1e-3)] * 2]
    assert layout.point_names == ("p0",)


@pytest.mark.parametrize("name", ["coverage", "relay", "taxi"])
def test_eval_takes_the_example_site(root, covey_cli, tmp_path, name):
    site = root / "examples/site/site.toml"
    trace = tmp_path / "trace.npz"
    arguments = ("--baseline", "random", "--episodes", 2, "--json", "--trace", trace)
    status, output, _ = covey_cli("eval", name, "--site", site, *arguments)
    assert (status, json.loads(output)["task"]) == (0, name)
    array, count = {"coverage": ("targets", 12), "relay": ("nodes", 5), "taxi": ("passengers", 4)}[name]
    first, second = np.load(trace)[array]
    assert len(first) == count and (first == second).all()


def test_a_site_becomes_part_of_a_runs_config(root, covey_cli):
    site = root / "examples/site/site.toml"
    status, output, _ = covey_cli("train", "coverage", "--site", site, "--show-config")
    rules = tomllib.loads(output)["rules"]
    assert status == 0
    assert laid(site, "coverage")[0].rules == {key: rules[key] for key in ("flight", "fixed_targets")}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(0, 150), st.floats(0, 150), st.floats(1, 40)), max_size=8), st.floats(1, 40)
)
def test_an_inset_is_what_a_negative_buffer_leaves(holes, margin_m):
    discs = [shapely.Point(east, north).buffer(radius_m) for east, north, radius_m in holes]
    area = shapely.Polygon(ELL).difference(shapely.union_all([shapely.Polygon(), *discs]))
    inner = inset(area, margin_m)
    assert (
        inner.is_valid and inner.symmetric_difference(area.buffer(-margin_m)).area < 0.002 * area.area + 1e-9
    )

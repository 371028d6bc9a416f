"""A site becomes a mission's rule, whole and as it is."""

import json
import tomllib
from types import SimpleNamespace

import pytest

from covey.config import merged
from covey.errors import InputError
from covey.runs.config import resolve
from covey.runs.train import _resumed, on_site
from covey.sites.layout import Layout, Placement
from covey.sites.site import load_site
from covey.tasks.registry import make_task, task_for_policy
from covey.tasks.site_fit import fit_to_site, lay_out
from sites.site_files import geojson, site_toml

PRIOR = "lat,lon,sigma_m\n36.372,27.305,30"


@pytest.fixture
def farm(root):
    return root / "examples/farm/site.toml"


def test_the_layout_is_the_site_itself(farm):
    site = load_site(farm)
    layout = lay_out(site, make_task("search"))
    assert (layout.origin, layout.fence, layout.placement) == (site.origin, site.fence, Placement())
    assert Layout.parse(json.loads(layout.model_dump_json())) == layout
    rule = make_task("search", layout.rules).rules.site
    assert (list(layout.rules), rule.fence, rule.pads) == (["site"], site.fence, layout.pads)
    assert [len(each) for each in (rule.pads, rule.clusters, rule.likely_areas, rule.targets)] == [
        8,
        3,
        1,
        25,
    ]


@pytest.mark.parametrize(
    ("keys", "height_m", "notice"),
    [
        ("height_m = 30", 30, ""),
        ("height_m = 40", 40, "height_m is raised from 30 to 40 m, as the site gives it"),
        (
            "max_height_m = 25",
            23.5,
            "height_m is lowered from 30 to 23.5 m, to fit under the site's ceiling of 25 m",
        ),
        ("min_height_m = 35", 35, "height_m is raised from 30 to 35 m, to reach the site's min_height_m"),
        ("metres_per_unit = 9", None, "the site's metres_per_unit is not used: a mission is never scaled"),
    ],
)
def test_the_height_fits_the_site_and_a_change_is_said(tmp_path, keys, height_m, notice):
    task = make_task("search")
    layout, notices = fit_to_site(site_toml(tmp_path, settings=keys), task, task.spec)
    assert (layout.rules.get("height_m"), "".join(notices[1:])) == (height_m, notice)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("height_m = 119", "between 1 and 118.5"), ("max_height_m = 5", "cannot fly at this site's")],
)
def test_a_height_that_cannot_fit_is_refused(tmp_path, keys, cause):
    with pytest.raises(InputError, match=f"site.toml: .*{cause}"):
        lay_out(site_toml(tmp_path, settings=keys), make_task("search"))


def test_a_new_site_inherits_nothing_from_a_policy_s_or_a_config_s(farm, tmp_path):
    old = lay_out(farm, make_task("search")).rules
    old["site"]["unsearched"] = []
    old["site"]["fence"]["keep_in"]["circle"] = [0, 0, 900]
    trained, path = make_task("search", old), site_toml(tmp_path)
    info = SimpleNamespace(task="search", rules=trained.rules.model_dump(mode="json"), spec=trained.spec)
    new = lay_out(path, trained).rules
    expected = make_task("search", new).rules.site
    assert task_for_policy(info, None, merged(new)).rules.site == expected
    assert on_site({"task": "search", "rules": old}, path)[0]["rules"] == new
    moved = task_for_policy(info, None, {"site": {"base": [1, 2]}}).rules.site
    assert (moved.base, moved.clusters) == ((1, 2), trained.rules.site.clusters)


def test_a_run_s_config_holds_its_site_and_resumes_only_with_it(farm, tmp_path):
    given, _ = on_site({"task": "search"}, farm)
    config = resolve(given)
    (tmp_path / "config.toml").write_text(config.to_toml(), encoding="utf-8")
    assert _resumed(tmp_path, {"task": "search"}) == _resumed(tmp_path, given) == config
    del given["rules"]["site"]["base"]
    with pytest.raises(InputError, match=r"cannot resume with this rules\.site\.base"):
        _resumed(tmp_path, given)


def test_a_site_that_a_run_could_not_read_back_is_refused(tmp_path):
    targets = "name,lat,lon\n" + f"{'long name ' * 20},36.372,27.305\n" * 5000
    with pytest.raises(InputError, match="too detailed to train on"):
        on_site({"task": "search"}, site_toml(tmp_path, targets=targets))


def test_a_game_ignores_the_missions_keys(tmp_path):
    task = make_task("coverage")
    plain = lay_out(site_toml(tmp_path), task)
    geojson(tmp_path / "left.geojson")
    site = site_toml(tmp_path, prior=PRIOR, base=[(90, 0)], settings='unsearched = "left.geojson"')
    assert lay_out(site, task) == plain


def test_eval_and_train_take_the_example(covey_cli, farm):
    status, output, _ = covey_cli(
        "eval", "search", "--baseline", "spiral", "--site", farm, "--episodes", 1, "--json"
    )
    assert status == 0 and json.loads(output)["metrics"]["found"] > 0.5
    _, output, error = covey_cli("train", "search", "--site", farm, "--show-config")
    assert tomllib.loads(output)["rules"]["site"]["name"] == "Farm"
    assert "a prior of 3 clusters and 1 area" in error

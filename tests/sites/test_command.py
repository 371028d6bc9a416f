"""`covey site`, and what the other commands say of a site."""

import json
import tomllib

import pytest

from commands.refusals import assert_refused
from sites.site_files import HERE, SHED, SQUARE, lat_lon, line, polygon, site_toml

MARKUP = "<script>alert(1)</script>"
LINE = "site 'site' at 36.372000, 27.305000: 14,300 m² free, 1 keep-out, 4 pads, 1 target; left out: 'Road'"
STRETCH = "stretched to 2 times its size, so a vehicle's range of 24 m is 48 m"


@pytest.fixture
def site(tmp_path):
    features = (
        polygon(SQUARE, name="Field"),
        polygon(SHED, name=MARKUP, keep_out=True),
        line(SHED, name="Road"),
    )
    targets = "name,lat,lon,height_m\nwell\x1b[2J,36.372,27.305,3"
    pads = [(-40, north) for north in (0, 6, 12, 18)]
    return site_toml(tmp_path, *features, pads=pads, targets=targets, settings="metres_per_unit = 200")


def test_json_gives_the_origin_the_areas_and_the_points(covey_cli, site):
    status, output, error = covey_cli("site", site, "--json")
    read = json.loads(output)
    assert (status, error, read["origin_deg"]) == (0, "", [HERE.lat_deg, HERE.lon_deg])
    assert read["free_area_m2"] == pytest.approx(14_300, abs=0.1)
    assert [(area["name"], area["role"]) for area in read["areas"]] == [
        ("Field", "keep-in"),
        (MARKUP, "keep-out"),
    ]
    assert read["points"]["targets"] == [[36.372, 27.305, 3]]
    assert read["points"]["pads"][1] == pytest.approx([*lat_lon([(-40, 6)])[0], 0], abs=1e-7)
    assert read["left_out"] == [{"name": "Road", "reason": "an open line"}]


def test_the_listing_names_everything_that_was_read(covey_cli, site):
    status, output, _ = covey_cli("site", site)
    lines = {" ".join(text.split()) for text in output.splitlines()}
    assert status == 0
    assert lines >= {
        "origin: 36.372000, 27.305000, 0 m above sea level",
        "keep-in Field 14,400 m²",
        f"keep-out {MARKUP} 100 m²",
        "pads: 4",
        "well [2J 36.3720000, 27.3050000 3 m up",
        "Road an open line",
    }


def test_the_map_keeps_names_as_text_and_overwrites_nothing_unasked(covey_cli, site, tmp_path):
    page = tmp_path / "map.html"
    page.write_text("mine")
    assert_refused(covey_cli("site", site, "--map", page), "already exists")
    assert_refused(covey_cli("site", site, "--map", site, "--overwrite"), "ending in .html")
    assert page.read_text() == "mine"
    status, output, _ = covey_cli("site", site, "--map", page, "--overwrite", "--json")
    assert (status, json.loads(output)["name"]) == (0, "site")
    text = page.read_text(encoding="utf-8")
    assert "<script" not in text and "&lt;script&gt;alert(1)" in text
    assert 'class="keep-out" d="M10.00,-10.00 20.00,-10.00 20.00,-20.00' in text  # north is up


def test_eval_and_a_printed_config_say_it_beside_their_data(covey_cli, site):
    _, output, error = covey_cli("eval", "coverage", "--site", site, "--episodes", 2)
    assert (output.startswith(LINE), STRETCH in output, error) == (True, True, "")
    _, output, error = covey_cli("eval", "coverage", "--site", site, "--episodes", 2, "--json")
    assert (json.loads(output)["task"], error.startswith(LINE), STRETCH in error) == ("coverage", True, True)
    _, output, error = covey_cli("train", "coverage", "--site", site, "--show-config")
    assert (tomllib.loads(output)["task"], error.startswith(LINE), STRETCH in error) == (
        "coverage",
        True,
        True,
    )


@pytest.mark.parametrize("flags", [("train", "--steps", 1), ("rehearse", "--set", "rules.max_steps=1")])
def test_training_and_flights_say_it_once(covey_cli, site, tmp_path, flags):
    status, *printed = covey_cli(flags[0], "coverage", *flags[1:], "--site", site, "--out", tmp_path / "out")
    assert (status, "".join(printed).count(LINE), "".join(printed).count(STRETCH)) == (0, 1, 1)

"""The site keys that missions take: prior, base, unsearched, and targets' weights."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import Origin
from covey.sites.site import load_site
from covey.sites.summary import as_object, listing, one_line
from covey.tasks.mission_fit import site_rule
from sites.site_files import (
    SHED,
    SQUARE,
    coordinates,
    geojson,
    kml_polygon,
    kml_text,
    lat_lon,
    line,
    named,
    point,
    points_csv,
    polygon,
    site_toml,
    write_with_gdal,
    written,
)

PLOT = [(0, 0), (40, 0), (40, 40), (0, 40)]
BEYOND = [(100, 0), (140, 0), (140, 40), (100, 40)]
PLACE = "36.372,27.305"


def with_file(folder, key, *features):
    geojson(folder / "own.geojson", *features)
    fence = polygon(SQUARE), polygon([(-50, -50), (-30, -50), (-30, -30), (-50, -30)], keep_out=True)
    return load_site(site_toml(folder, *fence, settings=f'{key} = "own.geojson"'))


def reasons(site):
    return {each.name: each.reason for each in site.left_out}


def pin(name, spot, **data):
    values = "".join(f'<Data name="{key}"><value>{value}</value></Data>' for key, value in data.items())
    return named(
        "Placemark", name, f"<ExtendedData>{values}</ExtendedData><Point>{coordinates([spot])}</Point>"
    )


spots = st.tuples(st.floats(-900, 900), st.floats(-900, 900))


@settings(max_examples=15)
@given(st.lists(st.tuples(spots, st.floats(1, 900), st.integers(0, 9)), max_size=6), st.booleans())
def test_a_prior_reaches_the_rule_as_it_was_written(tmp_path_factory, rows, in_feet):
    folder, rows = tmp_path_factory.mktemp("prior"), [((0, 0), 5.0, 1), *rows]
    key, unit_m = ("sigma_ft", 0.3048) if in_feet else ("sigma_m", 1)
    table, features = f"name,lat,lon,{key},weight\n", []
    for index, (spot, sigma_m, weight) in enumerate(rows):
        table += "p{},{},{},{},{}\n".format(index, *lat_lon([spot])[0], sigma_m / unit_m, weight)
        features.append(point(*spot, name=f"p{index}", weight=weight, **{key: sigma_m / unit_m}))
    for site in load_site(site_toml(folder, prior=table)), with_file(folder, "prior", *features):
        read = [(*each.spot, each.sigma_m, each.weight) for each in site_rule(site).clusters]
        assert np.array(read) == pytest.approx(
            np.array([(*row[0], *row[1:]) for row in rows if row[2]]), abs=0.01
        )
        assert reasons(site) == {
            f"p{index}": "its weight is 0" for index, row in enumerate(rows) if not row[2]
        }


def test_a_prior_keeps_holes_and_circles_and_its_names_give_no_roles(tmp_path):
    site = with_file(
        tmp_path,
        "prior",
        polygon(PLOT, SHED, name="no fly", weight=3),
        point(-20, 20, name="keep out", radius_ft=50, keep_out="partly"),
        point(-40, -40, name="in the keep-out", sigma_m=9, weight=2),
        point(500, 0, name="far", sigma_m=9, weight=2),
        polygon(BEYOND, name="next door", weight=1),
        line(SHED, name="path"),
    )
    rule = site_rule(site)
    assert [(round(each.polygon.area, -1), each.weight) for each in rule.likely_areas] == [
        (1500, 3),
        (730, 1),
    ]
    assert (len(rule.clusters), len(rule.fence.keep_out)) == (2, 1)
    assert reasons(site) == {"path": "an open line", "next door": "wholly outside the fence or in keep-outs"}
    assert site.notes == (
        "own.geojson: given a weight of 1, since they have none: 'keep out'",
        "own.geojson: over 4 sigmas from any ground that can be searched: 'far'",
    )


def test_the_parts_of_one_area_share_its_weight(tmp_path):
    both = polygon(PLOT, weight=17)
    parts = [polygon(ring)["geometry"]["coordinates"] for ring in (PLOT, np.negative(SHED).tolist())]
    both["geometry"] = {"type": "MultiPolygon", "coordinates": parts}
    assert [each.weight for each in with_file(tmp_path, "prior", both).prior.areas] == pytest.approx([16, 1])


@pytest.mark.parametrize(
    ("key", "table", "cause"),
    [
        ("prior", f"weight\nwell,{PLACE},1", "'well' has no sigma_m"),
        ("prior", f"sigma_m\nwell,{PLACE},0", "sigma of 'well' is 0 m"),
        ("prior", f"sigma_km\nwell,{PLACE},21", "sigma of 'well' is 21000 m"),
        ("prior", f"sigma_m\nwell,{PLACE},wide", "in 'well', the 'sigma_m' of 'wide'"),
        ("prior", f'sigma_m\nwell,{PLACE},"1,200"', "thousands or a decimal"),
        ("prior", f"sigma_m,sigma_ft\nwell,{PLACE},5,5", "'well' has sigmas that differ"),
        ("prior", f"sigma_m,radius_m\nwell,{PLACE},5,5", "'well' is a circle"),
        ("prior", f"radius_m\nwell,{PLACE},-5", "radius of 'well' is -5 m"),
        ("prior", f"sigma_m,weight\nwell,{PLACE},5,-1", "in 'well', the 'weight' of '-1'"),
        ("prior", f"sigma_m,weight\nwell,{PLACE},5,0", "every weight in it is 0"),
        ("prior", "sigma_m\nwell,27.305,36.372,5", "'well' at 27.305000, 36.372000 .* likely swapped"),
        ("prior", "sigma_m\nwell,37,27.305,5", "past the limit of 20 km"),
        ("prior", "radius_m\nwell,36.38,27.305,5", "none of it lies inside the fence"),
        ("prior", "radius_m" + f"\nwell,{PLACE},5" * 501, "limit of 500 areas"),
        ("prior", "sigma_m", "holds no points or areas"),
        ("targets", f"weight\nwell,{PLACE},high", "in 'well', the 'weight' of 'high'"),
        ("targets", f"weight\nwell,{PLACE},1e999", "in 'well', the 'weight' of '1e999'"),
        ("targets", f"weight,weight\nwell,{PLACE},1,2", "'well' has weights that differ"),
        ("base", f"\nvan,{PLACE}\ntent,{PLACE}", "one point, and it holds 2: 'van', 'tent'"),
        ("base", "\nvan,27.305,36.372", "likely swapped"),
        ("base", "", "holds no points"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_is_refused_by_name(tmp_path, key, table, cause):
    with pytest.raises(InputError, match=f"{key}.csv: .*{cause}"):
        load_site(site_toml(tmp_path, **{key: f"name,lat,lon,{table}"}))


def test_a_swap_is_found_where_latitude_and_longitude_are_nearly_equal(tmp_path):
    fence = polygon(SQUARE, origin=Origin(lat_deg=36.37, lon_deg=36.32))
    with pytest.raises(InputError, match="likely swapped"):
        load_site(site_toml(tmp_path, fence, base="lat,lon\n36.32,36.37"))


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (polygon([(0, 0), (40, 40), (40, 0), (0, 40)], name="bow"), "'bow' crosses itself"),
        (polygon(PLOT, BEYOND), "'area 1' .* a hole that is not within it"),
        (polygon(BEYOND), "inside the fence"),
        (line(SHED, name="track"), "it holds no"),
    ],
)
@pytest.mark.parametrize("key", ["prior", "unsearched"])
def test_an_area_that_cannot_be_used_is_refused(tmp_path, key, feature, cause):
    with pytest.raises(InputError, match=cause):
        with_file(tmp_path, key, feature)


def test_targets_have_weights_and_a_lookalike_is_noted(tmp_path):
    table = f"name;lat;lon;Weight;priority\na;{PLACE.replace(',', ';')};2,5;\n"
    table += f"b;{PLACE.replace(',', ';')};0;\nc;{PLACE.replace(',', ';')};;4"
    site = load_site(site_toml(tmp_path, targets=table))
    assert [(each.name, each.weight) for each in site_rule(site).targets] == [("a", 2.5), ("c", 1)]
    assert reasons(site) == {"b": "its weight is 0"}
    assert [note.rpartition(": ")[2] for note in site.notes] == ["'priority'", "'c'"]


def test_one_file_gives_each_list_its_folder(tmp_path):
    folders = {
        "Pads": pin("pad", (-40, 0)),
        "Base": pin("van", (-90, 0)),
        "Prior": pin("last seen", (5, 5), sigma_m=30),
        "Troughs": pin("trough", (9, 9), weight=2),
    }
    field = named("Placemark", "Field", kml_polygon(SQUARE))
    written(tmp_path / "all.kml", kml_text(field, *(named("Folder", *each) for each in folders.items())))
    keys = "".join(f'{key} = "all.kml"\n' for key in ("fence", "pads", "base", "prior", "targets"))
    site = load_site(written(tmp_path / "site.toml", keys))
    names = {"pads": ["pad"], "targets": ["trough"], "base": ["van"], "prior": ["last seen"]}
    assert (as_object(site)["point_names"], site.prior.areas, site.left_out) == (names, (), ())
    with pytest.raises(InputError, match="a file of its own"):
        load_site(written(tmp_path / "site.toml", keys + 'unsearched = "all.kml"'))


def test_a_folder_named_base_still_gives_pads(tmp_path):
    written(tmp_path / "pads.kml", kml_text(named("Folder", "Base", pin("pad", (0, 0)))))
    assert load_site(site_toml(tmp_path, settings='pads = "pads.kml"')).pads.names == ("pad",)


@pytest.mark.parametrize("suffix", [".geojson", ".kml", ".shp", ".gpkg"])
def test_unsearched_ground_keeps_its_holes(tmp_path, suffix):
    write_with_gdal(tmp_path / f"left{suffix}", {"no fly": shapely.Polygon(PLOT, [SHED])})
    site = load_site(site_toml(tmp_path, settings=f'unsearched = "left{suffix}"'))
    assert [each.polygon.area for each in site_rule(site).unsearched] == pytest.approx([1500], abs=0.5)
    assert "1,500 m² unsearched" in one_line(site)


def test_unsearched_ground_may_be_a_table_or_touch_itself(tmp_path):
    (table,) = load_site(site_toml(tmp_path, unsearched=points_csv(PLOT))).unsearched
    pinched = [(0, 0), (9, 0), (9, 9), (18, 9), (18, 18), (9, 18), (9, 9), (0, 9)]
    site = with_file(tmp_path, "unsearched", polygon(pinched), point(1, 1, name="find"))
    assert [table.shape.area, site.unsearched[0].shape.area] == pytest.approx([1600, 162], abs=0.1)
    assert list(reasons(site)) == ["find"]


@pytest.mark.parametrize(
    "features",
    [[], [{"type": "Feature", "properties": {}, "geometry": {"type": "MultiPolygon", "coordinates": []}}]],
)
def test_an_empty_unsearched_file_says_that_nothing_is_left(tmp_path, features):
    site = with_file(tmp_path, "unsearched", *features)
    assert site_rule(site).unsearched == ()
    assert all("nothing is left to search" in text for text in (one_line(site), listing(site)))


def test_covey_site_shows_the_new_lists(covey_cli, tmp_path):
    geojson(tmp_path / "left.geojson", polygon(PLOT, name="<b>left"))
    site = site_toml(
        tmp_path,
        prior=f"name,lat,lon,sigma_m,radius_m\nwell,{PLACE},30,\npond,{PLACE},,10",
        base="name,lat,lon,height_m\nvan,36.373,27.305,4",
        settings='unsearched = "left.geojson"',
    )
    _, output, _ = covey_cli("site", site, "--json", "--map", tmp_path / "map.html")
    assert json.loads(output)["points"] == {"base": [[36.373, 27.305, 4]], "prior": [[36.372, 27.305, 0]] * 2}
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert all(
        part in page for part in ('<circle class="likely"', '<path class="unsearched"', "&lt;b&gt;left")
    )
    lines = {" ".join(text.split()) for text in covey_cli("site", site)[1].splitlines()}
    assert lines >= {"well 36.3720000, 27.3050000 sigma 30 m weight 1", "base: 1", "<b>left 1,600 m²"}
    assert one_line(load_site(site)).endswith("1 base, a prior of 1 cluster and 1 area, 1,600 m² unsearched")

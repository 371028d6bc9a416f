"""Nothing in a fence or keep-out file is dropped or joined on a guess."""

import numpy as np
import pytest

from covey.errors import InputError
from covey.sites.roles import roles_in
from covey.sites.site import load_site
from sites.site_files import (
    BESIDE,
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
    written,
)

FIELD = polygon(SQUARE, name="Field")


def with_keep_outs(folder, *features, settings=""):
    geojson(folder / "zones.geojson", *features)
    return load_site(site_toml(folder, FIELD, settings=f'keep_out = "zones.geojson"\n{settings}'))


def with_the_line_shown(path):
    """Follow the refusal's advice."""
    with pytest.raises(InputError) as refusal:
        load_site(path)
    advice = str(refusal.value).partition("site TOML: ")[2]
    return load_site(written(path.with_name("advised.toml"), f'fence = "{path.name}"\n{advice}'))


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "keep-out",
            ["Prohibited - school", "no_fly_zones", "NoFlyZone", "NFZ2", "NFZs", "KEEPOUT", "No–go"],
        ),
        ("keep-out", ["No flying", "Keep-outs", "Restricted", "exclusion area", "nofly", "飛行NFZ"]),
        ("keep-in", ["Keep-in west", "West keep in", "keep_in_2", "Inclusion zone 3"]),
        (None, ["Chino Flying Field", "Casino Go-karts", "No Gorse", "Unrestricted", "Upkeep outline"]),
        (None, ["Keep in mind: school", "Inclusion Academy", "Keeping pens", "Shopkeep-in"]),
    ],
)
def test_role_words_are_whole_words(role, names):
    assert {name: set(roles_in(name)) for name in names} == {name: {role} - {None} for name in names}


@pytest.mark.parametrize(
    "marks",
    [{"KEEP_OUT": 1}, {"No Fly": "yes"}, {"keep_in": False}, {"type": "PROHIBITED"}, {"Layer": "NFZ"}],
)
def test_a_marked_area_beside_the_field_does_not_join_it(tmp_path, marks):
    fence = load_site(site_toml(tmp_path, FIELD, polygon(BESIDE, name="School", **marks))).fence
    assert (fence.free.area, fence.keep_out[0].name) == (pytest.approx(14_400, abs=1), "School")


def test_the_nearest_marked_folder_gives_the_role(tmp_path):
    shed = named("Folder", "Buildings", named("Placemark", "&lt;b&gt;shed", kml_polygon(SHED)))
    field = named("Folder", "Keep-in", named("Placemark", "Field", kml_polygon(SQUARE)))
    site = load_site(written(tmp_path / "a.kml", kml_text(named("Document", "No-fly zones", shed, field))))
    assert (site.fence.keep_in.name, [zone.name for zone in site.fence.keep_out]) == ("Field", ["<b>shed"])


@pytest.mark.parametrize(("file", "layer"), [("a.geojson", "no_fly_zones"), ("nofly.geojson", None)])
@pytest.mark.parametrize("area", [FIELD, point(0, 0, name="Field", radius_m=50)])
def test_a_layer_or_file_of_keep_outs_is_no_flying_area(tmp_path, file, layer, area):
    with pytest.raises(InputError, match=r"holds only keep-outs \('Field'"):
        load_site(geojson(tmp_path / file, area, name=layer))


def test_a_files_name_does_not_count_against_the_marks_inside_it(tmp_path):
    path = geojson(tmp_path / "farm with no-fly.geojson", FIELD, polygon(SHED, keep_out=True))
    assert load_site(path).fence.free.area == pytest.approx(14_300, abs=1)


@pytest.mark.parametrize("names", [(None, None), ("Untitled", "Untitled"), ('a "b" \\ c', "畑 = {x}")])
def test_unmarked_areas_are_joined_only_by_the_line_that_is_shown(tmp_path, names):
    seam = np.add(BESIDE, (0.02, 0)).tolist()
    path = geojson(tmp_path / "a.geojson", polygon(SQUARE, name=names[0]), polygon(seam, name=names[1]))
    assert with_the_line_shown(path).fence.free.area == pytest.approx(150.02 * 120, abs=1)


def test_a_hidden_area_is_not_joined_though_its_folder_is_keep_in(tmp_path):
    old = named("Placemark", "Old", "<visibility>0</visibility>", kml_polygon(BESIDE))
    text = kml_text(named("Folder", "Keep-in", named("Placemark", "Field", kml_polygon(SQUARE)), old))
    site = with_the_line_shown(written(tmp_path / "a.kml", text))
    assert (site.fence.free.area, site.left_out[0].name) == (pytest.approx(14_400, abs=1), "Old")


def test_a_walked_boundary_is_closed_only_by_the_line_that_is_shown(tmp_path):
    site = with_the_line_shown(geojson(tmp_path / "a.geojson", line(SQUARE, name="Walk")))
    assert site.fence.free.area == pytest.approx(14_400, abs=1)
    assert "'Walk' is closed with a straight line" in site.notes[0]


def test_ground_that_keep_in_areas_surround_is_kept_out_of(tmp_path):
    bend = [(60, -60), (90, -60), (90, 60), (60, 60), (60, 10), (70, 10), (70, -10), (60, -10)]
    fence = load_site(site_toml(tmp_path, *(polygon(ring, keep_out=False) for ring in (SQUARE, bend)))).fence
    assert fence.free.area == pytest.approx(150 * 120 - 200, abs=1)


def test_a_keep_in_area_inside_another_is_pointed_out(tmp_path):
    features = polygon(SQUARE, keep_out=0), polygon(SHED, name="Shed", keep_out=0)
    assert load_site(site_toml(tmp_path, *features)).notes[0].endswith("flown over: 'Shed'")


def test_a_pin_in_an_areas_own_placemark_is_its_label(tmp_path):
    def placemark(name, ring):
        return named("Placemark", name, f"<MultiGeometry>{pin}{kml_polygon(ring)}</MultiGeometry>")

    pin = f"<Point>{coordinates([(0, 0)])}</Point>"
    parts = placemark("Field", SQUARE), placemark("NFZ", SHED), named("Placemark", "Well", pin)
    written(tmp_path / "a.kml", kml_text(*parts))
    site = load_site(written(tmp_path / "site.toml", 'fence = "a.kml"\npoints = "a.kml"'))
    assert site.lists["points"].names == ("Well",)
    assert [each.name for each in site.left_out] == ["Field (2)", "NFZ (2)"]


def test_roles_win_over_the_file(tmp_path):
    features = polygon(SQUARE, name="Restricted strip"), polygon(SHED, name="Shed"), point(0, 0, name="No-go")
    roles = 'roles = { "Restricted strip" = "keep-in", Shed = "keep-out", No-go = "ignore" }'
    site = load_site(site_toml(tmp_path, *features, settings=roles))
    assert (site.fence.free.area, site.left_out[0].name) == (pytest.approx(14_300, abs=1), "No-go")


@pytest.mark.parametrize(
    ("feature", "settings", "cause"),
    [
        (polygon(SHED, name="Shed"), 'roles = { Shad = "keep-out" }', "'Shad'.*did you mean 'Shed'"),
        (polygon(SHED, name="Shed"), 'roles = { Shed = "out" }', "roles.Shed"),
        (polygon(SHED, name="No-fly", keep_out=False), "", "'No-fly' is marked both"),
        (polygon(SHED, name="Shed", keep_out="maybe"), "", "'keep_out' is 'maybe'"),
        (
            polygon(BESIDE, name="School", restricted=False),
            'roles = { Field = "keep-in" }',
            "'School' .3,600",
        ),
        (line([*SHED, SHED[0]], name="Pond"), "", "'Pond' .100 m²"),
        (line(SHED, name="No-fly wire"), "", "'No-fly wire' cannot be used .an open line"),
        (point(0, 0, name="No-fly mast"), "", "'No-fly mast' is a point with no size"),
        (point(0, 0, keep_out=True, radius_m=-1), "", "radius of 'point 1' is -1"),
        (point(0, 0, keep_out=True, radius_m="1,200"), "", "may be thousands"),
        ({**point(0, 0, name="NFZ"), "geometry": None}, "", "'NFZ' cannot be used .it has no shape"),
    ],
)
def test_a_feature_in_doubt_is_refused_by_name(tmp_path, feature, settings, cause):
    with pytest.raises(InputError, match=cause):
        load_site(site_toml(tmp_path, FIELD, feature, settings=settings))


def test_every_feature_is_used_or_named_as_left_out(tmp_path):
    features = [
        FIELD,
        polygon(SHED, [(12, 12), (14, 12), (14, 14)], name="Shed", keep_out=True),
        point(15, 15, name="Shed", keep_out=True),
        point(0, 0, name="Well", depth_m=9),
        line(SQUARE[:2], name="Road"),
        {**point(0, 0, name="Memo"), "geometry": None},
    ]
    left_out = {"hole 1 of Shed", "Shed (2)", "Road", "Memo"}
    assert {each.name for each in load_site(site_toml(tmp_path, *features)).left_out} == left_out | {"Well"}
    site = load_site(site_toml(tmp_path, *features, settings='points = "fence.geojson"'))
    assert {each.name for each in site.left_out} == left_out
    assert [feature.attributes for feature in site.lists["points"].features] == [
        {"name": "Well", "depth_m": 9}
    ]


def test_a_keep_out_file_gives_circles_and_closed_paths_and_leaves_out_far_zones(tmp_path):
    mast = point(-30, 0, name=[{"text": "Mast", "lang": "en-GB"}])
    mast["geometry"]["extent"] = {"subType": "Circle", "radius": 15}
    far = [polygon(np.add(SQUARE, (east, 0)).tolist(), name=f"{east}") for east in (2000, 30_000, 3_000_000)]
    tree = point(40, -40, name="Tree", **{"Radius (ft)": 10})
    site = with_keep_outs(tmp_path, mast, tree, line([*SHED, SHED[0]], name="Pond"), *far)
    assert [zone.name for zone in site.fence.keep_out] == ["Mast", "Tree", "Pond"]
    assert site.fence.free.area == pytest.approx(14_300 - np.pi * (15**2 + 3.048**2), abs=1)
    assert [each.name for each in site.left_out] == ["2000", "30000", "3000000"]


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (polygon(np.multiply(SQUARE, 500).tolist(), name="Zone"), "'Zone' reaches past the limit"),
        (point(25_000, 0, name="Zone", radius_m=30_000), "'Zone' reaches past the limit"),
        (polygon(np.add(SQUARE, 30_000).tolist()), "none of its areas is within 20 km"),
        (point(0, 0, name="Mast"), "'Mast' is a point with no size"),
        (line(SHED, name="Wire"), "'Wire' cannot be used"),
        ({"type": "Polygon", "coordinates": [lat_lon(SHED)]}, "likely swapped"),
    ],
)
def test_a_keep_out_that_cannot_be_used_is_a_refusal(tmp_path, feature, cause):
    with pytest.raises(InputError, match=cause):
        with_keep_outs(tmp_path, feature)


def test_a_table_gives_corners_or_circles_but_is_not_guessed_to_be_either(tmp_path):
    def with_table(text):
        return load_site(site_toml(tmp_path, FIELD, keep_out=text)).fence

    assert load_site(written(tmp_path / "a.csv", points_csv(SQUARE))).fence.free.area == pytest.approx(14_400)
    assert with_table([*SHED, SHED[0]]).free.area == pytest.approx(14_300)
    assert with_table("lat,lon,radius_m\n36.372,27.305,4").keep_out[0].circle[2] == 4
    with pytest.raises(InputError, match="may be corners or separate obstacles"):
        with_table(SHED)
    rows = [
        f"{name},{lat},{lon}" for name, ring in (("a", SQUARE), ("b", SHED)) for lat, lon in lat_lon(ring)
    ]
    with pytest.raises(InputError, match="'Zone' parts its rows into 2 areas"):
        load_site(written(tmp_path / "a.csv", "\n".join(["Zone,lat,lon", *rows])))

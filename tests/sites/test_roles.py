"""Nothing in a fence or keep-out file is dropped or joined on a guess."""

import zipfile

import numpy as np
import pytest
import shapely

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
    write_with_gdal,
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
        ("keep-out", ["School - do not fly", "DON'T FLY", "dont_fly", "Keep clear", "Off-limits", "Avoid"]),
        (None, ["Centre for Social Inclusion", "Unavoidable", "Goalkeep off"]),
        ("keep-in", ["Inclusion", "inclusion_2", "West inclusion area"]),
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
    site = load_site(written(tmp_path / "a.kml", kml_text(named("Document", "No-fly zones", shed), field)))
    assert (site.fence.keep_in.name, [zone.name for zone in site.fence.keep_out]) == ("Field", ["<b>shed"])


@pytest.mark.parametrize(("file", "layer"), [("a.geojson", "no_fly_zones"), ("nofly.geojson", None)])
@pytest.mark.parametrize("area", [FIELD, point(0, 0, name="Field", radius_m=50)])
def test_a_layer_or_file_of_keep_outs_is_no_flying_area(tmp_path, file, layer, area):
    with pytest.raises(InputError, match=r"holds only keep-outs \('Field'"):
        load_site(geojson(tmp_path / file, area, name=layer))


def test_a_files_name_does_not_count_against_the_marks_inside_it(tmp_path):
    path = geojson(tmp_path / "farm with no-fly.geojson", FIELD, polygon(SHED, keep_out=True))
    assert load_site(path).fence.free.area == pytest.approx(14_300, abs=1)


@pytest.mark.parametrize(
    ("names", "width_m"),
    [
        ((None, None), 120),
        (("Untitled", "Untitled"), 120),
        (('a "b" \\ c', "畑 = {x}"), 120),
        (("Field", "School field"), 120),
        (("Keep-in", "East paddock"), 120),
        (("West", "East paddock 2"), 150.02),
    ],
)
def test_the_line_that_is_shown_joins_only_what_is_named_like_a_field(tmp_path, names, width_m):
    seam = np.add(BESIDE, (0.02, 0)).tolist()
    path = geojson(tmp_path / "a.geojson", polygon(SQUARE, name=names[0]), polygon(seam, name=names[1]))
    assert with_the_line_shown(path).fence.free.area == pytest.approx(width_m * 120, abs=1)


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
        (FIELD | {"geometry": {"type": "Polygon", "coordinates": [lat_lon(SHED)]}}, "likely swapped"),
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


def placemark(name, ring, *more):
    return named("Placemark", name, *more, kml_polygon(ring))


def test_a_keep_in_mark_under_a_keep_out_folder_is_refused(tmp_path):
    def with_beside(name):
        text = kml_text(
            placemark("Field keep-in", SQUARE), named("Folder", "No-fly", placemark(name, BESIDE))
        )
        return load_site(written(tmp_path / "a.kml", text))

    assert with_beside("Centre for Social Inclusion").fence.free.area == pytest.approx(14_400, abs=1)
    with pytest.raises(InputError, match="'Inclusion zone' is marked keep-in, but is under 'No-fly'"):
        with_beside("Inclusion zone")


def test_a_keep_in_folder_does_not_reach_into_its_subfolders(tmp_path):
    inner = named("Folder", "Obstacles", placemark("Barn", SHED))
    path = written(
        tmp_path / "a.kml", kml_text(named("Folder", "Keep-in", placemark("Field", SQUARE), inner))
    )
    with pytest.raises(InputError, match=r"2 areas.*'Barn' \(100 m²\), 'Field' \(keep-in, 14,400 m²\)"):
        load_site(path)
    assert with_the_line_shown(path).fence.free.area == pytest.approx(14_300, abs=1)


@pytest.mark.parametrize("suffix", [".kml", ".kmz", ".geojson", ".shp", ".gpkg", ".zip"])
def test_the_name_of_a_whole_file_joins_nothing(tmp_path, suffix):
    shapes = {"Field": shapely.Polygon(SQUARE), "School": shapely.Polygon(BESIDE)}
    path = tmp_path / f"Farm keep-in{suffix}"
    if suffix in (".kml", ".kmz"):
        text = kml_text(placemark("Field", SQUARE), placemark("School", BESIDE)).replace("Site", path.name)
        members = {"doc.kml": written(path, text).read_bytes()}
    else:
        write_with_gdal(tmp_path / "a.shp" if suffix == ".zip" else path, shapes)
        members = {f"keep-in/{part.name}": part.read_bytes() for part in tmp_path.glob("a.*")}
    if suffix in (".kmz", ".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    assert with_the_line_shown(path).fence.free.area == pytest.approx(14_400, abs=1)


@pytest.mark.parametrize(
    "marks",
    [{"restrictio": "PROHIBITED"}, {"no_fly_zon": 1}, {"IS_KEEP_OU": "T"}, {"zone_cat_1": "NFZ"}],
)
def test_a_mark_whose_name_a_shapefile_cut_short_still_counts(tmp_path, marks):
    fence = load_site(site_toml(tmp_path, FIELD, polygon(SHED, **marks))).fence
    assert fence.free.area == pytest.approx(14_300, abs=1)


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([line(SQUARE, name="Walk")], "open line 'Walk'.*Walk = .keep-in., School = .keep-out."),
        ([line(SQUARE[:2]), line(SQUARE[2:])], "the lines 'line 1', 'line 2'"),
        ([point(*spot) for spot in SQUARE], "the points 'point 1'"),
    ],
)
def test_an_area_is_not_the_fence_for_being_the_only_one_left(tmp_path, others, cause):
    path = geojson(tmp_path / "a.geojson", polygon(BESIDE, name="School"), *others)
    with pytest.raises(InputError, match=cause):
        load_site(path)
    assert with_the_line_shown(path).fence.free.area == pytest.approx(3600, abs=1)


def test_a_hidden_area_is_the_fence_only_by_the_line_that_is_shown(tmp_path):
    path = written(tmp_path / "a.kml", kml_text(placemark("Old", SQUARE, "<visibility>0</visibility>")))
    assert with_the_line_shown(path).fence.free.area == pytest.approx(14_400, abs=1)


def test_roles_reach_every_part_of_a_shape_and_leave_no_namesake_joined(tmp_path):
    field, roles = polygon(SQUARE, keep_in=True), 'roles = { School = "keep-out" }'
    parts = [polygon(ring, name="School", keep_in=True) for ring in (SHED, BESIDE)]
    geometry = {"type": "MultiPolygon", "coordinates": [part["geometry"]["coordinates"] for part in parts]}
    site = load_site(site_toml(tmp_path, field, parts[0] | {"geometry": geometry}, settings=roles))
    assert site.fence.free.area == pytest.approx(14_300, abs=1)
    with pytest.raises(InputError, match=r'"School \(2\)" = "keep-out"'):
        load_site(site_toml(tmp_path, field, *parts, settings=roles))


def table(*groups):
    """Each group is a name, a type and spots. A name with spaces gives one word to each row."""
    rows = [
        f"{name},{kind},{lat},{lon}"
        for names, kind, spots in groups
        for name, (lat, lon) in zip(names.split() * len(spots), lat_lon(spots), strict=False)
    ]
    return "\n".join(["name,type,lat,lon", *rows])


@pytest.mark.parametrize(
    "groups",
    [
        [("Field", "boundary", SQUARE), ("Mast", "obstacle", [(-20, 0)])],
        [("SW SE NE NW", "", SQUARE), ("Mast", "", [(-20, 0)])],
        [("Oak Gate Stile Ash", "", SQUARE), ("Launch", "", [(-20, 0)])],
        [("1 2 3 4", "", SQUARE), ("5", "no-fly", [(-20, 0)])],
        [("Field", "", [*SQUARE, SQUARE[0]]), ("Mast", "", [(-20, 0)])],
    ],
)
def test_a_row_of_another_kind_is_no_corner(tmp_path, groups):
    site = with_the_line_shown(written(tmp_path / "a.csv", table(*groups)))
    assert (site.fence.free.area, site.left_out[0].name) == (pytest.approx(14_400, abs=1), groups[1][0])


def test_roles_confirm_a_corner_with_an_odd_name(tmp_path):
    written(tmp_path / "a.csv", table(("SW SE NE Gate", "", SQUARE)))
    site = load_site(written(tmp_path / "site.toml", 'fence = "a.csv"\nroles = { Gate = "keep-in" }'))
    assert site.fence.free.area == pytest.approx(14_400, abs=1)


def test_a_table_holds_several_areas_if_each_is_closed(tmp_path):
    with pytest.raises(InputError, match="2 areas: end each with its first row again"):
        load_site(
            written(tmp_path / "a.csv", table(("Field", "keep-in", SQUARE), ("Barn", "keep-out", SHED)))
        )
    barn, pond = [*SHED, SHED[0]], np.negative([*SHED, SHED[0]])
    text = table(("Field", "keep-in", [*SQUARE, SQUARE[0]]), ("Barn", "keep-out", barn))
    assert load_site(written(tmp_path / "a.csv", text)).fence.free.area == pytest.approx(14_300, abs=1)
    fence = load_site(site_toml(tmp_path, keep_out=table(("Barn", "", barn), ("Pond", "", pond)))).fence
    assert [zone.name for zone in fence.keep_out] == ["Barn", "Pond"]
    assert fence.free.area == pytest.approx(14_200, abs=1)


def test_a_circle_among_a_tables_corners_is_not_the_fence(tmp_path):
    text = points_csv(SQUARE).replace("lon", "lon,radius_m") + "mast,36.372,27.305,10"
    free_m2 = with_the_line_shown(written(tmp_path / "a.csv", text)).fence.free.area
    assert free_m2 == pytest.approx(14_400 - np.pi * 100, abs=1)


def test_roles_settle_a_picture_among_keep_outs_and_a_flag_in_doubt(tmp_path):
    written(tmp_path / "a.kml", kml_text(placemark("Barn", SHED), named("GroundOverlay", "Chart")))
    settings = 'keep_out = "a.kml"\nroles = { Chart = "ignore", Field = "keep-in" }'
    path = site_toml(tmp_path, polygon(SQUARE, name="Field", restricted="partly"), settings=settings)
    assert load_site(path).fence.free.area == pytest.approx(14_300, abs=1)

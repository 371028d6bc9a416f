import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import Fence, Origin, Zone
from covey.sites.site import load_site
from covey.sites.survey import MAX_FILE_BYTES, MAX_POINTS, MAX_VERTICES
from sites.site_files import SHED, SQUARE, geojson, lat_lon, polygon, site_toml

CLEAN = "name,lat,lon\nwell,36.3721,27.3052\ngate,36.3718,27.3047\n"


def test_a_px4_plan_gives_its_polygons_and_circle_latitude_first(shared):
    site = load_site(shared / "sites/zurich_fence.plan")
    area, disc = site.fence.keep_out
    assert (len(site.fence.keep_in.vertices), len(area.vertices), area.circle) == (4, 4, None)
    assert disc.circle[2] == pytest.approx(111.05, abs=0.01)
    assert site.origin.to_lat_lon(*disc.circle[:2]) == pytest.approx((47.3953064, 8.5428678), abs=1e-7)
    assert site.origin.alt_m == pytest.approx(489.338)


def test_a_google_earth_polygon_is_read_longitude_first(shared):
    site = load_site(shared / "sites/seattle_polygon.kml")
    sides = np.linalg.norm(np.diff(site.fence.keep_in.polygon.exterior.coords, axis=0), axis=1)
    assert sides == pytest.approx([115, 40, 115, 40], abs=3)
    assert (site.origin.lat_deg, site.origin.lon_deg) == pytest.approx((47.66, -122.1053), abs=1e-4)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("qgroundcontrol_sample", "holds no fence"),
        ("qgroundcontrol_sample_wrong_overall_version", "version 42"),
    ],
)
def test_plans_without_a_usable_fence_are_refused(shared, file, cause):
    with pytest.raises(InputError, match=cause):
        load_site(shared / f"sites/{file}.plan")


def test_only_what_a_plans_keep_in_areas_share_is_inside(tmp_path):
    fence = {
        "version": 2,
        "polygons": [{"inclusion": True, "polygon": lat_lon(SQUARE)}],
        "circles": [{"inclusion": True, "circle": {"center": lat_lon([(60, 0)])[0], "radius": 30}}],
    }
    (tmp_path / "a.plan").write_text(json.dumps({"fileType": "Plan", "version": 1, "geoFence": fence}))
    assert load_site(tmp_path / "a.plan").fence.free.area == pytest.approx(np.pi * 30**2 / 2, rel=0.01)


@pytest.mark.parametrize(
    "features",
    [
        [polygon(SQUARE, SHED)],
        [polygon(SQUARE), polygon(SHED, keep_out=True)],
        [polygon(SQUARE), polygon(SHED, inclusion=False)],
        [polygon(SHED, Name="No-fly: shed"), polygon(SQUARE)],
    ],
)
def test_geojson_keep_outs_are_holes_or_marked_features(tmp_path, features):
    fence = load_site(geojson(tmp_path / "a.geojson", *features)).fence
    assert fence.outside([(15, 15, 5), (0, 0, 5), (0, 0, 121), (61, 0, 5)]).tolist() == [1, 0, 1, 1]


def test_fields_side_by_side_are_joined_and_names_lose_their_control_characters(tmp_path):
    fields = [
        polygon(np.add(SQUARE, (east, 0)).tolist(), name="a\x00\n<b>", keep_in=True) for east in (0, 119)
    ]
    keep_in = load_site(geojson(tmp_path / "a.geojson", *fields)).fence.keep_in
    assert (keep_in.name, keep_in.polygon.area) == ("a <b>", pytest.approx(239 * 120, rel=1e-4))


def test_a_site_may_straddle_the_180th_meridian(tmp_path):
    feature = polygon(SQUARE, origin=Origin(lat_deg=-16.8, lon_deg=180, alt_m=0))
    assert load_site(geojson(tmp_path / "a.json", feature)).fence.free.area == pytest.approx(120**2, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "name;lat;lon\nwell;36,3721;27,3052\ngate;36,3718;27,3047\n",
        "\ufeffName,Lat,LONGITUDE\r\nwell,36.3721,27.3052\r\n\r\n,,\r\ngate,36.3718,27.3047",
        "Survey of 3 May, lat and lon\n\nlon\tlat\tname\n27.3052\t36.3721\twell\n27.3047\t36.3718\tgate\n",
        'name,Latitude (deg),Longitude (deg),note\nwell,"36,3721","27,3052","a, b"\n'
        "gate, 36.3718° N, 27.3047 E\n",
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    clean, saved = (load_site(site_toml(tmp_path, targets=one)).lists["targets"] for one in (CLEAN, text))
    assert saved.names == clean.names == ("well", "gate")
    assert (saved.enu_m == clean.enu_m).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lat,lon\nwell,36,3721,27,3052\n", "line 2 has more cells.*decimal commas"),
        ("36.3721,27.3052\n", "no header line"),
        ("lat,lon\n", "holds no points"),
        ("lat,lon,latitude\n1,2,3\n", "2 latitude columns"),
        (CLEAN + "pump,nan,27.305\n", "line 4, the latitude 'nan'"),
        (CLEAN + "pump,36.372\n", "line 4, the longitude ''"),
        (CLEAN + "far barn,36.38,27.305\n", "'far barn' at 36.380000, 27.305000 is outside the fence$"),
        (CLEAN + "antipode,-36.372,-152.695\n", "'antipode'.* is outside the fence"),
        (CLEAN + "pump,27.305,36.372\n", "'pump'.*likely swapped"),
        (CLEAN + "pump,127.305,36.372\n", "'pump'.*likely swapped"),
        (CLEAN + "pump,4025000,527000\n", "'pump'.*WGS 84"),
        pytest.param("lat,lon\n" + "36.372,27.305\n" * (MAX_POINTS + 1), "limit of 10,000 points", id="long"),
    ],
)
def test_bad_points_are_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_site(site_toml(tmp_path, targets=text))


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([polygon([(0, 0), (50, 50), (50, 0), (0, 50)], name="bow")], r"'bow' crosses itself, near 36\.372"),
        (
            [polygon(SQUARE, name="field"), polygon(SHED, name="shed")],
            r"'shed' \(100 m²\).*field = .keep-in., shed = .keep-out.",
        ),
        ([polygon(ring, role="keep-in") for ring in (SHED, np.add(SHED, 50).tolist())], "do not touch"),
        ([polygon(SHED, keep_out=True)], "only keep-outs"),
        ([polygon(SHED), polygon(SQUARE, keep_out=True)], "no place in it"),
        ([polygon([(0, 0), (50, 0)])], "fewer than three corners"),
        ([polygon([(0, 0), (90_000, 0), (0, 50)])], "limit of 20 km"),
        ([polygon([(east, east % 2) for east in range(MAX_VERTICES + 1)])], "limit of 10,000 vertices"),
    ],
)
def test_bad_fences_are_refused_by_name(tmp_path, features, cause):
    with pytest.raises(InputError, match=cause):
        load_site(geojson(tmp_path / "a.geojson", *features))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"targets": [(15, 15)]}, "'p0'.* in the keep-out 'shed'"),
        ({"pads": [(0, 0), (9, 0), (2, 0)]}, "'p0' and 'p2' are less than 2.5 m apart"),
        ({"pads": [(0, 0), (59, 0)]}, "'p1' is within 2 m of the fence"),
        ({"settings": "max_hieght_m = 30"}, "did you mean max_height_m"),
        ({"settings": "max_height_m = 2"}, "max_height_m must be"),
        ({"settings": 'pads = "gone.csv"'}, "cannot read .*gone.csv"),
    ],
)
def test_a_bad_site_toml_is_refused_by_name(tmp_path, lists, cause):
    with pytest.raises(InputError, match=cause):
        load_site(site_toml(tmp_path, polygon(SQUARE), polygon(SHED, name="shed", keep_out=True), **lists))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.kml", '<!DOCTYPE kml [<!ENTITY a "b">]><kml>&a;</kml>', "not valid KML"),
        ("a.kml", "<kml>", "not valid KML"),
        ("a.kmz", "", "cannot be unzipped"),
        ("a.shp", "", "companion 'a.shx' is missing"),
        ("a.gpkg", "", "not a GeoPackage"),
        ("a.gpx", "<kml/>", "not valid GPX"),
        ("a.vrt", "", "not a site .toml, or one of .plan"),
        ("a.json", "{}", "not GeoJSON"),
        ("a.json", '{"type": "FeatureCollection", "features": [1], "features": []}', "'features' twice"),
        ("a.plan", "", "not valid JSON"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a.json", " " * (MAX_FILE_BYTES + 1), "limit of 10 MB", id="large"),
    ],
)
def test_files_that_are_no_site_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        load_site(tmp_path / name)


KEYS = "type features geometry coordinates properties fileType geoFence polygons mission rings crs".split()  # noqa: SIM905
leaves = (
    st.none() | st.floats() | st.integers(0, 2) | st.sampled_from(["Plan", "Polygon", "Point", "Feature"])
)
junk = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS), inner))


@given(
    head=st.sampled_from([{}, {"fileType": "Plan", "version": 1}, {"type": "Polygon"}, {"type": "Feature"}]),
    tail=junk,
    key=st.sampled_from(KEYS),
)
def test_json_of_any_shape_gives_a_one_line_refusal(tmp_path, head, tail, key):
    (tmp_path / "a.json").write_text(json.dumps(head | {key: tail}))
    with pytest.raises(InputError, match=r"\A[^\n]+\Z"):
        load_site(tmp_path / "a.json")


@given(seed=st.integers(0, 10**6), most=st.integers(16, 64))
def test_a_coarse_fence_is_small_and_nowhere_tighter(seed, most):
    def blob(radius_m, east_m):
        spots = rng.uniform(0.7, 1, 60) * radius_m * np.exp(2j * np.pi * np.arange(60) / 60)
        return Zone.of(shapely.Polygon(np.column_stack([spots.real + east_m, spots.imag])))

    rng = np.random.default_rng(seed)
    fence = Fence(keep_in=blob(100, 0), keep_out=(blob(20, 30), Zone.round(-30, 0, 5, keep_in=False)))
    free, coarse = fence.free, fence.coarse(most)
    assert (
        sum(1 if zone.circle else len(zone.vertices) for zone in (coarse.keep_in, *coarse.keep_out)) <= most
    )
    assert coarse.free.covers(free)

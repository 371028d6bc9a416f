"""Files as crews' own tools save them. The field is 200 m by 160 m, about 35.9 N, 139.2 E."""

import json

import pytest

from commands.refusals import assert_refused

FREE_M2 = {
    32_000: "qgis_tokyo_datum.geojson qgis_flag_beside.kml ge_nested_document_nofly.kml"
    " ge_prohibited_beside.kml ge_flying_club.kml ge.kmz qgis.shp qgis_utm.geojson arcgis_esri.json"
    " ge_unbound_xsi.kml ge_path_outline.kml ge_bare_ring.kml corners.csv mp.poly mp.fen mp_fence.waypoints",
    31_400: "keepout_file_regional.toml ge_nofly_label_pin.kml",
    31_000: "keepout_file_path.toml",
    30_693: "keepout_file_ed318.toml",
    14_400: "qgc_survey_only.plan",
}
HEIGHTS_M = {
    (2, 8, 8): "litchi_csv above_ground_csv kml_pin_heights djilog_csv",
    (0, 0, 0): "hash_csv handheld_gpx qgis_xy_csv dms_csv prefix_csv qgc_rally_pads",
    (20, 20, 20): "qgc_waypoint_targets",
}
REFUSALS = {
    "ge_hidden_old.kml": "'Old plan' (hidden",
    "ge_document_nofly.kml": "holds only keep-outs",
    "qgis_layer_nofly.geojson": "holds only keep-outs",
    "ge_flying_club_two.kml": '"Chino Flying Field" = "keep-in", Paddock = "keep-in"',
    "rtk_height_csv.toml": "'Height' puts 'p0' 349 m up",
    "utm_csv.toml": 'crs = "EPSG:',
    "excel_ansi_csv.toml": "save it as UTF-8",
    "ge_euckr.kml": "save it as UTF-8",
}


def cases(table):
    return [(name, expected) for expected, names in table.items() for name in names.split()]


@pytest.fixture
def read(covey_cli, shared):
    return lambda name: json.loads(covey_cli("site", shared / "faults/sites" / name, "--json")[1])


@pytest.mark.parametrize(("name", "free_m2"), cases(FREE_M2))
def test_a_fence_is_in_place_and_of_its_size(read, name, free_m2):
    site = read(name)
    assert site["free_area_m2"] == pytest.approx(free_m2, abs=3)
    assert site["origin_deg"] == pytest.approx([35.9, 139.2], abs=1e-6)


@pytest.mark.parametrize(("name", "heights_m"), cases(HEIGHTS_M))
def test_points_are_in_place_and_at_their_heights(read, name, heights_m):
    (rows,) = read(f"{name}.toml")["points"].values()
    lat_deg, lon_deg, up_m = zip(*rows, strict=True)
    assert lat_deg == pytest.approx((35.8994592, 35.9004506, 35.8996395), abs=2e-6)
    assert lon_deg == pytest.approx((139.1992246, 139.1996677, 139.2006646), abs=2e-6)
    assert up_m == pytest.approx(heights_m, abs=0.02)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_file_in_doubt_is_refused_with_its_cause(covey_cli, shared, name):
    assert_refused(covey_cli("site", shared / "faults/sites" / name), REFUSALS[name])


def test_parcels_with_a_hairline_gap_are_joined_once_declared(covey_cli, shared, read, tmp_path):
    parcels = shared / "faults/sites/parcels_t0.geojson"
    roles = covey_cli("site", parcels)[2].partition("site TOML: ")[2]
    (tmp_path / "site.toml").write_text(f'fence = "{parcels}"\n{roles}')
    assert read(tmp_path / "site.toml")["free_area_m2"] == pytest.approx(41_600, abs=3)

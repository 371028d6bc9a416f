"""Points as people and their apps write them."""

import numpy as np
import pyproj
import pytest

from covey.errors import InputError
from covey.sites.measures import degrees
from covey.sites.site import load_site
from sites.site_files import HERE, coordinates, kml_text, lat_lon, named, site_toml, written

PLACE = f"{HERE.lat_deg},{HERE.lon_deg}"


def targets(folder, text, settings=""):
    return load_site(site_toml(folder, targets=text, settings=settings)).lists["targets"]


@pytest.mark.parametrize(
    "text",
    [
        "35°53'24\"S",
        "S 35° 53.4'",
        "35 53 24 s",
        "-35:53:24",
        "35º 53′ 24,0″ S",
        "35-53-24S",
        "S35.89",
        "−35,89°",
    ],
)
def test_an_angle_may_have_minutes_seconds_and_a_hemisphere(text):
    assert degrees(text, "NS") == pytest.approx(-35.89)


@pytest.mark.parametrize("text", ["35.89 E", "-35.89 S", "N35.89N", "35°61'", "35°53.4'24\"", "35.8 53", ""])
def test_an_angle_in_doubt_is_none(text):
    assert degrees(text, "NS") is None


def test_the_sign_of_an_angle_under_one_degree_is_kept():
    assert degrees("-0°30'", "EW") == degrees("0°30'W", "EW") == -0.5


@pytest.mark.parametrize(
    ("text", "height_m"),
    [
        ("X,Y\n27.305,36.372", 0),
        ("lat,lon\n36°22'19.2\"N,27°18.3'E", 0),
        (f"latitude,longitude,altitude(m),poi_latitude,poi_altitude(m)\n{PLACE},8,0,0", 8),
        (f"lat,lon,Height above ground (m),Altitude\n{PLACE},8,357", 8),
        (f"sep=,\nOSD.latitude,OSD.longitude,OSD.height [ft],OSD.altitude [ft]\n{PLACE},100,1200", 30.48),
        (f"lat,lon,height\n{PLACE},10 ft", 3.048),
        (f"lat,lon,AGL (cm)\n{PLACE},250", 2.5),
        (f"lat,lon,height_agl_m\n{PLACE},200", 200),
        (f"lat,lon,elevation\n{PLACE},357", 0),
    ],
)
def test_a_table_gives_its_place_and_its_height_in_the_unit_named(tmp_path, text, height_m):
    assert targets(tmp_path, text).enu_m[0] == pytest.approx([0, 0, height_m], abs=0.01)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (f"lat,lon,Height\n{PLACE},349", "", "'Height' puts 'point 1' 349 m up.*above sea level"),
        (f"lat,lon,Height\n{PLACE},62", "ground_alt_m = 60", "above sea level"),
        (f"lat,lon,height_ft\n{PLACE},3 m", "", "'3 m' is not a length in ft"),
        (f"lat,lon,height,height\n{PLACE},3,4", "", "heights that differ"),
        ("easting,northing\n527000,4025000", "", "'easting', 'northing' are not degrees.*crs = "),
        ("X,Y\n527000,4025000", "", "crs = "),
        ("X,Y\n-10000,-50000", 'crs = "EPSG:6677"', "X may be either axis"),
    ],
)
def test_a_column_in_doubt_is_refused_by_name(tmp_path, text, settings, cause):
    with pytest.raises(InputError, match=cause):
        targets(tmp_path, text, settings)


@pytest.mark.parametrize("header", ["Easting (m),Northing (m)", "X,Y"])
def test_the_sites_crs_places_a_projected_table_and_leaves_degrees_alone(tmp_path, header):
    east, north = pyproj.Transformer.from_crs(4326, 32635).transform(*lat_lon([(20, -30)])[0])
    path = site_toml(
        tmp_path, targets=f"{header}\n{east},{north}", pads=[(5, 5)], settings='crs = "EPSG:32635"'
    )
    site = load_site(path)
    assert [*site.lists["targets"].enu_m[0], *site.pads.enu_m[0]] == pytest.approx(
        [20, -30, 0, 5, 5, 0], abs=0.01
    )


def test_a_line_that_starts_with_a_hash_is_a_comment_only_if_it_is_no_point(tmp_path):
    text = f"# name, lat, lon\nname,lat,lon\n# by the gate\n# 2,{PLACE}\n"
    assert targets(tmp_path, text).names == ("# 2",)


def test_pads_are_on_the_ground_whatever_their_file_says(tmp_path):
    assert load_site(site_toml(tmp_path, pads=f"lat,lon,Height\n{PLACE},349")).pads.enu_m[0, 2] == 0


@pytest.mark.parametrize(
    ("mode", "height_m"), [("relativeToGround", 8), ("absolute", 0), ("clampToGround", 0)]
)
def test_a_pins_height_counts_if_it_is_above_the_ground(tmp_path, mode, height_m):
    pin = f"<Point><altitudeMode>{mode}</altitudeMode>{coordinates([(3, 4)], 8)}</Point>"
    written(tmp_path / "a.kml", kml_text(named("Placemark", "mast", pin)))
    site = load_site(site_toml(tmp_path, settings='points = "a.kml"'))
    assert site.lists["points"].enu_m == pytest.approx(np.array([(3, 4, height_m)]), abs=0.01)
    assert any("put on the ground" in note for note in site.notes) == (height_m == 0)


def test_gpx_waypoints_are_points_on_the_ground(tmp_path):
    waypoint = f'<wpt lat="{HERE.lat_deg}" lon="{HERE.lon_deg}"><ele>57</ele><name>畑 &amp; co</name></wpt>'
    written(tmp_path / "a.gpx", f"<gpx>{waypoint}</gpx>")
    points = load_site(site_toml(tmp_path, settings='points = "a.gpx"')).lists["points"]
    assert (points.names, points.enu_m[0]) == (("畑 & co",), pytest.approx([0, 0, 0], abs=0.01))

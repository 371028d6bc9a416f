"""Points as people and their apps write them."""

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from covey.errors import InputError
from covey.sites.formats import read_survey
from covey.sites.geometry import Origin
from covey.sites.measures import degrees, radius_m
from covey.sites.site import load_site
from sites.site_files import (
    HERE,
    coordinates,
    geojson,
    kml_text,
    lat_lon,
    named,
    point,
    site_toml,
    write_with_gdal,
    written,
)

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
        (f"lat,lon,Height (in)\n{PLACE},96", 2.438),
        (f"lat,lon,Height in feet\n{PLACE},10", 3.048),
        (f"lat,lon,height,unit\n{PLACE},60,ft", 18.288),
        (f"lat,lon,alt,Alt units,radius_unit\n{PLACE},60,Feet,NM", 18.288),
        (f"lat,lon,height_m,unit\n{PLACE},6,Team A", 6),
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
        (f"lat,lon,height,unit\n{PLACE},3,storeys", "", "'storeys', which is no known unit"),
        (f"lat,lon,height_m,height_unit\n{PLACE},3,ft", "", "give one unit"),
        ("Easting (m),Northing (m)\n308451,59229", 'crs = "EPSG:2263"', "are in m, and .* US survey foot"),
        ("X (ft),Y (ft)\n527000,4025000", 'crs = "EPSG:32635"', "are in ft, and .* metre"),
        ("Lat deg,Lat min,Lon deg,Lon min\n36,22.3,27,18.3", "", "minutes are in separate columns"),
        ("Lat,,Lon,\n36,22.3,27,18.3", "", "minutes are in separate columns"),
        ("Lat,N/S,Lon,E/W\n-36.372,N,27.305,E", "", "'-36.372' may be N or S"),
        ("Lat,Longitude (W)\n36.372,-27.305", "", "'-27.305' may be E or W"),
        ("Lat,N/S,Lon\n36.372,N,27.305", "", "'27.305' has no hemisphere"),
        ("Lat,N/S,Lon,E/W\n36.372,N,27.305,", "", "'' is not N, S, E or W"),
        (f"Lat,Lon,Hemisphere\n{PLACE},upper", "", "'upper' is not N, S, E or W"),
        ("name,lat,lon\n# 2,36.372,27.3o5", "", "line 2, the longitude '27.3o5'"),
        pytest.param("lat,lon\n" + "#\n" * 30_000, "", "limit of 20,000 rows", id="comments"),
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


@pytest.mark.parametrize(
    "text",
    [
        "Lat,N/S,Lon,E/W\n23.5,S,46.7,W",
        "Lat,,Lon,\n23.5,s,46.7,w",
        "Lat,Lon,Hemisphere\n23.5,-46.7,South",
        "Lat,Lon,Hemisphere\n-23.5,46.7,SW",
        "GPSLatitude,GPSLongitude,GPSLatitudeRef,GPSLongitudeRef\n23 30,46 42,S,W",
        "Latitude (S),Longitude (°W)\n23.5,46.7",
        "lat_south,lon_west\n23.5 S,46.7",
        "lat,lon,name\n-23.5,-46.7,E",
    ],
)
def test_a_hemisphere_may_be_in_a_column_or_a_heading(tmp_path, text):
    (feature,) = read_survey(written(tmp_path / "a.csv", text)).features
    assert feature.rings[0][0] == pytest.approx([-23.5, -46.7])


def test_a_radius_takes_its_unit_from_a_column(tmp_path):
    path = site_toml(tmp_path, keep_out=f"lat,lon,radius,units\n{PLACE},0.02,NM")
    assert load_site(path).fence.keep_out[0].circle[2] == pytest.approx(37.04)


def test_a_length_on_a_map_in_feet_must_name_its_unit(tmp_path):
    def radius(key):
        survey = read_survey(written(tmp_path / "a.csv", f"X,Y,{key}\n1000000,200000,100"), "EPSG:2263")
        return radius_m(survey, survey.features[0])

    assert radius("RADIUS_FT") == pytest.approx(30.48)
    with pytest.raises(InputError, match="rename it radius_ft or radius_m"):
        radius("RADIUS")
    york = Origin(lat_deg=40.7, lon_deg=-73.9)
    path = write_with_gdal(tmp_path / "a.shp", {"Mast": shapely.Point(0, 0)}, "EPSG:2263", york)
    assert read_survey(path).features[0].in_feet


@pytest.mark.filterwarnings("ignore:Normalized/laundered field name")
def test_a_height_whose_unit_a_shapefile_has_cut_off_is_refused(tmp_path):
    def height(key):
        lat, lon = map(float, PLACE.split(","))
        shapes, columns = shapely.to_wkb([shapely.Point(lon, lat)]), [np.array([60.0])]
        pyogrio.raw.write(tmp_path / "a.shp", shapes, columns, [key], geometry_type="Point", crs="EPSG:4326")
        return load_site(site_toml(tmp_path, settings='targets = "a.shp"')).lists["targets"].enu_m[0, 2]

    assert height("agl_ft") == pytest.approx(18.288)
    with pytest.raises(InputError, match="rename it agl_m or agl_ft"):
        height("height_agl_ft")


def test_a_remark_beside_height_m_is_no_height(tmp_path):
    geojson(tmp_path / "a.geojson", point(0, 0, height_m=8, height="tall"), point(5, 0, height="tall"))
    site = load_site(site_toml(tmp_path, settings='targets = "a.geojson"'))
    assert site.lists["targets"].enu_m[:, 2].tolist() == [8, 0]


def test_a_pin_marked_keep_out_stays_in_its_list_but_is_no_pad(tmp_path):
    pins = point(0, 0, name="gate", restricted="partly"), point(9, 0, name="shed", type="restricted")
    geojson(tmp_path / "a.geojson", *pins)
    site = load_site(site_toml(tmp_path, settings='ground_nodes = "a.geojson"'))
    assert site.lists["ground_nodes"].names == ("gate", "shed")
    assert load_site(site_toml(tmp_path, settings='pads = "a.geojson"')).pads.names == ("gate",)


def pin(name, east_m, mode="clampToGround", height=0):
    shape = f"<Point><altitudeMode>{mode}</altitudeMode>{coordinates([(east_m, 0)], height)}</Point>"
    return named("Placemark", name, shape)


def test_each_pin_whose_height_is_not_used_is_named(tmp_path):
    text = kml_text(pin("Mast", 0, "relativeToGround", 20), pin("Roof", 9, "absolute", 1620))
    written(tmp_path / "a.kml", text)
    site = load_site(site_toml(tmp_path, settings='targets = "a.kml"'))
    assert site.lists["targets"].enu_m[:, 2].tolist() == [20, 0]
    assert site.notes == ("a.kml: put on the ground, since 'elevation' gives no height above it: 'Roof'",)


@pytest.mark.parametrize("folders", [("Launch pads", "Targets"), ("Pads", "Roofs"), ("Yard", "targets")])
def test_folders_part_one_files_pads_from_its_targets(tmp_path, folders):
    pins = pin("A", 0), pin("Roof", 9)
    written(tmp_path / "a.kml", kml_text(*map(named, ["Folder"] * 2, folders, pins)))
    path = site_toml(tmp_path, settings='pads = "a.kml"\ntargets = "a.kml"')
    site = load_site(path)
    assert (site.pads.names, site.lists["targets"].names) == (("A",), ("Roof",))
    written(tmp_path / "a.kml", kml_text(*pins))
    with pytest.raises(InputError, match="gives 'A', 'Roof' to both pads and targets"):
        load_site(path)

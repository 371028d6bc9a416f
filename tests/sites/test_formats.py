"""Each format gives the fence that was drawn, where it was drawn."""

import json
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import Origin
from covey.sites.site import load_site
from sites.site_files import (
    HERE,
    SHED,
    SQUARE,
    coordinates,
    geojson,
    kml_polygon,
    kml_ring,
    kml_text,
    lat_lon,
    named,
    polygon,
    write_with_gdal,
    written,
)

FIELD = {"Field": shapely.Polygon(SQUARE)}
POND = [(-30, -30), (-10, -30), (-10, -10), (-30, -10)]
# A place where each is used. They have other datums, units, meridians and axis orders.
PLACES = {
    "EPSG:4326": (-16.8, 179.9995),
    "EPSG:4301": (35.9, 139.2),
    "EPSG:32654": (35.9, 139.2),
    "EPSG:6677": (35.9, 139.2),
    "EPSG:27700": (52.2, -2.9),
    "EPSG:2263": (40.7, -73.9),
    "EPSG:31467": (49.0, 9.1),
    "EPSG:27572": (47.0, 2.0),
    "EPSG:3857": (-33.9, 151.1),
}
WRITTEN = [(".kml", "EPSG:4326"), (".kmz", "EPSG:4326"), (".gpx", "EPSG:4326")] + [
    (suffix, crs) for suffix in (".geojson", ".shp", ".gpkg") for crs in PLACES
]


def free_m2(path):
    return pytest.approx(load_site(path).fence.free.area, abs=0.5)


@pytest.mark.parametrize(("suffix", "crs"), WRITTEN)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_a_random_fence_written_by_gdal_is_read_back_within_a_decimetre(tmp_path_factory, suffix, crs, seed):
    def blob(radius_m, middle):
        corners = rng.integers(5, 40)
        spots = middle + rng.uniform(0.6, 1, corners) * radius_m * np.exp(
            2j * np.pi * np.arange(corners) / corners
        )
        return shapely.Polygon(np.column_stack([spots.real, spots.imag]))

    rng = np.random.default_rng(seed)
    lat_deg, lon_deg = (-16.8, 179.5) if suffix in (".kml", ".kmz") else PLACES[crs]
    origin, radius_m = Origin(lat_deg=lat_deg, lon_deg=lon_deg, alt_m=0), rng.uniform(50, 2000)
    drawn = {"Field": blob(radius_m, 0), "No-fly barn": blob(radius_m / 10, radius_m / 4)}
    shapes = {
        name: shapely.LineString(area.exterior) if suffix == ".gpx" else area for name, area in drawn.items()
    }
    site = load_site(write_with_gdal(tmp_path_factory.mktemp("gdal") / f"a{suffix}", shapes, crs, origin))
    for zone, (name, area) in zip((site.fence.keep_in, *site.fence.keep_out), drawn.items(), strict=True):
        read = np.column_stack(origin.to_enu(*site.origin.to_lat_lon(*np.transpose(zone.vertices))))
        assert zone.name == name
        assert shapely.hausdorff_distance(shapely.Polygon(read), area) < 0.1


def test_an_older_datum_is_shifted_and_its_accuracy_is_said(tmp_path):
    """Near Tokyo, the shift is about 12" north and 12" west."""
    field = polygon(SQUARE, origin=Origin(lat_deg=35.65, lon_deg=139.75))
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::4301"}}
    site = load_site(geojson(tmp_path / "a.geojson", field, crs=crs))
    assert (site.origin.lat_deg, site.origin.lon_deg) == pytest.approx(
        (35.65 + 12 / 3600, 139.75 - 12 / 3600), abs=2e-4
    )
    assert "'Tokyo' to WGS 84 is good to" in site.notes[0]


@pytest.mark.parametrize(
    ("crs", "cause"),
    [
        ("EPSG:999999", "'EPSG:999999' is unknown"),
        ("site grid", "'site grid' is unknown"),
        ("EPSG:5703", "not that of a map"),
        ("EPSG:4301", "is not a place where 'Tokyo' is used"),
        (
            'GEOGCS["Old",DATUM["Old",SPHEROID["Bessel",6377397.155,299.15]],UNIT["degree",0.01745329252]]',
            "no shift",
        ),
    ],
)
def test_a_coordinate_system_in_doubt_is_refused(tmp_path, crs, cause):
    with pytest.raises(InputError, match=cause):
        load_site(
            geojson(tmp_path / "a.json", polygon(SQUARE), crs={"type": "name", "properties": {"name": crs}})
        )


def test_a_shapefile_without_its_prj_takes_the_sites_crs(tmp_path):
    write_with_gdal(tmp_path / "a.shp", FIELD, "EPSG:32635").with_suffix(".prj").unlink()
    with pytest.raises(InputError, match='crs = "EPSG'):
        load_site(tmp_path / "a.shp")
    site = load_site(written(tmp_path / "site.toml", 'fence = "a.shp"\ncrs = "EPSG:32635"'))
    assert (site.origin.lat_deg, site.origin.lon_deg) == (HERE.lat_deg, HERE.lon_deg)


@pytest.mark.parametrize("suffix", [".shp", ".shx", ".dbf"])
@pytest.mark.parametrize("kept_share", [0, 0.93])
def test_a_shapefile_that_is_cut_short_loses_no_keep_out(tmp_path, suffix, kept_share):
    path = write_with_gdal(tmp_path / "a.shp", FIELD | {"No-fly": shapely.Polygon(SHED)})
    content = path.with_suffix(suffix).read_bytes()
    path.with_suffix(suffix).write_bytes(content[: int(len(content) * kept_share)])
    with pytest.raises(InputError):
        load_site(path)


def test_the_layers_of_a_zip_or_a_geopackage_give_their_roles(tmp_path):
    for name, shapes, crs in (
        ("farm", FIELD, "EPSG:4326"),
        ("no_fly", {"Shed": shapely.Polygon(SHED)}, "EPSG:3857"),
    ):
        write_with_gdal(tmp_path / f"{name}.shp", shapes, crs)
        write_with_gdal(tmp_path / "a.gpkg", shapes, crs, layer=name)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for part in (*tmp_path.glob("farm.*"), *tmp_path.glob("no_fly.*")):
            archive.write(part, f"export/{part.name.upper()}")
    assert free_m2(tmp_path / "a.zip") == 14_300 == free_m2(tmp_path / "a.gpkg")


def test_a_geopackage_with_edits_in_its_journal_is_refused(tmp_path):
    written(tmp_path / "a.gpkg-wal", "edits")
    write_with_gdal(tmp_path / "b.gpkg", FIELD).rename(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match="close the program"):
        load_site(tmp_path / "a.gpkg")


def test_esri_json_gives_its_holes_and_attributes_in_web_mercator(tmp_path):
    def ring(spots):
        lat, lon = np.radians(lat_lon([*spots, spots[0]])).T
        return (6378137 * np.column_stack([lon, np.arcsinh(np.tan(lat))])).tolist()

    features = [
        {"attributes": {"Name": "Field"}, "geometry": {"rings": [ring(SQUARE[::-1]), ring(SHED)]}},
        {"attributes": {"KEEP_OUT": 1}, "geometry": {"rings": [ring(POND[::-1])]}},
    ]
    content = {"spatialReference": {"wkid": 102100}, "features": features}
    assert free_m2(written(tmp_path / "a.json", json.dumps(content))) == 13_900
    with pytest.raises(InputError, match="only some of the features"):
        load_site(written(tmp_path / "a.json", json.dumps(content | {"exceededTransferLimit": True})))


@pytest.mark.parametrize(
    "shape",
    [
        kml_polygon(SQUARE, f"<innerBoundaryIs>{kml_ring(SHED)}{kml_ring(POND)}</innerBoundaryIs>"),
        kml_ring(SQUARE)
        + "</Placemark><Placemark><name>No-fly</name>"
        + kml_polygon(SHED)
        + kml_polygon(POND),
        f"<LineString>{coordinates([*SQUARE, (-60.3, -60.3)])}</LineString></Placemark><Placemark>"
        '<ExtendedData><SchemaData><SimpleData name="keep_out">true</SimpleData></SchemaData></ExtendedData>'
        f"<MultiGeometry>{kml_ring(SHED)}<MultiGeometry>{kml_polygon(POND)}</MultiGeometry></MultiGeometry>",
    ],
    ids=["two holes in one boundary", "a bare ring and two polygons", "a path and data with no schema"],
)
def test_kml_that_gdal_alone_would_read_in_part_is_read_whole(tmp_path, shape):
    text = kml_text(named("Placemark", "Field", shape)).replace("<Document>", '<Document xsi:a="b">')
    assert free_m2(written(tmp_path / "a.KML", text.replace(",", ", "))) == 13_900


@pytest.mark.parametrize("position", ["27,305,36,372", "27.305,north", "27.305", "27.305,36.372x"])
def test_a_kml_position_that_is_not_one_is_refused(tmp_path, position):
    shape = kml_polygon(SQUARE).replace("<coordinates>", f"<coordinates>{position} ")
    with pytest.raises(InputError, match=f"in 'Field', '{position}' is not longitude,latitude"):
        load_site(written(tmp_path / "a.kml", kml_text(named("Placemark", "Field", shape))))


def test_kml_in_an_encoding_of_several_bytes_asks_for_utf_8(tmp_path):
    (tmp_path / "a.kml").write_bytes('<?xml version="1.0" encoding="Shift_JIS"?><kml>畑</kml>'.encode("sjis"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_site(tmp_path / "a.kml")


def test_a_kmz_gives_every_member_with_the_name_of_the_link_to_it(tmp_path):
    link = named("NetworkLink", "No-fly", "<Link><href>files/my%20zones.kml</href></Link>")
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("files/my zones.kml", kml_text(named("Placemark", "Shed", kml_polygon(SHED))))
        archive.writestr("doc.kml", kml_text(named("Placemark", "Field", kml_polygon(SQUARE)), link))
    assert free_m2(tmp_path / "a.kmz") == 14_300


@pytest.mark.parametrize(
    "geometry",
    [
        {"type": "Polygon", "coordinates": [[[27, 36], [27, "north"], [28, 36]]]},
        {"type": "Polygon", "coordinates": [[27, 36], [27, 37], [28, 36]]},
        {"type": "MultiPolygon", "coordinates": [polygon(SHED)["geometry"]["coordinates"], [[27, 36]]]},
        {"type": "Ellipse", "coordinates": [27, 36]},
    ],
)
def test_a_malformed_geojson_shape_is_refused_and_not_dropped(tmp_path, geometry):
    with pytest.raises(InputError, match=r"'Barn'|cannot be read whole"):
        load_site(
            geojson(
                tmp_path / "a.json",
                polygon(SQUARE),
                polygon(SHED, name="Barn", keep_out=True) | {"geometry": geometry},
            )
        )


def test_a_gpx_point_with_a_bad_position_is_refused(tmp_path):
    with pytest.raises(InputError, match="in 'gate', the lon ''"):
        load_site(written(tmp_path / "a.gpx", '<gpx><wpt lat="36"><name>gate</name></wpt></gpx>'))


def test_mission_planners_outlines_are_latitude_first_and_a_fen_starts_with_its_return_point(tmp_path):
    corners = [f"{lat} {lon}" for lat, lon in lat_lon([(0, 0), *SQUARE, SQUARE[0]])]
    assert free_m2(written(tmp_path / "a.fen", "\r\n".join(["#saved", *corners]))) == 14_400
    assert free_m2(written(tmp_path / "a.poly", "\n".join(corners[1:]).replace(".", ","))) == 14_400
    with pytest.raises(InputError, match="holds a return point"):
        load_site(written(tmp_path / "a.fen", "\n".join(corners[1:])))


def waypoints_file(path, *items):
    """Each item is a command, its first parameter and its spots."""
    rows = [(command, size, spot) for command, size, spots in items for spot in lat_lon(spots)]
    lines = [
        f"{index}\t0\t3\t{command}\t{size}\t0\t0\t0\t{lat}\t{lon}\t12\t1"
        for index, (command, size, (lat, lon)) in enumerate(rows)
    ]
    return written(path, "\n".join(["QGC WPL 110", *lines]))


@pytest.mark.parametrize("name", ["a.waypoints", "a.txt"])
def test_mission_planners_items_give_polygons_back_to_back_and_circles(tmp_path, name):
    items = (5000, 0, [(0, 0)]), (5001, 4, SQUARE), (5002, 4, SHED), (5002, 4, POND), (5004, 5, [(40, -40)])
    site = load_site(waypoints_file(tmp_path / name, *items))
    assert site.fence.free.area == pytest.approx(13_900 - np.pi * 25, abs=0.5)
    assert [each.name for each in site.left_out] == ["return point"]


@pytest.mark.parametrize(
    ("item", "cause"),
    [((5002, 5, SHED), "line 6 does not have the 5 vertices"), ((5005, 50, [(0, 0)]), "5005")],
)
def test_a_fence_item_in_doubt_is_refused(tmp_path, item, cause):
    with pytest.raises(InputError, match=cause):
        load_site(waypoints_file(tmp_path / "a.waypoints", (5001, 4, SQUARE), item))


def plan(path, **sections):
    def item(command, frame, spot, alt_m):
        return {"command": command, "frame": frame, "params": [0, 0, 0, None, *lat_lon([spot])[0], alt_m]}

    survey = {"complexItemType": "survey", "polygon": lat_lon(np.multiply(SQUARE, 0.5))}
    speed = {"command": 178, "frame": 2, "params": [1, 5, -1, 0, 0, 0, 0]}
    items = [item(22, 3, (0, 0), 10), speed, item(16, 3, (5, 0), 20), item(16, 0, (0, 5), 130), survey]
    mission = {"plannedHomePosition": [HERE.lat_deg, HERE.lon_deg, 100], "items": items}
    return written(path, json.dumps({"fileType": "Plan", "version": 1, "mission": mission, **sections}))


def test_a_plan_gives_its_rally_points_as_pads_and_its_waypoints_as_points(tmp_path):
    fence = {"version": 2, "polygons": [{"inclusion": True, "polygon": lat_lon(SQUARE)}]}
    plan(tmp_path / "a.plan", geoFence=fence, rallyPoints={"points": [[*lat_lon([(-9, 0)])[0], 30]]})
    site = load_site(written(tmp_path / "site.toml", 'fence = "a.plan"\npads = "a.plan"\ntargets = "a.plan"'))
    assert site.fence.free.area == pytest.approx(14_400, abs=1)
    assert site.pads.enu_m == pytest.approx(np.array([(-9, 0, 0)]), abs=0.01)
    assert site.lists["targets"].enu_m == pytest.approx(np.array([(5, 0, 20), (0, 5, 30)]), abs=0.01)
    assert [each.name for each in site.left_out] == ["item 1", "survey 5"]


def test_a_plan_with_no_fence_gives_its_survey_area_and_says_so(tmp_path):
    site = load_site(plan(tmp_path / "a.plan"))
    assert site.fence.free.area == pytest.approx(3600, abs=1)
    assert site.notes == ("a.plan: it has no geofence, so its survey area stands for one",)

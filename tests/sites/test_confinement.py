"""A site file opens no URL and no other file, and its limits hold however it is packed."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import shapely

from covey.errors import InputError
from covey.sites.geometry import Origin
from covey.sites.site import load_site
from covey.sites.survey import MAX_AREAS, MAX_FILE_BYTES, MAX_VERTICES
from sites.site_files import (
    SHED,
    SQUARE,
    geojson,
    kml_polygon,
    kml_text,
    named,
    polygon,
    write_with_gdal,
    written,
)

FIELD = named("Placemark", "Field", kml_polygon(SQUARE))


@pytest.fixture
def url():
    """The address of a server of the test's own, which must hear nothing."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    heard = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/other"
        server.shutdown()
    assert heard == []


@pytest.mark.parametrize("suffix", [".geojson", ".kml", ".kmz", ".gpx", ".gpkg", ".shp", ".zip", ".csv"])
def test_a_virtual_data_set_under_another_suffix_is_refused(tmp_path, url, suffix):
    write_with_gdal(tmp_path / "a.shp", {"Field": shapely.Polygon(SQUARE)})  # for its companions
    other = geojson(tmp_path / "other.geojson", polygon(SQUARE))
    for source in (other, f"/vsicurl/{url}"):
        layer = f'<OGRVRTLayer name="other"><SrcDataSource>{source}</SrcDataSource></OGRVRTLayer>'
        with pytest.raises(InputError):
            load_site(written(tmp_path / f"a{suffix}", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"))


def test_a_toml_cannot_name_a_url_or_one_of_gdals_paths(tmp_path, url):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.kml", kml_text(FIELD))
    for name in (f"{url}.kml", f"/vsicurl/{url}.gpkg", f"/vsizip/{tmp_path}/a.zip/a.kml", "a.zip!a.kml"):
        with pytest.raises(InputError, match="cannot read"):
            load_site(written(tmp_path / "site.toml", f'fence = "{name}"'))


def test_kml_links_are_named_and_not_followed(tmp_path, url):
    other = written(tmp_path / "other.kml", kml_text(named("Placemark", "No-fly", kml_polygon(SHED))))
    links = [
        named("NetworkLink", "More", f"<Link><href>{to}</href></Link>") for to in (url, other, other.name)
    ]
    styled = FIELD.replace("<Polygon>", f"<styleUrl>{url}#style</styleUrl><Polygon>")
    site = load_site(written(tmp_path / "a.kml", kml_text(styled, *links)))
    assert (site.fence.keep_out, [each.name for each in site.left_out]) == (
        (),
        ["More", "More (2)", "More (3)"],
    )
    with pytest.raises(InputError, match=r"the keep-out 'More' cannot be used \(a link"):
        load_site(written(tmp_path / "a.kml", kml_text(FIELD, named("Folder", "No-fly", *links))))


@pytest.mark.parametrize("kind", ["kml", "gpx"])
def test_xml_entities_are_refused(tmp_path, url, kind):
    text = f'<!DOCTYPE {kind} [<!ENTITY a SYSTEM "{url}">]><{kind}>&a;</{kind}>'
    with pytest.raises(InputError, match="DOCTYPE"):
        load_site(written(tmp_path / f"a.{kind}", text))


def test_a_crs_cannot_be_a_link_or_name_a_grid(tmp_path, url):
    link = {"type": "link", "properties": {"href": url, "type": "proj4"}}
    field = polygon(SQUARE)
    for features, members in (
        ([field], {"crs": link}),
        ([field | {"geometry": field["geometry"] | {"crs": link}}], {}),
    ):
        with pytest.raises(InputError, match="follows no link"):
            load_site(geojson(tmp_path / "a.json", *features, **members))
    for name in (url, f"+proj=longlat +ellps=bessel +nadgrids={url}"):
        with pytest.raises(InputError, match="is unknown"):
            load_site(geojson(tmp_path / "a.json", field, crs={"type": "name", "properties": {"name": name}}))
    prj = write_with_gdal(tmp_path / "a.shp", {"Field": shapely.Polygon(SQUARE)}).with_suffix(".prj")
    written(prj, prj.read_text().replace("]],PRIMEM", f'],EXTENSION["PROJ4_GRIDS","{url}"]],PRIMEM'))
    with pytest.raises(InputError, match="needs another file"):
        load_site(tmp_path / "a.shp")


def test_proj_fetches_no_grid_though_its_network_is_on(tmp_path, url):
    england = Origin(lat_deg=52.2, lon_deg=-2.9)
    path = write_with_gdal(tmp_path / "a.gpkg", {"Field": shapely.Polygon(SQUARE)}, "EPSG:27700", england)
    online = {
        "PROJ_NETWORK": "ON",
        "PROJ_NETWORK_ENDPOINT": url,
        "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path),
    }
    argv = [sys.executable, "-c", "from covey.commands.main import main; main()", "site", path, "--json"]
    done = subprocess.run(argv, env=os.environ | online, capture_output=True, check=True)
    assert json.loads(done.stdout)["origin_deg"] == pytest.approx([52.2, -2.9], abs=1e-4)


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE a RENAME TO b; CREATE VIEW a AS SELECT * FROM b",
        "ALTER TABLE gpkg_contents RENAME TO b; CREATE VIEW gpkg_contents AS SELECT * FROM b",
        "ALTER TABLE a ADD COLUMN large BLOB AS (zeroblob(1000))",
        "PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES"
        " ('table', 'b', 'b', 0, 'CREATE VIRTUAL TABLE b USING VirtualOGR(''other.geojson'')')",
    ],
)
def test_a_geopackage_may_hold_only_stored_tables(tmp_path, script):
    path = write_with_gdal(tmp_path / "a.gpkg", {"Field": shapely.Polygon(SQUARE)}, SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    with pytest.raises(InputError, match="is computed, not stored"):
        load_site(path)


@pytest.mark.parametrize(
    ("name", "members", "method", "cause"),
    [
        (
            "a.kmz",
            ["doc.kml", "more.kml"],
            zipfile.ZIP_DEFLATED,
            "unzipped, it is larger than the limit of 10 MB",
        ),
        ("a.zip", ["a.shp", "a.dbf"], zipfile.ZIP_DEFLATED, "unzipped, it is larger than the limit of 10 MB"),
        ("a.kmz", ["doc.kml"], zipfile.ZIP_BZIP2, "not deflated"),
        ("a.zip", ["zones.kml"], zipfile.ZIP_DEFLATED, "'zones.kml', and only Shapefiles are read"),
    ],
)
def test_the_size_limit_holds_for_what_is_zipped(tmp_path, name, members, method, cause):
    with zipfile.ZipFile(tmp_path / name, "w", method) as archive:
        for member in members:
            archive.writestr(member, " " * (MAX_FILE_BYTES // 2 + 1))
    with pytest.raises(InputError, match=cause):
        load_site(tmp_path / name)


def test_a_members_name_is_no_path(tmp_path):
    (tmp_path / "inner").mkdir()
    with zipfile.ZipFile(path := tmp_path / "inner/a.kmz", "w") as archive:
        archive.writestr("../doc.kml", kml_text(FIELD))
    assert load_site(path).fence.keep_in.name == "Field"
    assert [each.name for each in tmp_path.iterdir()] == ["inner"]


@pytest.mark.parametrize("suffix", [".kmz", ".shp", ".gpkg", ".geojson"])
def test_the_limits_on_vertices_and_areas_hold_in_every_format(tmp_path, suffix):
    def ragged(count):
        turns = np.exp(2j * np.pi * np.arange(count) / count)
        return {"Field": shapely.Polygon(np.column_stack([turns.real, turns.imag]) * 500)}

    site = load_site(write_with_gdal(tmp_path / f"most{suffix}", ragged(MAX_VERTICES)))
    assert len(site.fence.keep_in.vertices) == MAX_VERTICES
    with pytest.raises(InputError, match="limit of 10,000 vertices"):
        load_site(write_with_gdal(tmp_path / f"ragged{suffix}", ragged(MAX_VERTICES + 1)))
    sheds = {f"shed {index}": shapely.Polygon(SHED) for index in range(MAX_AREAS + 1)}
    with pytest.raises(InputError, match="limit of 500 areas"):
        load_site(write_with_gdal(tmp_path / f"sheds{suffix}", sheds))


def test_deep_kml_is_refused(tmp_path):
    with pytest.raises(InputError, match="nested too deeply"):
        load_site(written(tmp_path / "a.kml", kml_text("<Folder>" * 5000 + FIELD + "</Folder>" * 5000)))

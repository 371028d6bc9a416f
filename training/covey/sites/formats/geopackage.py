"""GeoPackages: every layer that has shapes."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from covey.files import read_bytes
from covey.sites.formats import gdal
from covey.sites.formats.crs import CoordinateSystem, check_wkt
from covey.sites.survey import MAX_FILE_BYTES, Survey, quoted

MAX_TABLES = 500  # GDAL opens the file again for each layer, and each has five tables or so
_MAGIC = b"SQLite format 3\0"
_VIEW = re.compile(r"CREATE\s+VIEW\s", re.IGNORECASE)
_SPATIAL_INDEX = re.compile(
    r"""CREATE VIRTUAL TABLE ("rtree_[^"]*"|'rtree_[^']*'|rtree_\w*) USING rtree ?\([\w\s,]*\)""",
    re.IGNORECASE,
)
_NOT_STORED = "its table {} is computed, not stored: export its layers to a new GeoPackage"


def read_geopackage(survey: Survey) -> None:
    content = read_bytes(survey.path, MAX_FILE_BYTES)
    if not content.startswith(_MAGIC):
        raise survey.refusal("it is not a GeoPackage")
    journal = Path(f"{survey.path}-wal")
    if journal.is_file() and journal.stat().st_size:
        raise survey.refusal("its latest edits may not be saved in it: close the program that has it open")
    with gdal.opened(survey, "GPKG", {".gpkg": content}) as dataset:
        try:
            _check_tables(survey, Path(dataset.path))
        except sqlite3.Error as error:
            raise survey.refusal(f"it is not a sound GeoPackage: {error!s:.200}") from None
        for name in dataset.spatial_layers():
            layer = dataset.read(name)
            if layer.shapes:
                undefined = '["undefined' in (layer.crs or "").lower()[:30]  # the standard's placeholders
                system = CoordinateSystem(survey, None if undefined else layer.crs)
                gdal.add_layer(survey, layer, system, (name,))


def _check_tables(survey: Survey, path: Path) -> None:
    """A view or a computed column can be of any size, and a virtual table can name another file."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        # Only stored tables have a root page.
        entries = (
            "SELECT lower(name), rootpage, sql FROM sqlite_master WHERE lower(type) IN ('table', 'view')"
        )
        tables = database.execute(entries).fetchall()
        survey.limit(len(tables), MAX_TABLES, "tables")
        views = set()
        for name, root_page, sql in tables:
            if root_page:
                columns = database.execute("SELECT 1 FROM pragma_table_xinfo(?) WHERE hidden", [name])
                plain = not columns.fetchone()
            elif _VIEW.match(sql):
                views.add(name)
                plain = not name.startswith("gpkg")
            else:
                plain = bool(_SPATIAL_INDEX.fullmatch(sql))
            if not plain:
                raise survey.refusal(_NOT_STORED.format(quoted(name)))
        layers = "SELECT table_name FROM gpkg_contents UNION SELECT table_name FROM gpkg_geometry_columns"
        for name in views.intersection(str(name).lower() for (name,) in database.execute(layers)):
            raise survey.refusal(_NOT_STORED.format(quoted(name)))
        for row in database.execute("SELECT * FROM gpkg_spatial_ref_sys"):
            check_wkt(survey, " ".join(map(str, row)))

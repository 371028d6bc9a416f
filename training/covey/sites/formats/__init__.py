"""One reader a format. Each adds its file's features to a `Survey`, and judges none of them."""

from importlib import import_module
from pathlib import Path

from covey.sites.survey import Survey

# Each is loaded when its format is met: GDAL is large, and a plan or a table does not need it.
_READERS = {
    "json_files.read_json": (".plan", ".geojson", ".json"),
    "kml.read_kml": (".kml",),
    "kml.read_kmz": (".kmz",),
    "gpx.read_gpx": (".gpx",),
    "shapefile.read_shapefile": (".shp",),
    "shapefile.read_zipped": (".zip",),
    "geopackage.read_geopackage": (".gpkg",),
    "mission_planner.read_outline": (".poly", ".fen"),
    "mission_planner.read_waypoints": (".waypoints",),
    "table.read_table": (".csv", ".tsv", ".txt"),
}


def read_survey(path: Path, crs: str | None = None) -> Survey:
    survey = Survey(path, crs)
    for reader, suffixes in _READERS.items():
        if path.suffix.lower() in suffixes:
            module, _, function = reader.partition(".")
            getattr(import_module(f"{__name__}.{module}"), function)(survey)
            return survey
    known = ", ".join(suffix for suffixes in _READERS.values() for suffix in suffixes)
    raise survey.refusal(f"it is not a site .toml, or one of {known}")

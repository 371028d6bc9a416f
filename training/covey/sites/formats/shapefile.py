"""Shapefiles, loose or zipped."""

from collections.abc import Mapping

from covey.files import read_bytes
from covey.sites.formats import gdal
from covey.sites.formats.archive import unzipped
from covey.sites.formats.crs import CoordinateSystem
from covey.sites.survey import MAX_FILE_BYTES, Survey, listed, quoted

_NEEDED = (".shp", ".shx", ".dbf")  # without the .dbf, nothing would mark its keep-outs
_COMPANIONS = (".shx", ".dbf", ".prj", ".cpg")
_OTHER_FORMATS = (".kml", ".kmz", ".geojson", ".json", ".gpkg", ".gpx", ".plan", ".csv", ".zip")
_MAGIC = (9994).to_bytes(4, "big")


def read_shapefile(survey: Survey) -> None:
    files = {".shp": read_bytes(survey.path, MAX_FILE_BYTES)}
    for suffix in _COMPANIONS:
        for path in map(survey.path.with_suffix, (suffix, suffix.upper())):
            if path.is_file():
                files[suffix] = read_bytes(path, MAX_FILE_BYTES)
    _read_layer(survey, survey.path.stem, files)


def read_zipped(survey: Survey) -> None:
    """Each Shapefile in the zip is a layer."""
    members = unzipped(survey, (".shp", *_COMPANIONS, *_OTHER_FORMATS))
    layers: dict[str, dict[str, bytes]] = {}
    for name, content in members.items():
        layers.setdefault(str(name.with_suffix("")), {})[name.suffix.lower()] = content
    if others := [name.name for name in members if name.suffix.lower() in _OTHER_FORMATS]:
        raise survey.refusal(f"it holds {listed(others)}, and only Shapefiles are read from a zip: unzip it")
    if not layers:
        raise survey.refusal("it holds no Shapefile")
    for layer, files in layers.items():
        _read_layer(survey, layer, files)


def _read_layer(survey: Survey, name: str, files: Mapping[str, bytes]) -> None:
    for suffix in _NEEDED:
        if suffix not in files:
            raise survey.refusal(f"its companion {quoted(name + suffix)} is missing")
    if not files[".shp"].startswith(_MAGIC):
        raise survey.refusal(f"{quoted(name + '.shp')} is not a Shapefile")
    # PROJ reads the .prj: GDAL would open any file that it names.
    system = CoordinateSystem(survey, files.get(".prj", b"").decode("utf-8-sig", "replace").strip())
    given = {suffix: files[suffix] for suffix in (*_NEEDED, ".cpg") if suffix in files}
    with gdal.opened(survey, "ESRI Shapefile", given) as dataset:
        layer = dataset.read()
    # The headers count the records. GDAL reads on without a .dbf that it cannot open.
    shapes = (len(files[".shx"]) - 100) // 8
    if int.from_bytes(files[".dbf"][4:8], "little") != shapes or not layer.fields:
        raise survey.refusal(f"{quoted(name + '.dbf')} is damaged, or belongs to another Shapefile")
    gdal.add_layer(survey, layer, system, tuple(name.split("/")))

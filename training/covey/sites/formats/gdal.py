"""Reads layers with GDAL.

GDAL picks a driver by a file's content, and some drivers follow URLs or open other files. So it never sees a
user's path: only a private copy, under a name of ours, of content that the format's reader has checked.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from covey.sites.formats.crs import CoordinateSystem
from covey.sites.survey import MAX_AREAS, MAX_FEATURES, Feature, Shape, Survey, name_of, quoted

_PREFIXES = {"GeoJSON": "GeoJSON:", "ESRIJSON": "ESRIJSON:"}  # these drivers can be asked for by name
_SHAPES: dict[str, Shape] = {"Polygon": "polygon", "LineString": "line", "Point": "point"}
# Any other warning may mean that a feature was dropped or changed.
_HARMLESS = re.compile(
    "Non closed ring|winding order|Measured \\(M\\)|too many members|user_version|Non-conformant content"
)


@dataclass(frozen=True)
class Layer:
    crs: str | None
    fields: list[str]
    shapes: list[Any]  # a shapely geometry or None for each feature
    attributes: list[dict[str, Any]]


@dataclass(frozen=True)
class Dataset:
    survey: Survey
    path: str
    driver: str

    def spatial_layers(self) -> list[str]:
        return [name for name, geometry_type in pyogrio.list_layers(self.path) if geometry_type]

    def read(self, layer: str | int = 0) -> Layer:
        if (driver := pyogrio.read_info(self.path, layer=layer)["driver"]) != self.driver:
            raise self.survey.refusal(f"it is {driver}, not {self.driver}")
        meta, _, shapes, columns = pyogrio.raw.read(
            self.path, layer=layer, max_features=MAX_FEATURES + 1, datetime_as_string=True
        )
        if shapes is None:
            raise self.survey.refusal("it holds no shapes")
        self.survey.limit(len(shapes), MAX_FEATURES, "features")
        rows: list[dict[str, Any]] = [{} for _ in shapes]
        for key, column in zip(meta["fields"], columns, strict=True):
            for row, value in zip(rows, column.tolist(), strict=True):
                if value is not None and value == value:  # a number's gap is NaN
                    row[key] = value
        return Layer(
            meta["crs"], list(meta["fields"]), shapely.from_wkb(shapes, on_invalid="fix").tolist(), rows
        )


@contextmanager
def opened(survey: Survey, driver: str, files: Mapping[str, bytes]) -> Iterator[Dataset]:
    """`files` maps suffixes to content: the data set's own first, then its companions'."""
    with TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        paths = [Path(folder, f"site{suffix}") for suffix in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.write_bytes(content)
        try:
            yield Dataset(survey, _PREFIXES.get(driver, "") + str(paths[0]), driver)
            faults = [str(each.message) for each in caught if each.category is RuntimeWarning]
            faults = [fault for fault in faults if not _HARMLESS.search(fault)]
        except (DataSourceError, DataLayerError, shapely.errors.ShapelyError, NotImplementedError) as error:
            faults = [str(error)]
        except (UnicodeError, LookupError):
            faults = ["its text is not in the encoding that it names: save it as UTF-8"]
    for fault in faults[:1]:
        raise survey.refusal(f"it cannot be read whole: {fault.replace(str(paths[0]), 'the file'):.200}")


def check_whole(survey: Survey, labels: Feature, shape: Any, positions: int) -> None:
    """GDAL skips a ring or a part that it cannot read, and says nothing. `positions` counts distinct ones."""
    if len(set(map(tuple, shapely.get_coordinates(shape).tolist()))) != positions:
        raise survey.refusal(f"the shape of {quoted(name_of(labels) or 'a feature')} is malformed")


def add_layer(survey: Survey, layer: Layer, system: CoordinateSystem, folders: tuple[str, ...] = ()) -> None:
    for shape, attributes in zip(layer.shapes, layer.attributes, strict=True):
        add_shape(survey, Feature(attributes, folders), shape, system)


def add_shape(
    survey: Survey, labels: Feature, shape: Any, system: CoordinateSystem, z_key: str = "z"
) -> None:
    """Each part of a multi-part shape is a feature. A point's third coordinate is the attribute `z_key`."""
    if shape is None or shape.is_empty:
        survey.add(labels)
    elif shape.geom_type not in _SHAPES:
        survey.limit(shapely.get_num_geometries(shape), MAX_FEATURES, "features")
        for part in shape.geoms:
            add_shape(survey, labels, part, system, z_key)
    else:
        if shape.geom_type == "Point" and shape.has_z and np.isfinite(shape.z):
            labels = replace(labels, attributes={z_key: shape.z, **labels.attributes})
        rings: Sequence[Any] = shapely.get_rings(shape) if shape.geom_type == "Polygon" else [shape]
        survey.limit(len(rings), MAX_AREAS, "areas")
        lat_lon = [system.to_lat_lon(shapely.get_coordinates(ring)) for ring in rings]
        survey.add(labels, _SHAPES[shape.geom_type], lat_lon)

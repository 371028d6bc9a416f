"""Small sites for flights, written as a crew would write them."""

import json

import numpy as np

from covey.sites.geometry import Origin


def _lon_lat(spots, origin=None):
    return np.column_stack((origin or Origin()).to_lat_lon(*np.transpose(spots))[::-1]).tolist()


def write_site(folder, half_m, pads, keep_out=None, settings="", origin=None):
    """A square field. `keep_out` is a box: west, south, east and north."""

    def box(west, south, east, north, **properties):
        ring = _lon_lat([(west, south), (east, south), (east, north), (west, north), (west, south)], origin)
        return {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }

    features = [box(-half_m, -half_m, half_m, half_m)]
    features += [box(*keep_out, name="barn", keep_out=True)] if keep_out else []
    (folder / "field.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    rows = "".join(f"p,{lat:.9f},{lon:.9f}\n" for lon, lat in _lon_lat(pads, origin))
    (folder / "pads.csv").write_text("name,lat,lon\n" + rows)
    (folder / "site.toml").write_text(f'fence = "field.geojson"\npads = "pads.csv"\n{settings}')
    return folder / "site.toml"


def block(columns, rows, spacing_m, corner_m):
    return [(corner_m + spacing_m * x, corner_m + spacing_m * y) for x in range(columns) for y in range(rows)]

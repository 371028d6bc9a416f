"""Small site files, drawn in metres."""

import json

import numpy as np
import pyogrio
import pyproj
import shapely

from covey.sites.geometry import Origin

HERE = Origin(lat_deg=36.372, lon_deg=27.305, alt_m=0)
SQUARE = [(-60, -60), (60, -60), (60, 60), (-60, 60)]
SHED = [(10, 10), (20, 10), (20, 20), (10, 20)]
BESIDE = [(60, -60), (90, -60), (90, 60), (60, 60)]


def lat_lon(spots, origin=HERE):
    return np.column_stack(origin.to_lat_lon(*np.array(spots, float).T)).tolist()


def polygon(ring, *holes, origin=HERE, **properties):
    rings = [[spot[::-1] for spot in lat_lon([*one, one[0]], origin)] for one in (ring, *holes)]
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": "Polygon", "coordinates": rings},
    }


def line(spots, **properties):
    geometry = {"type": "LineString", "coordinates": [spot[::-1] for spot in lat_lon(spots)]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def point(east, north, **properties):
    geometry = {"type": "Point", "coordinates": lat_lon([(east, north)])[0][::-1]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def coordinates(spots, height=0):
    return "<coordinates>{}</coordinates>".format(
        " ".join(f"{lon},{lat},{height}" for lat, lon in lat_lon(spots))
    )


def kml_ring(ring):
    return f"<LinearRing>{coordinates([*ring, ring[0]])}</LinearRing>"


def kml_polygon(ring, more=""):
    return f"<Polygon><outerBoundaryIs>{kml_ring(ring)}</outerBoundaryIs>{more}</Polygon>"


def named(tag, name, *children):
    return f"<{tag}><name>{name}</name>{''.join(children)}</{tag}>"


def kml_text(*children):
    return f'<kml xmlns="http://www.opengis.net/kml/2.2">{named("Document", "Site", *children)}</kml>'


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def write_with_gdal(path, shapes, crs="EPSG:4326", origin=HERE, layer=None, **options):
    """`shapes` maps names to shapely geometries in metres."""
    projection = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)

    def projected(spots):
        return np.column_stack(projection.transform(*np.array(lat_lon(spots, origin)).T[::-1].tolist()))

    geometries = shapely.transform(list(shapes.values()), projected)
    drivers = {".kml": "KML", ".kmz": "LIBKML", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}
    pyogrio.raw.write(
        path,
        shapely.to_wkb(geometries),
        [np.array(list(shapes), object)],
        ["name"],
        layer=layer,
        driver=drivers.get(path.suffix, path.suffix[1:].upper()),
        geometry_type=geometries[0].geom_type,
        crs=crs,
        **options,
    )
    return path


def geojson(path, *features, **members):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return path


def points_csv(spots):
    return "name,lat,lon\n" + "".join(f"p{i},{lat},{lon}\n" for i, (lat, lon) in enumerate(lat_lon(spots)))


def site_toml(folder, *features, settings="", **lists):
    """Each list is spots in metres, or a CSV's text."""
    geojson(folder / "fence.geojson", *(features or [polygon(SQUARE)]))
    for key, content in lists.items():
        text = content if isinstance(content, str) else points_csv(content)
        (folder / f"{key}.csv").write_bytes(text.encode())
    names = "".join(f'{key} = "{key}.csv"\n' for key in lists)
    (folder / "site.toml").write_text(f'fence = "fence.geojson"\n{names}{settings}')
    return folder / "site.toml"

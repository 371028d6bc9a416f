"""Coordinate systems, and the way from each to WGS 84. PROJ gets no file or URL to open."""

import re
from functools import cached_property

import numpy as np
import pyproj
from pyproj.exceptions import ProjError

from covey.policy.spec import Floats
from covey.sites.survey import Survey, quoted

WGS84 = "EPSG:4326"
USUAL_ACCURACY_M = 1.0  # a datum shift that is less sure than this is worth a note
AREA_SLACK_DEG = 5.0  # a projection is often used some way past its own zone
ASK_FOR_CRS = 'give its coordinate system in a site TOML, as in crs = "EPSG:32654"'

_CODE = re.compile(r"\b(EPSG|ESRI|OGC|IGNF)[:/]+(?!def\b)(?:[\d.]+[:/])?(\w+)", re.IGNORECASE)
_WKT = re.compile(r"\s*\w+\s*\[")
_NAMES_A_FILE = re.compile(
    r'PARAMETERFILE|PROJ4_GRIDS|"PROJ[ -]|(grids|init|file|model)\s*=(?!@null\s)', re.IGNORECASE
)


def check_wkt(survey: Survey, wkt: str) -> None:
    if _NAMES_A_FILE.search(wkt):
        raise survey.refusal("its coordinate system needs another file: save it in WGS 84")


class CoordinateSystem:
    """Named by a code, as in EPSG:32654 or its URN, or given as WKT. None is the site TOML's."""

    def __init__(self, survey: Survey, given: str | None) -> None:
        self._survey, self._noted = survey, False
        if not (given := given or survey.crs):
            raise survey.refusal(f"it does not say what its coordinates are: {ASK_FOR_CRS}")
        try:
            if _WKT.match(given):
                check_wkt(survey, given)
                self.crs = pyproj.CRS.from_wkt(given).to_2d()
            elif code := _CODE.search(given):
                self.crs = pyproj.CRS.from_authority(code[1].upper(), code[2]).to_2d()
            else:
                raise ProjError(given)
        except ProjError:
            raise survey.refusal(
                f"the coordinate system {quoted(given)} is unknown: name it by its code, as in EPSG:32654"
            ) from None
        if not (self.crs.is_geographic or self.crs.is_projected):
            raise survey.refusal(f"its coordinate system, {quoted(self.crs.name)}, is not that of a map")

    def to_lat_lon(self, x_y: Floats) -> Floats:
        """[n, 2], from easting and northing, or from longitude and latitude."""
        if self._is_wgs84:
            return x_y[:, ::-1]
        was_online = pyproj.network.is_network_enabled()
        pyproj.network.set_network_enabled(False)  # or PROJ_NETWORK=ON would fetch a datum's grid
        try:
            lon_deg, lat_deg = self._transformer.transform(*x_y.T.tolist())
            lat_lon = np.column_stack([lat_deg, lon_deg])
            self._check_place(x_y, lat_lon)
            self._note_accuracy()
        except ProjError:
            raise self._survey.refusal(
                f"no shift from its datum, in {quoted(self.crs.name)}, to WGS 84 is known: save it in WGS 84"
            ) from None
        finally:
            pyproj.network.set_network_enabled(was_online)
        return lat_lon

    @cached_property
    def _is_wgs84(self) -> bool:
        return self.crs.equals(WGS84, ignore_axis_order=True)

    @cached_property
    def _transformer(self) -> pyproj.Transformer:
        # A "ballpark" one ignores the datum, and can be hundreds of metres out.
        return pyproj.Transformer.from_crs(self.crs, WGS84, always_xy=True, allow_ballpark=False)

    def _check_place(self, x_y: Floats, lat_lon: Floats) -> None:
        """Coordinates that land far from where their system is used were not given in that system."""
        wrong = ~np.isfinite(lat_lon).all(axis=1)
        if not wrong.any() and (area := self.crs.area_of_use):
            lat_deg, lon_deg = lat_lon.T
            width_deg = area.east - area.west + 360 * (area.east < area.west)
            wrong = (lat_deg < area.south - AREA_SLACK_DEG) | (lat_deg > area.north + AREA_SLACK_DEG)
            wrong |= (lon_deg - area.west + AREA_SLACK_DEG) % 360 > width_deg + 2 * AREA_SLACK_DEG
        for x, y in x_y[wrong][:1]:
            raise self._survey.refusal(
                f"{x:.10g}, {y:.10g} is not a place where {quoted(self.crs.name)} is used:"
                " check the coordinate system, and the order of the two"
            )

    def _note_accuracy(self) -> None:
        if self._noted:
            return
        self._noted = True
        accuracy_m = self._transformer.accuracy
        if accuracy_m < 0:  # PROJ chose among several by place
            accuracy_m = self._transformer.get_last_used_operation().accuracy
        if accuracy_m > USUAL_ACCURACY_M:
            self._survey.note(f"the shift from {quoted(self.crs.name)} to WGS 84 is good to {accuracy_m:g} m")

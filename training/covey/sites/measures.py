"""Angles and lengths as people write them, and the headings that say what they are."""

import math
import re
import unicodedata
from functools import lru_cache

from covey.sites.survey import Feature, Survey, listed, quoted, text_of

METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("usft", "ftus"), 1200 / 3937),
    **dict.fromkeys(("in", "inch", "inches"), 0.0254),
    **dict.fromkeys(("yd", "yard", "yards"), 0.9144),
    "mm": 0.001,
    "cm": 0.01,
    "km": 1000.0,
    **dict.fromkeys(("nm", "nmi"), 1852.0),  # nautical miles
}
UNIT = f"(?:(?:in)?(?P<unit>{'|'.join(METRES)}))?"
SHAPEFILE_KEY_LENGTH = 10

_DECIMAL = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_NUMBER = rf"{_DECIMAL}(?:E[+-]?\d+)?"
_LENGTH = re.compile(rf"([+-]?{_NUMBER}) ?([A-Z]*)", re.ASCII)
_ANGLE = re.compile(
    rf"(?P<before>[NSEW]?) ?(?P<sign>[+-]?)(?:(?P<decimal>{_NUMBER}) ?°?"
    rf"|(?P<degrees>\d+)(?: ?[°:-] ?| )(?P<minutes>{_DECIMAL})"
    rf"(?: ?'?|(?: ?[':-] ?| )(?P<seconds>{_DECIMAL}) ?(?:\"|'')?)) ?(?P<after>[NSEW]?)",
    re.ASCII,
)
_TYPED = str.maketrans("−–º˚′’‘´″”“", "--°°''''\"\"\"")
_WORD = re.compile(r"[A-ZÀ-Þ]+s?(?![a-zß-ÿ])|[A-ZÀ-Þ]?[a-zß-ÿ]+|\d+")
_SIZES = {"radius": re.compile(f"radius{UNIT}"), "sigma": re.compile(f"(?:sigma|σ){UNIT}")}
_UNIT_KEY = re.compile("(?P<before>.*?)(units?(ofmeasure)?|uom|uni$)(?P<after>.*)")  # a Shapefile cuts names
_MEASURED = {
    "radius": "radius|rad|distance|horizontal",
    "sigma": "sigma|distance|horizontal",
    "height": "height|altitude|alt|agl|vertical",
}


def words(text: str) -> str:
    """In lower case with single spaces: "NoFly_zone2" is "no fly zone 2"."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text))).lower()


@lru_cache(1024)
def heading(text: str) -> str:
    """A column's or an attribute's name, without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text.translate(_TYPED)).lower())


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text.translate(_TYPED)).upper().split())


def _float(digits: str | None) -> float:
    return float((digits or "0").replace(",", "."))


def degrees(text: str, hemispheres: str) -> float | None:
    """Decimal degrees, or degrees, minutes and seconds. `hemispheres` is "NS" or "EW"."""
    if not (found := _ANGLE.fullmatch(_plain(text))):
        return None
    letter = found["before"] + found["after"]
    minutes, seconds = _float(found["minutes"]), _float(found["seconds"])
    if letter and (letter not in tuple(hemispheres) or found["sign"] == "-"):
        return None
    if max(minutes, seconds) > 60 or (found["seconds"] and not minutes.is_integer()):
        return None
    size = _float(found["decimal"] or found["degrees"]) + minutes / 60 + seconds / 3600
    return -size if found["sign"] == "-" or letter == hemispheres[1] else size


def number(text: str) -> float | None:
    found = _LENGTH.fullmatch(_plain(text))
    return _float(found[1]) if found and not found[2] else None


def metres(survey: Survey, feature: Feature, key: str, unit: str | None) -> float:
    """A radius, a sigma or a height, in the unit that its heading, its value or a column of units names."""
    value = feature.attributes[key]
    measure = next((size for size, pattern in _SIZES.items() if pattern.fullmatch(heading(key))), "height")
    if not (found := _LENGTH.fullmatch(_plain(text_of(value)))):
        raise survey.refusal(f"{described(feature, key)} is not a length in {unit or 'metres'}")
    units = [name for name in (unit, found[2].lower(), *_units_for(feature, _MEASURED[measure])) if name]
    units = units or _units_for(feature, "")
    if not units and feature.in_feet and _float(found[1]):
        raise survey.refusal(
            f"{described(feature, key)} has no unit, and its coordinate system is not in metres:"
            f" rename it {measure}_ft or {measure}_m"
        )
    if not units and len(key) == SHAPEFILE_KEY_LENGTH and survey.path.suffix.lower() in (".shp", ".zip"):
        raise survey.refusal(
            f"{described(feature, key)} may have lost its unit, since a Shapefile cuts names:"
            " rename it agl_m or agl_ft"
        )
    factors = {METRES.get(name) for name in units} or {1.0}
    if len(factors) > 1:
        raise survey.refusal(f"{described(feature, key)} is not a length in {units[0]}: give one unit")
    if not (factor := factors.pop()):
        raise survey.refusal(
            f"{described(feature, key)} is in {quoted(units[0])}, which is no known unit:"
            f" give it as {measure}_m"
        )
    return _float(found[1]) * factor


def _units_for(feature: Feature, measured: str) -> list[str]:
    """What columns such as `radius_unit` say, or with nothing `measured`, a plain `unit`."""
    return [
        heading(text) or text
        for key, value in feature.attributes.items()
        if (found := _UNIT_KEY.fullmatch(heading(key)))
        and re.fullmatch(f"({measured})+", found["before"] + found["after"])
        and (text := text_of(value))
    ]


def radius_m(survey: Survey, feature: Feature) -> float | None:
    """What makes a point a circle. A heading that names its unit wins over one that does not."""
    if feature.shape != "point" or not (units := _size_keys(feature, "radius")):
        return None
    key = min(units, key=lambda key: units[key] is None)
    return _size_m(survey, feature, key, units[key])


def sigma_m(survey: Survey, feature: Feature) -> float | None:
    """The standard deviation of a prior's point."""
    units = _size_keys(feature, "sigma")
    sigmas = [_size_m(survey, feature, key, unit) for key, unit in units.items()]
    if sigmas and not math.isclose(min(sigmas), max(sigmas), rel_tol=0.01):
        raise survey.refusal(f"{quoted(feature.name)} has sigmas that differ: {listed([*units])}")
    return sigmas[0] if sigmas else None


def _size_keys(feature: Feature, size: str) -> dict[str, str | None]:
    """The attributes that give it, each with the unit that its heading names."""
    return {
        key: found["unit"]
        for key, value in feature.attributes.items()
        if (found := _SIZES[size].fullmatch(heading(key))) and text_of(value)
    }


def _size_m(survey: Survey, feature: Feature, key: str, unit: str | None) -> float:
    check_comma(survey, feature, key)
    return metres(survey, feature, key, unit)


def check_comma(survey: Survey, feature: Feature, key: str) -> None:
    if isinstance(value := feature.attributes[key], str) and re.match(r"\s*[1-9]\d{0,2},\d{3}(?!\d)", value):
        raise survey.refusal(f"{described(feature, key)} may be thousands or a decimal: drop the comma")


def described(feature: Feature, key: str) -> str:
    return f"in {quoted(feature.name)}, the {quoted(key)} of {quoted(text_of(feature.attributes[key]))}"

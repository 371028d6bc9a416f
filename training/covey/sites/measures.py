"""Angles and lengths as people write them, and the headings that say what they are."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from covey.sites.survey import Feature, Survey, quoted, text_of

_METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    "cm": 0.01,
    "km": 1000.0,
    "nm": 1852.0,  # nautical miles
}
UNIT = f"(?:in)?(?P<unit>{'|'.join(_METRES)})?"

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
_RADIUS = re.compile(f"radius{UNIT}")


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
    """An attribute, in the unit that its heading or its value names, and else in metres."""
    value = feature.attributes[key]
    found = _LENGTH.fullmatch(_plain(text_of(value)))
    factors = {_METRES.get(name) for name in (unit, found and found[2].lower()) if name} or {1.0}
    if not found or len(factors) > 1 or not (factor := factors.pop()):
        raise survey.refusal(f"{_described(feature, key, value)} is not a length in {unit or 'metres'}")
    return _float(found[1]) * factor


def radius_m(survey: Survey, feature: Feature) -> float | None:
    """What makes a point a circle. A heading that names its unit wins over one that does not."""
    if feature.shape != "point":
        return None
    units = {
        key: found["unit"]
        for key, value in feature.attributes.items()
        if (found := _RADIUS.fullmatch(heading(key))) and text_of(value)
    }
    if not units:
        return None
    key = min(units, key=lambda key: units[key] is None)
    if isinstance(value := feature.attributes[key], str) and re.match(r"\s*[1-9]\d{0,2},\d{3}(?!\d)", value):
        raise survey.refusal(
            f"{_described(feature, key, value)} may be thousands or a decimal: drop the comma"
        )
    return metres(survey, feature, key, units[key])


def _described(feature: Feature, key: str, value: Any) -> str:
    return f"in {quoted(feature.name)}, the {quoted(key)} of {quoted(text_of(value))}"

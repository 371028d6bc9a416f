"""What a file says of a feature: keep-in, keep-out or nothing."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Literal

import tomli_w

from covey.sites.measures import SHAPEFILE_KEY_LENGTH, heading, words
from covey.sites.survey import Feature, Survey, quoted, text_of

Role = Literal["keep-in", "keep-out", "ignore"]

_KEEP_OUT = (
    *(
        f"no {what}"
        for what in ("fly", "flying", "flight", "overflight", "drone", "uav", "uas", "go", "entry")
    ),
    *(f"{no} {what}" for no in ("do not", "don t", "never") for what in ("fly", "overfly", "enter")),
    *(f"{verb} {where}" for verb in ("keep", "stay") for where in ("out", "off", "clear", "away")),
    *("off limit", "out of bound", "avoid", "nfz", "frz", "flight restriction"),
    *("exclusion", "exclude", "excluded", "prohibited", "restricted", "forbidden", "banned"),
)
_KEEP_OUT_WORDS = re.compile(rf"\b({'|'.join(_KEEP_OUT).replace(' ', ' ?')})(zone|area)?s?\b")
# A wrong keep-in widens the fence, so "Keep in mind" and "Inclusion School" must not count.
_KEEP_IN_ANYWHERE = re.compile(r"(?<![^\W_])keep[-_]?ins?(?![^\W\d_])", re.IGNORECASE)
_KEEP_IN_LAST = re.compile(
    r"(\bkeep in( (zone|area|fence|polygon|circle)s?)?|\binclusion (zone|area)s?"
    r"|^inclusion( (fence|polygon|circle))?s?)( \d+)?$"
)


def _joined(*parts: tuple[str, ...]) -> list[str]:
    return [heading("".join(each)) for each in product(*parts)]


# What each attribute's name makes it: text that may hold a role word, or a flag for that role.
_KEYS: dict[str, Literal["label", "keep-in", "keep-out"]] = {
    **dict.fromkeys(("name", "label", "title", "role", "layer", "folder", "zone", "restriction"), "label"),
    **dict.fromkeys(
        _joined(("", "zone", "area", "fence", "restriction"), ("type", "kind", "class", "category")), "label"
    ),
    **dict.fromkeys(_joined(("", "is"), _KEEP_OUT, ("", "zone", "area"), ("", "s")), "keep-out"),
    **dict.fromkeys(_joined(("", "is"), ("keepin", "inclusion"), ("", "zone", "area")), "keep-in"),
}
_SETTLE = "remove one mark, or name it under roles in a site TOML"
_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
}


@lru_cache(1024)
def roles_in(text: str) -> frozenset[Role]:
    found: dict[Role, object] = {
        "keep-out": _KEEP_OUT_WORDS.search(words(text)),
        "keep-in": _KEEP_IN_ANYWHERE.search(text) or _KEEP_IN_LAST.search(words(text)),
    }
    return frozenset(role for role, said in found.items() if said)


def roles_line(roles: Mapping[str, Role]) -> str:
    """The line of a site TOML that gives them."""
    pairs = (tomli_w.dumps({name: role}).strip() for name, role in roles.items())
    return f"roles = {{ {', '.join(pairs)} }}"


def marked_role(survey: Survey, feature: Feature) -> Role | None:
    """The feature's own marks count first, then those of the nearest folder that has any.

    Keep-in widens the fence, so only the folder that directly holds a feature passes it on.
    """
    outer = [*reversed(feature.folders), *feature.titles]
    marks = [_own_roles(survey, feature), *map(roles_in, outer)]
    for depth, roles in enumerate(marks):
        if len(roles) > 1:
            raise survey.refusal(f"{quoted(feature.name)} is marked both keep-in and keep-out: {_SETTLE}")
        if "keep-out" in roles:
            return "keep-out"
        if roles and depth <= bool(feature.folders):
            for name in (name for name in outer if roles_in(name) == {"keep-out"}):
                raise survey.refusal(
                    f"{quoted(feature.name)} is marked keep-in, but is under {quoted(name)}: {_SETTLE}"
                )
            return "keep-in"
    return None


@lru_cache(1024)
def _known_key(key: str) -> str | None:
    """A Shapefile cuts names short, and numbers those that then clash. Files made from it keep them so."""
    if heading(key) in _KEYS:
        return heading(key)
    start = heading(re.sub(r"_\d$", "", key))
    may_be_cut = len(key) == SHAPEFILE_KEY_LENGTH and len(start) > 5
    return next((name for name in _KEYS if name.startswith(start)), None) if may_be_cut else None


def _own_roles(survey: Survey, feature: Feature) -> frozenset[Role]:
    roles = set(roles_in(feature.name))
    for key, value in feature.attributes.items():
        if not (name := _known_key(key)) or not (text := text_of(value)):
            continue
        flag = _TRUTH.get(text.lower())
        if _KEYS[name] == "label":
            roles |= {"keep-out"} if name == "restriction" and flag else roles_in(text)
        elif flag is None:
            raise survey.refusal(
                f"in {quoted(feature.name)}, {quoted(key)} is {quoted(text)}:"
                " make it true or false, or name the feature under roles in a site TOML"
            )
        elif flag == (_KEYS[name] == "keep-out"):
            roles.add("keep-out")
        elif flag or "keepout" in name:  # "restricted = false" does not make an area ours to fly in
            roles.add("keep-in")
    return frozenset(roles)

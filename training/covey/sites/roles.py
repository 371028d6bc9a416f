"""What a file says of a feature: keep-in, keep-out or nothing."""

import re
from functools import lru_cache
from typing import Literal

from covey.sites.measures import heading, words
from covey.sites.survey import Feature, Survey, quoted, text_of

Role = Literal["keep-in", "keep-out", "ignore"]

_KEEP_OUT = (
    "(keep ?out|no ?(fly|flying|flight|drone|go)|exclusion|exclude|excluded|nfz"
    "|prohibited|restricted|forbidden)(zone|area)?s?"
)
_KEEP_OUT_WORDS = re.compile(rf"\b{_KEEP_OUT}\b")
# A wrong keep-in widens the fence, so "Keep in mind" and "Inclusion School" must not count.
_KEEP_IN_ANYWHERE = re.compile(r"(?<![^\W_])keep[-_]?ins?(?![^\W\d_])", re.IGNORECASE)
_KEEP_IN_LAST = re.compile(r"\b(keep in|inclusion)( (zone|area|fence|polygon|circle)s?)?( \d+)?$")
_LABEL_KEYS = re.compile(
    "name|label|title|role|layer|folder|restriction|(zone|area|fence)?(type|kind|class|category)|zone"
)
_OUT_FLAG = re.compile(f"(is)?{_KEEP_OUT}")
_IN_FLAG = re.compile("(is)?(keepin|inclusion)")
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


def marked_role(survey: Survey, feature: Feature) -> Role | None:
    """The feature's own marks count first, then those of the nearest folder that has any."""
    for roles in (_own_roles(survey, feature), *map(roles_in, reversed(feature.folders))):
        if len(roles) > 1:
            raise survey.refusal(
                f"{quoted(feature.name)} is marked both keep-in and keep-out:"
                " remove one mark, or name it under roles in a site TOML"
            )
        if roles:
            return next(iter(roles))
    return None


def _own_roles(survey: Survey, feature: Feature) -> frozenset[Role]:
    roles = set(roles_in(feature.name))
    for key, value in feature.attributes.items():
        name = heading(key)
        keeps_out = _OUT_FLAG.fullmatch(name)
        if _LABEL_KEYS.fullmatch(name):
            roles |= roles_in(text_of(value))
        elif (keeps_out or _IN_FLAG.fullmatch(name)) and (text := text_of(value)):
            if (flag := _TRUTH.get(text.lower())) is None:
                raise survey.refusal(
                    f"in {quoted(feature.name)}, {quoted(key)} is {quoted(text)}, not true or false"
                )
            if flag == bool(keeps_out):
                roles.add("keep-out")
            elif flag or "keepout" in name:  # "restricted = false" does not make an area ours to fly in
                roles.add("keep-in")
    return frozenset(roles)

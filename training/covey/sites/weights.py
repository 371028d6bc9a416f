"""How much each target, or each part of a prior, counts beside the others."""

import re
from collections.abc import Sequence

from covey.config import LARGEST
from covey.sites.areas import LeftOut
from covey.sites.measures import check_comma, described, heading, number
from covey.sites.survey import Feature, Survey, listed, quoted, text_of

_WEIGHT = re.compile("weight(s|ing)?")
_LIKE_A_WEIGHT = re.compile("weight|priority|importance|likelihood|^prob|^poa$")


def weighed(survey: Survey, features: Sequence[Feature]) -> tuple[dict[Feature, float], list[LeftOut]]:
    """The features that count, each with its weight, and those whose weight is 0."""
    given = {feature: _weight(survey, feature) for feature in features}
    if bare := [feature for feature, weight in given.items() if weight is None]:
        keys = (key for each in bare for key, value in each.attributes.items() if text_of(value))
        if unused := [key for key in dict.fromkeys(keys) if _LIKE_A_WEIGHT.search(heading(key))]:
            survey.note(f"not read as a weight, since only 'weight' is: {listed(unused)}")
        if len(bare) < len(given):
            survey.note(f"given a weight of 1, since they have none: {listed([each.name for each in bare])}")
    weights = {feature: weight or 1.0 for feature, weight in given.items() if weight != 0}
    if not weights:
        raise survey.refusal("every weight in it is 0")
    return weights, [LeftOut(each.name, "its weight is 0", each) for each in given if each not in weights]


def _weight(survey: Survey, feature: Feature) -> float | None:
    weights = set()
    for key, value in feature.attributes.items():
        if _WEIGHT.fullmatch(heading(key)) and (text := text_of(value)):
            check_comma(survey, feature, key)
            if (weight := number(text)) is None or not 0 <= weight <= LARGEST:
                raise survey.refusal(f"{described(feature, key)} is not a number from 0 to {LARGEST:g}")
            weights.add(weight)
    if len(weights) > 1:
        raise survey.refusal(f"{quoted(feature.name)} has weights that differ")
    return weights.pop() if weights else None

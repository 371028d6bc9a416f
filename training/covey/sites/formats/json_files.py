"""Tells a QGroundControl plan from GeoJSON and Esri JSON, since any of them may be named .json."""

import json
from typing import Any

from covey.files import read_text
from covey.sites.survey import MAX_FILE_BYTES, Survey, quoted


def _whole_number(digits: str) -> int | float:
    """One too long for a machine integer becomes a float, which its field's own limits then check."""
    return int(digits) if len(digits) < 19 else float(digits)


def read_json(survey: Survey) -> None:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """A second "features" would replace the first."""
        members = dict(pairs)
        for key, value in pairs if len(members) < len(pairs) else ():
            if members[key] != value:
                raise survey.refusal(f"it gives {quoted(key)} twice in one object")
        return members

    try:
        text = read_text(survey.path, MAX_FILE_BYTES)
        content = json.loads(text, parse_int=_whole_number, object_pairs_hook=without_repeats)
        if isinstance(content, dict) and "fileType" in content:
            from covey.sites.formats.qgroundcontrol import read_plan

            read_plan(survey, content)
        else:
            from covey.sites.formats.geojson import read_features

            read_features(survey, content)
    except json.JSONDecodeError as error:
        raise survey.refusal(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise survey.refusal("it is nested too deeply") from None

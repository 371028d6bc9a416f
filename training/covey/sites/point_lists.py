"""Chooses which of a file's points go to the pads, and which to each list."""

import re
from collections.abc import Mapping
from contextlib import suppress

from covey.errors import InputError
from covey.sites.measures import radius_m, words
from covey.sites.roles import Role, marked_role
from covey.sites.survey import RALLY_POINTS, WAYPOINTS, Feature, Survey, listed, quoted

Decided = Mapping[Feature, Role | None]  # the features of the fence and keep-out files
_FOLDER_WORDS = {
    "pads": re.compile(r"\b(launch|heli)?pads?\b|^(launch|take ?off)( points?)?$"),
    "targets": re.compile(r"\btargets?\b"),
    "ground_nodes": re.compile(r"\b(ground)?nodes?\b"),
    "passengers": re.compile(r"\bpassengers?\b"),
}
# These are everyday words too, so they count only in a file that the site gives for that key.
_OWN_FILE_WORDS = {"prior": re.compile(r"\bpriors?\b"), "base": re.compile(r"\bbase\b")}

FolderWords = Mapping[str, re.Pattern[str]]


def chosen_points(surveys: Mapping[str, Survey], decided: Decided) -> dict[str, tuple[Feature, ...]]:
    """`surveys` gives the file of the pads and of each list, by its key in the site TOML."""
    chosen = {}
    for key, survey in surveys.items():
        own_words = {name: word for name, word in _OWN_FILE_WORDS.items() if surveys.get(name) is survey}
        choose = _chosen_for_prior if key == "prior" else _chosen
        chosen[key] = choose(survey, key, decided, _FOLDER_WORDS | own_words)
    pads = set(chosen.get("pads", ()))
    for key, points in chosen.items():
        if key not in ("pads", "base") and (shared := [point.name for point in points if point in pads]):
            raise surveys[key].refusal(
                f"it gives {listed(shared)} to both pads and {key}: use two files,"
                f" or two folders or layers named pads and {key}"
            )
    return chosen


def _chosen(survey: Survey, key: str, decided: Decided, folder_words: FolderWords) -> tuple[Feature, ...]:
    """The file's points, but for those that are keep-outs or ignored. A plain table gives every row."""
    points = [
        each
        for each in survey.features
        if each.shape == "point" and decided.get(each) not in ("keep-out", "ignore")
    ]
    wanted = "points"
    if survey.is_plan:
        wanted = RALLY_POINTS if key == "pads" else WAYPOINTS
        points = [point for point in points if wanted in point.folders]
    elif not survey.is_table:
        unused = _keep_outs(survey, key, decided)
        points = _in_own_folder(
            survey, key, [each for each in points if not each.unused and each not in unused], folder_words
        )
    if not points:
        raise survey.refusal(f"it holds no {wanted}")
    return tuple(points)


def _chosen_for_prior(
    survey: Survey, key: str, decided: Decided, folder_words: FolderWords
) -> tuple[Feature, ...]:
    """Points and outlines, whatever their marks. A fence file gives only its pins."""

    def is_free(feature: Feature) -> bool:
        if feature not in decided:
            return feature.shape == "point" or feature.is_outline
        is_pin = feature.shape == "point" and decided[feature] not in ("keep-out", "ignore")
        return is_pin and radius_m(survey, feature) is None

    features = [each for each in survey.features if not each.unused and is_free(each)]
    if not features:
        in_fence_file = any(each in decided for each in survey.features)
        raise survey.refusal(
            "it holds no pins, and a prior's areas need a file of their own"
            if in_fence_file
            else "it holds no points or areas"
        )
    return tuple(_in_own_folder(survey, key, features, folder_words))


def _keep_outs(survey: Survey, key: str, decided: Decided) -> set[Feature]:
    """Those of a file that is no fence file. A marked pin stays in a list, but nothing takes off from it."""
    unused: list[Feature] = []
    pins: list[Feature] = []
    for each in (each for each in survey.features if each not in decided):
        with suppress(InputError):  # a mark in doubt matters only in a fence
            if marked_role(survey, each) == "keep-out":
                is_pin = each.shape == "point" and not each.unused and radius_m(survey, each) is None
                (pins if is_pin and key != "pads" else unused).append(each)
    if unused:
        names = listed([each.name for each in unused])
        survey.note(
            f"marked keep-out, and neither in {key} nor, as it is no fence file, in the fence: {names}"
        )
    if pins:
        survey.note(f"marked keep-out, but read as plain points: {listed([each.name for each in pins])}")
    return set(unused)


def _in_own_folder(
    survey: Survey, key: str, points: list[Feature], folder_words: FolderWords
) -> list[Feature]:
    """Those in a folder or layer named for the list. Failing that, pads and other points are kept apart."""
    named = {point: _lists_named(point, folder_words) for point in points}
    apart = {"pads", *_OWN_FILE_WORDS}
    own = [point for point in points if key in named[point]] or [
        point for point in points if not (named[point] if key == "pads" else named[point] & apart)
    ]
    if points and not own:
        raise survey.refusal(
            f"{quoted(points[0].name)} is in a folder or layer named for another list: rename that {key}"
        )
    if others := set(points) - set(own):
        survey.note(f"not in {key}, by their folder or layer: {listed(sorted(each.name for each in others))}")
    return own


def _lists_named(point: Feature, folder_words: FolderWords) -> set[str]:
    """By the nearest of its folders that names any."""
    for folder in map(words, reversed(point.folders)):
        if keys := {key for key, pattern in folder_words.items() if pattern.search(folder)}:
            return keys
    return set()

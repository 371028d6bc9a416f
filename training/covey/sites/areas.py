"""Decides what each feature of a fence or keep-out file is: an area with its role, or left out."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import tomli_w

from covey.policy.spec import Floats
from covey.sites.measures import radius_m
from covey.sites.roles import Role, marked_role, roles_in
from covey.sites.survey import Feature, Survey, quoted

_GROUPING = re.compile("name|label|id$|area|zone|field|polygon|part|ring|role", re.IGNORECASE)
_NO_AREA = {"point": "a point that no list takes", "line": "an open line", None: "it has no shape"}


@dataclass(frozen=True)
class Area:
    """A ring, or with `radius_m` a circle round its one vertex. With no role, its file gives it none."""

    survey: Survey
    name: str
    ring: Floats  # [n, 2] latitude and longitude
    role: Role | None
    radius_m: float | None = None
    hidden: bool = False


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str
    feature: Feature | None = None


@dataclass
class Areas:
    """Those of a site's fence file and keep-out file. Each name is unique, so `roles` can pick any one."""

    roles: Mapping[str, Role]
    keep_in: list[Area] = field(default_factory=list)
    keep_out: list[Area] = field(default_factory=list)
    pins: list[Area] = field(default_factory=list)  # keep-out points with no radius
    left_out: list[LeftOut] = field(default_factory=list)
    decided: dict[Feature, Role | None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    _uses: Counter[str] = field(default_factory=Counter)

    def add_fence_file(self, survey: Survey) -> None:
        named = self._named(_corners_joined(survey, must_close=False))
        roles = {name: self.roles.get(name) or _declared(survey, each) for name, each in named.items()}
        # A file's name may only mention its keep-outs, so it counts where nothing inside is marked.
        only_keep_outs = not any(roles.values()) and "keep-out" in roles_in(survey.path.stem)
        for name, feature in named.items():
            role = "keep-out" if only_keep_outs and not feature.unused else roles[name]
            self._add(survey, name, feature, role)

    def add_keep_out_file(self, survey: Survey) -> None:
        for name, feature in self._named(_corners_joined(survey, must_close=True)).items():
            if (role := self.roles.get(name)) == "keep-in":
                raise survey.refusal(f"roles makes {quoted(name)} keep-in: move it to the fence file")
            is_mission = survey.is_plan and feature.unused
            self._add(survey, name, feature, role or (None if is_mission else "keep-out"))

    def roles_line(self, more: Mapping[str, Role]) -> str:
        """The line of a site TOML that says `more`, and keeps what it already says."""
        pairs = (tomli_w.dumps({name: role}).strip() for name, role in {**self.roles, **more}.items())
        return f"roles = {{ {', '.join(pairs)} }}"

    def _named(self, features: list[Feature]) -> dict[str, Feature]:
        """Outlines choose first, so that the pin which labels one does not take its name."""
        names = {}
        for feature in sorted(features, key=lambda each: not each.is_outline):
            name = feature.name
            stem = name or ("area" if feature.is_outline else feature.shape or "feature")
            while not name or name in self.names:
                self._uses[stem] += 1
                name = f"{stem} ({self._uses[stem] + 1})" if feature.name else f"{stem} {self._uses[stem]}"
            self.names.add(name)
            names[feature] = name
        return {names[feature]: feature for feature in features}

    def _add(self, survey: Survey, name: str, feature: Feature, role: Role | None) -> None:
        self.decided[feature], asked = role, name in self.roles
        # What its format sets aside still counts if `roles` asks for it, or if it may be a keep-out.
        overruled = (asked and feature.is_outline) or (role == "keep-out" and feature.shape != "point")
        if role == "ignore":
            self.left_out.append(LeftOut(name, "ignored by the site's roles", feature))
        elif feature.unused and not overruled:
            self.left_out.append(LeftOut(name, feature.unused, feature))
        elif feature.is_outline:
            self._add_outline(survey, name, feature, role)
        elif feature.shape == "line" and role == "keep-in" and asked:  # such as a walked boundary
            survey.count_area(feature.rings)
            survey.note(f"{quoted(name)} is closed with a straight line between its ends")
            self._add_outline(survey, name, feature, role)
        elif (radius := radius_m(survey, feature)) is not None:
            if not 0 < radius < math.inf:
                raise survey.refusal(f"the radius of {quoted(name)} is {radius:g} m")
            survey.count_area(feature.rings)
            self._keep(Area(survey, name, feature.rings[0], role, radius, feature.hidden))
        elif role == "keep-out" and feature.shape == "point":
            self.pins.append(Area(survey, name, feature.rings[0], role))
        elif role == "keep-out":
            raise survey.refusal(
                f"the keep-out {quoted(name)} cannot be used ({feature.unused or _NO_AREA[feature.shape]}):"
                f" draw it as an area, or add to a site TOML: {self.roles_line({name: 'ignore'})}"
            )
        else:
            self.left_out.append(LeftOut(name, _NO_AREA[feature.shape], feature))

    def _add_outline(self, survey: Survey, name: str, feature: Feature, role: Role | None) -> None:
        outline, *holes = feature.rings
        if feature.shape == "line" and feature.is_outline:
            outline = outline[:-1]  # its end may overshoot its start
        self._keep(Area(survey, name, outline, role, hidden=feature.hidden))
        for index, hole in enumerate(holes):
            hole_name = f"hole {index + 1} of {name}"
            if role == "keep-out":
                self.left_out.append(LeftOut(hole_name, "a hole in a keep-out is kept out of too"))
            else:
                self._keep(Area(survey, hole_name, hole, "keep-out"))

    def _keep(self, area: Area) -> None:
        if area.radius_m is None and len(np.unique(area.ring, axis=0)) < 3:
            raise area.survey.refusal(f"{quoted(area.name)} has fewer than three corners")
        (self.keep_out if area.role == "keep-out" else self.keep_in).append(area)


def _declared(survey: Survey, feature: Feature) -> Role | None:
    """A hidden area may be an old draft, so only the site TOML can join it to others."""
    role = marked_role(survey, feature)
    return None if feature.hidden and role == "keep-in" else role


def _corners_joined(survey: Survey, *, must_close: bool) -> list[Feature]:
    """A table of plain points gives the corners of one area, in order."""
    rows = survey.features
    if not (survey.is_table and rows):
        return rows
    if any(marked_role(survey, row) == "keep-out" or radius_m(survey, row) is not None for row in rows):
        return rows
    corners = np.concatenate([row.rings[0] for row in rows])
    if must_close and (len(rows) < 4 or any(corners[0] != corners[-1])):
        raise survey.refusal(
            "its rows may be corners or separate obstacles:"
            " repeat the first row last, or add a radius_m column"
        )
    for key in filter(_GROUPING.search, rows[0].attributes):
        runs = [len(list(run)) for _, run in groupby(row.attributes.get(key) for row in rows)]
        if len(runs) > 1 and min(runs) >= 3:
            raise survey.refusal(
                f"{quoted(key)} parts its rows into {len(runs)} areas, and a table holds one"
            )
    survey.count_area([corners])
    survey.note(f"its {len(rows):,} rows are read as the corners of one area, in order")
    return [Feature(shape="polygon", rings=(corners,), name="outline")]

"""Decides what each feature of a fence or keep-out file is: an area with its role, or left out."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from covey.policy.spec import Floats
from covey.sites.corners import corners_joined
from covey.sites.measures import radius_m
from covey.sites.roles import Role, marked_role, roles_in, roles_line
from covey.sites.survey import Feature, Survey, quoted

NO_AREA = {"point": "a point that no list takes", "line": "an open line", None: "it has no shape"}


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
    corner_names: set[str] = field(default_factory=set)  # of the rows that `roles` confirms as corners
    _uses: Counter[str] = field(default_factory=Counter)

    def add_fence_file(self, survey: Survey) -> None:
        named = self._named(self._features(survey, must_close=False))
        asked = self._asked(named)
        roles = {name: asked[name] or self._declared(survey, each) for name, each in named.items()}
        # A file's name may only mention its keep-outs, so it counts where nothing inside is marked.
        only_keep_outs = not any(roles.values()) and "keep-out" in roles_in(survey.path.stem)
        for name, feature in named.items():
            role = "keep-out" if only_keep_outs and not feature.unused else roles[name]
            self._add(survey, name, feature, role)

    def add_keep_out_file(self, survey: Survey) -> None:
        named = self._named(self._features(survey, must_close=True))
        asked = self._asked(named)
        for name, feature in named.items():
            if (role := asked[name]) == "keep-in":
                raise survey.refusal(f"roles makes {quoted(name)} keep-in: move it to the fence file")
            is_mission = survey.is_plan and feature.unused
            self._add(survey, name, feature, role or (None if is_mission else "keep-out"))

    def roles_line(self, more: Mapping[str, Role]) -> str:
        """The line of a site TOML that says `more`, and keeps what it already says."""
        return roles_line({**self.roles, **more})

    def _features(self, survey: Survey, *, must_close: bool) -> list[Feature]:
        if survey.is_table:
            self.corner_names |= {
                row.name for row in survey.features if self.roles.get(row.name) == "keep-in"
            }
        return corners_joined(survey, self.roles, must_close=must_close)

    def _asked(self, named: dict[str, Feature]) -> dict[str, Role | None]:
        """What `roles` says. The name of a shape's first part stands for its other parts too."""
        first: dict[object, str] = {}
        for name, feature in sorted(named.items(), key=lambda each: not each[1].is_outline):
            first.setdefault(feature.whole, name)
        return {
            name: self.roles.get(name) or self.roles.get(first[each.whole]) for name, each in named.items()
        }

    def _declared(self, survey: Survey, feature: Feature) -> Role | None:
        """Only `roles` joins a hidden area, or the namesake of one that it keeps out of the fence."""
        role = marked_role(survey, feature)
        in_doubt = feature.hidden or self.roles.get(feature.name) in ("keep-out", "ignore")
        return None if in_doubt and role == "keep-in" else role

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
                f"the keep-out {quoted(name)} cannot be used ({feature.unused or NO_AREA[feature.shape]}):"
                f" draw it as an area, or add to a site TOML: {self.roles_line({name: 'ignore'})}"
            )
        else:
            self.left_out.append(LeftOut(name, NO_AREA[feature.shape], feature))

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

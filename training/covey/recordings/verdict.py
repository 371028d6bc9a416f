"""A flight's verdict: what its tracks show, joined with what the mission knew at the end."""

import copy
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import pymap3d

from covey.recordings.breach import KINDS, Breach, Breaches
from covey.recordings.landings import BEYOND_DRIFT_M, Sortie
from covey.recordings.log import FlightInfo, Record
from covey.recordings.survey import Survey
from covey.recordings.touchdown import FALLING_M_S, HARD_SINK_M_S, HARD_SLIDE_M_S, Touchdown
from covey.recordings.tracks import MAX_GAP_S
from covey.sites.distances import HOME_WITHIN_M


class Ending(NamedTuple):
    """The mission's own word."""

    failure: str | None
    due_home: Collection[int]
    on_ground: Collection[int] | None  # None where they were only counted
    landed: int = 0  # the count, for landings that the tracks cannot show
    tracked: bool = True  # whether the tracks go on to the flight's end


def verdict(info: FlightInfo, survey: Survey, ending: Ending) -> dict[str, Any]:
    """The keys of summary.json that say whether the flight was good."""
    breaches, sorties = copy.deepcopy(survey.breaches), survey.sorties
    took_off = sum(sortie.flew for sortie in sorties)
    landings: list[Record | None] = []
    landed = 0
    for vehicle, sortie in enumerate(sorties):
        if ending.on_ground is None:
            on_ground = info.has_truth or (ending.tracked and ending.landed == len(sorties))
        else:  # estimates that are cut off end wherever the vehicle then was
            on_ground = vehicle in ending.on_ground and (info.has_truth or ending.tracked)
        down = sortie.down if info.has_truth or _shows_a_landing(sortie, on_ground, survey.end_s) else None
        hard = sortie.hard or (down if down and down.hard else None)
        landings.append(down and _landing(info, sortie, down, bool(hard)))
        if hard:
            breaches.add(Breach(hard.time_s, vehicle, "hard_landing", " and ".join(_too_fast(hard))))
        elif (down and on_ground) or not ending.tracked:
            landed += 1
        if stray := sortie.stray:
            away_m = sortie.from_pad_m(stray.position_enu_m)
            touch = f"touched the ground {away_m:.1f} m from its pad, and flew on"
            breaches.add(Breach(stray.time_s, vehicle, "ground_contact", touch))
        judged = down or (ending.tracked and (sortie.flew or (took_off and sortie.pad_enu_m is None)))
        if vehicle in ending.due_home and judged and (text := _not_home(sortie, down, on_ground)):
            breaches.add(Breach(down.time_s if down else survey.end_s, vehicle, "not_home", text))
    if ending.on_ground is None or not ending.tracked:
        landed = min(landed, ending.landed)
    failure = "; ".join(filter(None, [ending.failure, *_named(breaches)])) or None
    return {
        "completed": failure is None,
        "failure": failure,
        "tracked": ending.tracked,
        "took_off": max(took_off, landed),
        "landed": landed,
        "min_separation_m": survey.min_separation_m,
        "min_fence_clearance_m": survey.min_fence_clearance_m,
        "fence_violations": breaches.counts["fence"] + breaches.counts["ceiling"],
        "breach_counts": {kind: breaches.counts[kind] for kind in KINDS if breaches.counts[kind]},
        "breaches": [breach._asdict() for breach in sorted(breaches.listed, key=lambda each: each.time_s)],
        "landings": landings,
    }


def _shows_a_landing(sortie: Sortie, on_ground: bool, end_s: float) -> bool:
    """Estimates cannot tell the ground from a hover, so this takes the vehicle's word, unless it fell."""
    if not sortie.down or sortie.pad_enu_m is None:
        return False
    # A track that breaks off early, well above the pad, may have ended in the air.
    seen = end_s - sortie.last_s < MAX_GAP_S
    seen |= sortie.down.position_enu_m[2] - sortie.pad_enu_m[2] < BEYOND_DRIFT_M
    return (on_ground and seen) or (sortie.down.sink_m_s or 0) > FALLING_M_S


def _landing(info: FlightInfo, sortie: Sortie, down: Touchdown, hard: bool) -> Record:
    east, north, up = down.position_enu_m.tolist()
    latitude, longitude, _ = pymap3d.enu2geodetic(east, north, up, *info.origin)
    return {
        "time_s": down.time_s,
        "east_m": round(east, 2),
        "north_m": round(north, 2),
        "lat_deg": round(float(latitude), 7),
        "lon_deg": round(float(longitude), 7),
        "from_pad_m": round(sortie.from_pad_m(down.position_enu_m), 2),
        "touchdown_m_s": down.sink_m_s and round(down.sink_m_s, 2),
        "sideways_m_s": down.slide_m_s and round(down.slide_m_s, 2),
        "hard": hard,
    }


def _too_fast(down: Touchdown) -> Iterator[str]:
    sinking, sliding = (down.sink_m_s or 0) > HARD_SINK_M_S, (down.slide_m_s or 0) > HARD_SLIDE_M_S
    if sinking:
        yield f"met the ground sinking at {down.sink_m_s:.1f} m/s"
    if sliding:
        yield f"{'' if sinking else 'met the ground '}sliding at {down.slide_m_s:.1f} m/s"


def _not_home(sortie: Sortie, down: Touchdown | None, on_ground: bool) -> str | None:
    if sortie.last_enu_m is None:
        return "was never seen"
    away_m = sortie.from_pad_m(down.position_enu_m if down else sortie.last_enu_m)
    if down and away_m > HOME_WITHIN_M:
        return f"came down {away_m:.1f} m from its pad"
    if down and (on_ground or down.hard):
        return None
    return f"was not seen to land, and was last seen {away_m:.1f} m from its pad"


def _named(breaches: Breaches) -> Iterator[str]:
    """The first breach of each kind, earliest first."""
    firsts: dict[str, Breach] = {}
    for breach in sorted(breaches.listed, key=lambda each: each.time_s):
        firsts.setdefault(breach.kind, breach)
    for kind, breach in firsts.items():
        more = f" (and {breaches.counts[kind] - 1:,} more)" * (breaches.counts[kind] > 1)
        yield f"{kind}: at {breach.time_s:.1f} s vehicle {breach.vehicle} {breach.text}{more}"

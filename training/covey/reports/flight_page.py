"""report.html: a flight as one offline page."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError
from covey.files import stored_json, write_atomic
from covey.intervals import figure
from covey.recordings.breach import KINDS
from covey.recordings.log import (
    JOURNAL,
    PAGE,
    SUMMARY,
    Flight,
    Header,
    Record,
    is_fault,
    journal_line,
    plain,
    read_flight,
)
from covey.recordings.mission_log import read_mission_log
from covey.recordings.summary import (
    UNFINISHED,
    battery_notes,
    episodes_flown,
    no_take_off,
    score_rows,
    scored,
    summarize,
    what_flew,
)
from covey.recordings.survey import Survey, survey_tracks
from covey.recordings.swaths import read_coverage
from covey.recordings.tracks import MAX_GAP_S
from covey.reports.geojson import write_geojson
from covey.reports.mission_page import mission_parts
from covey.reports.page import write_page
from covey.sites.distances import HOME_WITHIN_M, LEAST_ABOVE_M, LEAST_APART_M
from covey.terminal import counted

MAX_STEP_BYTES = 4_000_000  # scores, scenes and radio links; later episodes are shown by their tracks alone
MAX_SPANS = 50_000
MAX_LINES = 1000


class Line(NamedTuple):
    time_s: float
    vehicle: int | None
    kind: str
    text: str
    outcome: str = ""
    other: int | None = None


def finish_killed_flight(folder: Path, failure: str, outcome: str, landed: int) -> dict[str, Any]:
    """For a launcher that outlives the recorder: end the journal with this fault, and write the report."""
    ending = {"completed": False, "failure": failure, "landed": landed}
    fault = {"kind": "recording_lost", "text": failure, "vehicle": None, "fault": True, "outcome": outcome}
    try:
        flight = read_flight(folder)
        survey, everyone = survey_tracks(flight), list(range(flight.info.spec.vehicles))
        time_s, ending["landed"] = survey.end_s, min(landed, sum(sortie.flew for sortie in survey.sorties))
        with (folder / JOURNAL).open("rb+") as journal:
            journal.truncate(sum(len(line) for line in journal if line.endswith(b"\n")))
            journal.seek(0, os.SEEK_END)
            journal.write(journal_line("event", time_s, **fault))
            journal.write(journal_line("end", time_s, outcome=ending, due_home=everyone, tracked=False))
        write_stand_in_summary(folder, ending)
        return write_flight_report(folder)
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", None) or error
        ending["failure"] = f"{failure}; the report could not be written: {cause}"
        return write_stand_in_summary(folder, ending)


def write_stand_in_summary(folder: Path, outcome: Record) -> Record:
    """Leave a flight's bare outcome in summary.json, until there is room for a report. Returns it."""
    # It is written over the old summary, whose room it can use on a full disk.
    with suppress(OSError), (folder / SUMMARY).open("rb+") as file:
        file.write(json.dumps(outcome).encode() + b"\n")
        file.truncate()
    return outcome


def write_flight_report(folder: Path, page: Path | None = None) -> dict[str, Any]:
    """Build the page from the recording, and return the summary.

    summary.json is replaced only while it is the unfinished one that a flight starts with, or a stand-in.
    A mission's GeoJSON files are written too, unless the page goes to another folder.
    """
    flight, stored = read_flight(folder), stored_json(folder / SUMMARY)
    stand_in = stored if stored.keys() == {"completed", "failure", "landed"} else None
    survey = survey_tracks(flight)
    summary = summarize(flight, survey, stand_in)
    if stand_in or stored.get("failure", UNFINISHED) == UNFINISHED:
        write_atomic(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
    with flight.reading():
        replay, events = _replay(flight, survey)
        mission = None
        if flight.info.spec.mission:
            log = read_mission_log(flight)
            coverage = read_coverage(flight, log)
            mission, replay["mission"] = mission_parts(log, coverage, summary)
    faults = [Line(**line) for line in summary["faults"] + summary["breaches"]]
    away = _away_from_pads(summary, faults)
    write_page(
        page or folder / PAGE,
        "flight.html",
        summary=summary,
        info=flight.info,
        mission=mission,
        policy_name=Path(flight.info.policy).name,
        ended=summary["failure"] != UNFINISHED,
        no_take_off=no_take_off(summary),
        what_flew=what_flew(summary),
        scores=score_rows(summary),
        faults=sorted(faults, key=lambda line: line.time_s),
        more_breaches=sum(summary["breach_counts"].values()) - len(summary["breaches"]),
        breach_names=KINDS,
        away=away,
        scored=len(scored(summary["episodes"])),
        episodes_flown=episodes_flown(summary),
        battery_notes=battery_notes(summary),
        limits={"apart_m": LEAST_APART_M, "above_m": LEAST_ABOVE_M, "home_m": HOME_WITHIN_M},
        events=events,
        replay=replay | {"away": away, "episode_count": max(flight.info.episodes, len(summary["episodes"]))},
        counted=counted,
        figure=figure,
        max_lines=MAX_LINES,
    )
    if mission and (page is None or page.parent.resolve() == folder.resolve()):
        write_geojson(folder, log, coverage)
    return summary


def _away_from_pads(summary: Record, faults: list[Line]) -> list[Record]:
    """The landings that a crew must go and find, those of vehicles in trouble first."""
    troubled = {line.vehicle for line in faults}
    landings = [
        landing | {"vehicle": vehicle, "troubled": vehicle in troubled}
        for vehicle, landing in enumerate(summary["landings"])
        if landing and (landing["from_pad_m"] > HOME_WITHIN_M or landing["hard"])
    ]
    return sorted(landings, key=lambda landing: not landing["troubled"])


def _replay(flight: Flight, survey: Survey) -> tuple[Record, list[Line]]:
    """What the page's scripts draw, all in world metres, and the events that were not faults."""
    header, info = flight.header, flight.info
    episodes: list[Record] = []
    spans: list[list[float]] = []
    events: list[Line] = []
    room, heard = MAX_STEP_BYTES, None
    for record in flight.records():
        match record["record"]:
            case "episode" if room > 0:
                episodes.append({"index": record["index"], "instants": [_instant(header, record)]})
                episodes[-1] |= _trained(header, record["reference"])
                room, heard = room - len(str(episodes[-1])), None
            case "step" if room > 0:
                instant = _instant(header, record) | {"scores": _short(record["scores"])}
                if record["heard"] != heard:
                    instant["heard"] = heard = record["heard"]
                episodes[-1]["instants"].append(instant)
                room -= len(str(instant))
            case "intervention" if len(spans) < MAX_SPANS:
                spans.append([record["time_s"], record["until_s"], record["vehicle"]])
            case "event" if not is_fault(record) and len(events) < MAX_LINES:
                events.append(Line(record["time_s"], record["vehicle"], record["kind"], record["text"]))
    assert info.spec.motion and info.spec.flight
    (west, south, *_), (east, north, *_) = info.spec.motion.low, info.spec.motion.high
    area = header.to_ground([(west, south), (east, south), (east, north), (west, north)])
    replay = {
        "vehicles": info.spec.vehicles,
        "headline": info.headline,
        "step_s": info.spec.flight.step_s,
        "has_heights": len(header.task_axes_m) == 3,
        "separation_limit_m": LEAST_APART_M,
        "drift_m": info.drift_m,
        "has_truth": info.has_truth,
        "pads": [None if each.pad_enu_m is None else _metres(each.pad_enu_m) for each in survey.sorties],
        "area": _metres(area),
        "fence": info.fence and info.fence.model_dump(),
        "episodes": episodes,
        "cut_short": room <= 0 or len(spans) == MAX_SPANS,
        "spans": spans,
        **_tracks(survey),
    }
    return replay, events


def _tracks(survey: Survey) -> Record:
    """A vehicle's track is its change in centimetres from frame to frame, which takes few digits."""
    times_s, positions = survey.replay.frames
    separation_m, waits_s = survey.replay.separation_m, np.diff(times_s)
    if len(waits_s):
        # While nobody is heard there are no frames at all: an empty one keeps the map from joining the ends.
        after = 1 + np.flatnonzero(waits_s > 2 * MAX_GAP_S + 2 * np.median(waits_s))
        times_s = np.insert(times_s, after, times_s[after - 1] + MAX_GAP_S)
        positions = np.insert(positions, after, np.nan, axis=0)
        separation_m = np.insert(separation_m, after, np.inf)
    tracks = []
    for centimetres in np.rint(100 * positions).transpose(1, 0, 2):
        known = np.isfinite(centimetres[:, 0])
        changes = np.full(centimetres.shape, None)
        changes[known] = np.diff(centimetres[known], axis=0, prepend=0).astype(np.int64)
        tracks.append(changes.ravel().tolist())
    return {
        "times_s": times_s.tolist(),
        "separation_m": _metres(separation_m),
        "tracks": tracks,
    }


def _trained(header: Header, reference: Record | None) -> Record:
    if not reference:
        return {"trained_scores": [], "trained_positions": []}
    return {
        "trained_scores": [_short(scores) for scores in reference["scores"]],
        "trained_positions": _metres(header.to_world(reference["positions"])[..., :2], 1),
    }


def _instant(header: Header, record: Record) -> Record:
    scene, scale = record["scene"], header.metres_per_unit
    spots = _metres(header.to_ground([marker[2] for marker in scene["changed"].values()]))
    changed = [
        [int(index), kind, name, spot, status, round(radius * scale, 2)]
        for (index, (kind, name, _, status, radius)), spot in zip(
            scene["changed"].items(), spots, strict=True
        )
    ]
    return {
        "time_s": record["time_s"],
        "active": record["active"],
        "markers": scene["markers"],
        "changed": changed,
        "links": [_metres(header.to_ground(link)) for link in scene["links"]],
        "radius_m": round(scene["vehicle_radius"] * scale, 2),
    }


def _metres(values: np.ndarray, decimals: int = 2) -> list[Any]:
    return plain(values.round(decimals))


def _short(scores: dict[str, float | None]) -> dict[str, float | None]:
    return {name: value and float(f"{value:.5g}") for name, value in scores.items()}

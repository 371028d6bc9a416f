"""summary.json, worked out from a flight's journal and tracks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from covey.intervals import Estimate, estimate
from covey.recordings.log import FORMAT_VERSION, Flight, Record, is_fault
from covey.recordings.survey import Survey, survey_tracks
from covey.recordings.verdict import Ending, verdict
from covey.terminal import aligned, counted, printable

UNFINISHED = "the recording has no end: the flight was killed, or is still going on"
AUTOPILOTS = {"embedded": "Covey's embedded autopilot", "px4": "PX4"}
FIGURES = (
    "real_time_factor",
    "messages_used_share",
    "bytes_per_vehicle_s",
    "tracking_error_m",
    "estimate_error_m",
)
MAX_PRINTED = 10
PHYSICS = {"embedded": "embedded physics", "gazebo": "Gazebo", "sih": "PX4's own simulator (SIH)"}


class ScoreRow(NamedTuple):
    name: str
    flown: str
    trained: str
    difference: str


def summarize(flight: Flight, survey: Survey | None = None, stand_in: Record | None = None) -> dict[str, Any]:
    """`stand_in` is the outcome to use if the journal has no end."""
    info, survey = flight.info, survey or survey_tracks(flight)
    end: Record = {
        "outcome": stand_in or {"completed": False, "failure": UNFINISHED, "landed": 0},
        "tracked": False,
    }
    episodes: list[Record] = []
    trained: list[Record] = []  # the latest episode's reference scores, step by step
    faults: list[Record] = []
    returning: set[int] = set()
    interventions: Counter[str] = Counter()
    with flight.reading():
        for record in flight.records():
            match record["record"]:
                case "episode":
                    trained = record["reference"]["scores"] if record["reference"] else [{}]
                    start = {"index": record["index"], "start_s": record["time_s"], "steps": 0}
                    start |= {"finished": False, "cut_short": False}
                    episodes.append(start | {"metrics": {}, "reference_metrics": trained[-1]})
                case "step":
                    episodes[-1] |= {"steps": episodes[-1]["steps"] + 1, "metrics": record["scores"]}
                case "episode_end":
                    episodes[-1]["finished"] = record["finished"]
                    if record.get("cut_short") and not record["finished"]:
                        same_step = [{}, *trained][min(episodes[-1]["steps"], len(trained))]
                        episodes[-1] |= {"cut_short": True, "reference_metrics": same_step}
                case "event" if is_fault(record):
                    faults.append(
                        {key: record[key] for key in ("time_s", "vehicle", "kind", "text", "outcome")}
                    )
                case "event" if record["kind"] == "return":
                    returning = set(range(info.spec.vehicles)) - {fault["vehicle"] for fault in faults}
                case "intervention":
                    interventions[record["kind"]] += 1
                case "end":
                    end = record
        scores = _scores(info.headline, episodes)
        outcome = end["outcome"]
        # Older journals name no vehicles at their end, so their events must tell who was due home.
        ending = Ending(
            failure=outcome["failure"] or (None if outcome["completed"] else "no cause was recorded"),
            due_home=end.get("due_home", returning),
            on_ground=end.get("on_ground"),
            landed=outcome["landed"],
            tracked=end.get("tracked", all(fault["kind"] != "recording_lost" for fault in faults)),
        )
        checked = verdict(info, survey, ending)
    if outcome["failure"] == UNFINISHED:  # by this exact text a launcher knows that the mission was lost
        checked["failure"] = UNFINISHED
    named = ("task", "mode", "autopilot", "physics", "site", "seed", "policy", "policy_sha256", "headline")
    return {
        "format_version": FORMAT_VERSION,
        **(outcome | {name: outcome.get(name) for name in FIGURES} | checked),
        **{name: getattr(info, name) for name in named},
        **({"baseline": info.baseline} if info.baseline else {}),
        "started": flight.header.started,
        "vehicles": info.spec.vehicles,
        "duration_s": round(survey.end_s - survey.start_s, 3),
        **scores,
        "max_steps": info.spec.max_steps,
        "interventions": dict(interventions),
        "faults": faults,
        "episodes": episodes,
    }


def scored(episodes: list[Record]) -> list[Record]:
    """The episodes whose scores count: whole ones, and those that the battery cut short."""
    return [each for each in episodes if each["finished"] or (each["cut_short"] and each["steps"])]


def _scores(headline: str, episodes: list[Record]) -> dict[str, dict[str, float | None]]:
    names = dict.fromkeys([headline, *(name for episode in episodes for name in episode["metrics"])])
    counting = [(each["metrics"], each["reference_metrics"]) for each in scored(episodes)]
    scores: dict[str, dict[str, float | None]] = {}
    for name in names:
        pairs = [(flown.get(name), trained.get(name)) for flown, trained in counting]
        samples = {
            "": [flown for flown, _ in pairs],
            "reference_": [trained for _, trained in pairs],
            "difference_": [flown - trained for flown, trained in pairs if None not in (flown, trained)],
        }
        for prefix, values in samples.items():
            mean, half_width = estimate(values)
            scores.setdefault(f"{prefix}metrics", {})[name] = mean
            scores.setdefault(f"{prefix}half_widths", {})[name] = half_width
    return scores


def score_rows(summary: Mapping[str, Any]) -> list[ScoreRow]:
    def cell(prefix: str, name: str) -> str:
        return str(Estimate(summary[f"{prefix}metrics"][name], summary[f"{prefix}half_widths"][name]))

    return [
        ScoreRow(name, cell("", name), cell("reference_", name), cell("difference_", name))
        for name in summary["metrics"]
    ]


def what_flew(summary: Mapping[str, Any]) -> str:
    autopilot, physics = summary["autopilot"], summary["physics"]
    if (autopilot, physics) == ("px4", "embedded"):
        physics = "sih"
    verb = "rehearsed" if summary["mode"] == "rehearse" else "flown"
    if physics == "external":  # Covey did not start it, so it cannot say what it was
        return f"{verb} by the autopilots that --connect named"
    return f"{verb} by {AUTOPILOTS.get(autopilot, autopilot)} on {PHYSICS.get(physics, physics)}"


def episodes_flown(summary: Mapping[str, Any]) -> str:
    whole, cut = (sum(each[key] for each in summary["episodes"]) for key in ("finished", "cut_short"))
    if cut and not whole:
        return f"{counted(cut, 'episode')} cut short"
    return counted(whole, "whole episode") + f" and {cut:,} cut short" * bool(cut)


def battery_notes(summary: Mapping[str, Any]) -> list[str]:
    return [
        f"episode {each['index'] + 1} was cut short by the battery"
        f" after {each['steps']} of {summary['max_steps']} steps"
        + "; trained is scored at the same step"
        * bool(each["reference_metrics"])
        for each in summary["episodes"]
        if each["cut_short"]
    ]


def no_take_off(summary: Mapping[str, Any]) -> str:
    return "nobody took off" if summary["tracked"] else "no take-off was recorded"


def format_summary(summary: Mapping[str, Any]) -> str:
    """For the terminal: flown beside trained, then safety, each fault and each breach."""
    team = f"{counted(summary['vehicles'], 'vehicle')}, {episodes_flown(summary)}"
    script = f", baseline {summary['baseline']}" if summary.get("baseline") else ""
    lines = [f"{summary['task']}{script}: {team}, {what_flew(summary)}"]
    if count := len(scored(summary["episodes"])):
        rows = [ScoreRow("", "flown", "trained", "difference"), *score_rows(summary)]
        lines += aligned(rows)
        lines[1] += "   (mean ± 95% interval)" * (count > 1)
    notes = battery_notes(summary)
    lines += _first(notes, len(notes), "cut short")
    errors = {name: summary[f"{name}_error_m"] for name in ("tracking", "estimate")}
    if known := [f"{name} error {value:.2f} m" for name, value in errors.items() if value is not None]:
        lines.append(f"  {', '.join(known)} (RMS)")
    lines.append("  " + ", ".join(_safety(summary)))
    faults = [f"fault {_when(fault)}: {fault['text']} ({fault['outcome']})" for fault in summary["faults"]]
    lines += _first(faults, len(faults), "faults")
    breaches = [f"{each['kind']} {_when(each)}: {each['text']}" for each in summary["breaches"]]
    lines += _first(breaches, sum(summary["breach_counts"].values()), "breaches")
    if not summary["completed"]:
        lines.append(f"  not completed: {summary['failure']}")
    return "\n".join(map(printable, lines))


def _safety(summary: Mapping[str, Any]) -> Iterator[str]:
    vehicles, took_off = summary["vehicles"], summary["took_off"]
    if summary["failure"] != UNFINISHED:
        yield f"{summary['landed']} of {took_off} landed" if took_off else no_take_off(summary)
        if 0 < took_off < vehicles and summary["tracked"]:
            yield f"{vehicles - took_off} never took off"
    if summary["min_separation_m"] is not None:
        yield f"least separation {summary['min_separation_m']:.2f} m"
    yield counted(summary["fence_violations"], "fence violation")
    if batteries := [share for share in summary.get("batteries", ()) if share is not None]:
        yield f"lowest battery {min(batteries):.0%}"


def _when(line: Record) -> str:
    return f"at {line['time_s']:.1f} s" + ("" if line["vehicle"] is None else f", vehicle {line['vehicle']}")


def _first(lines: list[str], count: int, what: str) -> list[str]:
    more = [f"and {count - MAX_PRINTED:,} more {what}, in the report"] * (count > MAX_PRINTED)
    return [f"  {line}" for line in lines[:MAX_PRINTED] + more]

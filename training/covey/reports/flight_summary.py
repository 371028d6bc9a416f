"""summary.json, worked out from a flight's journal and tracks."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from covey.reports.flight_log import FORMAT_VERSION, Flight, Record
from covey.reports.flight_tracks import Survey, survey_tracks
from covey.reports.statistics import Estimate, estimate
from covey.reports.terminal import aligned, counted, printable

UNFINISHED = "the recording has no end: the flight was killed, or is still going on"
AUTOPILOTS = {"embedded": "Covey's embedded autopilot", "px4": "PX4"}
PHYSICS = {"embedded": "embedded physics", "gazebo": "Gazebo", "sih": "PX4's own simulator (SIH)"}


class ScoreRow(NamedTuple):
    name: str
    flown: str
    trained: str
    difference: str


def summarize(flight: Flight, survey: Survey | None = None) -> dict[str, Any]:
    info, survey = flight.info, survey or survey_tracks(flight)
    outcome = {"completed": False, "failure": UNFINISHED, "landed": 0}
    outcome |= dict.fromkeys(("real_time_factor", "messages_used_share", "bytes_per_vehicle_s"))
    episodes: list[Record] = []
    faults = []
    interventions: Counter[str] = Counter()
    with flight.reading():
        for record in flight.records():
            match record["record"]:
                case "episode":
                    trained = record["reference"]["scores"][-1] if record["reference"] else {}
                    start = {"index": record["index"], "start_s": record["time_s"], "steps": 0}
                    episodes.append(start | {"finished": False, "metrics": {}, "reference_metrics": trained})
                case "step":
                    episodes[-1] |= {"steps": episodes[-1]["steps"] + 1, "metrics": record["scores"]}
                case "episode_end":
                    episodes[-1]["finished"] = record["finished"]
                case "event" if record["fault"]:
                    faults.append(
                        {key: record[key] for key in ("time_s", "vehicle", "kind", "text", "outcome")}
                    )
                case "intervention":
                    interventions[record["kind"]] += 1
                case "end":
                    outcome |= record["outcome"]
        scores = _scores(info.headline, episodes)
    named = ("task", "mode", "autopilot", "physics", "site", "seed", "policy", "policy_sha256", "headline")
    return {
        "format_version": FORMAT_VERSION,
        **outcome,
        **{name: getattr(info, name) for name in named},
        "started": flight.header.started,
        "vehicles": info.spec.vehicles,
        "duration_s": round(survey.end_s - survey.start_s, 3),
        **scores,
        "min_separation_m": survey.min_separation_m,
        "fence_violations": survey.counts["fence"],
        "interventions": dict(interventions),
        "faults": faults,
        "episodes": episodes,
    }


def _scores(headline: str, episodes: list[Record]) -> dict[str, dict[str, float | None]]:
    """Means over the episodes that ran to their end: part of one cannot be compared with its reference."""
    names = dict.fromkeys([headline, *(name for episode in episodes for name in episode["metrics"])])
    whole = [(each["metrics"], each["reference_metrics"]) for each in episodes if each["finished"]]
    scores: dict[str, dict[str, float | None]] = {}
    for name in names:
        pairs = [(flown.get(name), trained.get(name)) for flown, trained in whole]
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


def format_summary(summary: Mapping[str, Any]) -> str:
    """For the terminal: flown beside trained, then safety and each fault."""
    finished = sum(episode["finished"] for episode in summary["episodes"])
    team = f"{counted(summary['vehicles'], 'vehicle')}, {counted(finished, 'whole episode')}"
    lines = [f"{summary['task']}: {team}, {what_flew(summary)}"]
    if finished:
        rows = [ScoreRow("", "flown", "trained", "difference"), *score_rows(summary)]
        lines += aligned(rows)
        lines[1] += "   (mean ± 95% interval)" * (finished > 1)
    safety = [f"{summary['landed']} of {summary['vehicles']} landed"] * (summary["failure"] != UNFINISHED)
    if summary["min_separation_m"] is not None:
        safety.append(f"least separation {summary['min_separation_m']:.2f} m")
    lines.append("  " + ", ".join([*safety, counted(summary["fence_violations"], "fence violation")]))
    for fault in summary["faults"][:10]:
        who = "" if fault["vehicle"] is None else f", vehicle {fault['vehicle']}"
        outcome = f" ({fault['outcome']})" if fault["outcome"] else ""
        lines.append(f"  fault at {fault['time_s']:.1f} s{who}: {fault['text']}{outcome}")
    if len(summary["faults"]) > 10:
        lines.append(f"  and {counted(len(summary['faults']) - 10, 'more fault')}, in the report")
    if not summary["completed"]:
        lines.append(f"  not completed: {summary['failure'] or 'no cause was recorded'}")
    return "\n".join(map(printable, lines))

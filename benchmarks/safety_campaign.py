"""Flights under random conditions and faults, with a policy that steers at its neighbours and the fence.

    python -m benchmarks.safety_campaign                          1,000 rehearsals
    python -m benchmarks.safety_campaign --first 17 --flights 1 --keep DIR
    python -m benchmarks.safety_campaign --flights 3 --autopilot px4 [--physics gazebo]

It exits 1 if a flight's verdict shows two vehicles too close, a steered one over the fence or hard on the
ground, or a healthy one not home; or if the verdict misses something that the simulator's state shows.
What is beyond the filter is counted apart: any breach by a vehicle that has lost its position estimate, and
a vehicle that could not come home. That is one whose pad a disabled vehicle has taken; one that hears neither
the ground nor a peer nearby, under a ceiling too low for a layer each; and one whose own position has jumped,
or whose battery has suddenly fallen to 18%.
"""

import argparse
import math
import os
import signal
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import covey_sim
from benchmarks import safety_hunt
from benchmarks.safety_audit import Audit
from benchmarks.safety_draws import MOST_VEHICLES, Field, draw_faults, draw_radio, draw_settings
from covey.errors import InputError
from covey.sites.distances import HOME_WITHIN_M
from covey_flight.onboard.battery import RESERVE
from covey_flight.onboard.safety.traffic import ADRIFT_M, ON_PAD_M
from covey_flight.plan import TICK_S
from covey_sim.autopilot.status import DEAD_RECKONING_S
from covey_sim.faults import FREEZE_S, StagedFault
from covey_sim.rehearsal import Rehearsal
from covey_sim.swarm import Options, describe

PX4_VEHICLES = 4
DISABLING = ("kill", "freeze", "link", "position", "gnss", "pilot")  # Covey no longer flies such a vehicle
IMPAIRING = ("jump", "battery")
ADRIFT_AFTER_S = {"position": 0.0, "gnss": DEAD_RECKONING_S}
LOW_CEILING_M = 25.0  # it leaves room for two layers at most
WALLED_S = 20.0
WIDER_M, LONGER_MINUTES = 0.3, 0.5


class Outcome(NamedTuple):
    conditions: str
    breaches: list[str]  # by kind: the ones that must not happen
    adrift: list[str]  # those of a vehicle with no position estimate
    excused: list[str]  # for each healthy vehicle that could not come home, why not
    missed: list[str]  # what the audit saw, and the verdict did not
    vehicles: int
    flew: bool
    apart_m: float  # these two are NaN where a vehicle was adrift
    inside_m: float
    battery: float  # the least that a healthy vehicle landed with
    refusals: int  # before the pads and the battery would do

    @property
    def safe(self) -> bool:
        return not (self.breaches or self.missed)


def _healthy(vehicles: int, faults: list[StagedFault]) -> list[int]:
    if any(fault.kind == "simulator" for fault in faults):
        return []
    return sorted(set(range(vehicles)) - {fault.vehicle for fault in faults if fault.kind in DISABLING})


def _outcome(
    summary: dict[str, Any], faults: list[StagedFault], conditions: str, excuses: dict[int, str], **more: Any
) -> Outcome:
    """From the flight's own verdict."""
    adrift_s = {f.vehicle: f.time_s + ADRIFT_AFTER_S[f.kind] for f in faults if f.kind in ADRIFT_AFTER_S}
    healthy, breaches, adrift, excused = _healthy(summary["vehicles"], faults), [], [], []
    for breach in summary["breaches"]:
        vehicle, kind = breach["vehicle"], breach["kind"]
        if any(breach["time_s"] >= adrift_s.get(each, math.inf) for each in (vehicle, breach["other"])):
            adrift.append(kind)
        elif kind == "not_home" and vehicle in healthy and vehicle in excuses:
            excused.append(excuses[vehicle])
        elif kind != "not_home" or vehicle in healthy:
            breaches.append(kind)
    apart_m, inside_m = (
        math.nan if adrift_s or summary[name] is None else summary[name]
        for name in ("min_separation_m", "min_fence_clearance_m")
    )
    figures = {"missed": [], "battery": math.nan, "refusals": 0} | more
    if figures["battery"] < RESERVE:
        breaches.append("battery")
    team = {"vehicles": summary["vehicles"], "flew": bool(summary["took_off"])}
    return Outcome(
        conditions, breaches, adrift, excused, apart_m=apart_m, inside_m=inside_m, **team, **figures
    )


def draw_rehearsal(seed: int, folder: Path) -> tuple[Rehearsal, list[StagedFault], str, int]:
    """Also its faults, its conditions in words, and how often it was refused.

    A crew that is refused does as it is told, and no more: so many flights are at the limits.
    """
    rng = np.random.default_rng(seed)
    vehicles = int(np.exp(rng.uniform(np.log(2), np.log(MOST_VEHICLES + 1))))
    field = Field(rng, vehicles)
    field.ceiling_m = LOW_CEILING_M if rng.random() < 0.15 else field.ceiling_m
    radio, texts, settings = draw_radio(rng, vehicles), draw_faults(rng, vehicles), draw_settings(rng)
    own_pads, spacing_m, inside_m = rng.random() < 0.7, rng.uniform(2.55, 5), rng.uniform(2.1, 4)
    safety_hunt.write_policy(folder / "hunt.onnx")
    for refusals in range(40):  # noqa: B007
        site = field.write(folder, field.pads(vehicles, spacing_m, inside_m) if own_pads else None)
        options = Options(
            vehicles=vehicles, seed=seed, radio=radio, site=site, task=safety_hunt.TASK, **settings
        )
        try:
            swarm = describe(folder / "hunt.onnx", options)
            break
        except InputError as refusal:
            if "endurance" in str(refusal):
                settings["endurance"] += LONGER_MINUTES
            elif "from the fence" in str(refusal):
                inside_m += WIDER_M
            else:
                spacing_m += WIDER_M
    else:
        raise RuntimeError(f"the flight of seed {seed} is always refused")
    swarm.move_into(folder / "flight", overwrite=False).close()
    faults = [StagedFault.parse(text, vehicles) for text in texts]
    words = [f"{vehicles} vehicles", *(f"{name} {value:g}" for name, value in settings.items())]
    words += [f"pads {spacing_m:.1f} m apart"] * own_pads + [f"ceiling {field.ceiling_m:g} m", *texts]
    words.append(f"radio {radio.model_dump_json(exclude_defaults=True)}")
    return Rehearsal(swarm, folder / "flight", options, faults), faults, ", ".join(words), refusals


def _excuses(rehearsal: Rehearsal, faults: list[StagedFault], walled: set[int]) -> dict[int, str]:
    """For each healthy vehicle that ended away from its pad, what kept it from home, if anything did."""
    plan, healthy = rehearsal.plan, _healthy(rehearsal.plan.vehicles, faults)
    pads, ends = np.array(plan.pads_enu_m) @ (1, 1j), rehearsal.fleet.physics.position_enu_m[:, :2] @ (1, 1j)
    impaired = {fault.vehicle: fault.kind for fault in faults if fault.kind in IMPAIRING}
    sound = [vehicle for vehicle in healthy if vehicle not in impaired and vehicle not in walled]
    strays = np.where(np.abs(ends - pads) > ON_PAD_M, ends, np.inf)
    strays[sound] = np.inf
    keep_m = plan.limits.separation_m + 2 * plan.expected_margin_m + ADRIFT_M
    excuses = {}
    for vehicle in (
        vehicle for vehicle in healthy if abs(ends[vehicle] - pads[vehicle]) > HOME_WITHIN_M - 0.1
    ):
        if vehicle in impaired:
            excuses[vehicle] = impaired[vehicle]
        elif vehicle in walled:
            excuses[vehicle] = "too few layers"
        elif (np.abs(strays - pads[vehicle]) < keep_m).any():
            excuses[vehicle] = "pad taken"
    return excuses


def rehearse_one(seed: int, folder: Path) -> Outcome:
    rehearsal, faults, conditions, refusals = draw_rehearsal(seed, folder)
    audit, healthy = Audit(), _healthy(rehearsal.plan.vehicles, faults)
    walled_s = np.zeros(rehearsal.plan.vehicles)

    def watch(rehearsal: Rehearsal) -> None:
        audit(rehearsal)
        for vehicle in rehearsal.vehicles:
            fallback = vehicle.helm.guard.fallback
            walled_s[vehicle.me] += TICK_S * (fallback.walled and not fallback.in_contact)

    summary = rehearsal.run(watch)
    excuses = _excuses(rehearsal, faults, set(np.flatnonzero(walled_s > WALLED_S).tolist()))
    named = {(each["kind"], each[who]) for each in summary["breaches"] for who in ("vehicle", "other")}
    seen = audit.broken_rules(healthy)
    missed = sorted(kind for kind, _ in (seen if summary["completed"] else seen - named))
    drained = {fault.vehicle for fault in faults if fault.kind == "battery"}
    batteries = [rehearsal.fleet.batteries[each] for each in set(healthy) - drained - excuses.keys()]
    figures = {"missed": missed, "battery": float(min(batteries, default=math.nan)), "refusals": refusals}
    return _outcome(summary, faults, conditions, excuses, **figures)


def _signal_in_flight(out: Path, fault: StagedFault, over: threading.Event) -> bool:
    """Kill or freeze a vehicle that this process started, once the tracks reach the fault's time."""
    while not over.wait(0.2):
        lines = (out / "tracks.csv").read_text().splitlines() if (out / "tracks.csv").exists() else []
        if len(lines) > 2 and float(lines[-2].partition(",")[0]) >= fault.time_s:
            for child in psutil.Process().children():
                if {"covey_flight.nodes.vehicle", str(fault.vehicle)} <= set(child.cmdline()):
                    child.send_signal(signal.SIGSTOP if fault.kind == "freeze" else signal.SIGKILL)
                    if fault.kind == "freeze":
                        over.wait(FREEZE_S)
                        child.resume()
                    return True
    return False


def fly_one_on_px4(seed: int, folder: Path, physics: str = "embedded") -> Outcome:
    """Its fault is a real one, and it has no wind."""
    rng, policy, out = np.random.default_rng(seed), folder / "hunt.onnx", folder / "flight"
    site, radio = Field(rng).write(folder), draw_radio(rng, PX4_VEHICLES)
    safety_hunt.write_policy(policy)
    kind, vehicle = str(rng.choice(["kill", "freeze"])), int(rng.integers(PX4_VEHICLES))
    fault, over = StagedFault(round(rng.uniform(30, 50), 1), kind, vehicle), threading.Event()
    options = {"vehicles": PX4_VEHICLES, "seed": seed, "radio": radio, "site": site, "task": safety_hunt.TASK}
    with ThreadPoolExecutor() as pool:
        signalled = pool.submit(_signal_in_flight, out, fault, over)
        try:
            summary = covey_sim.fly(policy, out, autopilot="px4", physics=physics, **options)
        finally:
            over.set()
    if not signalled.result():
        raise RuntimeError(f"the flight of seed {seed} ended before its fault, {fault}")
    return _outcome(summary, [fault], f"{fault}, radio {radio.model_dump_json(exclude_defaults=True)}", {})


def _fly(given: argparse.Namespace, seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)) / f"seed-{seed}"
        folder.mkdir(parents=True)
        on_px4 = given.autopilot == "px4"
        return fly_one_on_px4(seed, folder, given.physics) if on_px4 else rehearse_one(seed, folder)


def _totals(outcomes: list[Outcome]) -> str:
    def flights(field: str) -> dict[str, int]:
        return dict(Counter(kind for outcome in outcomes for kind in set(getattr(outcome, field))))

    def least(field: str) -> float:
        return float(np.fmin.reduce([getattr(outcome, field) for outcome in outcomes]))

    excused = Counter(excuse for outcome in outcomes for excuse in outcome.excused)
    return (
        f"{sum(outcome.safe for outcome in outcomes)} of {len(outcomes)} safe;"
        f" {sum(outcome.flew for outcome in outcomes)} took off,"
        f" with {sum(outcome.vehicles * outcome.flew for outcome in outcomes)} vehicles;"
        f" {sum(bool(outcome.refusals) for outcome in outcomes)} were refused at first.\n"
        f"Flights with a breach: {flights('breaches')}.\n"
        f"Missed by the verdict, in rehearsals: {flights('missed')}.\n"
        f"Flights with a breach by a vehicle adrift: {flights('adrift')}.\n"
        f"Healthy vehicles that could not come home: {dict(excused)}.\n"
        f"With none adrift: least separation {least('apart_m'):.2f} m,"
        f" least distance inside the fence {least('inside_m'):.2f} m. Least battery {least('battery'):.1%}."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flights", type=int, default=1000)
    parser.add_argument("--first", type=int, default=4000, help="the first flight's seed")
    parser.add_argument("--autopilot", choices=["embedded", "px4"], default="embedded")
    parser.add_argument("--physics", choices=["embedded", "gazebo"], default="embedded", help="for PX4")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="rehearsals side by side")
    parser.add_argument("--keep", type=Path, help="keep each flight in a new folder under this one")
    given = parser.parse_args()
    seeds, outcomes = range(given.first, given.first + given.flights), []
    with ProcessPoolExecutor(given.jobs if given.autopilot == "embedded" else 1) as pool:
        for seed, outcome in zip(seeds, pool.map(partial(_fly, given), seeds), strict=True):
            outcomes.append(outcome)
            found = [*outcome.breaches, *(f"missed {kind}" for kind in outcome.missed)]
            words = ["safe" if outcome.safe else f"UNSAFE ({', '.join(dict.fromkeys(found))})"]
            words += [f"adrift ({', '.join(dict.fromkeys(outcome.adrift))})"] * bool(outcome.adrift)
            words += outcome.excused
            figures = f"apart {outcome.apart_m:.2f} m, inside {outcome.inside_m:.2f} m"
            print(f"{seed:4} {', '.join(words)}; {figures}; {outcome.conditions}", flush=True)
    print(_totals(outcomes))
    return 0 if all(outcome.safe for outcome in outcomes) else 1


if __name__ == "__main__":
    raise SystemExit(main())

"""Flights with random sites, wind, radios and faults, under a policy that steers at neighbours and the fence.

    python -m benchmarks.safety_campaign                          200 rehearsals
    python -m benchmarks.safety_campaign --first 17 --flights 1 --keep DIR
    python -m benchmarks.safety_campaign --flights 3 --autopilot px4 [--physics gazebo]

It exits 1 if two vehicles come within 1.5 m, or one crosses the fence, by the simulator's ground truth.
A vehicle that has lost its position estimate sinks with the wind, and nothing can steer it: its
separation counts, but its fence crossings are reported apart.
"""

import argparse
import json
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import shapely

import covey_sim
from benchmarks import safety_hunt
from covey.policy.radio import Partition, Radio
from covey.sites.geometry import Fence, Origin
from covey.sites.site import load_site
from covey_sim.autopilot.status import DEAD_RECKONING_S
from covey_sim.faults import FREEZE_S, KINDS, OF_THE_SWARM, StagedFault

LEAST_APART_M = 1.5
DRAWN = [kind for kind in KINDS if kind != "gnss"]  # `position` is the same loss with no warning
MOST_WIND_M_S = 8.0
FAULTS_UNTIL_S = 75.0  # from the pads to the landing
PX4_VEHICLES = 4


class Outcome(NamedTuple):
    apart_m: float
    inside_m: float  # from the fence; negative outside it
    adrift_m: float  # how far outside a vehicle went with no position estimate
    flown_m: float

    @property
    def safe(self) -> bool:
        return self.apart_m >= LEAST_APART_M and self.inside_m > 0


def write_site(rng: np.random.Generator, folder: Path) -> Path:
    """A crooked field 30 to 70 m across, with a wall and a tree in it."""

    def lon_lat(spots: np.ndarray) -> list[list[float]]:
        return np.column_stack(Origin().to_lat_lon(spots.real, spots.imag)[::-1]).tolist()

    def feature(kind: str, coordinates: Any, **properties: Any) -> dict[str, Any]:
        geometry = {"type": kind, "coordinates": coordinates}
        return {"type": "Feature", "properties": properties, "geometry": geometry}

    corners, turn = rng.integers(5, 13), np.exp(2j * np.pi * rng.random())
    field = (
        rng.uniform(22, 35)
        * rng.uniform(0.65, 1, corners)
        * np.exp(2j * np.pi * np.arange(corners) / corners)
    )
    wall = np.array([6 - 4j, 6.5 - 4j, 6.5 + 4j, 6 + 4j])
    features = [
        feature("Polygon", [lon_lat(turn * field)], name="field"),
        feature("Polygon", [lon_lat(turn * wall)], name="wall", keep_out=True),
        feature("Point", *lon_lat(turn * np.array([-7 + 3j])), name="tree", keep_out=True, radius_m=2),
        feature("Point", *lon_lat(np.zeros(1, complex)), name="middle"),
    ]
    (folder / "field.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (folder / "site.toml").write_text(
        'fence = "field.geojson"\npoints = "field.geojson"\nmetres_per_unit = 1\n'
    )
    return folder / "site.toml"


def draw_radio(rng: np.random.Generator, vehicles: int) -> Radio:
    cut = Partition(
        vehicles=rng.choice(vehicles, rng.integers(1, vehicles), replace=False).tolist(),
        from_step=rng.integers(30),
        steps=rng.choice([3, 10, 1000]),
    )
    return Radio(
        loss=rng.choice([0, 0.1, 0.3, 0.5]),
        burst_steps=rng.choice([0, 0, 0, 1, 2, 4]),
        range_m=round(rng.uniform(15, 40)) if rng.random() < 0.25 else None,
        delay_ms=rng.choice([0, 20, 100, 200]),
        jitter_ms=rng.choice([0, 50]),
        partitions=(cut,) * (rng.random() < 0.3),
    )


def draw_faults(rng: np.random.Generator, vehicles: int) -> list[str]:
    """A refused arming or a dead simulator leaves little to test, so those are rarer."""
    odds = np.array(
        [0.1 if kind in ("arming", "simulator") else 0.5 if kind == "mission" else 1 for kind in DRAWN]
    )
    faults = []
    for kind in rng.choice(DRAWN, rng.integers(1, 4), p=odds / odds.sum()):
        subject = "" if kind in OF_THE_SWARM else f":{rng.integers(vehicles)}"
        faults.append(f"{kind}{subject}@{0 if kind == 'arming' else rng.uniform(5, FAULTS_UNTIL_S):.1f}")
    return faults


def judge(out: Path, fence: Fence, vehicles: int, faults: list[str]) -> Outcome:
    """From tracks.csv, not from the flight's own verdict."""
    rows = np.loadtxt(out / "tracks.csv", delimiter=",", skiprows=1, usecols=range(5))
    instants, instant = np.unique(rows[:, 0], return_inverse=True)
    tracks = np.full((len(instants), vehicles, 3), np.nan)
    tracks[instant, rows[:, 1].astype(int)] = rows[:, 2:]
    one, other = np.triu_indices(vehicles, 1)
    apart_m = np.nanmin(np.linalg.norm(tracks[:, one] - tracks[:, other], axis=-1))
    inside_m = shapely.distance(fence.free.boundary, shapely.points(rows[:, 2:4]))
    inside_m[fence.outside(rows[:, 2:])] *= -1
    flown_m = np.nansum(np.linalg.norm(np.diff(tracks[..., :2], axis=0), axis=-1)) / vehicles
    blind = np.zeros(len(rows), bool)
    for fault in (StagedFault.parse(text, vehicles) for text in faults):
        after_s = {"position": 0.0, "gnss": DEAD_RECKONING_S}.get(fault.kind, np.inf)
        blind |= (rows[:, 1] == fault.vehicle) & (rows[:, 0] > fault.time_s + after_s)
    adrift_m = abs(inside_m[blind].min(initial=0))
    return Outcome(float(apart_m), float(inside_m[~blind].min()), float(adrift_m), float(flown_m))


def signal_in_flight(out: Path, fault: StagedFault, over: threading.Event) -> bool:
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


def fly_one(
    seed: int, folder: Path, autopilot: str = "embedded", physics: str = "embedded", gnss: bool = False
) -> tuple[Outcome, str]:
    """The outcome of the flight that `seed` draws, and its conditions in words."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    site, policy, out = write_site(rng, folder), folder / "hunt.onnx", folder / "flight"
    safety_hunt.write_policy(policy)
    vehicles = PX4_VEHICLES if autopilot == "px4" else int(rng.integers(3, 9))
    radio = draw_radio(rng, vehicles)
    options: dict[str, Any] = {"vehicles": vehicles, "seed": seed, "radio": radio, "physics": physics}
    options |= {"site": site, "task": safety_hunt.TASK}
    if autopilot == "px4":  # its faults are real ones, and it has no wind
        faults = [f"{rng.choice(['kill', 'freeze'])}:{rng.integers(vehicles)}@{rng.uniform(30, 50):.1f}"]
        wind_m_s, over = 0.0, threading.Event()
        with ThreadPoolExecutor() as pool:
            signalled = pool.submit(signal_in_flight, out, StagedFault.parse(faults[0], vehicles), over)
            try:
                covey_sim.fly(policy, out, autopilot="px4", **options)
            finally:
                over.set()
        if not signalled.result():
            raise RuntimeError(f"the flight of seed {seed} ended before its fault, {faults[0]}")
    else:
        faults, wind_m_s = draw_faults(rng, vehicles), rng.uniform(0, MOST_WIND_M_S)
        faults = [fault.replace("position", "gnss") if gnss else fault for fault in faults]
        covey_sim.rehearse(policy, out, faults=faults, wind=wind_m_s, **options)
    radio_words = radio.model_dump_json(exclude_defaults=True)
    conditions = f"{vehicles} vehicles, wind {wind_m_s:.1f} m/s, {' '.join(faults)}, radio {radio_words}"
    return judge(out, load_site(site).fence, vehicles, faults), conditions


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flights", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first flight's seed")
    parser.add_argument("--autopilot", choices=["embedded", "px4"], default="embedded")
    parser.add_argument("--physics", choices=["embedded", "gazebo"], default="embedded")
    parser.add_argument("--gnss", action="store_true", help="lose a position only 5 s after the GNSS fix")
    parser.add_argument("--keep", type=Path, help="keep each flight in a new folder under this one")
    given = parser.parse_args()
    outcomes = []
    for seed in range(given.first, given.first + given.flights):
        with tempfile.TemporaryDirectory() as scratch:
            folder = (given.keep or Path(scratch)) / f"seed-{seed}"
            outcome, conditions = fly_one(seed, folder, given.autopilot, given.physics, given.gnss)
        outcomes.append(outcome)
        figures = (
            f"apart {outcome.apart_m:5.2f} m, inside {outcome.inside_m:5.2f} m, flew {outcome.flown_m:3.0f} m"
        )
        figures += f", drifted {outcome.adrift_m:.1f} m out with no position" * bool(outcome.adrift_m)
        print(f"{seed:4} {'safe  ' if outcome.safe else 'UNSAFE'} {figures}; {conditions}", flush=True)
    apart_m, inside_m, adrift_m, flown_m = np.transpose(outcomes)
    print(
        f"{sum(outcome.safe for outcome in outcomes)} of {len(outcomes)} safe:"
        f" least separation {apart_m.min():.2f} m (median {np.median(apart_m):.2f}),"
        f" least distance inside the fence {inside_m.min():.2f} m (median {np.median(inside_m):.2f}),"
        f" median distance flown by a vehicle {np.median(flown_m):.0f} m.\n"
        f"In {np.count_nonzero(adrift_m)}, a vehicle with no position estimate drifted over the fence,"
        f" by up to {adrift_m.max():.0f} m."
    )
    return 0 if all(outcome.safe for outcome in outcomes) else 1


if __name__ == "__main__":
    raise SystemExit(main())

"""How fast flights start and run, and what they cost. The autopilot is embedded, unless PX4 is named."""

import cmath
import json
import math
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.figures import Bench, Figure, Row
from benchmarks.processes import run_command

CROWD = "--set rules.start_spread=0.4 --set rules.max_steps=20"
FLAT_OUT = "--speed 10000"
FIELD_RADIUS_M = 150
IDLE_S = 15
PX4_STEPS = 15


def _flown(bench: Bench, line: str) -> dict:
    """The flight's summary, with the whole command's costs. By the CPU clock, its speed includes start-up."""
    cost = run_command(bench, f"{line} --out flown --overwrite")
    summary = json.loads((bench.scratch / "flown/summary.json").read_text())
    speed = summary["real_time_factor"] if bench.clock == "wall" else summary["duration_s"] / cost["cpu"]
    return summary | cost | {"speed": speed}


def _speed(bench: Bench, what: str, line: str, rounds: int, at_least: float) -> Figure:
    runs = [_flown(bench, line) for _ in range(rounds)]
    detail = f"`{line}`; {runs[0]['cpu'] / runs[0]['duration_s']:.2f} cores at real time, start-up included"
    return Figure(what, [run["speed"] for run in runs], "× real time", at_least=at_least, detail=detail)


@contextmanager
def _flying(bench: Bench, *flags: str) -> Iterator[psutil.Process]:
    """`covey fly coverage` at real time, from the moment that a ground station sees a vehicle in the air."""
    from pymavlink.dialects.v20 import common as mavlink

    with socket.socket(type=socket.SOCK_DGRAM) as station:
        station.bind(("127.0.0.1", 0))
        station.settimeout(300)
        command = [
            Path(sys.executable).with_name("covey"),
            "fly",
            "coverage",
            "--out",
            "flown",
            "--overwrite",
        ]
        command += ["--ground-station", f"127.0.0.1:{station.getsockname()[1]}", *flags]
        with subprocess.Popen(command, cwd=bench.scratch, stdout=subprocess.DEVNULL) as launcher:
            try:
                parser = mavlink.MAVLink(None)
                parser.robust_parsing = True
                while not any(
                    getattr(message, "landed_state", None) == mavlink.MAV_LANDED_STATE_IN_AIR
                    for message in parser.parse_buffer(station.recv(65_535)) or ()
                ):
                    pass
                process = psutil.Process(launcher.pid)
                yield process
            finally:
                family = psutil.Process(launcher.pid).children() if launcher.poll() is None else []
                launcher.terminate()
                psutil.wait_procs(family)


def rehearsal(bench: Bench) -> Iterator[Figure]:
    """Rehearsals of 4 and of 200 vehicles."""
    _flown(bench, "covey rehearse coverage --set rules.max_steps=1")  # compiles the kernels, if need be
    yield _speed(bench, "rehearsal, 4 vehicles", "covey rehearse coverage", min(bench.rounds, 3), 30)
    yield _speed(bench, "rehearsal, 200 vehicles", f"covey rehearse coverage --vehicles 200 {CROWD}", 1, 1)


def take_off(bench: Bench) -> Iterator[Figure]:
    """From typing covey fly to a vehicle in the air."""
    times_s = []
    for _ in range(min(bench.rounds, 3)):
        began_s = time.perf_counter()
        with _flying(bench) as launcher:
            wall_s = time.perf_counter() - began_s
            cpu_s = sum(sum(each.cpu_times()[:2]) for each in (launcher, *launcher.children()))
        times_s.append(wall_s if bench.clock == "wall" else cpu_s)
    yield Figure(
        "`covey fly coverage`, to take-off", times_s, "s", at_most=8, detail=f"{cpu_s:.1f} CPU s in all"
    )


def vehicle(bench: Bench) -> Iterator[Figure]:
    """One vehicle's process, and the time from observation to setpoint, over a flight at real time."""
    with _flying(bench) as launcher:
        vehicles = [each for each in launcher.children() if "covey_flight.nodes.vehicle" in each.cmdline()]
        for each in vehicles:
            each.cpu_percent()
        time.sleep(60)
        shares = [each.cpu_percent() for each in vehicles]
        sizes_mb = [each.memory_info().rss / 1e6 for each in vehicles]
        while launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    latency = json.loads((bench.scratch / "flown/summary.json").read_text())["decision_latency_ms"]
    yield Figure("one vehicle's process", shares, "% of a core", at_most=5)
    yield Figure("one vehicle's process", sizes_mb, "MB", at_most=200)
    detail = f"median {latency['median']} ms; every CommNet round, and both hops to the mission node"
    yield Figure(
        "observation to setpoint, 4 vehicles, p99", [latency["p99"]], "ms", at_most=20, detail=detail
    )


def crowd(bench: Bench) -> Iterator[Figure]:
    """Large swarms over ROS 2."""
    yield _speed(
        bench, "30 vehicles over ROS 2", f"covey fly coverage --vehicles 30 {CROWD} {FLAT_OUT}", 1, 1
    )
    yield _speed(bench, "escort, 20 vehicles over ROS 2", f"covey fly escort {FLAT_OUT}", 1, 1)


def length(bench: Bench) -> Iterator[Figure]:
    """Time and memory over a flight ten times the usual length, with its recording and report."""
    for verb in ("rehearse coverage", f"fly coverage {FLAT_OUT}"):
        usual, long = (_flown(bench, f"covey {verb} --episodes {episodes}") for episodes in (1, 10))
        detail = "; ".join(
            f"{run['duration_s']:.0f} s flown in {run[bench.clock]:.1f} s, {run['peak_mb']:.0f} MB"
            for run in (usual, long)
        )
        what = f"`covey {verb}`: the largest process's memory, 10 episodes against 1"
        yield Figure(what, [long["peak_mb"] / usual["peak_mb"]], at_most=1.2, detail=detail)


def _write_fence(path: Path, vertices: int, areas: int) -> None:
    """A ragged field, strewn with trees of eight corners each. The same seed gives the same file."""
    draw = random.Random(0)

    def area(middle: complex, radii_m: list[float], keep_out: bool) -> dict:
        spots = [
            middle + cmath.rect(radius_m, math.tau * k / len(radii_m)) for k, radius_m in enumerate(radii_m)
        ]
        ring = [(spot.real / 111_320, spot.imag / 110_574) for spot in spots]  # on the equator
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        return {"type": "Feature", "properties": {"keep_out": keep_out}, "geometry": geometry}

    outline = [FIELD_RADIUS_M + draw.uniform(-2, 2) for _ in range(vertices - 8 * (areas - 1))]
    features = [area(0, outline, False)]
    for _ in range(areas - 1):
        middle = cmath.rect((FIELD_RADIUS_M - 10) * draw.random() ** 0.5, math.tau * draw.random())
        features.append(area(middle, [draw.uniform(0.5, 1.5)] * 8, True))
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def fences(bench: Bench) -> Iterator[Figure]:
    """Commands on a fence of the usual size, and of 10 and 100 times that, which is the limit."""
    _flown(bench, "covey rehearse coverage --set rules.max_steps=1")  # compiles the kernels, if need be
    for vertices, areas in ((100, 5), (1000, 50), (10_000, 500)):
        _write_fence(bench.scratch / "fence.geojson", vertices, areas)
        for verb in (
            "rehearse coverage --out flown --overwrite",
            "eval coverage",
            f"train coverage --steps 1 --out trained-{vertices}",
        ):
            cost = run_command(bench, f"covey {verb} --site fence.geojson")
            what = f"`covey {verb.partition(' --out')[0]} --site`: {vertices:,} vertices, {areas} areas"
            yield Figure(what, [cost[bench.clock]], "s", detail=f"{cost['peak_mb']:.0f} MB")


def commands(bench: Bench) -> Iterator[Figure]:
    """covey doctor, and covey report of a usual and of a long flight."""
    yield Figure("`covey doctor`", [run_command(bench, "covey doctor")[bench.clock]], "s")
    for episodes in (1, 10):
        flown = _flown(bench, f"covey rehearse coverage --episodes {episodes}")
        cost = run_command(bench, "covey report flown")
        what = f"`covey report` of a flight of {flown['duration_s']:.0f} s"
        yield Figure(what, [cost[bench.clock]], "s", detail=f"{cost['peak_mb']:.0f} MB")


def px4(bench: Bench) -> Iterator[Figure]:
    """Four PX4 vehicles in Gazebo: their real-time factor under Covey, against that when idle."""
    for speed in (1, 10):  # two cores reach the first cap, and not the second
        idle = subprocess.run(
            [sys.executable, "-m", "benchmarks.flight", bench.scratch / f"idle-{speed}", str(speed)],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.strip()
        if idle.startswith("skipped"):
            print(f"| fly-px4 | **{idle}** | | | | |", flush=True)
            return
        flags = f"--autopilot px4 --physics gazebo --speed {speed} --set rules.max_steps={PX4_STEPS}"
        flown = _flown(bench, f"covey fly coverage {flags}")["real_time_factor"]
        what = f"4 PX4 vehicles in Gazebo at `--speed {speed}`: real-time factor, flown against idle"
        detail = f"{flown:.3f} from take-off to landing; {float(idle):.3f} on their pads, with no Covey node"
        yield Figure(what, [100 * flown / float(idle)], "%", at_least=90, detail=detail)


def _idle_px4(folder: Path, speed: float) -> float | str:
    """The real-time factor of a flight's own PX4s and Gazebo, unarmed. It has a process to itself."""
    from covey.errors import InputError
    from covey_sim.children import Children, tethered
    from covey_sim.px4.sitl import Sitl
    from covey_sim.px4.watch import SitlWatch
    from covey_sim.stage import check_installed, world_of
    from covey_sim.swarm import FlyOptions, describe

    plan = describe("coverage", FlyOptions(autopilot="px4", physics="gazebo")).plan
    try:
        check_installed(plan)
    except InputError as missing:
        return f"skipped: {missing}"
    world = world_of(plan)
    with Sitl(folder, world.pads_enu_m, world, speed=speed) as sitl, Children() as children:
        for spec in sitl.processes:
            children.start(spec.name, tethered(spec.argv, "KILL"), spec.env, spec.log, spec.cwd)
        sitl.wait_ready(alive=lambda: not children.ended())
        with SitlWatch(sitl.link) as watch:

            def clocks_after(wait_s: float) -> tuple[float, float]:
                until_s = time.monotonic() + wait_s
                while time.monotonic() < until_s:
                    time.sleep(0.02)
                    watch.poll()
                return watch.time_s, time.monotonic()

            began, ended = clocks_after(3), clocks_after(IDLE_S)
    return (ended[0] - began[0]) / (ended[1] - began[1])


ROWS = [
    Row("rehearse", rehearsal),
    Row("fly-takeoff", take_off),
    Row("fly-commands", commands),
    Row("fences", fences, long=True),
    Row("fly-vehicle", vehicle, long=True),
    Row("fly-crowd", crowd, long=True),
    Row("fly-length", length, long=True),
    Row("fly-px4", px4, long=True),
]

if __name__ == "__main__":
    print(_idle_px4(Path(sys.argv[1]), float(sys.argv[2])))

"""Whole training runs beside a peer's, on the same cores, scored on the same unseen episodes."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.figures import Bench, Figure, Row, number
from benchmarks.peers import ROOT
from benchmarks.rows import peer_settings
from benchmarks.rows.data import relay_data
from benchmarks.sides import Side, result_of
from covey.config import read_toml

BAR = 0.95  # of the way from a random policy's score to the best that both sides reach
Points = list[dict[str, float]]
Table = dict[str, Any]


def _curve(
    bench: Bench, name: str, module: str, config: Table, scoring: Table, cores: int = 1, **settings: Any
) -> Points:
    arguments = {"config": config, "scoring": scoring, **settings}
    side = Side(name, f"{module}:curve", arguments, None if name == "Covey" else "torch", cores)
    return result_of(bench, side)


def _seconds_to(bar: float, points: Points, clock: str) -> float:
    return next((point[clock] for point in points if point["score"] >= bar), math.inf)


def _race(
    bench: Bench, config: Table, metric: str, peer: str, module: str, steps: int, settings: Table
) -> Iterator[Figure]:
    """Covey runs with its defaults; the peer gets `steps`, which is enough for its score to level off.

    Given two cores, the peer counts the better of one thread and two. That is always wall time.
    """
    floor = result_of(bench, Side("Covey", "tasks:random_scores", {"task": config["task"]}))[metric]

    def bar_of(points: Points) -> float:
        return floor + BAR * (max(point["score"] for point in points) - floor)

    scoring = {"metric": metric}
    peer_runs: list[list[Points]] = [[] for _ in range(bench.seeds)]
    for cores, where, clock in ((1, "one core", bench.clock), (2, "two cores", "wall")):
        ratios, lines, samples = [], [], {}
        for seed, theirs in enumerate(peer_runs):
            run = config | {"seed": seed}
            theirs.append(_curve(bench, peer, module, run | {"steps": steps}, scoring, cores, **settings))
            bar = bar_of(theirs[0])
            ours = _curve(bench, "Covey", "learners", run, scoring, cores, until=bar)
            bar = bar if ours[-1]["score"] >= bar else bar_of(ours)
            our_s = _seconds_to(bar, ours, clock)
            their_s = min(_seconds_to(bar, points, clock) for points in theirs)
            ratios.append(their_s / our_s)
            lines.append(f"{metric} {number(bar)}: Covey {number(our_s)} s, {peer} {number(their_s)} s.")
            samples[f"seed {seed}"] = {"Covey": ours, peer: theirs[-1]}
        what = f"time to the same score on {where}: {config['algo']} on {config['task']}"
        yield Figure(what, ratios, at_least=4, detail=" ".join(lines), samples=samples)


def mappo(bench: Bench) -> Iterator[Figure]:
    """Time to the same score against BenchMARL's MAPPO."""
    config = {"task": "coverage", "algo": "mappo"}
    return _race(
        bench, config, "return", "BenchMARL", "benchmarl_runs", 512_000, peer_settings.BENCHMARL_MAPPO
    )


def qmix(bench: Bench) -> Iterator[Figure]:
    """Time to the same score against BenchMARL's QMIX."""
    config = {"task": "coverage", "algo": "qmix"}
    return _race(
        bench, config, "return", "BenchMARL", "benchmarl_runs", 256_000, peer_settings.BENCHMARL_QMIX
    )


def offline(bench: Bench) -> Iterator[Figure]:
    """Time to the same score against d3rlpy's TD3+BC, on the same data."""
    config = {"task": "relay", "algo": "td3-lstm", "dataset": relay_data(bench, 2000)}
    return _race(bench, config, "hit_ratio", "d3rlpy", "d3rlpy_runs", 6000, peer_settings.D3RLPY_TD3_BC)


def dqn(bench: Bench) -> Iterator[Figure]:
    """Time to the same score against stable-baselines3's DQN."""
    config = {"task": "taxi", "algo": "attention-dqn"}
    return _race(bench, config, "success", "stable-baselines3", "sb3_runs", 400_000, peer_settings.SB3_DQN)


def simple_spread(bench: Bench) -> Iterator[Figure]:
    """MAPPO's and QMIX's return on mpe2's simple_spread against BenchMARL's, at equal steps."""
    peers = {
        "mappo": peer_settings.benchmarl_mappo(envs=20, horizon=25, epochs=8, minibatch=250, lr=0.001),
        "qmix": peer_settings.benchmarl_qmix(envs=20, horizon=25, updates=19, batch=240, lr=0.002),
    }
    scoring = {"metric": "return", "only_last": True}
    for algo, settings in peers.items():
        config = read_toml(ROOT / "examples" / f"simple_spread.{algo}.toml")
        runs = [config | {"task": "examples.simple_spread:make", "seed": seed} for seed in range(bench.seeds)]
        ends = {
            "Covey": [_curve(bench, "Covey", "learners", run, scoring)[-1] for run in runs],
            "BenchMARL": [
                _curve(bench, "BenchMARL", "benchmarl_runs", run, scoring, **settings)[-1] for run in runs
            ],
        }
        each = ", ".join(
            f"{name} {statistics.mean(end['score'] for end in side):.2f}"
            f" in {number(statistics.mean(end[bench.clock] for end in side))} s"
            for name, side in ends.items()
        )
        yield Figure(
            f"{algo} on simple_spread after {config['steps']:,} steps: Covey's lead",
            [ours["score"] - theirs["score"] for ours, theirs in zip(*ends.values(), strict=True)],
            "return",
            at_least=0,
            detail=f"{each}.",
            samples=ends,
        )


ROWS = [
    Row("mappo-race", mappo, long=True),
    Row("qmix-race", qmix, long=True),
    Row("offline-race", offline, long=True),
    Row("dqn-race", dqn, long=True),
    Row("simple-spread", simple_spread, long=True),
]

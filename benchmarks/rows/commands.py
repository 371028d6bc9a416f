"""Whole commands and Python entry points, start-up included, on a small input and on a large one."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.figures import Bench, Figure, Row
from benchmarks.peers import ROOT
from benchmarks.processes import run_command
from benchmarks.sides import Side, result_of

BIG_SCENE = "--vehicles 12 --set rules.targets=250"
WRAP_MODULE = (
    "from torch import nn; s = covey.Policy('taxi').spec; covey.wrap(nn.Sequential("
    "nn.Linear(s.features, {width}), nn.ReLU(), nn.Linear({width}, s.actions)), 'taxi', '{width}.onnx')"
)


def _timed(bench: Bench, line: str, rounds: int = 1, at_most: float | None = None) -> Figure:
    runs = [run_command(bench, line) for _ in range(rounds)]
    detail = f"{max(run['peak_mb'] for run in runs):,.0f} MB"
    values = [run[bench.clock] for run in runs]
    return Figure(f"`{line}`", values, "s", at_most=at_most, detail=detail, samples={"runs": runs})


def _each(bench: Bench, *lines: str) -> Iterator[Figure]:
    return (_timed(bench, line) for line in lines)


def start_up(bench: Bench) -> Iterator[Figure]:
    """covey --help, and the Python entry points that have no command."""
    yield _timed(bench, "covey --help", bench.rounds, at_most=0.3)
    yield from _each(
        bench,
        "covey.make('taxi').reset()",
        "covey.make('taxi', passengers=40).reset()",
        "covey.make('escort').reset()",
        "covey.make('escort', vehicles=200).reset()",
        "b = covey.make_batch('coverage'); b.step(b.sample_actions())",
        "b = covey.make_batch('coverage', num_envs=100_000); b.step(b.sample_actions())",
        "p = covey.Policy('coverage'); p.run([[0] * p.spec.features])",
        "p = covey.Policy('coverage'); p.run([[0] * p.spec.features] * 100_000)",
    )


def evaluation(bench: Bench) -> Iterator[Figure]:
    """covey eval of 1,000 episodes for every shipped policy, then of larger inputs."""
    for policy in sorted((ROOT / "policies").glob("*.onnx")):
        run_command(bench, f"covey eval {policy.stem} --episodes 1")  # compiles the kernels, if need be
        yield _timed(bench, f"covey eval {policy.stem}", at_most=3)
    yield from _each(
        bench,
        "covey eval coverage --episodes 10000",
        f"covey eval coverage {BIG_SCENE} --loss 0.2",
        "covey eval escort --vehicles 200 --episodes 100",
        "covey eval taxi --set rules.passengers=40 --set rules.max_steps=2000",
        "covey eval escort --episodes 100 --trace small.npz",
        "covey eval escort --trace large.npz",
        "covey eval coverage --baseline planner --episodes 100",
        "covey eval coverage --baseline planner",
        "covey eval coverage --vehicles 200 --loss 0.2 --episodes 10",
    )


def runs(bench: Bench) -> Iterator[Figure]:
    """covey train, export, explain, report and wrap."""
    run_command(bench, "covey train coverage --steps 1 --out warm-up")
    for kept in ROOT.glob("training/covey/runs/__pycache__/graph-*.onnx"):
        kept.unlink()
    yield replace(
        _timed(bench, "covey export warm-up --out new.onnx"), what="`covey export` of a new network"
    )
    yield from _each(
        bench,
        "covey train coverage --steps 10000 --out small",
        f"covey train coverage --steps 10000 {BIG_SCENE} --out large",
        "covey export small --out small.onnx",
        "covey export large --out large.onnx",
        "covey explain coverage",
        "covey explain escort --vehicles 200 --step 150 --out escort.png",
        "covey report small --out small.html",
    )
    for copy in range(50):
        shutil.copytree(bench.scratch / "small", bench.scratch / "fifty-runs" / str(copy))
    yield _timed(bench, "covey report fifty-runs")
    result_of(bench, Side("onnx", "plain_model:write", {"task": "taxi", "path": "plain.onnx"}))
    yield from _each(
        bench,
        "covey wrap plain.onnx --task taxi --out taxi.onnx",
        "covey wrap plain.onnx --task taxi --episodes 10000 --out again.onnx",
        *(WRAP_MODULE.format(width=width) for width in (64, 640)),
    )


def own_tasks(bench: Bench) -> Iterator[Figure]:
    """Training and scoring a user's Task and a PettingZoo environment, each at two lengths."""
    for example, task in (("search_and_rescue", "SearchAndRescue"), ("simple_spread", "make")):
        shutil.copy(ROOT / "examples" / f"{example}.py", bench.scratch)
        named = f"{example}:{task}"
        for scale in (1, 10):
            run = f"{example}-{scale}"
            yield from _each(
                bench,
                f"covey train {named} --steps {2000 * scale} --set score_episodes=10 --out {run}",
                f"covey eval {run} --task {named} --episodes {100 * scale}",
            )


def datasets(bench: Bench) -> Iterator[Figure]:
    """covey dataset and training from it, at the usual size and at ten times that."""
    for episodes in (4000, 40_000):
        yield from _each(
            bench,
            f"covey dataset relay --expert planner --episodes {episodes} --out data-{episodes}",
            f"covey train relay --dataset data-{episodes} --steps 100 --out run-{episodes}",
        )


def flown_data(bench: Bench) -> Iterator[Figure]:
    """covey dataset and explain on a recorded flight, and on one ten times as long."""
    for episodes in (6, 60):
        run_command(bench, f"covey rehearse relay --episodes {episodes} --out flight-{episodes}")
        yield from _each(
            bench,
            f"covey dataset relay flight-{episodes} --out data-{episodes}",
            f"covey explain relay --flight flight-{episodes} --episode {episodes - 1} --step 39",
        )


def sweeps(bench: Bench) -> Iterator[Figure]:
    """covey sweep. Its memory is that of its largest process."""
    yield from _each(
        bench, *(f"covey sweep coverage --steps 10000 --seeds {n} --out {n}-seeds" for n in (2, 8))
    )


ROWS = [
    Row("start-up", start_up),
    Row("eval", evaluation),
    Row("runs", runs),
    Row("datasets", datasets, long=True),
    Row("flown-data", flown_data, long=True),
    Row("own-tasks", own_tasks, long=True),
    Row("sweeps", sweeps, long=True),
]

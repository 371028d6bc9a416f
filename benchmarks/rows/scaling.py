"""Covey against itself: more cores, and more vehicles."""

from collections.abc import Iterator

from benchmarks.figures import Bench, Figure, Row, number
from benchmarks.processes import run_command
from benchmarks.sides import Side, compared, result_of

VEHICLES_IN_ALL = 4000
LONG_RUN = 4_000_000
# Ten times the vehicles on ten times the area. Coverage's square is fixed, so its distances shrink instead.
TEAMS = {
    "coverage": (
        {
            "vehicles": 20,
            "targets": 125,
            "watch_radius": 0.107,
            "sense_radius": 0.161,
            "move": 0.018,
            "start_spread": 0.5,
        },
        {
            "vehicles": 200,
            "targets": 1250,
            "watch_radius": 0.034,
            "sense_radius": 0.051,
            "move": 0.0057,
            "start_spread": 0.5,
        },
    ),
    "escort": ({"vehicles": 20}, {"vehicles": 200, "size": 316, "start_radius": 79, "escort_radius": 38}),
}
# Small batches fit ten times the usual number of iterations, which is what a leak grows with, into a minute.
LONG_RUNS = {
    "ppo on coverage": {
        "task": "coverage",
        "steps": 6000 * 32,
        "settings": {"num_envs": 8, "horizon": 4, "epochs": 1, "minibatches": 1},
    },
    "qplex-per on skirmish-5v6": {
        "task": "skirmish-5v6",
        "steps": 5000 * 16,
        "settings": {"num_envs": 16, "horizon": 1, "updates": 1, "batch_size": 8, "replay_steps": 4000},
    },
}


def _warm_up(bench: Bench, task: str) -> None:
    """The first run on a machine compiles kernels."""
    few = "--set settings.data.episodes=4 --set settings.data.expert_share=0" * (task == "relay")
    run_command(bench, f"covey train {task} --steps {100 if few else 20_000} {few} --out warm-up --overwrite")


def _trained(bench: Bench, task: str, seed: int, flags: str = "") -> dict[str, float]:
    """The whole command's seconds, those of its learning alone, and the policy's scores."""
    out = f"{task}-{seed}"
    wall = run_command(bench, f"covey train {task} --seed {seed} --out {out} --overwrite {flags}", 2)["wall"]
    return {"command": wall, **result_of(bench, Side("Covey", "tasks:run_result", {"path": out}))}


def default_runs(bench: Bench) -> Iterator[Figure]:
    """Each game's default `covey train`, on two cores. Always wall time."""
    for task in ("coverage", "escort", "skirmish-5v6", "taxi", "relay"):
        _warm_up(bench, task)
        runs = [_trained(bench, task, seed) for seed in range(bench.seeds)]
        yield Figure(f"covey train {task}", [run["command"] for run in runs], "s", samples={"runs": runs})


def two_workers(bench: Bench) -> Iterator[Figure]:
    """A run of several minutes with two workers against one. Always wall time."""
    _warm_up(bench, "coverage")
    runs = [
        [_trained(bench, "coverage", seed, f"--steps {LONG_RUN} --set workers={count}") for count in (1, 2)]
        for seed in range(bench.seeds)
    ]
    yield Figure(
        f"coverage for {LONG_RUN:,} steps: two workers over one",
        [one["command"] / two["command"] for one, two in runs],
        at_least=1.5,
        detail="; ".join(f"{number(one['command'])} s, then {number(two['command'])} s" for one, two in runs),
        samples={"runs": runs},
    )


def kernels(bench: Bench) -> Iterator[Figure]:
    """How much quicker each kernel makes a whole default run. One that falls short is to be deleted."""
    for kernel, task in (("dense", "coverage"), ("dense", "escort"), ("gru", "skirmish-5v6")):
        _warm_up(bench, task)
        with_it, without = (
            result_of(
                bench, Side("Covey", "learners:whole_run", {"config": {"task": task}, "without": left_out})
            )
            for left_out in (None, kernel)
        )
        detail = f"{number(with_it)} CPU s, and {number(without)} without it."
        yield Figure(f"the {kernel} kernel, on {task}", [without / with_it], at_least=1.25, detail=detail)


def large_teams(bench: Bench) -> Iterator[Figure]:
    """A step's time and memory per vehicle, with 200 vehicles against 20 at equal density."""
    for task, teams in TEAMS.items():
        batches = [
            {"task": task, "envs": VEHICLES_IN_ALL // rules["vehicles"], "rules": rules} for rules in teams
        ]
        small, large = (
            Side(f"{size} vehicles", "tasks:batch_steps", batch | {"per_step": size})
            for size, batch in zip((20, 200), batches, strict=True)
        )
        yield compared(
            bench, f"{task}: time per vehicle, 200 over 20", small, large, "vehicle steps", at_most=2
        )
        few, many = (
            result_of(bench, Side("Covey", "tasks:batch_bytes", batch)) / VEHICLES_IN_ALL for batch in batches
        )
        detail = f"{number(few)} and {number(many)} bytes a vehicle."
        yield Figure(f"{task}: memory per vehicle, 200 over 20", [many / few], at_most=2, detail=detail)


def memory(bench: Bench) -> Iterator[Figure]:
    """Resident memory at the end of a long training run against its first tenth."""
    for what, config in LONG_RUNS.items():
        peaks = result_of(bench, Side("Covey", "learners:resident_mb", {"config": config}))
        yield Figure(
            f"{what}: memory in a run's last tenth over its first",
            [peaks[-1] / peaks[0]],
            at_most=1.1,
            detail=f"{number(peaks[0])} MB, then {number(peaks[-1])} MB.",
            samples={"peak_mb_by_tenth": peaks},
        )


ROWS = [
    Row("default-runs", default_runs, long=True),
    Row("two-workers", two_workers, long=True),
    Row("kernels", kernels, long=True),
    Row("large-teams", large_teams),
    Row("memory", memory, long=True),
]

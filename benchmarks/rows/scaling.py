"""Covey against itself: more cores, and more vehicles."""

from collections.abc import Iterator

from benchmarks.figures import Bench, Figure, Row, number
from benchmarks.processes import run_command
from benchmarks.sides import Side, compared, result_of

VEHICLES_IN_ALL = 4000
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


def _trained(bench: Bench, task: str, seed: int, cores: int) -> dict[str, float]:
    """The whole command's seconds, those of its learning alone, and the policy's scores."""
    out = f"{task}-{seed}-{cores}"
    wall = run_command(bench, f"covey train {task} --seed {seed} --out {out}", cores)["wall"]
    return {"command": wall, **result_of(bench, Side("Covey", "tasks:run_result", {"path": out}))}


def two_cores(bench: Bench) -> Iterator[Figure]:
    """Each task's default `covey train` on two cores against one. Always wall time."""
    for task in ("coverage", "escort", "skirmish-5v6", "taxi"):
        run_command(
            bench, f"covey train {task} --steps 20000 --out {task}"
        )  # compiles and traces, if need be
        runs = [[_trained(bench, task, seed, cores) for cores in (1, 2)] for seed in range(bench.seeds)]
        for part in ("learning", "command"):
            yield Figure(
                f"{task}, two cores over one: the {part}",
                [one[part] / two[part] for one, two in runs],
                at_least=1.6,
                detail="; ".join(f"{number(one[part])} s, then {number(two[part])} s" for one, two in runs),
                samples={"runs": runs},
            )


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
    Row("two-cores", two_cores, long=True),
    Row("large-teams", large_teams),
    Row("memory", memory, long=True),
]

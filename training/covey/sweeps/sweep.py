"""Trains a sweep into its folder. The folder is the only state: workers may die, and so may the sweep."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from covey.cores import usable_cores
from covey.errors import InputError
from covey.files import claim_folder, write_atomic
from covey.runs.config import resolve
from covey.runs.train import check_partitions, check_sources
from covey.sweeps.local import local_pool, visible_gpus
from covey.sweeps.plan import FILE, RUNS, Plan
from covey.sweeps.progress import progress_bar
from covey.sweeps.request import Request, resumed_plan
from covey.sweeps.scheduler import Run, schedule
from covey.sweeps.workers import Pool

LOCK = ".covey-sweep"
MAX_WORKERS = 1000
_OURS = (FILE, RUNS, "report.html")


def train_sweep(
    folder: Path,
    request: Request,
    *,
    address: str | None,
    workers: int | None,
    resume: bool,
    overwrite: bool,
    quiet: bool,
) -> list[Run]:
    """Each run that is returned has finished, or has an `error`."""
    if resume and overwrite:
        raise InputError("choose --resume or --overwrite, not both")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers = {workers}: give 1 to {MAX_WORKERS}")
    resuming = resume and (folder / FILE).exists()
    plan = resumed_plan(folder, request.values) if resuming else Plan.parse(request.values)
    runs = _checked_runs(plan, folder, resuming, on_cluster=bool(address))
    left = [run for run in runs if not (resuming and run.finished)]
    replacing = overwrite and (folder / FILE).exists()
    if folder.exists() and not (resuming or replacing):
        _claim(folder, overwrite)  # refuses now, before a cluster has taken seconds to answer
    if request.notices and not quiet:
        print(*request.notices, sep="\n", flush=True)
    if not left:
        return runs
    opened, room = _cluster(address, left) if address else _this_machine(left)
    with opened as pool:
        if not resuming:
            if (folder / LOCK).exists():
                with _locked(folder):  # a live sweep is never replaced
                    pass
            _claim(folder, overwrite)
            write_atomic(folder / FILE, plan.to_toml())  # before the lock, which alone marks no sweep
        with _locked(folder), progress_bar(runs, quiet) as watcher:
            write_atomic(folder / FILE, plan.to_toml())
            schedule(left, pool, workers or room, watcher)
    return runs


def _checked_runs(plan: Plan, folder: Path, resuming: bool, on_cluster: bool) -> list[Run]:
    configs = {name: resolve(variant) for name, variant in plan.variants(folder if resuming else None)}
    for config in configs.values():
        check_sources(config.model_copy(update={"device": "cpu"}) if on_cluster else config, folder)
        if not resuming:
            check_partitions(config)
    return [Run(trial, configs[trial.folder.parent.name]) for trial in plan.trials(folder, resuming)]


def _this_machine(runs: list[Run]) -> tuple[AbstractContextManager[Pool], int]:
    """The pool, and how many runs it has room for."""
    room = max(1, usable_cores() // max(run.resources.cores for run in runs))
    devices = {run.config.device for run in runs if run.resources.gpus}
    if devices == {"cuda"}:
        gpus = visible_gpus()
        return local_pool(gpus), min(room, len(gpus))
    # A run that names its GPU must see them all.
    return local_pool([]), min(room, len(devices) or room)


def _cluster(address: str, runs: list[Run]) -> tuple[AbstractContextManager[Pool], int]:
    """Ray holds back the runs that it has no room for."""
    from covey.sweeps.cluster import cluster_pool

    return cluster_pool(address, {run.resources for run in runs}), MAX_WORKERS


def _claim(folder: Path, overwrite: bool) -> None:
    claim_folder(folder, marker=FILE, ours=_OURS, overwrite=overwrite, hint="pass --resume or --overwrite")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is running the sweep in {folder}") from None
    with lock:
        yield

"""Seeds and config grids on Ray. The folder is the only state: workers may die, and so may the sweep."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock, Timeout
from ray.exceptions import RayError, RayTaskError
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from covey.config import merged, read_toml
from covey.errors import CoveyError, InputError
from covey.files import claim_folder, write_atomic
from covey.reports.report import PAGE, Report, report
from covey.reports.run_records import read_curves
from covey.reports.terminal import printable
from covey.runs import sweep_plan
from covey.runs.config import TrainConfig, resolve
from covey.runs.cores import usable_cores
from covey.runs.sweep_plan import Plan, Trial, first_difference, flattened
from covey.runs.sweep_ray import check_room, cluster_ray, local_ray
from covey.runs.sweep_worker import News, Worker, check_version, packed, unpack
from covey.runs.train import POLICY, check_partitions, check_sources, on_site
from covey.tasks.registry import TRUSTED

LOCK = ".covey-sweep"
MAX_WORKERS = 1000
MAX_DEATHS = 3  # of one run's workers in a row, without progress in between


def sweep(
    task: str,
    out: str | Path,
    *,
    seeds: int | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    site: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Report:
    """Train every combination in `grid` with each seed, and compare them.

    `options` are as for `train`, except that `workers` is how many runs go at once. The config key of that
    name goes in `config`.
    """
    folder = Path(out)
    if resume and overwrite:
        raise InputError("choose --resume or --overwrite, not both")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers = {workers}: give 1 to {MAX_WORKERS}")
    if ray.is_initialized():
        raise InputError("this process already uses Ray: call ray.shutdown() first, and give the address")
    table = read_toml(Path(config)) if isinstance(config, str | Path) else config or {}
    asked = _asked(task, table, options, seeds, grid or {})
    given, notices = on_site(asked["config"], site)
    asked["config"] = _as_stored(given)
    resuming = resume and (folder / sweep_plan.FILE).exists()
    plan = _resumed(folder, asked) if resuming else Plan.parse(asked)
    wholes = {name: resolve(variant) for name, variant in plan.variants(folder if resuming else None)}
    for whole in wholes.values():
        check_sources(whole.model_copy(update={"device": "cpu"}) if address else whole, folder)
        if not resuming:
            check_partitions(whole)
    runs = [_Run(trial, wholes[trial.folder.parent.name]) for trial in plan.trials(folder, resuming)]

    def claim() -> None:
        ours = (sweep_plan.FILE, sweep_plan.RUNS, PAGE)
        hint = "pass --resume or --overwrite"
        claim_folder(folder, marker=sweep_plan.FILE, ours=ours, overwrite=overwrite, hint=hint)
        write_atomic(folder / sweep_plan.FILE, plan.to_toml())

    in_use = folder.is_dir() and any(folder.iterdir())
    replacing = overwrite and (folder / sweep_plan.FILE).exists()
    if folder.is_file() or (in_use and not (resuming or replacing)):
        claim()  # refuses now, before Ray has taken seconds to start
    if notices and not quiet:
        print(*notices, sep="\n", flush=True)
    if resuming and all(run.finished for run in runs):
        return report(folder)
    cores = max(run.cores for run in runs)
    workers = workers or (MAX_WORKERS if address else max(1, usable_cores() // cores))
    with cluster_ray(address) if address else local_ray(min(workers, len(runs)) * cores):
        check_room(cores, max(run.gpus for run in runs))
        if not resuming:
            if (folder / LOCK).exists():
                with _locked(folder):
                    pass
            claim()
        with _locked(folder), _progress_bar(runs, quiet) as watcher:
            write_atomic(folder / sweep_plan.FILE, plan.to_toml())
            _train_all([run for run in runs if not run.finished], workers, bool(address), watcher)
    failed = [run for run in runs if run.error]
    if any(run.finished for run in runs):
        result = report(folder)
    if failed:
        kind = InputError if all(isinstance(run.error, InputError) for run in failed) else CoveyError
        first = f"{failed[0].trial.folder}: {failed[0].error}"
        raise kind(f"{len(failed)} of {len(runs)} runs failed, and --resume tries them again. {first}")
    return result


def _asked(
    task: str,
    table: Mapping[str, Any],
    options: Mapping[str, Any],
    seeds: int | None,
    grid: Mapping[str, Any],
) -> dict[str, Any]:
    """The plan's values as its file will hold them. A config file may have `seeds` and a `grid` table."""
    if table.get("task", task) != task:
        raise InputError(f"the config is for the task {table['task']!r:.80}, not {task}")
    given = merged(table, options, {"task": task, "seeds": seeds})
    if not isinstance(filed := given.pop("grid", {}), Mapping):
        raise InputError("grid must be a table of lists, such as settings.lr = [0.001, 0.003]")
    values = {"seeds": given.pop("seeds", None), "config": given, "grid": flattened(filed) | flattened(grid)}
    return _as_stored(values)


def _as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(merged(values), default=_plain))


def _plain(value: Any) -> Any:
    return (
        value.tolist()
        if hasattr(value, "tolist")
        else list(value)
        if isinstance(value, range)
        else str(value)
    )


def _resumed(folder: Path, asked: dict[str, Any]) -> Plan:
    """The recorded plan. More seeds may be asked for; all else must be left out or the same."""
    plan = Plan.read(folder)
    recorded = {"grid": plan.grid, **plan.config}
    if key := first_difference({"grid": asked["grid"], **asked["config"]}, recorded):
        raise InputError(f"cannot resume with this {key}: the sweep in {folder} began with another")
    if asked.get("seeds", plan.seeds) == plan.seeds:
        return plan
    more = Plan.parse(plan.model_dump() | {"seeds": asked["seeds"]})
    if more.seeds < plan.seeds:
        raise InputError(f"cannot resume with {more.seeds} seeds: the sweep in {folder} has {plan.seeds}")
    return more


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is running the sweep in {folder}") from None
    with lock:
        yield


@dataclass
class _Run:
    trial: Trial
    config: TrainConfig
    worker: Any = None
    share_done: float = 0.0
    deaths: int = 0
    error: CoveyError | None = None

    @property
    def finished(self) -> bool:
        return (self.trial.folder / POLICY).exists()

    @property
    def cores(self) -> int:
        return (self.config.workers or 1) * self.config.threads

    @property
    def gpus(self) -> int:
        return int(self.config.device.startswith("cuda"))

    def begin(self, worker: Any = None) -> Any:
        """Take over a worker, or ask for a new one. The answer comes when Ray has found room for it."""
        actor: Any = ray.remote(num_cpus=self.cores, num_gpus=self.gpus)(Worker)
        self.worker = actor.remote() if worker is None else worker
        return self.worker.version.remote()

    def can_hand_over_to(self, other: "_Run") -> bool:
        """A new process takes seconds to load torch. A user's own task may keep state, so it gets one."""
        alike = (self.cores, self.gpus) == (other.cores, other.gpus)
        return alike and self.finished and self.config.task in TRUSTED

    def answer(self, reply: str | News, away: bool) -> Any:
        """The next call to wait for, or None once the run has ended."""
        if isinstance(reply, str):
            check_version(reply)
            if away:
                return self.worker.start_away.remote(*packed(self.trial))
            return self.worker.start_here.remote(self.trial, Path.cwd(), Path.home())
        unpack(reply.files, self.trial.folder)
        with suppress(InputError, LookupError):  # there are no curves yet
            share = min(read_curves(self.trial.folder)["step"][-1] / self.config.steps, 1)
            if share > self.share_done:
                self.share_done, self.deaths = share, 0
        self.error = reply.error
        return None if reply.done else self.worker.news.remote()


Watcher = Callable[[str], None]
"""Told of each change; with a line for the user, or with none."""


def _train_all(runs: list[_Run], workers: int, away: bool, watcher: Watcher) -> None:
    queue = deque(runs)
    waiting: dict[Any, _Run] = {}
    try:
        while queue or waiting:
            while queue and len(waiting) < workers:
                run = queue.popleft()
                waiting[run.begin()] = run
            [call], _ = ray.wait(list(waiting))
            run, line = waiting.pop(call), ""
            try:
                following = run.answer(ray.get(call), away)
            except RayError as error:
                following, run.deaths = None, run.deaths + 1
                cause = str(error.cause if isinstance(error, RayTaskError) else error).strip()
                if run.deaths < MAX_DEATHS:
                    queue.appendleft(run)
                    line = f"{run.trial.folder}: its worker died; going on from the last checkpoint"
                else:
                    run.error = CoveyError(f"its worker died {MAX_DEATHS} times in a row: {cause[-300:]}")
            if following is not None:
                waiting[following] = run
            elif queue and not (away or run.deaths) and run.can_hand_over_to(queue[0]):
                successor = queue.popleft()
                waiting[successor.begin(run.worker)] = successor
            else:
                ray.kill(run.worker)
            watcher(f"{run.trial.folder}: {run.error}" if run.error else line)
    finally:
        if away and waiting:
            clearing = [run.worker.clear.remote() for run in waiting.values()]
            ray.wait(clearing, num_returns=len(clearing), timeout=3)


@contextmanager
def _progress_bar(runs: list[_Run], quiet: bool) -> Iterator[Watcher]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    left = [run for run in runs if not run.finished]
    with Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=2) as bar:
        row = bar.add_task("", total=len(runs))

        def watch(line: str) -> None:
            left[:] = [run for run in left if not (run.share_done == 1 and run.finished)]
            done = len(runs) - len(left)
            share = done + sum(run.share_done for run in left)
            bar.update(row, description=f"{done} of {len(runs)} runs", completed=share)
            if line:
                console.print(printable(line))

        watch("")
        yield watch

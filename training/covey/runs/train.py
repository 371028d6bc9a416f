"""A run from its folder to its policy file: the config's record, the stages, the loop, the export."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covey.algorithms.base import Algorithm
from covey.config import merged, read_toml
from covey.datasets import store
from covey.datasets.make import write_dataset
from covey.errors import InputError
from covey.files import claim_folder, remove_scratch_files, write_atomic
from covey.policy.runner import Policy
from covey.runs import checkpoint, curves
from covey.runs.config import TrainConfig, own_code, resolve, torchrun_workers
from covey.runs.export import check_exportable, export_trained
from covey.runs.follower import follow
from covey.runs.learner import check_device
from covey.runs.loop import Job, Loop
from covey.runs.progress import show_progress
from covey.runs.records import CONFIG, CURVES, POLICY, STAGES, read_config
from covey.runs.workers import Workers, join_torchrun, start_workers
from covey.tasks.site_fit import fit_to_site

LOCK = ".covey-run"
_DATASET = "dataset"
_OURS = (CONFIG, checkpoint.FILE, CURVES, curves.EVENTS, POLICY, STAGES, _DATASET)


def train(
    task: str,
    out: str | Path,
    *,
    config: str | Path | Mapping[str, Any] | None = None,
    site: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    check_radio: bool = True,
    **options: Any,
) -> Policy:
    """Train, and return the exported policy. `options` are `TrainConfig`'s keys, and win over `config`."""
    folder = Path(out)
    table = read_toml(Path(config)) if isinstance(config, str | Path) else config or {}
    if table.get("task", task) != task:
        raise InputError(f"the config is for the task {table['task']!r:.80}, not {task}")
    if resume and overwrite:
        raise InputError("choose --resume or --overwrite, not both")
    with ExitStack() as stack:
        workers = stack.enter_context(join_torchrun()) if torchrun_workers() else None
        if workers and not workers.leading:
            return Policy(folder / POLICY, content=follow(workers))
        paths = {key: str(value) for key, value in options.items() if isinstance(value, Path)}
        named = {"task": task, "workers": workers and workers.size}
        given, notices = on_site(merged(table, options, paths, named), site)
        whole = stack.enter_context(_opened(folder, given, resume, overwrite, check_radio))
        if notices and not quiet:
            print(*notices, sep="\n", flush=True)
        jobs = _jobs(whole, folder)
        for job in jobs:
            if job.dataset and not job.config.dataset:
                _make_own_dataset(job, quiet)
        policy = _train_and_export(jobs, quiet, workers)
        if workers:
            workers.broadcast(policy.path.read_bytes())
        return policy


def expert_trainer(given: Mapping[str, Any], quiet: bool) -> Callable[[Path], Policy]:
    """Checks a config now, and trains it later in a data set's folder."""
    config = resolve(given)

    def train_in(folder: Path) -> Policy:
        with _locked(folder):
            write_atomic(folder / CONFIG, config.to_toml())
            return _train_and_export(_jobs(config, folder), quiet)

    return train_in


def _make_own_dataset(job: Job, quiet: bool) -> None:
    config, folder = job.config, job.folder / _DATASET
    if not (folder / store.DATA).exists():
        sources: dict[str, Any] = {
            "seed": config.seed,
            "rules": config.rules,
            "disturbances": config.disturbances,
        }
        # It replaces what an interrupted start left.
        write_dataset(
            config.task,
            folder,
            partial(expert_trainer, quiet=quiet),
            overwrite=True,
            quiet=quiet,
            **sources,
            **config.settings["data"],
        )


def _jobs(config: TrainConfig, folder: Path) -> list[Job]:
    """Each stage, and then the run itself. Each starts from the one before."""
    parts = [(config.stage(index), folder / f"stage-{index + 1}") for index in range(len(config.stages))]
    jobs, init_from = [], Path(config.init_from) if config.init_from else None
    for part, place in (*parts, (config, folder)):
        dataset = (config.dataset or place / _DATASET) if config.parsed.algorithm.offline else None
        jobs.append(Job(part, place, init_from, dataset))
        init_from = place
    return jobs


def _train_and_export(jobs: list[Job], quiet: bool, workers: Workers | None = None) -> Policy:
    *stages, last = jobs
    with nullcontext(workers) if workers else start_workers(last.config.workers or 1) as workers:
        for number, stage in enumerate(stages, 1):
            write_atomic(stage.folder / CONFIG, stage.config.to_toml())
            _run(stage, f"stage {number}", quiet, workers)
        algorithm = _run(last, f"{last.config.task}, {last.config.algo}", quiet, workers)
    return export_trained(algorithm, last.config, last.folder / POLICY)


def _run(job: Job, title: str, quiet: bool, workers: Workers) -> Algorithm:
    with show_progress(job.config, title, quiet) as watcher:
        loop = Loop(workers.broadcast(job), workers, watcher)
        watcher(loop.steps, {})
        loop.run()
    return loop.algorithm


@contextmanager
def _opened(
    folder: Path, given: Mapping[str, Any], resume: bool, overwrite: bool, check_radio: bool
) -> Iterator[TrainConfig]:
    """The run's whole config, with its folder claimed and locked."""
    if resume and (folder / POLICY).exists() and not (folder / checkpoint.FILE).exists():
        raise InputError(f"{folder} is not empty: it has a {POLICY}, but no checkpoint to resume from")
    resuming = resume and (folder / CONFIG).exists()
    config = _resumed(folder, given) if resuming else resolve(given)
    if not resuming:
        check_sources(config, folder)
        if check_radio:
            check_partitions(config)
        if (folder / LOCK).exists():
            with _locked(folder):
                pass
        claim_folder(
            folder,
            marker=LOCK,
            ours=_OURS,
            overwrite=overwrite or (resume and not (folder / checkpoint.FILE).exists()),
            hint="pass --resume or --overwrite",
        )
    with _locked(folder):
        for place in (folder, *folder.glob(STAGES)):
            remove_scratch_files(place)
        if not resuming:
            write_atomic(folder / CONFIG, config.to_toml())
        yield config


def on_site(given: dict[str, Any], site: str | Path | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The config, and what to say of the site. Its scale and points become rules, so a run needs no file."""
    if site is None:
        return given, ()
    task = resolve(given).make_task()
    layout, notices = fit_to_site(site, task, task.spec)
    return merged(given, {"rules": layout.rules}), notices


def check_sources(config: TrainConfig, folder: Path) -> None:
    """Refuse before the folder is touched."""
    check_device(config.device)
    _check_dataset(config)
    if config.init_from and not (Path(config.init_from) / checkpoint.FILE).is_file():
        raise InputError(f"--init-from {config.init_from} is not a run: it has no {checkpoint.FILE}")
    for source in filter(None, (config.init_from, config.dataset)):
        if Path(source).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{source} is inside --out {folder}: choose another folder")
    if own_code(config.model_dump()):
        check_exportable(config)


def _check_dataset(config: TrainConfig) -> None:
    if not config.parsed.algorithm.offline:
        if config.dataset:
            raise InputError(f"{config.algo} learns online and takes no --dataset")
    elif config.dataset is None:
        if not config.parsed.settings.data.episodes:
            raise InputError("settings.data.episodes is 0, and there is no --dataset")
    elif config.disturbances.any:
        raise InputError("disturbances cannot change a data set that is already made: leave one out")
    else:
        store.check(config.dataset, config.make_task().spec)


def check_partitions(config: TrainConfig) -> None:
    """A curriculum's teams may differ, and a partition need only suit the largest."""
    parts = (config, *map(config.stage, range(len(config.stages))))
    config.radio.check_team(max(part.make_task().spec.vehicles for part in parts))


def _resumed(folder: Path, given: Mapping[str, Any]) -> TrainConfig:
    table = read_config(folder)
    if table.get("task") != given["task"]:
        raise InputError(f"cannot resume: {folder} is a run of {table.get('task')!r:.80}")
    for key, name in own_code(table).items():
        if name not in own_code(given).values():
            raise InputError(
                f"the run in {folder} has {key} = {name!r:.80}: if you trust that code, give it again"
            )
    recorded, asked = resolve(table), resolve(table, given)
    for key, value in asked.differences(recorded):
        if key not in ("device", "threads"):
            raise InputError(
                f"cannot resume with {key} = {value}: the run in {folder} began with another value"
            )
    return asked


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is training in {folder}") from None
    try:
        with lock:
            yield
    finally:
        (folder / LOCK).touch()  # it also marks the folder as a run

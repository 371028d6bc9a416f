"""A run from its folder to its policy file: the config's record, the stages, the loop, the export."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from covey.algorithms.crew import Crew
from covey.algorithms.registry import find_algorithm
from covey.config import merged, read_toml
from covey.errors import InputError
from covey.files import claim_folder, remove_scratch_files, write_atomic
from covey.policy.runner import Policy
from covey.runs import checkpoint, curves
from covey.runs.config import TrainConfig, resolve
from covey.runs.export import export_actor
from covey.runs.loop import Loop, Watcher, check_device
from covey.runs.workers import crew_of
from covey.sites.fit import fit_to_site
from covey.tasks.registry import find_task, make_task

CONFIG = "config.toml"
POLICY = "policy.onnx"
LOCK = ".covey-run"
_STAGES = "stage-[0-9]*"
_OURS = (CONFIG, checkpoint.FILE, curves.FILE, curves.EVENTS, POLICY, _STAGES, "dataset")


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
    paths = {key: str(value) for key, value in options.items() if isinstance(value, Path)}
    given, notices = on_site(merged(table, options, paths, {"task": task}), site)
    if resume and overwrite:
        raise InputError("choose --resume or --overwrite, not both")
    if resume and (folder / POLICY).exists() and not (folder / checkpoint.FILE).exists():
        raise InputError(f"{folder} is not empty: it has a {POLICY}, but no checkpoint to resume from")
    resuming = resume and (folder / CONFIG).exists()
    whole = _resumed(folder, given) if resuming else resolve(given)
    if not resuming:
        check_sources(whole, folder)
        if check_radio:
            check_partitions(whole)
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
        if notices and not quiet:
            print(*notices, sep="\n", flush=True)
        for place in (folder, *folder.glob(_STAGES)):
            remove_scratch_files(place)
        if not resuming:
            write_atomic(folder / CONFIG, whole.to_toml())
        init_from = Path(whole.init_from) if whole.init_from else None
        with crew_of(whole.workers or 1) as crew:
            for index in range(len(whole.stages)):
                stage, stage_folder = whole.stage(index), folder / f"stage-{index + 1}"
                write_atomic(stage_folder / CONFIG, stage.to_toml())
                _run(stage, stage_folder, init_from, f"stage {index + 1}", quiet, crew)
                init_from = stage_folder
            loop = _run(whole, folder, init_from, f"{task}, {whole.algo}", quiet, crew)
        return export_actor(loop.algorithm.actor, whole, folder / POLICY)


def on_site(given: dict[str, Any], site: str | Path | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The config, and what to say of the site. Its scale and points become rules, so a run needs no file."""
    if site is None:
        return given, ()
    config = resolve(given)
    task = make_task(config.task, config.rules)
    layout, notices = fit_to_site(site, task, task.spec)
    return merged(given, {"rules": layout.rules}), notices


def check_sources(config: TrainConfig, folder: Path) -> None:
    """Refuse before the folder is touched."""
    check_device(config.device)
    find_algorithm(config.algo).check_sources(config, make_task(config.task, config.rules).spec)
    if config.init_from and not (Path(config.init_from) / checkpoint.FILE).is_file():
        raise InputError(f"--init-from {config.init_from} is not a run: it has no {checkpoint.FILE}")
    for source in filter(None, (config.init_from, config.dataset)):
        if Path(source).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{source} is inside --out {folder}: choose another folder")


def check_partitions(config: TrainConfig) -> None:
    """A curriculum's teams may differ, and a partition need only suit the largest."""
    parts = (config, *map(config.stage, range(len(config.stages))))
    config.radio.check_team(max(make_task(part.task, part.rules).spec.vehicles for part in parts))


def _resumed(folder: Path, given: Mapping[str, Any]) -> TrainConfig:
    table = {"workers": 1} | read_toml(folder / CONFIG)  # a record with none is of one process
    if table.get("task") != given["task"]:
        raise InputError(f"cannot resume: {folder} is a run of {table.get('task')!r:.80}")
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


def _run(
    config: TrainConfig, folder: Path, init_from: Path | None, title: str, quiet: bool, crew: Crew
) -> Loop:
    loop = Loop(config, folder, init_from, quiet, crew)
    with _progress_bar(config, title, quiet) as watcher:
        watcher(loop.steps, {})
        loop.run(watcher)
    return loop


@contextmanager
def _progress_bar(config: TrainConfig, title: str, quiet: bool) -> Iterator[Watcher]:
    headline = find_task(config.task).headline
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[score]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), disable=quiet, refresh_per_second=2) as bar:
        line = bar.add_task(title, total=config.steps, score="")

        def watch(steps: int, row: dict[str, float]) -> None:
            bar.update(line, completed=steps)
            if (score := row.get(f"eval/{headline}")) is not None:
                bar.update(line, score=f"{headline} {score:.3f}")

        yield watch

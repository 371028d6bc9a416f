"""The files that travel between a sweep and a cluster's nodes, which share no file system with it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from covey.files import write_atomic
from covey.runs import checkpoint, curves
from covey.runs.records import POLICY
from covey.sweeps.plan import Trial

RUN = Path("covey-run")  # the run's folder on the node

Files = dict[str, bytes]


def pack(trial: Trial) -> tuple[dict[str, Any], Files]:
    """All that another machine needs: the run so far, the user's code, a data set, weights to start from."""
    config = dict(trial.config)
    so_far = [path for path in files_in(trial.folder) if not path.match(curves.EVENTS)]
    files = _read(so_far, trial.folder, RUN)
    for key, pattern in (("init_from", checkpoint.FILE), ("dataset", "*")):
        if key in config and (source := Path(config[key])).is_dir():
            if source.is_absolute() or ".." in source.parts:
                config[key] = f"{key}/{source.resolve().name}"
            files |= _read(files_in(source, pattern), source, Path(config[key]))
    for module in trial.own_modules:
        files |= _source(module.partition(".")[0])
    return config, files


def unpack(files: Files, folder: Path) -> None:
    """The policy goes last: it marks a run as finished."""
    for name in sorted(files, key=lambda name: name == POLICY):
        write_atomic(folder / name, files[name])


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [path for path in folder.rglob(pattern) if path.suffix != ".partial" and path.is_file()]


def _read(paths: list[Path], base: Path, into: Path) -> Files:
    return {(into / path.relative_to(base)).as_posix(): path.read_bytes() for path in paths}


def _source(module: str) -> Files:
    """A module or package in the current folder. One that is installed must be installed on every node."""
    found, here = find_spec(module), Path.cwd()
    if found and found.origin == str(here / f"{module}.py"):
        return _read([here / f"{module}.py"], here, Path())
    if found and str(here / module) in (found.submodule_search_locations or ()):
        return _read(files_in(here / module, "*.py"), here, Path())
    return {}

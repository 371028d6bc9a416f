"""A sweep's runs, in a Ray actor. On a cluster their files travel by Ray: no file system is shared."""

import gc
import os
import shutil
import tempfile
import threading
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from covey.errors import CoveyError, InputError
from covey.files import write_atomic
from covey.runs import checkpoint, curves
from covey.runs.sweep_plan import Trial
from covey.runs.train import POLICY, train

NEWS_EVERY_S = 1.0
_RUN = "covey-run"

Files = dict[str, bytes]


class News(NamedTuple):
    files: Files  # what changed in the run's folder
    done: bool
    error: CoveyError | None


class Worker:
    """Trains in a thread, so that it can answer meanwhile."""

    def __init__(self) -> None:
        self._scratch: Path | None = None
        self._sent: dict[Path, tuple[int, int]] = {}
        self._error: CoveyError | None = None

    def version(self) -> str:
        return version("covey")

    def start_here(self, trial: Trial, cwd: Path, home: Path) -> News:
        """On the sweep's own machine, straight into the run's folder."""
        os.chdir(cwd)
        os.environ["HOME"] = str(home)
        return self._start(trial)

    def start_away(self, config: dict[str, Any], files: Files) -> News:
        """On a cluster, in a scratch folder that holds what `packed` gathered."""
        self._scratch = Path(tempfile.mkdtemp(prefix="covey-run-"))
        os.chdir(self._scratch)
        unpack(files, self._scratch)
        self._changes(done=False)
        return self._start(Trial(Path(_RUN), config))

    def news(self) -> News:
        self._thread.join(NEWS_EVERY_S)
        done = not self._thread.is_alive()
        news = News(self._changes(done), done, self._error)
        if done:
            self.clear()
        return news

    def clear(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self, trial: Trial) -> News:
        gc.collect()  # the run before may have left a replay buffer
        self._thread = threading.Thread(target=self._train, args=(trial,), daemon=True)
        self._thread.start()
        return News({}, False, None)

    def _train(self, trial: Trial) -> None:
        try:
            # The sweep checked the radio when it began, and an older one must still finish.
            config = trial.config
            train(config["task"], trial.folder, config=config, resume=True, quiet=True, check_radio=False)
        except CoveyError as error:
            self._error = error
        except BaseException as error:  # a user's task may raise anything, and the other runs go on
            self._error = CoveyError(f"{type(error).__name__}: {error}")

    def _changes(self, done: bool) -> Files:
        if self._scratch is None:
            return {}
        folder = self._scratch / _RUN
        # Before a checkpoint there is nothing to resume from, and a data set may be half written.
        if not (done or any(folder.rglob(checkpoint.FILE))):
            return {}
        files = {}
        for path in _files_in(folder):
            if not done and (path.match(curves.EVENTS) or path.name == POLICY):
                continue
            status = path.stat()
            if self._sent.get(path) != (stamp := (status.st_mtime_ns, status.st_size)):
                self._sent[path], files[path.relative_to(folder).as_posix()] = stamp, path.read_bytes()
        return files


def _files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [path for path in folder.rglob(pattern) if path.suffix != ".partial" and path.is_file()]


def _read(paths: list[Path], base: Path, into: Path) -> Files:
    return {(into / path.relative_to(base)).as_posix(): path.read_bytes() for path in paths}


def packed(trial: Trial) -> tuple[dict[str, Any], Files]:
    """All that another machine needs: the run so far, the user's task, a data set, weights to start from."""
    config = dict(trial.config)
    so_far = [path for path in _files_in(trial.folder) if not path.match(curves.EVENTS)]
    files = _read(so_far, trial.folder, Path(_RUN))
    for key, pattern in (("init_from", checkpoint.FILE), ("dataset", "*")):
        if key in config and (source := Path(config[key])).is_dir():
            if source.is_absolute() or ".." in source.parts:
                config[key] = f"{key}/{source.resolve().name}"
            files |= _read(_files_in(source, pattern), source, Path(config[key]))
    if ":" in config["task"]:
        files |= _own_task(config["task"].partition(":")[0].partition(".")[0])
    return config, files


def _own_task(module: str) -> Files:
    """A module or package in the current folder. One that is installed must be installed on every node."""
    found, here = find_spec(module), Path.cwd()
    if found and found.origin == str(here / f"{module}.py"):
        return _read([here / f"{module}.py"], here, Path())
    if found and str(here / module) in (found.submodule_search_locations or ()):
        return _read(_files_in(here / module, "*.py"), here, Path())
    return {}


def unpack(files: Files, folder: Path) -> None:
    """The policy goes last: it marks a run as finished."""
    for name in sorted(files, key=lambda name: name == POLICY):
        write_atomic(folder / name, files[name])


def check_version(theirs: str) -> None:
    if theirs != version("covey"):
        raise InputError(f"a Ray node has Covey {theirs}, and this machine has {version('covey')}")

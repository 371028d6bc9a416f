"""One run on a cluster's node. It trains in a scratch folder, and hands back the files that change."""

import os
import shutil
import tempfile
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from covey.errors import CoveyError
from covey.runs import checkpoint, curves
from covey.runs.records import POLICY
from covey.sweeps.plan import Trial
from covey.sweeps.transfer import RUN, Files, files_in, unpack
from covey.sweeps.workers import POLL_EVERY_S, Status, train_trial


class Update(NamedTuple):
    status: Status
    files: Files  # what changed in the run's folder


class TrainingActor:
    """Trains in a thread, so that it can answer meanwhile."""

    def __init__(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="covey-run-"))
        self._sent: dict[Path, tuple[int, int]] = {}
        self._error: CoveyError | None = None

    def version(self) -> str:
        return version("covey")

    def start(self, config: dict[str, Any], files: Files) -> Update:
        """With what `transfer.pack` gathered."""
        os.chdir(self._scratch)
        unpack(files, self._scratch)
        self._changes(done=False)  # the sweep has these already
        self._thread = threading.Thread(target=self._train, args=(Trial(RUN, config),), daemon=True)
        self._thread.start()
        return Update(Status(done=False), {})

    def update(self) -> Update:
        self._thread.join(POLL_EVERY_S)
        done = not self._thread.is_alive()
        update = Update(Status(done, self._error if done else None), self._changes(done))
        if done:
            self.clear()
        return update

    def clear(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _train(self, trial: Trial) -> None:
        self._error = train_trial(trial)

    def _changes(self, done: bool) -> Files:
        folder = self._scratch / RUN
        # Before a checkpoint there is nothing to resume from, and a data set may be half written.
        if not (done or any(folder.rglob(checkpoint.FILE))):
            return {}
        files = {}
        for path in files_in(folder):
            if not done and (path.match(curves.EVENTS) or path.name == POLICY):
                continue
            status = path.stat()
            if self._sent.get(path) != (stamp := (status.st_mtime_ns, status.st_size)):
                self._sent[path], files[path.relative_to(folder).as_posix()] = stamp, path.read_bytes()
        return files

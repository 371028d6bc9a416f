"""A file of the recording. A write that fails stops the file, and never the flight."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path


def stopped(name: str, error: Exception) -> str:
    cause = error.strerror if isinstance(error, OSError) and error.strerror else error
    return f"the recording stopped, since {name} could not be written: {cause}"


class RecordingFile:
    """Holds whole writes only, and then `ending`, which the next write replaces. Nothing is buffered."""

    def __init__(self, path: Path, *, append: bool = False, ending: bytes = b"") -> None:
        self.broken: str | None = None
        self._path, self._ending = path, ending
        self._file: FileIO | None = None
        self._length = 0
        with self._stopping_on_error():
            self._file = FileIO(path, "a" if append else "w")
            self._length = self._file.tell()

    def write(self, data: bytes | bytearray) -> int:
        if self._file:
            with self._stopping_on_error():
                # Writes to a removed file succeed, and are lost.
                if not os.fstat(self._file.fileno()).st_nlink and not self._path.exists():
                    raise FileNotFoundError(errno.ENOENT, "it was removed")
                self._put(self._file, data + self._ending)
                self._length += len(data)
        return len(data)

    def flush(self) -> None:
        """For writers that take this for an ordinary file."""

    def tell(self) -> int:
        return self._length

    def close(self) -> None:
        """The writer has added any ending of its own."""
        if self._file:
            with self._stopping_on_error():
                if self._ending:
                    self._file.truncate(self._length)
                self._file.close()
            self._file = None

    def _put(self, file: FileIO, data: bytes | bytearray) -> None:
        if self._ending:
            file.seek(self._length)
        left = memoryview(data)
        while left:  # a disk that is nearly full takes a part, and refuses the rest
            left = left[file.write(left) :]

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.broken = stopped(self._path.name, error)
            file, self._file = self._file, None
            if file and not file.closed:
                # The ending goes back into room that it had before.
                with suppress(OSError), file:
                    file.truncate(self._length + len(self._ending))
                    self._put(file, self._ending)

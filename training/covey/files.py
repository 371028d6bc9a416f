"""Reading users' files within limits, and writing ours without losing any."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from covey.errors import InputError

SCRATCH = ".*.partial"


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"cannot read {path}: this system's file names cannot hold those letters") from None
    if len(content) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB")
    return content


def read_text(path: Path, max_bytes: int) -> str:
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def stored_json(path: Path) -> dict[str, Any]:
    """An object that Covey wrote. It is empty if the file is missing or cut short."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Each writer has its own. tempfile's would be readable by their owner alone.
    scratch = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_scratch_files(folder: Path) -> None:
    """Clear what killed writers left. The caller must hold the folder's lock."""
    for scratch in filter(Path.is_file, folder.glob(SCRATCH)):
        scratch.unlink()


def check_output_file(path: Path, overwrite: bool) -> None:
    """Refuse, before the work starts, a file that is in the way or that could not be written."""
    if path.is_dir():
        raise InputError(f"{path} already exists, and is a folder: name a file")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists: choose another file, or pass --overwrite")
    parent = next(filter(Path.exists, path.absolute().parents))
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {parent} is not a folder that you can write to")


def claim_folder(
    folder: Path, *, marker: str, ours: Iterable[str], overwrite: bool, hint: str = "pass --overwrite"
) -> None:
    """Make `folder` ready for new output.

    A folder with anything in it is refused, unless `overwrite` is set and it holds `marker`, the file that
    shows it to be output of this kind. Even then only the glob patterns in `ours` are removed.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not any(folder.iterdir()):
        return
    if not (folder / marker).exists():
        raise InputError(f"{folder} is not empty and has no {marker}: choose another folder")
    if not overwrite:
        raise InputError(f"{folder} is already in use: choose another folder, or {hint}")
    for entry in [entry for pattern in (*ours, SCRATCH, marker) for entry in folder.glob(pattern)]:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)

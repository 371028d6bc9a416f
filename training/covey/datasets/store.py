"""Writes Minari data sets, and reads anyone's without making their environment."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

from covey.datasets import hdf5
from covey.datasets.checks import ARRAYS, checked
from covey.datasets.episodes import Episode
from covey.errors import InputError
from covey.files import read_text
from covey.policy.spec import Spec
from covey.tasks import faces

FORMAT_VERSION = 1
DATA = "data"
MAX_EPISODES = 1_000_000
MAX_VALUES = 1_000_000_000  # observed in all: 4 GB
MAX_METADATA_BYTES = 10_000_000
_METADATA = "metadata.json"
_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def write(folder: Path, episodes: Iterable[Episode], spec: Spec, origin: Mapping[str, Any]) -> None:
    """Write `folder/data`, whole or not at all. `origin` has the `task`, its `rules` and the `sources`."""
    task, scratch = origin["task"], folder / f".{DATA}.partial"
    env_spec = None
    if task in faces.GYMNASIUM_IDS:
        env_spec = EnvSpec(
            faces.GYMNASIUM_IDS[task],
            f"{faces.__name__}:SoloEnv",
            max_episode_steps=spec.max_steps,
            kwargs={"task": task, **origin["rules"]},
        )
    storage = MinariStorage.new(
        scratch.resolve(), faces.observation_space(spec), faces.action_space(spec), env_spec
    )
    steps = hdf5.write(scratch, episodes)
    storage.update_metadata(
        {
            "total_episodes": len(steps),
            "total_steps": sum(steps),
            "dataset_size": storage.get_size(),
            "dataset_id": _id_of(folder),
            "minari_version": minari.__version__,
            "description": f"{task}: "
            + ", ".join(f"{count} {name}" for name, count in origin["sources"].items()),
            "covey": {
                "format_version": FORMAT_VERSION,
                "observation_names": spec.observation_names,
                **origin,
            },
        }
    )
    scratch.rename(folder / DATA)


def _id_of(folder: Path) -> str:
    name = re.sub(r"[^\w-]", "_", folder.resolve().name)
    return name if _ID.fullmatch(name) else f"{name}-v0"


def locate(name: str | Path) -> Path:
    """The folder with the files, from a data set's folder, a run that made one, or the id of a local one."""
    path = Path(name)
    places = [path / DATA, path, path / "dataset" / DATA]
    if not path.exists() and _ID.fullmatch(str(name)):
        places.append(get_dataset_path(str(name)) / DATA)
    for place in places:
        if (place / _METADATA).is_file():
            return place
    raise InputError(
        f"{name} is not a Minari data set: it is neither a folder with {DATA}/{_METADATA} nor the id of a"
        " downloaded one"
    )


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"cannot read {what}: {error}") from None
    except (OSError, ValueError, KeyError, TypeError, AssertionError, RuntimeError) as error:
        raise InputError(f"{what} is incomplete or damaged: {type(error).__name__} {error!s:.200}") from None


def _open(name: str | Path) -> MinariStorage:
    folder = locate(name)
    with _reading(name):
        metadata = json.loads(read_text(folder / _METADATA, MAX_METADATA_BYTES))
        # Without them Minari would import and run the environment that the file names.
        if "observation_space" not in metadata or "action_space" not in metadata:
            raise InputError(f"{name} does not record its spaces: save it again with a current Minari")
        ours = metadata.get("covey", {})
        if ours and ours["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{name} has data set format {ours['format_version']}, and this Covey reads {FORMAT_VERSION}"
            )
        storage = MinariStorage.read(folder)
        for kind, space in (("observation", storage.observation_space), ("action", storage.action_space)):
            if not (isinstance(space, spaces.Box) and len(space.shape) == 1):
                raise InputError(
                    f"{name}: its {kind} space is {space!s:.100}, and Covey reads flat boxes only"
                )
        if not storage.total_episodes:
            raise InputError(f"{name} has no episodes")
        values = storage.total_steps * spaces.flatdim(storage.observation_space)
        if storage.total_episodes > MAX_EPISODES or values > MAX_VALUES:
            raise InputError(
                f"{name} is past the limit of {MAX_EPISODES:,} episodes or {MAX_VALUES:,} observed values"
            )
    return storage


def _action_limits(storage: Any) -> np.ndarray:
    return np.stack([storage.action_space.low, storage.action_space.high], 1)


def rules_of(name: str | Path | None) -> dict[str, Any]:
    """The rules of the task `data` that fit a data set: nothing but its spaces."""
    if name is None:
        raise InputError("the task data learns from a data set alone: give --dataset")
    storage = _open(name)
    limits = _action_limits(storage)
    if not np.isfinite(limits).all():
        raise InputError(f"{name}: its action space has no bounds")
    return {"features": spaces.flatdim(storage.observation_space), "action_limits": limits.tolist()}


def read(name: str | Path, spec: Spec) -> tuple[Episode, ...]:
    """Every episode, checked against the task's spaces."""
    episodes = check(name, spec)
    _read.cache_clear()
    return episodes


def check(name: str | Path, spec: Spec) -> tuple[Episode, ...]:
    """As `read`, but the episodes are held for the next `read`, unless their files change first."""
    stats = (file.stat() for file in locate(name).iterdir())
    stamps = frozenset((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
    return _read(str(name), spec.features, spec.action_limits, stamps)


@lru_cache(maxsize=1)
def _read(name: str, features: int, action_limits: tuple, _stamps: frozenset) -> tuple[Episode, ...]:
    storage = _open(name)
    limits, found = np.array(action_limits), _action_limits(storage)
    if storage.observation_space.shape != (features,):
        raise InputError(
            f"{name}: its observations have the shape {storage.observation_space.shape},"
            f" and the task's ({features},)"
        )
    if len(found) != len(limits):
        raise InputError(
            f"{name}: its actions have the shape ({len(found)},), and the task's ({len(limits)},)"
        )
    if not np.allclose(found, limits):
        raise InputError(
            f"{name}: its action limits are {found.astype(float).round(6).tolist()!s:.100},"
            f" and the task's {limits.round(6).tolist()!s:.100}"
        )
    with _reading(name):
        count = storage.total_episodes
        stored = (
            hdf5.read(storage.data_path, count, ARRAYS)
            if storage.FORMAT == "hdf5"
            else storage.get_episodes(range(count))
        )
        return tuple(checked(enumerate(stored), features, limits, name))

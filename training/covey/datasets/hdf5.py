"""Minari's HDF5 layout, through h5py's low-level calls.

Minari's own writer counts the file's episodes before it adds each one, which is quadratic, and gives every
small array a chunk index. Its loader opens these files, and the tests hold both directions to that.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5s, h5t

from covey.datasets.episodes import Episode

FILE = "main_data.hdf5"
_CACHE_BYTES = 1 << 19


def _visit_once(file: h5py.File) -> None:
    """No episode is met twice, so HDF5 must not answer its cache's misses by growing the cache."""
    config = file.id.get_mdc_config()
    config.set_initial_size, config.incr_mode = True, 0
    config.initial_size = config.min_size = _CACHE_BYTES
    file.id.set_mdc_config(config)


def write(folder: Path, episodes: Iterable[Episode]) -> list[int]:
    """Returns each episode's length."""
    lengths = []
    space = cache(h5s.create_simple)
    stored = cache(lambda dtype: h5t.py_create(dtype, logical=True))
    scalar = h5s.create(h5s.SCALAR)
    with h5py.File(folder / FILE, "w", libver=("v108", "v110")) as file:
        _visit_once(file)
        root = file.id
        for index, episode in enumerate(episodes):
            steps = len(episode.rewards)
            lengths.append(steps)
            terminations, truncations = np.zeros((2, steps), bool)
            (terminations if episode.terminated else truncations)[-1] = True
            group = h5g.create(root, b"episode_%d" % index)
            for name, number in ((b"id", index), (b"total_steps", steps)):
                attribute = h5a.create(group, name, h5t.NATIVE_INT64, scalar)
                attribute.write(np.array(number, np.int64), h5t.NATIVE_INT64)
            for name, array in (
                (b"observations", episode.observations),
                (b"actions", episode.actions),
                (b"rewards", episode.rewards),
                (b"terminations", terminations),
                (b"truncations", truncations),
            ):
                kind = stored(array.dtype)
                dataset = h5d.create(group, name, kind, space(array.shape))
                dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(array), kind)
    return lengths


def read(folder: Path, episodes: int, names: Iterable[str]) -> Iterator[dict[str, np.ndarray]]:
    """The named arrays of each episode, as float32."""
    encoded = {name: name.encode() for name in names}
    with h5py.File(folder / FILE, "r") as file:
        _visit_once(file)
        root = file.id
        for index in range(episodes):
            group, parts = h5g.open(root, b"episode_%d" % index), {}
            for name, key in encoded.items():
                dataset = h5d.open(group, key)
                parts[name] = np.empty(dataset.shape, np.float32)
                dataset.read(h5s.ALL, h5s.ALL, parts[name], h5t.NATIVE_FLOAT)
            yield parts

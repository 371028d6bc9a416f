"""Reads tracks.csv in blocks, so that a flight of any length takes the same memory."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from covey.errors import InputError
from covey.recordings.log import TRACK_COLUMNS, TRACKS, Flight

ROWS_AT_ONCE = 40_000
MAX_GAP_S = 1.5  # between rows no further apart, a vehicle is taken to have flown straight


class Block(NamedTuple):
    times_s: np.ndarray  # [instants]
    positions: np.ndarray  # [instants, vehicles, 3], NaN where a vehicle has no row

    def rows(self, which: slice | np.ndarray) -> "Block":
        return Block(self.times_s[which], self.positions[which])

    def after(self, earlier: "Block | None") -> "Block":
        return Block(*map(np.concatenate, zip(earlier, self, strict=True))) if earlier else self

    def track(self, vehicle: int) -> "Block":
        """One vehicle's known rows: its `positions` are [rows, 3]."""
        known = np.isfinite(self.positions[:, vehicle, 0])
        return Block(self.times_s[known], self.positions[known, vehicle])


def read_tracks(flight: Flight) -> Iterator[Block]:
    path = flight.folder / TRACKS
    if not path.is_file():
        raise InputError(f"the recording in {flight.folder} has no {TRACKS}")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline()  # a full disk leaves none
        if header and tuple(header.strip().split(",")) != TRACK_COLUMNS:
            raise InputError(f"{path} does not begin with the line {','.join(TRACK_COLUMNS)}")
        lines = (line for line in file if line.endswith("\n") and line.strip())  # a kill may cut the last
        held = np.empty((0, 5))  # the latest instant, whose rows may go on in the next block
        while block := list(islice(lines, ROWS_AT_ONCE)):
            rows = np.concatenate([held, np.loadtxt(block, delimiter=",", usecols=range(5), ndmin=2)])
            latest = rows[:, 0] == rows[-1, 0]
            held = rows[latest]
            if not latest.all():
                yield _instants(rows[~latest], flight.info.spec.vehicles)
        if len(held):
            yield _instants(held, flight.info.spec.vehicles)


def _instants(rows: np.ndarray, vehicles: int) -> Block:
    rows = rows[np.isfinite(rows).all(axis=1)]
    times_s, instant = np.unique(rows[:, 0], return_inverse=True)
    positions = np.full((len(times_s), vehicles, 3), np.nan)
    positions[instant, rows[:, 1].astype(int)] = rows[:, 2:]
    return Block(times_s, positions)


def bridged(blocks: Iterable[Block]) -> Iterator[Block]:
    """The same tracks with short gaps filled in.

    Each block begins with the instant that ended the one before, and the first with its own first twice.
    So every instant after a block's first is new, and comes with the leg that led to it.
    """
    held = None
    for block in blocks:
        if not len(block.times_s):
            continue
        held = block.after(held or block.rows(slice(1)))
        for vehicle in np.flatnonzero(np.isnan(held.positions[..., 0]).any(axis=0)).tolist():
            _fill(held, vehicle)
        # A gap among the latest instants may yet be closed by the next block.
        settled = int(np.searchsorted(held.times_s, held.times_s[-1] - MAX_GAP_S))
        if settled > 1:
            yield held.rows(slice(settled))
            held = held.rows(slice(settled - 1, None))
    if held:
        yield held


def _fill(block: Block, vehicle: int) -> None:
    times_s, positions = block.track(vehicle)
    if len(times_s) > 1:
        gaps_s = np.diff(times_s, prepend=-np.inf, append=np.inf)[np.searchsorted(times_s, block.times_s)]
        short = np.isnan(block.positions[:, vehicle, 0]) & (gaps_s <= MAX_GAP_S)
        for axis in range(3):
            block.positions[short, vehicle, axis] = np.interp(
                block.times_s[short], times_s, positions[:, axis]
            )


def legs(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The start and end of the leg to each instant after the first. One that is not known is only its end."""
    starts, ends = block.positions[:-1], block.positions[1:]
    brief = np.diff(block.times_s) <= MAX_GAP_S
    known = brief.reshape(-1, *[1] * (ends.ndim - 1)) & np.isfinite(starts)
    return np.where(known, starts, ends), ends

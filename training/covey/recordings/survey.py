"""The one check of a flight's tracks: fence, separation and landings, with a thinned replay for the page."""

from dataclasses import dataclass

import numpy as np

from covey.recordings.breach import Breaches
from covey.recordings.fence_watch import FenceWatch
from covey.recordings.landings import EstimatedLandingWatch, LandingWatch, Sortie
from covey.recordings.log import FenceRecord, Flight
from covey.recordings.separation import SeparationWatch
from covey.recordings.tracks import Block, bridged, read_tracks

MAX_REPLAY_INSTANTS, MAX_REPLAY_POSITIONS = 30_000, 200_000


class Replay:
    """Every so many instants, each with the least separation until the next."""

    def __init__(self, vehicles: int) -> None:
        self.frames = Block(np.empty(0), np.empty((0, vehicles, 3)))
        self.separation_m = np.empty(0)  # infinite while no two are near in height
        self._room = min(MAX_REPLAY_INSTANTS, MAX_REPLAY_POSITIONS // vehicles)
        self._seen, self._stride = 0, 2

    def add(self, block: Block, separation_m: np.ndarray) -> None:
        kept = np.arange(-self._seen % self._stride, len(separation_m), self._stride)
        self._seen += len(separation_m)
        starts = np.append(np.arange(len(self.separation_m)), len(self.separation_m) + kept)
        self.separation_m = np.minimum.reduceat(np.append(self.separation_m, separation_m), starts)
        self.frames = block.rows(kept).after(self.frames)
        while len(self.separation_m) > self._room:
            self.separation_m = np.minimum.reduceat(
                self.separation_m, np.arange(0, len(self.separation_m), 2)
            )
            self.frames, self._stride = self.frames.rows(slice(None, None, 2)), 2 * self._stride

    def end_with(self, block: Block, separation_m: np.ndarray) -> None:
        if self.frames.times_s[-1] < block.times_s[-1]:
            self.frames = block.rows(slice(-1, None)).after(self.frames)
            self.separation_m = np.append(self.separation_m, separation_m[-1])


@dataclass(frozen=True)
class Survey:
    start_s: float
    end_s: float
    min_separation_m: float | None
    min_fence_clearance_m: float | None
    breaches: Breaches  # of fence, ceiling and separation
    sorties: list[Sortie]
    replay: Replay


def survey_tracks(flight: Flight) -> Survey:
    """One pass over ground truth, or two over estimates, in bounded memory."""
    info, breaches = flight.info, Breaches()
    vehicles = info.spec.vehicles
    fence = FenceWatch(info.fence or FenceRecord(), vehicles, breaches)
    separation, replay = SeparationWatch(vehicles, breaches), Replay(vehicles)
    landings = (LandingWatch if info.has_truth else EstimatedLandingWatch)(vehicles)

    def as_recorded(block: Block) -> Block:
        landings.check(block)
        return block

    latest = None
    with flight.reading():
        for block in bridged(map(as_recorded, read_tracks(flight))):
            fence.check(block)
            latest = block.rows(slice(1, None)), separation.check(block)
            replay.add(*latest)
        landings.finish(read_tracks(flight))
    if latest:
        replay.end_with(*latest)
    start_s, end_s = replay.frames.times_s[[0, -1]].tolist() if latest else (0.0, 0.0)
    least_m, clearance_m = (
        float(value) if np.isfinite(value) else None for value in (separation.least_m, fence.clearance_m)
    )
    return Survey(start_s, end_s, least_m, clearance_m, breaches, landings.sorties, replay)

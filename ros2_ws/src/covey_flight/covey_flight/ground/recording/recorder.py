"""The recorder that the mission feeds. It keeps nothing that grows: all goes to disk as it comes."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from covey.errors import InputError
from covey.files import write_atomic
from covey.recordings import log as flight_log
from covey.recordings.log import (
    FlightInfo,
    Header,
    Reference,
    flown_scores,
    journal_line,
    pack_bits,
    plain,
)
from covey_flight.ground.recording.bag import Bag
from covey_flight.ground.recording.file import RecordingFile, stopped
from covey_flight.ground.recording.tracks import Tracks

if TYPE_CHECKING:
    from covey.tasks.base import Marker, Task

SPAN_GAP_S = 0.5  # interventions closer together than this are one
_ONLY_ENV = np.zeros(1, np.int64)


def _view(observation: np.ndarray | None, mask: np.ndarray | None) -> dict[str, Any]:
    return {} if observation is None else {"observation": plain(observation), "mask": pack_bits(mask)}


class Recorder:
    """Positions are world metres east, north and up, and times are simulation seconds.

    `to_world` lays task units [n, axes] into the world [n, 3]. It may shift, turn and scale them.
    A write that fails raises nothing: `broken` says why, and the flight goes on.
    """

    def __init__(
        self, folder: Path, info: FlightInfo, to_world: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        from covey.recordings.summary import summarize

        assert info.spec.flight and info.spec.motion
        axes = len(info.spec.motion.low)
        corner, *tips = (to_world or info.spec.flight.to_metres)(np.eye(axes + 1, axes, -1))
        self.folder = folder
        self._header = Header(
            info=info,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            task_origin_m=corner.tolist(),
            task_axes_m=(tips - corner).tolist(),
        )
        with suppress(OSError):  # the journal then says why it cannot be opened
            folder.mkdir(parents=True, exist_ok=True)
        self._journal = RecordingFile(folder / flight_log.JOURNAL)
        self._journal.write(f"{self._header.model_dump_json()}\n".encode())
        self._tracks = Tracks(folder / flight_log.TRACKS, info.origin)
        self._bag = Bag(
            folder / flight_log.BAG, info.spec.vehicles, {"flight": self._header.model_dump_json()}
        )
        self._time_s = -math.inf
        self._episodes = 0
        self._markers: list[Marker] = []
        self._spans: dict[tuple[int, str], list[float]] = {}
        self._lowest_m, self._highest_m = np.full((2, info.spec.vehicles), np.nan)
        self._broken: str | None = None
        try:
            unfinished = summarize(flight_log.read_flight(folder))
            write_atomic(folder / flight_log.SUMMARY, json.dumps(unfinished, indent=2) + "\n")
        except (OSError, InputError) as error:
            self._stop(flight_log.SUMMARY, error)

    @property
    def broken(self) -> str | None:
        """Why the recording is not whole, if a write has failed."""
        self._broken = (
            self._broken or self._journal.broken or self._tracks.file.broken or self._bag.file.broken
        )
        return self._broken

    def track(self, time_s: float, positions_enu_m: np.ndarray) -> None:
        """Where the vehicles are, [vehicles, 3]. A row of NaN is a vehicle whose place is not known."""
        time_s = round(time_s, 3)
        if time_s <= self._time_s:
            return
        self._time_s = time_s
        positions_enu_m = np.array(positions_enu_m, np.float64)
        np.fmin(self._lowest_m, positions_enu_m[:, 2], out=self._lowest_m)
        np.fmax(self._highest_m, positions_enu_m[:, 2], out=self._highest_m)
        self._tracks.add(time_s, positions_enu_m)
        self._bag.poses(time_s, positions_enu_m)
        self._end_spans(time_s - SPAN_GAP_S)

    def begin_episode(self, time_s: float, task: "Task", reference: Reference | None = None) -> None:
        self._markers = []
        self._write(
            "episode",
            time_s,
            index=self._episodes,
            key=str(task.keys[0]),  # JSON readers round integers this large
            reference=reference and reference.model_dump(),
            **self._instant(time_s, task),
        )
        self._episodes += 1

    def step(
        self,
        time_s: float,
        task: "Task",
        observation: np.ndarray | None,
        actions: np.ndarray,
        reward: float,
        mask: np.ndarray | None = None,
        heard: np.ndarray | None = None,
        measured_enu_m: np.ndarray | None = None,
        estimated_enu_m: np.ndarray | None = None,
    ) -> None:
        """A step that `task` has just scored.

        The actions came from `observation` and `mask`, with the messages in `heard` [receiver, sender].
        `measured_enu_m` is what was scored, and `estimated_enu_m` what the observations were built from.
        A mission's observations stay on its vehicles, so its steps have none.
        """
        self._write(
            "step",
            time_s,
            **_view(observation, mask),
            heard=pack_bits(heard),
            actions=plain(actions),
            reward=float(reward),
            measured_enu_m=None if measured_enu_m is None else plain(np.round(measured_enu_m, 3)),
            estimated_enu_m=None if estimated_enu_m is None else plain(np.round(estimated_enu_m, 3)),
            scores=flown_scores(task),
            **self._instant(time_s, task),
        )
        self._bag.step(time_s, observation, np.asarray(actions), float(reward))

    def end_episode(self, time_s: float, task: "Task", cut_short: bool = False) -> None:
        """`cut_short` says that the battery ended it early. Its scores then count, as far as it went."""
        self._write(
            "episode_end",
            time_s,
            **({} if task.spec.mission else _view(task.observe(_ONLY_ENV)[0], task.mask(_ONLY_ENV))),
            terminated=bool(task.terminated[0]),
            finished=bool(task.finished[0]),
            cut_short=bool(cut_short),
        )

    def status(self, time_s: float, batteries: np.ndarray, in_reach: np.ndarray) -> None:
        """Each battery's share as last heard, NaN if it never was, and the vehicles that the base hears."""
        self._write("status", time_s, batteries=plain(np.round(batteries, 3)), in_reach=pack_bits(in_reach))

    def find(
        self, time_s: float, found_s: float, vehicle: int, east_m: float, north_m: float, label: str
    ) -> None:
        """A find that has just reached the base."""
        place = {"east_m": round(east_m, 2), "north_m": round(north_m, 2)}
        self._write("find", time_s, found_s=round(found_s, 3), vehicle=vehicle, **place, label=label)

    def view(self, time_s: float, view: dict[str, Any]) -> None:
        """How the report should show a mission."""
        self._write("view", time_s, **view)

    def baselines(self, time_s: float, metrics: dict[str, dict[str, float | None]]) -> None:
        """What each script scores in the same episode in training."""
        self._write("baselines", time_s, metrics=metrics)

    def intervention(self, time_s: float, vehicle: int, kind: str) -> None:
        """The safety filter changed this vehicle's command."""
        self._spans.setdefault((int(vehicle), kind), [time_s, time_s])[1] = time_s

    def event(
        self,
        time_s: float,
        kind: str,
        text: str,
        vehicle: int | None = None,
        fault: bool = False,
        outcome: str = "",
    ) -> None:
        """One line in the report. A fault's `outcome` says what the swarm did about it: news has none."""
        vehicle, fault = None if vehicle is None else int(vehicle), bool(fault and outcome)
        self._write("event", time_s, kind=kind, text=text, vehicle=vehicle, fault=fault, outcome=outcome)
        self._bag.event(time_s, kind, text, vehicle, fault, outcome)
        if fault:
            self._tracks.flush()

    def close(
        self, *, failure: str | None, on_ground: list[int], due_home: list[int], **more: Any
    ) -> dict[str, Any]:
        """Check the flight, write summary.json and report.html, and return the summary.

        `failure` is the mission's own, and `more` holds further keys for the summary. If the report cannot
        be written, the summary has only `completed`, `failure` and `landed`.
        """
        from covey.recordings.landings import BEYOND_DRIFT_M
        from covey.reports.flight_page import write_flight_report, write_stand_in_summary

        self._end_spans(math.inf)
        self._tracks.close()
        self._bag.close()
        # Where the tracks are cut off, the vehicles' own word is all there is.
        flew = self._highest_m - self._lowest_m > BEYOND_DRIFT_M
        landed = sum(bool(flew[vehicle]) for vehicle in on_ground)

        def outcome() -> dict[str, Any]:
            # The mission may have given the same cause already.
            causes = [failure, None if (self.broken or "") in (failure or "") else self.broken]
            joined = "; ".join(filter(None, causes)) or None
            return {"completed": joined is None, "failure": joined, "landed": landed}

        ending = {"on_ground": on_ground, "due_home": due_home, "tracked": not self._tracks.file.broken}
        self._write("end", max(self._time_s, 0), outcome=plain(outcome() | more), **plain(ending))
        self._journal.close()
        if not self._journal.broken:
            try:
                return write_flight_report(self.folder)
            except (OSError, InputError) as error:
                self._stop("the report", error)
        return write_stand_in_summary(self.folder, outcome())

    def _stop(self, name: str, error: OSError | InputError) -> None:
        self._broken = self.broken or stopped(name, error)

    def _instant(self, time_s: float, task: "Task") -> dict[str, Any]:
        scene = task.scene(0)
        changed = {
            index: [marker.kind, marker.name, marker.position, marker.status, marker.radius]
            for index, marker in enumerate(scene.markers)
            if index >= len(self._markers) or marker != self._markers[index]
        }
        self._markers = list(scene.markers)
        if changed:
            spots = self._header.to_ground([marker.position for marker in scene.markers])
            self._bag.scene(time_s, spots, [marker.status for marker in scene.markers])
        return {
            "positions": plain(task.positions[0]),
            "active": pack_bits(task.active[0]),
            "scene": plain(
                {
                    "markers": len(scene.markers),
                    "changed": changed,
                    "links": scene.links,
                    "vehicle_radius": scene.vehicle_radius,
                }
            ),
        }

    def _end_spans(self, before_s: float) -> None:
        for vehicle, kind in [key for key, (_, last_s) in self._spans.items() if last_s < before_s]:
            first_s, last_s = self._spans.pop((vehicle, kind))
            self._write("intervention", first_s, until_s=round(last_s, 3), vehicle=vehicle, kind=kind)

    def _write(self, record: str, time_s: float, **fields: Any) -> None:
        self._journal.write(journal_line(record, time_s, **fields))

"""The recorder that the mission feeds. It keeps nothing that grows: all goes to disk as it comes."""

import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from covey.files import write_atomic
from covey.reports import flight_log
from covey.reports.flight_log import (
    FlightInfo,
    Header,
    Reference,
    flown_scores,
    journal_line,
    pack_bits,
    plain,
)
from covey_flight.ground.recording.bag import Bag
from covey_flight.ground.recording.tracks import Tracks

if TYPE_CHECKING:
    from covey.tasks.base import Marker, Task

SPAN_GAP_S = 0.5  # interventions closer together than this are one
_ONLY_ENV = np.zeros(1, np.int64)


class Recorder:
    """Positions are world metres east, north and up, and times are simulation seconds.

    `to_world` lays task units [n, axes] into the world [n, 3]. It may shift, turn and scale them.
    """

    def __init__(
        self, folder: Path, info: FlightInfo, to_world: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        from covey.reports.flight_summary import summarize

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
        folder.mkdir(parents=True, exist_ok=True)
        self._journal = (folder / flight_log.JOURNAL).open("wb", buffering=0)
        self._journal.write(f"{self._header.model_dump_json()}\n".encode())
        self._tracks = Tracks(folder / flight_log.TRACKS, info.origin)
        self._bag = Bag(
            folder / flight_log.BAG, info.spec.vehicles, {"flight": self._header.model_dump_json()}
        )
        self._time_s = -math.inf
        self._episodes = 0
        self._markers: list[Marker] = []
        self._spans: dict[tuple[int, str], list[float]] = {}
        unfinished = summarize(flight_log.read_flight(folder))
        write_atomic(folder / flight_log.SUMMARY, json.dumps(unfinished, indent=2) + "\n")

    def track(self, time_s: float, positions_enu_m: np.ndarray) -> None:
        """Where the vehicles are, [vehicles, 3]. A row of NaN is a vehicle whose place is not known."""
        time_s = round(time_s, 3)
        if time_s <= self._time_s:
            return
        self._time_s = time_s
        positions_enu_m = np.array(positions_enu_m, np.float64)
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
        observation: np.ndarray,
        actions: np.ndarray,
        reward: float,
        mask: np.ndarray | None = None,
        heard: np.ndarray | None = None,
        measured_enu_m: np.ndarray | None = None,
    ) -> None:
        """A step that `task` has just scored.

        The actions came from `observation` and `mask`, with the messages in `heard` [receiver, sender].
        """
        self._write(
            "step",
            time_s,
            observation=plain(observation),
            mask=pack_bits(mask),
            heard=pack_bits(heard),
            actions=plain(actions),
            reward=float(reward),
            measured_enu_m=None if measured_enu_m is None else plain(np.round(measured_enu_m, 3)),
            scores=flown_scores(task),
            **self._instant(time_s, task),
        )
        self._bag.step(time_s, np.asarray(observation), np.asarray(actions), float(reward))

    def end_episode(self, time_s: float, task: "Task", cut_short: bool = False) -> None:
        self._write(
            "episode_end",
            time_s,
            observation=plain(task.observe(_ONLY_ENV)[0]),
            mask=pack_bits(task.mask(_ONLY_ENV)),
            terminated=bool(task.terminated[0]),
            finished=bool(task.finished[0]),
            cut_short=cut_short,
        )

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
        """One line in the report. A fault's `outcome` says what the swarm did about it."""
        vehicle = None if vehicle is None else int(vehicle)
        self._write(
            "event", time_s, kind=kind, text=text, vehicle=vehicle, fault=bool(fault), outcome=outcome
        )
        self._bag.event(time_s, kind, text, vehicle, fault, outcome)
        if fault:
            self._tracks.flush()

    def close(
        self, *, failure: str | None, on_ground: list[int], due_home: list[int], **more: Any
    ) -> dict[str, Any]:
        """Write summary.json and report.html, and return the summary. `more` holds further keys for it."""
        from covey.reports.flight_page import write_flight_report

        self._end_spans(math.inf)
        self._tracks.close()
        self._bag.close()
        outcome = {"completed": not failure, "landed": len(on_ground), "failure": failure, **more}
        self._write("end", max(self._time_s, 0), outcome=plain(outcome))
        self._journal.close()
        return write_flight_report(self.folder)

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

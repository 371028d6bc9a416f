"""A run's learning curves, as CSV and for TensorBoard."""

import csv
import io
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from covey.files import write_atomic
from covey.runs.records import CURVES

EVENTS = "events.out.tfevents.*"


class Curves:
    """Rows of `step`, `seconds`, `train/*` (exploring episodes), `eval/*` (greedy, unseen) and `learn/*`."""

    def __init__(self, folder: Path, rows: list[dict[str, float]]) -> None:
        # Rows logged after the checkpoint will be logged again, so the files start over from it.
        for stale in folder.glob(EVENTS):
            stale.unlink()
        self.path, self.rows = folder / CURVES, rows
        self.columns: dict[str, None] = {}  # the file's
        self.board = EventFileWriter(str(folder), flush_secs=5)
        for row in rows:
            self._to_board(row)

    def add(self, row: dict[str, float]) -> None:
        self.rows.append(row)
        self._to_board(row)
        if row.keys() <= self.columns.keys():
            with self.path.open("a", newline="") as file:
                csv.DictWriter(file, self.columns).writerow(row)
        else:
            self._write_whole()

    def _write_whole(self) -> None:
        self.columns = {name: None for row in self.rows for name in row}
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns)
        writer.writeheader()
        writer.writerows(self.rows)
        write_atomic(self.path, text.getvalue())

    def _to_board(self, row: dict[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in row.items() if "/" in tag]
        self.board.add_event(
            Event(step=int(row["step"]), wall_time=row["seconds"], summary=Summary(value=values))
        )

    def close(self) -> None:
        self.board.close()
        if self.rows:
            self._write_whole()  # added rows were not synced to the disk

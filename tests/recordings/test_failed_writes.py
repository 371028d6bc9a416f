import errno
import io
import json
import os
import shutil

import pytest
from pymavlink import mavutil

from covey.recordings.log import read_flight
from covey.reports import flight_page, page
from covey_flight.ground.recording import Tlog, file
from recordings.recorded import IdealFlight
from recordings.test_recording import bag_messages

FULL = os.strerror(errno.ENOSPC)


@pytest.fixture
def disk(monkeypatch):
    """Files of the recording share `disk.room` bytes, and the last write is cut short as a real one is."""

    class Disk(io.FileIO):
        room = 10**9

        def write(self, data):
            size = os.fstat(self.fileno()).st_size
            data = data[: size - self.tell() + Disk.room]
            if not data:
                raise OSError(errno.ENOSPC, FULL)
            Disk.room -= max(self.tell() + len(data) - size, 0)
            return super().write(data)

    monkeypatch.setattr(file, "FileIO", Disk)
    return Disk


@pytest.mark.parametrize("room", [0, 700, 9_000, 14_000])
def test_a_full_disk_stops_the_recording_and_leaves_it_readable(tmp_path, disk, covey_cli, monkeypatch, room):
    monkeypatch.delattr(os, "pwrite", raising=False)
    flight = IdealFlight(tmp_path, rules={"max_steps": 3})
    flight.episode()
    assert flight.recorder.broken is None
    disk.room = room
    flight.episode()
    flight.episode()
    assert FULL in flight.recorder.broken
    summary = flight.close(failure="it rained")
    assert (summary["completed"], summary["landed"]) == (False, 4)
    assert summary["failure"] == f"it rained; {flight.recorder.broken}"
    assert json.loads((tmp_path / "summary.json").read_text()) == summary

    status, output, _ = covey_cli("report", tmp_path)
    assert status == 0 and FULL in output
    assert json.loads((tmp_path / "summary.json").read_text())["episodes"][0]["finished"]
    assert len(read_flight(tmp_path).episode(0).rewards) == 3 and bag_messages(tmp_path)


def test_tracks_that_stop_before_the_take_off_do_not_deny_it(tmp_path, disk):
    flight = IdealFlight(tmp_path, rules={"max_steps": 1})
    disk.room = 0
    flight.episode()
    flight.close()
    summary = flight_page.write_flight_report(tmp_path)
    assert (summary["tracked"], summary["took_off"], summary["landed"]) == (False, 4, 4)


def test_a_removed_folder_is_noticed(tmp_path):
    flight, tlog = IdealFlight(tmp_path / "out", rules={"max_steps": 1}), Tlog(tmp_path / "out", 0)
    shutil.rmtree(tmp_path / "out")
    flight.episode()
    tlog.write(0, b"packet")
    tlog.close()
    summary = flight.close()
    assert "it was removed" in tlog.broken and "it was removed" in summary["failure"]
    assert not summary["completed"] and not (tmp_path / "out").exists()


def test_a_recording_that_cannot_start_raises_nothing(tmp_path):
    (tmp_path / "file").touch()
    flight = IdealFlight(tmp_path / "file" / "out", rules={"max_steps": 1})
    assert "journal.jsonl could not be written" in flight.recorder.broken
    flight.episode()
    assert flight.close(failure=flight.recorder.broken)["failure"] == flight.recorder.broken
    assert "vehicle_2.tlog" in Tlog(tmp_path / "missing", 2).broken


def test_with_no_room_for_the_page_the_stored_summary_agrees_with_the_one_returned(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, FULL)

    flight = IdealFlight(tmp_path)
    monkeypatch.setattr(page, "write_atomic", refuse)
    for finish in (
        flight.close,
        lambda: flight_page.finish_killed_flight(tmp_path, "it died", "all land", 0),
    ):
        summary = finish()
        assert not summary["completed"] and FULL in summary["failure"]
        assert json.loads((tmp_path / "summary.json").read_text()) == summary


def test_a_tlog_on_a_full_disk_keeps_whole_packets(tmp_path, disk):
    disk.room = 100
    tlog, link = Tlog(tmp_path, 0), mavutil.mavlink.MAVLink(None)
    packet = link.heartbeat_encode(2, 12, 0, 0, 0).pack(link)
    for second in range(9):
        tlog.write(second, packet)
    tlog.close()
    size = 8 + len(packet)
    assert FULL in tlog.broken and (tmp_path / "vehicle_0.tlog").stat().st_size == 100 // size * size

import csv
import json
import shutil
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from pymavlink import mavutil
from scipy import stats

import covey
from covey.evaluation.rollout import Driver
from covey.policy.radio import Radio
from covey.recordings.log import pack_bits, read_flight, unpack_bits
from covey.recordings.summary import format_summary
from covey.reports.flight_page import finish_killed_flight
from covey.tasks.registry import make_task, task_for_policy
from covey_flight.ground.recording import Tlog, claim_flight_folder
from covey_flight.ground.recording.reference import play_reference
from recordings.recorded import ONLY, ORIGIN, IdealFlight, record_flight

SHORT = {"max_steps": 5}
PROMISED = (
    "completed autopilot physics vehicles landed metrics reference_metrics min_separation_m fence_violations"
    " real_time_factor messages_used_share bytes_per_vehicle_s policy_sha256 format_version"
)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def bag_messages(folder):
    with (folder / "flight.mcap").open("rb") as file:
        return list(
            make_reader(
                file, validate_crcs=True, decoder_factories=[DecoderFactory()]
            ).iter_decoded_messages()
        )


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """Three episodes of the shipped policy, flown exactly as trained, and a fourth cut short."""
    folder, policy = tmp_path_factory.mktemp("flight"), covey.Policy("coverage")
    flight = IdealFlight(folder, rules=policy.info.rules | SHORT, act=Driver(policy))
    for episode in range(4):
        reference = play_reference(task_for_policy(policy.info, rules=SHORT), policy, Radio(), 0, episode)
        if episode < 3:
            flight.episode(reference)
    flight.begin(reference)
    flight.step()
    flight.recorder.event(flight.time_s, "battery_low", "12% left", 2, fault=True, outcome="it landed")
    flight.recorder.end_episode(flight.time_s, flight.task)
    flight.close(real_time_factor=np.float32(31), messages_used_share=float("nan"), latency_ms={"p99": 3})
    return folder


def test_the_summary_has_what_is_promised_as_strict_json(flown):
    summary = strict_json((flown / "summary.json").read_text())
    assert set(PROMISED.split()) <= summary.keys()
    assert (summary["real_time_factor"], summary["messages_used_share"]) == (31, None)
    assert summary["latency_ms"] == {"p99": 3}
    assert [(fault["vehicle"], fault["outcome"]) for fault in summary["faults"]] == [(2, "it landed")]
    assert "energy_kwh" not in summary["metrics"]


def test_scores_are_those_of_eval_over_the_whole_episodes_with_students_interval(flown):
    summary = json.loads((flown / "summary.json").read_text())
    support = covey.evaluate("coverage", episodes=3, rules=SHORT).scores["support"]
    assert [episode["finished"] for episode in summary["episodes"]] == [True, True, True, False]
    assert summary["metrics"]["support"] == pytest.approx(support.mean())
    assert summary["reference_metrics"] == pytest.approx(summary["metrics"])
    low, high = stats.t.interval(0.95, 2, scale=stats.sem(support))
    assert summary["half_widths"]["support"] == pytest.approx((high - low) / 2)


def test_tracks_give_each_vehicle_a_row_an_instant_in_metres_and_degrees(flown):
    with (flown / "tracks.csv").open() as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == "time_s,vehicle,east_m,north_m,up_m,lat_deg,lon_deg"
    assert set(Counter(row[0] for row in rows).values()) == {4}
    east, north, up, latitude, longitude = np.array(rows, float)[:, 2:].T
    back = pymap3d.geodetic2enu(latitude, longitude, ORIGIN[2] + up, *ORIGIN)
    np.testing.assert_allclose(back[:2], [east, north], atol=0.002)


def test_the_mcap_reader_finds_the_same_flight(flown):
    last = {message.channel.topic: message.decoded_message for message in bag_messages(flown)}
    final = np.loadtxt(flown / "tracks.csv", delimiter=",", skiprows=1)[-4:]
    poses = [(pose.position.x, pose.position.y, pose.position.z) for pose in last["/flight/poses"].poses]
    np.testing.assert_allclose(poses, final[:, 2:5], atol=0.001)
    assert last["/flight/poses"].header.stamp.sec == int(final[0, 0])
    assert last["/flight/events"].status[0].message == "12% left"
    assert len(last["/flight/scene"].points) == 25
    assert last["/flight/actions"].data == read_flight(flown).episode(3).actions[0].tolist()


def test_ros_itself_decodes_every_topic_as_its_standard_type(flown):
    serialization = pytest.importorskip("rclpy.serialization")
    with (flown / "flight.mcap").open("rb") as file:
        last = {
            channel.topic: (schema, message) for schema, channel, message in make_reader(file).iter_messages()
        }
    decoded = {}
    for topic, (schema, message) in last.items():
        package, _, name = schema.name.split("/")
        standard = getattr(pytest.importorskip(f"{package}.msg"), name)
        own_fields = schema.data.decode().partition("===")[0].split()[1::2]
        assert own_fields == list(standard.get_fields_and_field_types())
        decoded[topic] = serialization.deserialize_message(message.data, standard)
    assert len(decoded) == 6
    assert decoded["/flight/scene"].pose.orientation.w == 1 and len(decoded["/flight/scene"].colors) == 25
    assert decoded["/flight/events"].status[0].values[0].value == "it landed"


@pytest.mark.parametrize("name", ["coverage", "relay", "escort", "taxi"])
def test_steps_read_back_exactly_and_replay_in_the_task(tmp_path, name):
    flight = IdealFlight(tmp_path, name, SHORT)
    vehicles = flight.task.spec.vehicles
    heard = np.tri(vehicles, k=-1, dtype=bool)
    flight.episode()
    observations, actions, rewards = zip(*flight.episode(heard=heard), strict=True)
    flight.close()
    first, episode = read_flight(tmp_path).episodes()
    np.testing.assert_array_equal(episode.observations[:-1], observations)
    np.testing.assert_array_equal(episode.actions, actions)
    np.testing.assert_array_equal(episode.rewards, rewards)
    assert first.heard is None and (episode.heard == heard).all()
    assert episode.finished and not episode.terminated, "a time limit is not a terminal state"

    task = make_task(name, SHORT)
    task.begin(ONLY, np.array([episode.key]))
    for step in range(6):
        np.testing.assert_array_equal(episode.observations[step], task.observe(ONLY)[0])
        np.testing.assert_array_equal(episode.positions[step], task.positions[0])
        assert episode.scenes[step] == task.scene(0)
        if task.spec.masked:
            np.testing.assert_array_equal(episode.masks[step], task.mask(ONLY)[0])
        if step < 5:
            task.step(episode.actions[step][None])


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))))
def test_flags_survive_packing(flags):
    np.testing.assert_array_equal(unpack_bits(pack_bits(flags), *flags.shape), flags)


def test_an_episode_that_the_battery_cut_short_counts_beside_training_at_that_step(tmp_path):
    policy = covey.Policy("coverage")
    rules = SHORT | {"vehicles": 2}
    flight = IdealFlight(tmp_path, rules=policy.info.rules | rules, act=Driver(policy))
    reference = play_reference(task_for_policy(policy.info, rules=rules), policy, Radio(), 0, 0)
    flight.begin(reference)
    flight.step()
    flight.step()
    flight.recorder.end_episode(flight.time_s, flight.task, cut_short=True)
    flight.recorder.event(flight.time_s, "battery", "it turns for home", 1, fault=True)
    summary = flight.close(tracking_error_m=0.214, estimate_error_m=None)
    assert (summary["completed"], summary["faults"]) == (True, [])
    assert summary["metrics"] == pytest.approx(summary["reference_metrics"])
    assert summary["reference_metrics"] == reference.scores[1] != reference.scores[-1]
    for text in (format_summary(summary), (tmp_path / "report.html").read_text()):
        assert "cut short by the battery after 2 of 5 steps" in text
        assert "tracking error" in text and "0.21 m" in text and "estimate error" not in text


def test_a_step_keeps_the_estimates_beside_what_was_scored(tmp_path):
    flight = IdealFlight(tmp_path)
    flight.begin()
    observation, truth = flight.task.observe(ONLY)[0], np.ones((4, 3))
    flight.recorder.step(3, flight.task, observation, np.zeros(4, int), 0, None, None, truth, truth + 0.25)
    assert flight.close()["tracking_error_m"] is None
    (step,) = [record for record in read_flight(tmp_path).records() if record["record"] == "step"]
    assert (step["measured_enu_m"][0], step["estimated_enu_m"][0]) == ([1] * 3, [1.25] * 3)


def test_interventions_close_in_time_are_one(tmp_path):
    flight = IdealFlight(tmp_path)
    for tick in range(40):
        flight.recorder.track(tick / 10, np.eye(4, 3) * 9)
        if tick < 10 or tick >= 30:
            flight.recorder.intervention(tick / 10, np.int64(1), "separation")
    assert flight.close()["interventions"] == {"separation": 2}
    spans = [record for record in read_flight(tmp_path).records() if record["record"] == "intervention"]
    assert [(span["time_s"], span["until_s"]) for span in spans] == [(0, 0.9), (3, 3.9)]


def test_the_recorder_does_not_grow(tmp_path):
    flight = IdealFlight(tmp_path, rules=SHORT)
    flight.episode()
    tracemalloc.start()
    for _ in range(5):
        flight.episode()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    flight.close()
    assert held < 0.2 * sum(path.stat().st_size for path in tmp_path.iterdir())


KILLED = """
import os, sys, pathlib
from recordings.recorded import IdealFlight
flight = IdealFlight(pathlib.Path(sys.argv[1]), rules={"max_steps": 5})
flight.episode()
flight.begin()
for _ in range(3):
    flight.step()
os.kill(os.getpid(), 9)
"""


def test_a_killed_flight_still_opens_and_gets_its_report(tmp_path, root, covey_cli):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=root / "tests").returncode == -9
    assert json.loads((tmp_path / "summary.json").read_text())["completed"] is False
    assert bag_messages(tmp_path)[-1].message.log_time > 17e9
    for name, torn in (("journal.jsonl", '{"record":"step","ti'), ("tracks.csv", "20.100,0,5")):
        with (tmp_path / name).open("a") as file:
            file.write(torn)
    episodes = [(len(episode.rewards), episode.finished) for episode in read_flight(tmp_path).episodes()]
    assert episodes == [(5, True), (2, False)]

    status, output, _ = covey_cli("report", tmp_path)
    assert status == 0 and "not completed" in output and (tmp_path / "report.html").exists()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["duration_s"] > 19 and summary["metrics"]["support"] > 0

    summary = finish_killed_flight(tmp_path, "the mission died", "all landed", landed=4)
    assert (summary["completed"], summary["landed"], len(summary["faults"])) == (False, 4, 1)
    assert "the mission died" in covey_cli("report", tmp_path)[1]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("journal.jsonl", '"format_version":1', '"format_version":2', "recording format 2"),
        ("journal.jsonl", '{"record":"step"', '{"record":step', "damaged at line 3"),
        ("journal.jsonl", '"scene"', '"other"', "is damaged"),
        ("journal.jsonl", '{"record":"flight"', "", "does not begin"),
        ("tracks.csv", ",", ";", "does not begin"),
        ("tracks.csv", "\n0.100,1,", "\n0.100,9,", "is damaged"),
    ],
)
def test_a_damaged_recording_is_refused_by_name(flown, tmp_path, covey_cli, name, old, new, cause):
    shutil.copytree(flown, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text((flown / name).read_text().replace(old, new))
    status, _, error = covey_cli("report", tmp_path)
    assert status == 2 and cause in error and error.count("\n") == 1


def test_a_flight_of_the_first_release_opens_whole_and_keeps_its_summary(tmp_path, root, covey_cli):
    folder = shutil.copytree(root / "tests/recordings/released_flight", tmp_path / "flight")
    stored = (folder / "summary.json").read_bytes()
    status, output, _ = covey_cli("report", folder, "--json")
    old, new = json.loads(stored), json.loads(output)
    assert status == 0 and (folder / "summary.json").read_bytes() == stored
    assert {key: new[key] for key in old} == old | {"episodes": [old["episodes"][0] | {"cut_short": False}]}
    assert new["landings"][0]["touchdown_m_s"] == pytest.approx(0.7, abs=0.05) and new["breaches"] == []
    assert "2 steps: return -0.1045" in covey_cli("dataset", "relay", folder, "--out", tmp_path / "data")[1]
    assert covey_cli("explain", "relay", "--flight", folder, "--step", 1)[0] == 0


def test_a_flight_folder_is_replaced_only_when_asked_and_keeps_the_users_files(tmp_path):
    claim_flight_folder(tmp_path)
    record_flight(tmp_path, rules={"max_steps": 1})
    (tmp_path / "notes.txt").touch()
    with pytest.raises(covey.InputError, match="--overwrite"):
        claim_flight_folder(tmp_path)
    claim_flight_folder(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["notes.txt"]


def test_pymavlink_replays_a_tlog_on_simulation_time(tmp_path):
    tlog, link = Tlog(tmp_path, 3), mavutil.mavlink.MAVLink(None, srcSystem=4)
    for tick in range(3):
        tlog.write(tick * 0.25, link.heartbeat_encode(2, 12, 0, tick, 0).pack(link))
    tlog.close()
    log = mavutil.mavlink_connection(str(tmp_path / "vehicle_3.tlog"))
    beats = list(iter(log.recv_msg, None))
    log.close()
    assert [beat.custom_mode for beat in beats] == [0, 1, 2]
    assert beats[2]._timestamp - beats[0]._timestamp == pytest.approx(0.5, abs=1e-5)

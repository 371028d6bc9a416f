"""Missions as real processes: on the simulator, and on autopilots that Covey did not start."""

import subprocess
import sys

import numpy as np
import pytest

import covey_sim
from covey.sites.geometry import Origin
from flight import records
from flight.field import ORIGIN, Field
from flight.running import PATIENCE_S, Running, command, joined
from flight.sites import write_site

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.timeout(PATIENCE_S)]


def test_a_users_detector_is_heard_after_the_cut_and_the_flight_is_its_rehearsal(tmp_path, root):
    radio, rules = tmp_path / "radio.toml", {"area_ha": 6, "hidden": 20}
    radio.write_text("loss = 0.2\n[ground]\ncuts = [{ from_s = 5, seconds = 50 }]\n")
    flags = ["--vehicles", 2, "--endurance", 2.5, "--radio", radio, "--speed", 10, "--wait"]
    flags += [part for name, value in rules.items() for part in ("--set", f"rules.{name}={value}")]
    with Running.fly(tmp_path / "out", *flags, policy="search", steps=None) as flight:
        flight.until_event("ready")
        example = [sys.executable, root / "examples/detector.py", flight.out / "swarm.json", "1"]
        with subprocess.Popen(example, env=joined(flight.out)) as detector:
            try:
                assert command("start", flight.out).returncode == 0
                vehicle = flight.node("vehicle", "0")
                flight.until_steps(10)
                assert vehicle.memory_info().rss < 300e6
                assert not any("libtorch" in part.path for part in vehicle.memory_maps())
                assert flight.finish() == 0, flight.printed
            finally:
                detector.terminate()
    finds, start_s = records.of_kind(flight.out, "find"), records.of_kind(flight.out, "episode")[0]["time_s"]
    (own,) = [find for find in finds if find["label"] == "red jacket"]
    assert own["vehicle"] == 1 and own["found_s"] < start_s + 55 <= own["time_s"] + 0.1
    assert 1 < len(finds) == len({find["label"] for find in finds})
    flown = records.summary(flight.out)
    rehearsed = covey_sim.rehearse(
        "search", tmp_path / "again", vehicles=2, endurance=2.5, radio=radio, rules=rules
    )
    assert flown["metrics"]["mean_found"] == pytest.approx(rehearsed["metrics"]["mean_found"], rel=0.15)
    assert flown["messages_used_share"] == pytest.approx(rehearsed["messages_used_share"], abs=0.05)


def test_a_games_script_reaches_its_vehicles(tmp_path):
    options = {"baseline": "quadrants", "vehicles": 2, "rules": {"max_steps": 4}}
    flown = covey_sim.fly("coverage", tmp_path, speed=100, **options)
    assert flown["completed"]
    assert flown["metrics"]["support"] == pytest.approx(flown["reference_metrics"]["support"], abs=0.05)


@pytest.mark.slow
def test_without_ground_truth_the_trails_mend_the_score_and_the_gap_is_no_fault(tmp_path):
    origin = Origin(lat_deg=ORIGIN[0], lon_deg=ORIGIN[1])
    site = write_site(tmp_path, 120, [(-100, -100)], settings="height_m = 8\n", origin=origin)
    radio = tmp_path / "radio.toml"
    radio.write_text("[ground]\ncuts = [{ from_s = 8, seconds = 30 }]\n")
    flags = ["--arm", "--site", site, "--radio", radio, "--baseline", "lawnmower", "--endurance", 2]
    with Field(["udp", "udp"], spacing_m=8) as field:
        pads = field.fleet.physics.position_enu_m[:, :2].copy()
        with Running.fly(tmp_path / "out", *field.flags(), *flags, policy="search", steps=None) as flight:
            assert flight.finish() == 0, flight.printed
    flown, (episode,) = records.summary(flight.out), records.of_kind(flight.out, "episode")
    assert np.allclose(episode["positions"], pads, atol=1)
    assert flown["landed"] == 2 and np.diff(records.tracks(flight.out, 0)[:, 0]).max() > 25
    in_the_gap = [step["measured_enu_m"] for step in records.of_kind(flight.out, "step")[6:18]]
    assert np.isfinite(np.array(in_the_gap, float)).all()
    assert flown["metrics"]["mean_found"] == pytest.approx(flown["reference_metrics"]["mean_found"], rel=0.15)

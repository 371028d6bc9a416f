"""Each fault has one outcome, and a line in the report."""

import numpy as np
import pytest

from covey.policy.radio import Partition, Radio
from covey_flight.onboard.messages import Command, Phase
from flight import records

FAULT_S = 15


def safe(flown):
    return flown["min_separation_m"] > 1.5 and flown["fence_violations"] == 0


@pytest.mark.parametrize(
    ("staged", "reported"),
    [
        ("kill", ["vehicle_lost"]),
        ("freeze", ["process_stalled"]),
        ("link", ["link_lost"]),
        ("position", ["position_lost"]),
        ("gnss", ["gnss_lost", "position_lost"]),
    ],
)
def test_a_failing_vehicle_comes_down_where_it_is_and_the_rest_finish(stage, staged, reported):
    rehearsal = stage("coverage", f"{staged}:2@{FAULT_S}", steps=8)
    flown = rehearsal.run()
    assert records.faults(flown) == [(kind, 2) for kind in reported]
    assert (
        not flown["completed"] and flown["episodes"][0]["finished"] and flown["landed"] == 4 and safe(flown)
    )
    assert not rehearsal.fleet.armed.any()
    track = records.tracks(rehearsal.out, 2)
    after = track[track[:, 0] >= FAULT_S]
    assert after[:, 3].max() < 10.5, "PX4's default would climb to 30 m and fly home"
    assert np.linalg.norm(after[-1, 1:3] - after[0, 1:3]) < 6 or staged == "position"  # that one drifts
    assert flown["faults"][-1]["outcome"] in (rehearsal.out / "report.html").read_text()


@pytest.mark.parametrize(
    ("staged", "reported"),
    [("battery", ["low_battery"]), ("nan", ["policy_failed"]), ("ground", ["vehicle_lost", "mission_lost"])],
)
def test_a_vehicle_that_can_still_steer_goes_home_and_the_rest_finish(stage, staged, reported):
    flown = stage("coverage", f"{staged}:2@{FAULT_S}", steps=12).run()
    assert records.faults(flown) == [(kind, 2) for kind in reported]
    assert not flown["completed"] and flown["episodes"][0]["finished"] and not flown["breaches"]
    early, *others = sorted(flown["landings"], key=lambda landing: landing["time_s"])
    assert early is flown["landings"][2] and max(each["from_pad_m"] for each in (early, *others)) < 1


def descent(stage, fault):
    """Vehicle 0's time to the ground, its speed there, and how far the wind took it."""
    rehearsal = stage("coverage", f"{fault}:0@{FAULT_S}", steps=8, vehicles=2, wind=6)
    rehearsal.run()
    track = records.tracks(rehearsal.out, 0)
    air = track[(track[:, 0] >= FAULT_S) & (track[:, 3] > 0)]
    assert rehearsal.fleet._vehicles[0].status.parameters["MPC_LAND_SPEED"] == pytest.approx(0.7)
    return air[-1, 0] - FAULT_S, 10 * (air[-2, 3] - air[-1, 3]), np.linalg.norm(air[-1, 1:3] - air[0, 1:3])


def test_a_vehicle_adrift_comes_down_fast_but_lands_softly_and_uses_a_receivers_warning(stage):
    blind_s, blind_m_s, blind_m = descent(stage, "position")
    _, warned_m_s, warned_m = descent(stage, "gnss")
    assert blind_s < 10.5, "10 m at PX4's own 0.7 m/s takes 14 s"
    assert max(blind_m_s, warned_m_s) < 0.8 and warned_m < blind_m / 2


def test_the_others_land_on_their_pads_after_a_vehicle_came_down_adrift(stage):
    rehearsal = stage("coverage", f"position:0@{FAULT_S}", steps=8, vehicles=2)
    rehearsal.run()
    track = records.tracks(rehearsal.out, 1)[:, 1:3]
    from_pad_m = np.linalg.norm(track - track[0], axis=1)
    assert from_pad_m.max() > 10 and from_pad_m[-1] < 1


def test_a_pilot_who_takes_a_vehicle_adrift_gets_its_usual_landing_speed(stage):
    rehearsal = stage("coverage", f"position:0@{FAULT_S}", steps=8, vehicles=1)
    parameters, speeds_m_s = rehearsal.fleet._vehicles[0].status.parameters, []

    def take_over(each):
        speeds_m_s.append(parameters["MPC_LAND_SPEED"])
        if each.fleet.time_s == FAULT_S + 2:
            each.fleet.lose_position(0, False)
            each.fleet.pilot_sets_mode(0, "POSCTL")

    rehearsal.run(take_over)
    assert max(speeds_m_s) == 1.5 and speeds_m_s[10 * (FAULT_S + 3)] == pytest.approx(0.7)


def test_a_process_that_thaws_does_not_let_the_autopilot_back_into_offboard(stage):
    rehearsal = stage("coverage", f"freeze:0@{FAULT_S}", steps=8)
    rehearsal.run()
    assert not records.orders_after(rehearsal.out, 0, records.left_offboard())
    heights_m = records.tracks(rehearsal.out, 0)[10 * (FAULT_S + 3) :, 3]
    assert np.diff(heights_m).max() < 0.01


@pytest.mark.parametrize("fault_s", [7.5, FAULT_S, 30], ids=["climbing", "on task", "landing"])
def test_a_pilot_keeps_the_vehicle(stage, fault_s):
    rehearsal = stage("coverage", f"pilot:1@{fault_s}", steps=5)
    flown = rehearsal.run()
    assert records.faults(flown) == [("pilot", 1)] and flown["landed"] == 3 and safe(flown)
    assert not records.orders_after(rehearsal.out, 1, records.left_offboard())
    assert rehearsal.fleet.landed.tolist() == [True, False, True, True]


def test_a_failed_check_is_named_and_nobody_takes_off(stage):
    rehearsal = stage("coverage", "arming:3@0")
    flown = rehearsal.run()
    assert records.faults(flown) == [("arming_refused", 3)] and "compass" in flown["failure"].lower()
    assert all(records.tracks(rehearsal.out, vehicle)[:, 3].max() == 0 for vehicle in range(4))


def test_a_refusal_at_the_last_moment_brings_the_others_back(stage):
    rehearsal = stage()
    while rehearsal.mission.command is not Command.GO:
        rehearsal.step()
    rehearsal.fleet.fail_arming_check(0, "accelerometer")
    flown = rehearsal.run()
    assert "arming was refused" in flown["failure"] and "accel" in flown["failure"].lower()
    assert not flown["episodes"] and not rehearsal.fleet.armed.any()


def test_a_refused_vehicle_that_arms_all_the_same_calls_the_flight_off(stage, monkeypatch):
    rehearsal = stage(vehicles=2)
    while rehearsal.mission.command is not Command.GO:
        rehearsal.step()
    rehearsal.fleet.fail_arming_check(0, "accelerometer")
    while not rehearsal.mission.failure:
        rehearsal.step()
    rehearsal.fleet.fail_arming_check(0, None)
    link = rehearsal.vehicles[0].pilot._link
    link.ask_arming(True)
    monkeypatch.setattr(link, "ask_arming", lambda armed: None)
    flown = rehearsal.run()
    assert records.faults(flown) == [("arming_refused", 0), ("still_armed", 0)]
    assert not any(episode["finished"] for episode in flown["episodes"]) and not rehearsal.fleet.armed.any()


@pytest.mark.parametrize("failing_s", [6, 10.5, 11.5])
def test_a_check_that_fails_for_a_while_delays_the_take_off_and_no_more(stage, failing_s):
    rehearsal = stage(vehicles=1, steps=1)
    while rehearsal.vehicles[0].pilot.phase is not Phase.ARMING:
        rehearsal.step()
    rehearsal.fleet.fail_arming_check(0, "accelerometer")
    mended_s = rehearsal.fleet.time_s + failing_s
    flown = rehearsal.run(lambda each: each.fleet.time_s > mended_s and each.fleet.fail_arming_check(0, None))
    assert flown["completed"]


def test_a_weak_battery_does_not_take_off(stage):
    assert "18%" in stage("coverage", "battery:1@0").run()["failure"]


def test_without_the_mission_node_everyone_flies_home(stage):
    rehearsal = stage("coverage", f"mission@{FAULT_S}")
    flown = rehearsal.run()
    assert not flown["completed"] and flown["faults"] and not flown["breaches"]
    assert [vehicle.pilot.phase for vehicle in rehearsal.vehicles] == [Phase.LANDED] * 4


def test_a_swarm_that_the_radio_cuts_in_two_flies_on(stage):
    flown = stage(steps=10, radio=Radio(partitions=[Partition(vehicles=[0, 1], from_step=5)])).run()
    assert flown["completed"] and safe(flown) and records.faults(flown) == [("radio_cut", None)]
    assert flown["messages_used_share"] == pytest.approx((5 + 5 / 3) / 10)


def test_a_simulators_death_ends_the_flight_and_keeps_its_record(covey_cli, tmp_path):
    status, _, error = covey_cli("rehearse", "coverage", "--out", tmp_path, "--fault", f"simulator@{FAULT_S}")
    assert status == 1 and "simulator stopped" in error and error.count("\n") == 1
    assert records.summary(tmp_path)["landed"] == 0 and records.tracks(tmp_path, 0)[-1, 0] == FAULT_S


@pytest.mark.parametrize("stop_s", [0.5, 1.5, 2.0, 2.5, 3.5, FAULT_S])
def test_an_order_to_land_ends_with_everyone_disarmed_whenever_it_comes(stage, stop_s):
    rehearsal = stage(vehicles=2)
    flown = rehearsal.run(lambda each: each.fleet.time_s >= stop_s and each.mission.land())
    assert records.faults(flown) == [("stopped", None)] and flown["landed"] == flown["took_off"]
    assert not rehearsal.fleet.armed.any()

"""Real vehicles fly only at distances that their reported accuracy bears out."""

import dataclasses
import re

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey.errors import InputError
from covey_flight.onboard.accuracy import Accuracy
from covey_flight.onboard.link import Link
from covey_flight.onboard.preflight import Refused
from covey_sim.rehearsal import Rehearsal
from covey_sim.swarm import FlyOptions, Options, describe
from flight import records
from flight.mock_px4 import Bench, MockPx4

ENDPOINTS = ("udpin:127.0.0.1:14540", "udpin:127.0.0.1:14541")  # never opened


@pytest.fixture
def connected(tmp_path_factory):
    """The plan of `--connect --arm`, rehearsed on two vehicles that report that accuracy."""

    def build(accuracy_m, policy="coverage", pads=((50, 50), (60, 50)), steps=3, **flags):
        options = FlyOptions(connect=ENDPOINTS, arm=True, rules={"max_steps": steps}, **flags)
        swarm, out = describe(policy, options), tmp_path_factory.mktemp("flight")
        pads = pads or tuple(map(tuple, swarm.plan.spread(np.zeros((2, 2))).tolist()))
        plan = swarm.plan.model_copy(update={"pads_enu_m": pads, "has_site": True})
        swarm = dataclasses.replace(swarm, plan=plan)
        swarm.move_into(out, overwrite=False)
        rehearsal = Rehearsal(swarm, out, Options())
        rehearsal.out = out
        for vehicle in range(2):
            rehearsal.fleet.report_accuracy(vehicle, accuracy_m)
        return rehearsal

    return build


def never_armed(rehearsal):
    armed = []
    flown = rehearsal.run(lambda each: armed.append(each.fleet.armed.any()))
    assert not any(armed)
    return flown["failure"]


def test_plain_gnss_is_refused_by_default_and_flies_at_the_separation_that_the_refusal_names(connected):
    advised_m = float(re.search(r"0\.90 m.*--separation (\d+)$", never_armed(connected(0.9)))[1])
    flown = connected(0.9, separation=advised_m).run()
    assert flown["completed"] and flown["min_separation_m"] > 1.5 + 4 * 0.9


def test_rtk_flies_by_default(connected):
    assert connected(0.02).run()["completed"]


def test_accuracy_is_checked_again_after_a_wait(connected):
    rehearsal = connected(0.02, wait=True)
    for _ in range(100):
        rehearsal.step()
    for vehicle in range(2):
        rehearsal.fleet.report_accuracy(vehicle, 1.5)
    for _ in range(10):
        rehearsal.step()
    rehearsal.mission.start()
    assert "1.50 m" in never_armed(rehearsal)


def test_a_vehicle_that_loses_its_fix_while_it_waits_does_not_arm(connected):
    rehearsal = connected(0.02, wait=True)
    for _ in range(100):
        rehearsal.step()
    for vehicle in range(2):
        rehearsal.fleet.lose_fix(vehicle)
    for _ in range(7):
        rehearsal.step()
    rehearsal.mission.start()
    assert "GNSS fix was lost" in never_armed(rehearsal)


@pytest.mark.parametrize(("lasts_s", "faults"), [(0.5, []), (60, [("poor_position", 1)])])
def test_a_vehicle_whose_accuracy_falls_in_flight_lands(connected, lasts_s, faults):
    rehearsal = connected(0.02, steps=6)
    flown = rehearsal.run(
        lambda each: each.fleet.report_accuracy(1, 1.2 if 20 <= each.fleet.time_s < 20 + lasts_s else 0.02)
    )
    assert records.faults(flown) == faults and flown["landed"] == 2


def test_a_real_vehicles_position_error_is_kept_from_the_fence_too(connected, own_policy, tmp_path):
    from benchmarks.safety_draws import Field

    flags = {"site": Field(np.random.default_rng(0)).write(tmp_path), "task": "benchmarks.safety_hunt:Hunt"}
    flags |= {"policy": own_policy, "separation": 7}
    rehearsal = connected(0.9, pads=None, steps=40, **flags)
    flown = rehearsal.run()
    assert (
        flown["completed"] and 2.75 < flown["min_fence_clearance_m"] < 4.5 and flown["min_separation_m"] > 6
    )

    with pytest.raises(InputError, match="no room"):
        connected(0.9, **flags | {"separation": 60})


def test_a_vehicle_that_may_truly_stand_outside_the_fence_stays_on_the_ground(connected):
    assert "m from the fence" in never_armed(connected(0.9, pads=((-9, 50), (60, 50)), separation=7))


def test_the_landing_speed_of_a_vehicle_adrift_is_noted_before_it_is_changed_and_then_put_back(connected):
    rehearsal = connected(0.02, steps=8)
    parameters, noted = rehearsal.fleet._vehicles[0].status.parameters, []
    before = dict(parameters)

    def watch(each):
        each.fleet.lose_position(0, each.fleet.time_s > 20)
        if parameters["MPC_LAND_SPEED"] > 1:
            noted.append(each.vehicles[0].pilot.preflight.originals["MPC_LAND_SPEED"])

    rehearsal.run(watch)
    assert noted[0] == pytest.approx(0.7) and parameters == pytest.approx(before)


@pytest.mark.parametrize(
    ("estimator_m", "receivers", "reported_m"),
    [
        (0.15, [(3, 900)], 0.9),  # as PX4's x500 gives them
        (0.15, [(6, 14)], 0.1),
        (0.15, [(3, 0)], 3.0),
        (0.15, [(6, 0)], 0.1),
        (0.15, [(1, 100_000), (3, 1200)], 1.2),
        (0.05, [], 0.05),
        (float("nan"), [(6, 14)], 3.0),
    ],
    ids=["plain", "rtk", "unstated", "unstated rtk", "second receiver", "motion capture", "nan"],
)
def test_the_accuracy_is_the_worse_of_the_receivers_and_the_estimators(estimator_m, receivers, reported_m):
    autopilot, link = mavlink.MAVLink(None, 1, 1), Link()
    messages = [
        autopilot.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 3),
        autopilot.estimator_status_encode(0, 831, *[0] * 6, estimator_m, 0),
    ]
    encoders = ((autopilot.gps_raw_int_encode, 8), (autopilot.gps2_raw_encode, 10))
    for (encode, unused), (fix, h_acc) in zip(encoders, receivers, strict=False):
        messages.append(encode(0, fix, *[0] * unused, h_acc=h_acc))
    link.receive(0, b"".join(message.pack(autopilot) for message in messages))
    assert Accuracy(link, plan=None).reported_m == pytest.approx(reported_m)


def test_after_a_pilots_takeover_the_streams_are_put_back_only_once_it_is_disarmed(connected):
    rehearsal = connected(0.02, steps=30)
    autopilot = rehearsal.fleet._vehicles[1]
    intervals_us = autopilot._telemetry.intervals_us
    before = dict(intervals_us)

    def fly(seconds):
        for _ in range(10 * seconds):
            rehearsal.step()

    fly(20)
    flying = dict(intervals_us)
    rehearsal.fleet.pilot_sets_mode(1, "POSCTL")
    fly(10)
    assert autopilot.status.armed and intervals_us == flying != before
    rehearsal.fleet.pilot_sets_mode(1, "LAND")
    fly(30)
    assert not autopilot.status.armed and intervals_us == before
    rehearsal.run()


def flown_for(bench, seconds):
    """The first trouble in that time, and the widest margin."""
    accuracy, margins_m = bench.preflight.accuracy, []
    for _ in range(round(10 * seconds)):
        bench.tick()
        margins_m.append(accuracy.margin_m)
        if trouble := accuracy.trouble():
            return trouble, max(margins_m)
    return None, max(margins_m)


def test_stock_rtk_flies_with_no_margin_and_missed_fixes_only_widen_it():
    px4 = MockPx4()
    px4.estimator_m = 0.24
    bench = Bench(px4).prepare()
    assert flown_for(bench, 15) == (None, 0)
    px4.estimator_m = 0.5
    assert flown_for(bench, 8) == (None, pytest.approx(3 * (0.5**2 - 0.25**2) ** 0.5 - 0.5))
    kind, text = flown_for(bench, 3)[0]
    assert kind == "poor_position" and "RTK fix is good" in text


def test_a_vehicle_that_loses_its_corrections_is_not_told_to_use_rtk():
    px4 = MockPx4()
    bench = Bench(px4).prepare()
    px4.receiver = (3, 1500)
    (_, text), margin_m = flown_for(bench, 2)
    assert "corrections have stopped" in text and margin_m == pytest.approx(4)


@pytest.mark.parametrize(
    ("estimator_m", "receiver", "noise_m", "advice"),
    [
        (0.3, (3, 900), 0.5, "use RTK"),
        (0.24, (5, 400), 0.5, "only float"),
        (0.24, (6, 400), 0.5, "base station"),
        (0.9, (6, 14), 2.0, "lower EKF2_GPS_P_NOISE from 2"),
        (0.4, None, 0.5, "motion capture"),
    ],
)
def test_the_advice_fits_the_cause(estimator_m, receiver, noise_m, advice):
    px4 = MockPx4(EKF2_GPS_P_NOISE=noise_m)
    px4.estimator_m, px4.receiver = estimator_m, receiver
    with pytest.raises(Refused, match=advice) as refusal:
        Bench(px4).prepare()
    assert ("use RTK" in str(refusal.value)) == (advice == "use RTK")


@pytest.mark.parametrize(
    ("has_truth", "plan", "margin_m"),
    [
        (True, {}, 0),
        (False, {"simulated": True}, 0),
        (False, {"simulated": True, "autopilot": "embedded"}, 0.1),
        (False, {}, 0.1),
    ],
    ids=["a PX4 that sends its truth", "a PX4 that Covey started", "embedded", "real"],
)
def test_only_a_simulated_px4_is_exempt_from_the_margin(has_truth, plan, margin_m):
    px4 = MockPx4()
    px4.has_truth, px4.receiver = has_truth, (3, 200)
    accuracy = Bench(px4, **plan).prepare().preflight.accuracy
    assert accuracy.margin_m == pytest.approx(margin_m) and accuracy.simulated == (not margin_m)


@pytest.mark.parametrize(
    ("has_truth", "flags", "fix", "cause"),
    [
        (True, 1, 6, "overloaded"),
        (True, 831, 6, "overloaded"),
        (True, 1, 0, "GNSS fix was lost"),
        (False, 1, 0, "GNSS fix was lost"),
        (False, 1, 6, "its receiver has a fix"),
        (False, 831, 6, "link is too slow"),
    ],
)
def test_a_lost_position_is_blamed_on_its_cause(has_truth, flags, fix, cause):
    px4 = MockPx4()
    px4.has_truth = has_truth
    bench = Bench(px4).prepare()
    px4.flags, px4.receiver = flags, (fix, 14)
    del px4.intervals_us[mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED]
    bench.wait(1)
    text = bench.preflight.accuracy.why_position_lost()
    assert cause in text and ("GNSS" in text) == (not fix)

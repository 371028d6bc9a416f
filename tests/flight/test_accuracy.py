"""Real vehicles fly only at distances that their reported accuracy bears out."""

import dataclasses
import re

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey.errors import InputError
from covey_flight.onboard.accuracy import Accuracy
from covey_flight.onboard.link import Link
from covey_sim.rehearsal import Rehearsal
from covey_sim.swarm import FlyOptions, Options, describe
from flight import records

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
    for _ in range(50):
        rehearsal.step()
    for vehicle in range(2):
        rehearsal.fleet.report_accuracy(vehicle, 1.5)
    for _ in range(10):
        rehearsal.step()
    rehearsal.mission.start()
    assert "1.50 m" in never_armed(rehearsal)


def test_a_vehicle_that_loses_its_fix_while_it_waits_does_not_arm(connected):
    rehearsal = connected(0.02, wait=True)
    for _ in range(50):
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
        lambda each: each.fleet.report_accuracy(1, 1.2 if 15 <= each.fleet.time_s < 15 + lasts_s else 0.02)
    )
    assert records.faults(flown) == faults and flown["landed"] == 2


def test_a_real_vehicles_position_error_is_kept_from_the_fence_too(connected, own_policy, tmp_path):
    from benchmarks.safety_campaign import judge, write_site

    flags = {"site": write_site(np.random.default_rng(0), tmp_path), "task": "benchmarks.safety_hunt:Hunt"}
    flags |= {"policy": own_policy, "separation": 7}
    rehearsal = connected(0.9, pads=None, steps=40, **flags)
    assert rehearsal.run()["completed"]
    outcome = judge(rehearsal.out, rehearsal.plan.layout.fence, 2, [])
    assert 2.75 < outcome.inside_m < 4.5 and outcome.apart_m > 6 and outcome.flown_m > 40

    with pytest.raises(InputError, match="no room"):
        connected(0.9, **flags | {"separation": 60})


def test_a_vehicle_that_may_truly_stand_outside_the_fence_stays_on_the_ground(connected):
    assert "1.0 m from the fence" in never_armed(connected(0.9, pads=((-9, 50), (60, 50)), separation=7))


def test_the_landing_speed_of_a_vehicle_adrift_is_noted_before_it_is_changed_and_then_put_back(connected):
    rehearsal = connected(0.02, steps=8)
    parameters, noted = rehearsal.fleet._vehicles[0].status.parameters, []
    before = dict(parameters)

    def watch(each):
        each.fleet.lose_position(0, each.fleet.time_s > 15)
        if parameters["MPC_LAND_SPEED"] > 1:
            noted.append(each.vehicles[0].pilot.preflight.originals["MPC_LAND_SPEED"])

    rehearsal.run(watch)
    assert noted[0] == pytest.approx(0.7) and parameters == pytest.approx(before)


@pytest.mark.parametrize(
    ("estimator_m", "receivers", "reported_m"),
    [
        (0.15, [(3, 900)], 0.9),  # as PX4's x500 gives them
        (0.15, [(6, 14)], 0.15),
        (0.15, [(3, 0)], 3.0),
        (0.15, [(6, 0)], 0.15),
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

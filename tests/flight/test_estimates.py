"""Vehicles fly and observe by their own estimates, which err, reset, jump and arrive late."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common as mavlink

from covey.recordings.log import read_flight
from covey.sites.geometry import Origin
from covey_flight.onboard.estimate import Estimate
from covey_flight.onboard.link import Link
from covey_flight.onboard.messages import Command, Phase
from covey_flight.onboard.timing import Timing
from covey_flight.onboard.vehicle import Vehicle
from covey_sim.autopilot.estimator import Estimator
from covey_sim.faults import StagedFault
from covey_sim.rehearsal import Rehearsal
from covey_sim.swarm import FlyOptions, Options, describe
from flight import records
from flight.sites import block, write_site

HUNT = "benchmarks.safety_hunt:Hunt"


def events(rehearsal):
    return {
        each["kind"]: each["text"] for each in records.journal(rehearsal.out) if each["record"] == "event"
    }


@pytest.mark.parametrize("error_m", [0.15, 0.9])
def test_the_estimate_errs_by_what_is_set(error_m):
    estimator, errors = Estimator(200, error_m, np.random.default_rng(0)), []
    for _ in range(600):
        estimator.step()
        errors.append(np.hypot(*estimator.error[:, :2].T))
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(error_m, rel=0.1)


def test_policies_observe_the_estimate_and_are_scored_on_the_truth(stage):
    rehearsal = stage(steps=10, position_error=1, separation=8)
    flown, episode = rehearsal.run(), read_flight(rehearsal.out).episode(0)
    task = rehearsal.mission.episodes.task
    steps = [each for each in records.journal(rehearsal.out) if each["record"] == "step"]
    for step, observation, true in zip(steps, episode.observations, episode.positions, strict=False):
        task.place(rehearsal.plan.to_units(step["estimated_enu_m"])[None])
        assert task.observe(np.array([0]))[0, :, :2] == pytest.approx(observation[:, :2], abs=1e-3)
        task.place(true[None])
        assert task.observe(np.array([0]))[0, :, :2] != pytest.approx(observation[:, :2], abs=1e-3)
    track = records.tracks(rehearsal.out, 0)
    assert 100 * episode.positions[-1, 0] == pytest.approx(
        track[track[:, 0] == episode.times_s[-1]][0, 1:3], abs=0.01
    )
    assert 0.7 < flown["estimate_error_m"] < 2.2 and flown["tracking_error_m"] > 0.6


def test_a_height_reset_is_followed(stage):
    rehearsal = stage("coverage", "reset:0@15", vehicles=2, steps=10)
    flown, track = rehearsal.run(), records.tracks(rehearsal.out, 0)
    assert flown["completed"] and "12.0 m in height" in events(rehearsal)["reset"]
    assert np.abs(track[(track[:, 0] > 14) & (track[:, 0] < 28), 3] - 10).max() < 1
    assert "position_jump" not in events(rehearsal)


def test_a_position_jump_is_an_event_and_widens_the_margins(stage, own_policy):
    rehearsal = stage(own_policy, "jump:0@12", task=HUNT, vehicles=2, steps=25)
    flown = rehearsal.run()
    one, other = (records.tracks(rehearsal.out, vehicle) for vehicle in range(2))
    widened = one[:, 0] > 20
    assert "8.0 m sideways" in events(rehearsal)["position_jump"]
    assert np.linalg.norm(one - other, axis=1)[widened].min() > 9.5
    # It could be anywhere within 8 m, so it is the one to give way at the pads.
    assert [(breach["kind"], breach["vehicle"]) for breach in flown["breaches"]] == [("not_home", 0)]
    assert flown["landed"] == 2 and flown["landings"][1]["from_pad_m"] < 1


def test_a_jump_after_touchdown_does_not_close_the_next_pad(stage, tmp_path):
    rehearsal = stage(site=write_site(tmp_path, 40, block(2, 1, 3.5, -20)), vehicles=2, steps=25)
    first, jumped_s = rehearsal.vehicles[0], []

    def land_first_and_jump(each):
        if each.mission.command is Command.TASK:
            first.pilot.go_home("test", "it was sent home")
        if first.pilot.phase is Phase.LANDED and not jumped_s:
            each.fleet.jump_position(0, (0, 8, 0))
            jumped_s.append(each.fleet.time_s)

    flown = rehearsal.run(land_first_and_jump)
    assert jumped_s[0] < flown["landings"][1]["time_s"] - 15 and flown["landings"][1]["from_pad_m"] < 1


def test_a_vehicle_that_backs_away_from_a_jump_as_it_lands_does_not_touch_down_sliding(stage, tmp_path):
    rehearsal = stage(site=write_site(tmp_path, 40, block(2, 1, 3.5, -20)), vehicles=2, steps=1)
    jumped = []

    def jump_the_later_one(each):
        heights_m = each.fleet.physics.position_enu_m[:, 2]
        if each.mission.command is Command.HOME and heights_m.min() < 1.9 and not jumped:
            jumped.append(int(heights_m.argmax()))
            each.fleet.jump_position(jumped[0], (0, 12, 0))

    flown = rehearsal.run(jump_the_later_one)
    assert flown["landings"][1 - jumped[0]]["from_pad_m"] > 3 and "hard_landing" not in flown["breach_counts"]


def test_a_jump_on_the_pad_keeps_the_swarm_on_the_ground(stage):
    flown = stage("coverage", "jump:1@2.8", vehicles=2).run()
    assert "jumped by 8 m on its pad" in flown["failure"] and not flown["took_off"]


def test_two_vehicles_at_their_own_origins_are_not_at_one_place(stage):
    rehearsal = stage(vehicles=2, position_error=0)
    for _ in range(20):
        rehearsal.step()
    assert [vehicle.link.position_ned_m for vehicle in rehearsal.vehicles] == [(0, 0, 0)] * 2
    places = [vehicle.helm.position_enu_m[:2] for vehicle in rehearsal.vehicles]
    assert np.array(places) == pytest.approx(np.array(rehearsal.plan.pads_enu_m), abs=0.02)


@given(st.tuples(*[st.floats(-30, 30)] * 3), st.booleans(), st.integers(5, 14))
def test_no_reset_on_any_axis_moves_the_vehicles_place(step_ned_m, global_too, at_tick):
    origin, link, autopilot = Origin(), Link(), mavlink.MAVLink(None, 1, 1)
    estimate, velocity = Estimate(link, origin, lambda *_: None), np.array([1.0, -2, -0.5])
    link.expect(1)
    for tick in range(30):
        true = velocity * tick / 10
        local = true + np.multiply(step_ned_m, tick >= at_tick)
        north, east, down = local if global_too else true
        lat, lon = (round(1e7 * degrees) for degrees in origin.to_lat_lon(east, north))
        messages = [autopilot.heartbeat_encode(2, 12, 0, 0, 3)]
        messages += [autopilot.local_position_ned_encode(100 * tick, *local, *velocity)]
        if not tick % 5:
            messages += [
                autopilot.global_position_int_encode(100 * tick, lat, lon, round(-1000 * down), *[0] * 5)
            ]
            messages += [
                autopilot.odometry_encode(
                    0, 1, 1, *[0] * 3, [0] * 4, *[0] * 6, *[[0] * 21] * 2, tick >= at_tick
                )
            ]
        link.receive(tick / 10, b"".join(message.pack(autopilot) for message in messages))
        estimate.update(settling=tick == 0)
        assert estimate.position_m == pytest.approx((true[1], true[0], -true[2]), abs=0.6)
    size_m = np.linalg.norm(step_ned_m)
    assert np.linalg.norm(estimate.jump_enu_m) == pytest.approx(size_m * global_too, abs=0.55)


@pytest.mark.parametrize("delay_ms", [200, 300, 500])
def test_a_slow_link_is_measured_and_hunters_stay_apart(stage, own_policy, delay_ms):
    rehearsal = stage(own_policy, task=HUNT, vehicles=5, steps=25, link_delay=delay_ms)
    flown = rehearsal.run()
    assert flown["completed"] and flown["min_separation_m"] > 2
    assert rehearsal.vehicles[0].helm.timing.delay_s == pytest.approx(2 * delay_ms / 1000, abs=0.01)


def test_a_link_that_is_too_slow_is_refused(stage):
    flown = stage(vehicles=1, link_delay=800).run()
    assert "1.6 s there and back" in flown["failure"] and not flown["took_off"]


def test_a_link_that_becomes_too_slow_sends_the_vehicle_home(stage):
    def clog(each):
        each.fleet.set_link_delay(0, float(np.clip((each.fleet.time_s - 15) / 10, 0, 0.9)))

    flown = stage(vehicles=2, steps=15).run(clog)
    assert records.faults(flown) == [("slow_link", 0)] and not flown["breaches"]


@pytest.fixture
def connected(tmp_path_factory):
    """The plan of `--connect --arm`, rehearsed. Vehicle 1's pad may be `rise_m` above the others."""

    def build(vehicles=2, rise_m=0, steps=3, faults=(), **flags):
        endpoints = [f"udpin:127.0.0.1:{14540 + vehicle}" for vehicle in range(vehicles)]  # never opened
        swarm = describe(
            "coverage", FlyOptions(connect=endpoints, arm=True, rules={"max_steps": steps}, **flags)
        )
        first_m = 0 if "site" in flags else 50
        pads = tuple((first_m + 10 * vehicle, first_m) for vehicle in range(vehicles))
        swarm = dataclasses.replace(
            swarm, plan=swarm.plan.model_copy(update={"pads_enu_m": pads, "has_site": True})
        )
        out = tmp_path_factory.mktemp("flight")
        swarm.move_into(out, overwrite=False).close()
        rehearsal = Rehearsal(swarm, out, Options(), [StagedFault.parse(text, vehicles) for text in faults])
        rehearsal.out, uphill = out, rehearsal.fleet._vehicles[1]
        uphill._site = (*uphill._site[:2], uphill._site[2] + rise_m)
        return rehearsal

    return build


def test_pads_at_different_heights_share_one_datum(connected):
    rehearsal, heights_m = connected(rise_m=6), []
    rehearsal.run(
        lambda each: heights_m.append([vehicle.helm.position_enu_m[2] for vehicle in each.vehicles])
    )
    assert heights_m[-1] == pytest.approx([-6, 0], abs=0.8)
    assert np.nanmax(heights_m, axis=0) == pytest.approx([10, 10], abs=0.5)
    climbed_m = [records.tracks(rehearsal.out, vehicle)[:, 3].max() for vehicle in range(2)]
    assert climbed_m == pytest.approx([16, 10], abs=1)


def test_stepped_pads_that_leave_no_room_under_the_ceiling_are_refused(connected, tmp_path):
    site = write_site(tmp_path, 60, block(2, 1, 10, 0), settings="max_height_m = 15")
    flown = connected(rise_m=6, site=site).run()
    assert "does not fit under a ceiling 15 m" in flown["failure"] and not flown["took_off"]


@pytest.mark.parametrize("restart_s", [26, 50])
def test_a_process_that_is_restarted_does_not_strand_the_others(connected, restart_s):
    rehearsal = connected(vehicles=3, steps=25, faults=["kill:2@25"])
    plan = rehearsal.plan

    def restart(each):
        if each.fleet.time_s == restart_s:
            airspace = each.vehicles[2].helm.guard.airspace
            each.vehicles[2] = Vehicle(2, plan, each._policies[2], airspace, lambda *_: None)
            each._asleep_until_s[2] = 0
        assert each.fleet.time_s < 200

    landings = rehearsal.run(restart)["landings"]
    assert max(landing["from_pad_m"] for landing in landings[:2]) < 1.5


def test_a_vehicle_with_no_battery_reading_flies_only_on_a_stated_endurance(connected, monkeypatch):
    monkeypatch.setattr(Link, "battery", float("nan"))
    assert "give --endurance" in connected().run()["failure"]
    flown = connected(steps=100, endurance=2).run()
    assert flown["completed"] and flown["episodes"][0]["cut_short"] and flown["duration_s"] < 0.8 * 120


def test_a_vehicle_that_never_hears_the_order_to_take_off_calls_the_flight_off(stage):
    rehearsal = stage(vehicles=2)
    rehearsal.vehicles[1].obey = lambda order: (
        order.command is Command.GO or Vehicle.obey(rehearsal.vehicles[1], order)
    )
    flown = rehearsal.run()
    assert records.faults(flown) == [("no_take_off", 1)] and flown["landed"] == 1 and flown["duration_s"] < 50


def test_the_delay_is_measured_among_the_replies_to_others_on_a_shared_link():
    link, autopilot = Link(), mavlink.MAVLink(None, 1, 1)
    timing, replies = Timing(link), []
    link.expect(1)
    for tick in range(60):
        messages = [
            autopilot.heartbeat_encode(2, 12, 0, 0, 3),
            autopilot.local_position_ned_encode(100 * tick, *[0] * 6),
        ]
        for due, asked_ns in replies:
            messages += [
                autopilot.timesync_encode(tick * 10**8, ns) for ns in (asked_ns, asked_ns + 1) if due == tick
            ]
        link.receive(tick / 10, b"".join(message.pack(autopilot) for message in messages))
        timing.tick()
        replies += [
            (tick + 8, each.ts1) for each in mavlink.MAVLink(None).parse_buffer(b"".join(link.drain())) or ()
        ]
    assert timing.delay_s == pytest.approx(0.8)

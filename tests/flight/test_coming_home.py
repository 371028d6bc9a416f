"""Short radios, a lost ground link, short batteries and wind: every vehicle that can steer comes home."""

import re

import numpy as np
import pytest

from covey.errors import InputError
from covey.policy.radio import Partition, Radio, Reach
from covey.recordings.log import read_flight
from covey_flight.onboard.messages import Command
from flight import records
from flight.sites import block, write_site

ROW = block(4, 1, 3, -30)
BARN = (5, -10, 15, 10)


def home(flown, within_m=1.2):
    assert not flown["breaches"], flown["failure"]
    return all(landing["from_pad_m"] < within_m for landing in flown["landings"])


def notices(rehearsal):
    """What the crew was told before take-off."""
    events = [each for each in records.journal(rehearsal.out) if each["record"] == "event"]
    kinds = [event["kind"] for event in events]
    return " ".join(event["text"] for event in events[: kinds.index("takeoff")])


def test_a_short_radio_neither_freezes_the_swarm_nor_keeps_it_from_home(stage, tmp_path):
    site = write_site(tmp_path, 40, ROW, BARN)
    short, clear = (stage(site=site, steps=15, radio=radio).run() for radio in (Radio(range_m=20), Radio()))
    assert short["completed"] and home(short) and short["duration_s"] < clear["duration_s"] + 15
    assert not {"silent peer", "layer"} & short["interventions"].keys()


def test_vehicles_that_hear_nobody_at_all_come_home_to_crowded_pads_in_their_layers(stage, tmp_path):
    deaf = Radio(partitions=[Partition(vehicles=[vehicle], from_step=3) for vehicle in range(9)])
    site = write_site(tmp_path, 40, block(3, 3, 2.8, -36))
    rehearsal = stage("coverage", "mission@45", site=site, vehicles=9, radio=deaf)
    flown = rehearsal.run()
    tops_m = sorted(records.tracks(rehearsal.out, vehicle)[:, 3].max() for vehicle in range(9))
    assert home(flown) and np.diff(tops_m).min() > 4


def test_with_no_room_for_layers_a_vehicle_that_is_deaf_beside_a_peer_lands_where_it_is(stage, tmp_path):
    site = write_site(tmp_path, 40, block(2, 1, 4, -36), settings="max_height_m = 14")
    cut = Radio(partitions=[Partition(vehicles=[0], from_step=1)], ground=Reach(range_m=500))
    rehearsal = stage("coverage", "mission@30", site=site, vehicles=2, radio=cut)
    flown = rehearsal.run()
    assert "room for 0 height layers" in notices(rehearsal) and "not_home" in flown["failure"]
    assert flown["breach_counts"].keys() == {"not_home"} and flown["landed"] == 2


def test_vehicles_that_share_a_layer_and_wall_each_other_in_do_not_hover_until_they_are_empty(
    stage, tmp_path
):
    site = write_site(tmp_path, 40, ROW, settings="max_height_m = 20")
    rehearsal = stage("coverage", "mission@50", site=site, radio=Radio(loss=1))
    flown = rehearsal.run()
    assert "room for 1 height layer" in notices(rehearsal) and flown["breach_counts"].keys() == {"not_home"}
    assert max(landing["time_s"] for landing in flown["landings"]) < 50 + 100


def test_a_vehicle_that_flies_out_of_the_grounds_range_comes_home(stage, tmp_path):
    site = write_site(tmp_path, 60, block(4, 1, 3, -55), BARN)
    flown = stage(site=site, radio=Radio(range_m=30, ground=Reach(range_m=70))).run()
    assert home(flown) and not flown["completed"] and "mission_lost" in dict(records.faults(flown))


def test_a_lossy_ground_link_is_flown_through(stage):
    flown = stage(steps=10, radio=Radio(ground=Reach(loss=0.2))).run()
    assert flown["completed"] and home(flown)


@pytest.mark.parametrize(("spacing_m", "aside_m"), [(2.7, 0.8), (4.2, 1.5)])
def test_the_last_to_a_pad_in_the_middle_passes_between_the_others(stage, tmp_path, spacing_m, aside_m):
    rehearsal = stage(site=write_site(tmp_path, 40, block(3, 3, spacing_m, -36)), vehicles=9, steps=25)
    pads = np.array(rehearsal.plan.pads_enu_m)
    middle = int(np.linalg.norm(pads - pads.mean(axis=0), axis=1).argmin())

    def send_the_rest_first(each):
        for vehicle in each.vehicles if each.mission.command is Command.TASK else ():
            if vehicle.me != middle:
                vehicle.pilot.go_home("test", "it was sent home")

    flown = rehearsal.run(send_the_rest_first)
    assert home(flown) and np.argmax([landing["time_s"] for landing in flown["landings"]]) == middle
    tracks = np.array([records.tracks(rehearsal.out, vehicle)[:, 1:3] for vehicle in range(9)])
    assert np.linalg.norm(np.delete(tracks, middle, 0) - tracks[middle], axis=2).min() > aside_m


def test_a_vehicle_whose_link_is_cut_in_wind_is_known_to_lie_where_it_was(stage):
    rehearsal = stage("coverage", "link:1@15", vehicles=2, steps=20, wind=6)
    flown, guard = rehearsal.run(), rehearsal.vehicles[0].helm.guard
    assert not guard.fallback.gone[1] and "layer" not in flown["interventions"]
    assert abs(guard.table.spots[1] - rehearsal.fleet.physics.position_enu_m[1, :2] @ (1, 1j)) < 3


def test_a_vehicle_lands_beside_its_pad_if_another_has_come_down_on_it(stage):
    rehearsal = stage(vehicles=2, steps=15)
    pad = rehearsal.plan.pads_enu_m[0]

    def trespass(each):
        pilot = each.vehicles[1].pilot
        if each.mission.command is Command.TASK:
            pilot.leg = pilot.leg and pilot.leg._replace(
                waypoint_enu_m=(*pad, 10), velocity_enu_m_s=(0, 0, 0)
            )
            if np.linalg.norm(each.fleet.physics.position_enu_m[1, :2] - pad) < 0.5:
                pilot.land("test", "it was told to land")

    flown = rehearsal.run(trespass)
    assert flown["min_separation_m"] > 2 and 1.5 < flown["landings"][0]["from_pad_m"] < 4


@pytest.mark.parametrize("wind", [0, 10])
def test_a_task_that_outlasts_the_battery_is_cut_short_and_says_so_first(stage, tmp_path, wind):
    rehearsal = stage(site=write_site(tmp_path, 60, block(4, 1, 4, -55), BARN), endurance=3.6, wind=wind)
    flown = rehearsal.run()
    (episode,) = flown["episodes"]
    least, most = map(
        int, re.search(r"allows about (\d+) to (\d+) of its 40 steps", notices(rehearsal)).groups()
    )
    assert (
        flown["completed"] and home(flown) and episode["cut_short"] and least <= episode["steps"] <= most + 2
    )
    assert 0.2 <= rehearsal.fleet.batteries.min() < 0.5


def test_the_battery_is_enough_even_if_every_radio_fails_as_the_swarm_turns_for_home(stage, tmp_path):
    flight = {
        "site": write_site(tmp_path, 40, block(3, 3, 3, -36)),
        "vehicles": 9,
        "endurance": 5,
        "steps": 200,
    }
    clear = stage(**flight)
    steps = clear.run()["episodes"][0]["steps"]
    (turn_s,) = (each["time_s"] for each in records.journal(clear.out) if each.get("kind") == "cut_short")
    deaf = Radio(partitions=[Partition(vehicles=[vehicle], from_step=steps - 3) for vehicle in range(9)])
    rehearsal = stage("coverage", f"mission@{turn_s - 0.5:.1f}", radio=deaf, **flight)
    assert home(rehearsal.run()) and 0.2 <= rehearsal.fleet.batteries.min() < 0.35
    assert max(records.tracks(rehearsal.out, vehicle)[:, 3].max() for vehicle in range(9)) > 50


def test_each_simulated_episode_has_a_fresh_battery(stage):
    rehearsal = stage(vehicles=2, episodes=4, steps=15, endurance=2.5)
    flown = rehearsal.run()
    assert flown["completed"] and [each["finished"] for each in flown["episodes"]] == [True] * 4
    assert flown["duration_s"] > 150


def test_a_battery_that_drains_faster_than_stated_still_gets_home(stage):
    rehearsal = stage(vehicles=2, steps=200)
    rehearsal.fleet._vehicles[1].status.parameters["SIM_BAT_DRAIN"] = 200
    flown = rehearsal.run()
    assert home(flown) and flown["episodes"][0]["cut_short"] and rehearsal.fleet.batteries[1] >= 0.2


def test_a_battery_really_empties_and_the_fall_is_no_landing(stage):
    rehearsal = stage(vehicles=1, steps=20)
    flown = rehearsal.run(lambda each: each.fleet.time_s == 15 and each.fleet.set_battery(0, 0.001))
    assert "hard_landing" in flown["failure"] and flown["landed"] == 0


def test_a_battery_that_cannot_reach_the_task_is_refused_and_the_endurance_named_is_enough(stage, tmp_path):
    site = write_site(tmp_path, 60, block(4, 1, 3, -55))
    with pytest.raises(InputError, match=r"layer 30 m up.*--endurance") as refusal:
        stage(site=site, endurance=1)
    minutes = float(re.search(r"a full one of ([\d.]+):", str(refusal.value))[1])
    assert stage(site=site, endurance=minutes).run()["completed"]


def test_pads_too_close_for_the_wind_are_refused_and_the_spacing_named_is_safe(stage, tmp_path):
    def flight(spacing_m, corner_m):
        site = write_site(tmp_path, 40, block(3, 3, spacing_m, corner_m))
        return stage(site=site, vehicles=9, wind=12, steps=1, seed=1)

    with pytest.raises(InputError, match="wind of 12 m/s") as refusal:
        flight(2.56, -37.5)
    rehearsal = flight(float(re.search(r"give them ([\d.]+) m", str(refusal.value))[1]), -37.5)
    assert home(rehearsal.run(), within_m=2)
    assert "m beyond the fence" in notices(rehearsal) and read_flight(rehearsal.out).info.drift_m > 100


def test_a_site_that_changes_the_games_scale_says_so(stage, tmp_path):
    rehearsal = stage(site=write_site(tmp_path, 150, ROW, settings="metres_per_unit = 200"), steps=1)
    rehearsal.run()
    assert "stretched to 2 times its size, so a vehicle's range of 24 m is 48 m" in notices(rehearsal)


def test_the_crew_can_call_the_swarm_home(stage):
    flown = stage(vehicles=2).run(lambda each: each.fleet.time_s == 20 and each.mission.home())
    assert records.faults(flown) == [("recalled", None)] and home(flown)


def test_the_forecast_allows_for_a_keep_out_between_the_pads_and_the_task(stage, tmp_path):
    site = write_site(tmp_path, 140, [(-6 + 4 * pad, -130) for pad in range(4)], (-70, -122, 70, -105))
    rehearsal = stage(site=site, endurance=5)
    steps = rehearsal.run()["episodes"][0]["steps"]
    least, most = map(int, re.search(r"allows about (\d+) to (\d+)", notices(rehearsal)).groups())
    assert least <= steps <= most and steps < 40


def test_a_vehicle_that_the_ground_hears_only_now_and_then_is_seen_to_land(stage):
    for seed in range(4):
        flown = stage("relay", steps=10, seed=seed, radio=Radio(ground=Reach(loss=0.3, burst_steps=2))).run()
        assert not flown["breaches"] and flown["landed"] == flown["took_off"]


def test_a_task_beyond_the_grounds_range_is_said_first(stage):
    rehearsal = stage(steps=1, radio=Radio(ground=Reach(range_m=30)))
    rehearsal.run()
    assert "the ground's link only 30 m" in notices(rehearsal)

"""The filter, homing and landing under a mission's limits."""

import math

import numpy as np
import pytest
import shapely

from covey.policy.radio import Partition, Radio
from covey.sites.geometry import Zone
from covey.world import battery, response
from covey.world.layers import layer_ranks
from covey_flight.onboard import guidance
from covey_flight.onboard.homing import homing_s
from covey_flight.onboard.safety import Airspace, Limits, Posture, SafetyFilter
from safety.point_masses import SLOPPY, TICK_S, X500, Swarm, box_fence
from safety.sorties import Sortie, block_of_pads, roaming

STILL = (0.0, 0.0, 0.0)
SPEEDS = [8, 12]
WALL = Zone.of(shapely.box(-60, -90, -40, 30))
CUT = (Partition(vehicles=(0, 1), from_step=8),)
RADIOS = {
    "perfect": Radio(),
    "lossy and late": Radio(loss=0.3, delay_ms=300),
    "bursts": Radio(loss=0.3, burst_steps=1),
    "short": Radio(range_m=45),
    "cut in two": Radio(partitions=CUT),
}


def guard_of(me, pads, ceiling_m=120, speed_m_s=8):
    airspace = Airspace(box_fence(500, max_height_m=ceiling_m), Limits.for_mission(speed_m_s, 30))
    return SafetyFilter(airspace, me, pads)


@pytest.mark.parametrize(
    ("vehicles", "ceiling_m", "count"), [(1, 120, 18), (6, 120, 18), (6, 42, 3), (6, 30, 1)]
)
def test_each_vehicle_works_in_the_layer_that_it_has_in_training(vehicles, ceiling_m, count):
    pads = block_of_pads(vehicles, 4, (-400, -300))
    heights_m = [guard_of(me, pads, ceiling_m).working_height_m for me in range(vehicles)]
    assert heights_m == (30 + 5 * layer_ranks(pads @ (1, 1j), box_fence(500), count)).tolist()


def test_it_climbs_straight_to_its_layer_and_only_then_flies_off_and_says_so():
    swarm = Swarm([(0, 0), (20, 0)], box_fence(500), limits=Limits.for_mission(8, 30))
    layers_m = np.array([guard.working_height_m for guard in swarm.filters])
    for _ in range(200):
        swarm.advance(np.tile((0, 8.0, -1), (2, 1)))
        for me in np.flatnonzero(swarm.positions[:, 2] < layers_m - 1):
            assert abs(swarm.positions[me, 1]) < 0.3 and swarm.last_beacons[me][-1] == Posture.FREE
    assert np.allclose(swarm.positions[:, 2], layers_m, atol=0.1) and (swarm.positions[:, 1] > 30).all()
    assert {beacon[-1] for beacon in swarm.last_beacons.values()} == {Posture.LAYERED}
    assert not swarm.reasons


def test_a_margin_from_the_ceiling_does_not_keep_it_over_its_pad():
    swarm = Swarm([(0, 0)], box_fence(500, max_height_m=31.5), limits=Limits.for_mission(8, 30))
    swarm.filters[0].height_margin_m = 2.0
    swarm.fly_to([(100, 0)], 40)
    assert swarm.positions[0, 0] > 95 and not swarm.breaches


def test_setpoints_are_slewed_as_in_training_and_a_bound_is_not():
    guard = guard_of(0, [(0, 0), (300, 0)])
    place = (0.0, 100.0, guard.working_height_m)
    speeds = [guard.step(tick * TICK_S, place, STILL, (8, 0, 0)).velocity_enu_m_s[0] for tick in range(30)]
    assert np.diff(speeds).max() == pytest.approx(response.ACCELERATION_M_S2 * TICK_S) and speeds[-1] == 8
    ahead = guard_of(1, [(0, 0), (300, 0)]).beacon((9, 100, place[2]), STILL, STILL)
    guard.hear(3.0, [1], [ahead])
    assert guard.step(3.0, place, (8, 0, 0), (8, 0, 0)).velocity_enu_m_s[0] < 0.5


def test_a_peer_out_of_range_costs_nothing_but_the_column_over_its_pad():
    pads = [(-400, -400), (-410, -400)]
    swarm = Swarm(pads, box_fence(500), Radio(range_m=60), limits=Limits.for_mission(12, 30, far_m=48))
    assert swarm.filters[0].working_height_m < swarm.filters[1].working_height_m
    swarm.fly_to([(-300, -400), (-410, 400)], 25)
    swarm.reasons.clear()
    swarm.fly_to([(-300, -300), (-410, 400)], 300)  # longer than it would take to come straight home
    assert swarm.reasons <= {"speed"} and swarm.positions[0, 2] == pytest.approx(30, abs=0.1)
    for _ in range(300):
        swarm.fly_to([pads[1], (-410, 400)], TICK_S)
        assert math.dist(swarm.positions[0, :2], pads[1]) > 2.3


def test_a_drifting_peer_does_not_drive_it_out_of_its_layer():
    pads = [(0, 0), (10, 0)]
    guard = guard_of(0, pads, ceiling_m=33)
    guard.hear(0, [1], [guard_of(1, pads).beacon((30, 0, 30), STILL, STILL)])
    guard.hear_unplaced(1, 0.1, Posture.ADRIFT)
    assert guard.step(0.2, (0, 0, 30), STILL, STILL).velocity_enu_m_s[2] == 0
    assert guard.step(0.3, (0, 0, 30), STILL, (0, 0, -1), landing=True).velocity_enu_m_s[2] == 0
    guard.hear_unplaced(1, 0.4, Posture.SETTLED)
    assert guard.step(0.4, (0, 0, 30), STILL, (0, 0, -1), landing=True).velocity_enu_m_s[2] == -1


@pytest.mark.parametrize("ceiling_m", [13, 120], ids=["one layer", "a layer each"])
@pytest.mark.parametrize("radio", RADIOS)
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_vehicles_that_fly_flat_out_at_each_other_stay_apart_and_inside(seed, radio, ceiling_m):
    limits = Limits.for_mission(SPEEDS[seed % 2], 10, far_m=36 if radio == "short" else 400)
    fence, airframe = box_fence(120, WALL, max_height_m=ceiling_m), (X500, SLOPPY)[seed // 2 % 2]
    swarm = Swarm(block_of_pads(4, 40), fence, RADIOS[radio], airframe, seed, limits)
    swarm.brawl(40)
    assert swarm.closest_m > 1.5 and not swarm.breaches


@pytest.mark.parametrize("speed_m_s", SPEEDS)
def test_it_nears_the_fence_no_faster_than_px4_could_stop_it_were_the_process_to_freeze(speed_m_s):
    swarm = Swarm([(0, 0)], box_fence(150), limits=Limits.for_mission(speed_m_s, 10))
    for _ in range(350):
        swarm.advance([(20.0, 0, 0)])
        speed = max(swarm.setpoints[0, 0], 0)
        lagged_m = (swarm.velocities[0, 0] - speed) / X500.gain
        # It flies on for 1.15 s, and then `Navigator::preproject_stop_point` says where it lands.
        assert swarm.positions[0, 0] + lagged_m + 1.15 * speed + speed * (speed / 6 + 0.6) < 150
    assert swarm.positions[0, 0] > 148


@pytest.mark.parametrize("speed_m_s", SPEEDS)
def test_a_hold_from_the_cruise_stops_without_turning_back(speed_m_s):
    limits = Limits.for_mission(speed_m_s, 10)
    swarm = Swarm([(0, 0)], box_fence(500), limits=limits)
    swarm.fly_to([(400, 0)], 8)
    hold_enu_m = guidance.stopping_point(swarm.positions[0], swarm.velocities[0], limits)
    for _ in range(150):
        swarm.advance([guidance.toward(hold_enu_m, swarm.positions[0], limits)])
        assert swarm.positions[0, 0] < hold_enu_m[0] + 0.5 and abs(swarm.accelerations[0, 0]) < 3
    assert math.dist(swarm.positions[0], hold_enu_m) < 0.3


def test_a_detour_is_flown_at_the_missions_speed_and_gives_way_to_a_new_waypoint():
    swarm = Swarm([(-150, 0)], box_fence(300, WALL), limits=Limits.for_mission(8, 10))
    assert swarm.fly_to([(100, 0)], 45)[0] < 1 and "detour" in swarm.reasons
    swarm.fly_to([(-150, 0)], 5)
    assert swarm.fly_to([(100, -40)], 22)[0] < 1 and not swarm.breaches


@pytest.mark.parametrize("vehicles", [6, 20])
@pytest.mark.parametrize("speed_m_s", SPEEDS)
def test_the_time_home_is_what_training_allows(speed_m_s, vehicles):
    flying_s = battery.WINDING * 1000 / speed_m_s + 55 / battery.SINK_M_S + 2
    allowed_s = homing_s(1000, 55, 55, vehicles, Limits.for_mission(speed_m_s, 30), 0)
    assert allowed_s == pytest.approx(flying_s + battery.arrival_s(vehicles), abs=0.5)


@pytest.mark.parametrize("goal", [300, 300j, -200 - 200j])
def test_it_yaws_towards_its_travel_and_tilts_little(goal):
    sortie = Sortie([(0, 0)], box_fence(500), Limits.for_mission(12, 10), lambda flier: complex(goal)).run(25)
    yaws_enu_rad = np.unwrap(np.array(sortie.states)[:, 0, 9])
    assert abs(math.remainder(yaws_enu_rad[-1] - np.angle(goal), math.tau)) < 0.05
    assert np.abs(np.diff(yaws_enu_rad)).max() < math.radians(65) * TICK_S
    assert sortie.tilts_deg.max() < 25


@pytest.mark.parametrize(("wind", "delay_s"), [(0, 0), (12, 0), (12, 0.1)])
def test_two_that_share_a_layer_pass_head_on_at_full_speed(wind, delay_s):
    limits, fence = Limits.for_mission(12, 10, wind_m_s=wind), box_fence(150, max_height_m=13)

    def past_the_other(flier):
        return complex(200 - 400 * flier.me)

    sortie = Sortie([(-70, 0), (70, 0)], fence, limits, past_the_other, None, complex(wind), delay_s).run(45)
    assert sortie.closest_m > 2.5 and not sortie.breaches and sortie.tilts_deg.max() < 40
    assert (sortie.physics.position_enu_m[:, 0] * (1, -1) > 140).all()


def test_one_vehicle_flying_away_at_full_speed_lands_with_its_reserve():
    limits = Limits.for_mission(12, 30)
    sortie = Sortie([(0, 0)], box_fence(2000), limits, lambda flier: 1900 + 0j, endurance_s=150).run()
    assert battery.RESERVE <= sortie.fleet.batteries[0] < 0.27 and sortie.from_pads_m[0] < 1


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))]
)
def test_a_team_comes_home_to_tight_pads_with_its_reserve_though_its_radio_fails(seed):
    rng = np.random.default_rng(seed)
    vehicles = 4 if seed < 2 else int(rng.integers(2, 10))
    wind, radio = rng.uniform(0, 8) * 1j ** rng.uniform(0, 4), Radio(range_m=rng.uniform(40, 200), loss=0.3)
    limits = Limits.for_mission(SPEEDS[seed % 2], 15, wind_m_s=abs(wind), far_m=0.8 * radio.range_m)
    pads, cut_s = block_of_pads(vehicles, 3.2, (-130, -130)), rng.uniform(10, 100)
    endurance_s = 100 + 15 * vehicles
    sortie = Sortie(pads, box_fence(150, WALL), limits, roaming(rng, 150), radio, wind, 0, endurance_s, seed)
    sortie.run(cut_s)
    sortie.deaf[rng.random(vehicles) < 0.7] = True
    sortie.run(endurance_s)
    assert sortie.closest_m > 1.5 and not sortie.breaches and sortie.stuck_s < 10
    assert sortie.from_pads_m.max() < 2 and sortie.fleet.batteries.min() >= battery.RESERVE


@pytest.mark.parametrize("short_m", [8, 25, *(pytest.param(m, marks=pytest.mark.slow) for m in (3, 15, 40))])
def test_nobody_lands_on_a_peer_whose_process_died_on_its_way_to_the_pads(short_m):
    def out_and_back(flier):
        return complex(60 + 20 * flier.me, 30 * flier.me) if flier.link.now_s < 30 + 3 * flier.me else None

    def freeze(sortie):
        sortie.fliers[0].frozen |= sortie.fliers[0].phase == "homing" and sortie.from_pads_m[0] < short_m

    pads = [(0, 0), (3.2, 0), (6.4, 0)]
    sortie = Sortie(pads, box_fence(150), Limits.for_mission(12, 15), out_and_back).run(120, freeze)
    assert sortie.closest_m > 1.5 and sortie.stuck_s < 10 and sortie.fleet.landed.all()
    assert sortie.from_pads_m[1:].max() < 8


def test_it_keeps_off_the_course_of_a_peer_that_glides_down_with_no_position():
    pads = [(0, 0), (-10, -10)]
    guard = guard_of(0, pads, speed_m_s=12)
    guard.hear(0, [1], [guard_of(1, pads).beacon((240, 190, 35), (-12, 0, 0), (-12, 0, 0))])
    guard.step(0, (200, 205, 30), (0, -12, 0), (0, -12, 0))
    guard.hear(0.1, [1], [guard_of(1, pads).beacon((239, 190, 35), STILL, STILL, False, Posture.SETTLED)])
    guard.hear_unplaced(1, 0.15, Posture.ADRIFT)

    def southwards_m_s(now_s):
        return -guard.step(now_s, (200, 205, 30), (0, -12, 0), (0, -12, 0)).velocity_enu_m_s[1]

    assert southwards_m_s(0.2) < 3 and southwards_m_s(3) < 3 and southwards_m_s(10) == pytest.approx(12)


@pytest.mark.parametrize("in_contact", [False, True])
def test_two_that_share_a_layer_keep_their_sides_until_the_ground_has_lost_one_too(in_contact):
    swarm = Swarm([(0, 0), (60, 0)], box_fence(300, max_height_m=13), limits=Limits.for_mission(12, 10))
    swarm.filters[0].fallback.in_contact = in_contact
    swarm.fly_to([(0, 0), (60, 0)], 1)
    swarm.freeze(1)
    swarm.fly_to([(0, 0), (60, 0)], 2)
    swarm.fly_to([(120, 20), (60, 0)], 3)
    assert swarm.filters[0].fallback.walled
    assert (swarm.fly_to([(120, 20), (60, 0)], 35)[0] < 1) == in_contact

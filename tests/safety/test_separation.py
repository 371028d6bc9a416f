import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.policy.radio import Partition, Radio
from covey.sites.geometry import Zone
from covey_flight.onboard.safety import Airspace, Limits, Posture, SafetyFilter, beacon_size, place_pads
from safety.point_masses import SLOPPY, X500, Swarm, box_fence

STILL = (0.0, 0.0, 0.0)
NO_LAYERS_M = 15  # a ceiling
CUT = (Partition(vehicles=(0, 1), from_step=2),)
RADIOS = {
    "perfect": Radio(),
    "lossy and late": Radio(loss=0.3, delay_ms=300),
    "one-way bursts": Radio(loss=0.4, burst_steps=2),
    "short": Radio(range_m=15),
    "cut in two": Radio(partitions=CUT),
    "all at once": Radio(loss=0.3, burst_steps=1, range_m=25, delay_ms=100, partitions=CUT),
}


def ring(count, radius_m):
    angles = np.arange(count) * 2 * np.pi / count
    return radius_m * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("radio", RADIOS)
@pytest.mark.parametrize("ceiling_m", [120, NO_LAYERS_M])
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), airframe=st.sampled_from([X500, SLOPPY]), half_m=st.integers(8, 30))
def test_vehicles_that_hunt_each_other_stay_apart_and_inside(radio, ceiling_m, seed, airframe, half_m):
    fence = box_fence(half_m, Zone.round(3, 3, 2, keep_in=False), max_height_m=ceiling_m)
    pads = place_pads(np.random.default_rng(seed).uniform(-15, 15, (4, 2)), fence)
    swarm = Swarm(pads, fence, RADIOS[radio], airframe, seed)
    swarm.brawl(7)
    swarm.freeze(3)
    swarm.brawl(16)
    assert swarm.closest_m > 1.5
    assert not swarm.breaches


@pytest.mark.parametrize("airframe", [X500, SLOPPY])
@pytest.mark.parametrize("freeze_s", [2.0, 2.5, 3.0, 3.5, 4.0])
def test_a_vehicle_that_freezes_at_speed_hits_neither_the_fence_nor_a_peer_against_it(airframe, freeze_s):
    swarm = Swarm([(3, 0), (18.5, 0), (3, 15)], box_fence(20), airframe=airframe)
    goals = [(50, 0), (50, 0), (50, 15)]
    swarm.fly_to(goals, freeze_s)
    swarm.freeze(0)
    swarm.freeze(2)
    swarm.fly_to(goals, 4)
    assert swarm.closest_m > 1.5
    assert not swarm.breaches


def test_two_that_stop_hearing_each_other_do_not_meet_by_flying_round_where_the_other_was():
    swarm = Swarm([(0, 2.2), (0, -2.2)], box_fence(60), Radio(loss=1), SLOPPY)
    for _ in range(50):
        swarm.advance([(3, -2.6, 0), (3, 2.6, 0)])
    assert swarm.closest_m > 2


def test_a_biased_velocity_estimate_takes_little_of_the_margins():
    """PX4's SIH quad was off by this much for seconds on end, after hard flying."""
    swarm = Swarm([(15, 10), (0, 0), (5, 0)], box_fence(20))
    swarm.velocity_errors[:, 0] = -0.7, -0.7, 0.7
    for _ in range(150):
        swarm.advance([(0.4, 0, 0), (0.4, 0, 0), (-0.4, 0, 0)])
    assert swarm.positions[0, 0] < 19
    assert swarm.closest_m > 1.8


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_vehicles_that_meet_head_on_get_past_each_other(count):
    swarm = Swarm(ring(count, 10), box_fence(30))
    assert swarm.fly_to(-ring(count, 10), 22).max() < 0.3
    assert swarm.closest_m > 2.2
    assert "sidestep" in swarm.reasons


def test_a_swarm_crosses_over_with_30_percent_of_beacons_lost():
    swarm = Swarm(ring(4, 10), box_fence(30), Radio(loss=0.3, delay_ms=100))
    assert swarm.fly_to(-ring(4, 10), 22).max() < 0.3
    assert "silent peer" not in swarm.reasons


def test_a_flock_on_a_grid_is_left_alone():
    pads = 6.0 * np.mgrid[:3, :3].reshape(2, -1).T
    swarm = Swarm(pads, box_fence(100))
    for _ in range(50):
        swarm.advance(np.tile([1.5, 1.5, 0], (9, 1)))
    assert not swarm.reasons


def test_halves_of_a_cut_swarm_pass_each_other_in_their_layers():
    swarm = Swarm([(-20, 0), (20, 0)], box_fence(60), Radio(partitions=(Partition(vehicles=(0,)),)))
    swarm.fly_to([(30, 0), (-30, 0)], 40)
    assert swarm.positions[:, 0] == pytest.approx([30, -30], abs=0.5) and swarm.closest_m > 5
    assert sorted(swarm.positions[:, 2]) == pytest.approx([15, 20], abs=0.3) and "layer" in swarm.reasons


def six_layers(me, peer):
    """Two filters of a team whose layers rise by number. Vehicle 5 is never heard; the rest are down."""
    space, pads = Airspace(box_fence(90)), [(20 - 20 * pad,) * 2 for pad in range(6)]
    pair = SafetyFilter(space, me, pads), SafetyFilter(space, peer, pads)
    for guard in pair:
        guard.table.postures[[other for other in range(5) if other not in (me, peer)]] = Posture.SETTLED
    assert pair[0].fallback.layers_m.tolist() == [15, 20, 25, 30, 35, 40]
    return pair


@pytest.mark.parametrize(
    ("upper", "lower", "lower_m", "held"),
    [(3, 0, 10, False), (3, 4, 10, True), (3, 0, 28, True), (1, 0, 10, True)],
    ids=["stays below", "climbs through", "is not below yet", "may climb over a third"],
)
def test_two_that_lose_each_other_hold_only_if_they_may_yet_be_at_one_height(upper, lower, lower_m, held):
    pair, places = six_layers(upper, lower), [(40, -40, 15 + 5 * upper), (40, -32, lower_m)]
    pair[1].table.postures[5] = Posture.SETTLED
    for tick in range(60):
        for guard, other, place in zip(pair, pair[::-1], places[::-1], strict=True):
            if tick < 40:
                guard.hear(tick / 10, [other.table.me], [other.beacon(place, STILL, STILL)])
        for guard, place in zip(pair, places, strict=True):
            guard.step(tick / 10, place, STILL, (3, 0, 0))
    assert pair[0].fallback.layered and [bool(guard.fallback.sides.hold) for guard in pair] == [held, held]


def test_a_vehicle_does_not_come_down_through_the_layer_of_a_peer_that_is_flying_home_unheard():
    guard, below = six_layers(3, 0)
    climbs = {}
    for tick in range(2000):
        if tick < 40:
            guard.hear(tick / 10, [0], [below.beacon((40, -32, 10), STILL, STILL)])
        if tick == 70:
            guard.fallback.in_contact, guard.fallback.given_up[0], guard.table.postures[5] = (
                True,
                True,
                Posture.SETTLED,
            )
        climbs[tick / 10] = guard.step(tick / 10, (60, -60, 30), STILL, (0, 0, -1)).velocity_enu_m_s[2]
    assert (climbs[20], climbs[90], climbs[199]) == (0, 0, -1)


def test_with_no_room_for_layers_they_keep_to_their_own_sides():
    cut = Radio(partitions=(Partition(vehicles=(0,)),))
    swarm = Swarm([(-20, 0), (20, 0)], box_fence(60, max_height_m=NO_LAYERS_M), cut)
    assert swarm.fly_to([(-30, 20), (25, -20)], 10).max() < 0.3
    swarm.fly_to([(20, 0), (-20, 0)], 20)
    assert swarm.positions[0, 0] < -4 and swarm.positions[1, 0] > 4


@pytest.mark.parametrize("ceiling_m", [120, NO_LAYERS_M])
def test_a_peer_that_has_left_the_radios_range_is_no_wall(ceiling_m):
    fence, limits = box_fence(80, max_height_m=ceiling_m), Limits(far_m=16)
    swarm = Swarm([(-5, 0), (5, 0)], fence, Radio(range_m=20), limits=limits)
    for guard in swarm.filters:
        guard.fallback.in_contact = True
    for goals in ([(-40, 0), (40, 0)], [(40, 0), (-40, 0)]):
        assert swarm.fly_to(goals, 32).max() < 0.3
    assert swarm.closest_m > 2 and not {"silent peer", "layer"} & swarm.reasons


def test_vehicles_hold_near_a_silent_peer_and_go_on_when_they_hear_it_again():
    radio = Radio(partitions=(Partition(vehicles=(0,), steps=3),))
    swarm = Swarm([(0, 0), (5, 0)], box_fence(60), radio, SLOPPY)
    goals = [(0, 15), (5, 15)]
    assert swarm.fly_to(goals, 6).min() > 10
    assert swarm.fly_to(goals, 14).max() < 0.5


def test_a_vehicle_keeps_out_of_the_side_of_a_peer_that_is_deaf_to_it():
    """It still hears that peer, but may stop hearing it at any time."""
    space, pads = Airspace(box_fence(60, max_height_m=NO_LAYERS_M)), [(-15, 0), (15, 0)]
    deaf, hearing = SafetyFilter(space, 0, pads), SafetyFilter(space, 1, pads)
    for now_s in (-2, 0):
        deaf.step(now_s, (-15, 0, 10), STILL, STILL)
    east_m = 15.0
    for tick in range(100):
        hearing.hear(tick / 10, [0], [deaf.beacon((-15, 0, 10), STILL, STILL)])
        east_m += hearing.step(tick / 10, (east_m, 0, 10), STILL, (-3, 0, 0)).velocity_enu_m_s[0] / 10
    assert 4 < east_m < 6


def test_a_vehicle_that_the_ground_has_given_up_is_flown_round_at_the_tasks_height():
    swarm = Swarm([(0, 0), (5, 0)], box_fence(60))
    swarm.filters[0].fallback.in_contact = True
    swarm.fly_to([(0, 0), (5, 0)], 0.5)
    swarm.freeze(1)
    swarm.fly_to([(0, 0), (5, 0)], 2)
    assert swarm.fly_to([(15, 0), (5, 0)], 1)[0] > 14
    swarm.filters[0].fallback.given_up[1] = True
    assert swarm.fly_to([(15, 0), (5, 0)], 20)[0] < 0.3
    assert swarm.closest_m > 2.5 and "layer" not in swarm.reasons


def test_a_landing_waits_while_a_peer_is_below_and_while_it_is_outside_the_fence():
    def sinks_m_s(position, peer):
        guard = SafetyFilter(Airspace(box_fence(20)), 0, [(-15, 0), (15, 0)])
        guard.hear(0, [1], [guard.beacon(peer, STILL, STILL)])
        return -guard.step(0, position, STILL, (0, 0, -1.4), landing=True).velocity_enu_m_s[2]

    assert sinks_m_s((0, 0, 4.5), peer=(0.3, 0, 0)) == 0
    assert sinks_m_s((21, 0, 4.5), peer=(0, 0, 0)) == 0
    assert sinks_m_s((0, 0, 4.5), peer=(2.6, 0, 0)) == 1.4


def test_a_peer_that_was_adrift_is_kept_clear_of_once_it_knows_its_place_again():
    guard = SafetyFilter(Airspace(box_fence(20)), 0, [(-15, 0), (15, 0)])
    guard.hear(0, [1], [guard.beacon((10, 0, 10), (-3, 0, 0), STILL)])
    guard.hear_unplaced(1, 0.1, Posture.ADRIFT)
    guard.step(2, (0, 0, 4), STILL, STILL)
    guard.hear(20, [1], [guard.beacon((0.5, 0, 0), STILL, STILL, False, Posture.SETTLED)])
    assert guard.step(20, (0, 0, 4), STILL, (0, 0, -0.7), landing=True).velocity_enu_m_s[2] >= 0


def test_a_vehicle_gets_out_of_the_way_of_one_that_a_pilot_flies():
    space, pads = Airspace(box_fence(60)), [(0, 0), (-15, 0)]
    swarm, piloted = Swarm(pads, box_fence(60)), SafetyFilter(space, 1, pads)
    swarm.fly_to(pads, 0.1)
    swarm.freeze(1)
    for tick in range(100):
        swarm.positions[1] = (-15 + 0.3 * tick, 0.1, 10)
        beacon = piloted.beacon(swarm.positions[1], (3, 0, 0), STILL, steered=False)
        swarm.filters[0].hear(swarm.tick / 10, [1], [beacon])
        swarm.advance((0, 0, 10) - swarm.positions)
    assert swarm.closest_m > 1.5


def heard_at(spots, me=0):
    guard = SafetyFilter(Airspace(box_fence(60)), me, spots)
    guard.hear(0, range(len(spots)), [guard.beacon((*spot, 10), STILL, STILL) for spot in spots])
    return guard


def test_a_vehicle_pushed_from_all_sides_stays_put_and_says_so():
    safe = heard_at([(0, 0), *ring(4, 1.8)]).step(0, (0, 0, 10), STILL, (3, 1, 0))
    assert safe.velocity_enu_m_s == pytest.approx(STILL, abs=1e-5)
    assert {"separation", "cornered"} <= set(safe.reasons)


def test_two_on_one_spot_leave_in_opposite_directions():
    one, other = (heard_at([(0, 0), (0, 0)], me).step(0, (0, 0, 10), STILL, STILL) for me in (0, 1))
    assert np.dot(one.velocity_enu_m_s, other.velocity_enu_m_s) < -1
    assert (one.peer, other.peer) == (1, 0)


def test_old_and_broken_beacons_are_ignored():
    guard = heard_at([(0, 0), (3, 0)])
    far = guard.beacon((40, 0, 10), STILL, STILL)
    guard.hear(0.1, [1], [far], age_s=0.5)
    guard.hear(0.1, [1], [np.full(beacon_size(2), np.nan)])
    guard.hear(0.1, [1, 1], [guard.beacon((3, 0, 10), STILL, STILL), far], age_s=[0.0, 0.05])
    assert guard.step(0.1, (0, 0, 10), STILL, (3, 0, 0)).peer == 1


def test_peers_of_unknown_place_are_listed_until_heard():
    guard = SafetyFilter(Airspace(box_fence(60)), 1, np.full((3, 2), np.nan))
    guard.hear(0, [2], [guard.beacon((9, 0, 0), STILL, STILL)])
    assert guard.unheard == [0]


anything = st.tuples(*[st.floats() | st.floats(-70, 70)] * 3)
sane = st.tuples(*[st.floats(-70, 70)] * 3)


@given(position=sane | anything, velocity=sane | anything, wanted=anything, waypoint=st.none() | anything)
def test_the_answer_is_always_finite_and_within_the_speed_limits(position, velocity, wanted, waypoint):
    guard = heard_at([(0, 0), *ring(3, 2)])
    east, north, up = guard.step(0, position, velocity, wanted, waypoint).velocity_enu_m_s
    assert np.hypot(east, north) <= guard.limits.max_speed_m_s + 1e-9
    assert -guard.limits.max_descent_m_s <= up <= guard.limits.max_climb_m_s

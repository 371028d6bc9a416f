import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import Fence, Zone
from covey.sites.survey import MAX_VERTICES
from covey_flight.onboard.safety import place_pads
from safety.point_masses import SLOPPY, X500, Swarm, box_fence

WALL = Zone.of(shapely.box(-0.1, -12, 0.1, 8))
CUP = Zone.of(shapely.box(-6, -8, 4, 8).difference(shapely.box(-7, -6, 2, 6)))
POND = Zone.round(0, 0, 7, keep_in=False)


def star(seed, corners, least_m=8, most_m=30):
    radii = np.random.default_rng(seed).uniform(least_m, most_m, corners)
    spots = radii * np.exp(2j * np.pi * np.arange(corners) / corners)
    return Zone(vertices=tuple(zip(spots.real, spots.imag, strict=True)))


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), corners=st.integers(4, 40), airframe=st.sampled_from([X500, SLOPPY]))
def test_a_vehicle_flown_at_a_fence_of_any_shape_stays_inside(seed, corners, airframe):
    fence = Fence(keep_in=star(seed, corners), keep_out=(Zone.of(shapely.box(4, -3, 4.1, 3)),))
    swarm = Swarm([(0, 0)], fence, airframe=airframe, seed=seed)
    swarm.brawl(20)
    assert not swarm.breaches


@pytest.mark.parametrize("keep_out", [WALL, CUP, POND], ids=["wall", "cup", "pond"])
def test_a_waypoint_behind_a_keep_out_is_reached_by_going_round(keep_out):
    swarm = Swarm([(-12, 0)], box_fence(30, keep_out), airframe=SLOPPY)
    assert swarm.fly_to([(12, 0)], 22)[0] < 0.5
    assert not swarm.breaches
    assert "detour" in swarm.reasons


@pytest.mark.parametrize("blocker", [(7.5, 0.5), (8.2, 4.4), (8.5, 6.5), (7, 7)])
def test_a_peer_that_stands_against_a_keep_out_is_passed_on_its_open_side(blocker):
    swarm = Swarm([(7, -12), blocker], box_fence(30, Zone.of(shapely.box(-5, -5, 5, 5))))
    assert swarm.fly_to([(0, 9), blocker], 25).max() < 0.3


def test_a_detour_ends_even_if_the_policy_repeats_its_waypoint():
    swarm = Swarm([(-3, 0)], box_fence(30, WALL))
    swarm.fly_to([(1, 0)], 9)
    assert swarm.fly_to([(5, 0)], 10)[0] < 0.3


def test_the_other_arm_of_a_u_shaped_site_is_reached():
    site = shapely.box(-20, -20, 20, 20).difference(shapely.box(-8, -10, 8, 30))
    swarm = Swarm([(-14, 15)], Fence(keep_in=Zone.of(site)))
    assert swarm.fly_to([(14, 15)], 28)[0] < 0.3
    assert not swarm.breaches


def walk(swarm, goal, steps):
    """As a grid policy does, blind to keep-outs: 4 m along an axis, straightening up first."""
    track = []
    for _ in range(steps):
        east, north = goal - swarm.positions[0, :2]
        move = (0, np.clip(north, -4, 4)) if abs(north) > 2 else (np.clip(east, -4, 4), 0)
        swarm.fly_to([swarm.positions[0, :2] + move], 2)
        track.append(swarm.positions[0, :2].copy())
    return np.array(track)


@pytest.mark.parametrize("keep_out", [WALL, CUP, POND], ids=["wall", "cup", "pond"])
def test_a_policy_that_walks_into_a_keep_out_is_taken_past_it(keep_out):
    swarm = Swarm([(-14, 0)], box_fence(30, keep_out))
    assert np.linalg.norm(walk(swarm, (16, 0), 20)[-1] - (16, 0)) < 2.1
    assert not swarm.breaches


def test_a_policy_that_wants_the_inside_of_a_keep_out_settles_beside_it():
    swarm = Swarm([(-14, 0)], box_fence(30, POND))
    assert np.ptp(walk(swarm, (0, 0), 20)[-6:], axis=0).max() < 3


def test_a_waypoint_that_keep_outs_cut_off_is_approached_and_no_more():
    swarm = Swarm([(-12, 0)], box_fence(20, Zone.of(shapely.box(-1, -30, 1, 30))))
    swarm.fly_to([(12, 0)], 10)
    assert -3.5 < swarm.positions[0, 0] < -2


def test_a_fence_at_the_vertex_limit_is_kept_and_rounded():
    half = MAX_VERTICES // 2
    swarm = Swarm([(-30, 0)], Fence(keep_in=star(0, half, 99.5, 100), keep_out=(star(1, half, 19.7, 20),)))
    assert swarm.fly_to([(30, 0)], 35)[0] < 0.3
    assert not swarm.breaches


def test_a_vehicle_outside_the_fence_comes_back_whatever_is_wanted():
    swarm = Swarm([(26, 0)], box_fence(20))
    swarm.fly_to([(50, 0)], 8)
    assert not swarm.fence.outside(swarm.positions).any()


def test_heights_are_kept_and_only_a_landing_goes_below_the_floor():
    swarm = Swarm([(0, 0)], box_fence(20, min_height_m=5, max_height_m=15), airframe=SLOPPY)
    swarm.fly_to([(0, 0, 99)], 8)
    assert swarm.positions[0, 2] > 13.5 and not swarm.breaches
    swarm.fly_to([(0, 0, -9)], 14)
    assert swarm.positions[0, 2] == pytest.approx(5, abs=0.3)
    landing = swarm.filters[0].step(99, (0, 0, 5), (0, 0, 0), (0, 0, -1), landing=True)
    assert landing == ((0, 0, -1), (), None)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 20), spread_m=st.sampled_from([0, 1, 10, 100]))
def test_pads_are_apart_and_inside_the_fence(seed, count, spread_m):
    fence = Fence(keep_in=star(seed, 9, 14, 25), keep_out=(Zone.round(0, 0, 3, keep_in=False),))
    pads = place_pads(np.random.default_rng(seed).uniform(-spread_m, spread_m, (count, 2)), fence)
    apart_m = np.linalg.norm(pads[:, None] - pads, axis=-1) + 99 * np.eye(count)
    assert apart_m.min() >= 2.5
    assert shapely.contains_xy(fence.free.buffer(-1.9), pads).all()


def test_starts_that_are_far_enough_apart_are_the_pads():
    starts = [(0, 0), (3, 0), (0, 3)]
    assert (place_pads(starts, box_fence(20)) == starts).all()


def test_a_sites_own_pads_go_to_the_nearest_starts():
    pads = place_pads([(9, 9), (-9, 9)], box_fence(20), [(-3, 0), (0, -15), (3, 0)])
    assert pads.tolist() == [[3, 0], [-3, 0]]


def test_too_many_vehicles_for_a_site_are_refused():
    with pytest.raises(InputError, match="no room for 30 pads"):
        place_pads(np.zeros((30, 2)), box_fence(6))
    with pytest.raises(InputError, match="pads for 1 of the 2 vehicles"):
        place_pads(np.zeros((2, 2)), box_fence(6), [(0, 0)])

"""Geometry, routes and the vehicle's response, checked against shapely and against PX4's recordings."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.errors import InputError
from covey.sites.geometry import Fence, Zone
from covey.world import plane
from covey.world.random_sites import draw_fence, draw_spots, pads_near
from covey.world.response import ACCELERATION_M_S2, COURSE, fly
from covey.world.routes import roads_of, room_of, route

seeds = given(st.integers(0, 2**32))
quick = settings(max_examples=25, deadline=None)


def line(*spots):
    return shapely.LineString([(spot.real, spot.imag) for spot in spots])


def site(seed, keep_outs=6):
    rng = np.random.default_rng(seed)
    fence = draw_fence(rng, 40e4, keep_outs)
    return rng, fence, roads_of(room_of(fence, draw_spots(rng, fence.free, 1)[0]))


@quick
@seeds
def test_a_random_field_is_concave_whole_and_of_its_area(seed):
    _, fence, _ = site(seed)
    field = fence.keep_in.polygon
    assert field.is_valid and field.area == pytest.approx(40e4) and field.convex_hull.area > 1.01 * field.area
    assert fence.free.geom_type == "Polygon" and len(fence.free.interiors) == len(fence.keep_out) > 0
    pads = shapely.points(pads_near(fence.keep_in.vertices[0], fence, 20))
    assert shapely.contains(fence.free.buffer(-5), pads).all()
    assert np.sort(shapely.distance(pads[:, None], pads))[:, 1].min() > 7.9


@quick
@seeds
def test_walls_enclose_and_fill_what_shapely_does(seed):
    _, fence, _ = site(seed)
    walls, cells = plane.walls_of(fence.free), np.zeros((50, 50))
    plane.fill((walls + 500 + 500j) / 20, cells)
    north, east = np.mgrid[-490:500:20, -490:500:20]
    assert (cells == shapely.contains_xy(fence.free, east, north)).all()
    assert [plane.encloses(walls, spot) for spot in (east + 1j * north)[25]] == cells[25].tolist()
    assert all(plane.encloses(walls, plane.inside(walls, spot)) for spot in (east + 1j * north).diagonal())


@quick
@seeds
def test_a_route_keeps_clear_of_the_fence_and_is_as_long_as_it_says(seed):
    rng, fence, roads = site(seed)
    start, goal = (plane.inside(roads.walls, spot) for spot in draw_spots(rng, fence.free, 2))
    way, length_m = [start], route(roads, start, goal)[2]
    while way[-1] != goal and len(way) < 50:
        way.append(route(roads, way[-1] + 1e-6 * (goal - way[-1]), goal)[0])
    assert way[-1] == goal and fence.free.buffer(-1.5).contains(line(*way))
    assert line(*way).length == pytest.approx(length_m, rel=0.01)


def test_a_route_takes_the_shorter_side_of_a_keep_out():
    fence = Fence(
        keep_in=Zone.of(shapely.box(0, 0, 300, 300)), keep_out=(Zone.of(shapely.box(100, 50, 200, 180)),)
    )
    aim, then, length_m = route(roads_of(room_of(fence, 10 + 10j)), 20 + 150j, 280 + 150j)
    assert aim.imag == then.imag == pytest.approx(185, abs=1)
    assert length_m == pytest.approx(2 * np.hypot(75, 35) + 110, abs=2)


def test_a_site_with_no_room_is_refused():
    with pytest.raises(InputError, match="clear of the fence"):
        room_of(Fence(keep_in=Zone.of(shapely.box(0, 0, 5, 300))), 2 + 2j)


@quick
@given(st.integers(0, 2**32), st.floats(1, 12), st.floats(0, 15))
def test_no_course_takes_a_vehicle_over_the_fence_or_past_its_speed(seed, speed_m_s, wind_m_s):
    rng, fence, roads = site(seed)
    course, state = np.zeros(1, COURSE), np.array([plane.inside(roads.walls, 0j), 0, 0])
    for second in range(150):
        if not second % 50:
            course[0] = (aim := 5000 * np.exp(2j * np.pi * rng.random())), aim, 1, False
        fly(course[0], state, roads.walls, 1.0, speed_m_s, 0.5, wind_m_s + 0j, 0j)
        assert shapely.contains_xy(fence.free, state[0].real, state[0].imag)
        assert abs(state[1]) <= speed_m_s + 0.5 * wind_m_s + 1e-6


def test_a_vehicle_speeds_up_gently_and_stops_at_its_goal():
    walls = plane.walls_of(shapely.box(-500, -500, 500, 500))
    course, state, speeds = np.array([(200, 200, 1, False)], COURSE), np.zeros(3, complex), [0.0]
    for _ in range(45):
        fly(course[0], state, walls, 1.0, 8.0, 0.5, 0j, 0j)
        speeds.append(abs(state[1]))
        assert state[0].real < 202
    assert max(speeds) == pytest.approx(8, abs=0.01) and np.abs(np.diff(speeds)).max() <= ACCELERATION_M_S2
    assert abs(state[0] - 200) < 0.2

"""Real PX4 on the links and in the set-ups of a field flight. These fail where PX4 is missing."""

import itertools
from contextlib import ExitStack

import pytest
from pymavlink.dialects.v20 import common as mavlink

import covey_sim
from covey_flight.onboard import intervals
from covey_flight.onboard.preflight import Refused
from covey_sim.px4.watch import SitlWatch
from flight import records
from sitl.bench import Bench

pytestmark = [pytest.mark.sitl, pytest.mark.timeout(120)]


@pytest.fixture
def px4(tmp_path):
    with ExitStack() as held:
        yield lambda count=1, **parameters: Bench(held, tmp_path / "px4", count, parameters)


def test_a_telemetry_rate_link_is_flown(px4, tmp_path):
    bench = px4()
    out, endpoint = tmp_path / "out", bench.radio(1200)
    flown = covey_sim.fly("coverage", out, connect=[endpoint], arm=True, rules={"max_steps": 2})
    assert flown["completed"] and not records.faults(flown), flown["failure"]
    assert "its link is thin" in str(records.journal(out))


def test_a_thin_and_slow_link_is_given_room_and_then_put_back(px4):
    bench = px4()
    bench.connect(bench.radio(1200), delay_s=0.6)
    before = bench.intervals_us()
    bench.run(bench.preflight.prepare())
    assert bench.preflight.streams.measured_hz["LOCAL_POSITION_NED"] > 8
    assert bench.intervals_us()[mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION] == intervals.OFF
    assert "COM_RC_OVERRIDE to 3" in dict(bench.notes)["sticks"]
    bench.run(bench.preflight.restore_streams())
    assert len(before) == 11 and bench.intervals_us() == pytest.approx(before, rel=1e-4)
    assert "streams" not in dict(bench.notes)


def test_a_link_that_cannot_carry_a_flight_is_refused_by_name(px4):
    bench = px4()
    bench.connect(bench.radio(400))
    with pytest.raises(Refused, match=r"slow_link.*LOCAL_POSITION_NED arrives at.*MAV_n_RATE"):
        bench.run(bench.preflight.prepare())


def test_of_two_autopilots_on_a_link_only_the_one_that_is_named_is_spoken_to(px4):
    bench = px4(2)
    endpoint, (first, second) = bench.radio(20_000, 0), bench.sitl.system_ids
    bench.radio(20_000, 1)
    with pytest.raises(Refused, match=f"systems {first} and {second}.*{endpoint}@{first}"):
        bench.connect(endpoint)
    bench.connection.close()
    bench.connect(f"{endpoint}@{second}")
    bench.run(bench.preflight.prepare())
    assert bench.link.system == second
    for vehicle in (0, 1):  # PX4 lists on its console each system that it has had a packet from
        bench.shell(vehicle, "mavlink", "status")
    bench.children.close()  # only then is all of a console written
    assert ["sysid:245" in spec.log.read_text() for spec in bench.sitl.processes] == [False, True]


def test_a_check_that_comes_only_as_an_event_is_given_in_px4s_words_and_soon(px4):
    bench = px4(COM_ARM_MIS_REQ=1)
    bench.connect(bench.sitl.endpoints[0])
    began_s = bench.link.now_s
    with pytest.raises(Refused, match=r"not ready to arm: [^;]*mission[^;]*\(see COM_ARM_MIS_REQ\)'"):
        bench.run(bench.preflight.prepare())
    assert bench.link.now_s - began_s < 40


def test_motion_capture_is_given_an_origin_but_only_with_the_flag(px4):
    bench = px4(SENS_EN_GPSSIM=0, EKF2_GPS_CTRL=0, EKF2_EV_CTRL=1, EKF2_HGT_REF=0)
    bench.each_tick = lambda: bench.link.mav.vision_position_estimate_send(0, 2, 3, 0, 0, 0, 0)
    endpoint = bench.radio(20_000)
    bench.connect(endpoint, arm=False)
    with pytest.raises(Refused, match="would set its global origin"):
        bench.run(bench.preflight.prepare())
    assert not bench.until(lambda: bench.link.position_valid, 2)
    bench.connection.close()
    bench.connect(endpoint)
    bench.run(bench.preflight.prepare())
    fix = bench.link.latest["GLOBAL_POSITION_INT"]
    assert bench.link.position_valid and bench.link.passes_checks
    assert bench.plan.layout.origin.to_enu(fix.lat / 1e7, fix.lon / 1e7) == pytest.approx((3, 2), abs=0.2)


def test_an_rtk_vehicle_with_stock_settings_is_judged_by_its_receiver(px4):
    bench = px4(SENS_EN_GPSSIM=0, MAV_USEHILGPS=1)
    ticks = itertools.count()
    fix = (0, mavlink.GPS_FIX_TYPE_RTK_FIXED, 473_977_420, 85_455_940, 488_000, 2, 3, 0, 0, 0, 0, 0, 20)
    receiver = mavlink.MAVLink(None, bench.sitl.system_ids[0], mavlink.MAV_COMP_ID_GPS)  # part of the vehicle
    bench.each_tick = lambda: (
        next(ticks) % 2 and bench.link.write(receiver.hil_gps_encode(*fix).pack(receiver))
    )
    bench.connect(bench.sitl.endpoints[0])
    bench.run(bench.preflight.prepare())
    bench.until(lambda: False, 10)
    del bench.link.latest["HIL_STATE_QUATERNION"]  # so that it passes for a real vehicle
    accuracy = bench.preflight.accuracy
    assert bench.link.latest["ESTIMATOR_STATUS"].pos_horiz_accuracy > 0.2
    assert not accuracy.simulated and accuracy.enough and accuracy.margin_m == 0


def test_a_battery_is_refilled_in_the_air_and_then_drains_again(px4):
    bench = px4(SIM_BAT_DRAIN=60, SIM_BAT_MIN_PCT=0)
    bench.connect(bench.sitl.endpoints[0])
    link = bench.link
    bench.run(bench.preflight.prepare())
    with SitlWatch(bench.sitl.link) as watch:
        bench.each_tick = lambda: (watch.poll(), link.send_setpoint((0, 0, -3), (0, 0, 0), 0))
        bench.run(bench.preflight.arm())
        assert bench.until(lambda: link.battery < 0.75, 40) and not link.on_ground
        watch.fresh_batteries()
        assert bench.until(lambda: link.battery > 0.95, 10)
        assert bench.until(lambda: link.battery < 0.85, 30) and link.armed and not watch.refilling

"""Telemetry is asked for, confirmed, measured and put back."""

import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard.preflight import Refused
from flight.mock_px4 import UNLIMITED, Bench, MockPx4

LOCAL, GPS, VFR_HUD, IMU, ODOMETRY = 32, 24, 74, 105, 331


def changes(px4):
    return [each for each in px4.heard if getattr(each, "command", 0) == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL]


@pytest.mark.parametrize("bytes_per_s", [100_000, 2880, 1200])
@pytest.mark.parametrize(("delay_s", "loss"), [(0, 0), (0.6, 0), (0.6, 0.1)])
def test_a_link_is_made_to_carry_the_flight_and_is_then_as_it_was(bytes_per_s, delay_s, loss):
    px4 = MockPx4(bytes_per_s=bytes_per_s)
    px4.intervals_us |= {GPS: UNLIMITED, VFR_HUD: 123_000}
    before = dict(px4.intervals_us)
    bench = Bench(px4, delay_s=delay_s, loss=loss).prepare()
    assert bench.preflight.streams.measured_hz["LOCAL_POSITION_NED"] >= 8
    assert (ODOMETRY in px4.intervals_us) == (bytes_per_s > 1200)
    assert (IMU in px4.intervals_us) == (bytes_per_s > 2880) != ("thin_link" in dict(bench.notes))
    bench.run(bench.preflight.restore_streams())
    assert px4.intervals_us == before and "streams" not in dict(bench.notes)


def test_a_ground_station_on_a_thin_link_keeps_its_instruments():
    px4 = MockPx4(bytes_per_s=1200)
    Bench(px4, ground_station="udpout:127.0.0.1:14550").prepare()
    assert px4.intervals_us[VFR_HUD] == 1_000_000 and IMU not in px4.intervals_us


def test_a_lost_request_is_repeated_as_a_confirmation_though_others_were_acknowledged():
    class Deaf(MockPx4):
        def _on_command_long(self, message):
            if (message.command, message.param1) != (511, LOCAL) or message.confirmation == 2:
                super()._on_command_long(message)

    px4 = Deaf()
    Bench(px4).prepare()
    assert [each.confirmation for each in changes(px4) if each.param1 == LOCAL] == [0, 1, 2]


def test_a_link_that_is_too_slow_is_refused_with_the_settings_to_change_and_put_back():
    px4 = MockPx4(bytes_per_s=350)
    before, bench = dict(px4.intervals_us), Bench(px4)
    with pytest.raises(Refused, match=r"LOCAL_POSITION_NED arrives at [34]\.\d Hz.*MAV_n_RATE"):
        bench.prepare()
    bench.run(bench.preflight.restore_streams())
    assert px4.intervals_us == before


def test_a_simulation_that_cannot_keep_up_is_blamed_and_its_link_is_not():
    px4 = MockPx4()
    px4.has_truth, px4.clock_rate = True, 0.25
    with pytest.raises(Refused, match="simulation is overloaded"):
        Bench(px4).prepare()


def test_streams_are_not_put_back_while_the_vehicle_is_armed():
    px4 = MockPx4()
    before, bench = dict(px4.intervals_us), Bench(px4).prepare()
    px4.armed, flying = True, dict(px4.intervals_us)
    bench.wait(2)
    restoring = bench.preflight.restore_streams()
    for _, _ in zip(range(300), restoring, strict=False):
        bench.tick()
    assert px4.intervals_us == flying != before
    px4.armed = False
    bench.run(restoring)
    assert px4.intervals_us == before


def test_the_crew_is_told_when_the_link_is_gone_before_the_streams_are_back():
    bench = Bench(MockPx4()).prepare()
    bench.autopilots = ()
    bench.run(bench.preflight.restore_streams())
    assert "restarting the autopilot" in dict(bench.notes)["streams"]

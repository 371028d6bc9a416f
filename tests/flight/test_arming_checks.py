"""What the crew is told before take-off, and why a vehicle stays on the ground."""

import struct

import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard import ftp
from covey_flight.onboard.preflight import Refused
from covey_flight.onboard.px4.events import Events, event_id
from flight.mock_px4 import EVERY_MODE, Bench, MockPx4, event_packet, metadata

ALWAYS, ONLY_IN_OFFBOARD = struct.pack("<IB", EVERY_MODE, 0), struct.pack("<IB", 1 << 14, 0)
ONLY_LOCAL = 831 & ~mavlink.ESTIMATOR_POS_HORIZ_ABS


def failing(**checks):
    px4 = MockPx4()
    px4.failing = checks
    return px4


def test_an_events_id_is_the_one_that_px4_sends():
    assert event_id("check_modes_mission") == 0x0105C2D9


def test_a_damaged_event_or_another_systems_is_no_part_of_a_report():
    heard, damaged = Events(), bytearray(event_packet("check_a", ALWAYS))
    damaged[12] ^= 1
    checks = [bytes(damaged), event_packet("check_b", ALWAYS, system=2), event_packet("check_c", ALWAYS)]
    for packet in (
        event_packet("commander_arming_check_summary"),
        *checks,
        event_packet("commander_health_summary"),
    ):
        heard.hear(packet, 1)
    assert [event.id for event in heard.failed_checks] == [event_id("check_c")]


@pytest.mark.parametrize(("delay_s", "loss"), [(0, 0), (0.6, 0.1)])
def test_a_check_that_waiting_cannot_pass_is_refused_soon_in_the_autopilots_words(delay_s, loss):
    px4 = failing(check_modes_mission=ALWAYS, check_modes_offboard_signal=ONLY_IN_OFFBOARD)
    px4.events_file = metadata(
        check_modes_mission={"message": "Words of the mock", "description": "Or <param>COM_MOCK</param>."},
        check_modes_offboard_signal={"message": "This bears on another mode"},
    )
    bench = Bench(px4, delay_s=delay_s, loss=loss)
    with pytest.raises(Refused) as refusal:
        bench.prepare()
    assert refusal.value.args == ("arming_refused", "not ready to arm: Words of the mock (see COM_MOCK)")
    assert bench.link.now_s < (40 if loss else 12)
    bench.wait(1)
    assert loss or px4.heard[-1].payload[3] == ftp.CLOSE


@pytest.mark.parametrize(
    "served", [None, b"not an xz file", metadata(check_modes_mission={"message": "{9}"})]
)
def test_without_usable_metadata_covey_has_words_of_its_own(served):
    px4 = failing(check_modes_mission=ALWAYS, check_from_the_future=ALWAYS)
    px4.events_file = served
    with pytest.raises(Refused, match=f"COM_ARM_MIS_REQ to 0.*event {event_id('check_from_the_future')}"):
        Bench(px4).prepare()


def prepared(px4, mended_after_s):
    bench = Bench(px4)
    bench.run(bench.preflight.connect())
    for _ in bench.preflight.prepare():
        bench.tick()
        if bench.link.now_s > mended_after_s:
            px4.failing = {}
    return bench


def test_mere_warnings_do_not_cut_short_the_wait_for_a_check_that_will_pass():
    warnings = ("check_missing_fmu_sdcard", "check_modes_manual_control", "check_rc_dl_no_dllink")
    px4 = failing(check_estimator_heading_not_stable=ALWAYS, **dict.fromkeys(warnings, ALWAYS))
    bench = prepared(px4, mended_after_s=60)
    assert bench.link.now_s > 60 and "transmitter" not in str(bench.notes)


def test_a_check_that_may_pass_is_waited_for_with_news_every_ten_seconds():
    px4 = failing(check_estimator_high_gyro_bias=ALWAYS + struct.pack("<f", 0.25))
    arguments = [{"type": kind} for kind in ("uint32_t", "uint8_t", "float")]
    entry = {"message": "Mock bias of {3:.2}\x1b", "arguments": arguments}
    px4.events_file = metadata(check_estimator_high_gyro_bias=entry)
    bench = prepared(px4, mended_after_s=40)
    assert [text for _, text in bench.notes] == [
        f"it has waited {s} s for a pass of the autopilot's arming checks: Mock bias of 0.25"
        for s in (10, 20, 30)
    ]
    assert not [each for each in px4.heard if getattr(each, "type", None) == mavlink.MAV_TYPE_GCS]


@pytest.mark.parametrize(
    ("has_truth", "fix", "blamed"), [(True, 3, True), (True, 0, False), (False, 3, False)]
)
def test_a_simulation_with_a_fix_and_no_position_blames_the_load(has_truth, fix, blamed):
    px4 = MockPx4()
    px4.flags, px4.has_truth, px4.receiver = 1, has_truth, (fix, 900)
    with pytest.raises(Refused, match="no position estimate") as refusal:
        Bench(px4, ready_timeout_s=5).prepare()
    assert ("overloaded" in str(refusal.value)) == blamed


@pytest.mark.parametrize(("receiver", "parameters"), [(None, {}), ((1, 99_000), {"EKF2_GPS_CTRL": 0})])
def test_motion_capture_is_given_the_plans_origin(receiver, parameters):
    px4 = MockPx4(EKF2_EV_CTRL=11, **parameters)
    px4.flags, px4.receiver = ONLY_LOCAL, receiver
    bench = Bench(px4, delay_s=0.6).prepare()
    (sent,) = [each for each in px4.heard if each.get_type() == "SET_GPS_GLOBAL_ORIGIN"]
    assert sent.latitude == round(bench.plan.layout.origin.lat_deg * 1e7) and "origin" in dict(bench.notes)


@pytest.mark.parametrize(
    ("vision", "receiver", "may_arm", "text"),
    [
        (11, None, False, "with --arm, Covey would set its global origin"),
        (11, (1, 99_000), True, "no position estimate"),
        (0, None, True, "no position estimate"),
    ],
    ids=["without --arm", "a receiver that is yet to fix", "optical flow"],
)
def test_no_origin_is_set_where_it_could_be_wrong_or_was_not_asked_for(vision, receiver, may_arm, text):
    px4 = MockPx4(EKF2_EV_CTRL=vision)
    px4.flags, px4.receiver = ONLY_LOCAL, receiver
    with pytest.raises(Refused, match=text):
        Bench(px4, may_arm=may_arm, ready_timeout_s=20).prepare()
    assert px4.flags == ONLY_LOCAL


@pytest.mark.parametrize(("override", "told"), [(0, "to 2"), (1, "to 3"), (3, "")])
def test_safety_pilots_are_told_when_the_sticks_will_not_take_over(override, told):
    notes = Bench(MockPx4(COM_RC_OVERRIDE=override)).prepare().notes
    assert [text[-4:] for kind, text in notes if kind == "sticks"] == ([told] if told else [])


@pytest.mark.parametrize("version", [0x010F04FF, 0x010E00C0])
def test_an_old_release_is_refused_before_anything_is_changed(version):
    px4 = MockPx4(version=version)
    before = dict(px4.intervals_us)
    with pytest.raises(Refused, match=r"PX4 v1\.1[45]\.\d, and Covey needs v1\.16"):
        Bench(px4).prepare()
    assert px4.intervals_us == before


@pytest.mark.parametrize(
    ("version", "doubted"),
    [(0x011000FF, False), (0x01110040, False), (0x020000FF, False), (0, True), (0x010F0000, True)],
)
def test_newer_versions_fly_and_a_development_builds_number_is_only_doubted(version, doubted):
    assert ("firmware" in dict(Bench(MockPx4(version=version)).prepare().notes)) == doubted

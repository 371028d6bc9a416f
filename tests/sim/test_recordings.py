"""The embedded autopilot hears what real PX4 heard, at the same times, and must answer as it did."""

import csv
from collections import defaultdict
from functools import cache
from itertools import groupby

import pytest
from pymavlink.dialects.v20 import common as mavlink

from covey_sim.autopilot.fleet import Fleet
from covey_sim.autopilot.parameters import DEFAULTS
from covey_sim.physics.embedded import EmbeddedPhysics

AS_IN_SITL = {"NAV_DLL_ACT": 0, "SIM_BAT_DRAIN": 60, "SIM_BAT_MIN_PCT": 50}
RECORDINGS = {
    "sih_refusals": {},
    "sih_protocol": {},
    "sih_rtl": {},
    "sih_setpoint_loss": {},
    "sih_setpoint_loss_hold": {"COM_OBL_RC_ACT": 5},
    "gz_setpoint_loss": {},
    "gz_flight": {},
    "gz_no_gcs": {"NAV_DLL_ACT": 2},
}
CLIENT = 245
CLOCK = mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED
COMPARED = {0, 1, 22, 77, 244, 245, 253, 345}


def frames(data, stamp_bytes=0):
    """Each MAVLink 2 frame's stamp, sender, message id and bytes. Decoding all of them would take seconds."""
    at = stamp_bytes
    while at < len(data):
        end = at + 12 + data[at + 1] + 13 * (data[at + 2] & 1)
        stamp_s = int.from_bytes(data[at - stamp_bytes : at]) / 1e6
        yield stamp_s, data[at + 5], int.from_bytes(data[at + 7 : at + 10], "little"), data[at:end]
        at = end + stamp_bytes


def decode(frame):
    return mavlink.MAVLink(None).decode(bytearray(frame))


@cache
def replay(folder, name):
    """What PX4 and the embedded autopilot said: each message type's list of times and messages."""
    px4, embedded, sent = defaultdict(list), defaultdict(list), []
    offset_s = None
    for stamp_s, system, message_id, frame in frames((folder / f"{name}.tlog").read_bytes(), 8):
        if message_id == CLOCK:
            offset_s = int.from_bytes(frame[10:14], "little") / 1000 - stamp_s
        elif offset_s is not None and system == CLIENT:
            sent.append((stamp_s + offset_s, frame))
        elif offset_s is not None and message_id in COMPARED:
            message = decode(frame)
            px4[message.get_type()].append((stamp_s + offset_s, message))

    boot_s = 4.3 if name.startswith("sih") else 7.1
    fleet = Fleet(EmbeddedPhysics([[0, 0, 0]]), boot_s=boot_s, parameters=AS_IN_SITL | RECORDINGS[name])
    while fleet.time_s < px4["SYS_STATUS"][-1][0] + 0.2:
        while sent and sent[0][0] <= fleet.time_s + 0.05:
            fleet.receive(0, sent.pop(0)[1])
        for _, _, message_id, frame in frames(fleet.step()[0]):
            if message_id in COMPARED:
                message = decode(frame)
                embedded[message.get_type()].append((fleet.time_s, message))
    return px4, embedded


def changes(timed, value):
    return [(next(run)[0], key) for key, run in groupby(timed, lambda pair: value(pair[1]))]


def values(timed):
    return [value for _, value in timed]


def flight_state(heartbeat):
    armed = heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED
    return (heartbeat.custom_mode, heartbeat.base_mode, heartbeat.system_status) if armed else None


@pytest.fixture(params=RECORDINGS)
def both(request, shared):
    return replay(shared / "px4", request.param)


def test_every_command_gets_the_same_acks(both):
    # Within one instant PX4's threads answer in any order, so each command is compared by itself.
    px4, embedded = (
        sorted(
            ((ack.command, ack.result) for _, ack in said["COMMAND_ACK"] if ack.target_system == CLIENT),
            key=lambda ack: ack[0],
        )
        for said in both
    )
    assert px4
    assert embedded == px4


def test_it_flies_through_the_same_modes_at_the_same_times(both):
    px4, embedded = (changes(said["HEARTBEAT"], flight_state)[1:] for said in both)
    assert values(embedded) == values(px4)
    for (px4_s, state), (embedded_s, _) in zip(px4, embedded, strict=True):
        if state:  # heartbeats are a second apart; when it disarms depends on the airframe
            assert embedded_s == pytest.approx(px4_s, abs=1.1)


def test_it_ends_in_the_same_mode_and_readiness(both):
    px4, embedded = (said["HEARTBEAT"][-1][1] for said in both)
    assert (embedded.custom_mode, embedded.system_status) == (px4.custom_mode, px4.system_status)


@pytest.mark.parametrize("name", ["gz_flight", "gz_setpoint_loss"])
def test_take_off_return_and_landing_take_as_long_as_the_x500s(shared, name):
    px4, embedded = (
        changes(said["EXTENDED_SYS_STATE"], lambda message: message.landed_state)[1:]
        for said in replay(shared / "px4", name)
    )
    assert values(embedded) == values(px4) == [2, 4, 1]
    for (px4_s, _), (embedded_s, _), slack_s in zip(px4, embedded, (0.4, 4, 4), strict=True):
        assert embedded_s == pytest.approx(px4_s, abs=slack_s)


def test_the_prearm_bit_follows_the_setpoints_and_an_idle_vehicle_disarms(shared):
    both = replay(shared / "px4", "sih_refusals")
    ready = mavlink.MAV_SYS_STATUS_PREARM_CHECK
    px4, embedded = (
        changes(said["SYS_STATUS"], lambda message: message.onboard_control_sensors_health & ready)[1:]
        for said in both
    )
    assert values(embedded) == values(px4)
    assert [time_s for time_s, _ in embedded] == pytest.approx([time_s for time_s, _ in px4], abs=0.3)
    px4_s, embedded_s = (changes(said["HEARTBEAT"], flight_state)[2][0] for said in both)
    assert embedded_s == pytest.approx(px4_s, abs=1)


def test_parameters_and_intervals_get_the_same_answers(shared):
    def answers(said):
        return (
            [
                (message.param_id, message.param_type, message.param_value)
                for _, message in said["PARAM_VALUE"]
                if message.param_id in DEFAULTS and message.param_id != "MPC_VEL_MANUAL"
            ],
            [(message.param_id, message.error) for _, message in said["PARAM_ERROR"]],
            [(message.message_id, message.interval_us) for _, message in said["MESSAGE_INTERVAL"]],
        )

    px4, embedded = map(answers, replay(shared / "px4", "sih_protocol"))
    assert all(px4)
    assert embedded == px4


def test_texts_wait_for_a_ground_station_and_read_the_same(shared):
    px4, embedded = (said["STATUSTEXT"] for said in replay(shared / "px4", "gz_no_gcs"))
    assert [(m.severity, m.text, m.chunk_seq) for _, m in embedded] == [
        (m.severity, m.text, m.chunk_seq) for _, m in px4
    ]
    assert embedded[0][0] == pytest.approx(px4[0][0], abs=0.5)


def test_step_responses_are_within_a_fifth_of_the_x500s(shared, step_responses):
    measured = step_responses(EmbeddedPhysics([[0, 0, 0]]))
    with (shared / "px4/step_metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["simulator"] == "gz"]
    assert len(rows) == len(measured)
    for row in rows:
        ours = measured[row["kind"], row["axis"], float(row["step"])]
        for name in ("rise_10_90_s", "time_to_90_s", "peak_accel_m_s2", "peak_speed_m_s"):
            assert ours[name] == pytest.approx(float(row[name]), rel=0.2), (row, name)
        assert ours["peak_tilt_deg"] == pytest.approx(float(row["peak_tilt_deg"]), rel=0.2, abs=0.5)
        assert ours["overshoot_percent"] == pytest.approx(float(row["overshoot_percent"]), abs=10)

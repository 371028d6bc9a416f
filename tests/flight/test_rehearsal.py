import numpy as np
import pytest

import covey
import covey_sim
from covey.policy.radio import Radio
from covey.recordings.log import read_flight
from covey_flight.onboard.messages import Command
from flight import records
from flight.central import central_pass


def test_a_rehearsal_flies_as_trained_and_writes_the_whole_folder(covey_cli, tmp_path):
    status, printed, _ = covey_cli("rehearse", "coverage", "--out", tmp_path, "--episodes", 2, "--seed", 5)
    flown = records.summary(tmp_path)
    assert (status, flown["completed"], flown["landed"], flown["fence_violations"]) == (0, True, 4, 0)
    trained = covey.evaluate("coverage", episodes=2, seed=5).metrics["support"]
    assert flown["reference_metrics"]["support"] == pytest.approx(trained)
    assert flown["metrics"]["support"] > 0.93 * trained
    assert flown["min_separation_m"] > 1.5 and flown["messages_used_share"] == 1
    assert "flown" in printed and "±" in printed and str(tmp_path / "report.html") in printed
    assert {"flight.mcap", "report.html", "vehicle_3.tlog"} <= {path.name for path in tmp_path.iterdir()}
    track = records.tracks(tmp_path, 2)
    assert track[0, 3] == track[-1, 3] == 0 and np.diff(track[:, 0]).max() < 0.11


@pytest.mark.parametrize("height_m", [10, 10.2, 10.4, 10.6])
def test_the_autopilots_landing_begins_only_after_the_jolt_of_touching_down(tmp_path, height_m):
    """The heights move the touchdown through the second between heartbeats."""
    covey_sim.rehearse(
        "coverage",
        tmp_path,
        rules={"vehicles": 1, "max_steps": 1, "flight": {"metres_per_unit": 100, "base_height_m": height_m}},
    )
    sinking = []
    for message in records.tlog(tmp_path / "vehicle_0.tlog"):
        if message.get_type() == "LOCAL_POSITION_NED":
            sinking.append(message.vz)
        if message.get_type() == "COMMAND_LONG" and (message.command, message.param3) == (176, 6):
            assert max(sinking) > 1 and np.abs(sinking[-3:]).max() < 0.3
            return
    pytest.fail("AUTO.LAND was never asked for")


def test_the_same_seed_gives_the_same_flight(tmp_path):
    for name in "ab":
        covey_sim.rehearse("coverage", tmp_path / name, rules={"max_steps": 3}, loss=0.3, wind=4)
    assert (tmp_path / "a/tracks.csv").read_text() == (tmp_path / "b/tracks.csv").read_text()


@pytest.mark.parametrize(
    "radio", [Radio(), Radio(loss=0.4, delay_ms=60, jitter_ms=250)], ids=["clear", "poor"]
)
def test_each_vehicle_takes_the_action_of_the_centralised_pass(stage, radio):
    rehearsal = stage(steps=12, radio=radio)
    flown = rehearsal.run()
    episode = read_flight(rehearsal.out).episode(0)
    assert [
        central_pass(episode, step, radio).action.tolist() for step in range(12)
    ] == episode.actions.tolist()
    assert (flown["messages_used_share"] == 1) == radio.perfect


def test_a_delayed_message_delays_the_action(stage):
    def moves_after_s(delay_ms):
        rehearsal = stage(steps=1, radio=Radio(delay_ms=delay_ms))
        while not rehearsal.vehicles[0].pilot.leg:
            rehearsal.step()
        return rehearsal.fleet.time_s - rehearsal.vehicles[0].agent.observation.time_s

    assert moves_after_s(0) == 0
    assert moves_after_s(200) == pytest.approx(0.2 * covey.Policy("coverage").layers)


@pytest.mark.parametrize(("policy", "flags"), [("escort", {"vehicles": 8, "steps": 25}), ("taxi", {})])
def test_a_grid_task_is_flown_cell_for_cell(stage, policy, flags):
    flown = stage(policy, **flags).run()
    assert flown["completed"]
    assert flown["metrics"]["return"] == pytest.approx(flown["reference_metrics"]["return"], rel=0.1)


def test_a_policys_memory_is_fed_back_and_is_wiped_between_episodes(stage):
    rehearsal, policy = stage("relay", episodes=2, steps=6), covey.Policy("relay")
    assert policy.state_size and rehearsal.run()["completed"]
    for episode in read_flight(rehearsal.out).episodes():
        state = None
        for observation, flown in zip(episode.observations, episode.actions, strict=False):
            action, state, _ = policy.run(observation, state)
            assert flown == pytest.approx(action, abs=1e-5)
        moves = np.diff(episode.positions, axis=0)
        assert moves == pytest.approx(
            policy.spec.motion.after(episode.positions[:-1], episode.actions) - episode.positions[:-1],
            abs=0.06,
        )


def test_a_site_moves_the_flight_sets_the_autopilots_fence_and_gets_its_vehicles_back(stage, root):
    rehearsal = stage(site=root / "examples/site/site.toml", steps=2, vehicles=2)
    flown = rehearsal.run()
    assert flown["completed"] and flown["fence_violations"] == 0
    for vehicle in range(2):
        track = records.tracks(rehearsal.out, vehicle)
        assert tuple(track[0, 1:3]) in [pytest.approx(pad, abs=0.01) for pad in rehearsal.plan.layout.pads]
        assert track[-1, 1:] == pytest.approx(track[0, 1:], abs=0.5)
    messages = records.tlog(rehearsal.out / "vehicle_1.tlog")
    corners = [(each.x / 1e7, each.y / 1e7) for each in messages if getattr(each, "command", 0) == 5001]
    layout = rehearsal.plan.layout
    assert np.column_stack(layout.origin.to_enu(*np.transpose(corners))) == pytest.approx(
        np.array(layout.fence.keep_in.vertices), abs=0.02
    )
    assert [each.type for each in messages if each.get_type() == "MISSION_ACK"] == [0]


def test_a_wider_separation_holds_from_the_pads_on_against_vehicles_that_hunt_each_other(stage, own_policy):
    flights = (
        stage(own_policy, task="benchmarks.safety_hunt:Hunt", steps=20, separation=m) for m in (2.5, 12)
    )
    usual, wide = (rehearsal.run()["min_separation_m"] for rehearsal in flights)
    assert usual < 6 and wide > 11


def test_a_hold_stops_the_swarm_and_the_tasks_clock(stage):
    rehearsal = stage(steps=4, position_error=0)
    mission, physics = rehearsal.mission, rehearsal.fleet.physics
    assert mission.hold() and mission.resume()  # both are refused on the ground

    def fly(seconds):
        for _ in range(round(10 * seconds)):
            rehearsal.step()
        return physics.position_enu_m.copy()

    while mission.command is not Command.TASK:
        rehearsal.step()
    fly(3)
    assert mission.hold() is None
    assert fly(6) == pytest.approx(fly(6), abs=0.1) and mission.episodes.task.steps[0] == 1
    assert mission.resume() is None
    assert rehearsal.run()["completed"]
    moves_m = 100 * np.linalg.norm(np.diff(read_flight(rehearsal.out).episode(0).positions, axis=0), axis=-1)
    assert moves_m.max() < 4.6


def test_a_users_own_task_flies_only_when_the_user_names_it(covey_cli, own_policy, tmp_path):
    flags = (own_policy, "--out", tmp_path / "out", "--set", "rules.max_steps=2")
    status, _, error = covey_cli("rehearse", *flags)
    assert status == 2 and "--task" in error
    assert covey_cli("rehearse", *flags, "--task", "benchmarks.safety_hunt:Hunt")[0] == 0


@pytest.mark.gazebo
def test_a_rehearsal_in_gazebo_flies_as_trained(tmp_path):
    flown = covey_sim.rehearse("coverage", tmp_path, physics="gazebo", rules={"max_steps": 10})
    assert flown["completed"] and flown["physics"] == "gazebo"
    assert flown["metrics"]["support"] > 0.9 * flown["reference_metrics"]["support"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "flags", "share"),
    [
        ("coverage", {"episodes": 10}, 0.97),
        ("relay", {"episodes": 10}, 0.95),
        ("taxi", {"episodes": 10}, 0.95),
        ("escort", {}, 0.9),
    ],
)
def test_each_shipped_policy_keeps_its_score_in_flight(tmp_path, policy, flags, share):
    flown = covey_sim.rehearse(policy, tmp_path, **flags)
    name = flown["headline"]
    assert flown["completed"] and flown["metrics"][name] >= share * flown["reference_metrics"][name]

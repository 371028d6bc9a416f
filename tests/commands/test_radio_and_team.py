"""A radio file is checked against the team, and what is stored stays usable."""

import shutil

import pytest

import covey
from commands.refusals import assert_refused
from covey.runs.config import resolve
from covey.runs.train import check_partitions
from covey.sweeps.plan import Trial
from covey.sweeps.workers import train_trial

STRAY = {"partitions": [{"vehicles": [1, 4]}]}
CAUSE = "names vehicle 4, but the team is 0 to 3"
TINY = {"steps": 80, "score_episodes": 2, "curve_episodes": 2, "curve_points": 1, "workers": 1}
TINY["settings"] = {"num_envs": 8, "horizon": 10, "hidden": 8, "minibatches": 2}


def test_a_partition_must_name_vehicles_of_the_team(covey_cli, tmp_path):
    (radio := tmp_path / "radio.toml").write_text("partitions = [{ vehicles = [1, 4] }]")
    out = tmp_path / "out"
    for command, *flags in (["eval"], ["explain"], ["train", "--out", out], ["rehearse", "--out", out]):
        assert_refused(covey_cli(command, "coverage", "--radio", radio, *flags), CAUSE)
    with pytest.raises(covey.InputError, match=CAUSE):
        covey.sweep("coverage", out, radio=STRAY)
    assert not out.exists()
    assert covey_cli("eval", "coverage", "--radio", radio, "--vehicles", 5, "--episodes", 1)[0] == 0


def test_a_partition_need_only_suit_a_curriculums_largest_team():
    def curriculum(*teams):
        stages = [{"steps": 5, "rules": {"vehicles": team}} for team in teams]
        return resolve({"task": "coverage", "radio": STRAY, "stages": stages})

    check_partitions(curriculum(2, 5))
    with pytest.raises(covey.InputError, match=CAUSE):
        check_partitions(curriculum(2, 3))


def test_a_stored_sweeps_run_with_a_stray_partition_starts_resumes_and_opens(tmp_path):
    assert train_trial(Trial(tmp_path, {"task": "coverage", "radio": STRAY} | TINY)) is None
    (tmp_path / "policy.onnx").unlink()
    policy = covey.train("coverage", tmp_path, resume=True, quiet=True)
    assert policy.info.config["radio"]["partitions"][0]["vehicles"] == [1, 4]
    assert covey.evaluate(tmp_path, episodes=2).metrics == policy.info.score


def test_the_link_to_the_ground_is_no_part_of_a_run(covey_cli, small_run, tmp_path):
    (radio := tmp_path / "radio.toml").write_text("[ground]\nrange_m = 300")
    shown = covey_cli("train", "coverage", "--show-config", "--radio", radio)
    assert shown == covey_cli("train", "coverage", "--show-config")
    run = shutil.copytree(small_run, tmp_path / "run")
    assert covey_cli("train", "coverage", "--out", run, "--resume", "--radio", radio)[0] == 0

import pytest

from covey.errors import InputError
from covey.runs.records import find_runs, read_config, steps_logged


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_record_without_workers_is_of_one(tmp_path):
    write(tmp_path, {"config.toml": 'task = "coverage"\nalgo = "ppo"'})
    assert read_config(tmp_path) == {"task": "coverage", "algo": "ppo", "workers": 1}


def test_another_programs_config_is_refused(tmp_path):
    write(tmp_path, {"config.toml": 'title = "my blog"'})
    with pytest.raises(InputError, match="not a run's config"):
        read_config(tmp_path)


def test_a_curriculum_in_its_first_stage_has_progress_but_is_no_run_to_compare(tmp_path):
    assert steps_logged(tmp_path) == 0
    write(
        tmp_path, {"config.toml": "", "stage-1/config.toml": "", "stage-1/curves.csv": "step,seconds\n30,1"}
    )
    assert (steps_logged(tmp_path), list(find_runs(tmp_path))) == (30, [])
    write(tmp_path, {"curves.csv": "step,seconds\n5,1"})
    assert (steps_logged(tmp_path), list(find_runs(tmp_path))) == (35, [tmp_path])


def test_a_released_record_given_as_a_config_keeps_its_optimizer(root):
    from covey.config import read_toml
    from covey.runs.config import resolve

    records = [read_toml(path) for path in (root / "tests").glob("*/released/**/config.toml")]
    of_ppo = [record for record in records if (record["task"], record["algo"]) == ("coverage", "ppo")]
    assert {resolve(record).settings["optimizer"] for record in of_ppo} == {"adam"}
    assert resolve({"task": "coverage"}).settings["optimizer"] == "soap"

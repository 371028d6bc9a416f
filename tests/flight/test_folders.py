"""A flight's folder loses nothing, and a failed write ends no flight."""

import json

import pytest

import covey_sim
from covey.errors import InputError
from covey_flight.plan import changed_parameters_file
from covey_sim.swarm import Options, describe

SHORT = {"vehicles": 1, "rules": {"max_steps": 1}}


def test_a_folder_that_a_live_flight_uses_is_not_overwritten(tmp_path):
    with describe("coverage", Options(**SHORT)).move_into(tmp_path, overwrite=False):
        with pytest.raises(InputError, match="still using"):
            covey_sim.rehearse("coverage", tmp_path, overwrite=True, **SHORT)
        assert (tmp_path / "swarm.json").exists()
    assert covey_sim.rehearse("coverage", tmp_path, overwrite=True, **SHORT)["completed"]


def test_overwrite_keeps_the_parameters_that_a_vehicle_has_not_got_back(tmp_path):
    covey_sim.rehearse("coverage", tmp_path, **SHORT)
    saved = changed_parameters_file(tmp_path, 0)
    saved.write_text(json.dumps({"COM_OBL_RC_ACT": 3}))
    with pytest.raises(InputError, match="COM_OBL_RC_ACT"):
        covey_sim.rehearse("coverage", tmp_path, overwrite=True, **SHORT)
    assert saved.exists() and (tmp_path / "report.html").exists()


def test_a_folder_of_other_things_is_left_as_it_was(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        covey_sim.rehearse("coverage", tmp_path, overwrite=True, **SHORT)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_staged_fault_that_never_comes_is_said(covey_cli, tmp_path):
    flags = ("--out", tmp_path, "--set", "rules.max_steps=1", "--fault", "kill:0@99999")
    assert "ended before the staged fault kill:0@99999" in covey_cli("rehearse", "coverage", *flags)[1]

"""No file is replaced unasked, and none is left half written."""

import shutil

import numpy as np
import pytest

import covey
from commands.refusals import assert_refused
from covey.files import atomic, write_atomic

# Each names input that does not exist, so a refusal of the output shows that no work had started.
WRITERS = {
    "trace.npz": ["eval", "missing.onnx", "--trace"],
    "picture.png": ["explain", "missing.onnx", "--out"],
    "exported.onnx": ["export", "missing", "--out"],
    "wrapped.onnx": ["wrap", "missing.onnx", "--task", "taxi", "--out"],
    "page.html": ["report", "missing", "--out"],
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_the_way_is_refused_before_the_work(covey_cli, tmp_path, name):
    (file := tmp_path / name).write_text("mine")
    assert_refused(covey_cli(*WRITERS[name], file), "--overwrite")
    assert_refused(covey_cli(*WRITERS[name], file / name), "is not a folder that you can write to")
    assert_refused(covey_cli(*WRITERS[name], file, "--overwrite"), "missing")
    assert file.read_text() == "mine"


@pytest.mark.parametrize("command", ["train", "dataset", "sweep"])
def test_a_users_folder_or_file_is_never_taken_for_output(covey_cli, tmp_path, command):
    (file := tmp_path / "notes.txt").write_text("mine")
    assert_refused(covey_cli(command, "relay", "--out", tmp_path), "not empty")
    assert_refused(covey_cli(command, "relay", "--out", file), "cannot make the folder")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_trace_is_replaced_when_asked(covey_cli, tmp_path):
    (file := tmp_path / "trace.npz").write_text("mine")
    assert covey_cli("eval", "coverage", "--episodes", 2, "--trace", file, "--overwrite")[0] == 0
    with np.load(file) as trace:
        assert len(trace["positions"]) == 2


def test_a_named_report_is_replaced_only_when_asked(small_run, tmp_path):
    page = covey.report(small_run, out=tmp_path / "kept.html").page
    with pytest.raises(covey.InputError, match="--overwrite"):
        covey.report(small_run, out=page, metric="overlap")
    before = page.read_bytes()
    covey.report(small_run, out=page, metric="overlap", overwrite=True)
    assert page.read_bytes() != before


def test_resume_does_not_train_over_a_policy_whose_checkpoint_is_gone(covey_cli, small_run, tmp_path):
    run = shutil.copytree(small_run, tmp_path / "run")
    (run / "checkpoint.safetensors").unlink()
    assert_refused(covey_cli("train", "coverage", "--out", run, "--resume"), "no checkpoint")
    assert (run / "policy.onnx").read_bytes() == (small_run / "policy.onnx").read_bytes()


def test_writers_at_the_same_time_share_no_scratch_file(tmp_path):
    path = tmp_path / "shared.txt"
    with atomic(path) as slow:
        slow.write_text("slow")
        write_atomic(path, "quick")
        assert path.read_text() == "quick"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["slow"]


def test_a_file_gets_the_usual_permissions_and_may_have_the_longest_name(tmp_path):
    (plain := tmp_path / "plain").touch()
    write_atomic(path := tmp_path / ("n" * 255), "")
    assert path.stat().st_mode == plain.stat().st_mode


def test_resume_clears_what_a_killed_writer_left(small_run, tmp_path):
    run = shutil.copytree(small_run, tmp_path / "run")
    (left := run / ".0123456789abcdef.partial").touch()
    covey.train("coverage", run, resume=True, quiet=True)
    assert not left.exists()

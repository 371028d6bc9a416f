import json
import shutil

import onnx
import pytest

from commands.refusals import assert_refused


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "stepz=5"], "unknown key stepz (did you mean steps?)"),
        (["--set", "settings.lr=-1"], "settings.lr = -1"),
        (["--set", "settings.lr=nan"], "finite"),
        (["--set", "settings.entropy=1e300"], "settings.entropy = 1e+300"),
        (["--set", "rules.vehicels=3"], "unknown key rules.vehicels"),
        (["--set", "rules=3"], "rules = 3"),
        (["--set", "lr"], "KEY=VALUE"),
        (["--steps", "0"], "steps = 0"),
        (["--steps", "many"], "--steps"),
        (["--loss", "1.5"], "radio.loss = 1.5"),
        (["--vehicles", "5000"], "rules.vehicles = 5000"),
        (["--algo", "sac"], "unknown algorithm"),
        (["--preset", "best"], "no preset 'best'"),
        (["--device", "tpu"], "device"),
        (["--device", "cuda:99"], "no such device"),
        (["--config", "missing.toml"], "cannot read missing.toml"),
        (["--init-from", "nowhere"], "is not a run"),
        (["--colour"], "--colour"),
    ],
)
def test_train_names_the_cause_and_leaves_nothing_behind(covey_cli, tmp_path, arguments, cause):
    assert_refused(covey_cli("train", "coverage", "--out", tmp_path / "run", *arguments), cause)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--episodes", "0"], "episodes = 0"),
        (["--seed", "-1"], "seed = -1"),
        (["--loss", "2"], "radio.loss = 2"),
        (["--vehicles", "0"], "rules.vehicles = 0"),
        (["--set", "rules.battery_kwh=100"], "does not fit"),
        (["--trace", "notes.txt"], ".npz"),
    ],
)
def test_eval_names_the_cause(covey_cli, arguments, cause):
    assert_refused(covey_cli("eval", "coverage", *arguments), cause)


def test_a_config_file_may_have_a_bom_and_windows_line_ends(covey_cli, tmp_path):
    (tmp_path / "run.toml").write_bytes(b"\xef\xbb\xbfseed = 7\r\n[settings]\r\nlr = 0.5\r\n")
    status, shown, _ = covey_cli("train", "coverage", "--config", tmp_path / "run.toml", "--show-config")
    assert status == 0
    assert "seed = 7" in shown
    assert "lr = 0.5" in shown


@pytest.mark.parametrize("keep", [0, 0.01, 0.5, 0.999])
def test_a_truncated_policy_is_refused(covey_cli, root, tmp_path, keep):
    whole = (root / "policies/coverage.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: int(len(whole) * keep)])
    assert_refused(covey_cli("eval", tmp_path / "cut.onnx"), "truncated")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (None, "not a Covey policy"),
        ({"covey.format_version": "99"}, "policy format 99"),
        ({"covey.spec": "{"}, "damaged"),
        ({"covey.task": json.dumps("planted:task")}, "name it with --task"),
    ],
)
def test_a_foreign_or_altered_model_is_refused(covey_cli, root, tmp_path, monkeypatch, changes, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    model = onnx.load(root / "policies/coverage.onnx")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | changes if changes else {})
    onnx.save(model, "other.onnx")
    assert_refused(covey_cli("eval", "other.onnx"), cause)
    assert not (tmp_path / "imported").exists()


def test_a_truncated_checkpoint_is_refused(covey_cli, small_run, tmp_path):
    run = shutil.copytree(small_run, tmp_path / "run")
    checkpoint = run / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert_refused(covey_cli("export", run, "--out", tmp_path / "policy.onnx"), "truncated")
    assert_refused(covey_cli("train", "coverage", "--out", run, "--resume"), "truncated")


def test_an_unfinished_run_is_not_a_policy(covey_cli, small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(covey_cli("eval", tmp_path), "a folder with no policy.onnx")
    # The shipped policy of this name must not stand in for it.
    shutil.copytree(small_run, "coverage", ignore=shutil.ignore_patterns("policy.onnx"))
    for command, *flags in (["eval"], ["explain"], ["rehearse", "--out", "flight"]):
        assert_refused(covey_cli(command, "coverage", *flags), "unfinished: resume or export it")


def test_earlier_output_is_not_overwritten_unasked(covey_cli, small_run):
    before = {file: file.read_bytes() for file in small_run.iterdir()}
    assert_refused(covey_cli("train", "coverage", "--out", small_run), "--resume or --overwrite")
    assert_refused(covey_cli("train", "coverage", "--out", small_run, "--resume", "--seed", 5), "seed = 5")
    assert_refused(covey_cli("export", small_run, "--out", small_run / "policy.onnx"), "already exists")
    assert before == {file: file.read_bytes() for file in small_run.iterdir()}


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
def test_a_folder_that_is_not_a_run_is_never_emptied(covey_cli, tmp_path, flag):
    (tmp_path / "policy.onnx").write_text("mine")
    assert_refused(covey_cli("train", "coverage", "--out", tmp_path, flag), "not empty")
    assert (tmp_path / "policy.onnx").read_text() == "mine"

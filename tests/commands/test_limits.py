"""Input that is too deep or too large is refused by name."""

import json

import onnx
import pytest
import safetensors.numpy

import covey
from commands.refusals import assert_refused
from covey.config import flattened
from covey.tasks.registry import BUILT_IN, make_task

DEEP_LIST = "[" * 3000 + "]" * 3000
DEEP_KEY = ".".join("a" * 1500)
BEYOND_LIMITS = {
    "lists": (f"rules={DEEP_LIST}", "nested too deeply"),
    "tables": ("rules=" + "{a=" * 3000 + "1" + "}" * 3000, "nested too deeply"),
    "dotted key": (f"rules.{DEEP_KEY}=1", "nested too deeply"),
    "past 64 bits": (f"rules.targets={2**70}", "rules.targets is too large"),
    "past Python's digits": ("rules.targets=" + "7" * 5000, "too large"),
    "hexadecimal": ("rules.targets=0x" + "f" * 5000, "too large"),
}


@pytest.mark.parametrize("case", BEYOND_LIMITS)
def test_toml_is_limited_in_every_file_and_flag(covey_cli, tmp_path, case):
    text, cause = BEYOND_LIMITS[case]
    (file := tmp_path / "given.toml").write_text(text)
    for flag, value in (("--site", file), ("--radio", file), ("--set", text)):
        assert_refused(covey_cli("eval", "coverage", flag, value), cause)
    assert_refused(covey_cli("train", "coverage", "--config", file, "--out", tmp_path / "run"), cause)
    assert_refused(covey_cli("sweep", "coverage", "--grid", text, "--out", tmp_path / "sweep"), cause)


@pytest.mark.parametrize(("depth", "cause"), [(400, "nested too deeply"), (3000, "damaged")])
def test_deep_json_in_a_policy_is_refused(covey_cli, root, tmp_path, depth, cause):
    model = onnx.load(root / "policies/coverage.onnx")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, metadata | {"covey.rules": '{"a":' * depth + "1" + "}" * depth})
    onnx.save(model, tmp_path / "deep.onnx")
    assert_refused(covey_cli("eval", tmp_path / "deep.onnx"), cause)


def test_deep_json_in_a_checkpoint_or_a_data_set_is_refused(covey_cli, tmp_path):
    metadata = {"format_version": "2", "state": DEEP_LIST}
    safetensors.numpy.save_file({}, tmp_path / "checkpoint.safetensors", metadata)
    assert_refused(covey_cli("export", tmp_path, "--out", tmp_path / "policy.onnx"), "damaged")
    (tmp_path / "metadata.json").write_text(DEEP_LIST)
    assert_refused(covey_cli("train", "data", "--dataset", tmp_path, "--show-config"), "damaged")


@pytest.mark.parametrize(
    ("corner", "cause"), [("7" * 5000, "malformed"), (DEEP_LIST, "nested too deeply")], ids=len
)
def test_a_site_in_json_is_limited(covey_cli, tmp_path, corner, cause):
    field = {"type": "Polygon", "coordinates": [[[8, 47], [8.01, 47], ["CORNER", 47.01], [8, 47]]]}
    (tmp_path / "field.geojson").write_text(json.dumps(field).replace('"CORNER"', corner))
    assert_refused(covey_cli("eval", "coverage", "--site", tmp_path / "field.geojson"), cause)


@pytest.mark.parametrize("task", BUILT_IN)
def test_no_rule_takes_a_number_that_would_overflow(covey_cli, task):
    for key, default in flattened(make_task(task).rules.model_dump()).items():
        if type(default) in (int, float):
            for value in (1e300, -1e300, 2**62):
                assert_refused(covey_cli("eval", task, "--set", f"rules.{key}={value}"), f"rules.{key}")


@pytest.mark.parametrize(
    ("task", "rules"),
    [
        ("coverage", {"aircraft": {"induced_speed_m_s": 1e-300}}),
        ("relay", {"link_range": 1e-320}),
        ("escort", {"escort_radius": 1e-320}),
    ],
)
def test_no_rule_divides_by_next_to_nothing(task, rules):
    with pytest.raises(covey.InputError, match=next(iter(flattened(rules)))):
        covey.make(task, **rules)


@pytest.mark.parametrize(
    "text", [f"burst_steps = {2**63}", f"partitions = [{{vehicles = [0], steps = {2**63}}}]"]
)
def test_a_radio_counts_steps_within_limits(covey_cli, tmp_path, text):
    (tmp_path / "radio.toml").write_text(text)
    assert_refused(covey_cli("eval", "coverage", "--radio", tmp_path / "radio.toml"), f"steps = {2**63}")

"""Sweeps that earlier versions wrote, each stopped in the second of its three seeds."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import covey
from covey.config import read_toml
from covey.runs.config import resolve
from covey.runs.records import read_curves, read_run
from covey.sweeps.plan import Plan


@pytest.mark.parametrize("commit", ["74f55f4", "28be063"])
def test_a_stored_sweep_opens_and_resumes(tmp_path, commit):
    folder = shutil.copytree(Path(__file__).with_name("released") / commit, tmp_path / "sweep")
    finished, stopped, not_begun = (folder / f"runs/1-lr=0.002/seed-{seed}" for seed in range(3))
    [row] = covey.report(folder).data["tasks"][0]["variants"]
    assert (row["runs"], row["unfinished"]) == ([str(finished)], [str(stopped)])
    policy, curves = (finished / "policy.onnx").read_bytes(), read_curves(stopped)

    [row] = covey.sweep("coverage", folder, resume=True, workers=1, quiet=True).data["tasks"][0]["variants"]
    assert (len(row["runs"]), row["unfinished"]) == (3, [])
    assert (finished / "policy.onnx").read_bytes() == policy
    # A run that had started again would have logged other times.
    np.testing.assert_array_equal(read_curves(stopped)["seconds"][:1], curves["seconds"][:1])
    assert read_run(finished).config["settings"].items() <= read_run(not_begun).config["settings"].items()


def test_a_variant_that_had_not_begun_gets_the_presets_that_its_siblings_had(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("released") / "28be063", tmp_path / "sweep")
    plan = Plan.read(folder).model_copy(update={"grid": {"settings.lr": [0.002, 0.005]}})
    begun, waiting = (resolve(config) for _, config in plan.variants(folder))
    assert list(waiting.differences(begun)) == [("settings.lr", 0.005)]


@pytest.mark.parametrize("file", ["sweep.toml", "runs/1-lr=0.002/seed-0/config.toml"])
def test_a_stored_sweep_cannot_make_covey_import_code(tmp_path, file):
    folder = shutil.copytree(Path(__file__).with_name("released") / "28be063", tmp_path / "sweep")
    table = read_toml(folder / file)
    table.get("config", table)["algo"] = "planted:Learner"
    (folder / file).write_text(tomli_w.dumps(table))
    with pytest.raises(covey.InputError, match=r"'planted:Learner'.*(trust|not in the sweep's plan)"):
        covey.sweep("coverage", folder, resume=True, quiet=True)

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from covey.intervals import estimate, interquartile_interval, interquartile_mean
from covey.reports.report import report
from reports.written_runs import write_run

MARKUP = '<a href="x">one</a></script><img src=x>'


def variants(*folders, **options):
    return report(*folders, **options).data["tasks"][0]["variants"]


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys_trimmed_mean(values):
    assert interquartile_mean(np.array(values)) == pytest.approx(stats.trim_mean(values, 0.25), abs=1e-9)


def test_intervals_hold_the_true_value_about_as_often_as_they_say():
    samples = np.random.default_rng(0).normal(size=(300, 10))
    assert 0.92 < np.mean([abs(mean) < half for mean, half in map(estimate, samples)]) < 0.98
    assert np.mean([low < 0 < high for low, high in map(interquartile_interval, samples)]) > 0.88


def test_seeds_are_pooled_and_an_unfinished_run_is_counted_but_not_scored(tmp_path, covey_cli):
    scores = [0.0, 0.6, 0.7, 0.8, 0.9]
    for seed, support in enumerate(scores):
        write_run(
            tmp_path / f"a/seed-{seed}", support, seed, steps=(80, 200) if seed else (100, 200), threads=seed
        )
    write_run(tmp_path / "a/seed-9", 0.1, 9, steps=(100,), finished=False)
    [row] = json.loads(covey_cli("report", tmp_path, "--json")[1])["tasks"][0]["variants"]
    assert (len(row["runs"]), len(row["unfinished"])) == (5, 1)
    assert (row["scores"]["support"]["mean"], row["interquartile_mean"]) == pytest.approx((0.6, 0.7))
    assert row["curves"]["eval"]["mean"] == pytest.approx([0.3, 0.6])
    assert row["curves"]["eval"]["half_width"][1] == pytest.approx(stats.sem(scores) * stats.t.ppf(0.975, 4))
    assert "5 (+1 unfinished)   0.600 ± 0.439   0.700 [" in covey_cli("report", tmp_path)[1]


def test_variants_are_named_by_what_tells_them_apart(tmp_path):
    write_run(tmp_path / "a", 0.5, settings={"lr": 0.1, "epochs": 2})
    write_run(tmp_path / "b", 0.5, settings={"lr": 0.2, "epochs": 2})
    write_run(tmp_path / "c", 0.5, algo="qmix", settings={"lr": 0.3, "mixer": "qmix"})
    assert [row["label"] for row in variants(tmp_path)] == ["ppo, lr=0.1", "ppo, lr=0.2", "qmix"]


def test_one_seed_twice_is_never_two_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("before", "after"):
        for seed in range(2):
            write_run(tmp_path / name / str(seed), 0.5, seed)
    rows = variants("before", "after", "before")
    assert [(row["label"], len(row["runs"])) for row in rows] == [("ppo, before", 2), ("ppo, after", 2)]
    assert (tmp_path / "comparison.html").exists()


def test_a_curriculum_pays_for_its_earlier_stages(tmp_path):
    write_run(tmp_path / "run", 0.5)
    write_run(tmp_path / "run/stage-1", 0.2, steps=(1000,), finished=False)
    [row] = variants(tmp_path)
    assert (row["curves"]["eval"]["step"], row["seconds"], row["unfinished"]) == ([1100, 1200], 12, [])


def test_a_report_imports_no_module_that_a_run_names(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    write_run(tmp_path / "run", 0.5, task="theirs:Task")
    assert variants(tmp_path / "run")[0]["scores"]["return"]["mean"] == 20


def test_a_report_needs_none_of_the_extras(tmp_path):
    write_run(tmp_path / "run", 0.5)
    script = "import sys, covey; covey.report(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert "plotly" in loaded and not {"torch", "ray", "onnx", "matplotlib", "tensorboard"} & set(loaded)


def test_bad_input_is_named_and_a_users_file_is_kept(tmp_path, covey_cli):
    def refusal(*arguments):
        status, _, error = covey_cli("report", *arguments)
        assert status == 2 and error.count("\n") == 1
        return error

    assert "holds no run" in refusal(tmp_path)
    assert "is not a folder" in refusal(tmp_path / "missing")
    write_run(tmp_path / "run", 0.5)
    assert "choose support, return" in refusal(tmp_path, "--metric", "suport")
    (tmp_path / "report.html").write_text("mine")
    assert "not a Covey report" in refusal(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
    curves = tmp_path / "run/curves.csv"
    curves.write_text(curves.read_text().replace(",", ";"))
    assert "curves.csv is not as Covey wrote it" in refusal(tmp_path / "run")


@pytest.mark.slow
def test_in_a_browser_curves_are_drawn_and_labels_stay_text(tmp_path, browse):
    for seed in range(2):
        write_run(tmp_path / f"a{seed}", 0.5 + seed / 10, seed, dataset=MARKUP)
        write_run(tmp_path / f"b{seed}", 0.7 + seed / 10, seed, dataset="plain")
    script = """
        const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
        const bands = texts(".curves .js-fill").length;
        return [texts("td:first-child"), texts(".legendtext"), bands, texts("img, svg a")];"""
    labels = [f"ppo, dataset={MARKUP}", "ppo, dataset=plain"]
    assert browse(report(tmp_path).page, script) == [labels, labels, 2, []]

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest

import covey
from commands.refusals import assert_refused
from covey.reports import plots
from reports.written_runs import write_run

EPISODES = 6
NAMES = ("steps", "seconds", "final")


@pytest.fixture
def runs(tmp_path):
    for seed in range(2):
        write_run(tmp_path / f"runs/{seed}", 0.5 + seed / 10, seed, score_episodes=EPISODES)
    return tmp_path / "runs"


def texts(svg):
    return [element.text for element in ElementTree.parse(svg).iterfind(".//{*}text")]


def test_figures_have_labelled_axes_and_a_line_for_each_baseline(runs, tmp_path, covey_cli):
    status, output, _ = covey_cli("report", runs, "--figures", tmp_path / "paper", "--format", "svg")
    assert status == 0
    axes = (["training steps", "support"], ["training time (s)", "support"], ["final support"])
    for name, labels in zip(NAMES, axes, strict=True):
        assert f"figure: {(path := tmp_path / f'paper/coverage-support-{name}.svg')}" in output
        assert {*labels, "ppo", "random", "quadrants", "planner"} <= set(texts(path))


def test_baselines_are_scored_and_drawn_on_each_variants_own_rules(tmp_path, monkeypatch):
    teams = {"a": 2, "b": 4}
    for name, vehicles in teams.items():
        write_run(tmp_path / name, 0.5, rules={"vehicles": vehicles}, score_episodes=EPISODES)
    write_run(tmp_path / "c", 0.6, algo="qmix", rules={"vehicles": 4}, score_episodes=EPISODES)
    drawn = []
    monkeypatch.setattr(plots, "_rendered", lambda figure, _: drawn.append(figure) or b"")
    rows = covey.report(tmp_path, figures=tmp_path / "paper").data["tasks"][0]["variants"]
    assert rows[1]["baselines"] == rows[2]["baselines"]
    for row, curves, finals, vehicles in zip(rows[:2], drawn[0].axes, drawn[2].axes, (2, 4), strict=True):
        planner = covey.evaluate("coverage", baseline="planner", vehicles=vehicles, episodes=EPISODES)
        [across], [upright] = (
            [x for x in axes.lines if x.get_label() == "planner"] for axes in (curves, finals)
        )
        scores = {row["baselines"]["planner"], *across.get_ydata(), *upright.get_xdata()}
        assert scores == {planner.metrics["support"]}
        assert curves.get_title() == finals.get_title() == f"vehicles={vehicles}"


def test_a_baseline_that_refuses_the_rules_is_left_out(tmp_path):
    write_run(tmp_path / "run", 0.5, task="taxi", rules={"passengers": 20}, score_episodes=EPISODES)
    [table] = covey.report(tmp_path, metric="return", figures=tmp_path / "paper").data["tasks"]
    assert list(table["variants"][0]["baselines"]) == ["random", "nearest"]


def test_names_stay_text_whatever_the_users_matplotlib_settings(tmp_path):
    names = [r"$\frac{$ $x^2$", "<b>&amp;\x1b"]
    for seed, name in enumerate(names):
        write_run(tmp_path / str(seed), 0.5, dataset=name, algo="_", score_episodes=EPISODES)
    with matplotlib.rc_context({"text.usetex": True}):
        steps, *_ = covey.report(tmp_path, figures=tmp_path / "paper", figure_format="svg").figures
    assert {f"_, dataset={names[0]}", "_, dataset=<b>&amp;"} <= set(texts(steps))


def test_pdfs_embed_their_fonts_and_are_the_same_each_time(runs, tmp_path):
    first, second = (covey.report(runs, figures=tmp_path / name).figures for name in "ab")
    assert [path.name for path in first] == [f"coverage-support-{name}.pdf" for name in NAMES]
    for one, other in zip(first, second, strict=True):
        assert (content := one.read_bytes()) == other.read_bytes()
        assert b"/FontFile2" in content and b"/Type3" not in content


def test_nothing_is_written_if_one_figure_is_in_the_way(runs, tmp_path, covey_cli):
    (mine := tmp_path / "coverage-support-final.pdf").write_text("mine")
    assert_refused(covey_cli("report", runs, "--figures", tmp_path), "--overwrite")
    assert mine.read_text() == "mine" and list(tmp_path.glob("*.pdf")) == [mine]
    assert covey_cli("report", runs, "--figures", tmp_path, "--overwrite")[0] == 0
    assert mine.read_bytes().startswith(b"%PDF")


def test_bad_input_is_named(runs, tmp_path, covey_cli, root):
    paper = ("--figures", tmp_path / "paper")
    assert_refused(covey_cli("report", runs, *paper, "--format", "gif"), "pdf or svg")
    assert_refused(covey_cli("report", runs, "--format", "svg"), "add --figures")
    assert_refused(covey_cli("report", runs, *paper, "--task", "mine:Task"), "none of these runs")
    assert_refused(covey_cli("report", runs, "--figures", runs / "0/curves.csv"), "not a folder")
    flight = shutil.copytree(root / "tests/recordings/released_flight", tmp_path / "flight")
    assert_refused(covey_cli("report", flight, *paper), "is a flight")
    write_run(tmp_path / "begun", 0.5, steps=(), finished=False)
    assert_refused(covey_cli("report", tmp_path / "begun", *paper), "no scores or curves")
    write_run(tmp_path / "edited", 0.5, score_episodes="many", rules=3)
    assert_refused(covey_cli("report", tmp_path / "edited", runs, *paper), "rules")
    assert not (tmp_path / "paper").exists()


def test_an_unfinished_run_has_curves_but_no_final_score(tmp_path):
    write_run(tmp_path / "run", 0.5, finished=False, score_episodes=EPISODES)
    figures = covey.report(tmp_path / "run", figures=tmp_path / "paper").figures
    assert [path.stem for path in figures] == ["coverage-support-steps", "coverage-support-seconds"]


def test_a_users_task_is_imported_for_its_baselines_only_when_named(tmp_path, monkeypatch, covey_cli):
    (tmp_path / "drawn_task.py").write_text("from covey.tasks.coverage.task import Coverage as Task")
    monkeypatch.syspath_prepend(tmp_path)
    write_run(tmp_path / "run", 0.5, task="drawn_task:Task", score_episodes=EPISODES)
    assert "name it with --task" in covey_cli("report", tmp_path, "--figures", tmp_path / "a")[1]
    assert "drawn_task" not in sys.modules
    output = covey_cli(
        "report", tmp_path, "--figures", tmp_path / "b", "--task", "drawn_task:Task", "--json"
    )[1]
    assert "planner" in json.loads(output)["tasks"][0]["variants"][0]["baselines"]


def test_figures_need_matplotlib_and_no_other_extra(runs, tmp_path):
    def report_without(*modules):
        hide = f"import sys; sys.modules |= dict.fromkeys({modules})"
        script = f"{hide}; from covey.commands.main import main; main()"
        command = [sys.executable, "-c", script, "report", runs, "--figures", tmp_path / "paper"]
        return subprocess.run(command, capture_output=True, text=True)

    refused = report_without("matplotlib")
    assert refused.returncode == 2 and "pip install '.[figures]'" in refused.stderr
    assert report_without("torch", "ray", "onnx", "tensorboard").returncode == 0


def test_the_example_sweeps_and_draws(root, tmp_path, monkeypatch, capsys):
    assert len((root / "examples/paper_figures.py").read_text().splitlines()) < 60
    monkeypatch.syspath_prepend(root)
    from examples import paper_figures

    figures = paper_figures.main(tmp_path, seeds=1, steps=2000)
    assert [path.read_bytes()[:4] for path in figures] == [b"%PDF"] * 3
    assert "planner: support 0." in capsys.readouterr().out

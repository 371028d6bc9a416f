import subprocess
import sys

import numpy as np
import pytest

from covey_flight.ground.recording import Recorder
from recordings.recorded import flight_info
from reports.drawn_sorties import HERE, begin_sortie, eastwards, end_sortie, unsearched

MARKUP = "</script><img src=x onerror=fail()><b>{{ 7 * 7 }}"
HELPERS = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.innerText);
const colourAt = (time, spot) => (seek(time), [...pen.getImageData(...view.pixel(spot), 1, 1).data]);
const isSearched = (time, spot) => { const [red, , blue] = colourAt(time, spot); return blue > red + 30; };
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """Nobody is heard from 20 s to 35 s."""
    tracks = np.array([eastwards(0), eastwards(100)])
    tracks[:, 200:350] = np.nan
    site = {"clusters": [{"spot": (300, 220), "sigma_m": 20}]}
    recorder, _ = begin_sortie(tmp_path_factory.mktemp("search"), tracks, site=site)
    recorder.baselines(0, {"near": {"mean_found": 0.25}, "far": {"mean_found": 0.5}})
    recorder.find(40, 10, 1, 80, 200, MARKUP)
    return end_sortie(recorder) / "report.html"


def test_searched_ground_follows_the_scrubber_over_the_prior_and_skips_a_gap(searched, tab):
    tab.open(searched)
    shown = tab.run(
        HELPERS
        + """return {
          searched: [[5, 100], [19, 100], [50, 220], [50, 330]].map(([t, east]) => isSearched(t, [east, 12])),
          blues: [[300, 220], [150, 260]].map((spot) => colourAt(0, spot)[2]),
          inGap: positionsAt(27), key: texts("#legend li:not([hidden])"),
        };"""
    )
    assert shown["searched"] == [False, True, False, True] and shown["inGap"] == [None, None]
    assert shown["blues"][0] < shown["blues"][1] - 50
    assert {"searched", "unsearched", "base", "find"} <= set(shown["key"])
    assert "the task's area" not in shown["key"]


def test_a_find_is_listed_and_drawn_from_when_it_was_found_and_its_label_stays_text(searched, tab):
    tab.open(searched)
    shown = tab.run(
        HELPERS
        + """const colours = [5, 15, 45].map((time) => String(colourAt(time, [80, 200])));
        document.querySelector("#finds button").click();
        const clock = byId("clock").innerText;
        return [texts("#finds td"), new Set(colours).size, clock, document.images.length];"""
    )
    place = "{:.6f}, {:.6f}".format(*HERE.to_lat_lon(80, 200))
    assert shown == [["10.0 s", "vehicle 1", place, "40.0 s", MARKUP], 3, "10.0 s", 0]


def test_batteries_reach_and_baselines_are_shown(searched, tab):
    tab.open(searched)
    shown = tab.run(
        HELPERS
        + """return {
          charges: [10, 30, 50].map((time) => (seek(time), texts("#charges span")[1])),
          reach: mission.in_reach[0], bars: document.querySelectorAll("#reach-chart .heard").length,
          keys: texts(".key"), heads: texts("#standings th"), best: texts("#standings tr:has(b) td")[0],
        };"""
    )
    assert shown["charges"] == ["1: 90%", "1: 81%", "1: 50%"] and "20% reserve" in shown["keys"]
    assert (shown["reach"], shown["bars"]) == ([[0, 20], [35, 50]], 2)
    assert "mean_found\nhigher is better" in shown["heads"] and shown["best"] == "far script"


def test_a_patrols_targets_are_coloured_by_idleness(tmp_path, tab):
    targets = [{"spot": (80, 12), "name": MARKUP}, {"spot": (200, 200)}]
    recorder, _ = begin_sortie(tmp_path, [eastwards(0)], "patrol", {"targets": targets})
    tab.open(end_sortie(recorder) / "report.html")
    visits, idleness, reds, heads = tab.run(
        HELPERS
        + """return [
          mission.targets.map((target) => target.visits),
          mission.targets.map((target) => idlenessAt(target, 42)),
          [15, 45].map((time) => colourAt(time, [80, 12])[0]), texts("#standings th"),
        ];"""
    )
    assert visits == [[[8, 12]], []] and reds[0] < reds[1] - 100
    assert idleness == [{"idle_s": 30, "seen": True}, {"idle_s": 42, "seen": False}]
    assert "idleness_s\nlower is better" in heads


def test_a_patrol_of_a_whole_area_colours_the_ground(tmp_path, tab):
    tab.open(end_sortie(begin_sortie(tmp_path, [eastwards(0)], "patrol")[0]) / "report.html")
    fresh, stale = tab.run(HELPERS + "return [[360, 12], [360, 200]].map((spot) => colourAt(50, spot)[0]);")
    assert fresh < stale - 30


def test_a_sortie_that_never_began_has_a_page_and_leaves_everything_unsearched(tmp_path, tab):
    _, task = begin_sortie(tmp_path / "other", [eastwards(0)[:1]])
    tab.open(end_sortie(Recorder(tmp_path, flight_info(task, "search"))) / "report.html")
    assert unsearched(tmp_path).area == pytest.approx(500 * 400, abs=1)


def test_a_map_with_no_room_draws_nothing_and_raises_nothing(searched, tab):
    tab.open(searched)
    assert tab.run('canvas.style.display = "none"; layOut(); return canvas.width;') == 0


def test_the_report_needs_no_task_code(searched):
    script = "import sys, covey; covey.report(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, searched.parent], text=True).split()
    assert not {"numba", "covey.tasks.mission"} & set(loaded)

"""The pages as people use them: on a phone, by touch, and with Back."""

import numpy as np
import pytest

from covey.reports.report import report
from covey_flight.ground.recording import FenceRecord, ZoneRecord
from recordings.recorded import IdealFlight
from recordings.tracked import sortie, together, tracked
from reports.drawn_sorties import begin_sortie, eastwards, end_sortie
from reports.written_runs import write_run

CHOOSE = """
const choose = (menu, value) => {
  menu.value = value;
  menu.dispatchEvent(new Event("change", { bubbles: true }));
};
"""
BROKEN_WORDS = """
document.querySelectorAll("details").forEach((each) => (each.open = true));
const broken = [];
for (const cell of document.querySelectorAll("td, th")) {
  const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
  while (walker.nextNode())
    for (const word of walker.currentNode.data.matchAll(/\\S+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
}
return [broken, document.documentElement.scrollWidth];
"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    game = IdealFlight(folder / "game", rules={"max_steps": 4})
    game.episode()
    game.episode()
    mission, task = begin_sortie(folder / "mission", [eastwards(0), eastwards(100)])
    mission.find(40, 10, 1, 80, 200, "a red waterproof jacket")
    mission.baselines(0, {"lawnmower": {"mean_found": 0.25}})
    mission.step(2, task, None, np.zeros(2), 0, measured_enu_m=np.zeros((2, 3)))
    for recorder in (game.recorder, mission):
        recorder.event(
            15, "position_lost", "its estimate is no longer valid", 1, True, "its autopilot lands it"
        )
    game.close()
    end_sortie(mission)
    write_run(folder / "runs/a", 0.807, settings={"learning_rate": 0.0003})
    write_run(folder / "runs/b", 0.75, settings={"learning_rate": 0.001})
    report(folder / "runs")
    return {name: folder / name / "report.html" for name in ("game", "mission", "runs")}


def test_a_click_on_a_fault_marks_its_vehicle_in_a_crowd_and_the_key_names_the_site(tmp_path, tab):
    flights = [sortie((10 * vehicle, 0, 0)) for vehicle in range(20)]
    flights[2] = sortie((20, 0, 0), (40, 60, 0))
    barn = ZoneRecord(name="barn", centre=(150, 50), radius_m=10)
    fence = FenceRecord(keep_in=((-20, -20), (220, -20), (220, 90), (-20, 90)), keep_out=(barn,))
    landing = tracked(tmp_path, together(*flights), range(20), range(20), fence=fence)["landings"][2]
    tab.open(tmp_path / "report.html")
    written, key = tab.run(
        """const written = [];
        pen.fillText = (text) => written.push(text);
        document.querySelector("#faults button").click();
        const key = [...document.querySelectorAll("#legend li:not([hidden])")];
        return [written, key.map((entry) => entry.innerText)];"""
    )
    place = f"{landing['lat_deg']:.6f}, {landing['lon_deg']:.6f}"
    assert {"vehicle 2", f"2 down at {landing['time_s']:.1f} s", place, "pad 2", "barn"} <= set(written)
    assert {"fence", "keep-out", "pad, by vehicle", "fault or breach, on the time bar"} <= set(key)


@pytest.mark.parametrize("name", ["game", "mission"])
def test_after_back_a_flights_controls_agree_with_its_map_and_charts(pages, tab, name):
    tab.open(pages[name])
    tab.run(
        CHOOSE
        + 'choose(byId("metric"), byId("metric").options[1].value); byId("show-trails").click(); seek(5);'
    )
    tab.leave_and_come_back(pages["runs"])
    assert tab.run(
        """const drawn = () => canvas.toDataURL() + byId("score-chart").innerHTML + byId("clock").innerText;
        const [before, time] = [drawn(), player.time];
        layOut();
        return before === drawn() && Math.abs(byId("scrubber").value - time) < 0.11;"""
    )


def test_after_back_a_comparisons_menus_agree_with_its_curves(pages, tab):
    tab.open(pages["runs"])
    tab.run(CHOOSE + 'choose(document.querySelector(".axis"), "seconds");')
    tab.leave_and_come_back(pages["game"])
    shown = tab.run(
        'return [document.querySelector(".axis").value, document.querySelector(".curves").data[0].x];'
    )
    assert shown in (["step", [100, 200]], ["seconds", [1, 2]])


@pytest.mark.parametrize(("name", "chart"), [("game", "score-chart"), ("mission", "battery-chart")])
def test_a_drag_over_a_chart_scrubs_and_a_scroll_scrolls(pages, tab, name, chart):
    tab.open(pages[name], 390, 700)
    left, y, wanted_s, scrolled = tab.run(
        f"""const chart = byId("{chart}");
        chart.scrollIntoView({{ block: "center" }});
        const box = chart.getBoundingClientRect();
        return [box.left, box.top + box.height / 2, chart.timeAt(280), scrollY];"""
    )
    tab.swipe((left + 60, y), (left + 280, y + 12))
    assert tab.run("return [player.time, scrollY];") == pytest.approx([wanted_s, scrolled], abs=0.2)
    tab.swipe((left + 100, y), (left + 112, y + 150))
    time_s, now_scrolled = tab.run("return [player.time, scrollY];")
    assert time_s == pytest.approx(wanted_s, abs=0.2) and now_scrolled < scrolled - 80


def test_a_scroll_over_a_comparisons_chart_scrolls(pages, tab):
    tab.open(pages["runs"], 390, 700)
    y, scrolled = tab.run(
        """const chart = document.querySelector(".curves");
        chart.scrollIntoView({ block: "center" });
        return [chart.getBoundingClientRect().top + 200, scrollY];"""
    )
    tab.swipe((200, y), (205, y - 150))
    assert tab.run("return scrollY;") > scrolled + 80


@pytest.mark.parametrize("name", ["game", "mission", "runs"])
def test_on_a_phone_words_stay_whole_and_the_page_is_no_wider(pages, tab, name):
    tab.open(pages[name], 390)
    assert tab.run(BROKEN_WORDS) == [[], 390]


@pytest.mark.parametrize("name", ["game", "mission"])
def test_on_a_phone_the_controls_stay_still_during_a_replay(pages, tab, name):
    tab.open(pages[name], 375)
    places = tab.run(
        """return Array.from({ length: 21 }, (_, step) => {
          if (step === 1) play();
          seek(startTime + (step / 20) * (endTime - startTime));
          return JSON.stringify(["play", "scrubber", "speed"].map((id) => byId(id).getBoundingClientRect()));
        });"""
    )
    assert len(set(places)) == 1


def test_a_comparison_of_single_seeds_says_what_each_figure_measures(pages, tab):
    tab.open(pages["runs"])
    text = tab.run("return document.body.innerText;")
    assert "One seed cannot settle a gap" in text and "95%" not in text
    assert "exported policy" in text and "need not end at the table's figure" in text
    printed = report(pages["runs"].parent).text
    assert "One seed cannot settle a gap" in printed and "95%" not in printed

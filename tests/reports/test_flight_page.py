import json
import re

import numpy as np
import pytest

from covey.recordings.summary import format_summary
from covey.reports import flight_page
from covey_flight.ground.recording import FenceRecord, ZoneRecord
from recordings.recorded import IdealFlight, record_flight
from recordings.tracked import sortie, together, tracked

MARKUP = '</script><img src=x onerror="errors.push(1)"><b>{{ 7 * 7 }}\x1b[2J'
SCRUB = """
const scrub = (time) => {
  byId("scrubber").value = time;
  byId("scrubber").dispatchEvent(new Event("input"));
  return canvas.toDataURL();
};
byId("show-trained").click();
const moments = [0, 0.3, 0.6, 1].map((share) => startTime + share * (endTime - startTime));
const pictures = new Set(moments.map(scrub)).size;
"""


def replay_of(folder):
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def turned(positions):
    """Coverage on a site: north is west, at half the size, far from the origin."""
    return np.column_stack(
        [300 - 50 * positions[:, 1], 200 + 50 * positions[:, 0], np.full(len(positions), 12)]
    )


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    fence = FenceRecord(
        keep_in=((240, 190), (310, 190), (275, 290)), keep_out=(ZoneRecord(name=MARKUP, centre=(0, 0)),)
    )
    flight = IdealFlight(
        folder, rules={"max_steps": 4}, to_world=turned, site=MARKUP, fence=fence, autopilot="px4"
    )
    for _ in range(2):
        flight.episode(heard=np.tri(4, k=-1, dtype=bool))
        flight.recorder.intervention(flight.time_s - 1, 0, MARKUP)
    flight.recorder.event(15, "link_lost", MARKUP, 1, fault=True, outcome=MARKUP)
    return flight, flight.close(failure=MARKUP)


def test_the_scene_is_laid_into_the_world_as_the_task_was(eventful):
    flight, _ = eventful
    start = replay_of(flight.recorder.folder)["episodes"][1]["instants"][0]
    spots = np.array([marker[3] for marker in start["changed"]])
    np.testing.assert_allclose(spots, turned(flight.task.targets[0]) * (1, 1, 0), atol=0.006)
    assert start["radius_m"] == 12


def test_the_page_is_small_offline_and_names_what_flew(eventful):
    flight, summary = eventful
    page = (flight.recorder.folder / "report.html").read_text()
    assert len(page) < 80_000 and not re.search(r"https?:|<link|<img|<script src", page)
    assert "PX4 on PX4&#39;s own simulator" in page
    assert "\x1b" not in format_summary(summary)


def test_in_a_browser_the_controls_work_and_users_text_stays_text(eventful, browse):
    flight, summary = eventful
    shown = browse(
        flight.recorder.folder / "report.html",
        SCRUB
        + """
        const rows = [...document.querySelectorAll("#faults tr")];
        const row = rows.find((row) => row.textContent.includes("link lost"));
        row.querySelector("button").click();
        const atFault = [byId("clock").textContent, byId("moment").textContent];
        const layers = ["radio", "trails", "discs", "filter", "close"].filter((layer) => {
          const before = scrub(19);
          byId(`show-${layer}`).click();
          return before !== scrub(19);
        });
        const curve = () => document.querySelectorAll("#score-chart .curve")[1].getAttribute("d");
        const support = curve();
        byId("metric").value = "return";
        byId("metric").dispatchEvent(new Event("change"));
        byId("play").click();
        return {
          pictures, atFault, layers, steps: support.split("h0").length - 1, otherCurve: curve() !== support,
          button: byId("play").textContent, last: positionsAt(endTime), images: document.images.length,
          texts: [row.cells[3].textContent, row.cells[4].textContent, byId("failure").textContent],
        };""",
    )
    np.testing.assert_allclose(shown.pop("last"), flight.where, atol=0.006)
    assert shown == {
        "pictures": 4,
        "atFault": ["15.0 s", "episode 2 of 2, step 1"],
        "layers": ["radio", "trails", "discs", "filter", "close"],
        "steps": 4,
        "otherCurve": True,
        "button": "Pause",
        "images": 0,
        "texts": [MARKUP, MARKUP, summary["failure"]],
    }


def test_the_map_shows_pads_the_drift_band_and_where_a_stray_came_down(tmp_path, browse):
    fence = FenceRecord(keep_in=((-20, -20), (80, -20), (80, 80), (-20, 80)))
    instants = together(sortie(), sortie((0, 10, 0), (40, 30, 0)))
    summary = tracked(tmp_path, instants, [0, 1], [0, 1], fence=fence, drift_m=60, wind_m_s=8)
    shown = browse(
        tmp_path / "report.html",
        """
        const written = [];
        pen.fillText = (text) => written.push(text);
        document.querySelector("#faults button").click();
        const alpha = (spot) => pen.getImageData(...view.pixel(spot), 1, 1).data[3];
        const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
        return {
          written, marked: [...marked],
          band: [[-78, 30], [-15, 30], [-84, 30]].map((spot) => alpha(spot) > 0),
          key: texts("#legend li:not([hidden])"), badges: texts(".badge"), drift: byId("drift").textContent,
        };""",
    )
    landing = summary["landings"][1]
    place = f"{landing['lat_deg']:.6f}, {landing['lon_deg']:.6f}"
    assert {"pad 0", "pad 1", f"1 down at {landing['time_s']:.1f} s", place} <= set(shown["written"])
    assert (shown["marked"], shown["band"]) == ([1], [True, False, False])
    assert shown["badges"] == ["not completed", "did not come home"]
    assert {"fence", "within reach when adrift"} <= set(shown["key"]) and "keep-out" not in shown["key"]
    assert "8 m/s it could come down up to 60 m beyond the fence" in shown["drift"]


def test_a_flight_too_long_for_a_page_says_so_and_keeps_its_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(flight_page, "MAX_STEP_BYTES", 3000)
    summary = record_flight(tmp_path, episodes=4, rules={"max_steps": 2})
    assert len(replay_of(tmp_path)["episodes"]) < len(summary["episodes"]) == 4
    assert "too long for one page" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rules"), [("relay", {}), ("taxi", {}), ("escort", {"vehicles": 200})])
def test_every_task_plays_in_a_browser(tmp_path, browse, name, rules):
    flight = IdealFlight(tmp_path, name, rules | {"max_steps": 8})
    flight.episode(heard=~np.eye(flight.task.spec.vehicles, dtype=bool))
    flight.close()
    assert browse(tmp_path / "report.html", SCRUB + "return pictures;") > 2


@pytest.mark.slow
def test_a_flight_that_never_left_the_ground_has_a_page(tmp_path, browse):
    IdealFlight(tmp_path).close(failure="arming was refused")
    assert (
        browse(tmp_path / "report.html", SCRUB + 'return byId("failure").textContent;')
        == "arming was refused"
    )

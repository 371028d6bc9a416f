import json
import tracemalloc

import numpy as np
import pymap3d
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import covey.recordings.breach
import covey.recordings.separation
import covey.recordings.survey
import covey.recordings.tracks
from covey.recordings.log import read_flight
from covey.recordings.summary import format_summary
from covey.recordings.survey import survey_tracks
from covey.reports.flight_page import finish_killed_flight
from covey_flight.ground.recording import FenceRecord, ZoneRecord
from recordings.recorded import ORIGIN
from recordings.tracked import STEP_S, record_tracks, sortie, together, tracked

FIELD = ((-50, -50), (50, -50), (50, 50), (-50, 50))
SEEDS = st.integers(0, 2**32 - 1)
LANDINGS = {
    "soft": {},
    "a crawl": {"sink_m_s": 0.3},
    "at the filter's limit": {"sink_m_s": 1.5},
    "a long fall": {"fall_from_m": 7},
    "a short fall": {"fall_from_m": 1.5},
    "sliding": {"slide_m_s": 4},
}
SOFT = ("soft", "a crawl")


def named(summary):
    return [(breach["kind"], breach["vehicle"]) for breach in summary["breaches"]]


def test_a_good_flight_is_completed_and_says_where_each_landed(tmp_path):
    instants = together(sortie(end=(3, 0, 0)), sortie((20, 0, 0), (20, 30, 0)))
    summary = tracked(tmp_path, instants, [0, 1], [0], fence=FenceRecord(keep_in=FIELD, ceiling_m=30))
    assert (summary["completed"], summary["failure"], summary["landed"], named(summary)) == (
        True,
        None,
        2,
        [],
    )
    assert summary["min_fence_clearance_m"] == pytest.approx(20)
    landing = summary["landings"][1]
    assert (landing["from_pad_m"], landing["touchdown_m_s"], landing["hard"]) == (30, 0.7, False)
    assert landing["time_s"] == pytest.approx(16 + 5 / 1.5 + 3 / 0.7, abs=0.4)
    back = pymap3d.geodetic2enu(landing["lat_deg"], landing["lon_deg"], ORIGIN[2], *ORIGIN)
    np.testing.assert_allclose(back[:2], (20, 30), atol=0.02)


@pytest.mark.parametrize(
    ("beside_m", "above_m", "close"), [(0.3, 1.6, True), (1.4, 2.9, True), (1.6, 0, False), (0, 3.1, False)]
)
def test_too_close_is_a_cylinder_and_a_pass_between_rows_counts(tmp_path, beside_m, above_m, close):
    summary = tracked(tmp_path, [[(0, 0, 5), (east, beside_m, 5 + above_m)] for east in (-6, -2, 2, 6)])
    assert summary["completed"] is not close
    assert summary["min_separation_m"] == (pytest.approx(beside_m) if above_m < 3 else None)
    if close:
        text = f"came within {beside_m:.2f} m of vehicle 1"
        assert summary["breaches"] == [
            {"time_s": 0.2, "vehicle": 0, "kind": "separation", "text": text, "other": 1}
        ]
        assert summary["failure"].startswith("separation")


def test_a_pass_is_found_in_a_short_gap_but_not_invented_in_a_long_one(tmp_path):
    instants = np.array([[(0, 0, 5), (east, 0.5, 5)] for east in np.arange(-15, 15, 0.5)])
    instants[25:36, 1] = np.nan
    assert named(tracked(tmp_path / "short", instants)) == [("separation", 0)]
    instants[10:50, 1] = np.nan
    assert named(tracked(tmp_path / "long", instants)) == []


@settings(max_examples=15, derandomize=True, deadline=None)
@given(SEEDS, st.integers(2, 7), st.integers(7, 200))
def test_separation_is_that_of_dense_sampling_however_it_is_cut_up(tmp_path_factory, seed, vehicles, rows):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("walk")
    start = rng.uniform((0, 0, 20), (12, 12, 26), (vehicles, 3))
    instants = (start + np.cumsum(rng.normal(0, 0.4, (60, vehicles, 3)), axis=0)).round(3)
    record_tracks(folder, instants).close(failure=None, on_ground=[], due_home=[])
    whole = survey_tracks(read_flight(folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(covey.recordings.tracks, "ROWS_AT_ONCE", rows)
        patch.setattr(covey.recordings.separation, "PAIR_LEGS_AT_ONCE", 1)
        patch.setattr(covey.recordings.separation, "FEWEST_LEGS_AT_ONCE", 3)
        patch.setattr(covey.recordings.survey, "MAX_REPLAY_INSTANTS", 10)
        cut = survey_tracks(read_flight(folder))
    dense = np.linspace(instants[:-1], instants[1:], 400)
    one, other = np.triu_indices(vehicles, 1)
    east, north, up = np.moveaxis(dense[..., one, :] - dense[..., other, :], -1, 0)
    least_m = np.hypot(east, north).min(where=abs(up) < 3, initial=np.inf)
    assert cut.replay.separation_m.min() == pytest.approx(least_m, abs=0.01)
    assert (cut.min_separation_m, cut.breaches.listed) == (whole.min_separation_m, whole.breaches.listed)
    assert bool(cut.breaches.listed) == (least_m < 1.5)
    assert len(cut.replay.separation_m) <= 11 and (cut.start_s, cut.end_s) == (0, 5.9)


def test_each_excursion_past_the_fence_or_the_ceiling_counts_once(tmp_path):
    fence = FenceRecord(
        keep_in=((0, 0), (100, 0), (100, 50), (50, 50), (50, 100), (0, 100)),
        keep_out=(
            ZoneRecord(name="mast", centre=(20, 30), radius_m=5),
            ZoneRecord(outline=((60, 5), (70, 5), (70, 20))),
        ),
        ceiling_m=30,
    )
    home, notch, unknown, high = (0, 1, 10), (70, 60, 10), (np.nan,) * 3, (5, 5, 31)
    path = [home, notch, notch, unknown, notch, home, (22, 28, 10), home, (69, 7, 10), home, high, high]
    summary = tracked(tmp_path, [[position] for position in path], fence=fence)
    assert [breach["text"] for breach in summary["breaches"]] == [
        "left the keep-in area",
        "entered the keep-out mast",
        "entered the keep-out",
        "rose above the ceiling of 30 m",
    ]
    assert (summary["fence_violations"], summary["breach_counts"]) == (4, {"fence": 3, "ceiling": 1})
    assert (summary["min_fence_clearance_m"], summary["completed"]) == (-10, False)


def test_a_thin_wall_cannot_be_crossed_between_rows(tmp_path):
    wall = ZoneRecord(name="wall", outline=((0, -5), (0.2, -5), (0.2, 5), (0, 5)))
    path = [[(east, 0, 10)] for east in (-0.7, -0.7, -0.2, 0.3, 0.8)]
    summary = tracked(tmp_path, path, fence=FenceRecord(keep_in=FIELD, keep_out=(wall,)))
    assert [(each["time_s"], each["text"]) for each in summary["breaches"]] == [
        (0.3, "entered the keep-out wall")
    ]


@pytest.mark.parametrize("physics", ["embedded", "external"])
def test_only_those_due_home_must_land_at_their_pads(tmp_path, covey_cli, physics):
    flights = [
        sortie((0, 20 * vehicle, 0), (east, 20 * vehicle, 0)) for vehicle, east in enumerate((4.5, 5.5, 30))
    ]
    hovering, standing = sortie((0, 60, 0))[:150], sortie((0, 80, 0))[:5]
    instants = together(*flights, hovering, standing)
    summary = tracked(tmp_path, instants, [0, 1, 2, 4], [0, 1, 3, 4], "it rained", physics=physics)
    assert named(summary) == [("not_home", 1), ("not_home", 3)]
    assert (summary["took_off"], summary["landed"], summary["landings"][3:]) == (4, 3, [None, None])
    assert summary["failure"].startswith("it rained; not_home") and "5.5 m from its pad" in summary["failure"]
    assert "3 of 4 landed, 1 never took off" in format_summary(summary)
    assert json.loads(covey_cli("report", tmp_path, "--json")[1]) == summary


def test_a_swarm_that_stayed_on_the_ground_is_said_to(tmp_path):
    summary = tracked(tmp_path, [[(0, 0, 0), (5, 0, 0)]] * 20, [0, 1], [0, 1], "arming was refused")
    assert (summary["landed"], summary["failure"]) == (0, "arming was refused")
    for text in (format_summary(summary), (tmp_path / "report.html").read_text()):
        assert "nobody took off" in text and "0 of" not in text


@pytest.mark.parametrize("kind", LANDINGS)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=SEEDS)
def test_ground_truth_tells_hard_from_soft_though_its_times_jitter(tmp_path_factory, kind, seed):
    track, rng = sortie(**LANDINGS[kind]), np.random.default_rng(seed)
    times_s = STEP_S * np.arange(1, len(track) + 1) + rng.uniform(-0.04, 0.04, len(track))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(covey.recordings.tracks, "ROWS_AT_ONCE", int(rng.integers(5, 300)))
        summary = tracked(tmp_path_factory.mktemp("truth"), together(track), [0], times_s=times_s)
    expected = (1, []) if kind in SOFT else (0, [("hard_landing", 0)])
    assert (summary["landed"], named(summary)) == expected


def as_estimated(track, rng):
    """Noise, a height that wanders by a metre, and rows that are lost."""
    times_s = STEP_S * np.arange(len(track))
    noisy = track + rng.normal(0, 0.06, track.shape)
    noisy[:, 2] += 0.5 * (
        np.sin(times_s / 12 + rng.uniform(0, 7)) + rng.choice([-1, 1]) * times_s / times_s[-1]
    )
    noisy[rng.random(len(track)) < 0.15] = np.nan
    return noisy


@pytest.mark.parametrize("kind", LANDINGS)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=SEEDS, pad_m=st.sampled_from([0, -6]), ground_m=st.sampled_from([0, -6]))
def test_estimates_tell_hard_from_soft_at_any_height(tmp_path_factory, kind, seed, pad_m, ground_m):
    rng = np.random.default_rng(seed)
    track = sortie((0, 0, pad_m), (2, 0, ground_m), rest_s=rng.choice([2, 60]), **LANDINGS[kind])
    instants = as_estimated(track, rng)[:, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(covey.recordings.tracks, "ROWS_AT_ONCE", int(rng.integers(5, 300)))
        due_home = [0] * (kind in SOFT)
        summary = tracked(tmp_path_factory.mktemp("estimates"), instants, [0], due_home, physics="external")
    expected = (1, []) if kind in SOFT else (0, [("hard_landing", 0)])
    assert (summary["landed"], named(summary)) == expected


def test_a_drifting_estimate_is_no_flight_and_a_jump_after_landing_is_no_crash(tmp_path):
    standing = as_estimated(np.tile((20.0, 0, -6), (900, 1)), np.random.default_rng(0))
    jumping = sortie(rest_s=30)
    jumping[-100:] += (0, 0, -12)
    summary = tracked(tmp_path, together(jumping, standing), [0, 1], [0, 1], physics="external")
    assert (summary["completed"], summary["took_off"], summary["landed"]) == (True, 1, 1)


def test_estimates_that_break_off_show_a_fall_but_never_guess_a_touchdown(tmp_path):
    instants = together(sortie(), sortie((20, 0, 0), fall_from_m=7), sortie((40, 0, 0)))
    instants[170:250, 0] = np.nan  # behind a hedge as it lands
    instants[np.flatnonzero(instants[:, 1, 2] > 2)[-1] :, 1] = np.nan  # its battery is empty
    instants[140:, 2] = np.nan  # it says that it is down, but not where
    summary = tracked(tmp_path, instants, [0, 2], [0, 2], physics="external")
    assert named(summary) == [("hard_landing", 1), ("not_home", 2)]
    assert (summary["landed"], summary["landings"][0]["touchdown_m_s"]) == (1, None)


def test_striking_the_ground_and_flying_on_is_still_a_hard_landing(tmp_path):
    track = np.concatenate([sortie(sink_m_s=1.5, rest_s=0), sortie()[30:]])
    summary = tracked(tmp_path, together(track), [0], [0])
    assert (named(summary), summary["landed"]) == ([("hard_landing", 0)], 0)


def test_a_killed_flight_blames_only_the_landings_that_it_saw(tmp_path):
    instants = together(sortie(end=(30, 0, 0)), sortie((0, 20, 0))[:100], sortie((0, 40, 0), sink_m_s=1.5))
    record_tracks(tmp_path, instants).event(1, "flush", "", fault=True, outcome="the tracks are written")
    summary = finish_killed_flight(tmp_path, "the mission died", "each comes home", landed=3)
    assert (named(summary), summary["landed"]) == ([("hard_landing", 2), ("not_home", 0)], 2)
    assert json.loads((tmp_path / "summary.json").read_text()) == summary


def test_a_heap_of_vehicles_is_counted_in_full_and_listed_in_part(tmp_path):
    summary = tracked(tmp_path, np.zeros((3, 30, 3)))
    assert summary["breach_counts"] == {"separation": 30 * 29 // 2}
    assert len(summary["breaches"]) == covey.recordings.breach.MAX_LISTED
    assert "425 more breaches" in format_summary(summary)


@pytest.mark.parametrize("physics", ["embedded", "external"])
def test_a_longer_flight_takes_no_more_memory_to_check(tmp_path, monkeypatch, physics):
    monkeypatch.setattr(covey.recordings.tracks, "ROWS_AT_ONCE", 400)
    monkeypatch.setattr(covey.recordings.survey, "MAX_REPLAY_INSTANTS", 50)
    peaks = []
    for rest_s in (30, 300):
        folder = tmp_path / str(rest_s)
        tracked(folder, together(sortie(rest_s=rest_s), sortie((9, 0, 0))), physics=physics)
        tracemalloc.start()
        survey_tracks(read_flight(folder))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_touching_the_ground_away_from_the_pad_and_flying_on_fails_however_soft(tmp_path):
    out, back = sortie(end=(30, 0, 0)), sortie((30, 0, 0), (0, 0, 0))
    summary = tracked(tmp_path, together(np.concatenate([out, back])), [0], [0])
    assert named(summary) == [("ground_contact", 0)] and summary["landed"] == 1


@pytest.mark.parametrize("unheard_rows", [0, 3])
@pytest.mark.parametrize(("ceiling_m", "breached"), [(10, True), (15, False)])
def test_the_ceiling_counts_from_the_lowest_pad(tmp_path, ceiling_m, breached, unheard_rows):
    instants = together(sortie((0, 0, -6), (0, 9, -6)), sortie((20, 0, 0)))  # they climb to 2 m and 8 m
    instants[:unheard_rows, 0] = np.nan
    fence = FenceRecord(keep_in=FIELD, ceiling_m=ceiling_m)
    assert (
        named(tracked(tmp_path, instants, [0, 1], fence=fence, physics="external"))
        == [("ceiling", 1)] * breached
    )

"""What an install with no extras promises. `make test-lowest` runs this on the oldest dependencies."""

import csv
import json

import numpy as np
import pytest
import shapely
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

import covey
from covey.tasks.registry import BUILT_IN
from sites.site_files import HERE, SHED, SQUARE, write_with_gdal


@pytest.mark.parametrize("task", BUILT_IN)
def test_each_shipped_policy_scores_as_it_did_at_export(covey_cli, task):
    status, output, _ = covey_cli("eval", task, "--episodes", 50, "--json")
    assert status == 0
    result = json.loads(output)
    expected = covey.Policy(task).info.score["return"]
    assert result["metrics"]["return"] == pytest.approx(expected, abs=3 * result["half_widths"]["return"])


def test_a_trace_holds_the_documented_arrays_alone(covey_cli, tmp_path):
    assert covey_cli("eval", "coverage", "--episodes", 2, "--trace", tmp_path / "trace.npz")[0] == 0
    with np.load(tmp_path / "trace.npz") as trace:
        assert set(trace) == {"positions", "actions", "length", "targets"}


@pytest.mark.parametrize(
    ("suffix", "crs"),
    [(".kmz", "EPSG:4326"), (".geojson", "EPSG:32635"), (".shp", "EPSG:2100"), (".gpkg", "EPSG:3857")],
)
def test_a_site_is_read_with_gdal_and_proj(covey_cli, tmp_path, suffix, crs):
    areas = {"Field": shapely.Polygon(SQUARE), "No-fly shed": shapely.Polygon(SHED)}
    status, output, _ = covey_cli("site", write_with_gdal(tmp_path / f"a{suffix}", areas, crs), "--json")
    read = json.loads(output)
    assert (status, read["free_area_m2"]) == (0, pytest.approx(120**2 - 10**2, abs=1))
    assert read["origin_deg"] == pytest.approx([HERE.lat_deg, HERE.lon_deg], abs=1e-6)


def test_a_rehearsal_on_a_site_leaves_a_recording_and_a_report(covey_cli, root, tmp_path):
    site = root / "examples/site/site.toml"
    flags = ["--site", site, "--set", "rules.max_steps=5", "--out", tmp_path]
    assert covey_cli("rehearse", "coverage", *flags)[0] == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["completed"], summary["landed"], summary["fence_violations"]) == (True, 4, 0)

    with (tmp_path / "tracks.csv").open() as file:
        highest_m = max(float(row["up_m"]) for row in csv.DictReader(file))
    with (tmp_path / "flight.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        assert "covey" in [record.name for record in reader.iter_metadata()]
        poses = [
            pose
            for schema, _, _, message in reader.iter_decoded_messages()
            if schema.name == "geometry_msgs/msg/PoseArray"
            for pose in message.poses
        ]
    assert max(pose.position.z for pose in poses) == pytest.approx(highest_m, abs=0.1)

    assert covey_cli("report", tmp_path, "--out", tmp_path / "again.html")[0] == 0
    for page in ("report.html", "again.html"):
        assert "Orchard" in (tmp_path / page).read_text(encoding="utf-8")

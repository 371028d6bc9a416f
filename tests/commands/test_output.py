"""What commands print is safe for any terminal."""

import io
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from commands.refusals import assert_refused
from covey.commands.output import PlainOutput

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}


def in_ascii(*arguments):
    argv = [sys.executable, "-c", "from covey.commands.main import main; main()", *arguments]
    done = subprocess.run(argv, env=os.environ | ASCII_LOCALE, capture_output=True, encoding="ascii")
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('fence = "a.kml"\n"\\u001b[2J" = 1', r"\u001b[2J"),
        ('fence = "\\u001b]0;title\\u0007.kml"', r"\u001b]0;title\u0007"),
        ('fence = "\\u009b31m\\u202e.kml"', r"\u009b31m\u202e"),
        ('fence = "\\u0000.kml"', r"\u0000"),
    ],
)
def test_a_control_code_in_an_error_stays_text(covey_cli, tmp_path, text, shown):
    (tmp_path / "site.toml").write_text(text)
    assert_refused(covey_cli("eval", "coverage", "--site", tmp_path / "site.toml"), shown)


def test_a_control_code_in_a_printed_name_stays_text(covey_cli, small_run, tmp_path):
    status, output, _ = covey_cli("export", small_run, "--out", tmp_path / "\x1b[31m畑.onnx")
    assert status == 0
    assert r"\u001b[31m畑.onnx" in output


def test_scores_and_errors_print_in_an_ascii_locale(tmp_path):
    status, output, _ = in_ascii("eval", "coverage", "--episodes", "3")
    assert status == 0
    assert "mean +/- 95% interval" in output
    (tmp_path / "site.toml").write_text('fence = "畑.kml"', encoding="utf-8")
    assert_refused(in_ascii("eval", "coverage", "--site", tmp_path / "site.toml"), r"\u7551.kml")


def test_a_report_prints_in_an_ascii_locale(small_run, tmp_path):
    status, output, _ = in_ascii("report", shutil.copytree(small_run, tmp_path / "畑"))
    assert status == 0
    assert "report.html" in output


def test_toml_printed_in_ascii_means_the_same():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    print('dataset = "données/畑/🚁"', file=PlainOutput(stream), flush=True)
    assert tomllib.loads(stream.buffer.getvalue().decode()) == {"dataset": "données/畑/🚁"}

from contextlib import closing

import numpy as np

from covey.runs.curves import Curves
from covey.runs.records import read_curves


def test_the_file_is_whole_after_every_row_and_a_resumed_run_drops_what_followed_its_checkpoint(tmp_path):
    rows = [{"step": step, "seconds": step / 2} for step in range(1, 7)]
    rows[2]["eval/return"] = 7.0
    for saved in (0, 4):
        with closing(Curves(tmp_path, rows[:saved])) as curves:
            for row in rows[saved:]:
                curves.add(row)
                assert read_curves(tmp_path)["step"].tolist() == list(range(1, row["step"] + 1))
    np.testing.assert_array_equal(read_curves(tmp_path)["eval/return"], [np.nan, np.nan, 7, *[np.nan] * 3])

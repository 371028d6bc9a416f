import pytest

from sweeps.lab import Lab, kill_tree


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    for process in lab.started:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()

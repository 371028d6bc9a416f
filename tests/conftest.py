import gc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import covey

gc.set_threshold(100_000)
settings.register_profile(
    "covey",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("covey")

ROOT = Path(__file__).parents[1]


def pytest_addoption(parser):
    help_text = "fly the SITL suite on these running autopilots, and ARM them"
    parser.addoption("--connect", action="append", default=[], metavar="ENDPOINT", help=help_text)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """Recordings and files that other tools wrote. They are kept beside the checkout, not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the outside test files in ../shared are not here")
    return folder


@pytest.fixture
def covey_cli(capsys):
    """Run `covey` in this process; returns its exit status, output and error output."""
    from covey.commands.main import run

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A finished run of a tiny CommNet. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("runs") / "small"
    settings = {"num_envs": 8, "horizon": 10, "hidden": 8, "minibatches": 2}
    covey.train(
        "coverage",
        folder,
        steps=400,
        threads=1,
        settings=settings,
        curve_episodes=2,
        score_episodes=4,
        quiet=True,
    )
    return folder


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """Six episodes of a scripted expert and six random ones. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("datasets") / "small-v0"
    covey.make_dataset("relay", folder, episodes=12, expert="planner")
    return folder

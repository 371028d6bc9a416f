"""Making data sets, and reading other people's."""

import json
import shutil

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import covey
from covey.datasets import store
from covey.datasets.episodes import Episode, play
from covey.tasks.registry import make_task
from recordings.recorded import IdealFlight, record_flight

SPEC = make_task("relay").spec
STEADY = """
import gymnasium, numpy as np

class Steady(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(1, 3, (1,))

    def reset(self, seed=None, options=None):
        return np.array([500, 450], np.float32), {}

    def step(self, action):
        return self.reset()[0], float(action[0]), True, False, {}
"""


@pytest.fixture
def copied(small_dataset, tmp_path):
    return shutil.copytree(small_dataset, tmp_path / "copy")


def edit_metadata(folder, **changes):
    path = folder / "data/metadata.json"
    values = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))


def test_minari_loads_ours_and_recovers_its_environment(small_dataset, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(small_dataset.parent))
    dataset = minari.load_dataset("small-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (12, 480)
    assert dataset.recover_environment().action_space == dataset.action_space
    for theirs, ours in zip(dataset, store.read("small-v0", SPEC), strict=True):
        assert (theirs.observations == ours.observations).all()
        assert theirs.truncations.tolist() == [False] * 39 + [True]
        assert not theirs.terminations.any()


def assert_same(episodes, others):
    for episode, other in zip(episodes, others, strict=True):
        assert all(np.array_equal(*parts) for parts in zip(episode, other, strict=True))


def rewritten_by_minari(source, folder):
    """As Covey 0.1.0 wrote its data sets: by Minari's own writer, with chunked arrays and `infos`."""
    theirs = MinariStorage.read(source / "data")
    folder.mkdir()
    storage = MinariStorage.new(folder / "data", theirs.observation_space, theirs.action_space)
    episodes = theirs.get_episodes(range(theirs.total_episodes))
    storage.update_episodes(EpisodeBuffer(**parts | {"infos": {}}) for parts in episodes)
    storage.update_metadata({"covey": theirs.metadata["covey"]})
    return storage


def test_what_minari_wrote_reads_as_what_we_wrote(small_dataset, tmp_path):
    theirs = rewritten_by_minari(small_dataset, tmp_path / "theirs")
    assert_same(store.read(tmp_path / "theirs", SPEC), store.read(small_dataset, SPEC))
    ours = MinariStorage.read(small_dataset / "data")
    assert list(ours.get_episode_metadata(range(12))) == list(theirs.get_episode_metadata(range(12)))


def test_minari_can_add_episodes_to_ours(copied):
    storage = MinariStorage.read(copied / "data")
    storage.update_episodes([EpisodeBuffer(**parts | {"id": None}) for parts in storage.get_episodes([3])])
    episodes = store.read(copied, SPEC)
    assert_same(episodes[12:], episodes[3:4])


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=80))
@settings(max_examples=10)
def test_episodes_of_any_length_and_end_come_back_whole(tmp_path_factory, ends):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("ragged")
    episodes = [
        Episode(*(rng.random(shape, np.float32) / 4 for shape in ((n + 1, 10), (n, 3), n)), terminated)
        for n, terminated in ends
    ]
    store.write(folder, episodes, SPEC, {"task": "relay", "rules": {}, "sources": {}})
    assert_same(store.read(folder, SPEC), episodes)
    for theirs, (steps, terminated) in zip(minari.MinariDataset(folder / "data"), ends, strict=True):
        assert theirs.terminations.tolist() == [False] * (steps - 1) + [terminated]
        assert theirs.truncations.tolist() == [False] * (steps - 1) + [not terminated]


def test_a_checked_data_set_is_not_read_again_nor_held_after_it_is_read(small_dataset):
    checked = store.check(small_dataset, SPEC)
    assert store.read(small_dataset, SPEC) is checked
    assert store.read(small_dataset, SPEC) is not checked


def test_each_stored_step_follows_from_its_action_up_to_the_last(small_dataset):
    for episode in store.read(small_dataset, SPEC):
        moved = np.clip(episode.observations[:-1, :3] + episode.actions, (0, 0, 2), 10)
        assert episode.observations[1:, :3] == pytest.approx(moved, abs=1e-5)
        assert (episode.rewards > 0.5).tolist() == (episode.observations[1:, -1] == 1).tolist()


def test_episodes_of_unequal_length_each_keep_their_own_end():
    batch = covey.make_batch("relay", num_envs=3)
    score = batch.task.score

    def ending_early(actions):
        batch.task.terminated = batch.task.steps == [2, 5, 99]
        return score(actions)

    batch.task.score = ending_early
    for _ in range(2):
        episodes, scores = play(batch, lambda _: batch.sample_actions())
        assert [(len(e.rewards), e.terminated) for e in episodes] == [(2, True), (5, True), (40, False)]
        assert sum(len(part["return"]) for part in scores) == 3
        assert all(np.abs(np.diff(e.observations[:, :3], axis=0)).max() < 0.31 for e in episodes)


@pytest.mark.parametrize(("share", "counts"), [(0, {"random": 8}), (0.25, {"expert": 2, "random": 6})])
def test_any_mix_can_be_made(tmp_path, share, counts):
    made = covey.make_dataset(
        "relay", tmp_path, episodes=8, expert_share=share, expert="relay" if share else None
    )
    assert {name: source.episodes for name, source in made.items()} == counts
    assert len(store.read(tmp_path, SPEC)) == 8


def test_flights_become_episodes_even_when_cut_short(tmp_path, covey_cli):
    flight = IdealFlight(tmp_path / "flight", "relay")
    steps = flight.episode()
    flight.begin()
    for _ in range(3):
        flight.step()
    flight.recorder.end_episode(flight.time_s, flight.task)
    flight.close(completed=False)
    status, output, _ = covey_cli("dataset", "relay", tmp_path / "flight", "--out", tmp_path / "data")
    assert (status, "2 episodes, 43 steps" in output) == (0, True)
    whole, short = store.read(tmp_path / "data", SPEC)
    observations, actions, rewards = map(np.array, zip(*steps, strict=True))
    assert whole.observations[:-1] == pytest.approx(observations[:, 0], abs=1e-4)
    assert whole.actions == pytest.approx(actions[:, 0], abs=1e-4)
    assert whole.rewards == pytest.approx(rewards, abs=1e-4)
    assert not short.terminated


def test_a_flight_of_another_task_is_refused(tmp_path):
    record_flight(tmp_path / "flight", "coverage", rules={"max_steps": 1})
    with pytest.raises(covey.InputError, match="a flight of 'coverage'"):
        covey.make_dataset("relay", tmp_path / "data", flights=[tmp_path / "flight"])


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("observations", lambda a: np.where(np.arange(41)[:, None] == 7, np.nan, a), "hold NaN at step 7"),
        ("rewards", lambda a: a + np.inf, "rewards hold infinity at step 0"),
        ("rewards", lambda a: a[:0], "is empty"),
        ("observations", lambda a: a[:-1], r"observations have the shape \(40, 10\)"),
        ("actions", lambda a: a[:, :2], r"actions have the shape \(40, 2\)"),
        ("actions", lambda a: a + 1, "actions leave the action space"),
        ("terminations", np.logical_not, "goes on after it terminated"),
    ],
)
def test_a_bad_episode_is_refused_by_name(copied, key, change, cause):
    store.check(copied, SPEC)
    with h5py.File(copied / "data/main_data.hdf5", "a") as file:
        values = change(file["episode_3"].pop(key)[()])
        file["episode_3"][key] = values
    with pytest.raises(covey.InputError, match=f"episode 3.*{cause}"):
        store.read(copied, SPEC)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"total_episodes": 0}, "has no episodes"),
        ({"total_episodes": 13}, "incomplete or damaged"),
        ({"total_steps": 10**9}, "past the limit"),
        ({"covey": {"format_version": 2}}, "format 2"),
        ({"action_space": None}, "does not record its spaces"),
        ({"action_space": spaces.Discrete(3)}, "action space is Discrete"),
        ({"action_space": spaces.Box(-1, 1, (3,))}, "action limits"),
        ({"observation_space": spaces.Box(-1, 1, (9,))}, r"observations have the shape \(9,\)"),
    ],
)
def test_a_data_set_that_does_not_fit_is_refused_by_name(copied, changes, cause):
    serialise = minari.serialization.serialize_space
    edit_metadata(
        copied, **{k: serialise(v) if isinstance(v, spaces.Space) else v for k, v in changes.items()}
    )
    with pytest.raises(covey.InputError, match=cause):
        store.read(copied, SPEC)


def test_a_truncated_file_is_refused_before_a_run_is_overwritten(copied, tmp_path, covey_cli):
    (copied / "data/main_data.hdf5").write_bytes((copied / "data/main_data.hdf5").read_bytes()[:5000])
    run = tmp_path / "run"
    run.mkdir()
    for name in (".covey-run", "policy.onnx"):
        (run / name).touch()
    status, _, error = covey_cli("train", "relay", "--out", run, "--dataset", copied, "--overwrite")
    assert (status, "damaged" in error, (run / "policy.onnx").exists()) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["relay", "--expert-share", 0], "already in use"),
        (["relay", "--overwrite", "--expert-share", 2], "expert_share"),
        (["relay", "--overwrite", "--episodes", 0], "would be empty"),
        (["relay", "--overwrite", "--expert", "nobody"], "cannot read nobody"),
        (["relay", "--overwrite", "--expert", "coverage"], "does not fit"),
        (["relay", "--overwrite", "--expert-preset", "none"], "no preset"),
        (["relay", "--overwrite", "no-such-flight"], "no-such-flight"),
        (["coverage", "--overwrite"], "continuous actions"),
    ],
)
def test_a_bad_request_loses_nothing(copied, covey_cli, arguments, cause):
    status, _, error = covey_cli("dataset", *arguments, "--out", copied)
    assert (status, cause in error) == (2, True), error
    assert len(store.read(copied, SPEC)) == 12


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_data_set_alone_trains_a_policy_that_is_scored_on_a_named_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rng, buffers = np.random.default_rng(0), []

    def rule(observations):
        return 2 + np.tanh((observations[:, :1] - 500) / 100)

    for steps in rng.integers(1, 30, 30):
        seen, ends = rng.normal(500, 100, (steps + 1, 2)), np.arange(steps) == steps - 1
        buffers.append(
            EpisodeBuffer(
                observations=seen,
                actions=rule(seen[:-1]),
                rewards=np.zeros(steps),
                terminations=ends,
                truncations=ends & False,
            )
        )
    minari.create_dataset_from_buffers(
        "lab/theirs-v1",
        buffers,
        observation_space=spaces.Box(-np.inf, np.inf, (2,), np.float64),
        action_space=spaces.Box(1, 3, (1,), np.float64),
    )
    network = {"memory": 4, "hidden": [16], "batch": 8, "lr": 0.02}
    policy = covey.train(
        "data",
        tmp_path / "run",
        dataset="lab/theirs-v1",
        algo="bc",
        steps=150,
        settings=network,
        curve_points=1,
        quiet=True,
    )
    probes = np.array([[400.0, 500], [500, 450], [600, 550]])
    assert policy.run(probes).action == pytest.approx(rule(probes), abs=0.1)
    assert policy.info.score == {"return": None}
    with pytest.raises(covey.InputError, match=r"no task to be scored on.*--task module:callable"):
        covey.evaluate(policy)
    (tmp_path / "steady.py").write_text(STEADY)
    monkeypatch.syspath_prepend(tmp_path)
    score = covey.evaluate(policy, task="steady:Steady", episodes=2).metrics
    assert score["return"] == pytest.approx(rule(probes)[1, 0], abs=0.1)

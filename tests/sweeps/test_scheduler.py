"""The scheduler, with workers that follow a script."""

import pytest

from covey.errors import CoveyError
from covey.runs.config import TrainConfig
from covey.sweeps.plan import Trial
from covey.sweeps.scheduler import Run, schedule
from covey.sweeps.workers import Status, WorkerDied


class ScriptedWorker:
    """Each attempt at a run ends as the next word of its script says."""

    def __init__(self, scripts):
        self.scripts, self.trained = scripts, []

    def start(self, trial):
        self.folder = trial.folder
        self.trained.append(trial.folder.name)

    def poll(self):
        match self.scripts[self.folder.name].pop(0).split():
            case ["finish"]:
                (self.folder / "policy.onnx").touch()
                return Status(done=True)
            case ["fail"]:
                return Status(done=True, error=CoveyError("diverged"))
            case ["die", place, step]:
                (self.folder / place).mkdir(exist_ok=True)
                (self.folder / place / "curves.csv").write_text(f"step,seconds\n{step},1")
        raise WorkerDied("Killed")


class ScriptedPool:
    reuses_workers = True

    def __init__(self, scripts):
        self.scripts, self.workers, self.live, self.most_live = scripts, [], set(), 0

    def acquire(self, resources):
        self.workers.append(ScriptedWorker(self.scripts))
        self.live.add(self.workers[-1])
        self.most_live = max(self.most_live, len(self.live))
        return self.workers[-1]

    def wait(self, workers):
        return list(workers)

    def release(self, worker):
        self.live.remove(worker)


@pytest.fixture
def scheduled(tmp_path):
    def call(scripts, at_once=1, **changes):
        config = {"task": "coverage", "algo": "ppo", "steps": 100, "stages": [{"steps": 100}]} | changes
        runs = [Run(Trial(tmp_path / name, config), TrainConfig.parse(config)) for name in scripts]
        for run in runs:
            run.trial.folder.mkdir()
        pool = ScriptedPool(scripts)
        schedule(runs, pool, at_once, lambda line: None)
        assert not pool.live and not any(scripts.values())
        return runs, pool

    return call


def test_three_deaths_without_progress_fail_a_run_and_the_others_go_on(scheduled):
    (dead, other), _ = scheduled({"a": ["die . 10"] * 3, "b": ["finish"]})
    assert str(dead.error) == "its worker died 3 times in a row: Killed"
    assert other.finished and other.error is None


@pytest.mark.parametrize("place", [".", "stage-1"])
def test_a_run_that_makes_progress_survives_any_number_of_deaths(scheduled, place):
    [run], _ = scheduled({"a": [*(f"die {place} {step}" for step in range(10, 60, 10)), "finish"]})
    assert run.finished and run.error is None


def test_no_more_runs_go_at_once_than_were_asked_for(scheduled):
    runs, pool = scheduled({name: ["die", "finish"] for name in "abcde"}, at_once=2)
    assert pool.most_live == 2 and all(run.finished for run in runs)


def test_a_worker_is_used_again_unless_its_run_failed(scheduled):
    _, pool = scheduled({"a": ["finish"], "b": ["fail"], "c": ["finish"]})
    assert [worker.trained for worker in pool.workers] == [["a", "b"], ["c"]]


@pytest.mark.parametrize(
    "own", [{"task": "my:Task"}, {"algo": "my:PPO"}, {"settings": {"network": "my:Net"}}]
)
def test_a_run_of_the_users_code_gets_a_new_worker(scheduled, own):
    _, pool = scheduled({"a": ["finish"], "b": ["finish"]}, **own)
    assert [worker.trained for worker in pool.workers] == [["a"], ["b"]]

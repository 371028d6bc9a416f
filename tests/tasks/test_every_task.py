"""What holds for each built-in task and for the policy that ships for it."""

import numpy as np
import pytest

import covey
from covey.runs.config import resolve
from covey.tasks.batch import Batch
from covey.tasks.disturbances import Disturbances
from covey.tasks.registry import BUILT_IN, make_task

every_task = pytest.mark.parametrize("task", BUILT_IN)


@every_task
def test_an_episode_does_not_depend_on_its_batch(task):
    few, many = covey.make_batch(task, num_envs=2, seed=5), covey.make_batch(task, num_envs=7, seed=5)
    assert (few.reset().observation == many.reset().observation[:2]).all()
    for _ in range(3):
        actions = many.sample_actions()
        small, large = few.step(actions[:2]), many.step(actions)
        assert (small.view.observation == large.view.observation[:2]).all()
        assert (small.reward == large.reward[:2]).all()


@every_task
def test_finished_episodes_are_reset_and_reported(task):
    batch = covey.make_batch(task, num_envs=3)
    for _ in range(batch.spec.max_steps):
        step = batch.step(batch.sample_actions())
        assert np.isfinite(step.view.observation).all()
        if step.ended:
            break
    assert (step.terminated ^ step.truncated)[step.ended.envs].all()
    assert not batch.task.steps[step.ended.envs].any()
    assert batch.task.headline in step.ended.scores


@every_task
def test_actions_of_the_wrong_shape_or_range_are_refused(task):
    batch = covey.make_batch(task, num_envs=2)
    actions = batch.sample_actions()
    for wrong in (actions[:1], actions + (99 if batch.spec.discrete else np.nan)):
        with pytest.raises(covey.InputError):
            batch.step(wrong)


@every_task
def test_the_shipped_policy_follows_the_default_rules_and_scores_what_it_says(task):
    info = covey.Policy(task).info
    assert info.rules == make_task(task).rules.model_dump(mode="json")
    assert info.command.startswith(f"covey train {task} ")
    resolve(info.config)
    result = covey.evaluate(task, episodes=100, seed=1)
    headline = make_task(task).headline
    assert result.metrics[headline] == pytest.approx(
        info.score[headline], abs=2 * result.half_widths[headline] + 0.02
    )


def test_a_lagging_vehicle_makes_up_its_move_on_the_next_step():
    batch = Batch(make_task("coverage"), disturbances=Disturbances(action_lag=0.25))
    start = batch.task.positions.copy()
    batch.step(np.ones((1, 4), int))
    assert batch.task.positions - start == pytest.approx(np.tile([0.03, 0], (1, 4, 1)))
    batch.step(np.zeros((1, 4), int))
    assert batch.task.positions - start == pytest.approx(np.tile([0.04, 0], (1, 4, 1)))


def test_noise_does_not_add_up_but_drift_does():
    for disturbances, spread_m in [({"position_noise_m": 1.0}, 1.0), ({"drift_m_s": 0.1}, 0.1 * 2 * 16)]:
        batch = Batch(make_task("coverage", num_envs=500), disturbances=Disturbances(**disturbances))
        start = batch.task.positions.copy()
        for _ in range(16):
            batch.step(np.zeros((500, 4), int))
        assert 100 * (batch.task.positions - start).std() == pytest.approx(spread_m, rel=0.1)

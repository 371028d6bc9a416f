"""Episodes of one batch end at different steps."""

import numpy as np

import covey
from covey.evaluation.rollout import Driver, rollout
from covey.tasks.registry import task_for_policy


def test_the_policy_runs_only_for_unfinished_episodes_and_each_plays_as_it_would_alone():
    policy, rows = covey.Policy("skirmish-5v6"), []
    alone = [rollout(task_for_policy(policy.info), Driver(policy), 0, first=n, trace=True) for n in range(6)]
    compute = policy.compute
    policy.compute = lambda feed: rows.append(len(feed["observation"])) or compute(feed)
    trace = rollout(task_for_policy(policy.info, num_envs=6), Driver(policy), 0, trace=True).trace
    assert policy.state_size and len(set(trace["length"])) > 1
    assert sum(rows) == 5 * trace["length"].sum()
    assert np.array_equal(trace["actions"], np.concatenate([one.trace["actions"] for one in alone]))

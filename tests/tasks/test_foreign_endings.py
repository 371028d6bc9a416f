"""When a foreign environment's episodes, and each agent's part in them, begin and end."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

import covey
from covey.algorithms.base import Iteration
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.tasks.batch import Batch
from covey.tasks.foreign.task import ForeignRules, foreign_task


def batch_of(factory, max_steps=None, **options):
    return Batch(foreign_task(factory, "env")(ForeignRules(max_steps=max_steps), 1), **options)


def play(batch):
    steps = [batch.step(batch.sample_actions())]
    while not steps[-1].ended:
        steps.append(batch.step(batch.sample_actions()))
    return steps


class Rota(ParallelEnv):
    """Each agent has the step at which it joins, the step at which it leaves, and why. It sees the step."""

    def __init__(self, keeps_flags=False, **rota):
        self.rota, self.possible_agents, self.keeps_flags = rota, list(rota), keeps_flags

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _advance(self):
        seen = [agent for agent, (joins, leaves, _) in self.rota.items() if joins <= self.steps <= leaves]
        self.agents = [agent for agent in seen if self.steps < self.rota[agent][1]]
        return {agent: np.array([self.steps]) for agent in seen}

    def reset(self, seed=None, options=None):
        self.steps = 0
        return self._advance(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.steps += 1
        observed = self._advance()
        flagged = self.rota if self.keeps_flags else observed
        gone = {agent: self.rota[agent][2] for agent in flagged if self.rota[agent][1] <= self.steps}
        flags = ({agent: gone.get(agent) == why for agent in flagged} for why in ("rules", "time"))
        return observed, dict.fromkeys(actions, 1.0), *flags, {}


@pytest.mark.parametrize("keeps_flags", [False, True])
def test_an_agent_truncated_while_another_goes_on_has_a_view_to_bootstrap_from(keeps_flags):
    rota = {"a": (0, 2, "time"), "b": (0, 4, "rules"), "c": (0, 1, "rules")}
    steps = play(
        batch_of(lambda: Rota(keeps_flags, **rota), messages=covey.Policy("coverage"), with_state=True)
    )
    assert [step.cut_short is not None for step in steps] == [False, True, False, False]
    envs, view = steps[1].cut_short
    assert envs.tolist() == [0]
    assert view.active.tolist() == [[True, True, False]]
    assert view.observation[0, :2, 0].tolist() == view.state[0, :2].tolist() == [2, 2]
    assert view.weights[0, 0, :2].tolist() == [[0, 1, 0], [1, 0, 0]]  # they still hear each other
    assert steps[1].view.active.tolist() == [[False, True, False]]
    assert (steps[-1].terminated[0], steps[-1].truncated[0]) == (True, False)


@pytest.mark.parametrize(
    ("other", "max_steps", "active"),
    [((0, 2, "rules"), None, [True, False]), ((0, 9, "rules"), 2, [True, True])],
)
def test_an_agent_truncated_as_the_episode_ends_is_active_in_its_last_view(other, max_steps, active):
    _, last = play(batch_of(lambda: Rota(a=(0, 2, "time"), b=other), max_steps))
    assert (last.truncated[0], last.terminated[0], last.cut_short) == (True, False, None)
    assert last.ended.view.active[0].tolist() == active
    assert last.ended.view.observation[0, :, 0].tolist() == [2, 2]


def test_a_late_agent_takes_over_from_a_truncated_one_and_is_truncated_in_turn():
    steps = play(batch_of(lambda: Rota(a=(0, 2, "time"), b=(2, 3, "time"), c=(3, 4, "rules"))))
    assert [step.view.active[0].tolist() for step in steps[:3]] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert [step.cut_short.view.active[0].tolist() for step in steps[1:3]] == [[1, 1, 0], [0, 1, 1]]
    assert steps[3].terminated[0]


def test_a_checkpoint_without_the_agents_time_limits_resumes():
    def factory():
        return Rota(a=(0, 2, "time"), b=(0, 4, "rules"))

    first, resumed = batch_of(factory), batch_of(factory)
    first.step(first.sample_actions())
    state = checkpoint.capture(first)
    del state["task"]["timed_out"]
    checkpoint.restore(resumed, state)
    assert [step.cut_short is not None for step in play(resumed)] == [True, False, False]


def test_an_agent_that_is_not_a_possible_one_is_refused():
    def factory():
        env = Rota(a=(0, 2, "time"), stranger=(1, 2, "time"))
        env.possible_agents = ["a"]
        return env

    with pytest.raises(covey.InputError, match="'stranger' is not in its possible_agents"):
        play(batch_of(factory, 5))


class Clock(gymnasium.Env):
    """Endless, unless given a step to end at and the flag to end with."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, ends=None, why="time", **attributes):
        self.ends, self.why = ends, why
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.ends
        return np.array([self.steps]), 1.0, over and self.why == "rules", over and self.why == "time", {}


@pytest.mark.filterwarnings("error:the environment")
@pytest.mark.parametrize(
    ("factory", "max_steps"),
    [
        (lambda: TimeLimit(Clock(), 1500), 1500),
        (lambda: RecordEpisodeStatistics(TimeLimit(Clock(), 1500)), 1500),
        (lambda: Clock(1500, max_steps=np.int64(1500)), 1500),
        (lambda: Clock(1500), 3000),
        (lambda: Clock(1500, "rules"), 3000),
        (lambda: BaseParallelWrapper(Rota(a=(0, 5, "time"), b=(0, 1500, "time"))), 3000),
    ],
)
def test_an_environment_that_ends_its_own_episodes_late_is_obeyed(factory, max_steps):
    batch = batch_of(factory)
    assert (len(play(batch)), batch.spec.max_steps) == (1500, max_steps)


@pytest.mark.filterwarnings("error:the environment")
def test_an_endless_environment_is_cut_with_a_warning_unless_the_limit_was_chosen():
    with pytest.warns(UserWarning, match="cut at 1,000 steps"):
        assert len(play(batch_of(Clock))) == 1000
    assert len(play(batch_of(Clock, 7))) == 7


def early_leavers():
    return Rota(cut=(0, 1, "time"), ended=(0, 1, "rules"), stays=(0, 3, "rules"))


def learner_of(algo, **settings):
    config = {"task": "tasks.test_foreign_endings:early_leavers", "algo": algo}
    return build_algorithm(
        resolve(config, {"settings": {"num_envs": 1, "horizon": 3, "gamma": 0.5} | settings})
    )


def test_ppo_bootstraps_an_agent_that_is_truncated_while_another_goes_on():
    ppo = learner_of("ppo")
    ppo.critic.out.weight.data.zero_()
    ppo.critic.out.bias.data.fill_(10)
    assert ppo.collect(Iteration(0)).returns[0].tolist() == pytest.approx([1 + 5, 1, 1 + 5])


def test_q_learning_bootstraps_an_agent_that_is_truncated_while_another_goes_on():
    iql = learner_of("iql", credit="own", memory=0, dueling=False, reward_scale=1, replay_steps=100)
    iql.targets[0].network.decode.weight.zero_()
    iql.targets[0].network.decode.bias.fill_(10)
    iql.explorer.step(1.0)
    minibatch = iql.minibatch(iql.replay.sample(1, 0, np.random.default_rng(0)))
    values = iql.actor.run(minibatch.observation)["values"]
    assert iql.td_targets(values, minibatch)[0].tolist() == pytest.approx([1 + 5, 1, 1 + 5])

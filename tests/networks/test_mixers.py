import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from algorithms.games import PAYOFFS, MatrixGame, learn, learner
from covey.networks import mixers

ACTIONS, FEATURES, SHARED = 3, 4, 2
KINDS = ("vdn", "qmix", "pooled", "qplex")


def make_mixer(kind, vehicles):
    state_size = SHARED + vehicles * FEATURES
    mixer = {
        "vdn": mixers.VDN,
        "qmix": lambda: mixers.QMIX(vehicles, state_size, 8, 4),
        "pooled": lambda: mixers.PooledQMIX(torch.ones(FEATURES), 4),
        "qplex": lambda: mixers.QPLEX(vehicles, ACTIONS, state_size, 8, 2, 5, 0.1),
    }[kind]()
    for parameter in mixer.parameters():
        torch.nn.init.normal_(parameter)
    return mixer.double()


def team_values(mixer, table, joint, observation):
    """The team's value of each joint action, given each vehicle's Q-values in `table`."""
    chosen = table.gather(1, joint.T).T
    choices = mixers.Choices(chosen, joint, (table.amax(1) - chosen).detach())
    state = torch.cat([observation.new_ones(SHARED), observation.flatten()])
    context = observation if mixer.reads == "observation" else state
    return mixer(choices, torch.ones_like(joint).bool(), context.expand(len(joint), *context.shape))[:, 0]


def every_joint_action(vehicles):
    return torch.tensor(list(itertools.product(range(ACTIONS), repeat=vehicles)))


def draw(vehicles):
    return torch.randn(vehicles, ACTIONS).double(), torch.randn(vehicles, FEATURES).double()


@given(kind=st.sampled_from(KINDS), vehicles=st.integers(1, 4), seed=st.integers(0, 10**6))
def test_the_best_joint_action_is_each_vehicles_own_best(kind, vehicles, seed):
    torch.manual_seed(seed)
    (table, observation), joint = draw(vehicles), every_joint_action(vehicles)
    values = team_values(make_mixer(kind, vehicles), table, joint, observation)
    assert values[(joint == table.argmax(1)).all(1)] >= values.max() - 1e-12


@given(kind=st.sampled_from(KINDS[:3]), vehicles=st.integers(1, 6), seed=st.integers(0, 10**6))
def test_the_teams_value_never_falls_when_a_vehicles_rises(kind, vehicles, seed):
    torch.manual_seed(seed)
    table, observation = draw(vehicles)
    joint = torch.zeros(1, vehicles).long()
    team_values(make_mixer(kind, vehicles), table.requires_grad_(), joint, observation).backward()
    assert (table.grad[:, 0] >= 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_widened_mixer_gives_copies_of_the_old_team_the_old_value(kind):
    torch.manual_seed(0)
    small, large, (table, observation) = make_mixer(kind, 2), make_mixer(kind, 6), draw(2)
    large.load_state_dict(mixers.widened(small.state_dict(), large.state_dict(), 2, 6))
    joint = every_joint_action(2)
    copies = team_values(large, table.repeat(3, 1), joint.repeat(1, 3), observation.repeat(3, 1))
    assert torch.allclose(copies, team_values(small, table, joint, observation))


def test_the_pooled_mixer_ignores_the_teams_order():
    torch.manual_seed(0)
    mixer, (table, observation), joint = make_mixer("pooled", 3), draw(3), every_joint_action(3)
    flipped = team_values(mixer, table.flip(0), joint.flip(1), observation.flip(0))
    assert torch.allclose(flipped, team_values(mixer, table, joint, observation))


@pytest.mark.parametrize(("algo", "payoff"), [("qplex", 8), ("qmix", 0), ("vdn", 0)])
def test_only_qplex_solves_the_matrix_game(algo, payoff):
    uniform = {"epsilon_end": 1, "num_envs": 90, "horizon": 1, "updates": 10, "batch_size": 90}
    algorithm = learn(learner(MatrixGame, algo, layers=1, hidden=32, memory=0, lr=0.02, **uniform), 25)
    assert PAYOFFS[tuple(algorithm.actor(torch.eye(2))["action"].tolist())] == payoff

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import covey
from algorithms.games import Ending, Endless, Recall, learn, learner
from covey.algorithms.base import scale_learning_rates
from covey.evaluation.rollout import Driver, rollout
from covey.networks.actor import TorchRunner
from covey.replay.packing import pack
from covey.runs import checkpoint
from covey.runs.config import resolve
from covey.tasks.registry import make_task, presets_folder

ALGORITHMS = ("iql", "vdn", "qmix", "qplex", "qplex-per")
TEAM_TASKS = ("coverage", "escort", "skirmish-5v6", "skirmish-10v13")
QUICK = {"horizon": 8, "updates": 2, "batch_size": 8, "segment": 4}


def weights_of(module):
    return parameters_to_vector(module.parameters()).detach()


def gradient(algorithm, episodes):
    """Of one update, which is not applied."""
    scale_learning_rates(algorithm.optimizer, 0.0)
    priorities = algorithm.update(episodes)
    return parameters_to_vector(
        weight.grad.contiguous() for weight in algorithm.learned.parameters()
    ), priorities


def skirmish_episodes(algo, **settings):
    algorithm = learner("skirmish-5v6", algo, memory=8, max_grad_norm=1e9, **settings)
    for _ in range(60):
        algorithm.explorer.step(1.0)
    return algorithm, algorithm.replay.sample(6, 0, np.random.default_rng(0))


@pytest.mark.parametrize("task", TEAM_TASKS)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_trains_on_every_team_task(task, algo):
    algorithm = learner(task, algo, **QUICK)
    before = weights_of(algorithm.actor)
    assert np.isfinite(learn(algorithm, 1).logs["td_loss"])
    assert (weights_of(algorithm.actor) != before).any()


def test_every_preset_is_a_valid_config():
    files = [(task, file) for task in TEAM_TASKS for file in presets_folder(task).glob("*.*.toml")]
    for task, file in files:
        algo, preset = file.stem.split(".")
        assert resolve({"task": task, "algo": algo, "preset": preset}).preset == preset
    assert files


@pytest.mark.parametrize(("game", "worth"), [(Endless, 2), (Ending, 1)])
@pytest.mark.parametrize("algo", ["iql", "vdn"])
def test_a_time_limit_is_not_an_ending_and_illegal_actions_stay_out_of_the_target(game, worth, algo):
    settings = {"memory": 0, "dueling": False, "gamma": 0.5, "reward_scale": 1, "lr": 0.03, "target_every": 4}
    algorithm = learner(game, algo, **settings, horizon=2, updates=4, epsilon_end=1)
    with torch.no_grad():
        algorithm.actor.network.decode.bias[2] = algorithm.targets[0].network.decode.bias[2] = 100
    values = learn(algorithm, 25).actor(torch.eye(2)[:1])["values"]
    assert values[0, :2].tolist() == pytest.approx([worth, worth], abs=0.1)


def test_memory_carries_a_cue_to_the_end_of_the_episode():
    algorithm = learn(learner(Recall, "vdn", memory=8, lr=0.03, horizon=3, updates=2), 40)
    driver = Driver(TorchRunner(algorithm.actor))
    assert rollout(make_task("algorithms.games:Recall", num_envs=20), driver, 0).scores["return"].all()


def test_replayed_segments_recall_what_the_flown_policy_would():
    """This holds only if memory is cleared between episodes and stored at each segment's start."""
    algorithm = learner("skirmish-5v6", memory=8, segment=5)
    for _ in range(60):
        algorithm.explorer.step(0.0)
    episodes = algorithm.replay.sample(40, 0, np.random.default_rng(0))
    packing, steps = pack(episodes), episodes.steps
    observation, mask, taken = (
        torch.as_tensor(part.reshape(-1, *part.shape[2:])[packing.rows])
        for part in (steps.observation, steps.mask, steps.actions)
    )
    values, _ = algorithm.actor.unroll(
        algorithm.actor.scaled(observation), torch.as_tensor(packing.memory), packing.sizes
    )
    acted = packing.active.copy()
    acted[episodes.firsts + episodes.lengths] = False
    assert (values.masked_fill(~mask, -1e9).argmax(1) == taken)[acted.ravel()[packing.cells]].all()

    batch = algorithm.context.make_batch(algorithm.settings.num_envs)
    memory, runner = np.zeros_like(algorithm.explorer.memory), TorchRunner(algorithm.actor)
    for _ in range(60):
        view = batch.view()
        rows = (part.reshape(-1, part.shape[-1]) for part in (view.observation, memory, view.mask))
        action, state, _ = runner.run(next(rows), next(rows), mask=next(rows))
        step = batch.step(action.reshape(view.active.shape))
        memory = state.reshape(memory.shape) * ~(step.terminated | step.truncated)[:, None, None]
    assert batch.started > batch.num_envs
    assert np.allclose(memory, algorithm.explorer.memory, atol=1e-4)


@pytest.mark.parametrize("algo", ALGORITHMS[:4])
def test_a_unit_that_is_out_counts_for_nothing(algo):
    algorithm, episodes = skirmish_episodes(algo, segment=200)
    before, steps = gradient(algorithm, episodes)[0], episodes.steps
    assert not steps.active[episodes.slots].all()
    steps.observation[~steps.active], steps.actions[~steps.active] = 7, 3
    assert torch.allclose(gradient(algorithm, episodes)[0], before, atol=1e-6)


def test_each_episodes_weight_scales_its_own_loss():
    algorithm, episodes = skirmish_episodes("qplex-per")
    alone = torch.stack(
        [gradient(algorithm, episodes._replace(weights=row))[0] for row in np.eye(6, dtype="f")]
    )
    weights = np.linspace(0.1, 1, 6, dtype="f")
    together, _ = gradient(algorithm, episodes._replace(weights=weights))
    assert torch.allclose(together, torch.as_tensor(weights) @ alone, atol=1e-4)
    assert not torch.allclose(alone[0], alone[5], atol=1e-3)


def test_the_papers_priority_is_the_weighted_loss():
    algorithm, episodes = skirmish_episodes("qplex-per", priority="weighted-loss")
    priorities = algorithm.update(episodes._replace(weights=np.linspace(0.1, 1, 6, dtype="f")))
    assert np.average(priorities, weights=episodes.lengths) == pytest.approx(
        algorithm.logs["td_loss"].item(), rel=1e-3
    )


@pytest.mark.parametrize("optimiser", ["adam", "rmsprop"])
def test_a_resumed_learner_goes_on_exactly_as_an_unbroken_one(tmp_path, optimiser):
    settings = QUICK | {"memory": 8, "replay_steps": 200, "target_every": 3, "optimiser": optimiser}
    unbroken = learn(learner("skirmish-5v6", "qplex-per", **settings), 5)
    checkpoint.save(tmp_path, checkpoint.capture(unbroken))
    resumed = checkpoint.restore(learner("skirmish-5v6", "qplex-per", **settings), checkpoint.load(tmp_path))
    assert torch.equal(*(weights_of(learn(each, 4).learned) for each in (unbroken, resumed)))


@pytest.mark.parametrize("mixer", ["qmix", "pooled", "qplex"])
def test_a_larger_team_starts_from_a_smaller_ones_weights(mixer):
    small = learn(learner("escort", rules={"vehicles": 3}, mixer=mixer, **QUICK), 1)
    large = learner("escort", rules={"vehicles": 7}, mixer=mixer, **QUICK)
    large.warm_start(checkpoint.capture(small))
    assert torch.equal(weights_of(large.actor), weights_of(small.actor))
    assert torch.equal(large.mixer.read.bias, small.mixer.read.bias)
    assert torch.equal(weights_of(large.targets), weights_of(large.learned))
    assert large.reward_scale == small.reward_scale and not len(large.replay)
    assert np.isfinite(learn(large, 1).logs["td_loss"])


def test_unfit_requests_are_refused_with_their_cause():
    with pytest.raises(covey.InputError, match="different network"):
        learner("escort").warm_start(checkpoint.capture(learner("escort", hidden=8)))
    with pytest.raises(covey.InputError, match="discrete"):
        learner("relay")
    with pytest.raises(covey.InputError, match="mixer"):
        learner("escort", credit="own")
    with pytest.raises(covey.InputError, match="replay_steps"):
        learner("escort", replay_steps=10**9)


def test_a_curriculum_runs_from_one_config_to_a_recurrent_file(tmp_path):
    stages = [{"steps": 64, "rules": {"vehicles": 2}}, {"steps": 64, "rules": {"vehicles": 3}}]
    settings = QUICK | {"num_envs": 8, "hidden": 8, "memory": 4, "mixer": "qmix", "replay_steps": 200}
    few = {"steps": 64, "curve_points": 1, "curve_episodes": 1, "score_episodes": 2, "threads": 1}
    rules = {"vehicles": 5, "max_steps": 10}
    policy = covey.train("escort", tmp_path, rules=rules, stages=stages, settings=settings, quiet=True, **few)
    assert policy.state_size == 4 and policy.spec.vehicles == 5
    assert checkpoint.load(tmp_path / "stage-2")["loop"]["algorithm"]["mixer_shape"][0] == 3

"""The peers' settings for whole runs: Covey's tuned values wherever the peer has the same knob."""

from typing import Any


def benchmarl_mappo(
    envs: int, horizon: int, epochs: int, minibatch: int, lr: float, gamma: float = 0.9, **algorithm: float
) -> dict[str, Any]:
    return {
        "hidden": [64, 64],
        "algorithm": {"entropy_coef": 0.01, "lmbda": 0.8} | algorithm,
        "experiment": {
            "gamma": gamma,
            "lr": lr,
            "on_policy_n_envs_per_worker": envs,
            "on_policy_collected_frames_per_batch": envs * horizon,
            "on_policy_n_minibatch_iters": epochs,
            "on_policy_minibatch_size": minibatch,
        },
    }


def benchmarl_qmix(
    envs: int, horizon: int, updates: int, batch: int, lr: float, **experiment: float
) -> dict[str, Any]:
    return {
        "hidden": [64, 64],
        "algorithm": {},
        "experiment": {
            "gamma": 0.9,
            "lr": lr,
            "polyak_tau": 0.02,
            "off_policy_n_envs_per_worker": envs,
            "off_policy_collected_frames_per_batch": envs * horizon,
            "off_policy_n_optimizer_steps": updates,
            "off_policy_train_batch_size": batch,
            "off_policy_memory_size": 120_000,
        }
        | experiment,
    }


# On coverage, each is the quickest of the three or four settings that were tried.
BENCHMARL_MAPPO = benchmarl_mappo(
    128, 40, 3, 512, 0.004, 0.85, entropy_coef=0.03, lmbda=0.85, clip_epsilon=0.12
)
BENCHMARL_QMIX = benchmarl_qmix(
    64,
    40,
    20,
    384,
    0.003,
    gamma=0.8,
    polyak_tau=0.2,
    exploration_anneal_frames=75_000,
    exploration_eps_init=1.0,
    exploration_eps_end=0.2,
) | {"hidden": [64], "algorithm": {"mixing_embed_dim": 8}}

D3RLPY_TD3_BC = {
    "hidden": [64, 64],
    "td3": {
        "alpha": 25.0,  # half the data is random, and the default of 2.5 copies too much of it
        "batch_size": 256,
        "gamma": 0.95,
        "tau": 0.05,
        "actor_learning_rate": 0.001,
        "critic_learning_rate": 0.003,
    },
}

SB3_DQN = {
    "envs": 32,
    "hidden": [64, 64],
    "dqn": {
        "batch_size": 256,
        "learning_rate": 0.003,
        "gamma": 0.85,
        "buffer_size": 100_000,
        "learning_starts": 1000,
        "train_freq": 1,
        "target_update_interval": 64 * 32,
        "exploration_fraction": 0.2,
        "exploration_final_eps": 0.1,
    },
}

"""stable-baselines3's DQN on a Covey task's Gymnasium face."""

from typing import Any

import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

import covey
from benchmarks.workloads.scoring import Curve, scaled, seen


def _dqn(config: dict[str, Any], envs: int, hidden: list[int], dqn: dict[str, Any]) -> DQN:
    def make() -> gymnasium.Env:
        env: Any = covey.make(config["task"])
        return gymnasium.wrappers.TransformObservation(env, lambda raw: scaled(env.task, raw), None)

    # Its episodes are seeded from here on, and seed 0 would be those that score it.
    seed = 1000 * (config.get("seed", 0) + 1)
    return DQN("MlpPolicy", make_vec_env(make, envs), policy_kwargs={"net_arch": hidden}, seed=seed, **dqn)


def curve(config: dict[str, Any], scoring: dict[str, Any], **settings: Any) -> list[dict[str, float]]:
    model = _dqn(config, **settings)
    scored = Curve(config, **scoring)

    def note(*_: Any) -> bool:
        scored.note(
            model.num_timesteps, lambda task: model.predict(seen(task)[:, 0], deterministic=True)[0][:, None]
        )
        return True

    model.learn(config["steps"], callback=note)
    return scored.points

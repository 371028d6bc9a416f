"""Gradient steps a second on one core, at equal network, batch and data. Sampling is included."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.figures import Bench, Figure, Row, number
from benchmarks.rows.data import relay_data
from benchmarks.sides import Side, compared, interleaved, rates, result_of

PLAIN_QMIX = {
    "mixer": "qmix",
    "hidden": 64,
    "skip": False,
    "dueling": False,
    "hyper_hidden": 64,
    "mixing_width": 32,
    "td_lambda": 0.0,
    "alpha": 0.0,
    "batch_size": 32,
    "segment": 200,  # whole episodes
}
RECURRENT = PLAIN_QMIX | {"layers": 1, "memory": 64}


def _covey(function: str, task: str, algo: str, settings: dict[str, Any], **arguments: Any) -> Side:
    config = {"task": task, "algo": algo, "settings": settings, "dataset": arguments.pop("dataset", None)}
    return Side("Covey", f"learners:{function}", {"config": config, **arguments})


def _benchmarl(algo: str, algorithm: dict[str, Any], **experiment: Any) -> Side:
    config = {"task": "coverage", "algo": algo, "steps": 5120}
    arguments = {"config": config, "hidden": [64, 64], "algorithm": algorithm, "experiment": experiment}
    return Side("BenchMARL", "benchmarl_runs:updates", arguments, "torch")


def mappo(bench: Bench) -> Iterator[Figure]:
    """MAPPO updates against BenchMARL's."""
    yield compared(
        bench,
        "MAPPO on coverage, MLP 64 × 64, 512 steps × 4 agents",
        _covey("ppo_updates", "coverage", "mappo", {"layers": 1, "hidden": 64, "gated": False}, batch=512),
        _benchmarl(
            "mappo",
            {"entropy_coef": 0.01},
            on_policy_collected_frames_per_batch=5120,
            on_policy_n_envs_per_worker=128,
            on_policy_n_minibatch_iters=1,
            on_policy_minibatch_size=512,
        ),
        "updates",
        "Covey does more: its critic gives a value for each agent, BenchMARL's one for the team.",
        at_least=2,
    )


def qmix(bench: Bench) -> Iterator[Figure]:
    """QMIX updates against BenchMARL's."""
    yield compared(
        bench,
        "QMIX on coverage, MLP 64 × 64, 1,280 steps × 4 agents",
        _covey("value_updates", "coverage", "qmix", PLAIN_QMIX | {"layers": 2, "memory": 0}),
        _benchmarl(
            "qmix",
            {},
            off_policy_collected_frames_per_batch=5120,
            off_policy_n_envs_per_worker=128,
            off_policy_n_optimizer_steps=1,
            off_policy_train_batch_size=32 * 40,
            off_policy_memory_size=5120,
        ),
        "updates",
        "Covey draws 32 episodes, and does more: double Q, and two-layer hypernetworks.",
        at_least=2,
    )


def recurrent_qmix(bench: Bench) -> Iterator[Figure]:
    """Recurrent QMIX updates against the same update in JAX, as jaxmarl makes it."""
    covey = _covey("value_updates", "skirmish-5v6", "qmix", RECURRENT)
    shapes = result_of(bench, Side("Covey", "learners:value_shapes", covey.arguments))
    yield compared(
        bench,
        f"QMIX on skirmish-5v6, GRU 64, 32 episodes of {shapes['instants'] - 1} steps on average",
        covey,
        Side("JAX", "jax_qmix:updates", shapes | {"settings": RECURRENT}, "jax"),
        "updates",
        "A stand-in for jaxmarl's script, with no padding and no sampling. Covey skips agents that are out.",
        at_least=2,
    )


def td3_bc(bench: Bench) -> Iterator[Figure]:
    """TD3+BC updates against d3rlpy's."""
    dataset, hidden = relay_data(bench, 200), [32, 16]
    plain = {"memory": 0, "sequence": 1, "batch": 256, "hidden": hidden, "layer_norm": False}
    plain |= dict.fromkeys(("saturation", "smoothness", "trace_decay"), 0)
    peer = {"config": {"dataset": dataset}, "hidden": hidden, "td3": {"batch_size": 256}}
    yield compared(
        bench,
        "TD3+BC on relay, layers of 32 and 16, batch 256",
        _covey("offline_updates", "relay", "td3-bc", plain, dataset=dataset),
        Side("d3rlpy", "d3rlpy_runs:updates", peer, "torch"),
        "updates",
        at_least=2,
    )


def dqn(bench: Bench) -> Iterator[Figure]:
    """DQN updates against stable-baselines3's."""
    hidden, at_once = [64, 64], 32
    plain = {"hidden": hidden, "batch_size": 128, "double": False, "dueling": False}
    peer = {
        "config": {"task": "taxi", "steps": 1000},
        "envs": 8,
        "hidden": hidden,
        "dqn": {"batch_size": 128},
    }
    yield compared(
        bench,
        f"DQN on taxi, MLP 64 × 64, batch 128, {at_once} updates a call",
        _covey("dqn_updates", "taxi", "dqn", plain, at_once=at_once),
        Side("stable-baselines3", "sb3_runs:updates", peer | {"at_once": at_once}, "torch"),
        "updates",
        "stable-baselines3 also clips the gradient.",
        at_least=2,
    )


def matmul_share(bench: Bench) -> Iterator[Figure]:
    """The recurrent QMIX and QPLEX updates as a share of the machine's matrix-multiply rate."""
    libraries, mixers = ("NumPy", "torch", "oneDNN", "Covey"), ("qmix", "qplex")
    sides = [Side(name, "matmul:products", {"library": name}) for name in libraries] + [
        _covey("value_updates", "skirmish-5v6", mixer, RECURRENT | {"mixer": mixer}, count_flops=True)
        for mixer in mixers
    ]
    samples = dict(zip(libraries + mixers, interleaved(bench, *sides), strict=True))
    speeds = {name: rates(taken, bench.clock) for name, taken in samples.items()}
    peaks = [max(each) for each in zip(*(speeds[name] for name in libraries), strict=True)]
    for mixer in mixers:
        each = ", ".join(f"{name} {number(statistics.median(speeds[name]))}" for name in (mixer, *libraries))
        yield Figure(
            f"{mixer.upper()} update, GRU 64, over the fastest float32 product",
            [100 * rate / peak for rate, peak in zip(speeds[mixer], peaks, strict=True)],
            "%",
            at_least=60,
            detail=f"{each} GFLOP/s. Only the matrix products of agents that are in count.",
            samples=samples,
        )


ROWS = [
    Row("mappo-updates", mappo),
    Row("qmix-updates", qmix),
    Row("gru-qmix-updates", recurrent_qmix),
    Row("td3-bc-updates", td3_bc),
    Row("dqn-updates", dqn),
    Row("matmul-share", matmul_share),
]

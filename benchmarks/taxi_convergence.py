"""Episodes to converge on the taxi paper's fixed layout: attention DQN against plain DQN.

    python -m benchmarks.taxi_convergence [--seeds 10] [--set settings.gamma=0.9]

The criterion was committed before the first run. After every 10 training episodes the greedy policy flies the
layout once. A run has converged at the first of 5 checks in a row in which it arrives with everyone aboard in
at most 1.25 times the fewest steps. A run that ends first has not converged, and ranks behind all that have.
"""

import argparse
import math
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from covey.config import parse_assignments
from covey.evaluation.rollout import Driver, rollout
from covey.networks.actor import TorchRunner
from covey.runs.config import resolve
from covey.runs.learner import build_algorithm
from covey.tasks.registry import make_task

CHECK_EVERY_EPISODES = 10
CHECKS_IN_A_ROW = 5
ROUTE_RATIO = 1.25


def episodes_to_converge(algo: str, seed: int, changes: dict[str, Any]) -> float:
    config = resolve({"task": "taxi", "algo": algo, "preset": "paper", "seed": seed, "threads": 1}, changes)
    learner, layout = build_algorithm(config), make_task("taxi", config.rules)
    steps = episodes = checked = 0
    streak: list[int] = []
    while steps < config.steps:
        iteration = learner.iterate(steps / config.steps)
        steps += iteration.steps
        episodes += sum(len(scores["return"]) for scores in iteration.episodes)
        if episodes // CHECK_EVERY_EPISODES > checked:
            checked = episodes // CHECK_EVERY_EPISODES
            ratio = rollout(layout, Driver(TorchRunner(learner.actor)), seed).scores["route_ratio"][0]
            streak = [*streak, episodes] if ratio <= ROUTE_RATIO else []  # NaN if it did not arrive
            if len(streak) == CHECKS_IN_A_ROW:
                return streak[0]
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    changes, results = parse_assignments(arguments.set), []
    print("| algorithm | converged | median episodes | by seed |\n|---|---|---|---|")
    for algo in ("attention-dqn", "dqn"):
        episodes = [episodes_to_converge(algo, seed, changes) for seed in range(arguments.seeds)]
        converged = f"{np.isfinite(episodes).sum()} of {len(episodes)}"
        print(
            f"| {algo} | {converged} | {np.median(episodes):g} | {' '.join(map(str, episodes))} |", flush=True
        )
        results.append(episodes)
    print(f"\nMann-Whitney U, two-sided: p = {mannwhitneyu(*results).pvalue:.2g}")


if __name__ == "__main__":
    main()

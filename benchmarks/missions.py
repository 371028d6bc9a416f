"""The missions' scores: a policy beside its scripts, on the same unseen sites.

python -m benchmarks.missions [--episodes N] [--search POLICY] [--patrol POLICY] [CASE ...]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey.evaluation.evaluate import evaluate
from covey.intervals import estimate
from covey.policy.radio import Radio
from covey.tasks.registry import find_task

POOR = Radio(range_m=400, loss=0.3)
UNIFORM = {"clusters": [0, 0], "area_ha": 78}
CASES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "search": ("search", "mean_found", {}),
    "search-poor-radio": ("search", "mean_found", {"radio": POOR}),
    "search-one-lost": ("search", "mean_found", {"rules": {"lost_vehicles": 1}}),
    "search-five": ("search", "mean_found", {"vehicles": 5}),
    "search-one": ("search", "mean_found", {"vehicles": 1}),
    "search-twenty": ("search", "mean_found", {"vehicles": 20}),
    "search-narrow": ("search", "mean_found", {"rules": {"footprint_radius_m": 10}}),
    "search-wide": ("search", "mean_found", {"rules": {"footprint_radius_m": 60}}),
    "search-uniform": ("search", "found time_to_95_s", {"rules": UNIFORM}),
    "patrol": ("patrol", "idleness_s", {}),
    "patrol-poor-radio": ("patrol", "idleness_s", {"radio": POOR}),
    "patrol-one-lost": ("patrol", "idleness_s", {"rules": {"lost_vehicles": 1}}),
    "patrol-small": ("patrol", "idleness_s", {"rules": {"area_ha": 40}}),
    "patrol-area": ("patrol", "idleness_s", {"rules": {"area_ha": 40, "targets": 0}}),
}


def ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the means over the episodes that both have, with a 95% interval from the paired differences."""
    both = np.isfinite(ours + theirs)
    if both.sum() < 2:
        return "none"
    ours, theirs = ours[both], theirs[both]
    value = ours.mean() / theirs.mean()
    return f"{value:.3f} ± {estimate((ours - value * theirs).tolist())[1] / theirs.mean():.3f}"  # type: ignore[operator]


def lines(case: str, policies: dict[str, str], episodes: int) -> Iterator[str]:
    task, metrics, options = CASES[case]
    scores = {"policy": evaluate(policies[task], episodes=episodes, **options).scores}
    for script in find_task(task).baselines:
        scores[script] = evaluate(task, baseline=script, episodes=episodes, **options).scores
    for metric in metrics.split():
        for name, each in scores.items():
            known = each[metric][np.isfinite(each[metric])]
            against = "" if name == "policy" else ratio(scores["policy"][metric], each[metric])
            yield f"| {case} | {metric} | {name} | {estimate(known.tolist())} | {len(known)} | {against} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--episodes", type=int, default=100)
    for task in ("search", "patrol"):
        parser.add_argument(f"--{task}", default=task, metavar="POLICY")
    given = parser.parse_args()
    if unknown := set(given.cases) - CASES.keys():
        parser.error(f"no case is called {unknown.pop()!r}")
    print("| case | metric | flown by | mean | episodes | the policy's, over it |\n|---|---|---|---|---|---|")
    for case in given.cases or CASES:
        for line in lines(case, vars(given), given.episodes):
            print(line, flush=True)


if __name__ == "__main__":
    main()

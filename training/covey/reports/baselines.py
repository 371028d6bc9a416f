"""A task's scripted baselines, scored on the rules and episodes that its runs were scored on."""

import json
from contextlib import suppress
from typing import Any

from pydantic import ConfigDict, Field

from covey.config import Model
from covey.errors import InputError
from covey.evaluation.evaluate import evaluate
from covey.runs.records import CONFIG, RunRecord
from covey.tasks.registry import make_task

Scores = dict[str, float]  # by baseline


class Scoring(Model):
    """The keys of a run's config that its score depends on."""

    model_config = ConfigDict(extra="ignore")

    rules: dict[str, Any] = Field(default_factory=dict)
    score_episodes: int = Field(1000, ge=1, le=100_000)

    @classmethod
    def of(cls, run: RunRecord) -> "Scoring":
        return cls.parse(run.config, f"{run.folder / CONFIG}: ")


def baseline_scores(task: str, scorings: list[Scoring], metric: str) -> list[Scores]:
    """For each of `scorings`. `task` is imported, so it must be built in or come from the user."""
    episodes = max(scoring.score_episodes for scoring in scorings)
    keys = [json.dumps(scoring.rules, sort_keys=True, default=str) for scoring in scorings]
    by_rules = {key: _scores(task, json.loads(key), metric, episodes) for key in dict.fromkeys(keys)}
    return [by_rules[key] for key in keys]


def _scores(task: str, rules: dict[str, Any], metric: str, episodes: int) -> Scores:
    baselines = make_task(task, rules).baselines
    scores = {}
    for name in ["random", *baselines]:
        with suppress(InputError):  # a planner may refuse rules that are too large for it
            scores[name] = evaluate(task, baseline=name, rules=rules, episodes=episodes).metrics.get(metric)
    return {name: score for name, score in scores.items() if score is not None}

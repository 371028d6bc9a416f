"""A nested rule that is given in part keeps its other values."""

import json
import tomllib

import pytest

import covey
from covey.config import Model
from covey.tasks.registry import make_task, task_for_policy

QUICK = {"flight": {"step_s": 1.5}}


@pytest.mark.parametrize("task", ["coverage", "relay", "escort", "taxi"])
def test_the_rest_are_the_tasks_own_defaults(covey_cli, task):
    expected = make_task(task).spec.flight.model_dump() | QUICK["flight"]
    assert make_task(task, QUICK).spec.flight.model_dump() == expected
    _, shown, _ = covey_cli("train", task, "--set", "rules.flight.step_s=1.5", "--show-config")
    assert tomllib.loads(shown)["rules"]["flight"] == expected
    assert covey_cli("eval", task, "--episodes", 1, "--set", "rules.flight.step_s=1.5")[0] == 0


def test_a_policy_keeps_the_values_that_it_trained_with():
    trained = make_task("coverage", {"flight": {"metres_per_unit": 70}, "aircraft": {"weight_n": 9000}})
    info = covey.Policy("coverage").info.model_copy(update={"rules": trained.rules.model_dump()})
    rules = task_for_policy(info, None, QUICK | {"aircraft": {"speed_m_s": 30}}).rules
    assert (rules.flight.metres_per_unit, rules.flight.step_s) == (70, 1.5)
    assert (rules.aircraft.weight_n, rules.aircraft.speed_m_s) == (9000, 30)


def test_a_rehearsal_takes_the_changed_value(covey_cli, tmp_path):
    changes = ["--set", "rules.flight.step_s=3", "--set", "rules.max_steps=2"]
    assert covey_cli("rehearse", "coverage", "--out", tmp_path, *changes)[0] == 0
    assert json.loads((tmp_path / "swarm.json").read_text())["rules"]["flight"]["step_s"] == 3


def test_a_users_own_rules_may_nest_deeper():
    class Lens(Model):
        width_deg: float
        zoom: float | None = 1

    class Camera(Model):
        rate_hz: float
        lens: Lens

    class Rules(Model):
        camera: Camera = Camera(rate_hz=5, lens=Lens(width_deg=60, zoom=3))

    camera = Rules.parse({"camera": {"lens": {"zoom": None}}}).camera
    assert camera == Camera(rate_hz=5, lens=Lens(width_deg=60, zoom=None))

"""Brings the state of an earlier checkpoint format up to the present one."""

from typing import Any

from covey.runs.records import with_later_settings

_OUTSIDE_THE_NETWORK = ("mean", "spread")


def migrate(state: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:  # always one worker
        state |= {"other_workers": [], "config": state["config"] | {"workers": 1}}
    if version < 3:
        state["config"] = with_later_settings(state["config"])
        learners = [worker["loop"]["algorithm"] for worker in (state, *state["other_workers"])]
        _share_steps(learners)
        for learner in learners:
            _rename(learner)
            for optimizer in (part for name, part in learner.items() if name.endswith("optimizer")):
                optimizer["param_groups"][0]["initial_lr"] = state["config"]["settings"]["lr"]
    return state


def _share_steps(learners: list[dict[str, Any]]) -> None:
    """In format 2, two workers could each make a step of their own, and the leader be one step behind."""
    for learner in learners:
        learner.pop("descent", None)
        learner |= {
            name: learners[-1][name] for name in ("actor", "mixer", "targets", "optimiser") if name in learner
        }
        if "updates" in learner:
            learner["updates"] *= len(learners)


def _rename(learner: dict[str, Any]) -> None:
    """In format 3 an actor holds its network, and TD3's parts are the learner's own."""
    learner |= learner.pop("rule", {})
    for name in list(learner):
        learner[name.replace("optimiser", "optimizer")] = learner.pop(name)
    for name in learner.keys() & {"actor", "target", "target_actor"}:
        learner[name] = {
            key if key in _OUTSIDE_THE_NETWORK else f"network.{key}": value
            for key, value in learner[name].items()
        }
    if "targets" in learner:  # the actor, then the mixer
        learner["targets"] = {
            f"0.network.{key[2:]}" if key.startswith("0.") else key: value
            for key, value in learner["targets"].items()
        }

"""Finds a task by name."""

import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covey.errors import InputError

if TYPE_CHECKING:
    from covey.policy.format import PolicyInfo
    from covey.tasks.base import Task

BUILT_IN = {
    "coverage": "covey.tasks.coverage:Coverage",
    "relay": "covey.tasks.relay:Relay",
    "escort": "covey.tasks.escort:Escort",
    "taxi": "covey.tasks.taxi:Taxi",
    "skirmish-5v6": "covey.tasks.skirmish:Skirmish5v6",
    "skirmish-10v13": "covey.tasks.skirmish:Skirmish10v13",
}
DATA = "data"
"""Stands in for a task where there is only a data set."""
TRUSTED = BUILT_IN | {DATA: "covey.tasks.data:Data"}


def find_task(name: str) -> "type[Task]":
    """A built-in task, or the user's `module:callable`. Pass only names that the user gave."""
    from covey.tasks.base import Task

    module, colon, attribute = TRUSTED.get(name, name).partition(":")
    if not (module and colon and attribute):
        raise InputError(f"unknown task {name!r}: choose {', '.join(BUILT_IN)}, or give module:callable")
    if name not in TRUSTED and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError) as error:
        raise InputError(f"cannot load the task {name}: {error}") from None
    if isinstance(found, type) and issubclass(found, Task):
        return found
    from covey.tasks.foreign import foreign_task

    return foreign_task(found, name)


def make_task(name: str, rules: Mapping[str, Any] | None = None, num_envs: int = 1) -> "Task":
    task_type: Any = find_task(name)
    return task_type(task_type.Rules.parse(rules or {}, "rules."), num_envs)


def task_for_policy(
    info: "PolicyInfo", named: str | None = None, rules: Mapping[str, Any] | None = None, num_envs: int = 1
) -> "Task":
    """The task that a policy was trained on, with `rules` laid over its own.

    A file cannot make Covey import a module: for a task that is not built in, the user gives `named`.
    """
    from covey.config import merged  # the commands import this module, and help must not wait for pydantic

    if named is None and info.task not in TRUSTED:
        raise InputError(
            f"this policy's task is {info.task!r:.80}: if you trust that code, name it with --task"
        )
    # The rules of the task `data` only describe its data set's spaces.
    own = {} if info.task == DATA and named not in (None, DATA) else info.rules
    changes = merged({key: own.get(key) for key in rules or {}}, rules or {})
    task = make_task(named or info.task, own | changes, num_envs)
    for part in ("observation_names", "action_names"):
        if getattr(task.spec, part) != getattr(info.spec, part):
            raise InputError(
                f"the policy does not fit this task and its rules: the {part.replace('_', ' ')} differ"
            )
    return task

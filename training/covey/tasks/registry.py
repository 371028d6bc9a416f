"""Finds a task by name."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from covey import tasks
from covey.errors import InputError
from covey.plugins import load
from covey.tasks import data
from covey.tasks.data import DATA
from covey.tasks.entry import Entry

if TYPE_CHECKING:
    from covey.policy.format import PolicyInfo
    from covey.tasks.base import Task


def _built_in() -> dict[str, Entry]:
    """Each task's folder lists its own `TASKS`."""
    folders = (module.name for module in iter_modules(tasks.__path__, f"{tasks.__name__}.") if module.ispkg)
    return {
        name: entry
        for folder in folders
        for name, entry in getattr(import_module(folder), "TASKS", {}).items()
    }


BUILT_IN = _built_in()
TRUSTED = BUILT_IN | {DATA: data.ENTRY}


def find_task(name: str) -> "type[Task]":
    """A built-in task, or the user's `module:callable`. Pass only names that the user gave."""
    from covey.tasks.base import Task

    home = TRUSTED[name].home if name in TRUSTED else name
    if not all(home.partition(":")):
        raise InputError(f"unknown task {name!r}: choose {', '.join(BUILT_IN)}, or give module:callable")
    found = load(home, "the task")
    if isinstance(found, type) and issubclass(found, Task):
        return found
    from covey.tasks.foreign.task import foreign_task

    return foreign_task(found, name)


def presets_folder(name: str) -> Path | None:
    return TRUSTED[name].presets_folder if name in TRUSTED else find_task(name).presets


def make_task(name: str, rules: Mapping[str, Any] | None = None, num_envs: int = 1) -> "Task":
    task_type: Any = find_task(name)
    return task_type(task_type.Rules.parse(rules or {}, "rules."), num_envs)


def without_replaced_site(own: Mapping[str, Any], rules: Mapping[str, Any]) -> dict[str, Any]:
    """`own`, ready for `rules` to be merged over it. A whole site must inherit nothing from another."""
    match rules:
        case {"site": {"fence": {"keep_in": {"vertices": _}}}}:
            return {key: value for key, value in own.items() if key != "site"}
    return dict(own)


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
    own = without_replaced_site(own, rules or {})
    changes = merged({key: own.get(key) for key in rules or {}}, rules or {})
    task = make_task(named or info.task, own | changes, num_envs)
    for part in ("observation_names", "action_names"):
        if getattr(task.spec, part) != getattr(info.spec, part):
            raise InputError(
                f"the policy does not fit this task and its rules: the {part.replace('_', ' ')} differ"
            )
    return task

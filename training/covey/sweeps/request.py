"""What the user asked of a sweep, and whether a stored plan allows it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from covey.config import flattened, merged, nested, read_toml
from covey.errors import InputError
from covey.runs.config import own_code
from covey.runs.train import on_site
from covey.sweeps.plan import Plan


class Request(NamedTuple):
    values: dict[str, Any]  # those of a `Plan` that were given, as its file will hold them
    notices: tuple[str, ...]  # about the site, for the user


def parse_request(
    task: str,
    config: str | Path | Mapping[str, Any] | None,
    options: Mapping[str, Any],
    seeds: int | None,
    grid: Mapping[str, Sequence[Any]],
    site: str | Path | None,
) -> Request:
    """`config` may also hold `seeds` and a `grid` table."""
    table = read_toml(Path(config)) if isinstance(config, str | Path) else config or {}
    if table.get("task", task) != task:
        raise InputError(f"the config is for the task {table['task']!r:.80}, not {task}")
    given = merged(table, options, {"task": task, "seeds": seeds})
    if not isinstance(filed := given.pop("grid", {}), Mapping):
        raise InputError("grid must be a table of lists, such as settings.lr = [0.001, 0.003]")
    values = {"seeds": given.pop("seeds", None), "grid": flattened(filed) | flattened(grid)}
    given, notices = on_site(_as_stored(given), site)
    return Request(_as_stored(values | {"config": given}), notices)


def resumed_plan(folder: Path, asked: Mapping[str, Any]) -> Plan:
    """The recorded plan. More seeds may be asked for; all else must be left out or the same."""
    plan = Plan.read(folder)
    recorded = flattened({"grid": plan.grid, **plan.config})
    given = flattened({"grid": asked["grid"], **asked["config"]})
    for key, value in given.items():
        if recorded.get(key) != value:
            raise InputError(f"cannot resume with this {key}: the sweep in {folder} began with another")
    for key in recorded.keys() - given.keys():
        if _names_code(key, recorded[key]):
            raise InputError(
                f"the sweep in {folder} has {key} = {recorded[key]!r:.80}: if you trust it, give it again"
            )
    if asked.get("seeds", plan.seeds) == plan.seeds:
        return plan
    more = Plan.parse(plan.model_dump() | {"seeds": asked["seeds"]})
    if more.seeds < plan.seeds:
        raise InputError(f"cannot resume with {more.seeds} seeds: the sweep in {folder} has {plan.seeds}")
    return more


def _names_code(key: str, value: Any) -> bool:
    """Whether a plan's entry, a grid's list included, names a `module:Class`."""
    values = value if key.startswith("grid.") else [value]
    return any(own_code(nested(key.removeprefix("grid."), each)) for each in values)


def _as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(merged(values), default=_plain))


def _plain(value: Any) -> Any:
    """Arrays, ranges and paths, which callers in Python may give."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)

"""Typed, frozen settings, and how they are read from TOML."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from covey.errors import InputError
from covey.files import read_text

MAX_CONFIG_BYTES = 1_000_000
MAX_DEPTH = 32
# Bounds for a quantity that has no natural ones. Powers and quotients of such numbers stay finite.
SMALLEST, LARGEST = 1e-9, 1e12


class Model(BaseModel):
    """The base of every config: unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Any, where: str = "") -> Self:
        """Validate users' values. `where` prefixes the key in the error, such as "rules."."""
        try:
            return cls.model_validate(cls._with_nested_defaults(values))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key = where + ".".join(map(str, error["loc"]))
            if error["type"] == "extra_forbidden":
                close = difflib.get_close_matches(str(error["loc"][-1]), cls.model_fields, n=1)
                hint = f" (did you mean {close[0]}?)" if close else ""
                raise InputError(f"unknown key {key}{hint}") from None
            cause = error["msg"].removeprefix("Value error, ")
            given = "" if isinstance(error["input"], Mapping) else f" = {error['input']!r:.60}"
            subject = key.rstrip(".: ") + given
            raise InputError(f"{subject}: {cause}" if subject else cause) from None

    @classmethod
    def _with_nested_defaults(cls, values: Any) -> Any:
        """A table that is given in part keeps the rest of its field's default."""
        if not isinstance(values, Mapping):
            return values
        defaults = {
            key: field.get_default(call_default_factory=True)
            for key, field in cls.model_fields.items()
            if isinstance(values.get(key), Mapping)
        }
        return {key: _laid_over(defaults.get(key), value) for key, value in values.items()}

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        return cls.parse(read_toml(path), f"{path}: ")


def _laid_over(default: Any, given: Any) -> Any:
    if not (isinstance(default, BaseModel) and isinstance(given, Mapping)):
        return given
    kept = {key: getattr(default, key) for key in default.model_fields_set}
    return kept | {key: _laid_over(vars(default).get(key), value) for key, value in given.items()}


def check_limits(value: Any, source: object, key: str = "", depth: int = 0) -> None:
    """Refuse parsed TOML or JSON that would overflow the stack, or a machine integer, further on."""
    if depth > MAX_DEPTH:
        raise InputError(f"{source} is nested too deeply")
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError(f"{source}: {key:.80} is too large a whole number")
    if isinstance(value, dict):
        for name, item in value.items():
            check_limits(item, source, f"{key}.{name}" if key else name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            check_limits(item, source, key, depth + 1)


def parse_toml(text: str, source: object, key: str | None = None) -> Any:
    """A document or, with `key`, that key's one value. Bad syntax raises `TOMLDecodeError`."""
    try:
        parsed = tomllib.loads(text) if key is None else tomllib.loads(f"value = {text}")["value"]
    except RecursionError:
        raise InputError(f"{source} is nested too deeply") from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python reads no integer of over 4,300 digits
        raise InputError(f"{source} holds too large a whole number") from None
    check_limits(parsed, source, key or "")
    return parsed


def nested(key: str, value: Any) -> dict[str, Any]:
    """A dotted key and its value as tables."""
    if key.count(".") >= MAX_DEPTH:
        raise InputError(f"the key {key:.40}... is nested too deeply")
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(read_text(path, MAX_CONFIG_BYTES), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables laid over one another. Later layers win, and None means "not given"."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = result.get(key)
                result[key] = merged(below if isinstance(below, Mapping) else {}, value)
            elif value is not None:
                result[key] = value
    return result


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`rules.vehicles=6` as a nested table. A value that is not TOML is taken as text."""
    tables = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            value = parse_toml(text, "--set", key.strip())
        except tomllib.TOMLDecodeError:
            value = text
        tables.append(nested(key.strip(), value))
    return merged(*tables)

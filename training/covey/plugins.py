"""Loads a user's own code, named as `module:attribute`. Pass only names that the user gave."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from covey.errors import InputError

Base = TypeVar("Base")


def load(name: str, what: str) -> Any:
    """The module may be installed, or lie in the current folder."""
    module, _, attribute = name.partition(":")
    if not module.startswith("covey.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"cannot load {what} {name}: {error}") from None


def load_class(name: str, base: type[Base], what: str) -> type[Base]:
    found = load(name, what)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{what} {name} is not a subclass of {base.__module__}.{base.__name__}")
    return found

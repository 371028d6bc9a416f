"""What is known of a built-in task without loading it."""

import sys
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    package: str
    class_name: str  # in the package's `task` module
    presets: str = "presets"
    gymnasium_id: str | None = None

    @property
    def home(self) -> str:
        return f"{self.package}.task:{self.class_name}"

    @property
    def presets_folder(self) -> Path:
        return Path(sys.modules[self.package].__path__[0], self.presets)

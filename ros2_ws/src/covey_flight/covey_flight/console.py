"""Output that cannot end a flight."""

import os
from pathlib import Path
from typing import TextIO


def say(text: str, stream: TextIO) -> None:
    """A stream that fails is given up, or Python would fail on it again as it exits."""
    try:
        print(text, file=stream, flush=True)
    except OSError:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())

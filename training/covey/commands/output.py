"""Every command's output passes through here, so no name from a file can command or break a terminal."""

import re
import unicodedata
from typing import Any, TextIO

_UNUSUAL = re.compile(r"[^\t\n -~]")
_STAND_INS = {"±": "+/-", "×": "x", "−": "-", "–": "-", "°": " deg", "²": "2", "…": "..."}


class PlainOutput:
    """A text stream that spells out control codes, and letters that its encoding lacks."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_UNUSUAL.sub(self._shown, text))
        return len(text)

    def _shown(self, found: re.Match[str]) -> str:
        letter, code = found[0], ord(found[0])
        is_control = unicodedata.category(letter) in ("Cc", "Cf", "Cs")
        if not is_control and letter.encode(self._stream.encoding or "utf-8", "ignore"):
            return letter
        # TOML reads these escapes, so a printed config still means the same.
        return _STAND_INS.get(letter, f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

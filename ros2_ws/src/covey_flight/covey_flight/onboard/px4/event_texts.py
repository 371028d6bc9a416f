"""PX4's own words for its events. An EVENT is only a number, which a file on the autopilot explains."""

import json
import lzma
import re
import struct
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from covey_flight.onboard import ftp
from covey_flight.onboard.link import Link
from covey_flight.onboard.px4.events import Event

PATH = "/etc/extras/all_events.json.xz"  # about 16 kB; boards that are short of flash leave it out
_MAX_PACKED_BYTES, _MAX_BYTES = 200_000, 4_000_000
_TIMEOUT_S = 30.0
_FORMATS = {"float": "f"} | {
    f"{sign}int{bits}_t": code.upper() if sign else code
    for bits, code in ((8, "b"), (16, "h"), (32, "i"), (64, "q"))
    for sign in ("", "u")
}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError, struct.error)


class EventTexts:
    def __init__(self) -> None:
        self._events: dict[int, Any] = {}
        self._enums: dict[str, Any] = {}

    def fetch(self, link: Link) -> Generator:
        if self._events:
            return
        packed = yield from ftp.read_file(link, PATH, _MAX_PACKED_BYTES, _TIMEOUT_S)
        with suppress(lzma.LZMAError, *_MALFORMED):
            text = lzma.LZMADecompressor(memlimit=1 << 27).decompress(packed or b"", _MAX_BYTES)
            for number, component in json.loads(text)["components"].items():
                self._enums |= component.get("enums", {})
                for group in component.get("event_groups", {}).values():
                    self._events |= {int(number) << 24 | int(n): each for n, each in group["events"].items()}

    def name(self, event: Event) -> str:
        with suppress(*_MALFORMED):
            return str(self._events[event.id]["name"])
        return ""

    def text(self, event: Event) -> str:
        """Its message, and the parameters that PX4 says bear on it. It is empty for an unknown event."""
        with suppress(*_MALFORMED):
            entry = self._events[event.id]
            values = self._arguments(entry, event.arguments)
            message = re.sub(r"\{(\d+)[^}]*\}", lambda found: values[int(found[1]) - 1], entry["message"])
            message = re.sub(r"</?\w+[^>]*>|\\", "", message)
            if names := dict.fromkeys(re.findall(r"<param>(\w+)</param>", entry.get("description", ""))):
                message += f" (see {', '.join(names)})"
            return "".join(filter(str.isprintable, message))[:200]
        return ""

    def _arguments(self, entry: Any, data: bytes) -> list[str]:
        values, offset = [], 0
        for argument in entry.get("arguments", ()):
            enum = self._enums.get(argument["type"].rpartition("::")[2], {})
            layout = struct.Struct("<" + _FORMATS[enum.get("type", argument["type"])])
            (value,), offset = layout.unpack_from(data, offset), offset + layout.size
            values.append(enum.get("entries", {}).get(str(value), {}).get("description", f"{value:g}"))
        return values

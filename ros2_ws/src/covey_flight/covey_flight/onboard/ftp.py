"""Reads one small file from the autopilot, by MAVLink's file transfer protocol."""

import itertools
import math
import struct
from collections.abc import Generator

from covey_flight.onboard.link import Link
from covey_flight.onboard.setup import RETRY_S, until

HEADER = struct.Struct("<HBBBBBxI")  # sequence, session, opcode, size, opcode answered, burst ended, offset
CHUNK_BYTES = 239
CLOSE, OPEN_TO_READ, READ, ACK = 1, 4, 5, 128
_AT_ONCE = 4  # a radio's buffer holds about a kilobyte
_SILENT_S = 3 * RETRY_S


def read_file(link: Link, path: str, max_bytes: int, timeout_s: float) -> Generator[None, None, bytes | None]:
    """None if the autopilot does not serve it in that time."""
    sequence, session = itertools.count(0, 2), 0  # each reply takes the number after its request's
    deadline_s = link.now_s + timeout_s

    def send(opcode: int, offset: int = 0, size: int = 0, data: bytes = b"") -> None:
        header = HEADER.pack(next(sequence) % 65_536, session, opcode, size or len(data), 0, 0, offset)
        link.mav.file_transfer_protocol_send(0, link.system, 1, header + data.ljust(CHUNK_BYTES, b"\0"))

    def ask_to_open() -> None:
        nonlocal sequence
        sequence = itertools.count(0, 2)  # a repeat keeps its number, or it would ask for a second session
        send(OPEN_TO_READ, data=path.encode())

    link.file_replies.clear()
    if not (yield from until(link, lambda: link.file_replies, _SILENT_S, ask_to_open)):
        return None
    reply = link.file_replies.popleft()
    _, session, opcode, _, answered, _, _ = HEADER.unpack_from(reply)
    if (opcode, answered) != (ACK, OPEN_TO_READ):
        return None
    total = int.from_bytes(reply[HEADER.size : HEADER.size + 4], "little")
    asked_s = dict.fromkeys(range(0, total if total <= max_bytes else 0, CHUNK_BYTES), -math.inf)
    chunks: dict[int, bytes] = {}
    heard_s = link.now_s
    try:
        while asked_s and link.now_s < min(deadline_s, heard_s + _SILENT_S):
            for offset in list(itertools.islice(asked_s, _AT_ONCE)):
                if link.now_s >= asked_s[offset] + RETRY_S:
                    asked_s[offset] = link.now_s
                    send(READ, offset, CHUNK_BYTES)
            yield
            while link.file_replies:
                reply = link.file_replies.popleft()
                _, _, opcode, size, answered, _, offset = HEADER.unpack_from(reply)
                if (opcode, answered) == (ACK, READ) and asked_s.pop(offset, None) is not None:
                    chunks[offset], heard_s = reply[HEADER.size : HEADER.size + size], link.now_s
    finally:
        send(CLOSE)  # PX4 has one session, which a ground station needs too
    content = b"".join(chunks[offset] for offset in sorted(chunks))
    return content if len(content) == total else None

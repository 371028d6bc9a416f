"""Signs a flight's messages with its key, and refuses those that are forged or replayed."""

import hmac
import math
import secrets
import struct
from base64 import b64decode, b64encode

GROUND = -1  # as a message's host, where a vehicle gives its number
MAX_AGE_S = 2.0
MAX_AHEAD_S = 0.5  # less than a process takes to restart
CLOCK_TOLERANCE_S = 0.1
FIRST_PAUSE_S = 10.0
_HEADER = struct.Struct(">h8sId")  # host, the sender's random id, sequence number, Unix time
_TAG_BYTES = 17
SIGNATURE_CHARACTERS = (_HEADER.size + _TAG_BYTES) * 4 // 3


def _tag(key: str, topic: str, header: bytes, payload: bytes) -> bytes:
    return hmac.digest(key.encode(), topic.encode() + b"\0" + header + payload, "sha256")[:_TAG_BYTES]


class Signer:
    """One publisher's. A restarted process gets a new id, so its sequence numbers may start again."""

    def __init__(self, key: str, topic: str, host: int) -> None:
        self._key, self._topic, self._host, self._id = key, topic, host, secrets.token_bytes(8)

    def sign(self, payload: bytes, sequence: int, time_s: float) -> str:
        header = _HEADER.pack(self._host, self._id, sequence, time_s)
        return b64encode(header + _tag(self._key, self._topic, header, payload)).decode()


class Refusals:
    """Counts a process's refused messages by cause. Each cause is reported at once, then ever more rarely."""

    def __init__(self) -> None:
        self.total = 0
        self._counts: dict[str, int] = {}
        self._untold: dict[str, str] = {}
        self._quiet: dict[str, tuple[float, float]] = {}  # until when, and the pause after that

    def add(self, cause: str, topic: str, why: str) -> None:
        self.total += 1
        count = self._counts[cause] = self._counts.get(cause, 0) + 1
        self.warn(cause, f"refused {count} message{'s' * (count > 1)} so far, the last on {topic}: {why}")

    def warn(self, cause: str, text: str) -> None:
        self._untold[cause] = text

    def due(self, now_s: float) -> list[str]:
        lines = []
        for cause in list(self._untold):
            until_s, pause_s = self._quiet.get(cause, (-math.inf, FIRST_PAUSE_S))
            if now_s >= until_s:
                self._quiet[cause] = (now_s + pause_s, 2 * pause_s)
                lines.append(self._untold.pop(cause))
        return lines


class Verifier:
    """One subscription's. It takes a message once, while it is fresh, and never after its sender's next.

    On a `latched` topic, a sender's first message may be history, and is then dropped without alarm. On a
    `repeated` topic, the sender signs each message afresh from time to time, and they come in any order.
    """

    def __init__(
        self, key: str, topic: str, refusals: Refusals, latched: bool = False, repeated: bool = False
    ) -> None:
        self._key, self._topic, self._refusals = key, topic, refusals
        self._latched, self._repeated = latched, repeated
        self._newest: dict[bytes, int] = {}  # each sender's sequence number
        self._signed_s: dict[tuple[bytes, int], float] = {}  # of a repeated topic's messages

    def accepts(self, payload: bytes, signature: str, now_s: float, uptime_s: float) -> bool:
        """`now_s` is Unix time, and `uptime_s` how long this subscription has existed."""
        header = self._authentic_header(payload, signature)
        if header is None:
            why = "not signed with this flight's key (a stranger, or a host with another flight's swarm.json)"
            return self._refuse("key", why)
        host, sender, sequence, signed_s = _HEADER.unpack(header)
        who, age_s = "the ground" if host == GROUND else f"vehicle {host}", now_s - signed_s
        history = self._repeated or (self._latched and sender not in self._newest)
        newest = self._newest.setdefault(sender, -1)
        if age_s < -CLOCK_TOLERANCE_S:
            why = f"the clock of {who} is {-age_s:.2f} s ahead of this host's: synchronise them"
            if age_s < -MAX_AHEAD_S:
                return self._refuse(f"{who} far ahead", why)
            self._refusals.warn(f"{who} ahead", why)
        if not self._repeated and sequence <= newest:
            return self._refuse("replay", "a repeat, or older than one already taken")
        if age_s > MAX_AGE_S:
            why = (
                f"{age_s:.1f} s old: the clock of {who} is behind this host's, or it was delayed or replayed"
            )
            return False if history else self._refuse(f"{who} behind", why)
        if age_s > uptime_s:  # this process may have acted on it before it restarted
            return False
        if not self._repeated:
            self._newest[sender] = sequence
            return True
        before_s = self._signed_s.get((sender, sequence))
        if before_s == signed_s:
            return self._refuse("replay", "a repeat, or older than one already taken")
        self._signed_s[sender, sequence] = signed_s
        return before_s is None

    def _authentic_header(self, payload: bytes, signature: str) -> bytes | None:
        if len(signature) != SIGNATURE_CHARACTERS:
            return None
        try:
            signed = b64decode(signature, validate=True)
        except ValueError:
            return None
        header, tag = signed[: _HEADER.size], signed[_HEADER.size :]
        return header if hmac.compare_digest(tag, _tag(self._key, self._topic, header, payload)) else None

    def _refuse(self, cause: str, why: str) -> bool:
        self._refusals.add(cause, self._topic, why)
        return False

"""CommNet between vehicles: one round a layer, each ending with what the peers sent."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from covey.policy.messages import Messages, deliver
from covey.policy.radio import Radio
from covey_flight.onboard.messages import Hidden, Vector

MAX_OPEN_ROUNDS = 64

Round = tuple[int, int, int]  # episode, step, layer


class Inbox:
    """A message that is lost, late, repeated, not finite or from another round is left out.

    The radio model runs here, at the receiver, so a lost message is still accounted for. Its delays are added
    up from round to round in `after_s`, and the vehicle holds its action back by that long.
    """

    def __init__(
        self, me: int, vehicles: int, sent: Messages, radio: Radio, keys: tuple[int, ...], level: bool = False
    ) -> None:
        """With `level`, heights do not count towards the radio's range, as in a mission's training."""
        self._axes = 2 if level else 3
        self._me, self._vehicles, self._sent, self._radio, self._keys = me, vehicles, sent, radio, keys
        self.deadline_s = radio.deadline_ms / 1000
        self._rounds: dict[Round, dict[int, Hidden]] = {}
        self.after_s = 0.0
        self.used = 0
        self.heard: set[int] = set()

    def hear(self, messages: Iterable[Hidden]) -> None:
        for message in messages:
            if message.sender != self._me and 0 <= message.sender < self._vehicles:
                self._rounds.setdefault(message[1:4], {}).setdefault(message.sender, message)
        while len(self._rounds) > MAX_OPEN_ROUNDS:
            del self._rounds[next(iter(self._rounds))]

    def begin_step(self, episode: int, step: int) -> None:
        self._rounds = {key: heard for key, heard in self._rounds.items() if key[:2] >= (episode, step)}
        self.after_s, self.used, self.heard = 0.0, 0, set()

    def complete(self, which: Round, live: set[int]) -> bool:
        return self._rounds.get(which, {}).keys() >= live

    def close(self, which: Round, position_enu_m: Vector) -> np.ndarray:
        """The round's part of the policy's inbox: zero if nothing was heard."""
        by_sender = np.zeros((self._vehicles, self._sent.width), np.float32)
        heard = np.zeros((1, self._vehicles), np.float32)
        for message in self._usable(which, position_enu_m):
            by_sender[message.sender], heard[0, message.sender] = message.vector, 1
            self.heard.add(message.sender)
            self.used += 1
        return deliver(by_sender, heard / max(heard.sum(), 1), self._sent.by_neighbour)[0]

    def _usable(self, which: Round, position_enu_m: Vector) -> Iterable[Hidden]:
        episode, step, layer = which
        messages = [
            message
            for _, message in sorted(self._rounds.pop(which, {}).items())
            if len(message.vector) == self._sent.width
        ]
        if not messages:
            return []
        senders, _, _, _, sent_after_s, places, vectors = map(np.array, zip(*messages, strict=True))
        distance_m = np.linalg.norm((places - position_enu_m)[:, : self._axes], axis=1)
        key = self._keys[episode % len(self._keys)]
        delay_s = self._radio.delay_s(key, senders, self._me, step, layer, distance_m)
        arrival_s = np.minimum(sent_after_s + delay_s, (layer + 1) * self.deadline_s)
        self.after_s = float(arrival_s.max(initial=self.after_s, where=np.isfinite(delay_s)))
        return compress(messages, (delay_s <= self.deadline_s) & np.isfinite(vectors).all(axis=1))

"""Reading and setting the intervals of an autopilot's streams.

An acknowledgement does not name its stream, and PX4 drops most of those that it owes for a burst of commands.
So each change is confirmed by MESSAGE_INTERVAL, which does name it.
"""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping

from pymavlink.dialects.v20 import common as mavlink

from covey_flight.onboard.link import Link
from covey_flight.onboard.setup import RETRY_S

OFF, DEFAULT = -1, 0
TRIES = 5
Answers = Generator[None, None, dict[int, int]]
"""Its result is the interval, in µs, of each stream that the autopilot confirmed."""


def read(link: Link, streams: Iterable[int], per_tick: int) -> Answers:
    return _exchange(link, streams, per_tick, lambda stream, confirmation: None, lambda stream, found: True)


def change(link: Link, wanted_us: Mapping[int, int], per_tick: int) -> Answers:
    before_us = dict(link.intervals_us)

    def send(stream: int, confirmation: int) -> None:
        link.command(
            mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, stream, wanted_us[stream], confirmation=confirmation
        )

    def taken(stream: int, found_us: int) -> bool:
        if wanted_us[stream] == DEFAULT:  # only the autopilot knows what that is
            return found_us <= 0 or found_us != before_us.get(stream)
        if wanted_us[stream] == OFF:
            return found_us <= 0
        return math.isclose(found_us, wanted_us[stream], rel_tol=0.01)  # PX4 turns it into a rate and back

    return _exchange(link, wanted_us, per_tick, send, taken)


def _exchange(
    link: Link,
    streams: Iterable[int],
    per_tick: int,
    send: Callable[[int, int], None],
    taken: Callable[[int, int], bool],
) -> Answers:
    due_s = dict.fromkeys(streams, -math.inf)
    tries: Counter[int] = Counter()
    confirmed = {}
    while due_s:
        for stream in [each for each in due_s if due_s[each] <= link.now_s][:per_tick]:
            if tries[stream] == TRIES:
                del due_s[stream]
                continue
            link.intervals_us.pop(stream, None)
            send(stream, tries[stream])
            link.command(mavlink.MAV_CMD_GET_MESSAGE_INTERVAL, stream, confirmation=tries[stream])
            tries[stream] += 1
            due_s[stream] = link.now_s + RETRY_S
        yield
        for stream in [each for each in due_s if tries[each] and each in link.intervals_us]:
            if taken(stream, link.intervals_us[stream]):
                confirmed[stream] = link.intervals_us[stream]
                del due_s[stream]
            else:
                due_s[stream] = link.now_s
    return confirmed

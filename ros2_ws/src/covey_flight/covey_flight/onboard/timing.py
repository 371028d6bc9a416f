"""How late a vehicle's commands are, by the autopilot's own clock."""

import math
import statistics
from collections import deque

from covey_flight.onboard.link import Link

ASK_EVERY_S, FIRST_ASK_EVERY_S = 0.45, 0.15
ANSWERS_NEEDED = 3
UNNOTICED_S = 0.1  # the usual distances allow for this much


class Timing:
    """A TIMESYNC's answer says when a message sent at a known time reached the autopilot, by its clock.

    A position is dated by that clock too. The difference is the delay round the whole loop, however it is
    shared between the two directions, and however long the position was queued.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._asked_s = -math.inf
        self._asked_ns: deque[int] = deque(maxlen=20)
        self._offsets_s: deque[float] = deque(maxlen=ANSWERS_NEEDED)
        self._recent_s: deque[float] = deque(maxlen=20)
        self.lead_s = 0.0  # from the latest position to when a command sent now will act

    @property
    def measured(self) -> bool:
        return len(self._offsets_s) == ANSWERS_NEEDED

    @property
    def delay_s(self) -> float:
        """What margins allow for: the longest of the last two seconds."""
        longest_s = max(self._recent_s, default=0.0)
        return longest_s if longest_s > UNNOTICED_S + 1e-3 else 0.0

    def tick(self) -> None:
        link = self._link
        while link.time_replies:
            asked_ns, heard_ns = link.time_replies.popleft()
            if asked_ns in self._asked_ns:
                self._offsets_s.append((heard_ns - asked_ns) / 1e9)
        if link.system and link.now_s - self._asked_s >= (
            ASK_EVERY_S if self.measured else FIRST_ASK_EVERY_S
        ):
            self._asked_s = link.now_s
            self._asked_ns.append(round(link.now_s * 1e9))
            link.mav.timesync_send(0, self._asked_ns[-1])
        if self._offsets_s and not link.age_s("LOCAL_POSITION_NED"):
            arrives_s = link.now_s + statistics.median(self._offsets_s)
            self.lead_s = max(arrives_s - link.autopilot_time_s, 0.0)
            self._recent_s.append(self.lead_s)

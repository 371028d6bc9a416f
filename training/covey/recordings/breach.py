"""The ways in which a flight's tracks can fail it."""

from collections import Counter
from typing import NamedTuple

MAX_LISTED = 200  # of each kind; more are only counted
KINDS = {
    "fence": "crossed the fence",
    "ceiling": "crossed the ceiling",
    "separation": "came too close",
    "hard_landing": "hard landing",
    "ground_contact": "touched the ground in flight",
    "not_home": "did not come home",
}


class Breach(NamedTuple):
    time_s: float
    vehicle: int
    kind: str
    text: str
    other: int | None = None  # the second vehicle of a pair


class Breaches:
    """Counts every breach, and lists the first of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.listed: list[Breach] = []

    def room(self, kind: str) -> int:
        return max(MAX_LISTED - self.counts[kind], 0)

    def add(self, breach: Breach) -> None:
        if self.room(breach.kind):
            self.listed.append(breach._replace(time_s=round(float(breach.time_s), 3)))
        self.counts[breach.kind] += 1

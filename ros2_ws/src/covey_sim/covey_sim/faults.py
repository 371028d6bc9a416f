"""Faults that a rehearsal can be told to stage."""

import math
import re
from typing import NamedTuple, Self

from covey.errors import InputError

FREEZE_S = 4.0
RESET_M, JUMP_M, SLOW_LINK_S = 12.0, 8.0, 0.5
KINDS = {
    "kill": "the vehicle's process ends",
    "freeze": f"the vehicle's process stops for {FREEZE_S:g} s",
    "link": "its MAVLink link is cut",
    "arming": "its compass fails the arming checks",
    "battery": "its battery falls to 18%",
    "position": "it loses its position estimate",
    "gnss": "it loses its GNSS fix, and 5 s later its position estimate",
    "reset": f"its local height resets by {RESET_M:g} m",
    "jump": f"its position jumps by {JUMP_M:g} m",
    "slow": f"its MAVLink link slows to {SLOW_LINK_S:g} s each way",
    "ground": "it and the mission node stop hearing each other",
    "nan": "its policy returns NaN",
    "pilot": "a pilot switches it to position mode",
    "mission": "the vehicles and the mission node stop hearing each other",
    "simulator": "the simulator dies",
}
OF_THE_SWARM = ("mission", "simulator")


class StagedFault(NamedTuple):
    time_s: float
    kind: str
    vehicle: int = 0

    @classmethod
    def parse(cls, text: str, vehicles: int) -> Self:
        """From KIND:VEHICLE@SECONDS, or KIND@SECONDS for a fault of the whole swarm."""
        found = re.fullmatch(r"(\w+)(?::(\d{1,9}))?@(\d+\.?\d*)", text.strip())
        if not found or not math.isfinite(float(found[3])):
            raise InputError(f"a fault is KIND:VEHICLE@SECONDS, such as kill:2@30, not {text!r:.60}")
        kind, vehicle = found[1], int(found[2] or 0)
        if kind not in KINDS:
            raise InputError(f"unknown fault {kind!r:.60}: choose {', '.join(KINDS)}")
        if vehicle >= vehicles:
            raise InputError(f"the fault {text} is for vehicle {vehicle}, but the last is {vehicles - 1}")
        return cls(float(found[3]), kind, vehicle)

    def __str__(self) -> str:
        return f"{self.kind}{f':{self.vehicle}' * (self.kind not in OF_THE_SWARM)}@{self.time_s:g}"

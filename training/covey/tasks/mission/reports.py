"""The report that each vehicle broadcasts at every step: where it is and is going, and pieces of trails.

A trail has a point for each step, NaN where its vehicle was not at work. A vehicle's map is drawn from all
the trails that it holds, so maps are mended by passing on the pieces that a neighbour lacks.

A report is float32: the sender, the step, 1 if it is on task, its position, velocity and goal as east and
north, how many points it holds of each vehicle's trail, and then pieces. A piece is a trail's vehicle, its
first step, the number of points, and those points.
"""

import math

import numpy as np

from covey.compiled import kernel
from covey.errors import InputError
from covey.policy.radio import Radio

HEAD, PIECE_HEAD = 9, 3
SENDER, STEP = 0, 1
OWN_POINTS = 2  # always sent, so that one lost report leaves no gap
ROOM_FOR_PIECES = 300  # numbers: a small team's report then fits one Ethernet frame
CHANNEL = 999  # of the radio model
NOBODY = 2**30
FORGETTING_S = 240.0  # a peer that is unheard for this long may have moved on, or failed
_ABSURD = 1e7  # NaN fails a comparison with it too

VEHICLE = np.dtype(
    [
        ("position", complex),
        ("velocity", complex),
        ("goal", complex),
        ("step", np.int64),  # of the three above
        ("points", np.int64),  # of its trail that are held
        ("mapped", np.int64),  # and drawn on the map
        ("lacked", np.int64),  # the first that a neighbour has just said it does not hold
        ("on_task", bool),
    ],
    align=True,
)
"""What one vehicle knows of another, or of itself."""


def beacon_bytes_per_s(vehicles: int) -> int:
    """Of the safety filter's beacons, which nothing may displace."""
    return 10 * 8 * (23 + math.ceil(vehicles / 24))


def share_radio(radio: Radio, vehicles: int, step_s: float) -> tuple[int, Radio]:
    """The most numbers in a report, and the radio that is left for the policy's messages.

    Beacons come first. Reports get half of the rest, or what they cannot do without.
    """
    least = HEAD + vehicles + 2 * PIECE_HEAD + 6 * OWN_POINTS
    if radio.bytes_per_s is None:
        return least + ROOM_FOR_PIECES, radio
    spare = radio.bytes_per_s - beacon_bytes_per_s(vehicles)
    if spare <= 4 * least / step_s:
        needed = math.floor(beacon_bytes_per_s(vehicles) + 4 * least / step_s) + 1
        raise InputError(
            f"radio.bytes_per_s is {radio.bytes_per_s:g}, and in a mission each vehicle's beacons and map"
            f" updates count against it: this team needs {needed} or more"
        )
    size = min(max(int(spare * step_s / 8), least), least + ROOM_FOR_PIECES)
    return size, radio.model_copy(update={"bytes_per_s": spare - 4 * size / step_s})


@kernel
def compose(me: int, team: np.ndarray, trails: np.ndarray, report: np.ndarray) -> int:
    """Fill in the report, and return its length."""
    own, vehicles = team[me], len(team)
    report[SENDER], report[STEP], report[2] = me, own["step"], own["on_task"]
    for index, vector in enumerate((own["position"], own["velocity"], own["goal"])):
        report[3 + 2 * index], report[4 + 2 * index] = vector.real, vector.imag
    newest = max(own["points"] - OWN_POINTS, 0)
    end, room = HEAD + vehicles, report[: len(report) - PIECE_HEAD - 2 * OWN_POINTS]
    for turn in range(vehicles):  # each trail takes its turn at being first, should room run out
        owner = (turn + own["step"]) % vehicles
        known = team[owner]
        report[HEAD + owner] = known["points"]
        stop = newest if owner == me else known["points"]
        end = _add_piece(room, end, owner, trails[owner], known["lacked"], stop)
        known["lacked"] = NOBODY
    # Its newest points come last, so that they join on to whatever was lacking.
    return _add_piece(report, end, me, trails[me], newest, own["points"])


@kernel
def _add_piece(report: np.ndarray, end: int, owner: int, trail: np.ndarray, first: int, stop: int) -> int:
    count = min(stop - first, (len(report) - end - PIECE_HEAD) // 2)
    if count <= 0:
        return end
    report[end], report[end + 1], report[end + 2] = owner, first, count
    for index in range(count):
        point, at = trail[first + index], end + PIECE_HEAD + 2 * index
        report[at], report[at + 1] = point.real, point.imag
    return end + PIECE_HEAD + 2 * count


@kernel
def absorb(me: int, team: np.ndarray, trails: np.ndarray, report: np.ndarray) -> None:
    """Take in a peer's report. It may come from anyone on the network, so every index is checked."""
    vehicles, steps = trails.shape
    if len(report) < HEAD + vehicles or not (0 <= report[SENDER] < vehicles and 0 <= report[STEP] < steps):
        return
    sender, step = team[int(report[SENDER])], int(report[STEP])
    if int(report[SENDER]) == me or not np.abs(report[: HEAD + vehicles]).sum() < _ABSURD:
        return
    if step >= sender["step"]:
        sender["step"], sender["on_task"] = step, report[2] > 0
        sender["position"], sender["velocity"] = complex(report[3], report[4]), complex(report[5], report[6])
        sender["goal"] = complex(report[7], report[8])
    for owner in range(vehicles):
        team[owner]["lacked"] = min(team[owner]["lacked"], int(min(max(report[HEAD + owner], 0), steps)))
    at = HEAD + vehicles
    while at + PIECE_HEAD <= len(report):
        whose, first, count = report[at], report[at + 1], report[at + 2]
        at += PIECE_HEAD
        if not (
            0 <= whose < vehicles
            and first >= 0
            and 0 < count <= min(step + 1 - first, (len(report) - at) / 2)
        ):
            return
        if int(whose) != me:
            _extend(team[int(whose)], trails[int(whose)], int(first), report[at : at + 2 * int(count)])
        at += 2 * int(count)


@kernel
def _extend(known: np.void, trail: np.ndarray, first: int, numbers: np.ndarray) -> None:
    """A piece that would leave a gap is dropped: it comes again once the sender has heard what is lacking."""
    stop = first + len(numbers) // 2
    if not first <= known["points"] < stop:
        return
    for step in range(known["points"], stop):
        east, north = numbers[2 * (step - first)], numbers[2 * (step - first) + 1]
        trail[step] = complex(east, north) if abs(east) + abs(north) < _ABSURD else np.nan
    known["points"] = stop
    if stop - 1 > known["step"] and np.isfinite(trail[stop - 1]):  # news of it by way of a third vehicle
        known["step"], known["velocity"] = stop - 1, 0
        known["position"] = known["goal"] = trail[stop - 1]

"""What vehicles and the mission say to each other, and how each message lies in a flat array of numbers."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from covey.policy.messages import HEADER_BYTES, LEVELS
from covey.policy.spec import Spec
from covey_flight.onboard.safety import beacon_size

Vector = tuple[float, float, float]


class Phase(IntEnum):
    CONNECTING = 0
    PREPARING = 1
    READY = 2
    ARMING = 3
    CLIMBING = 4
    FLYING = 5
    LANDING = 6  # or on its way home to land
    FAILSAFE = 7  # the autopilot is bringing it down by itself
    PILOTED = 8  # someone else has it, for good
    LANDED = 9
    GROUNDED = 10  # it never took off, and will not


class Command(IntEnum):
    WAIT = 0  # stay on the ground
    GO = 1  # take off if need be, and fly to the goal
    TASK = 2  # follow the policy
    HOLD = 3
    LAND = 4  # where it is
    END = 5  # the flight is over
    HOME = 6  # fly to its pad, and land there


class Beacon:
    """The columns of a beacon. It stays an array: each vehicle hears every other ten times a second."""

    VEHICLE, TIME_S, PHASE, REASONS, LAT_DEG, LON_DEG = range(6)
    STATE = slice(6, -6)  # the safety filter's part
    POSITION = slice(6, 9)
    VELOCITY = slice(9, 12)
    MARGIN_M, POSTURE = -8, -7
    PAD = slice(-6, -3)  # east, north, and height above the sea
    DELAY_S, BATTERY, SPARE_S = range(-3, 0)  # the last is how long until it must turn for home

    @staticmethod
    def size(vehicles: int) -> int:
        return Beacon.STATE.start + beacon_size(vehicles) - Beacon.STATE.stop

    @staticmethod
    def sound(table: np.ndarray, vehicles: int) -> np.ndarray:
        """The rows that say who sent them, and when."""
        senders, heads = table[:, Beacon.VEHICLE], table[:, : Beacon.LAT_DEG]
        return table[(senders >= 0) & (senders < vehicles) & np.isfinite(heads).all(axis=1)]


# Bit k of a beacon's REASONS: the safety filter changed the command for this reason.
REASONS = (
    "separation",
    "silent peer",
    "fence",
    "height",
    "speed",
    "detour",
    "sidestep",
    "cornered",
    "invalid",
    "layer",
)


class Pads:
    """Where each vehicle took off. That stands, whatever a restarted process says later."""

    def __init__(self, vehicles: int) -> None:
        self.places_m = np.full((vehicles, 3), np.nan)  # east, north and height above the sea
        self._left = np.zeros(vehicles, bool)
        self._all_left = False

    def hear(self, senders: np.ndarray, beacons: np.ndarray) -> None:
        if self._all_left:
            return
        news = ~self._left[senders] & np.isfinite(beacons[:, Beacon.PAD]).all(axis=1)
        self.places_m[senders[news]] = beacons[news, Beacon.PAD]
        self._left[senders[news & (beacons[:, Beacon.PHASE] >= Phase.CLIMBING.value)]] = True
        self._all_left = bool(self._left.all())


class Progress(NamedTuple):
    """What the order adds in a mission: when it began, and what the base has had from each vehicle."""

    start_s: float  # the first lift-off; NaN before it
    finds: np.ndarray  # [vehicles]: the base holds every find with a lower number
    points: np.ndarray  # [vehicles] that it holds of each trail; NaN if it wants no more


class Order(NamedTuple):
    time_s: float
    command: Command
    origin_deg: tuple[float, float]  # latitude and longitude of the world's origin; NaN until it is known
    goals_enu_m: np.ndarray  # [vehicles, 3]
    given_up: np.ndarray  # the last beacon of each vehicle that is out because it fell silent
    progress: Progress | None = None  # a mission gives nobody up, and has this in that place

    def pack(self) -> np.ndarray:
        head = [self.time_s, self.command, *self.origin_deg]
        tail = np.hstack(self.progress) if self.progress else self.given_up.ravel()
        return np.concatenate([head, self.goals_enu_m.ravel(), tail])

    @classmethod
    def unpack(cls, data: np.ndarray, spec: Spec) -> Self:
        end = 4 + 3 * spec.vehicles
        goals, tail, progress = data[4:end].reshape(spec.vehicles, 3), data[end:], None
        if spec.mission and len(tail):
            tail, progress = tail[:0], Progress(float(tail[0]), *tail[1:].reshape(2, spec.vehicles))
        given_up = tail.reshape(-1, Beacon.size(spec.vehicles))
        if not all(0 <= vehicle < spec.vehicles for vehicle in given_up[:, Beacon.VEHICLE]):
            raise ValueError("it gives up a vehicle that is not in the swarm")
        return cls(float(data[0]), Command(int(data[1])), (data[2], data[3]), goals, given_up, progress)


class Relay(NamedTuple):
    """The beacons that the ground has just heard, for vehicles that cannot hear each other."""

    beacons: np.ndarray

    @classmethod
    def unpack(cls, data: np.ndarray, spec: Spec) -> Self:
        return cls(Beacon.sound(data.reshape(-1, Beacon.size(spec.vehicles)), spec.vehicles))


class Observation(NamedTuple):
    time_s: float
    episode: int
    step: int
    active: bool  # False if the task's rules have taken this vehicle out
    features: np.ndarray
    mask: np.ndarray | None = None
    action: np.ndarray | None = None  # from a game's script, which runs on the ground

    @property
    def episode_step(self) -> tuple[int, int]:
        return self.episode, self.step

    def pack(self) -> np.ndarray:
        extras = [np.ravel(part) for part in (self.mask, self.action) if part is not None]
        return np.concatenate([self[:4], self.features, *extras])

    @classmethod
    def unpack(cls, data: np.ndarray, spec: Spec, scripted: bool = False) -> Self:
        end = 4 + spec.features
        size = end + spec.actions * spec.masked
        sizes = size, size + scripted * (1 if spec.discrete else spec.actions)
        if len(data) not in sizes or not np.isfinite(data[:4]).all() or data[1:3].min() < 0:
            raise ValueError(f"it must be {size} numbers: time, episode, step, active, features and any mask")
        mask, action = data[end:size] > 0 if spec.masked else None, data[size:] if len(data) > size else None
        return cls(float(data[0]), int(data[1]), int(data[2]), bool(data[3]), data[4:end], mask, action)


class Hidden(NamedTuple):
    """One layer's hidden vector. An empty one means that the sender has nothing to say in this round."""

    sender: int
    episode: int
    step: int
    layer: int
    sent_after_s: float  # since the step began, the radio's delays in earlier rounds included
    position_enu_m: Vector
    vector: np.ndarray

    def pack(self) -> np.ndarray:
        return np.concatenate([self[:5], self.position_enu_m, self.vector], dtype=np.float32)

    @classmethod
    def unpack(cls, data: np.ndarray, _: Spec) -> Self:
        sender, episode, step, layer, after_s, east, north, up = data[:8].tolist()
        return cls(int(sender), int(episode), int(step), int(layer), after_s, (east, north, up), data[8:])

    def pack_quantised(self) -> np.ndarray:
        """The same header, then a signed byte for each number. A vector that is not finite is left out."""
        levels = np.rint(self.vector * LEVELS) if np.isfinite(self.vector).all() else self.vector[:0]
        return np.concatenate([self.pack()[:8].view(np.uint8), levels.astype(np.int8).view(np.uint8)])

    @classmethod
    def unpack_quantised(cls, data: np.ndarray, spec: Spec) -> Self:
        vector = data[HEADER_BYTES:].view(np.int8) / np.float32(LEVELS)
        return cls.unpack(np.concatenate([data[:HEADER_BYTES].view(np.float32), vector]), spec)


class Report(NamedTuple):
    """What a vehicle on a mission broadcasts at each step. `covey.tasks.mission.reports` has its layout."""

    numbers: np.ndarray  # float32

    @property
    def sender(self) -> int:
        return int(self.numbers[0])

    @property
    def step(self) -> int:
        return int(self.numbers[1])

    @property
    def position(self) -> complex:
        return complex(self.numbers[3], self.numbers[4])

    @classmethod
    def unpack(cls, data: np.ndarray, spec: Spec) -> Self:
        if len(data) < 5 or not (0 <= data[0] < spec.vehicles and 0 <= data[1] <= spec.max_steps):
            raise ValueError("it names a vehicle or a step that this flight does not have")
        return cls(np.array(data, np.float32))


class Decision(NamedTuple):
    vehicle: int
    episode: int
    step: int
    messages_used: int
    action: np.ndarray  # one number, or one an axis; NaN if it has none
    heard: tuple[int, ...] = ()  # the peers whose messages were used

    def pack(self) -> np.ndarray:
        return np.concatenate([self[:4], self.action, self.heard], dtype=np.float64)

    @classmethod
    def unpack(cls, data: np.ndarray, spec: Spec) -> Self:
        end = 4 + (1 if spec.discrete else spec.actions)
        vehicle, episode, step, used = map(int, data[:4])
        action, heard = data[4:end], tuple(map(int, data[end:]))
        unknown_action = spec.discrete and ((action < 0) | (action >= spec.actions)).any()
        if len(data) < end or unknown_action or not all(0 <= peer < spec.vehicles for peer in heard):
            raise ValueError("it names an action or a vehicle that this flight does not have")
        return cls(vehicle, episode, step, used, action, heard)


class Fault(NamedTuple):
    """Something went wrong on a vehicle. `outcome` is what it does about it. With none, it is only news."""

    vehicle: int
    kind: str
    text: str
    outcome: str

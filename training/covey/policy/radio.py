"""The radio between vehicles: range, burst loss, delay, partition and a budget of bytes.

It keeps no state. A message's fate is a function of the episode's key, sender, receiver, step and channel,
so training, evaluation and each receiver in flight all draw the same one.
"""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from covey.config import SMALLEST, Model, merged, read_toml
from covey.errors import InputError
from covey.policy.hashing import Keys, derive, unit_interval

_PHASE, _LOSS, _JITTER, _TURN = 1_000_001, 1_000_002, 1_000_003, 1_000_004
MAX_STEPS = 10**9


class Partition(Model):
    """For some steps, `vehicles` hear only each other."""

    vehicles: tuple[int, ...]
    from_step: int = Field(0, ge=0, le=MAX_STEPS)
    steps: int = Field(1_000_000, ge=1, le=MAX_STEPS)


class Cut(Model):
    """For a while, nothing passes between the ground and any vehicle."""

    from_s: float = Field(0.0, ge=0, description="since the take-off")
    seconds: float = Field(1e6, gt=0)


class Reception(Model):
    """Which messages get through."""

    loss: float = Field(0.0, ge=0, le=1, description="share of messages lost")
    burst_steps: int = Field(
        0,
        ge=0,
        le=MAX_STEPS,
        description="a link stays up or down for this many steps; 0 draws each message anew",
    )
    range_m: float | None = Field(None, gt=0, description="nothing is heard from further away")


class Reach(Reception):
    """The link between the ground and the vehicles."""

    cuts: tuple[Cut, ...] = ()


class Radio(Reception):
    delay_ms: float = Field(0.0, ge=0, le=60_000, description="every message takes this long")
    jitter_ms: float = Field(0.0, ge=0, le=60_000, description="and up to this much longer")
    deadline_ms: float = Field(250.0, gt=0, description="a CommNet round waits this long")
    bytes_per_s: float | None = Field(
        None, ge=SMALLEST, description="of the policy's messages, from each vehicle"
    )
    partitions: tuple[Partition, ...] = ()
    ground: Reach | None = Field(
        None, description="in flight; if None, a game's is perfect and a mission's is like this radio"
    )

    @classmethod
    def from_options(cls, file: Path | None, loss: float | None) -> "Radio":
        """The radio that `--radio FILE` and `--loss P` describe."""
        return cls.parse(merged(read_toml(file) if file else {}, {"loss": loss}), "radio.")

    def check_team(self, vehicles: int) -> None:
        """Refuse a partition that could have no effect on a team of this size."""
        for cut in self.partitions:
            if unknown := [vehicle for vehicle in cut.vehicles if not 0 <= vehicle < vehicles]:
                raise InputError(
                    f"a radio partition names vehicle {unknown[0]}, but the team is 0 to {vehicles - 1}"
                )

    @property
    def perfect(self) -> bool:
        """Whether every message arrives before its deadline."""
        prompt = self.delay_ms + self.jitter_ms <= self.deadline_ms
        return prompt and not self.loss and self.range_m is None and not self.partitions

    @property
    def instant(self) -> bool:
        """Whether every message arrives, and at once."""
        return self.perfect and not self.delay_ms + self.jitter_ms

    def sends(
        self, key: ArrayLike, sender: ArrayLike, step: ArrayLike, wanted_bytes_per_s: float
    ) -> NDArray[np.bool_]:
        """Whether the budget lets each sender speak in this step. One that is over it skips steps, evenly."""
        if self.bytes_per_s is None or self.bytes_per_s >= wanted_bytes_per_s:
            return np.ones(np.broadcast(key, sender, step).shape, bool)
        share = self.bytes_per_s / wanted_bytes_per_s
        turn = np.asarray(step) + (unit_interval(derive(key, sender, _TURN)) / share).astype(np.int64)
        return np.floor((turn + 1) * share) > np.floor(turn * share)

    def delay_s(
        self,
        key: ArrayLike,
        sender: ArrayLike,
        receiver: ArrayLike,
        step: ArrayLike,
        channel: ArrayLike,
        distance_m: ArrayLike = 0.0,
    ) -> NDArray[np.float64]:
        """How long each message takes, or infinity if it is lost. The arguments broadcast.

        `channel` tells apart the messages of one step: a CommNet layer, or a higher number for a beacon.
        """
        step = np.asarray(step)
        if self.loss or self.jitter_ms:
            delay, lost = self._drawn(key, sender, receiver, step, channel)
        else:  # every vehicle asks ten times a second, and the draws are most of the cost
            shape = np.broadcast(key, sender, receiver, step, channel).shape
            delay, lost = np.full(shape, self.delay_ms / 1000), np.zeros(shape, bool)
        if self.range_m is not None:
            lost = lost | (np.asarray(distance_m) > self.range_m)
        for cut in self.partitions:
            apart = np.isin(sender, cut.vehicles) != np.isin(receiver, cut.vehicles)
            lost = lost | (apart & (step >= cut.from_step) & (step < cut.from_step + cut.steps))
        return np.where(lost, np.inf, delay)

    def _drawn(
        self, key: ArrayLike, sender: ArrayLike, receiver: ArrayLike, step: np.ndarray, channel: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each message's delay, and whether it is lost by chance."""
        link = derive(key, np.asarray(sender) * 65_536 + receiver)
        message = derive(link, step * 65_536 + channel)
        delay = np.full(message.shape, self.delay_ms / 1000)
        if self.jitter_ms:
            delay += unit_interval(derive(message, _JITTER)) * self.jitter_ms / 1000
        fate = message
        if self.burst_steps:
            phase = (unit_interval(derive(link, _PHASE)) * self.burst_steps).astype(np.int64)
            fate = derive(link, _LOSS, (step + phase) // self.burst_steps)
        return delay, unit_interval(fate) < self.loss

    def mean_weights(
        self,
        keys: Keys,
        steps: np.ndarray,
        active: NDArray[np.bool_],
        layers: int,
        positions_m: np.ndarray | None = None,
        wanted_bytes_per_s: float = 0.0,
    ) -> NDArray[np.float32]:
        """[episodes, layers, receiver, sender] weights that average what each vehicle hears in time."""
        episodes, vehicles = active.shape
        if self.bytes_per_s is not None:
            active = active & self.sends(
                keys[:, None], np.arange(vehicles), steps[:, None], wanted_bytes_per_s
            )
        heard = active[:, None, None, :] & ~np.eye(vehicles, dtype=bool)
        if not self.perfect:
            distance_m: ArrayLike = 0.0
            if self.range_m is not None and positions_m is not None:
                distance_m = np.linalg.norm(
                    positions_m[:, None, :, None] - positions_m[:, None, None], axis=-1
                )
            index = np.arange(vehicles)
            key, step = keys.reshape(-1, 1, 1, 1), steps.reshape(-1, 1, 1, 1)
            delay = self.delay_s(
                key, index, index[:, None], step, np.arange(layers)[:, None, None], distance_m
            )
            heard = heard & (delay <= self.deadline_ms / 1000)
        weights = heard.astype(np.float32)
        weights /= np.maximum(weights @ np.ones((vehicles, 1), np.float32), 1)
        return np.broadcast_to(weights, (episodes, layers, vehicles, vehicles))

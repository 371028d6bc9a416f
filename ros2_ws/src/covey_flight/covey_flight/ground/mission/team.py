"""The vehicles as the ground sees them."""

import numpy as np

from covey_flight.onboard.messages import Beacon, Phase

SILENT_AFTER_S = 3.0  # by then a vehicle that cannot hear the ground either has stopped
ON_GROUND_BELOW_M = 0.3


class Team:
    def __init__(self, vehicles: int) -> None:
        self.phases = np.full(vehicles, Phase.CONNECTING.value)
        self.heard_s = np.full(vehicles, np.nan)
        self.beacons = np.full((vehicles, Beacon.size(vehicles)), np.nan)  # the last that held a position
        self.lat_lon_deg = np.full((vehicles, 2), np.nan)
        self.truth_enu_m: np.ndarray | None = None
        self.silent = np.zeros(vehicles, bool)
        self.out = np.zeros(vehicles, bool)  # of the task, for good
        self.located = np.zeros(vehicles, bool)  # by its latest beacon
        self.bytes_sent = 0

    def hear(self, now_s: float, beacons: np.ndarray) -> None:
        senders = beacons[:, Beacon.VEHICLE].astype(np.int64)
        self.phases[senders], self.heard_s[senders] = beacons[:, Beacon.PHASE], now_s
        self.lat_lon_deg[senders] = beacons[:, Beacon.LAT_DEG : Beacon.LON_DEG + 1]
        located = self.located[senders] = np.isfinite(beacons[:, Beacon.POSITION.start])
        self.beacons[senders[located]] = beacons[located]
        self.bytes_sent += beacons.nbytes

    def review(self, now_s: float) -> list[int]:
        """Bring `out` up to date. Returns the vehicles that have just fallen silent."""
        silent = now_s - self.heard_s > SILENT_AFTER_S
        news = np.flatnonzero(silent & ~self.silent & (self.phases < Phase.LANDED.value))
        self.silent = silent
        self.out |= silent | (self.phases >= Phase.LANDING.value)
        return news.tolist()

    def positions_enu_m(self, now_s: float) -> np.ndarray:
        """The simulator's ground truth, or else the vehicles' own estimates. NaN where there is neither."""
        if self.truth_enu_m is not None:
            return self.truth_enu_m
        age_s = now_s - self.beacons[:, Beacon.TIME_S, None]
        return self.beacons[:, Beacon.POSITION] + self.beacons[:, Beacon.VELOCITY] * np.where(
            age_s < 1, age_s, np.nan
        )

    def in_phase(self, phase: Phase) -> np.ndarray:
        return self.phases == phase.value

    @property
    def on_ground(self) -> np.ndarray:
        """Where a vehicle cannot say that it has landed, only a simulator can."""
        down = (self.phases >= Phase.LANDED.value) | (self.phases <= Phase.READY.value)
        if self.truth_enu_m is not None:
            mute = self.silent | self.in_phase(Phase.FAILSAFE) | self.in_phase(Phase.PILOTED)
            down |= mute & (self.truth_enu_m[:, 2] < ON_GROUND_BELOW_M)
        return down

    @property
    def given_up(self) -> np.ndarray:
        known = np.isfinite(self.beacons[:, Beacon.VEHICLE])
        return self.beacons[self.out & known & ~self.in_phase(Phase.PILOTED)]

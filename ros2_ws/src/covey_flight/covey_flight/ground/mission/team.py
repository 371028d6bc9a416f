"""The vehicles as the ground sees them."""

import numpy as np

from covey_flight.onboard.messages import Beacon, Pads, Phase

SILENT_AFTER_S = 3.0  # nothing waits for it any longer
# It is given up when it would itself give the ground up. On the pad nothing is at stake, so it gets longer.
LOST_AFTER_S, LOST_ON_PAD_S = 5.0, 15.0
ON_GROUND_BELOW_M = 0.3


class Team:
    def __init__(self, vehicles: int) -> None:
        self.phases = np.full(vehicles, Phase.CONNECTING.value)
        self.heard_s = np.full(vehicles, np.nan)
        self.beacons = np.full((vehicles, Beacon.size(vehicles)), np.nan)  # the last that held a position
        self.lat_lon_deg = np.full((vehicles, 2), np.nan)
        self.pads = Pads(vehicles)
        self.truth_enu_m: np.ndarray | None = None
        self.silent = np.zeros(vehicles, bool)
        self.lost = np.zeros(vehicles, bool)  # it has been silent, and is given up even if it is heard again
        self.out = np.zeros(vehicles, bool)  # of the task, for good
        self.bytes_sent = 0
        self.batteries = np.full(vehicles, np.nan)
        self.gives_up = True  # on a vehicle that has fallen silent

    def hear(self, now_s: float, beacons: np.ndarray) -> None:
        senders = beacons[:, Beacon.VEHICLE].astype(np.int64)
        self.phases[senders], self.heard_s[senders] = beacons[:, Beacon.PHASE], now_s
        self.lat_lon_deg[senders] = beacons[:, Beacon.LAT_DEG : Beacon.LON_DEG + 1]
        self.batteries[senders] = beacons[:, Beacon.BATTERY]
        self.pads.hear(senders, beacons)
        located = np.isfinite(beacons[:, Beacon.POSITION.start])
        self.beacons[senders[located]] = beacons[located]
        self.bytes_sent += beacons.nbytes

    def review(self, now_s: float) -> list[int]:
        """Bring `out` up to date. Returns the vehicles that have just been lost."""
        self.silent = now_s - self.heard_s > SILENT_AFTER_S
        overdue = now_s - self.heard_s > np.where(
            self.phases > Phase.READY.value, LOST_AFTER_S, LOST_ON_PAD_S
        )
        news = overdue & ~self.lost & (self.phases < Phase.LANDED.value) & self.gives_up
        self.lost |= news
        self.out |= self.lost | (self.phases >= Phase.LANDING.value)
        return np.flatnonzero(news).tolist()

    def estimates_enu_m(self, now_s: float, as_commanded: bool = True) -> np.ndarray:
        """Where the vehicles say they are; NaN for one that has not said so lately.

        Over a slow link a vehicle gives the place that its next command will find it at. That is the one to
        observe from, but not the one to record.
        """
        age_s = now_s - self.beacons[:, Beacon.TIME_S, None]
        ahead_s = age_s if as_commanded else age_s - self.beacons[:, Beacon.DELAY_S, None] / 2
        moved_m = self.beacons[:, Beacon.VELOCITY] * np.where(age_s < 1, ahead_s, np.nan)
        return self.beacons[:, Beacon.POSITION] + moved_m

    def scored_enu_m(self, now_s: float) -> np.ndarray:
        """For tracks and scores: the simulator's ground truth, or else the vehicles' own estimates."""
        return self.estimates_enu_m(now_s, False) if self.truth_enu_m is None else self.truth_enu_m

    def in_phase(self, phase: Phase) -> np.ndarray:
        return self.phases == phase.value

    @property
    def on_ground(self) -> np.ndarray:
        """Where a vehicle cannot say that it has landed, only a simulator can."""
        down = (self.phases >= Phase.LANDED.value) | (self.phases <= Phase.READY.value)
        if self.truth_enu_m is not None:
            mute = self.silent | self.lost | self.in_phase(Phase.FAILSAFE) | self.in_phase(Phase.PILOTED)
            down |= mute & (self.truth_enu_m[:, 2] < ON_GROUND_BELOW_M)
        return down

    @property
    def spare_s(self) -> float:
        """Until the first vehicle on task must turn for home."""
        return float(np.fmin.reduce(self.beacons[~self.out, Beacon.SPARE_S], initial=np.inf))

    @property
    def given_up(self) -> np.ndarray:
        return self.beacons[self.lost & np.isfinite(self.beacons[:, Beacon.VEHICLE])]

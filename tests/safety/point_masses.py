"""A swarm of lagged point masses behind their filters, with the real radio model between them."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import shapely

from covey.policy.radio import Radio
from covey.sites.geometry import Fence, Zone
from covey_flight.onboard.safety import Airspace, SafetyFilter

TICK_S = 0.1
TICKS_A_STEP = 20


@dataclass(frozen=True)
class Airframe:
    gain: float  # acceleration per m/s of error
    tilt_lag_s: float
    drag: float
    gust_m_s2: float


X500 = Airframe(gain=1.7, tilt_lag_s=0.15, drag=0.0, gust_m_s2=0.05)
SLOPPY = Airframe(gain=1.4, tilt_lag_s=0.25, drag=0.2, gust_m_s2=0.2)  # like PX4's SIH quad, in gusts


def box_fence(half_m, *keep_out, **heights):
    return Fence(keep_in=Zone.of(shapely.box(-half_m, -half_m, half_m, half_m)), keep_out=keep_out, **heights)


class Swarm:
    def __init__(self, pads, fence, radio=None, airframe=X500, seed=0, limits=None):
        pads = np.array(pads, float)
        self.fence, self.radio, self.airframe, self.seed = fence, radio or Radio(), airframe, seed
        airspace = Airspace(fence, limits)
        self.filters = [SafetyFilter(airspace, me, pads) for me in range(len(pads))]
        self.positions = np.column_stack([pads, np.full(len(pads), 10.0)])
        self.velocities, self.accelerations, self.setpoints, self.gusts = np.zeros((4, len(pads), 3))
        self.velocity_errors = np.zeros((len(pads), 3))  # of the estimates, which the autopilots fly by too
        self.rng = np.random.default_rng(seed)
        self.tick = 0
        self.in_the_air = deque(maxlen=1 + round(self.radio.delay_ms / 1000 / TICK_S))
        self.frozen_at, self.held_at = {}, {}
        self.last_beacons = {}
        self.closest_m, self.breaches, self.reasons = np.inf, 0, set()

    def freeze(self, vehicle):
        self.frozen_at[vehicle] = self.tick

    def fly_to(self, waypoints, seconds):
        waypoints = np.array(waypoints, float)
        if waypoints.shape[1] == 2:
            waypoints = np.column_stack([waypoints, np.full(len(waypoints), 10.0)])
        for _ in range(round(seconds / TICK_S)):
            self.advance(waypoints - self.positions, waypoints)
        return np.linalg.norm(waypoints - self.positions, axis=1)

    def advance(self, wanted, waypoints=None):
        now_s = self.tick * TICK_S
        everyone = np.arange(len(self.filters))
        alive = np.array([me not in self.frozen_at for me in everyone])
        for me in everyone[alive]:
            if self.in_the_air and len(self.in_the_air) == self.in_the_air.maxlen:
                sent_s, beacons, arrives = self.in_the_air[0]
                self.filters[me].hear(now_s, everyone[arrives[me]], beacons[arrives[me]], now_s - sent_s)
            state = self.positions[me], self.velocities[me] + self.velocity_errors[me]
            safe = self.filters[me].step(
                now_s, *state, wanted[me], None if waypoints is None else waypoints[me]
            )
            self.setpoints[me] = safe.velocity_enu_m_s
            self.reasons.update(safe.reasons)
            self.last_beacons[me] = self.filters[me].beacon(*state, safe.velocity_enu_m_s)
        for vehicle, tick in self.frozen_at.items():
            if self.tick - tick <= 11:  # the autopilot flies on for 1.1 s, then brakes and holds
                self.held_at[vehicle] = self.positions[vehicle] + 0.6 * self.velocities[vehicle]
            else:
                self.setpoints[vehicle] = self.held_at[vehicle] - self.positions[vehicle]
        apart_m = np.linalg.norm(self.positions[:, None, :2] - self.positions[:, :2], axis=-1)
        step, channel = divmod(self.tick, TICKS_A_STEP)
        delay_s = self.radio.delay_s(self.seed, everyone, everyone[:, None], step, channel, apart_m)
        beacons = np.array([self.last_beacons[me] for me in everyone])
        self.in_the_air.append((now_s, beacons, np.isfinite(delay_s) & alive))

        frame = self.airframe
        self.gusts += -0.03 * self.gusts + 0.24 * frame.gust_m_s2 * self.rng.normal(size=self.gusts.shape)
        for _ in range(2):
            asked = np.clip(frame.gain * (self.setpoints - self.velocities - self.velocity_errors), -6, 6)
            self.accelerations += (asked - self.accelerations) * TICK_S / 2 / frame.tilt_lag_s
            pushed = self.gusts * (1, 1, 0) - frame.drag * self.velocities
            self.velocities += (self.accelerations + pushed) * TICK_S / 2
            self.positions += self.velocities * TICK_S / 2
        self.tick += 1
        apart_m[np.abs(self.positions[:, None, 2] - self.positions[:, 2]) >= 3] = np.inf
        np.fill_diagonal(apart_m, np.inf)
        self.closest_m = min(self.closest_m, apart_m.min())
        self.breaches += self.fence.outside(self.positions).sum()

    def brawl(self, seconds):
        """Each flies flat out at where a peer truly is, or in a straight line, and changes its mind often."""
        count = len(self.filters)
        for tick in range(round(seconds / TICK_S)):
            if tick % 30 == 0:
                prey = self.rng.integers(count, size=count)
                headings = self.rng.normal(size=(count, 3)) * (1, 1, 0)
                hunting = (prey != np.arange(count)) & (self.rng.random(count) < 0.7)
            self.advance(100 * np.where(hunting[:, None], self.positions[prey] - self.positions, headings))

"""Mission sorties on the embedded autopilot: the real helm, filter, homing and landing, under a script."""

import math
from types import SimpleNamespace

import numpy as np

from covey.policy.radio import Radio
from covey.sites.geometry import Origin
from covey_flight.onboard.battery import Battery
from covey_flight.onboard.helm import STILL, Helm
from covey_flight.onboard.homing import Homing
from covey_flight.onboard.landing import Landing
from covey_flight.onboard.link import OFFBOARD, Link
from covey_flight.onboard.safety import Airspace, Posture, SafetyFilter
from covey_flight.onboard.setup import LAND_IN_PLACE, until
from covey_sim.autopilot.fleet import TICK_S, Fleet
from covey_sim.physics.embedded import EmbeddedPhysics
from covey_sim.worlds.world import DEFAULT_ORIGIN

ORIGIN = Origin(**dict(zip(("lat_deg", "lon_deg", "alt_m"), DEFAULT_ORIGIN, strict=True)))


class Flier:
    """It takes off, flies at what `task(flier)` gives until that is None or its battery is low, and lands."""

    def __init__(self, me, airspace, pads, task, endurance_s):
        self.me, self.task, self.link = me, task, Link()
        self.link.roster.listen_s = 0
        self.guard = SafetyFilter(airspace, me, pads)
        self.helm = Helm(self.link, self.guard, ORIGIN, lambda *_: None)
        self.battery = Battery(SimpleNamespace(limits=airspace.limits, endurance_s=endurance_s))
        self.homing, self.landing = (
            Homing(self.link, self.helm),
            Landing(self.link, self.helm, lambda *_: None),
        )
        self.phase, self.frozen = "parked", False
        self.due_s = self.down_s = math.nan
        self._script = self._fly()

    def tick(self):
        link, helm = self.link, self.helm
        helm.locate(self.phase == "parked", None)
        self.battery.update(link.now_s, link.battery, self.phase != "parked", real=False)
        if helm.located:
            helm.rest(self.phase == "down")
            helm.set_margins(0.0, True)
        if self.phase == "landing" and link.on_ground:
            self.phase, self.down_s = "down", link.now_s
        next(self._script)
        return helm.state(
            {"landing": Posture.DESCENDING, "down": Posture.SETTLED}.get(self.phase, Posture.FREE)
        )

    def _fly(self):
        link, helm = self.link, self.helm
        yield from until(link, lambda: helm.located and helm.timing.measured and link.passes_checks, math.inf)
        helm.settling = False
        for _ in until(link, lambda: link.armed, math.inf, self._ask_to_arm):
            helm.send(STILL)
            yield
        self.phase = "climbing"
        while helm.position_enu_m[2] < self.guard.working_height_m - 1:
            helm.steer(helm.toward((*helm.pad_m[:2], self.guard.working_height_m)))
            yield
        self.phase = "working"
        while self.battery.usable_s > self.homing.longest_s and (goal := self.task(self)) is not None:
            goal_enu_m = goal.real, goal.imag, self.guard.working_height_m
            helm.steer(helm.toward(goal_enu_m), goal_enu_m)
            yield
        self.due_s = link.now_s + self.homing.longest_s
        while True:
            self.phase = "homing"
            home = yield from self.homing.fly(lambda: False, self.battery)
            self.phase = "landing"
            yield from self.landing.fly(self.homing.pad if home else None, self.homing.spot)

    def _ask_to_arm(self):
        self.link.ask_arming(True) if self.link.mode == OFFBOARD else self.link.ask_mode(OFFBOARD)


class Sortie:
    """Its figures are true ones. `stuck_s` is the longest that a vehicle in the air took to move 2 m."""

    def __init__(
        self, pads, fence, limits, task, radio=None, wind=0j, delay_s=0.0, endurance_s=900.0, seed=0
    ):
        self.pads, self.fence, self.radio, self.seed = np.array(pads, float), fence, radio or Radio(), seed
        self.physics = EmbeddedPhysics(np.pad(self.pads, ((0, 0), (0, 1))))
        parameters = {"NAV_DLL_ACT": 0, "SIM_BAT_DRAIN": endurance_s, **LAND_IN_PLACE}
        self.fleet = Fleet(self.physics, seed=seed, parameters=parameters, link_delay_s=delay_s)
        self.fleet.set_wind((wind.real, wind.imag, 0), 0.3 * abs(wind))
        airspace = Airspace(fence, limits)
        self.fliers = [Flier(me, airspace, self.pads, task, endurance_s) for me in range(len(pads))]
        self.deaf = np.eye(len(pads), dtype=bool)  # [receiver, sender]
        self.closest_m, self.breaches, self.stuck_s = math.inf, 0, 0.0
        self.states = []
        self._beacons = None
        self._moved_s, self._moved_to = np.zeros(len(pads)), self.physics.position_enu_m.copy()

    def run(self, seconds=1000.0, each_tick=lambda sortie: None):
        """Until all are down, at the latest."""
        until_s = self.fleet.time_s + seconds
        while self.fleet.time_s < until_s and not (self.fleet.time_s > 20 and self.fleet.landed.all()):
            self._step()
            self._measure()
            each_tick(self)
        return self

    @property
    def from_pads_m(self):
        return np.linalg.norm(self.physics.position_enu_m[:, :2] - self.pads, axis=1)

    @property
    def tilts_deg(self):
        return np.degrees(np.arccos(np.array(self.states)[..., 8].clip(max=1)))

    def _step(self):
        telemetry, now_s = self.fleet.step(), self.fleet.time_s
        everyone, places = np.arange(len(self.fliers)), self.physics.position_enu_m
        apart_m = np.linalg.norm(places[:, None] - places, axis=-1)
        step, channel = divmod(round(now_s / TICK_S), 20)
        delays_s = self.radio.delay_s(self.seed, everyone, everyone[:, None], step, channel, apart_m)
        arrives = np.isfinite(delays_s) & ~self.deaf & [not flier.frozen for flier in self.fliers]
        beacons = []
        for me, flier in enumerate(self.fliers):
            if flier.frozen:
                beacons.append(self._beacons[me])
                continue
            flier.link.receive(now_s, telemetry[me])
            if self._beacons is not None:
                flier.guard.hear(now_s, everyone[arrives[me]], self._beacons[arrives[me]], TICK_S)
            beacons.append(flier.tick())
            self.fleet.receive(me, b"".join(flier.link.drain()))
        self._beacons = np.array(beacons)

    def _measure(self):
        places, now_s = self.physics.position_enu_m, self.fleet.time_s
        self.states.append(self.physics.state.copy())
        apart_m = np.linalg.norm(places[:, None, :2] - places[:, :2], axis=-1)
        apart_m[(np.abs(places[:, None, 2] - places[:, 2]) >= 3) | np.eye(len(places), dtype=bool)] = np.inf
        self.closest_m = min(self.closest_m, apart_m.min())
        self.breaches += self.fence.outside(places).sum()
        idle = [flier.frozen or flier.phase in ("parked", "down") for flier in self.fliers]
        moved = (np.linalg.norm(places - self._moved_to, axis=1) > 2) | idle
        self._moved_s[moved], self._moved_to[moved] = now_s, places[moved]
        self.stuck_s = max(self.stuck_s, now_s - self._moved_s.min())


def roaming(rng, half_m, until_s=math.inf):
    """A task: a new random goal for each vehicle when it nears its last, or now and then before."""
    goals = {}

    def task(flier):
        here = complex(*flier.helm.position_enu_m[:2])
        if abs(goals.get(flier.me, here) - here) < 20 or rng.random() < 0.005:
            goals[flier.me] = complex(*rng.uniform(-half_m, half_m, 2))
        return goals[flier.me] if flier.link.now_s < until_s else None

    return task


def block_of_pads(vehicles, spacing_m, corner=(0.0, 0.0)):
    columns = math.ceil(vehicles**0.5)
    return np.array([divmod(me, columns) for me in range(vehicles)]) * spacing_m + corner

"""A whole flight in one process: the same classes and the same MAVLink bytes, without ROS or sockets."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from covey.errors import CoveyError, InputError
from covey.policy.runner import Outputs, Runner
from covey.tasks.base import Scene
from covey_flight.ground.mission.flights import open_flight
from covey_flight.ground.recording import Tlog
from covey_flight.onboard.messages import Beacon, Fault, Hidden, Order, Relay, Report
from covey_flight.onboard.safety import Airspace
from covey_flight.onboard.vehicle import Vehicle
from covey_flight.plan import TICK_S
from covey_sim.detector import Detector
from covey_sim.faults import FREEZE_S, JUMP_M, RESET_M, SLOW_LINK_S, StagedFault
from covey_sim.interrupts import first_ctrl_c
from covey_sim.pace import Pace
from covey_sim.stage import BatteryChanges, check_installed, embedded_fleet, placed
from covey_sim.swarm import Options, Swarm, describe


class _Breakable(Runner):
    """One vehicle's handle on the policy. Once `broken`, it is fed NaN."""

    def __init__(self, policy: Runner) -> None:
        self._policy, self.broken = policy, False
        super().__init__(policy)

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        if self.broken:
            feed["observation"] = feed["observation"] * np.nan
        return self._policy.compute(feed)


class Rehearsal:
    """`out` must be claimed already. `policy` flies in place of the swarm's own, if it is given."""

    def __init__(
        self,
        swarm: Swarm,
        out: Path,
        options: Options,
        faults: Sequence[StagedFault] = (),
        policy: Runner | None = None,
    ) -> None:
        self.plan = plan = swarm.plan
        self.mission = open_flight(plan, swarm.policy, out)
        self._faults, self._pace = sorted(faults), Pace(options.speed)
        self._policies = [_Breakable(policy or swarm.policy) for _ in range(plan.vehicles)]
        self._asleep_until_s = [0.0] * plan.vehicles
        self._link_cut: set[int] = set()
        self._ground_cut: set[int] = set()
        self._battery_changes = BatteryChanges()
        self._detector = Detector(plan) if plan.spec.mission else None
        self._beacons = np.empty((0, Beacon.size(plan.vehicles)))
        airspace = Airspace(plan.layout.fence, plan.limits)
        with ExitStack() as held:
            tlogs = [held.enter_context(closing(Tlog(out, me))) for me in range(plan.vehicles)]
            self.vehicles = [
                Vehicle(me, plan, self._policies[me], airspace, tlog.write) for me, tlog in enumerate(tlogs)
            ]
            self.fleet = embedded_fleet(plan, out, plan.limits.wind_m_s, options.gui)
            held.enter_context(self.fleet.physics)
            self._held = held.pop_all()

    def run(self, each_tick: Callable[["Rehearsal"], object] = lambda rehearsal: None) -> dict[str, Any]:
        """Fly to the end, and return the summary."""
        with self._held:
            try:
                while not self.mission.ended:
                    self.step()
                    while self.mission.ended and self._faults:
                        fault = self._faults.pop(0)
                        self.mission.log.note("notice", f"the flight ended before the staged fault {fault}")
                    each_tick(self)
                    self.mission.log.news.clear()
                    self._pace.wait(TICK_S)
            except CoveyError as error:
                self.mission.simulator_lost(str(error))
        return self.mission.close()

    def step(self) -> None:
        """One tick, in the order of a lockstep flight over ROS: telemetry, vehicles, mission, rounds."""
        fleet, mission = self.fleet, self.mission
        while self._faults and self._faults[0].time_s <= fleet.time_s:
            self._stage(self._faults.pop(0))
        telemetry = fleet.step()
        now_s = fleet.time_s
        awake = {
            vehicle.me: vehicle for vehicle in self.vehicles if now_s >= self._asleep_until_s[vehicle.me]
        }
        for me, vehicle in awake.items():
            if me not in self._link_cut:
                vehicle.link.receive(now_s, telemetry[me])
        for me, detection in self._detector.look(fleet.physics.position_enu_m) if self._detector else ():
            self.vehicles[me].detect(detection)
        beacons = [vehicle.tick(now_s, self._beacons) for vehicle in awake.values()]
        self._beacons = np.array(beacons, float).reshape(-1, self._beacons.shape[1])
        in_reach = {me: vehicle for me, vehicle in awake.items() if me not in self._ground_cut}
        mission.hear_beacons(now_s, self._beacons[[me in in_reach for me in awake]])
        mission.tick(now_s, fleet.physics.position_enu_m)
        for message in mission.drain():
            if isinstance(message, Scene):
                if self._detector:
                    self._detector.show(message)
                if self.plan.physics == "gazebo":
                    fleet.physics.show(placed(message, self.plan))
                continue
            if isinstance(message, Order) and self._battery_changes.due(message.command):
                fleet.fresh_batteries()
            for me, vehicle in in_reach.items():
                if isinstance(message, Order):
                    vehicle.obey(message)
                elif isinstance(message, Relay):
                    vehicle.hear_relay(message)
                elif me in message:
                    vehicle.sense(message[me])
        while hidden := self._collect(awake):
            for vehicle in awake.values():
                vehicle.hear(hidden)
        for me, vehicle in awake.items():
            if (packets := vehicle.link.drain()) and me not in self._link_cut:
                fleet.receive(me, b"".join(packets))

    def _collect(self, awake: dict[int, Vehicle]) -> list[Hidden]:
        """Pass the mission what is for it, and return what is for the peers."""
        hidden = []
        for vehicle in awake.values():
            for message in vehicle.drain():
                if isinstance(message, Hidden):
                    hidden.append(message)
                    continue
                if isinstance(message, Report):
                    for peer in awake.values():
                        peer.hear_report(message)
                if isinstance(message, Fault) or vehicle.me not in self._ground_cut:  # faults are kept
                    self.mission.hear(message)
        return hidden

    def _stage(self, fault: StagedFault) -> None:
        fleet, vehicle = self.fleet, fault.vehicle
        match fault.kind:
            case "kill" | "freeze":
                wakes_s = math.inf if fault.kind == "kill" else fleet.time_s + FREEZE_S
                self._asleep_until_s[vehicle] = max(self._asleep_until_s[vehicle], wakes_s)
            case "link":
                self._link_cut.add(vehicle)
            case "arming":
                fleet.fail_arming_check(vehicle, "compass")
            case "battery":
                fleet.set_battery(vehicle, 0.18)
            case "position":
                fleet.lose_position(vehicle)
            case "gnss":
                fleet.lose_fix(vehicle)
            case "nan":
                self._policies[vehicle].broken = True
            case "pilot":
                fleet.pilot_sets_mode(vehicle, "POSCTL")
            case "mission":
                self._ground_cut.update(range(self.plan.vehicles))
            case "ground":
                self._ground_cut.add(vehicle)
            case "reset":
                fleet.move_origin(vehicle, (0, 0, -RESET_M))
            case "jump":
                bearing_rad = np.random.default_rng([self.plan.seed, vehicle]).uniform(0, math.tau)
                fleet.jump_position(
                    vehicle, (JUMP_M * math.sin(bearing_rad), JUMP_M * math.cos(bearing_rad), 0)
                )
            case "slow":
                fleet.set_link_delay(vehicle, max(SLOW_LINK_S, self.plan.link_delay_s))
            case "simulator":
                raise CoveyError("its death was staged")


def rehearse(
    policy: str | Path,
    out: str | Path,
    *,
    faults: Sequence[str] = (),
    quiet: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Rehearse a flight into the folder `out`, and return its summary. `options` are the command's flags."""
    given = Options.parse(options)
    if given.autopilot == "px4":
        raise InputError("a rehearsal has only the embedded autopilot: for PX4, use covey fly")
    swarm = describe(policy, given)
    staged = [StagedFault.parse(text, swarm.plan.vehicles) for text in faults]
    if given.baseline and any(fault.kind == "nan" for fault in staged):
        raise InputError("the fault nan breaks a policy file, and --baseline flies none")
    check_installed(swarm.plan)
    with swarm.move_into(Path(out), given.overwrite), first_ctrl_c() as pressed:
        rehearsal = Rehearsal(swarm, Path(out), given, staged)

        def attend(rehearsal: Rehearsal) -> None:
            if pressed:
                rehearsal.mission.land("Ctrl-C")
            for line, _ in () if quiet else rehearsal.mission.log.news:
                print(line, flush=True)

        return rehearsal.run(attend)

"""The lookout keeps a flight on separate hosts open until its vehicles are down, and can land them.

It is on duty once the mission node has ended, or from the start if the mission node is the user's own.
Run as `python -m covey_flight.nodes.lookout FOLDER/swarm.json`.
"""

import json
import math
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from rclpy.duration import Duration

from covey.errors import InputError
from covey.files import write_atomic
from covey.terminal import printable
from covey_flight.exits import LOOKOUT_FILE, MISSION_EXITED
from covey_flight.nodes import crew, topics
from covey_flight.nodes.shell import BeaconTray, PlanNode, Shell, run
from covey_flight.onboard.messages import Beacon, Command, Fault, Order, Phase
from covey_flight.plan import FlightPlan

_WAITING = (Phase.CONNECTING, Phase.PREPARING, Phase.READY)
_RELEASED, RELEASED_SILENT_S = (Phase.FAILSAFE, Phase.PILOTED), 5.0
_FINISHED = (Phase.LANDED, Phase.GROUNDED)


class LookoutNode(PlanNode):
    def __init__(self, shell: Shell, path: Path) -> None:
        plan = FlightPlan.read(path)
        super().__init__("lookout", "/swarm", plan)
        self._shell, self._folder = shell, path.parent
        self.on_duty = self._landing = False
        self.failure: str | None = None
        self.phases = np.full(plan.vehicles, Phase.CONNECTING.value)
        self._heard_s = np.zeros(plan.vehicles)
        self._awaited: list[int] = []
        self._give_up_s = math.inf
        self._beacons = BeaconTray(plan.vehicles)
        self.send_order = topics.ORDERS.sender(self)
        topics.BEACONS.listen(self, self._beacons.add)
        topics.FAULTS.listen(self, self._hear, lambda fields: Fault(**fields))
        self.every_wall(0.25, self._watch)

    def report(self, text: str) -> None:
        if self.on_duty:  # until then the mission node says the same
            super().report(printable(text))

    def order(self, command: Command) -> None:
        goals, given_up = np.full((self.plan.vehicles, 3), np.nan), np.empty(0)
        self.send_order(Order(self.wall_time_s(), command, (math.nan, math.nan), goals, given_up).pack())

    def _hear(self, fault: Fault) -> None:
        text = f"vehicle {fault.vehicle}: {fault.text}"
        self.report(f"{text} ({fault.outcome})" if fault.outcome else text)
        if fault.outcome:
            self.failure = self.failure or text

    def _land(self) -> str | None:
        if self._landing:
            return "the swarm is landing already"
        self._landing, self.failure = True, self.failure or "the flight was stopped"
        return None

    def _watch(self) -> None:
        shell, beacons = self._shell, self._beacons.take()
        senders = beacons[:, Beacon.VEHICLE].astype(np.int64)
        self.phases[senders], self._heard_s[senders] = beacons[:, Beacon.PHASE], time.monotonic()
        if not self.on_duty and (self.plan.own_mission or MISSION_EXITED in shell.signals):
            self.on_duty = True
            crew.serve(self, {"land": self._land})
        if shell.stopping:
            self._land()
        if signal.SIGTERM in shell.signals:
            shell.finish()
        elif self.on_duty:
            self._keep_watch(heard=bool(len(beacons)))

    def _keep_watch(self, heard: bool) -> None:
        now_s = time.monotonic()
        # The process of a vehicle that Covey no longer flies may end before that vehicle is down.
        left = np.isin(self.phases, _RELEASED) & (now_s - self._heard_s > RELEASED_SILENT_S)
        aloft = np.flatnonzero(~np.isin(self.phases, _WAITING + _FINISHED) & ~left).tolist()
        commanded = self.plan.own_mission and not self._landing
        if aloft and (math.isinf(self._give_up_s) or (commanded and heard)):
            self._give_up_s = now_s + self.plan.endurance_s
        if self._landing:
            self.order(Command.LAND)
        if aloft and aloft != self._awaited and not commanded:
            land = f"to land in place: {crew.command_line(self._folder, 'land')}"
            hint = "a second Ctrl-C stops waiting" if self._shell.stopping else land
            self.report(f"waiting for vehicle {', '.join(map(str, aloft))} to come down; {hint}")
            self._awaited = aloft
        over = (np.isin(self.phases, _FINISHED) | left).all() if commanded else not aloft
        if over or now_s > self._give_up_s:
            self._shell.finish()


def main(shell: Shell) -> int:
    if len(shell.arguments) != 1:
        raise InputError("give the flight plan: FOLDER/swarm.json")
    path = Path(shell.arguments[0])
    node = LookoutNode(shell, path)
    shell.spin([node])
    if node.on_duty:
        node.order(Command.END)
        node.send_order.publisher.wait_for_all_acked(Duration(seconds=0.5))
    landed = node.phases == Phase.LANDED.value
    failure = node.failure or (None if landed.all() else f"vehicle {landed.argmin()} was not seen to land")
    with suppress(OSError):
        write_atomic(
            path.with_name(LOOKOUT_FILE), json.dumps({"landed": int(landed.sum()), "failure": failure})
        )
    return int(bool(failure))


if __name__ == "__main__":
    run(main)

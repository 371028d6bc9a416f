"""The mission node. Run as `python -m covey_flight.nodes.mission FOLDER/swarm.json`."""

import math
import signal
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from visualization_msgs.msg import MarkerArray

from covey.errors import CoveyError, InputError
from covey.tasks.base import Scene
from covey_flight.ground.mission.flights import open_flight
from covey_flight.nodes import crew, topics
from covey_flight.nodes.markers import markers
from covey_flight.nodes.shell import BeaconTray, PlanNode, Shell, diagnosis, run
from covey_flight.onboard.finds import Find
from covey_flight.onboard.messages import Decision, Fault, Order, Relay, Report
from covey_flight.plan import SIMULATOR_EXITED, TICK_S, VEHICLE_EXITED, FlightPlan

CLOCK_SILENT_S, FIRST_CLOCK_S = 60.0, 400.0  # of wall time


class MissionNode(PlanNode):
    def __init__(self, shell: Shell, path: Path) -> None:
        plan = FlightPlan.read(path)
        super().__init__("mission", "/swarm", plan)
        self.setting("plan", str(path), "the flight plan")
        self._shell = shell
        self.mission = mission = open_flight(plan, plan.load_policy(path.parent), path.parent)
        mission.started = self.setting("autostart", plan.autostart, "take off without a call to /swarm/start")
        self._beacons, self._scene = BeaconTray(plan.vehicles), Scene()
        self._now_s = self._shown_s = self._diagnosed_s = -math.inf
        self._clock_due_wall_s = time.monotonic() + FIRST_CLOCK_S
        self._ack_owed = False
        self.send_order, self._send_scene = topics.ORDERS.sender(self), topics.SCENE.sender(self)
        self._send_relay = topics.RELAY.sender(self)
        observers = range(0 if plan.spec.mission else plan.vehicles)  # a mission's vehicles observe alone
        self._send_observation = [topics.OBSERVATION.of(vehicle).sender(self) for vehicle in observers]
        self._send_ack = topics.ACKS.sender(self) if plan.lockstep else None
        self._markers = self.create_publisher(MarkerArray, "markers", 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._inputs = (
            topics.BEACONS.listen(self, self._beacons.add),
            topics.DECISIONS.listen(self, self._hear, lambda data: Decision.unpack(data, plan.spec)),
        )
        if plan.spec.mission:
            topics.REPORTS.listen(self, self._hear, lambda data: Report.unpack(data, plan.spec))
            topics.FINDS.listen(self, self._hear, Find.parse)
        topics.FAULTS.listen(self, self._hear, lambda fields: Fault(**fields))
        crew.serve(self, {name: getattr(mission, name) for name in crew.COMMANDS})
        self.every_wall(0.1, self._watch)
        if plan.simulated:
            topics.TRUTH.listen(self, self._hear_truth)
        else:
            self.create_timer(TICK_S / 2, lambda: self._tick(self.wall_time_s()))

    def report(self, text: str) -> None:
        self.mission.log.note("refused", text)
        self._flush()

    def _hear_truth(self, data: np.ndarray) -> None:
        self._clock_due_wall_s = time.monotonic() + CLOCK_SILENT_S
        if math.isinf(self._now_s) and self.plan.lockstep and not self._matched():
            return
        if data[0] > self._now_s:
            self._ack_owed = True
            self._tick(float(data[0]), data[1:].reshape(-1, 3))
        elif self._send_ack and not self._ack_owed:  # the simulator missed the acknowledgement
            self._send_ack((topics.MISSION, self._now_s))

    def _matched(self) -> bool:
        heard = min(subscription.get_publisher_count() for subscription in self._inputs) >= self.plan.vehicles
        return heard and all(send.publisher.get_subscription_count() for send in self._send_observation)

    def _tick(self, now_s: float, truth_enu_m: np.ndarray | None = None) -> None:
        mission, self._now_s = self.mission, now_s
        if signal.SIGINT in self._shell.signals:  # before it sees vehicles land that heard the same Ctrl-C
            mission.land("Ctrl-C")
        mission.hear_beacons(now_s, self._beacons.take())
        mission.tick(now_s, truth_enu_m)
        self._flush()
        if now_s - self._shown_s > 0.45 and self._markers.get_subscription_count():
            self._shown_s = now_s
            self._markers.publish(markers(now_s, self.plan, self._scene, mission.team.scored_enu_m(now_s)))
        if now_s - self._diagnosed_s > 0.95:
            self._diagnosed_s, episodes = now_s, mission.episodes
            values = {
                "episode": episodes.index,
                "step": episodes.task.steps[0],
                "out": mission.team.out.sum(),
                "refused": self.refusals.total,
            }
            state = "hold" if mission.holding else mission.command.name.lower()
            self._diagnostics.publish(diagnosis(now_s, "mission", mission.failure, state, values))

    def _hear(self, message: Decision | Report | Find | Fault) -> None:
        if isinstance(message, Fault) and message.kind == "simulator_lost":
            self.mission.simulator_lost(message.text)
        else:
            self.mission.hear(message)
        self._flush()

    def _flush(self) -> None:
        mission = self.mission
        for message in mission.drain():
            if isinstance(message, Order):
                self.send_order(message.pack())
            elif isinstance(message, Relay):
                self._send_relay(message.beacons.ravel())
            elif isinstance(message, Scene):
                self._scene = message
                if self._send_scene.publisher.get_subscription_count():
                    self._send_scene(asdict(message))
            else:
                for vehicle, observation in message.items():
                    self._send_observation[vehicle](observation.pack())
        if self._send_ack and self._ack_owed and not mission.deciding:
            self._ack_owed = False
            self._send_ack((topics.MISSION, self._now_s))
        for line, fault in mission.log.news:
            if fault:
                self.get_logger().error(line)
            else:
                self.get_logger().info(line)
        mission.log.news.clear()
        if mission.ended:
            self._shell.finish()

    def _watch(self) -> None:
        mission, signals = self.mission, self._shell.signals
        started = (
            math.isfinite(self._now_s) and mission.team.heard_s.size > np.isnan(mission.team.heard_s).sum()
        )
        if signal.Signals[SIMULATOR_EXITED] in signals:
            mission.simulator_lost("its process ended; see logs/simulator.log")
        elif self.plan.simulated and time.monotonic() > self._clock_due_wall_s:
            mission.simulator_lost("its clock stands still")
        elif signal.Signals[VEHICLE_EXITED] in signals and not mission.took_off and not mission.failure:
            mission.abandon("a vehicle's process ended before take-off; see the logs folder")
        elif signal.SIGTERM in signals and self.plan.simulated:
            mission.abandon("the launcher was stopped")
        elif self._shell.stopping and not started:
            mission.abandon("the flight was stopped before it began")
        elif self._shell.stopping:
            mission.land("Ctrl-C" if signal.SIGINT in signals else "the launcher was stopped")
        self._flush()


def main(shell: Shell) -> int:
    if len(shell.arguments) != 1:
        raise InputError("give the flight plan: FOLDER/swarm.json")
    node = MissionNode(shell, Path(shell.arguments[0]))
    shell.spin([node])
    node.send_order.publisher.wait_for_all_acked(Duration(seconds=0.5))
    node.report_refusals(math.inf)
    try:
        return int(not node.mission.close()["completed"])
    except OSError as error:
        raise CoveyError(f"the flight's summary and report could not be written: {error.strerror}") from None


if __name__ == "__main__":
    run(main)

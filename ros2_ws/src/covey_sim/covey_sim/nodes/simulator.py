"""The simulator node. It owns the autopilots and the physics, and publishes their clock and ground truth."""

import signal
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock

from covey.errors import CoveyError
from covey.tasks.base import Scene
from covey_flight.nodes import topics
from covey_flight.nodes.shell import PlanNode, Shell, run, stamp
from covey_flight.onboard.messages import Command, Fault, Order
from covey_flight.plan import TICK_S, FlightPlan, tick_number
from covey_sim.children import Children, tethered
from covey_sim.detector import Detector
from covey_sim.lockstep import Barrier
from covey_sim.pace import Pace
from covey_sim.stage import BatteryChanges, battery_parameters, embedded_fleet, placed, world_of

JOIN_TIMEOUT_S = 180.0
UNPACED_S = 4.0  # booting and arming are not worth watching in real time


class SimulatorNode(PlanNode):
    def __init__(self, shell: Shell, plan: FlightPlan) -> None:
        super().__init__("simulator", "/simulator", plan, sim_time=False)
        self.shell = shell
        self.speed = self.setting("speed", 1.0, "the most times real time that it runs at")
        self.wind_m_s = self.setting("wind", 0.0, "the mean wind in m/s")
        self.window = self.setting("gui", False, "open Gazebo's window")
        self.send_endpoints, self.send_fault = topics.ENDPOINTS.sender(self), topics.FAULTS.sender(self)
        self.send_truth = topics.TRUTH.sender(self)
        self._clock_publisher = self.create_publisher(Clock, "/clock", topics.CLOCK_QOS)
        self.under_way = self.flight_over = False
        self._battery_changes = BatteryChanges()
        topics.ORDERS.listen(self, self._hear_order, lambda data: Order.unpack(data, plan.spec))
        self._detector = Detector(plan) if plan.spec.mission else None
        seeing = range(plan.vehicles if self._detector else 0)
        self._send_detection = [topics.DETECTIONS.of(vehicle).sender(self) for vehicle in seeing]
        if plan.physics == "gazebo" or self._detector:
            topics.SCENE.listen(self, self._hear_scene, TypeAdapter(Scene).validate_python)
        self.every_wall(0.1, self._watch)

    def start(self, folder: Path, held: ExitStack) -> None:
        raise NotImplementedError

    def show(self, scene: Scene) -> None:
        raise NotImplementedError

    def fresh_batteries(self) -> None:
        raise NotImplementedError

    def publish(self, time_s: float, positions_enu_m: np.ndarray, tick: bool = True) -> None:
        if tick:
            self._clock_publisher.publish(Clock(clock=stamp(time_s)))
        self.send_truth(np.concatenate([[time_s], positions_enu_m.ravel()]))
        for vehicle, detection in self._detector.look(positions_enu_m) if self._detector else ():
            self._send_detection[vehicle](detection.model_dump(exclude_none=True))

    @property
    def wanted(self) -> bool:
        """Once a flight is under way, Ctrl-C must leave the simulator running for the landing."""
        return signal.SIGTERM not in self.shell.signals and (self.under_way or not self.shell.stopping)

    def _hear_scene(self, scene: Scene) -> None:
        if self._detector:
            self._detector.show(scene)
        if self.plan.physics == "gazebo":
            self.show(placed(scene, self.plan))

    def _hear_order(self, order: Order) -> None:
        if self._battery_changes.due(order.command):
            self.fresh_batteries()
        if order.command is Command.END:
            self.flight_over = True
            self.shell.finish()

    def _watch(self) -> None:
        if not self.wanted:
            self.shell.finish()


class EmbeddedNode(SimulatorNode):
    """Every tick it sends telemetry, then the time, and waits for everyone to acknowledge it."""

    def start(self, folder: Path, held: ExitStack) -> None:
        plan = self.plan
        self._fleet = embedded_fleet(plan, folder, self.wind_m_s, self.window)
        held.enter_context(self._fleet.physics)
        self._ports = [
            held.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(plan.vehicles)
        ]
        for port in self._ports:
            port.bind(("127.0.0.1", 0))
            port.setblocking(False)
        self._partners: dict[int, tuple[str, int]] = {}
        self._pace = Pace(self.speed)
        self._barrier = Barrier(
            range(0 if plan.own_mission else topics.MISSION, plan.vehicles), topics.MISSION
        )
        self._opened_s = self._repeated_s = time.monotonic()
        self._fleet.step()  # this loads the physics kernel, before anyone waits for it
        self._barrier.open(self._fleet.time_s, self._opened_s)
        topics.ACKS.listen(self, self._hear_ack, lambda data: (int(data[0]), float(data[1])))
        self.send_endpoints([f"udpout:127.0.0.1:{port.getsockname()[1]}" for port in self._ports])
        self.every_wall(0.1, self._chase)

    def show(self, scene: Scene) -> None:
        self._fleet.physics.show(scene)

    def fresh_batteries(self) -> None:
        self._fleet.fresh_batteries()

    def _hear_ack(self, ack: tuple[int, float]) -> None:
        waiting = bool(self._barrier.missing)
        self._barrier.acknowledge(*ack)
        if waiting and not self._barrier.missing and not self.shell.done:
            self._step()

    def _chase(self) -> None:
        """The clock is sent without retries, so a tick that stays open is repeated."""
        barrier, wall_s = self._barrier, time.monotonic()
        if self.under_way:
            for member in barrier.evict_overdue(wall_s):
                self.get_logger().warning(f"no longer waiting for {_name(member)}")
        elif wall_s - self._opened_s > JOIN_TIMEOUT_S:
            raise CoveyError(
                f"{', '.join(map(_name, sorted(barrier.missing)))} did not join in {JOIN_TIMEOUT_S:g} s"
            )
        if not barrier.missing:
            self._step()
        elif wall_s - self._repeated_s > 0.15:
            self._repeated_s = wall_s
            self.publish(self._fleet.time_s, self._fleet.physics.position_enu_m)

    def _step(self) -> None:
        fleet, self.under_way = self._fleet, True
        for vehicle, port in enumerate(self._ports):
            with suppress(BlockingIOError):
                while True:
                    data, sender = port.recvfrom(65_535)
                    if self._partners.setdefault(vehicle, sender) == sender:
                        fleet.receive(vehicle, data)
        telemetry = fleet.step()
        if fleet.time_s > UNPACED_S:
            self._pace.wait(TICK_S)
        for vehicle, client in self._partners.items():
            if telemetry[vehicle]:
                self._ports[vehicle].sendto(telemetry[vehicle], client)
        self._repeated_s = time.monotonic()
        self._barrier.open(fleet.time_s, self._repeated_s)
        self.publish(fleet.time_s, fleet.physics.position_enu_m)


class Px4Node(SimulatorNode):
    """PX4 waits for nobody: its time is passed on as it comes."""

    def start(self, folder: Path, held: ExitStack) -> None:
        from covey_sim.px4.sitl import Sitl
        from covey_sim.px4.watch import SitlWatch

        plan = self.plan
        world = world_of(plan)
        gazebo = plan.physics == "gazebo"
        settings = (gazebo, self.speed, self.window, battery_parameters(plan))
        sitl = held.enter_context(Sitl(folder, world.pads_enu_m, world, *settings))
        self._children, self._logs = held.enter_context(Children()), {}
        for spec in sitl.processes:
            self._logs[spec.name] = folder / "logs" / spec.log.name
            self._children.start(
                spec.name, tethered(spec.argv, "KILL"), spec.env, self._logs[spec.name], spec.cwd
            )
        sitl.wait_ready(alive=self._check)
        self._watcher = held.enter_context(SitlWatch(sitl.link))
        self._time_s = 0.0  # as the watcher's is, until PX4 has told the time
        self._due_s = time.monotonic() + JOIN_TIMEOUT_S
        self.send_endpoints(sitl.endpoints)
        self.every_wall(0.0125 / max(self.speed, 1), self._relay)
        self.every_wall(0.5, self._check)

    def show(self, scene: Scene) -> None:
        if self.window:  # each move starts Gazebo's command line, which PX4 should not pay for unseen
            self._watcher.show(scene)

    def fresh_batteries(self) -> None:
        self._watcher.fresh_batteries()

    def _check(self) -> bool:
        for name, status in self._children.ended().items():
            if name != "gazebo-window":
                raise CoveyError(f"{name} ended with status {status}; see logs/{self._logs[name].name}")
        if not (self.wanted or self.under_way):
            raise CoveyError("it was told to stop")
        return True

    def _relay(self) -> None:
        watcher = self._watcher
        if watcher.poll() and watcher.time_s > self._time_s:
            tick = not self.under_way or tick_number(watcher.time_s) > tick_number(self._time_s)
            self._time_s, self.under_way = watcher.time_s, True
            self.publish(watcher.time_s, watcher.position_enu_m, tick)
        elif not self.under_way and time.monotonic() > self._due_s:
            raise CoveyError(f"PX4 sent no ground truth in {JOIN_TIMEOUT_S:g} s")


def _name(member: int) -> str:
    return "the mission node" if member == topics.MISSION else f"vehicle {member}"


def main(shell: Shell) -> int:
    path = Path(shell.arguments[0])
    plan = FlightPlan.read(path)
    node = (EmbeddedNode if plan.lockstep else Px4Node)(shell, plan)
    with ExitStack() as held:
        try:
            node.start(path.parent, held)
            shell.spin([node])
        except CoveyError as error:
            node.send_fault(Fault(topics.MISSION, "simulator_lost", str(error), "the flight ends")._asdict())
            node.send_fault.publisher.wait_for_all_acked(Duration(seconds=1))
            raise
    return int(not (node.flight_over or plan.own_mission))


if __name__ == "__main__":
    run(main)

"""One vehicle's process: its policy node, its communication node and its vehicle node.

Run as `python -m covey_flight.nodes.vehicle FOLDER/swarm.json NUMBER`.
"""

import json
import math
import signal
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock

from covey.errors import CoveyError, InputError
from covey.files import write_atomic
from covey.terminal import printable
from covey_flight.endpoint import Connection
from covey_flight.exits import LANDED_AFTER_FAULT, MISSION_EXITED
from covey_flight.ground.recording.tlog import Tlog
from covey_flight.nodes import topics
from covey_flight.nodes.shell import BeaconTray, PlanNode, Shell, diagnosis, run, stamp
from covey_flight.onboard.finds import Detection, Find
from covey_flight.onboard.frames import orientation_enu, to_body
from covey_flight.onboard.messages import (
    Command,
    Decision,
    Fault,
    Hidden,
    Observation,
    Order,
    Phase,
    Relay,
    Report,
)
from covey_flight.onboard.safety import Airspace
from covey_flight.onboard.vehicle import Vehicle
from covey_flight.plan import TICK_S, FlightPlan, changed_parameters_file

LINGER_S = 10.0  # on the ground, without a mission node
ROUNDS_WALL_S = 1.0  # the longest that a lockstep simulator is kept waiting for a peer's message


class PolicyNode(PlanNode):
    """Readings and detections in, decisions out."""

    def __init__(self, host: "VehicleNode") -> None:
        super().__init__("policy", host.get_namespace(), host.plan, host=host.host, refusals=host.refusals)
        self._host, vehicle = host, host.vehicle
        self.setting("policy_sha256", self.plan.policy_sha256, "of the policy file that flies")
        self.send = topics.DECISIONS.sender(self)
        self._observations = None
        if self.plan.spec.mission:
            topics.DETECTIONS.of(vehicle.me).listen(self, self._detect, Detection.parse)
        else:
            self._observations = topics.OBSERVATION.of(vehicle.me).listen(
                self,
                self._sense,
                lambda data: Observation.unpack(data, self.plan.spec, bool(self.plan.baseline)),
            )

    @property
    def matched(self) -> bool:
        return self._observations is None or self._observations.get_publisher_count() > 0

    def _detect(self, detection: Detection) -> None:
        self.get_logger().info(printable(f"detected {detection.model_dump_json(exclude_none=True)}"))
        self._host.vehicle.detect(detection)

    def _sense(self, observation: Observation) -> None:
        self._host.catch_up()
        self._host.vehicle.sense(observation)
        self._host.flush()


class CommNode(PlanNode):
    """The radio between vehicles: beacons, CommNet's hidden vectors, and a mission's reports and finds."""

    def __init__(self, host: "VehicleNode") -> None:
        super().__init__("comm", host.get_namespace(), host.plan, host=host.host, refusals=host.refusals)
        self._host = host
        self.setting("radio", self.plan.radio.model_dump_json(), "the radio model that the receiver applies")
        self.beacons = BeaconTray(self.plan.vehicles)
        hidden, self._pack, unpack = (
            (topics.HIDDEN_BYTES, Hidden.pack_quantised, Hidden.unpack_quantised)
            if host.vehicle.agent.policy.quantised
            else (topics.HIDDEN, Hidden.pack, Hidden.unpack)
        )
        self.send_beacon, self._send_hidden = topics.BEACONS.sender(self), hidden.sender(self)
        self._inputs = [
            topics.BEACONS.listen(self, self.beacons.add),
            hidden.listen(self, self._hear, lambda data: unpack(data, self.plan.spec)),
        ]
        if self.plan.spec.mission:
            self.send_report, self.send_find = topics.REPORTS.sender(self), topics.FINDS.sender(self)
            read = partial(Report.unpack, spec=self.plan.spec)
            self._inputs.append(topics.REPORTS.listen(self, host.vehicle.hear_report, read))

    @property
    def matched(self) -> bool:
        """Whether discovery has found every peer, both ways."""
        counts = [subscription.get_publisher_count() for subscription in self._inputs]
        counts += [send.publisher.get_subscription_count() for send in (self.send_beacon, self._send_hidden)]
        return min(counts) >= self.plan.vehicles

    def send_hidden(self, message: Hidden) -> None:
        self._send_hidden(self._pack(message))

    def _hear(self, message: Hidden) -> None:
        self._host.catch_up()
        self._host.vehicle.hear([message])
        self._host.flush()


class VehicleNode(PlanNode):
    """The autopilot's link, the mission's orders, and the clock that drives the other two nodes."""

    def __init__(self, shell: Shell, path: Path, me: int) -> None:
        plan = FlightPlan.read(path)
        if not 0 <= me < plan.vehicles:
            raise InputError(f"this flight has vehicles 0 to {plan.vehicles - 1}, not {me}")
        super().__init__("vehicle", f"/vehicle_{me}", plan, host=me)
        self._shell, self._originals_file = shell, changed_parameters_file(path.parent, me)
        self.setting("plan", str(path), "the flight plan")
        endpoint = self.setting("endpoint", plan.endpoints[me] if plan.endpoints else "", "of the autopilot")
        self.tlog = Tlog(path.parent, me)
        self._epoch_s = 0.0 if plan.simulated else self.wall_time_s()
        self.vehicle = Vehicle(
            me, plan, plan.load_policy(path.parent), Airspace(plan.layout.fence, plan.limits), self._log
        )
        self.policy, self.comm = PolicyNode(self), CommNode(self)
        self.fault: Fault | None = None
        self._autopilot: Connection | None = None
        self._station = Connection(plan.ground_station) if plan.ground_station else None
        self._originals: dict[str, float] = {}
        self._now_s = self._diagnosed_s = -math.inf
        self._first_tick_s = self._orphaned_s = self._idle_s = math.inf
        self._tlog_lost = self._ack_owed = False
        self._ticked_wall_s = 0.0
        self._joined = not plan.lockstep
        self._send_fault = topics.FAULTS.sender(self)
        self._send_ack = topics.ACKS.sender(self) if plan.lockstep else None
        self._odometry = self.create_publisher(Odometry, "odometry", 10)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._orders = topics.ORDERS.listen(
            self, self.vehicle.obey, lambda data: Order.unpack(data, plan.spec)
        )
        topics.RELAY.listen(self, self.vehicle.hear_relay, lambda data: Relay.unpack(data, plan.spec))
        self.every_wall(0.25, self._watch)
        if plan.simulated:
            topics.ENDPOINTS.listen(self, lambda endpoints: self._connect(endpoints[me]))
            self.create_subscription(Clock, "/clock", self._hear_clock, topics.CLOCK_QOS)
        else:
            self._connect(endpoint)
            self.create_timer(TICK_S, lambda: self._tick(self.wall_time_s()))

    def catch_up(self) -> None:
        """Between ticks, an autopilot that does not wait for this process may have moved on."""
        if not self.plan.lockstep and math.isfinite(self._now_s):
            self._read(self._now_s if self.plan.simulated else self.wall_time_s())

    def flush(self) -> None:
        """Send what the vehicle has to say. Setpoints go first, so a decision is news of one already sent."""
        for packet in self.vehicle.link.drain():
            if self._autopilot:
                self._autopilot.write(packet)
        for message in self.vehicle.drain():
            if isinstance(message, Hidden):
                self.comm.send_hidden(message)
            elif isinstance(message, Decision):
                self.policy.send(message.pack())
            elif isinstance(message, Report):
                self.comm.send_report(message.numbers)
            elif isinstance(message, Find):
                self.comm.send_find(message.model_dump())
            else:
                self._send_fault(message._asdict())
                if message.outcome:
                    self.fault = message
                    self.get_logger().error(f"{message.text} ({message.outcome})")
                else:
                    self.get_logger().info(message.text)
        self._acknowledge()

    def report(self, text: str, kind: str = "refused") -> None:
        super().report(text)
        self._send_fault(Fault(self.host, kind, text, "")._asdict())

    def _connect(self, endpoint: str) -> None:
        try:
            self._autopilot = self._autopilot or Connection(endpoint)
            self.vehicle.link.expect(self._autopilot.system)
        except CoveyError as error:
            self.vehicle.pilot.refuse("no_autopilot", str(error))

    def _hear_clock(self, message: Clock) -> None:
        self._joined = self._joined or (
            self.comm.matched and self.policy.matched and self._orders.get_publisher_count() > 0
        )
        if not (self._joined and self._autopilot):
            return
        now_s = round(message.clock.sec + message.clock.nanosec / 1e9, 6)
        if now_s > self._now_s:  # a lockstep simulator repeats a tick that has not been acknowledged
            self._ack_owed, self._ticked_wall_s = False, time.monotonic()
            self._tick(now_s)
        self._ack_owed = True
        self._acknowledge()

    def _acknowledge(self) -> None:
        """In a game the mission node holds the tick open for the rounds. In a mission each vehicle does."""
        waits = self.plan.spec.mission and self.vehicle.deciding
        waits = waits and time.monotonic() - self._ticked_wall_s < ROUNDS_WALL_S
        if self._send_ack and self._ack_owed and not waits:
            self._ack_owed = False
            self._send_ack((self.vehicle.me, self._now_s))

    def _log(self, time_s: float, packet: bytes) -> None:
        self.tlog.write(time_s - self._epoch_s, packet)
        if self._station:  # a packet at a time, since it hears every vehicle on one port
            self._station.write(packet)

    def _read(self, now_s: float) -> None:
        if self._autopilot:
            self.vehicle.link.receive(now_s, self._autopilot.read())
            if self._station and (orders := self._station.read()):
                self._autopilot.write(orders)

    def _tick(self, now_s: float) -> None:
        vehicle, self._now_s = self.vehicle, now_s
        self._first_tick_s = min(self._first_tick_s, now_s)
        self._read(now_s)
        beacon = vehicle.tick(now_s, self.comm.beacons.take())
        self._keep_originals()
        if self.tlog.broken and not self._tlog_lost:
            self._tlog_lost = True
            self.report(self.tlog.broken, "recording_lost")
        self.flush()
        self.comm.send_beacon(beacon)
        if self._odometry.get_subscription_count() and vehicle.helm.located:
            self._odometry.publish(self._pose())
        if now_s - self._diagnosed_s > 0.95:
            self._diagnosed_s, link = now_s, vehicle.link
            values = {"battery": f"{link.battery:.2f}", "link_silent_s": f"{now_s - link.last_heard_s:.1f}"}
            values["refused"] = str(self.refusals.total)
            fault, state = self.fault and self.fault.text, vehicle.pilot.phase.name.lower()
            self._diagnostics.publish(diagnosis(now_s, f"vehicle_{vehicle.me}", fault, state, values))

    def _keep_originals(self) -> None:
        """On disk for as long as the autopilot's parameters differ, in case this process is killed."""
        originals = self.vehicle.pilot.preflight.originals
        if originals == self._originals:
            return
        self._originals = dict(originals)
        if not originals:
            with suppress(OSError):  # putting the same values back again does no harm
                self._originals_file.unlink(missing_ok=True)
            return
        try:
            write_atomic(self._originals_file, json.dumps(originals))
        except OSError as error:
            text = f"its autopilot's parameters cannot be saved in {self._originals_file}: {error.strerror}"
            if self.vehicle.link.armed:
                values = ", ".join(f"{name} to {value}" for name, value in originals.items())
                self.report(f"{text}; if its process is killed, set {values}", "parameters_unsaved")
            else:
                self.vehicle.pilot.refuse("parameters_unsaved", text)

    def _pose(self) -> Odometry:
        helm, attitude = self.vehicle.helm, self.vehicle.link.latest.get("ATTITUDE")
        turn = (
            orientation_enu(attitude.roll, attitude.pitch, attitude.yaw) if attitude else (0.0, 0.0, 0.0, 1.0)
        )
        message = Odometry(child_frame_id=f"vehicle_{self.vehicle.me}/base_link")
        message.header.stamp, message.header.frame_id = stamp(self._now_s), topics.WORLD_FRAME
        pose, linear = message.pose.pose, message.twist.twist.linear
        pose.position.x, pose.position.y, pose.position.z = helm.position_enu_m
        pose.orientation.x, pose.orientation.y, pose.orientation.z, pose.orientation.w = turn
        linear.x, linear.y, linear.z = to_body(helm.velocity_enu_m_s, turn)
        return message

    def _watch(self) -> None:
        """Decide when to exit. Told to stop, a real vehicle lands first."""
        shell, pilot = self._shell, self.vehicle.pilot
        if shell.stopping:
            pilot.land(*(() if self.plan.simulated else ("stopped", "its process was told to stop")))
        orphaned = MISSION_EXITED in shell.signals
        if orphaned:  # in the air the pilot finds its own way home, for as long as a battery can last
            self._orphaned_s = min(self._orphaned_s, self._now_s)
            waiting = pilot.phase in (Phase.CONNECTING, Phase.PREPARING, Phase.READY, Phase.ARMING)
            if waiting or self._now_s - self._orphaned_s > self.plan.endurance_s:
                pilot.land()
            elif self.plan.spec.mission:  # nobody could recall it, or record what it finds
                pilot.go_home("mission_lost", "the mission node has ended")
        alone_s = self._now_s - max(pilot.mission_heard_s, self._first_tick_s)
        awaited = math.isinf(pilot.mission_heard_s) and not shell.stopping  # it has yet to hear of any fault
        if self.plan.key and pilot.idle:  # across a radio, its last beacons and faults may need repeating
            self._idle_s = min(self._idle_s, self._now_s)
            alone_s = min(alone_s, self._now_s - self._idle_s)
        dismissed = orphaned or pilot.command is Command.END
        linger_s = LINGER_S + awaited * self.plan.ready_timeout_s
        if self.plan.spec.mission and pilot.phase in (Phase.PILOTED, Phase.LANDED) and not shell.stopping:
            linger_s = self.plan.endurance_s  # peers need its beacons, and the base its finds and its trail
        unwanted = dismissed or alone_s > linger_s
        if self.plan.simulated and (signal.SIGTERM in shell.signals or pilot.command is Command.END):
            shell.finish()
        elif ((shell.stopping or orphaned) and math.isinf(self._now_s)) or (pilot.idle and unwanted):
            if self._send_ack:
                self._send_ack((self.vehicle.me, math.inf))
            shell.finish()


def main(shell: Shell) -> int:
    if len(shell.arguments) != 2 or not shell.arguments[1].isdecimal():
        raise InputError("give the flight plan and this vehicle's number: FOLDER/swarm.json NUMBER")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the ssh session that started it may drop in flight
    node = VehicleNode(shell, Path(shell.arguments[0]), int(shell.arguments[1]))
    shell.spin([node, node.policy, node.comm])
    node.tlog.close()
    if node.vehicle.pilot.phase is not Phase.LANDED:
        return 1
    return LANDED_AFTER_FAULT if node.fault else 0


if __name__ == "__main__":
    run(main)

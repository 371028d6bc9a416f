"""What every Covey process does around its nodes: start ROS, catch signals, spin, and exit with a status."""

import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from rclpy.utilities import remove_ros_args

from covey.errors import CoveyError, InputError
from covey.terminal import printable
from covey_flight.console import say
from covey_flight.exits import CRASHED
from covey_flight.keyfile import RETIRED
from covey_flight.onboard.messages import Beacon
from covey_flight.plan import FlightPlan
from covey_flight.signing import GROUND, Refusals

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
NO_LOG_FILES = ["--ros-args", "--disable-external-lib-logs"]  # ROS does not start if it cannot make one


class PlanNode(Node):
    """A node of the flight that `plan` describes. `host` is its vehicle's number, if it is on one.

    The nodes of one process share the `refusals` of the first, which reports them.
    """

    def __init__(
        self,
        name: str,
        namespace: str,
        plan: FlightPlan,
        sim_time: bool | None = None,
        host: int = GROUND,
        refusals: Refusals | None = None,
    ) -> None:
        if plan.key == RETIRED:
            raise InputError("this swarm.json is of a flight that has ended: it no longer holds a key")
        sim_time, open_to_all = plan.simulated if sim_time is None else sim_time, plan.key is None
        super().__init__(
            name,
            namespace=namespace,
            # Through these, anyone could set use_sim_time and so stop the node's timers.
            start_parameter_services=open_to_all,
            parameter_overrides=[
                Parameter("use_sim_time", value=sim_time),
                Parameter("start_type_description_service", value=open_to_all),
            ],
        )
        self.plan, self.host, self.refusals = plan, host, refusals or Refusals()
        if plan.key and not refusals:
            self.every_wall(1.0, lambda: self.report_refusals(time.monotonic()))

    def report_refusals(self, now_s: float) -> None:
        for text in self.refusals.due(now_s):
            self.report(text)

    def report(self, text: str) -> None:
        """Tell the crew of refused messages, or of clocks that disagree."""
        self.get_logger().warning(text)

    def setting(self, name: str, default: Any, description: str) -> Any:
        """A ROS parameter that can be given at the start, and is fixed from then on."""
        descriptor = ParameterDescriptor(description=description, read_only=True)
        return self.declare_parameter(name, default, descriptor).value

    def every_wall(self, period_s: float, callback: Callable[[], object]) -> None:
        """For watchdogs, which must run while simulation time stands still."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def wall_time_s(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9


class BeaconTray:
    """Gathers beacons between ticks. They are checked together, since there are so many."""

    def __init__(self, vehicles: int) -> None:
        self._vehicles, self._size = vehicles, Beacon.size(vehicles)
        self._rows: list[np.ndarray] = []

    def add(self, row: np.ndarray) -> None:
        if len(row) == self._size and len(self._rows) < 100 * self._vehicles:
            self._rows.append(row)

    def take(self) -> np.ndarray:
        table, self._rows = np.array(self._rows).reshape(-1, self._size), []
        return Beacon.sound(table, self._vehicles)


def stamp(time_s: float) -> Time:
    seconds, nanoseconds = divmod(round(time_s * 1e6) * 1000, 1_000_000_000)
    return Time(sec=seconds, nanosec=nanoseconds)


def diagnosis(
    time_s: float, name: str, fault: str | None, state: str, values: Mapping[str, object]
) -> DiagnosticArray:
    status = DiagnosticStatus(
        level=DiagnosticStatus.ERROR if fault else DiagnosticStatus.OK,
        name=name,
        message=fault or state,
        hardware_id=name,
        values=[KeyValue(key=key, value=str(value)) for key, value in {"state": state, **values}.items()],
    )
    message = DiagnosticArray(status=[status])
    message.header.stamp = stamp(time_s)
    return message


class Shell:
    """Signals are only noted, in `signals`: the nodes act on them between callbacks."""

    def __init__(self) -> None:
        self.signals: set[int] = set()
        for number in _SIGNALS:
            signal.signal(number, lambda number, _: self.signals.add(number))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        rclpy.init(args=[*sys.argv, *NO_LOG_FILES], signal_handler_options=SignalHandlerOptions.NO)
        self.arguments = remove_ros_args()[1:]
        self._executor = EventsExecutor()
        self._done = Future()

    @property
    def stopping(self) -> bool:
        return bool(self.signals & {signal.SIGINT, signal.SIGTERM})

    @property
    def done(self) -> bool:
        return self._done.done()

    def finish(self) -> None:
        if not self.done:
            self._done.set_result(None)

    def spin(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._executor.add_node(node)
        while not self.done:
            # Without a time-out, this executor spins the CPU and delivers nothing.
            self._executor.spin_until_future_complete(self._done, timeout_sec=60)


def run(main: Callable[[Shell], int]) -> None:
    try:
        status = main(Shell())
    except CoveyError as error:
        say(printable(f"covey: {error}"), sys.stderr)
        status = error.exit_status
    except Exception:
        say(traceback.format_exc(), sys.stderr)
        status = CRASHED
    for number in _SIGNALS:  # Python drops its handlers as it exits
        signal.signal(number, signal.SIG_IGN)
    rclpy.try_shutdown()
    sys.exit(status)

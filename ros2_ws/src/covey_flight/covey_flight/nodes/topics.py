"""Every topic, with its type and QoS, stated once so that both ends match. docs/ros.md gives the layouts.

In a flight with a key, all that is sent here is signed, and all that is heard here is verified.
"""

import json
import time
from array import array
from collections import deque
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from std_msgs.msg import Float32MultiArray, Float64MultiArray, MultiArrayDimension, String, UInt8MultiArray

from covey_flight.nodes.shell import PlanNode
from covey_flight.signing import Signer, Verifier

WORLD_FRAME = "map"
MISSION = -1  # in an acknowledgement, where a vehicle gives its number
KEYED_DEPTH = 400  # a reader's queue is shared by all publishers, so a short one is easily crowded
REPEAT_EVERY_S = 0.5
_SIGNATURE_FIELD = ', "signature": "'


def _stream(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def _latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass(frozen=True)
class Topic:
    """It carries a flat array of numbers, or JSON in a String. To be signed, JSON must be an object.

    An old signed message is refused. So where one must reach a receiver that was out of reach or had not
    started, the topic is `repeated`: its messages are signed and sent afresh in turn, and heard once.
    """

    name: str
    type: Any
    qos: QoSProfile
    repeated: bool = False

    def of(self, vehicle: int) -> "Topic":
        return replace(self, name=f"/vehicle_{vehicle}/{self.name}")

    def sender(self, node: PlanNode) -> "Sender":
        return Sender(self, node)

    def listen(
        self, node: PlanNode, hear: Callable[[Any], None], read: Callable[[Any], Any] | None = None
    ) -> Subscription:
        """Anyone may publish here, so a message that `read` refuses is dropped with a warning."""
        qos, verifier, began_s = copy(self.qos), None, time.monotonic()
        if node.plan.key:
            latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
            verifier = Verifier(node.plan.key, self.name, node.refusals, latched, self.repeated)
            qos.depth = max(qos.depth, KEYED_DEPTH)

        def callback(message: Any) -> None:
            data = message.data
            if verifier:
                data, signature = _split(message)
                if not verifier.accepts(_payload(data), signature, time.time(), time.monotonic() - began_s):
                    return
            try:
                content = json.loads(data) if self.type is String else np.asarray(data)
                content = read(content) if read else content
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                node.get_logger().warning(
                    f"ignored a message on {self.name}: {error}", throttle_duration_sec=5
                )
            else:
                hear(content)

        return node.create_subscription(self.type, self.name, callback, qos)


class Sender:
    def __init__(self, topic: Topic, node: PlanNode) -> None:
        self.publisher, self._message = node.create_publisher(topic.type, topic.name, topic.qos), topic.type()
        self._signer = Signer(node.plan.key, topic.name, node.host) if node.plan.key else None
        self._sequence = 0
        self._repeats: deque[tuple[int, str | array]] = deque(maxlen=topic.qos.depth * topic.repeated)
        if self._signer and topic.repeated:
            node.every_wall(REPEAT_EVERY_S, self._repeat)

    def __call__(self, content: Any) -> None:
        data: str | array
        if isinstance(self._message, String):
            data = json.dumps(content)
        else:
            code = self._message.data.typecode
            data = array(code, np.asarray(content, code).tobytes())
        self._sequence += 1
        self._repeats.append((self._sequence, data))
        self._publish(self._sequence, data)

    def _repeat(self) -> None:
        if self._repeats:
            self._publish(*self._repeats[0])
            self._repeats.rotate(-1)

    def _publish(self, sequence: int, data: str | array) -> None:
        self._message.data = data
        if self._signer:
            _attach(self._message, self._signer.sign(_payload(data), sequence, time.time()))
        self.publisher.publish(self._message)


def _payload(data: str | array) -> bytes:
    return data.encode(errors="replace") if isinstance(data, str) else data.tobytes()


def _attach(message: Any, signature: str) -> None:
    """An array's numbers stay as they are, so a program that only listens need not know of signatures."""
    if isinstance(message, String):
        if not message.data.startswith('{"'):
            raise TypeError("only a JSON object with a field can be signed")
        message.data = f'{message.data[:-1]}{_SIGNATURE_FIELD}{signature}"}}'
    else:
        size = len(message.data)
        message.layout.dim = [MultiArrayDimension(label=signature, size=size, stride=size)]


def _split(message: Any) -> tuple[str | array, str]:
    """The data as it was signed, and the signature. Nothing is parsed before it is verified."""
    if isinstance(message, String):
        text, _, signature = message.data.rpartition(_SIGNATURE_FIELD)
        return text + "}", signature.removesuffix('"}')
    return message.data, message.layout.dim[0].label if message.layout.dim else ""


BEACONS = Topic("/swarm/beacons", Float64MultiArray, _stream(400))
RELAY = Topic("/swarm/relay", Float64MultiArray, _stream(2))
HIDDEN = Topic("/swarm/hidden", Float32MultiArray, QoSProfile(depth=400))
HIDDEN_BYTES = replace(HIDDEN, name="/swarm/hidden_bytes", type=UInt8MultiArray)
REPORTS = Topic("/swarm/reports", Float32MultiArray, _stream(400))
FINDS = Topic("/swarm/finds", String, _stream(400))  # the vehicle itself repeats what is lost
DETECTIONS = Topic("detections", String, QoSProfile(depth=100))
ORDERS = Topic("/swarm/orders", Float64MultiArray, _latched(1))
DECISIONS = Topic("/swarm/decisions", Float64MultiArray, QoSProfile(depth=200))
FAULTS = Topic("/swarm/faults", String, _latched(200), repeated=True)
COMMANDS = Topic("/swarm/commands", String, QoSProfile(depth=10))
ANSWERS = Topic("/swarm/answers", String, QoSProfile(depth=10))
SCENE = Topic("/swarm/scene", String, _latched(1))
OBSERVATION = Topic("observation", Float64MultiArray, QoSProfile(depth=2))
TRUTH = Topic("/simulator/truth", Float64MultiArray, QoSProfile(depth=100))
ENDPOINTS = Topic("/simulator/endpoints", String, _latched(1))
ACKS = Topic("/simulator/acks", Float64MultiArray, QoSProfile(depth=400))
CLOCK_QOS = _stream(1)

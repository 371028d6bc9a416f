"""A detector for one vehicle of a mission: what it publishes travels to the base and the report.

    covey fly search --out out/search &
    source out/search/swarm.env && python examples/detector.py out/search/swarm.json 0

Run it on the vehicle's own host, so that it works out of the radio's range. With --remote the topic signs
with the plan's key. Here the vehicle "sees" one thing as it first passes 20 m up. Put your camera in `look`.
"""

import sys
from contextlib import suppress
from pathlib import Path

import rclpy
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException

from covey_flight.nodes import topics
from covey_flight.nodes.shell import PlanNode
from covey_flight.plan import FlightPlan


class Detector(PlanNode):
    def __init__(self, plan: FlightPlan, vehicle: int) -> None:
        super().__init__("detector", f"/vehicle_{vehicle}", plan, host=vehicle)
        self.send = topics.DETECTIONS.of(vehicle).sender(self)
        self.seen = False
        self.create_subscription(Odometry, "odometry", self.look, 10)

    def look(self, odometry: Odometry) -> None:
        """Publish each thing once: every message is a find of its own."""
        here = odometry.pose.pose.position
        if here.z > 20 and not self.seen and self.send.publisher.get_subscription_count():
            self.seen = True
            self.send({"label": "red jacket", "east_m": here.x + 3.0, "north_m": here.y})


rclpy.init()
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(Detector(FlightPlan.read(Path(sys.argv[1])), int(sys.argv[2])))

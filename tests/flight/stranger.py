"""A node without the flight's key. It sends orders, beacons and commands, and lists the services."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import rclpy

from covey_flight.nodes import topics
from covey_flight.nodes.shell import PlanNode
from covey_flight.onboard.messages import Beacon, Command, Phase
from covey_flight.plan import FlightPlan

plan = FlightPlan.read(Path(sys.argv[1]))
rclpy.init()
nodes = [
    PlanNode(f"stranger_{number}", "", plan.model_copy(update={"key": key}))
    for number, key in enumerate((None, "0" * 64))
]
senders = [
    [topic.sender(node) for topic in (topics.ORDERS, topics.BEACONS, topics.COMMANDS)] for node in nodes
]
rounds = 0
while rounds < 100:
    for order, beacon, command in senders:
        order([time.time(), Command.GO if rounds < 50 else Command.END, 0, 0, *np.full(3 * plan.vehicles, 5)])
        beacon([0, time.time(), Phase.GROUNDED, *np.zeros(Beacon.size(plan.vehicles) - 3)])
        command({"id": str(rounds), "command": "land"})
    rounds += order.publisher.get_subscription_count() >= plan.vehicles
    time.sleep(0.03)
print(json.dumps([name for name, _ in nodes[0].get_service_names_and_types() if "stranger" not in name]))

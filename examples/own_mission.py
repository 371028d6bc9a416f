"""A stand-in for Covey's mission node: it gives the orders, and publishes what each vehicle senses.

    covey fly coverage --out out/own --own-mission &
    source out/own/swarm.env && python examples/own_mission.py out/own/swarm.json

With --remote it runs the same way: the topics sign and verify with the plan's key.
Here the sensors are the task's own `observe`. Put your perception in `sense`.
"""

import sys
from pathlib import Path

import numpy as np
import rclpy

from covey.tasks.registry import make_task
from covey_flight.ground.mission.ground_plan import origin_around
from covey_flight.nodes import topics
from covey_flight.nodes.shell import PlanNode
from covey_flight.onboard.messages import Beacon, Command, Phase
from covey_flight.plan import FlightPlan

plan = FlightPlan.read(Path(sys.argv[1]))
task = make_task(plan.task, plan.rules)
task.begin(np.array([0]), np.array(plan.episode_keys[:1], np.uint64))
starts = plan.to_enu(task.positions[0])


def sense(positions_enu_m: np.ndarray) -> np.ndarray:
    """A row of features for each vehicle."""
    task.place(plan.to_units(positions_enu_m)[None])
    return task.observe(np.array([0]))[0]


sense(starts)  # the first call loads the task's kernels, so make it on the ground
rclpy.init()
node = PlanNode("own_mission", "/swarm", plan)
send_order = topics.ORDERS.sender(node)
senses = [topics.OBSERVATION.of(vehicle).sender(node) for vehicle in range(plan.vehicles)]
beacons = np.full((plan.vehicles, Beacon.size(plan.vehicles)), np.nan)
phases, positions = beacons[:, Beacon.PHASE], beacons[:, Beacon.POSITION]
lat_lon_deg = beacons[:, Beacon.LAT_DEG : Beacon.LON_DEG + 1]
origin_deg, goals = (np.nan, np.nan), np.full((plan.vehicles, 3), np.nan)


def hear(beacon: np.ndarray) -> None:
    beacons[int(beacon[Beacon.VEHICLE])] = beacon


def now_s() -> float:
    return node.get_clock().now().nanoseconds / 1e9


def order(command: Command, for_s: float = 0.5) -> None:
    """Vehicles that hear no order for 1.5 s hold, and later fly home."""
    end_s = now_s() + for_s
    while (next_s := min(now_s() + 0.5, end_s)) > now_s():
        send_order([now_s(), command, *origin_deg, *goals.ravel()])
        while now_s() < next_s:
            rclpy.spin_once(node, timeout_sec=0.1)


topics.BEACONS.listen(node, hear)
while not ((phases == Phase.READY).all() and np.isfinite(lat_lon_deg).all()):
    order(Command.WAIT)
if not plan.origin_known:  # real vehicles without a site: lay the task around them
    origin = origin_around(lat_lon_deg, starts, plan)
    origin_deg = (origin.lat_deg, origin.lon_deg)
while np.isnan(positions).any():
    order(Command.WAIT)
goals = np.column_stack([positions[:, :2], starts[:, 2]])
while (phases < Phase.FLYING).any():
    order(Command.GO)
for step in range(plan.spec.max_steps):
    for send, features in zip(senses, sense(positions), strict=True):
        send([now_s(), 0, step, 1, *features])
    order(Command.TASK, plan.scale.step_s)
while (phases < Phase.LANDED).any():
    order(Command.LAND)
print("landed at", positions[:, :2].round(1).tolist())

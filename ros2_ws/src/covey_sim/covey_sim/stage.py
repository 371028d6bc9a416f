"""Sets a flight plan's world and embedded autopilots up, for the rehearsal and the simulator node alike."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from covey.tasks.base import Scene
from covey.tasks.registry import make_task
from covey_flight.onboard.messages import Command
from covey_flight.plan import FlightPlan
from covey_sim.worlds.world import World, scene_in_metres

if TYPE_CHECKING:
    from covey_sim.autopilot.fleet import Fleet

GUST_SHARE = 0.3


def placed(scene: Scene, plan: FlightPlan) -> Scene:
    return scene_in_metres(scene, plan.spot_enu_m, plan.scale.metres_per_unit)


def first_scene(plan: FlightPlan) -> Scene:
    """What Gazebo's world is built around. Other physics has no picture, and is spared loading the task."""
    if plan.physics != "gazebo":
        return Scene()
    task = make_task(plan.task, plan.rules)
    task.begin(np.zeros(1, np.int64), np.array(plan.episode_keys[:1], np.uint64))
    return task.scene(0)


def world_of(plan: FlightPlan) -> World:
    origin, fence = plan.layout.origin, plan.layout.fence
    return World(
        task=plan.task,
        origin=(origin.lat_deg, origin.lon_deg, origin.alt_m),
        scene=placed(first_scene(plan), plan),
        fence_enu_m=fence.keep_in.vertices,
        keep_outs_enu_m=[zone.vertices for zone in fence.keep_out],
        pads_enu_m=np.pad(np.array(plan.pads_enu_m), ((0, 0), (0, 1))),
    )


def battery_parameters(plan: FlightPlan) -> dict[str, float]:
    """They make either autopilot's simulated battery empty in the flight's endurance."""
    return {"SIM_BAT_DRAIN": plan.endurance_s, "SIM_BAT_MIN_PCT": 0.0}


class BatteryChanges:
    """In simulation each episode has a fresh battery: the order that ends one for the next brings it."""

    def __init__(self) -> None:
        self._on_task = False

    def due(self, command: Command) -> bool:
        due = self._on_task and command is Command.GO
        if command is not Command.HOLD:
            self._on_task = command is Command.TASK
        return due


def embedded_fleet(plan: FlightPlan, folder: Path, wind_m_s: float, window: bool) -> "Fleet":
    """Close its `physics` when done. The wind's direction comes from the seed."""
    from covey_sim.autopilot.fleet import Fleet
    from covey_sim.physics.embedded import EmbeddedPhysics
    from covey_sim.physics.gazebo import GazeboPhysics

    world = world_of(plan)
    pads = world.pads_enu_m
    physics = (
        GazeboPhysics(pads, world, folder, window) if plan.physics == "gazebo" else EmbeddedPhysics(pads)
    )
    fleet = Fleet(
        physics,
        world.origin,
        seed=plan.seed,
        parameters={"NAV_DLL_ACT": 0, **battery_parameters(plan)},
        position_error_m=plan.position_error_m,
        link_delay_s=plan.link_delay_s,
    )
    towards_rad = np.random.default_rng(plan.seed).uniform(0, 2 * np.pi)
    towards_rad = towards_rad if plan.downwind_rad is None else plan.downwind_rad
    fleet.set_wind(wind_m_s * np.array([np.cos(towards_rad), np.sin(towards_rad), 0]), GUST_SHARE * wind_m_s)
    return fleet


def check_installed(plan: FlightPlan) -> None:
    """Name whatever simulator is missing, and how to get it, before anything is written."""
    if plan.simulated and plan.autopilot == "px4":
        from covey_sim.px4.install import find_gz, find_px4

        px4 = find_px4()
        if plan.physics == "gazebo":
            find_gz()
            px4.models()
    elif plan.physics == "gazebo":
        from covey_sim.physics.gazebo import find_gazebo

        find_gazebo()

"""The one description of a swarm, from which `fly`, `rehearse` and the launch file all start."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from covey.config import Model, merged
from covey.errors import InputError
from covey.files import read_bytes, write_atomic
from covey.policy.format import MAX_POLICY_BYTES, find_policy
from covey.policy.radio import Radio
from covey.policy.runner import Policy
from covey.reports.flight_log import claim_flight_folder
from covey.sites.distances import SEPARATION_M
from covey.sites.fit import lay_out
from covey.tasks.draws import episode_keys
from covey.tasks.registry import task_for_policy
from covey_flight.endpoint import Endpoint
from covey_flight.ground.mission.episodes import starts_enu_m
from covey_flight.onboard.safety import Limits
from covey_flight.plan import PLAN_FILE, POLICY_FILE, FlightPlan

MAX_VEHICLES = {"rehearse": 254, "fly": 100}  # MAVLink's system ids; the ports of one DDS domain
MAX_PX4_SPEED = 10


class Options(Model):
    """What `fly` and `rehearse` share. docs/flight.md explains each."""

    vehicles: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0, lt=2**62)
    episodes: int = Field(1, ge=1, le=10_000)
    speed: float | None = Field(None, ge=0.05, le=10_000)
    loss: float | None = None
    radio: Path | Radio | None = None
    site: Path | None = None
    autopilot: Literal["embedded", "px4"] | None = None
    physics: Literal["embedded", "gazebo"] = "embedded"
    task: str | None = None
    rules: dict[str, Any] = Field(default_factory=dict)
    separation: float = Field(SEPARATION_M, ge=SEPARATION_M, le=100)
    wind: float = Field(0.0, ge=0, le=15)
    gui: bool = False
    overwrite: bool = False

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.gui and self.physics != "gazebo":
            raise ValueError("--gui is Gazebo's window: it needs --physics gazebo")
        if self.autopilot == "px4" and self.wind:
            raise ValueError("--wind works only with the embedded autopilot")
        if self.autopilot == "px4" and (self.speed or 1) > MAX_PX4_SPEED:
            raise ValueError(f"PX4 does not wait for the vehicles, so --speed is at most {MAX_PX4_SPEED}")
        return self


class FlyOptions(Options):
    connect: tuple[str, ...] = ()
    arm: bool = False
    remote: bool = False
    wait: bool = False
    own_mission: bool = False
    ground_station: str | None = None

    @model_validator(mode="after")
    def _fit_the_endpoints(self) -> Self:
        if not self.connect:
            if self.remote or self.arm:
                raise ValueError("--arm and --remote are for autopilots that --connect names")
            return self
        if self.autopilot == "embedded" or self.physics == "gazebo" or self.wind or (self.speed or 1) != 1:
            raise ValueError(
                "--connect starts no simulator, so it takes no autopilot, physics, wind or speed"
            )
        if self.vehicles not in (None, len(self.connect)):
            raise ValueError(
                f"--vehicles is {self.vehicles}, but the endpoints of --connect number {len(self.connect)}"
            )
        if len(set(map(Endpoint.parse, self.connect))) < len(self.connect) and not self.remote:
            raise ValueError("--connect names one endpoint twice")
        return self


@dataclass(frozen=True)
class Swarm:
    plan: FlightPlan
    policy: Policy
    policy_bytes: bytes

    def move_into(self, out: Path, overwrite: bool) -> Path:
        """Claim the flight's folder, and put the plan and the policy in it. Returns the plan's path."""
        claim_flight_folder(out, overwrite=overwrite)
        write_atomic(out / POLICY_FILE, self.policy_bytes)
        write_atomic(out / PLAN_FILE, self.plan.model_dump_json())
        return out / PLAN_FILE


def describe(policy_name: str | Path, options: Options) -> Swarm:
    """Check everything that the user gave, and work the flight out. Nothing is written yet."""
    live = options if isinstance(options, FlyOptions) else FlyOptions()
    mode = "fly" if live is options else "rehearse"
    content = read_bytes(find_policy(policy_name), MAX_POLICY_BYTES)
    policy = Policy(policy_name, content=content)
    if not (policy.spec.flight and policy.spec.motion):
        raise InputError(f"a policy for {policy.info.task!r:.80} cannot fly: that task has no flight mapping")
    wanted = len(live.connect) or options.vehicles
    rules = merged(options.rules, {"vehicles": None if wanted == policy.spec.vehicles else wanted})
    if wanted and "vehicles" not in policy.info.rules and wanted != policy.spec.vehicles:
        raise InputError(f"this task's team size is fixed at {policy.spec.vehicles}, not {wanted}")
    task = task_for_policy(policy.info, options.task, rules)
    if task.spec.vehicles > MAX_VEHICLES[mode]:
        raise InputError(f"{mode} takes at most {MAX_VEHICLES[mode]} vehicles, not {task.spec.vehicles}")
    if live.connect and task.spec.vehicles != wanted:
        raise InputError(
            f"the team size is {task.spec.vehicles}, but the endpoints of --connect number {wanted}"
        )
    layout = lay_out(options.site, task)
    task = task_for_policy(policy.info, options.task, rules | layout.rules)
    if isinstance(options.radio, Radio):
        radio = Radio.parse(merged(options.radio.model_dump(), {"loss": options.loss}), "radio.")
    else:
        radio = Radio.from_options(options.radio, options.loss)
    radio.check_team(task.spec.vehicles)
    # A real vehicle's share of a wider separation is for its position error, which counts at the fence too.
    fence_buffer_m = (options.separation - SEPARATION_M) / 2 if live.connect else 0.0
    plan = FlightPlan(
        mode=mode,
        autopilot="px4" if live.connect else options.autopilot or "embedded",
        physics="external" if live.connect else options.physics,
        policy=str(policy_name),
        policy_sha256=policy.sha256,
        task=options.task or policy.info.task,
        rules=task.rules.model_dump(mode="json"),
        spec=task.spec,
        layout=layout,
        radio=radio,
        limits=Limits(separation_m=options.separation, fence_buffer_m=fence_buffer_m),
        seed=options.seed,
        episode_keys=episode_keys(options.seed, np.arange(options.episodes)).tolist(),
        pads_enu_m=None,
        endpoints=live.connect,
        simulated=not live.connect,
        has_site=options.site is not None,
        may_arm=live.arm or not live.connect,
        autostart=not live.wait,
        own_mission=live.own_mission,
        ground_station=live.ground_station and str(Endpoint.ground_station(live.ground_station)),
        key=secrets.token_hex(32) if live.remote else None,
        ready_timeout_s=120 if live.connect else 60 if options.autopilot == "px4" else 15,
    )
    starts = starts_enu_m(task, plan.episode_keys[0], plan)
    pads = plan.spread(starts, None if live.connect else layout.pads)
    if plan.simulated:
        plan = plan.model_copy(update={"pads_enu_m": tuple(map(tuple, pads.tolist()))})
    return Swarm(plan, policy, content)

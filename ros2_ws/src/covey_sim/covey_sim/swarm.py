"""The one description of a swarm, from which `fly`, `rehearse` and the launch file all start."""

import math
import secrets
from contextlib import ExitStack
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
from covey.sites.distances import ENDURANCE_MINUTES, ESTIMATE_ERROR_M, SEPARATION_M
from covey.tasks.draws import episode_keys
from covey.tasks.registry import task_for_policy
from covey.tasks.site_fit import fit_to_site, lay_out
from covey_flight.endpoint import Endpoint
from covey_flight.ground.mission.episodes import starts_enu_m
from covey_flight.ground.mission.forecast import forecast
from covey_flight.ground.mission.ground_plan import unsafe_pads
from covey_flight.onboard.safety.limits import FAR_M, Limits
from covey_flight.plan import PLAN_FILE, POLICY_FILE, FlightPlan
from covey_sim.folder import claim
from covey_sim.notices import notices

MAX_VEHICLES = {"rehearse": 254, "fly": 100}  # MAVLink's system ids; the ports of one DDS domain
MAX_PX4_SPEED = 10
IN_RANGE_SHARE = 0.8  # of a radio's range: a peer that falls silent further off has left it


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
    endurance: float | None = Field(None, ge=0.5, le=600)
    position_error: float | None = Field(None, ge=0, le=10)
    link_delay: float = Field(0.0, ge=0, le=5000)
    gui: bool = False
    overwrite: bool = False

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.gui and self.physics != "gazebo":
            raise ValueError("--gui is Gazebo's window: it needs --physics gazebo")
        connected = bool(getattr(self, "connect", ()))
        if self.autopilot == "px4" and self.wind and not connected:
            raise ValueError("--wind is simulated only with the embedded autopilot")
        if (self.autopilot == "px4" or connected) and (self.link_delay or self.position_error is not None):
            raise ValueError("--link-delay and --position-error are settings of the embedded autopilot")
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
        if self.autopilot == "embedded" or self.physics == "gazebo" or (self.speed or 1) != 1:
            raise ValueError("--connect starts no simulator, so it takes no autopilot, physics or speed")
        if self.vehicles not in (None, len(self.connect)):
            raise ValueError(
                f"--vehicles is {self.vehicles}, but the endpoints of --connect number {len(self.connect)}"
            )
        if len(set(map(Endpoint.parse, self.connect))) < len(self.connect) and not self.remote:
            raise ValueError("--connect names one endpoint twice")
        lines = [each[:3] for each in map(Endpoint.parse, self.connect) if each.kind in ("udpin", "serial")]
        if len(set(lines)) < len(lines) and not self.remote:
            raise ValueError("a udpin port or a serial line has one user: share it through a MAVLink router")
        return self


@dataclass(frozen=True)
class Swarm:
    plan: FlightPlan
    policy: Policy
    policy_bytes: bytes

    def move_into(self, out: Path, overwrite: bool) -> ExitStack:
        """Put the plan and the policy in the flight's folder, which is locked until the result is closed."""
        lock = claim(out, overwrite)
        write_atomic(out / POLICY_FILE, self.policy_bytes)
        write_atomic(out / PLAN_FILE, self.plan.model_dump_json())
        return lock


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
    layout, of_site = (
        fit_to_site(options.site, task, policy.spec) if options.site else (lay_out(None, task), ())
    )
    task = task_for_policy(policy.info, options.task, rules | layout.rules)
    if isinstance(options.radio, Radio):
        radio = Radio.parse(merged(options.radio.model_dump(), {"loss": options.loss}), "radio.")
    else:
        radio = Radio.from_options(options.radio, options.loss)
    radio.check_team(task.spec.vehicles)
    error_m = ESTIMATE_ERROR_M if options.position_error is None else options.position_error
    assert task.spec.flight and task.spec.motion
    # A wider separation that is for a poor position counts at the fence too.
    poor_position = bool(live.connect) or error_m > ESTIMATE_ERROR_M
    limits = Limits(
        separation_m=options.separation,
        fence_buffer_m=(options.separation - SEPARATION_M) / 2 * poor_position,
        far_m=min(IN_RANGE_SHARE * (radio.range_m or math.inf), FAR_M),
        wind_m_s=options.wind,
        task_top_m=task.spec.flight.to_metres(np.array(task.spec.motion.high))[2],
    )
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
        limits=limits,
        endurance_s=60 * (options.endurance or ENDURANCE_MINUTES),
        endurance_stated=options.endurance is not None,
        flight_id=secrets.token_hex(8) if mode == "fly" else "",
        position_error_m=error_m,
        link_delay_s=options.link_delay / 1000,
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
    found: dict[str, Any] = {"notices": of_site + notices(plan, pads)}
    if plan.simulated:
        _check_pads(plan, pads, starts)
        found["pads_enu_m"] = tuple(map(tuple, pads.tolist()))
    return Swarm(plan.model_copy(update=found), policy, content)


def _check_pads(plan: FlightPlan, pads: np.ndarray, starts_enu_m: np.ndarray) -> None:
    """What the mission node would refuse of real vehicles is known of simulated ones beforehand."""
    margins_m = np.full(plan.vehicles, plan.expected_margin_m)
    pads_enu_m = np.pad(pads, ((0, 0), (0, 1)))
    refusal = unsafe_pads(pads_enu_m, margins_m, plan)
    if refusal := refusal or forecast(plan, pads_enu_m, starts_enu_m, 1.0, plan.expected_delay_s).refusal:
        raise InputError(refusal)

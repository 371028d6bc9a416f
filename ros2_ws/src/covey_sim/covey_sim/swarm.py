"""The one description of a swarm, from which `fly`, `rehearse` and the launch file all start."""

import math
import secrets
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covey.config import merged
from covey.errors import InputError
from covey.evaluation.evaluate import scripted
from covey.files import read_bytes, write_atomic
from covey.policy.format import MAX_POLICY_BYTES, find_policy
from covey.policy.radio import Radio
from covey.policy.runner import Policy, Runner
from covey.policy.spec import Spec
from covey.sites.distances import ENDURANCE_MINUTES, ESTIMATE_ERROR_M, SEPARATION_M
from covey.tasks.base import Task
from covey.tasks.draws import episode_keys
from covey.tasks.mission.reports import share_radio
from covey.tasks.registry import make_task, task_for_policy
from covey.tasks.site_fit import fit_to_site, lay_out
from covey_flight.endpoint import Endpoint
from covey_flight.ground.mission.episodes import starts_enu_m
from covey_flight.ground.mission.forecast import forecast
from covey_flight.ground.mission.ground_plan import unsafe_pads
from covey_flight.onboard.safety.limits import Limits
from covey_flight.plan import PLAN_FILE, POLICY_FILE, FlightPlan, NoPolicy
from covey_sim import sortie
from covey_sim.folder import claim
from covey_sim.notices import notices
from covey_sim.options import FlyOptions, Options

__all__ = ["FlyOptions", "Options", "Swarm", "describe"]

MAX_VEHICLES = {"rehearse": 254, "fly": 100}  # MAVLink's system ids; the ports of one DDS domain
IN_RANGE_SHARE = 0.8  # of a radio's range: a peer that falls silent further off has left it


@dataclass(frozen=True)
class Swarm:
    plan: FlightPlan
    policy: Runner
    policy_bytes: bytes  # empty while a script flies

    def move_into(self, out: Path, overwrite: bool) -> ExitStack:
        """Put the plan and the policy in the flight's folder, which is locked until the result is closed."""
        lock = claim(out, overwrite)
        if self.policy_bytes:
            write_atomic(out / POLICY_FILE, self.policy_bytes)
        write_atomic(out / PLAN_FILE, self.plan.model_dump_json())
        return lock


def describe(policy_name: str | Path, options: Options) -> Swarm:
    """Check everything that the user gave, and work the flight out. Nothing is written yet."""
    live = options if isinstance(options, FlyOptions) else FlyOptions()
    mode = "fly" if live is options else "rehearse"
    wanted = len(live.connect) or options.vehicles
    content = b"" if options.baseline else read_bytes(find_policy(policy_name), MAX_POLICY_BYTES)
    policy = None if options.baseline else Policy(policy_name, content=content)
    name = options.task or (policy.info.task if policy else str(policy_name))
    task, trained = _task(name, policy, wanted, options)
    if task.spec.vehicles > MAX_VEHICLES[mode]:
        raise InputError(f"{mode} takes at most {MAX_VEHICLES[mode]} vehicles, not {task.spec.vehicles}")
    if live.connect and task.spec.vehicles != wanted:
        raise InputError(
            f"the team size is {task.spec.vehicles}, but the endpoints of --connect number {wanted}"
        )
    keys = episode_keys(options.seed, np.arange(options.episodes)).tolist()
    if task.spec.mission:
        task, options = sortie.matched(name, task, options)
    layout, of_site = fit_to_site(options.site, task, trained) if options.site else (None, ())
    if layout:
        task = make_task(name, task.rules.model_dump() | layout.rules)
    if task.spec.mission:
        task, layout = sortie.on_site(name, task, keys[0], bool(live.connect))
    if isinstance(options.radio, Radio):
        radio = Radio.parse(merged(options.radio.model_dump(), {"loss": options.loss}), "radio.")
    else:
        radio = Radio.from_options(options.radio, options.loss)
    radio.check_team(task.spec.vehicles)
    error_m = ESTIMATE_ERROR_M if options.position_error is None else options.position_error
    if task.spec.mission:
        share_radio(radio, task.spec.vehicles, task.spec.step_s)  # it refuses a budget that is too small
    plan = FlightPlan(
        mode=mode,
        autopilot="px4" if live.connect else options.autopilot or "embedded",
        physics="external" if live.connect else options.physics,
        policy=str(policy_name) if policy else f"baseline {options.baseline}",
        policy_sha256=policy.sha256 if policy else "",
        baseline=options.baseline,
        task=name,
        rules=task.rules.model_dump(mode="json"),
        spec=task.spec,
        layout=layout or lay_out(None, task),
        radio=radio,
        limits=_limits(task, options, radio, bool(live.connect) or error_m > ESTIMATE_ERROR_M),
        endurance_s=60 * (options.endurance or ENDURANCE_MINUTES),
        endurance_stated=options.endurance is not None,
        flight_id=secrets.token_hex(8) if mode == "fly" else "",
        position_error_m=error_m,
        link_delay_s=options.link_delay / 1000,
        seed=options.seed,
        episode_keys=keys,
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
    if task.spec.mission:
        plan, pads = sortie.with_pads(plan, task, starts)
    else:
        pads = plan.spread(starts, None if live.connect else plan.layout.pads)
    found: dict[str, Any] = {"notices": of_site + notices(plan, pads)}
    if plan.simulated:
        _check_pads(plan, pads, starts)
        found["pads_enu_m"] = tuple(map(tuple, pads.tolist()))
    return Swarm(plan.model_copy(update=found), policy or NoPolicy(), content)


def _task(name: str, policy: Policy | None, wanted: int | None, options: Options) -> tuple[Task, Spec]:
    """The task with the user's rules and team, and the spec that its policy or script was made for."""
    if policy:
        trained, own_rules, flier = policy.spec, policy.info.rules, "a policy"
    else:
        own = make_task(name, options.rules)
        trained, own_rules, flier = own.spec, own.rules.model_dump(), "a script"
    if not (trained.flight and trained.motion):
        made_for = policy.info.task if policy else name
        raise InputError(f"{flier} for {made_for!r:.80} cannot fly: that task has no flight mapping")
    if wanted and "vehicles" not in own_rules and wanted != trained.vehicles:
        raise InputError(f"this task's team size is fixed at {trained.vehicles}, not {wanted}")
    rules = merged(options.rules, {"vehicles": None if wanted == trained.vehicles else wanted})
    if policy:
        return task_for_policy(policy.info, options.task, rules), trained
    scripted(own, options.baseline or "", options.seed)  # it refuses an unknown name
    return make_task(name, rules), trained


def _limits(task: Task, options: Options, radio: Radio, poor_position: bool) -> Limits:
    flight, motion = task.spec.flight, task.spec.motion
    assert flight and motion
    shared: dict[str, Any] = {
        "separation_m": options.separation,
        # A wider separation that is for a poor position counts at the fence too.
        "fence_buffer_m": (options.separation - SEPARATION_M) / 2 * poor_position,
        "wind_m_s": options.wind,
    }
    if task.spec.mission:
        limits = Limits.for_mission(task.rules.speed_m_s, task.rules.height_m, **shared)
    else:
        limits = Limits(task_top_m=flight.to_metres(np.array(motion.high))[2], **shared)
    far_m = min(IN_RANGE_SHARE * (radio.range_m or math.inf), limits.far_m)
    return limits.model_copy(update={"far_m": far_m})


def _check_pads(plan: FlightPlan, pads: np.ndarray, starts_enu_m: np.ndarray) -> None:
    """What the mission node would refuse of real vehicles is known of simulated ones beforehand."""
    margins_m = np.full(plan.vehicles, plan.expected_margin_m)
    pads_enu_m = np.pad(pads, ((0, 0), (0, 1)))
    refusal = unsafe_pads(pads_enu_m, margins_m, plan)
    if refusal := refusal or forecast(plan, pads_enu_m, starts_enu_m, 1.0, plan.expected_delay_s).refusal:
        raise InputError(refusal)

"""The flight plan: all that the vehicles and the mission must agree on, in one file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from covey.config import Model
from covey.errors import InputError
from covey.files import read_text
from covey.policy.radio import Radio, Reach
from covey.policy.runner import Policy, Runner
from covey.policy.spec import FlightScale, Motion, Spec
from covey.sites.distances import ENDURANCE_MINUTES, ESTIMATE_ERROR_M
from covey.sites.geometry import Spot
from covey.sites.layout import Layout
from covey_flight.onboard.safety import Limits, place_pads
from covey_flight.onboard.safety.layers import layer_count, pitch_m

PLAN_FILE = "swarm.json"
POLICY_FILE = "swarm.onnx"
CHANGED_PARAMETERS = "swarm.parameters_{}.json"
MAX_PLAN_BYTES = 100_000_000
TICK_S = 0.1
ADRIFT_EXTRA_S = 3.0  # to notice, and for the slow last metres
# How a launcher tells the mission's process that another has ended.
SIMULATOR_EXITED, VEHICLE_EXITED = "SIGUSR1", "SIGUSR2"


def changed_parameters_file(folder: Path, vehicle: int) -> Path:
    """While it exists, it holds the values that this vehicle's autopilot must get back."""
    return folder / CHANGED_PARAMETERS.format(vehicle)


def tick_number(time_s: float) -> int:
    return int(time_s / TICK_S + 1e-3)


class NoPolicy(Runner):
    """It stands in while a script flies: it has no memory, and sends no messages."""

    def __init__(self) -> None:
        self.state_size = self.layers = self.width = 0
        self.by_neighbour = self.quantised = False


class FlightPlan(Model):
    format_version: Literal[1] = 1
    mode: Literal["fly", "rehearse"]
    autopilot: str
    physics: str
    policy: str  # as the user named it; its copy lies beside the plan
    policy_sha256: str
    baseline: str | None = None  # the script that flies in place of a policy file
    task: str
    rules: dict[str, Any]
    spec: Spec  # at the site's scale, so not always the policy file's own
    layout: Layout
    radio: Radio
    limits: Limits = Limits()
    seed: int
    episode_keys: tuple[int, ...]
    pads_enu_m: tuple[tuple[float, float], ...] | None  # None: wherever the vehicles are found
    base_enu_m: Spot | None = None  # where the ground's radio stands; None: in the middle of the pads
    downwind_rad: float | None = None  # of the simulated wind, from east; None: the seed draws it
    endpoints: tuple[str, ...] = ()
    simulated: bool = True  # Covey started the autopilots, and may set them up as it likes
    has_site: bool = False
    may_arm: bool = True
    autostart: bool = True
    own_mission: bool = False  # the user's node stands in for the mission node
    ground_station: str | None = None
    ready_timeout_s: float = 60.0
    endurance_s: float = ENDURANCE_MINUTES * 60  # of a full battery, hovering in still air
    endurance_stated: bool = False  # by the user, so it can stand in for a battery that gives no reading
    position_error_m: float = ESTIMATE_ERROR_M  # of the embedded autopilot, as is the next
    link_delay_s: float = 0.0  # each way
    notices: tuple[str, ...] = ()  # what the crew is told before take-off
    flight_id: str = ""  # so that a command for one flight is not taken by the next
    key: str | None = Field(None, repr=False)  # it authenticates messages that cross a network

    @property
    def vehicles(self) -> int:
        return self.spec.vehicles

    @property
    def scale(self) -> FlightScale:
        assert self.spec.flight
        return self.spec.flight

    @property
    def motion(self) -> Motion:
        assert self.spec.motion
        return self.spec.motion

    @property
    def ground_reach(self) -> Reach:
        """A real link has its own reach, and needs no model that would drop the crew's orders."""
        radio = self.radio
        like_the_radio = Reach(loss=radio.loss, burst_steps=radio.burst_steps, range_m=radio.range_m)
        return radio.ground or (like_the_radio if self.spec.mission and self.simulated else Reach())

    @property
    def lockstep(self) -> bool:
        return self.simulated and self.autopilot == "embedded"

    @property
    def origin_known(self) -> bool:
        """If not, the mission lays the task around the vehicles once they have said where they are."""
        return self.simulated or self.has_site

    def rules_from(self, pads_enu_m: np.ndarray) -> dict[str, Any]:
        """A mission's rules, for vehicles that stand here."""
        return self.rules | {"site": self.rules["site"] | {"pads": pads_enu_m[:, :2].tolist()}}

    def to_enu(self, positions: np.ndarray) -> np.ndarray:
        """Task units [..., axes] as world metres [..., 3]."""
        return self.layout.placement.to_enu(self.scale.to_metres(np.asarray(positions, float)))

    def spot_enu_m(self, spot: tuple[float, ...]) -> list[float]:
        """A place in the task's scene. One without a height stands on the ground."""
        axes = len(self.motion.low)
        east, north, up = self.to_enu(np.array((*spot, 0)[:axes])).tolist()
        return [east, north, up if len(spot) == 3 == axes else 0.0]

    @property
    def expected_delay_s(self) -> float:
        """Round the MAVLink loop, as far as is known beforehand. Vehicles measure their own."""
        return 2 * math.ceil(round(self.link_delay_s / TICK_S, 6)) * TICK_S

    @property
    def expected_margin_m(self) -> float:
        """What each vehicle will add to its distances, likewise."""
        accuracy_m = self.limits.accuracy_margin_m(self.position_error_m) if self.lockstep else 0.0
        return accuracy_m + self.limits.wander_m(self.expected_delay_s)

    @property
    def drift_m(self) -> float:
        """How far a vehicle that loses its position at the task's top could go before it is down."""
        limits, top_m = self.limits, self.limits.task_top_m
        if limits.layered:
            top_m += pitch_m(limits) * (
                min(layer_count(self.layout.fence.max_height_m, limits), self.vehicles) - 1
            )
        return (limits.wind_m_s + limits.max_speed_m_s) * (ADRIFT_EXTRA_S + top_m / limits.max_descent_m_s)

    def spread(
        self, starts_enu_m: np.ndarray, own_pads: Sequence[Spot] | None = None, margin_m: float | None = None
    ) -> np.ndarray:
        """A place [vehicles, 2] near each start, clear of the others and of the fence."""
        limits, margin_m = self.limits, self.expected_margin_m if margin_m is None else margin_m
        apart_m = limits.separation_m + 2 * margin_m * (own_pads is None)
        return place_pads(
            starts_enu_m, self.layout.fence, own_pads, apart_m, limits.fence_buffer_m + margin_m
        )

    def to_units(self, positions_enu_m: np.ndarray) -> np.ndarray:
        return self.scale.to_units(self.layout.placement.to_task(np.asarray(positions_enu_m, float)))

    @classmethod
    def read(cls, path: Path) -> "FlightPlan":
        try:
            return cls.model_validate_json(read_text(path, MAX_PLAN_BYTES))
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{path} is not a flight plan that this Covey can read") from None

    def load_policy(self, folder: Path) -> Runner:
        if self.baseline:
            return NoPolicy()
        policy = Policy(folder / POLICY_FILE)
        if policy.sha256 != self.policy_sha256:
            raise InputError(f"{policy.path} is not the policy that the flight plan names")
        return policy

"""The flags of `fly` and `rehearse`, and which of them go together."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from covey.config import Model
from covey.policy.radio import Radio
from covey.sites.distances import SEPARATION_M
from covey_flight.endpoint import Endpoint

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
    baseline: str | None = Field(None, min_length=1)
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

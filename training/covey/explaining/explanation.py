"""What one vehicle's decision depends on: the derivative of each action's value by each named feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic import Field

from covey.config import Model, merged
from covey.errors import InputError
from covey.explaining.gradients import Derivatives, differentiate
from covey.explaining.moments import Moment, played, recorded
from covey.files import read_bytes
from covey.policy.format import MAX_POLICY_BYTES
from covey.policy.radio import Radio
from covey.policy.runner import Policy
from covey.policy.spec import Spec
from covey.recordings.log import read_flight
from covey.tasks.registry import task_for_policy

FORMAT_VERSION = 1


class _Request(Model):
    step: int = Field(ge=0)
    vehicle: int = Field(ge=0)
    episode: int = Field(ge=0, lt=2**62)
    seed: int = Field(ge=0, lt=2**62)


@dataclass(frozen=True)
class Explanation:
    task: str
    spec: Spec
    source: str  # the seed or the flight
    episode: int
    step: int
    vehicle: int
    explained: int  # the action, or the axis of a continuous one, by which features are ranked
    moment: Moment
    derivatives: Derivatives
    flight_notes: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.task}, {self.source}, episode {self.episode}, step {self.step}, vehicle {self.vehicle}"

    @property
    def mirroring(self) -> str | None:
        """How the features' axes lie, where they are not the world's."""
        if not self.spec.action_frames:
            return None
        names, inside = self.spec.action_names, self.spec.action_frames[int(self.observation[-1])]
        in_world = {names[mirrored]: name for name, mirrored in zip(names, inside, strict=True)}
        if tuple(in_world) == names:
            return None
        if {"east", "north"} <= in_world.keys():
            first, second = in_world["east"], in_world["north"]
            return f"Features are mirrored: their first axis points {first}, and their second {second}."
        return "Features are mirrored; actions are the world's."

    @property
    def notes(self) -> list[str]:
        return [*self.flight_notes, *filter(None, [self.mirroring])]

    @property
    def observation(self) -> np.ndarray:
        return self.moment.feed["observation"][self.vehicle]

    @property
    def action(self) -> np.ndarray:
        return self.moment.actions[self.vehicle]

    @property
    def legal(self) -> np.ndarray:
        mask = self.moment.feed.get("mask")
        return np.ones(self.spec.actions, bool) if mask is None else mask[self.vehicle]

    @property
    def values(self) -> np.ndarray:
        """[actions]: Q-values or logits, or the continuous action before it is clipped."""
        return self.derivatives.values

    @property
    def gradients(self) -> np.ndarray:
        """[actions, features], with memory and messages held as they were."""
        return self.derivatives.by_input["observation"]

    @property
    def attention(self) -> np.ndarray | None:
        """[heads, slots]"""
        return self.derivatives.attention

    @property
    def effects(self) -> np.ndarray:
        """[features]: the explained value's change for a typical change of each, whatever its unit."""
        return self.gradients[self.explained] * _typical_sizes(self.spec)

    @property
    def lead_effects(self) -> np.ndarray:
        """The same for its lead over the other legal actions' mean. What moves all alike decides nothing."""
        others = self.legal & (np.arange(self.spec.actions) != self.explained)
        if not (self.spec.discrete and others.any()):
            return self.effects
        return self.effects - self.gradients[others].mean(axis=0) * _typical_sizes(self.spec)

    @property
    def ranking(self) -> list[int]:
        """The features, strongest effect on the lead first. A frame's number is not a true feature."""
        features = self.spec.features - bool(self.spec.action_frames)
        return np.argsort(-np.abs(self.lead_effects[:features]), kind="stable").tolist()

    @property
    def hidden_inputs(self) -> dict[str, float]:
        """The length of the explained value's gradient by the memory, and by each layer's messages."""
        by_input = {name: part[self.explained] for name, part in self.derivatives.by_input.items()}
        parts = {"memory": by_input["state"]} if "state" in by_input else {}
        parts |= {f"messages, layer {k}": part for k, part in enumerate(by_input.get("inbox", ()))}
        return {name: float(np.linalg.norm(part)) for name, part in parts.items()}

    def summary(self) -> dict[str, Any]:
        features, actions = self.spec.observation_names, self.spec.action_names

        def named(names: tuple[str, ...], row: np.ndarray) -> dict[str, Any]:
            return dict(zip(names, row.tolist(), strict=True))

        return {
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in ("task", "source", "episode", "step", "vehicle")},
            "action": actions[self.action] if self.spec.discrete else named(actions, self.action),
            "explained": actions[self.explained],
            "values": named(actions, self.values),
            "legal": named(actions, self.legal),
            "observation": named(features, self.observation),
            "gradients": {
                name: named(features, row) for name, row in zip(actions, self.gradients, strict=True)
            },
            "effects": named(features, self.effects),
            "lead_effects": named(features, self.lead_effects),
            "hidden_inputs": self.hidden_inputs,
            "attention": None if self.attention is None else self.attention.tolist(),
            "notes": self.notes,
        }

    def draw(self, path: str | Path, top: int = 15, overwrite: bool = False) -> None:
        """Write the picture, as PNG, SVG or PDF."""
        from covey.explaining.picture import draw

        draw(self, Path(path), top, overwrite)


def _typical_sizes(spec: Spec) -> np.ndarray:
    scale = np.abs(spec.observation_scale or np.ones(spec.features))
    return 1 / np.where(scale > 0, scale, 1)


def _explained(spec: Spec, chosen: np.ndarray, gradients: np.ndarray, asked: str | None) -> int:
    if asked is None:  # of a continuous action, the most sensitive axis: the largest is often saturated
        return int(chosen if spec.discrete else np.abs(gradients * _typical_sizes(spec)).sum(axis=1).argmax())
    if asked not in spec.action_names:
        raise InputError(f"unknown action {asked!r}: choose {', '.join(spec.action_names)}")
    return spec.action_names.index(asked)


def explain(
    policy: str | Path | Policy,
    *,
    step: int = 0,
    vehicle: int = 0,
    episode: int = 0,
    action: str | None = None,
    flight: str | Path | None = None,
    seed: int | None = None,
    vehicles: int | None = None,
    rules: Mapping[str, Any] | None = None,
    radio: Radio | None = None,
    task: str | None = None,
) -> Explanation:
    """Explain a step of an episode of `covey eval --seed`, or of the recording in the folder `flight`."""
    _Request.parse({"step": step, "vehicle": vehicle, "episode": episode, "seed": seed or 0})
    policy = policy if isinstance(policy, Policy) else Policy(policy)
    notes = []
    if flight is None:
        built = task_for_policy(policy.info, task, merged(rules or {}, {"vehicles": vehicles}))
        spec, source = built.spec, f"seed {seed or 0}"
        radio = radio or Radio()
        radio.check_team(spec.vehicles)
        moment = played(policy, built, radio, seed or 0, episode, step)
    elif rules or any(option is not None for option in (seed, vehicles, radio)):
        raise InputError("a recorded flight has its own seed, team, rules and radio: leave them out")
    else:
        recording = read_flight(flight)
        spec, source = recording.info.spec, f"flight {Path(flight).resolve().name}"
        moment = recorded(policy, recording, episode, step)
        if recording.info.policy_sha256 != policy.sha256:
            notes.append("Another policy file flew this flight.")
    if vehicle >= spec.vehicles:
        raise InputError(f"the team has vehicles 0 to {spec.vehicles - 1}, and no vehicle {vehicle}")
    if not moment.active[vehicle]:
        raise InputError(f"vehicle {vehicle} is out by step {step}, and decides nothing")
    feed = {name: value[vehicle : vehicle + 1] for name, value in moment.feed.items()}
    derivatives = differentiate(onnx.load_from_string(read_bytes(policy.path, MAX_POLICY_BYTES)), feed)
    chosen = moment.actions[vehicle]
    if moment.flown is not None and not np.allclose(flown := moment.flown[vehicle], chosen, atol=1e-4):
        name = spec.action_names[flown] if spec.discrete else np.round(flown, 3)
        notes.append(f"The action that was flown is {name}, not the one that this replay chooses.")
    explained = _explained(spec, chosen, derivatives.by_input["observation"], action)
    return Explanation(
        policy.info.task, spec, source, episode, step, vehicle, explained, moment, derivatives, tuple(notes)
    )

"""A task and a policy that try to cause a crash: vehicles fly flat out at neighbours and the fence."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from covey.config import Model
from covey.policy.format import PolicyInfo
from covey.policy.spec import FlightScale, Motion, Spec
from covey.tasks.base import Envs, Task
from covey.tasks.draws import Draws

TASK = "benchmarks.safety_hunt:Hunt"
MOVE_M = 6.0  # in a step of 1 s: more than the filter allows
WIDTH_M = 300.0
WHIMS = 8  # a vehicle changes its mind this often in an episode


class HuntRules(Model):
    vehicles: int = 4
    max_steps: int = 40
    middle: tuple[tuple[float, float], ...] = ((WIDTH_M / 2, WIDTH_M / 2),)
    flight: FlightScale = FlightScale(metres_per_unit=1, base_height_m=10, step_s=1)


class Hunt(Task):
    """A vehicle observes the move it should make. The ground tells it where its prey is."""

    Rules = HuntRules
    site_points = "middle"  # with a point to cover, the task may overhang the fence

    def __init__(self, rules: HuntRules, num_envs: int) -> None:
        spec = Spec(
            vehicles=rules.vehicles,
            max_steps=rules.max_steps,
            observation_names=("east", "north"),
            action_names=("east", "north"),
            action_limits=((-MOVE_M, MOVE_M),) * 2,
            motion=Motion(low=(0, 0), high=(WIDTH_M, WIDTH_M)),
            flight=rules.flight,
        )
        super().__init__(rules, num_envs, spec)
        self.whims = np.zeros((num_envs, WHIMS, rules.vehicles, 2))

    def reset(self, envs: Envs, draws: Draws) -> None:
        self.positions[envs] = self.rules.middle[0] + draws.uniform(-14, 14, (self.spec.vehicles, 2))
        self.whims[envs] = draws.uniform(shape=self.whims.shape[1:])

    def score(self, actions: np.ndarray) -> np.ndarray:
        return np.zeros(self.num_envs)

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        spots = self.positions[envs] @ (1, 1j)
        whim = np.minimum(self.steps[envs] * WHIMS // self.spec.max_steps, WHIMS - 1)
        mood, luck = np.moveaxis(self.whims[envs, whim], -1, 0)
        apart = np.abs(spots[:, None] - spots[..., None]) + np.diag(np.full(self.spec.vehicles, np.inf))
        prey = np.where(mood < 0.3, apart.argmin(axis=-1), (luck * self.spec.vehicles).astype(int))
        hunting = np.take_along_axis(spots, prey, axis=1) - spots
        heading = np.where((mood < 0.6) & (hunting != 0), np.angle(hunting), 2 * np.pi * luck)
        return (MOVE_M * np.stack([np.cos(heading), np.sin(heading)], axis=-1)).astype(np.float32)


def write_policy(path: Path) -> None:
    """A policy file whose action is its observation."""
    observation, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["vehicles", 2])
        for name in ("observation", "action")
    )
    graph = helper.make_graph(
        [helper.make_node("Identity", ["observation"], ["action"])], "hunt", [observation], [action]
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    task = Hunt(HuntRules(), 1)
    info = PolicyInfo(
        task=TASK,
        rules=task.rules.model_dump(mode="json"),
        spec=task.spec,
        algorithm="scripted",
        command="none",
    )
    helper.set_model_props(model, info.to_metadata())
    path.write_bytes(model.SerializeToString())

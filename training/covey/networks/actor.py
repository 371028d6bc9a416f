"""The policy signature in torch: what every algorithm hands to evaluation and export."""

import numpy as np
import torch
from torch import Tensor, nn

from covey.policy.format import ILLEGAL
from covey.policy.runner import Outputs, Runner
from covey.policy.spec import Spec


class Actor(nn.Module):
    """Subclasses write `head`; this class adds the input scaling, the mask and the choice of action."""

    state_size = 0
    layers = 0  # of messages
    width = 0
    by_neighbour = quantised = False
    scale: Tensor
    frames: Tensor | None
    limits: Tensor | None

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        scale = torch.tensor(spec.observation_scale or (1.0,) * spec.features)
        if spec.action_frames:
            scale[-1] = 0  # the frame's number only turns actions back
        tables = {"scale": scale, "frames": spec.action_frames, "limits": spec.action_limits}
        for name, table in tables.items():
            self.register_buffer(name, None if table is None else torch.as_tensor(table), persistent=False)

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        """From raw [vehicles, ...] inputs: `values`, and any of `next_state`, `outbox` and `attention`.

        `values` is a Q-value or logit for each action, or the action itself where that is continuous.
        """
        raise NotImplementedError

    def scaled(self, observation: Tensor) -> Tensor:
        return observation * self.scale

    def to_world(self, values: Tensor, observation: Tensor) -> Tensor:
        """Reorder values [..., actions] from a mirrored observation's frame to the world's."""
        if self.frames is None:
            return values
        return values.gather(-1, self.frames[observation[..., -1].long()])

    def to_limits(self, unit_action: Tensor) -> Tensor:
        """A continuous action in [-1, 1] as the task's own."""
        assert self.limits is not None
        low, high = self.limits[:, 0], self.limits[:, 1]
        return (high + low) / 2 + unit_action * ((high - low) / 2)

    def forward(
        self,
        observation: Tensor,
        state: Tensor | None = None,
        inbox: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        outputs = self.head(observation, state, inbox)
        values = outputs["values"]
        if self.limits is not None:
            clipped = torch.minimum(torch.maximum(values, self.limits[:, 0]), self.limits[:, 1])
            return {"action": clipped + 0 * values, **outputs}  # clipping must not hide a NaN
        best = (values if mask is None else values.masked_fill(~mask, ILLEGAL)).argmax(-1)
        # The argmax of NaNs is an ordinary action, which would hide the fault from the vehicle.
        return {"action": torch.where((0 * values).sum(-1).isnan(), -1, best), **outputs}


class TorchRunner(Runner):
    """Runs an actor on arrays, as `Policy` runs a file."""

    def __init__(self, actor: Actor) -> None:
        super().__init__(actor)
        self.actor = actor

    @torch.no_grad()
    def everything(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        device = self.actor.scale.device
        outputs = self.actor(**{name: torch.as_tensor(value, device=device) for name, value in feed.items()})
        return {name: value.cpu().numpy() for name, value in outputs.items()}

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        outputs = self.everything(feed)
        return Outputs(outputs["action"], outputs.get("next_state"), outputs.get("outbox"))

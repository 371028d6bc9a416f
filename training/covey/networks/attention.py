"""Scaled dot-product attention over the like things that a vehicle observes, such as passengers."""

import re
from typing import NamedTuple

import torch
from torch import Tensor, nn

from covey.networks.kernels.dense import Dense
from covey.policy.format import ILLEGAL
from covey.policy.spec import Spec


class Slots(NamedTuple):
    """An observation is `own` features, then `number` slots of `size` features each."""

    own: int
    number: int
    size: int


def find_slots(spec: Spec) -> Slots | None:
    """Slots are features named `slot_K_NAME`. A slot's first feature is 1 if it is filled, and 0 if not."""
    names = spec.observation_names[: -1 if spec.action_frames else None]
    parts = [name.removeprefix("slot_0_") for name in names if name.startswith("slot_0_")]
    own = sum(not re.match(r"slot_\d+_", name) for name in names)
    if not (parts and own):
        return None
    count = (len(names) - own) // len(parts)
    expected = tuple(f"slot_{slot}_{part}" for slot in range(count) for part in parts)
    return Slots(own, count, len(parts)) if names[own:] == expected else None


class SlotAttention(nn.Module):
    """The vehicle asks one query a head; each filled slot answers with a key and a value.

    No weight belongs to a slot, so the slots' order does not matter and the weights fit any number of them.
    """

    def __init__(self, slots: Slots, width: int, heads: int) -> None:
        super().__init__()
        self.slots, self.heads, self.head_width = slots, heads, width // heads
        self.features = slots.own + width
        self.embed = Dense(slots.size, width)
        self.query = Dense(slots.own, width)
        self.key = Dense(width, width, bias=False)  # a bias would shift every slot's score alike
        self.value = Dense(width, width)

    def forward(self, scaled_observation: Tensor) -> tuple[Tensor, Tensor]:
        """The own features joined to what was attended to, and the weights [vehicles, heads, slots]."""
        own, count, size = self.slots
        mine = scaled_observation[:, :own]
        # Slots go first: torch's softmax and sums are several times slower along a short last axis.
        things = scaled_observation[:, own : own + count * size].unflatten(1, (count, size)).transpose(0, 1)
        filled = things[..., :1] > 0.5
        embedded = self.embed(things.contiguous(), relu=True)
        by_head = (self.heads, self.head_width)
        scores = (self.query(mine) * self.key(embedded)).unflatten(-1, by_head).sum(
            -1
        ) * self.head_width**-0.5
        weights = torch.where(filled, scores, ILLEGAL).softmax(0) * filled
        attended = (weights[..., None] * self.value(embedded).unflatten(-1, by_head)).sum(0)
        return torch.cat([mine, attended.flatten(1)], 1), weights.permute(1, 2, 0)

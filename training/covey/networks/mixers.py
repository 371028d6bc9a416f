"""Mixers turn the vehicles' own Q-values into the team's, so that each vehicle's best action is the team's.

They average where the papers sum. That is the same up to scale, and keeps the scale at any team size.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from covey.networks.kernels.dense import Dense, dense

_LARGEST_KEY = 10.0


class Choices(NamedTuple):
    """A joint action at each step. Each part is [steps, vehicles], and zero for a vehicle that is out."""

    values: Tensor  # the vehicle's Q-value of its action
    actions: Tensor
    regrets: Tensor  # how far that is below its best; carries no gradient


class Mixer(nn.Module):
    """No mixing (IQL): each vehicle's value stands alone. The others return [steps, 1].

    `context` is the state [steps, size], or each vehicle's observation, or nothing: see `reads`.
    """

    reads: str | None = None

    def forward(self, choices: Choices, active: Tensor, context: Tensor) -> Tensor:
        # A vehicle that is out still receives the team's later rewards.
        others = choices.values.sum(1, keepdim=True) / active.sum(1, keepdim=True).clamp_min(1)
        return torch.where(active, choices.values, others)


class VDN(Mixer):
    def forward(self, choices: Choices, active: Tensor, context: Tensor) -> Tensor:
        return choices.values.mean(1, keepdim=True)


class QMIX(Mixer):
    """A two-layer network, monotonic in the vehicles' values, whose weights are made from the state."""

    reads = "state"

    def __init__(self, vehicles: int, state_size: int, hidden: int, width: int) -> None:
        super().__init__()
        self.parts = [hidden, hidden, width, width]
        self.read = Dense(state_size, sum(self.parts))  # the first layer of all four hypernetworks
        self.first = Dense(hidden, vehicles * width)
        self.second = Dense(hidden, width)
        self.offset = Dense(width, 1)

    def forward(self, choices: Choices, active: Tensor, context: Tensor) -> Tensor:
        for_first, for_second, for_offset, bias = self.read(context).split(self.parts, 1)
        first = self.first(for_first.relu()).abs().unflatten(1, (active.shape[1], -1))
        hidden = nn.functional.elu((first * (choices.values / active.shape[1])[..., None]).sum(1) + bias)
        second = self.second(for_second.relu()).abs()
        return (hidden * second).sum(1, keepdim=True) + self.offset(for_offset.relu())


class PooledQMIX(Mixer):
    """QMIX with no weight that depends on the team's size or order.

    Each vehicle's weights come from its own observation, and the rest from the mean over the team.
    """

    reads = "observation"
    scale: Tensor

    def __init__(self, scale: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("scale", scale.clone(), persistent=False)
        self.embed = Dense(len(scale), width)
        self.first = nn.Parameter(torch.rand(width, width) * 2 / width)
        self.read = Dense(width, 2 * width + 1)

    def forward(self, choices: Choices, active: Tensor, context: Tensor) -> Tensor:
        embedded = dense(self.embed.weight * self.scale, self.embed.bias, context, relu=True)
        shares = torch.stack([choices.values, active.to(context.dtype)], 1) / active.shape[1]
        weighted, team = (shares @ embedded).unbind(1)
        bias, second, offset = self.read(team).split(len(self.first), 1)
        hidden = nn.functional.elu(weighted @ self.first.abs() + bias)
        return shares[:, 0].sum(1, keepdim=True) + (hidden * second.abs()).mean(1, keepdim=True) + offset


class QPLEX(Mixer):
    """A transformation, w Q + b, then duplex dueling: attention heads weigh each vehicle's advantage.

    The weights are positive, so the best joint action is kept; they also read the joint action, so any
    payoff can be fitted. Learning stalls if w falls to zero, or two actions tie and leave no advantage to
    weigh: `floor` is added to w, and to the shortfall of every action but the best.
    """

    reads = "state"

    def __init__(
        self,
        vehicles: int,
        actions: int,
        state_size: int,
        hidden: int,
        heads: int,
        attention_hidden: int,
        floor: float,
    ) -> None:
        super().__init__()
        self.heads, self.actions, self.floor = heads, actions, floor
        self.read = Dense(state_size, 2 * hidden)
        self.weights = Dense(hidden, vehicles)
        self.offsets = Dense(hidden, vehicles)
        self.by_state = Dense(state_size, heads + vehicles * heads)  # the keys, then each vehicle's gates
        self.with_state = Dense(state_size, attention_hidden or vehicles * heads)
        self.with_action = Dense(vehicles * actions, attention_hidden or vehicles * heads, bias=False)
        self.by_action = Dense(attention_hidden, vehicles * heads) if attention_hidden else None
        nn.init.ones_(self.weights.bias)
        nn.init.constant_(self.by_state.bias[:heads], math.log(4 / heads))  # each importance starts near 1

    def forward(self, choices: Choices, active: Tensor, context: Tensor) -> Tensor:
        steps, vehicles = active.shape
        for_weights, for_offsets = self.read(context, relu=True).chunk(2, 1)
        weights = self.weights(for_weights).abs() + max(self.floor, 1e-6)
        transformed = weights * choices.values + self.offsets(for_offsets)
        advantages = -weights.detach() * choices.regrets
        margins = self.floor * choices.regrets.sign()

        joint = context.new_zeros(steps, vehicles, self.actions)
        joint.scatter_(2, choices.actions[..., None], active[..., None].to(joint.dtype))
        acted = self.with_state(context) + self.with_action(joint.flatten(1))
        acted = self.by_action(acted.relu_()) if self.by_action else acted
        keys, own = self.by_state(context).split([self.heads, vehicles * self.heads], 1)
        gates = (own.contiguous().sigmoid() * acted.sigmoid()).view(steps, vehicles, self.heads)
        importance = (gates * keys.clamp_max(_LARGEST_KEY).exp()[:, None]).sum(2)
        return (transformed + (importance - 1) * advantages - importance * margins).mean(1, keepdim=True)


def widened(
    weights: Mapping[str, Tensor], like: Mapping[str, Tensor], old: int, new: int
) -> dict[str, Tensor]:
    """A mixer's weights for a team of `old` vehicles, copied round to fit `like`, for a team of `new`.

    Every axis that grows is some shared entries and then a block for each vehicle. Copied inputs are
    averaged, so a team made of copies of the old one gets the old value.
    """
    result = {}
    for name, weight in weights.items():
        for axis, (had, wanted) in enumerate(zip(weight.shape, like[name].shape, strict=True)):
            if had == wanted:
                continue
            block, left = divmod(wanted - had, new - old) if new != old else (0, 1)
            if left or not 0 < old * block <= had:
                raise ValueError("the state is not one block for each vehicle")
            shared, own = weight.split([had - old * block, old * block], axis)
            copies = own.index_select(axis, torch.arange(new * block) % (old * block))
            weight = torch.cat([shared, copies * (old / new if axis else 1)], axis)
        result[name] = weight
    return result

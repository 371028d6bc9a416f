"""CommNet: at each layer a vehicle hears the mean of the other vehicles' hidden vectors."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from covey.networks.actor import Actor
from covey.networks.dense import Dense, team_product
from covey.policy.spec import Spec


class CommNet(Actor):
    """With `messages` off, the same layers hear nothing: a plain residual network.

    A `gated` layer multiplies its update by a function of the vehicle's own vector. Products let a small
    network relate what it hears to where it is.
    """

    def __init__(self, spec: Spec, depth: int, hidden: int, messages: bool, gated: bool = False) -> None:
        super().__init__(spec)
        if messages and spec.vehicles > 1:
            self.layers, self.width = depth, hidden
        self.encode = Dense(spec.features, hidden)
        self.blocks = nn.ModuleList(Dense(hidden + self.width, hidden) for _ in range(depth))
        self.gates = nn.ModuleList(Dense(hidden, hidden) for _ in range(depth if gated else 0))
        self.decode = Dense(hidden, spec.actions)
        nn.init.orthogonal_(self.decode.weight, 0.01)
        nn.init.zeros_(self.decode.bias)

    def trunk(self, scaled_observation: Tensor, hear: Callable[[int, Tensor], Tensor]) -> Tensor:
        """The last hidden vector. `hear(layer, sent)` returns the mean of what the others sent."""
        hidden = self.encode(scaled_observation, relu=True)
        for layer, block in enumerate(self.blocks):
            update = block(hidden, hear(layer, hidden) if self.layers else None, relu=True)
            hidden = hidden.addcmul(update, self.gates[layer](hidden)) if self.gates else hidden + update
        return hidden

    def team(self, scaled_observation: Tensor, weights: Tensor | None) -> Tensor:
        """The centralised pass over [teams, vehicles, features], given `Radio.mean_weights`."""
        return self.trunk(scaled_observation, lambda layer, sent: team_product(weights[:, layer], sent))  # type: ignore[index]

    def values(self, hidden: Tensor, observation: Tensor) -> Tensor:
        """Logits, or the mean of a continuous action in [-1, 1]."""
        return self.to_world(self.decode(hidden), observation)

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        outbox = []

        def hear(layer: int, sent: Tensor) -> Tensor:
            assert inbox is not None
            outbox.append(sent)
            return inbox[:, layer]

        values = self.values(self.trunk(self.scaled(observation), hear), observation)
        outputs = {"values": values if self.limits is None else self.to_limits(values)}
        return outputs | ({"outbox": torch.stack(outbox, 1)} if outbox else {})

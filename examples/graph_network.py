"""A graph network: each vehicle relates every neighbour's message to itself, and keeps the strongest.

covey train coverage --set settings.network=graph_network:MaxGraph --out out/graph
"""

import torch
from torch import Tensor, nn

from covey.networks.commnet import CommNetShape
from covey.networks.messages import Hear
from covey.policy.spec import Spec


class MaxGraph(nn.Module):
    message_rounds = 1
    by_neighbour = True

    def __init__(self, spec: Spec, settings: CommNetShape) -> None:
        super().__init__()
        hidden, self.message_size = settings.hidden, settings.message_bytes or 16
        self.encode = nn.Sequential(nn.Linear(spec.features, hidden), nn.ReLU())
        self.speak = nn.Linear(hidden, self.message_size)
        self.from_self = nn.Linear(hidden, hidden)
        self.from_neighbour = nn.Linear(self.message_size, hidden)
        self.update = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU())
        self.decode = nn.Linear(hidden, spec.actions)

    def forward(self, observation: Tensor, hear: Hear) -> dict[str, Tensor]:
        own = self.encode(observation)
        messages, heard = hear(self.speak(own))  # [rows, slots, size] and [rows, slots]
        edges = (self.from_self(own)[:, None] + self.from_neighbour(messages)).relu() * heard[..., None]
        hidden = self.update(torch.cat([own, edges.amax(1)], 1))
        return {"values": self.decode(hidden), "hidden": hidden}

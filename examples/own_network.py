"""Two networks of your own. Every learner trains the first; those that train a memory, the second too.

covey train taxi --set settings.network=own_network:Normed --out out/normed
covey train escort --set settings.network=own_network:Remembering --out out/remembering
"""

from typing import Any

import torch
from torch import Tensor, nn

from covey.policy.spec import Spec

WIDTH = 48


class Normed(nn.Sequential):
    def __init__(self, spec: Spec, settings: Any) -> None:
        super().__init__(
            nn.Linear(spec.features, WIDTH),
            nn.LayerNorm(WIDTH),
            nn.GELU(),
            nn.Linear(WIDTH, spec.actions),
        )


class Remembering(nn.Module):
    state_size = WIDTH

    def __init__(self, spec: Spec, settings: Any) -> None:
        super().__init__()
        self.first_state = nn.Parameter(torch.zeros(WIDTH))
        self.cell = nn.GRUCell(spec.features, WIDTH)
        self.head = nn.Linear(WIDTH, spec.actions)

    def forward(self, observation: Tensor, state: Tensor) -> dict[str, Tensor]:
        # The state starts at zero, so it holds the difference from the learned first one.
        memory = self.cell(observation, state + self.first_state)
        return {"values": self.head(memory), "next_state": memory - self.first_state}

"""One vehicle's Q-values: a plain network, with or without attention in front of it."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from covey.config import Model
from covey.networks.attention import SlotAttention, find_slots
from covey.networks.kernels.dense import Dense
from covey.policy.spec import Spec


class QShape(Model):
    dueling: bool = True
    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((64, 64), max_length=32)
    attention_heads: int = Field(0, ge=0, le=64, description="0 for a plain network")
    attention_width: int = Field(32, ge=1, le=4096, description="of all heads together")

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.attention_heads and self.attention_width % self.attention_heads:
            raise ValueError("attention_width must be a multiple of attention_heads")
        return self


class QNetwork(nn.Module):
    def __init__(self, spec: Spec, settings: QShape) -> None:
        super().__init__()
        self.attention, self.dueling = None, settings.dueling
        if settings.attention_heads and (slots := find_slots(spec)):
            self.attention = SlotAttention(slots, settings.attention_width, settings.attention_heads)
        sizes = (self.attention.features if self.attention else spec.features, *settings.hidden)
        self.blocks = nn.ModuleList(Dense(*pair) for pair in pairwise(sizes))
        self.decode = Dense(sizes[-1], spec.actions + self.dueling)

    def forward(self, observation: Tensor) -> dict[str, Tensor]:
        hidden, outputs = observation, {}
        if self.attention:
            hidden, outputs["attention"] = self.attention(observation)
        for block in self.blocks:
            hidden = block(hidden, relu=True)
        values = self.decode(hidden)
        if self.dueling:
            advantages = values[:, 1:]
            values = advantages + (values[:, :1] - advantages.mean(1, keepdim=True))
        return {"values": values, **outputs}

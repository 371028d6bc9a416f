"""CommNet: at each layer a vehicle hears the other vehicles, and combines what they sent."""

from pydantic import Field
from torch import Tensor, nn

from covey.config import Model
from covey.networks.kernels.dense import Dense
from covey.networks.messages import Hear, MessageAttention
from covey.plugins import load_class
from covey.policy.spec import Spec


class CommNetShape(Model):
    layers: int = Field(2, ge=1, le=32)
    hidden: int = Field(64, ge=1, le=4096)
    proposal_hidden: int = Field(32, ge=2, le=4096, description="where each action has features of its own")
    gated: bool = Field(False, description="each layer's update is multiplied by a gate")
    messages: bool = Field(True, description="CommNet messages between vehicles")
    combine: str = Field(
        "mean", pattern=r"^(mean|attention|[\w.]+:\w+)$", description="mean, attention, or module:Class"
    )
    message_bytes: int | None = Field(
        None, ge=1, le=4096, description="of a quantised message; unless given, it is `hidden` floats"
    )


class CommNet(nn.Module):
    """With `messages` off, the same layers hear nothing: a plain residual network.

    A `gated` layer multiplies its update by a function of the vehicle's own vector. Products let a small
    network relate what it hears to where it is.
    """

    def __init__(self, spec: Spec, settings: CommNetShape) -> None:
        super().__init__()
        layers, hidden = range(settings.layers), settings.hidden
        talks = settings.messages and spec.vehicles > 1
        self.message_rounds = settings.layers * talks
        self.message_size = size = (settings.message_bytes or hidden) * talks
        self.by_neighbour = talks and settings.combine != "mean"
        self.encode = Dense(spec.features, hidden)
        self.blocks = nn.ModuleList(Dense(hidden + size, hidden) for _ in layers)
        self.gates = nn.ModuleList(Dense(hidden, hidden) for _ in layers if settings.gated)
        self.decode = Dense(hidden, spec.actions)
        self.speakers = nn.ModuleList(Dense(hidden, size) for _ in layers if talks and settings.message_bytes)
        self.combiners = nn.ModuleList(
            _combiner(settings.combine)(hidden, size) for _ in layers if self.by_neighbour
        )
        nn.init.orthogonal_(self.decode.weight, 0.01)
        nn.init.zeros_(self.decode.bias)

    def forward(self, observation: Tensor, hear: Hear | None = None) -> dict[str, Tensor]:
        hidden = self.encode(observation, relu=True)
        for layer, block in enumerate(self.blocks):
            heard = hear(self.speakers[layer](hidden) if self.speakers else hidden) if hear else None
            if self.combiners:
                heard = self.combiners[layer](hidden, heard)
            update = block(hidden, heard, relu=True)
            hidden = hidden.addcmul(update, self.gates[layer](hidden)) if self.gates else hidden + update
        return {"values": self.decode(hidden), "hidden": hidden}


def _combiner(name: str) -> type[nn.Module]:
    return MessageAttention if name == "attention" else load_class(name, nn.Module, "settings.combine")

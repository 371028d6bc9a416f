"""A network that chooses among proposals: one small net scores each action from that action's features."""

import torch
from torch import Tensor, nn

from covey.networks.commnet import CommNet, CommNetShape
from covey.networks.kernels.dense import Dense
from covey.networks.messages import Hear
from covey.policy.spec import Spec

_SHARPNESS = 4.0  # proposals differ little, and the best must stand out among many


class ProposalNetwork(nn.Module):
    """A CommNet makes a context of the vehicle's own features, its mean proposal and its messages."""

    def __init__(self, spec: Spec, settings: CommNetShape) -> None:
        super().__init__()
        self.shape, width = (spec.actions, spec.action_features), settings.proposal_hidden
        self.own_features = spec.features - spec.actions * spec.action_features
        inputs = (*spec.observation_names[: self.own_features], *("mean",) * spec.action_features)
        shape = {"observation_names": inputs, "action_names": ("context",) * width}
        self.context = CommNet(spec.model_copy(update=shape), settings)
        self.message_rounds, self.message_size = self.context.message_rounds, self.context.message_size
        self.by_neighbour = self.context.by_neighbour
        self.encode, self.block = Dense(spec.action_features, width), Dense(width, width // 2)
        self.score = Dense(width // 2, 1)
        nn.init.orthogonal_(self.score.weight, 0.1)
        # A planner may mark the proposal that it would take itself. Learning then starts from that choice.
        names = [name.partition(".")[2] for name in spec.observation_names[-spec.action_features :]]
        self.direct = nn.Parameter(torch.tensor([float(name == "recommended") for name in names]))

    def forward(self, observation: Tensor, hear: Hear | None = None) -> dict[str, Tensor]:
        own, each = (
            observation[:, : self.own_features],
            observation[:, self.own_features :].unflatten(1, self.shape),
        )
        context = self.context(torch.cat([own, each.mean(1)], -1), hear)
        hidden = (self.encode(each) + context["values"][:, None]).relu()
        scores = self.score(self.block(hidden, relu=True)).squeeze(-1) + each @ self.direct
        return {"values": _SHARPNESS * scores, "hidden": context["hidden"]}

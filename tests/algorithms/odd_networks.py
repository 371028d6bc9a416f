"""Networks and learners that would not fly as they train, or cannot be trained at all."""

import torch
from torch import nn

from covey.algorithms.ppo import PPO
from covey.networks.commnet import CommNet
from covey.networks.recurrent_q import RecurrentQNetwork


def plain(*between, extra_actions=0):
    class Network(nn.Sequential):
        def __init__(self, spec, settings):
            layers = [make() for make in between]
            super().__init__(nn.Linear(spec.features, 8), *layers, nn.Linear(8, spec.actions + extra_actions))

    return Network


class Branch(nn.Module):
    def forward(self, hidden):
        return hidden if hidden.sum() < 1e9 else -hidden


BatchNormed, Dropping = plain(lambda: nn.BatchNorm1d(8)), plain(nn.Dropout)
TooWide, Untraceable = plain(extra_actions=1), plain(Branch)


class DroppingQuietly(Dropping):
    def __init__(self, spec, settings):
        super().__init__(spec, settings)
        for parameter in self[-1].parameters():
            nn.init.zeros_(parameter)


class Talking(plain()):
    message_rounds = 1


class Mute(CommNet):
    def forward(self, observation, hear):
        return super().forward(observation, lambda message: message)


class Telepathic(PPO):
    """It trains on everyone's messages, whatever the radio loses."""

    def team_inputs(self, view):
        scaled, weights = super().team_inputs(view)
        return scaled, torch.full_like(weights, 3.0)


class Forgetful(PPO):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.decoder = nn.Linear(2, 2)
        self.optimizer.add_param_group({"params": self.decoder.parameters(), "lr": 1e-5})


class TwoLayers(RecurrentQNetwork):
    def __init__(self, spec, settings):
        super().__init__(spec, settings)
        self.gru = nn.GRU(settings.hidden, settings.memory, num_layers=2)


class Doubled(RecurrentQNetwork):
    """It changes `forward`, and leaves the quicker `unroll` that it inherits as it was."""

    def forward(self, observation, state):
        return super().forward(2 * observation + 1, state)

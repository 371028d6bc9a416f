"""Messages inside a network: what a vehicle hears, how it is quantised, and attention over it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from covey.networks.kernels.dense import Dense
from covey.policy.format import ILLEGAL
from covey.policy.messages import LEVELS

Hear = Callable[[Tensor], Any]
"""One round: it sends [rows, size], and returns the mean of what was heard, or else `Neighbours`."""


class Neighbours(NamedTuple):
    """One round's messages, with a slot for each vehicle of the team."""

    messages: Tensor  # [rows, slots, size]; zero where none was heard
    heard: Tensor  # [rows, slots], boolean


def quantise(message: Tensor) -> Tensor:
    """Each number as one signed byte can carry it. The gradient passes straight through the rounding."""
    bounded = message.tanh()
    return (bounded * LEVELS).round().detach() / LEVELS + (bounded - bounded.detach())


class MessageAttention(nn.Module):
    """A mean of the messages heard, weighted by how well each answers the vehicle's own query."""

    def __init__(self, hidden: int, message_size: int) -> None:
        super().__init__()
        self.query = Dense(hidden, message_size)

    def forward(self, own: Tensor, neighbours: Neighbours) -> Tensor:
        # Slots go first: torch's softmax and sums are several times slower along a short last axis.
        messages, heard = neighbours.messages.transpose(0, 1), neighbours.heard.T
        scores = (messages * self.query(own)).sum(-1) * messages.shape[-1] ** -0.5
        return (torch.where(heard, scores, ILLEGAL).softmax(0)[..., None] * messages).sum(0)

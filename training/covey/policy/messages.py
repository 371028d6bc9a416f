"""Messages between vehicles: their size on the radio, and how those heard become an inbox."""

from typing import Protocol

import numpy as np

LEVELS = 127  # a quantised number is a whole multiple of 1 / this, from -1 to 1
HEADER_BYTES = 32  # the sender, the round, and the sender's place


class Messages(Protocol):
    """What a policy sends."""

    layers: int  # rounds in a step
    width: int  # numbers in a message
    by_neighbour: bool  # the inbox holds each message, not their mean
    quantised: bool  # each number travels as one byte


def step_bytes(messages: Messages) -> int:
    """What one vehicle broadcasts in a step."""
    return messages.layers * (HEADER_BYTES + messages.width * (1 if messages.quantised else 4))


def deliver(sent: np.ndarray, weights: np.ndarray, by_neighbour: bool) -> np.ndarray:
    """One round's inboxes, from messages [..., senders, width] and mean weights [..., receivers, senders].

    An inbox is the mean [width]. By neighbour it is [senders, width + 1]: each message followed by a 1, or
    zeros for one that was not heard.
    """
    if not by_neighbour:
        return weights @ sent
    flagged = np.concatenate([sent, np.ones_like(sent[..., :1])], axis=-1)
    return np.where(weights[..., None] > 0, flagged[..., None, :, :], np.float32(0))

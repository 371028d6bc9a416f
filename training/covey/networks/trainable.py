"""Any network as an actor. Training and export call the same `forward`, and differ only in what it is fed."""

from collections.abc import Sequence
from itertools import count

import torch
from torch import Tensor, nn

from covey.networks.actor import Actor
from covey.networks.lstm import LSTMNetwork
from covey.networks.messages import Hear, Neighbours, quantise
from covey.policy.spec import Spec


class TrainableActor(Actor):
    """`network` maps scaled observations [rows, features] to values [rows, actions], or to a dict of outputs.

    With a `state_size` it is also given `state`, and returns `next_state`. With `message_rounds` and a
    `message_size` it is also given `hear`, which it calls once a round.
    """

    def __init__(self, spec: Spec, network: nn.Module, quantised: bool = False) -> None:
        super().__init__(spec)
        self.network = network
        self.state_size = getattr(network, "state_size", 0)
        self.layers = getattr(network, "message_rounds", 0)
        if self.layers:
            self.width, self.quantised = getattr(network, "message_size", 0), quantised
            self.by_neighbour = getattr(network, "by_neighbour", False)

    def run(self, scaled: Tensor, state: Tensor | None = None, hear: Hear | None = None) -> dict[str, Tensor]:
        """The network's outputs. Values are for the actions of each row's own frame."""
        given = ({"state": state} if self.state_size else {}) | ({"hear": hear} if self.layers else {})
        outputs = self.network(scaled, **given)
        return outputs if isinstance(outputs, dict) else {"values": outputs}

    def to_task(self, values: Tensor, observation: Tensor) -> Tensor:
        """The network's values in the world's frame, or in a continuous action's own units."""
        return self.to_world(values, observation) if self.limits is None else self.to_limits(values)

    def head(self, observation: Tensor, state: Tensor | None, inbox: Tensor | None) -> dict[str, Tensor]:
        outbox: list[Tensor] = []

        def hear(message: Tensor) -> Tensor | Neighbours:
            assert inbox is not None
            heard = inbox[:, len(outbox)]
            outbox.append(self._sent(message))
            return Neighbours(heard[..., :-1], heard[..., -1] > 0) if self.by_neighbour else heard

        outputs = self.run(self.scaled(observation), state, hear)
        kept: dict[str, Tensor] = {
            name: outputs[name] for name in ("next_state", "attention") if name in outputs
        }
        sent = {"outbox": torch.stack(outbox, 1)} if outbox else {}
        return {"values": self.to_task(outputs["values"], observation), **kept, **sent}

    def team(self, scaled: Tensor, weights: Tensor | None) -> dict[str, Tensor]:
        """The centralised pass over [teams, vehicles, features], given `Radio.mean_weights`."""
        team_shape, rounds = scaled.shape[:2], count()

        def hear(message: Tensor) -> Tensor | Neighbours:
            assert weights is not None
            sent, shares = self._sent(message).unflatten(0, team_shape), weights[:, next(rounds)]
            if not self.by_neighbour:
                return (shares @ sent).flatten(0, 1)
            heard = shares > 0
            return Neighbours((heard[..., None] * sent[:, None]).flatten(0, 1), heard.flatten(0, 1))

        outputs = self.run(scaled.flatten(0, 1), hear=hear)
        return {name: output.unflatten(0, team_shape) for name, output in outputs.items()}

    def unroll(self, scaled: Tensor, start: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Each row's values and each sequence's last state, for rows packed as in a `PackedSequence`."""
        if not self.state_size:
            return self.run(scaled)["values"], start
        if written_with_forward(self.network, "unroll"):
            return self.network.unroll(scaled, start, sizes)  # type: ignore[operator]
        state, values = start, []
        for rows in scaled.split(list(sizes)):
            outputs = self.run(rows, state[: len(rows)])
            state = torch.cat([outputs["next_state"], state[len(rows) :]])
            values.append(outputs["values"])
        return torch.cat(values), state

    @torch.no_grad()
    def check_outputs(self, spec: Spec) -> None:
        """Name the first way in which a user's network breaks the contract."""
        rows, sent = 3, []

        def hear(message: Tensor) -> Tensor | Neighbours:
            sent.append(tuple(message.shape))
            heard = message.new_ones(rows, 1, dtype=torch.bool)
            return Neighbours(message[:, None], heard) if self.by_neighbour else message

        outputs = self.run(
            self.scale.new_zeros(rows, spec.features), self.scale.new_zeros(rows, self.state_size), hear
        )
        wanted = {"values": spec.actions} | ({"next_state": self.state_size} if self.state_size else {})
        for name, size in wanted.items():
            if not isinstance(outputs.get(name), Tensor) or outputs[name].shape != (rows, size):
                raise ValueError(f"forward must return {name!r} of shape [rows, {size}]")
        if sent != [(rows, self.width)] * self.layers:
            raise ValueError(f"forward must call hear {self.layers} times, each with [rows, {self.width}]")

    def _sent(self, message: Tensor) -> Tensor:
        return quantise(message) if self.quantised else message


class BoundedActor(TrainableActor):
    """For continuous actions: observations are standardised by the data, and a tanh bounds the action."""

    mean: Tensor
    spread: Tensor

    def __init__(self, spec: Spec, network: nn.Module) -> None:
        super().__init__(spec, network)
        self.register_buffer("mean", torch.zeros(spec.features))
        self.register_buffer("spread", torch.ones(spec.features))

    def standardise(self, mean: Tensor, spread: Tensor) -> None:
        """A constant feature is left unscaled."""
        self.mean.copy_(mean)
        self.spread.copy_(torch.where(spread > 1e-6, spread, 1))

    def scaled(self, observation: Tensor) -> Tensor:
        return (observation - self.mean) / self.spread

    def to_task(self, values: Tensor, observation: Tensor) -> Tensor:
        return self.to_limits(values.tanh())

    @property
    def lstm(self) -> LSTMNetwork | None:
        """The network, if it is one whose memory can be run apart from its dense layers."""
        network = self.network
        return (
            network if isinstance(network, LSTMNetwork) and written_with_forward(network, "encode") else None
        )

    def sequence(self, scaled: Tensor) -> Tensor:
        """The actions before their tanh, over runs [steps, batch, features] from a blank memory."""
        if lstm := self.lstm:
            return lstm.decode(lstm.encode(scaled))
        steps, batch = scaled.shape[:2]
        values, _ = self.unroll(
            scaled.flatten(0, 1), scaled.new_zeros(batch, self.state_size), [batch] * steps
        )
        return values.unflatten(0, (steps, batch))


def written_with_forward(network: nn.Module, shortcut: str) -> bool:
    """Whether the network has this method, and no subclass has changed `forward` since it was written."""
    author = next(each for each in type(network).__mro__ if "forward" in vars(each) or shortcut in vars(each))
    return shortcut in vars(author)

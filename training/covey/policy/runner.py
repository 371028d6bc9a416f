"""Runs a policy file with onnxruntime."""

import hashlib
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import onnxruntime

from covey.errors import InputError
from covey.files import read_bytes
from covey.policy.format import INPUTS, MAX_POLICY_BYTES, OUTPUTS, PolicyInfo, find_policy
from covey.policy.messages import Messages, deliver


class Outputs(NamedTuple):
    action: np.ndarray  # [vehicles] int64, or [vehicles, axes] float32; -1 or NaN where the network failed
    next_state: np.ndarray | None = None  # [vehicles, state_size]
    outbox: np.ndarray | None = None  # [vehicles, layers, width]


class Signature(Messages, Protocol):
    state_size: int


class Runner:
    """Anything with the policy signature: a file, or a network still in training."""

    def __init__(self, like: Signature) -> None:
        self.state_size, self.layers, self.width = like.state_size, like.layers, like.width
        self.by_neighbour, self.quantised = like.by_neighbour, like.quantised

    def empty_inbox(self, rows: int, vehicles: int = 1) -> np.ndarray:
        each = (vehicles, self.width + 1) if self.by_neighbour else (self.width,)
        return np.zeros((rows, self.layers, *each), np.float32)

    def run(
        self,
        observation: np.ndarray,
        state: np.ndarray | None = None,
        inbox: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> Outputs:
        """One pass over [vehicles, ...] rows. A state or inbox left out is zero."""
        rows = len(observation)
        feed = {"observation": np.asarray(observation, np.float32)}
        if self.state_size:
            feed["state"] = np.zeros((rows, self.state_size), np.float32) if state is None else state
        if self.layers:
            feed["inbox"] = self.empty_inbox(rows) if inbox is None else inbox
        if mask is not None:
            feed["mask"] = mask
        return self.compute(feed)

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        raise NotImplementedError

    def exchange(
        self, observation: np.ndarray, state: np.ndarray | None, weights: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray:
        """Every vehicle's inbox after one round a layer. `weights` are `Radio.mean_weights`."""
        teams, _, vehicles, _ = weights.shape
        inbox = self.empty_inbox(len(observation), vehicles)
        for layer in range(self.layers):
            outbox = self.run(observation, state, inbox, mask).outbox
            assert outbox is not None
            sent = outbox[:, layer].reshape(teams, vehicles, self.width)
            inbox[:, layer] = deliver(sent, weights[:, layer], self.by_neighbour).reshape(
                -1, *inbox.shape[2:]
            )
        return inbox


class Policy(Runner):
    """A policy file, checked on loading. Loading runs no code that the file names."""

    def __init__(self, name: str | Path, *, threads: int = 1, content: bytes | None = None) -> None:
        self.path = find_policy(name)
        content = read_bytes(self.path, MAX_POLICY_BYTES) if content is None else content
        self.sha256 = hashlib.sha256(content).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception:  # onnxruntime's errors share no base class
            raise InputError(
                f"{self.path} is not a valid ONNX model: it may be truncated or damaged"
            ) from None
        self.info = PolicyInfo.from_metadata(self._session.get_modelmeta().custom_metadata_map, self.path)
        self.spec = self.info.spec
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        self._outputs = [node.name for node in self._session.get_outputs()]
        self._check_signature(shapes)
        self.state_size = shapes.get("state", [0, 0])[1]
        _, self.layers, *each = shapes.get("inbox", [0, 0, 0])
        self.by_neighbour, self.quantised = len(each) == 2, self.info.quantised
        self.width = each[-1] - self.by_neighbour

    def _check_signature(self, shapes: dict[str, list]) -> None:
        sound = (
            shapes.keys() <= set(INPUTS)
            and "action" in self._outputs
            and set(self._outputs) <= set(OUTPUTS)
            and shapes.get("observation", [])[1:] == [self.spec.features]
            and ("mask" in shapes) == self.spec.masked
            and ("state" in shapes) == ("next_state" in self._outputs)
            and ("inbox" in shapes) == ("outbox" in self._outputs)
            and ("inbox" not in shapes or len(shapes["inbox"]) in (3, 4))
        )
        if not sound:
            raise InputError(f"{self.path} does not have the signature that its metadata describes")

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        if not self.spec.masked:  # its environment may give masks that it was trained without
            feed = {name: value for name, value in feed.items() if name != "mask"}
        elif "mask" not in feed:
            feed["mask"] = np.ones((len(feed["observation"]), self.spec.actions), bool)
        return Outputs(**dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True)))

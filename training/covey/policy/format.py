"""The policy file: one ONNX graph with one signature, and what its metadata holds.

Inputs are `observation` [vehicles, features] and, where the policy has them, `state` [vehicles, size],
`inbox` [vehicles, layers, width] and `mask` [vehicles, actions]. Outputs are `action` and, where it has
them, `next_state` and `outbox`. `outbox[:, k]` depends only on `inbox[:, :k]`. An inbox by neighbour is
[vehicles, layers, senders, width + 1].
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from covey.config import Model, check_limits
from covey.errors import InputError
from covey.policy.spec import Spec

FORMAT_VERSION = 2
MAX_POLICY_BYTES = 200_000_000
SHIPPED = Path(__file__).parent / "shipped"
INPUTS = ("observation", "state", "inbox", "mask")
OUTPUTS = ("action", "next_state", "outbox")
ILLEGAL = -1e9  # the value of an action that the mask forbids
_PREFIX = "covey."
_RUN_FILES = (".covey-run", "checkpoint.safetensors")


class PolicyInfo(Model):
    """Each field is one ONNX metadata entry, `covey.NAME`, holding JSON."""

    format_version: int = FORMAT_VERSION
    task: str
    rules: dict[str, Any]
    spec: Spec
    quantised: bool = Field(False, description="each number of a message travels as one byte")
    algorithm: str
    command: str = Field(description="the command that trained it")
    config: dict[str, Any] = Field(default_factory=dict, description="the run's whole config")
    score: dict[str, float | None] = Field(default_factory=dict, description="means over unseen episodes")
    score_episodes: int = 0

    def to_metadata(self) -> dict[str, str]:
        return {_PREFIX + key: json.dumps(value) for key, value in self.model_dump(mode="json").items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: object) -> "PolicyInfo":
        ours = {key.removeprefix(_PREFIX): text for key, text in metadata.items() if key.startswith(_PREFIX)}
        if "format_version" not in ours:
            raise InputError(f"{source} is an ONNX model but not a Covey policy: it has no Covey metadata")
        try:
            values = {key: json.loads(text) for key, text in ours.items()}
        except (ValueError, RecursionError):
            raise InputError(f"{source} has damaged Covey metadata") from None
        check_limits(values, f"the metadata of {source}")
        if (version := values["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{source} has policy format {version}, and this Covey reads 1 to {FORMAT_VERSION}"
            )
        return cls.parse(values, f"{source}: metadata ")


def find_policy(name: str | Path) -> Path:
    """A policy's file from its path, its run's folder, or the name of a task with a shipped policy."""
    path = Path(name)
    if path.is_dir() and (path / "policy.onnx").exists():
        return path / "policy.onnx"
    if any((path / file).exists() for file in _RUN_FILES):
        raise InputError(f"the run in {path} is unfinished: resume or export it")
    shipped = SHIPPED / f"{path.name}.onnx"
    if not path.is_file() and str(name) == path.name and shipped.exists():
        return shipped.resolve()
    if path.is_dir():
        raise InputError(f"{path} is a folder with no policy.onnx: name a policy file or a run")
    return path

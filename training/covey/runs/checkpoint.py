"""A run's whole state in one safetensors file: arrays as tensors, the rest as JSON, and no pickle."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from covey.errors import InputError
from covey.files import atomic
from covey.runs.migrations import migrate

FORMAT_VERSION = 3
FILE = "checkpoint.safetensors"


def capture(value: Any) -> Any:
    """The state of a module, optimizer, generator, array, plain value, or object that lists its `saved`."""
    if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Generator):
        return value.get_state()
    if hasattr(value, "saved"):
        return {name: capture(getattr(value, name)) for name in value.saved}
    return value


def check_saved(learner: Any) -> None:
    """Refuse one whose optimizers train a parameter that a checkpoint would leave out."""
    kept: set[int] = set()
    for part in (getattr(learner, name) for name in learner.saved):
        kept.update(map(id, part.parameters() if isinstance(part, torch.nn.Module) else [part]))
    trained = {
        id(parameter)
        for part in vars(learner).values()
        if isinstance(part, torch.optim.Optimizer)
        for group in part.param_groups
        for parameter in group["params"]
    }
    for name, part in vars(learner).items():
        owned = set(map(id, part.parameters() if isinstance(part, torch.nn.Module) else [part]))
        if (owned & trained) - kept or (isinstance(part, torch.optim.Optimizer) and id(part) not in kept):
            raise InputError(
                f"{type(learner).__name__} trains with {name!r}: add it to `saved`, or --resume would lose it"
            )


def restore(value: Any, state: Any) -> Any:
    """Undo `capture`, in place where possible, and return the restored value."""
    if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
        value.load_state_dict(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, torch.Generator):
        value.set_state(state)
    elif hasattr(value, "saved"):
        for name, part in state.items():
            setattr(value, name, restore(getattr(value, name), part))
    elif isinstance(value, torch.Tensor):
        value.data = state.to(value.device)
    else:
        return state
    return value


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "cV":  # safetensors has no such types
        np.save(content := io.BytesIO(), value, allow_pickle=False)
        return {"npy": _pack(np.frombuffer(content.getbuffer(), np.uint8), arrays)}
    if isinstance(value, torch.Tensor) and value.ndim == 2 and value.stride(0) < value.stride(1):
        return {"transposed": _pack(value.T, arrays)}  # products round by layout, and a resume must be exact
    if isinstance(value, torch.Tensor | np.ndarray):
        is_tensor = isinstance(value, torch.Tensor)
        name = str(len(arrays))
        arrays[name] = np.require(
            value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value, None, "C"
        )
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, Mapping):
        return {"dict": [[key, _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_pack(item, arrays) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(packed: Any, file: Any) -> Any:
    match packed:
        case {"tensor": name}:
            return torch.from_numpy(file.get_tensor(name)).clone()
        case {"array": name}:
            return file.get_tensor(name)
        case {"transposed": tensor}:
            return _unpack(tensor, file).T
        case {"npy": content}:
            return np.load(io.BytesIO(_unpack(content, file)), allow_pickle=False)
        case {"dict": items}:
            return {key: _unpack(item, file) for key, item in items}
        case {"list": items}:
            return [_unpack(item, file) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, file) for item in items)
    return packed


def save(folder: Path, state: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    metadata = {"format_version": str(FORMAT_VERSION), "state": json.dumps(_pack(state, arrays))}
    with atomic(folder / FILE) as scratch:
        safetensors.numpy.save_file(arrays, scratch, metadata)


def load(folder: Path) -> dict[str, Any]:
    path = folder / FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run with a checkpoint: it has no {FILE}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get("format_version", "none")) not in map(
                str, range(1, FORMAT_VERSION + 1)
            ):
                raise InputError(
                    f"{path} has checkpoint format {version}, and this Covey reads 1 to {FORMAT_VERSION}"
                )
            return migrate(_unpack(json.loads(metadata["state"]), file), int(version))
    except (safetensors.SafetensorError, json.JSONDecodeError, RecursionError):
        raise InputError(f"{path} is truncated or damaged") from None

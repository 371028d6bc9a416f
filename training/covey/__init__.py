"""Train a drone-swarm policy, export it as one ONNX file, and fly that file."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from covey.errors import CoveyError, InputError

if TYPE_CHECKING:
    from covey.evaluation.evaluate import evaluate
    from covey.explaining.explanation import explain
    from covey.exporting.wrap import wrap
    from covey.policy.runner import Policy
    from covey.reports.report import report
    from covey.reports.sweep import sweep
    from covey.runs.datasets import make_dataset
    from covey.runs.export import export
    from covey.runs.train import train
    from covey.tasks.batch import make_batch
    from covey.tasks.faces import make

# These are read when their library loads, and child processes inherit them.
# onnxruntime's own builds report usage to Microsoft unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# oneDNN keeps a kernel for each of the last 1,024 matrix shapes, which comes to over 600 MB.
os.environ.setdefault("LRU_CACHE_CAPACITY", "256")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")

# numba takes a run's folder named `coverage`, on the import path, for coverage.py, and then fails to load.
if "coverage" not in sys.modules and (_found := find_spec("coverage")) and _found.origin is None:
    sys.modules["coverage"] = None  # type: ignore[assignment]

# Loaded on first use: a vehicle imports this package and must get neither torch nor numba.
_HOMES = {
    "Policy": "covey.policy.runner",
    "evaluate": "covey.evaluation.evaluate",
    "export": "covey.runs.export",
    "explain": "covey.explaining.explanation",
    "make": "covey.tasks.faces",
    "make_batch": "covey.tasks.batch",
    "make_dataset": "covey.runs.datasets",
    "report": "covey.reports.report",
    "sweep": "covey.reports.sweep",
    "train": "covey.runs.train",
    "wrap": "covey.exporting.wrap",
}

__all__ = [
    "CoveyError",
    "InputError",
    "Policy",
    "evaluate",
    "explain",
    "export",
    "make",
    "make_batch",
    "make_dataset",
    "report",
    "sweep",
    "train",
    "wrap",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

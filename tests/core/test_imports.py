"""Imports run one way, and each process loads only what it needs."""

import ast
import subprocess
import sys

import pytest

SOURCES = {
    "covey": "training/covey",
    "covey_flight": "ros2_ws/src/covey_flight/covey_flight",
    "covey_sim": "ros2_ws/src/covey_sim/covey_sim",
}


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("covey", {"covey_flight", "covey_sim"}),
        ("covey_flight", {"covey_sim", "torch"}),
        ("covey_sim", {"torch"}),
    ],
)
def test_imports_run_one_way_and_only_nodes_use_rclpy(root, package, forbidden):
    for file in (root / SOURCES[package]).rglob("*.py"):
        banned = forbidden if "nodes" in file.relative_to(root).parts else forbidden | {"rclpy"}
        assert not banned & set(imported_packages(file)), file


@pytest.mark.parametrize(
    ("packages", "heavy"),
    [
        (["covey.policy", "covey_flight.onboard"], {"torch", "numba"}),
        (["covey.tasks", "covey.runs.evaluate", "covey.sites"], {"torch", "onnx"}),
        (
            ["covey.sites.summary", "covey.runs.evaluate", "covey_flight.onboard", "covey_sim.rehearsal"],
            {"pyogrio", "pyproj"},
        ),
        (["covey.runs.evaluate", "covey_flight.plan", "covey_sim.swarm"], {"covey.sites.site"}),
        (["covey.commands", "covey_sim.commands"], {"torch", "numba", "numpy", "pydantic"}),
    ],
)
def test_light_packages_load_nothing_heavy(packages, heavy):
    program = f"""
import importlib, pkgutil, sys
for name in {packages}:
    path = getattr(importlib.import_module(name), "__path__", [])
    for module in pkgutil.walk_packages(path, name + "."):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not heavy & set(loaded.split())


def test_onnxruntimes_telemetry_is_off_before_it_loads():
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")
import covey
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

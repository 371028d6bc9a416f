"""Imports run one way, and each process loads only what it needs."""

import ast
import graphlib
import subprocess
import sys

import pytest

from covey.tasks.registry import BUILT_IN, find_task

FLOORS = [
    "policy",
    "sites",
    "world",
    "tasks",
    "recordings",
    "evaluation",
    "networks",
    "replay",
    "datasets",
    "algorithms",
]
FLOORS += ["exporting", "runs", "sweeps", "explaining", "reports", "commands"]
SOURCES = {
    "covey": "training/covey",
    "covey_flight": "ros2_ws/src/covey_flight/covey_flight",
    "covey_sim": "ros2_ws/src/covey_sim/covey_sim",
}


def imported_modules(file, with_annotations=True):
    tree = ast.parse(file.read_text())
    tree.body = [
        node for node in tree.body if with_annotations or "if TYPE_CHECKING" not in ast.unparse(node)
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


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
        assert not banned & {module.partition(".")[0] for module in imported_modules(file)}, file


def test_each_folder_imports_only_from_those_before_it(root):
    source = root / SOURCES["covey"]
    assert {folder.name for folder in source.glob("[a-z]*/")} <= set(FLOORS)
    for file in source.glob("*/**/*.py"):
        above = FLOORS[FLOORS.index(file.relative_to(source).parts[0]) + 1 :]
        assert not {
            module.split(".")[1] for module in imported_modules(file) if module.startswith("covey.")
        } & set(above), file


def test_no_modules_import_each_other_in_a_circle(root):
    def name(file):
        return ".".join(file.relative_to(root / "training").with_suffix("").parts)

    graph = {
        name(file): set(imported_modules(file, False)) for file in (root / SOURCES["covey"]).rglob("*.py")
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(graph)


def test_no_code_names_a_task_outside_its_folder(root):
    for file in (file for source in SOURCES.values() for file in (root / source).rglob("*.py")):
        texts = {
            node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant)
        }
        if file == root / SOURCES["covey"] / "__init__.py":  # it names coverage.py, the library
            texts.discard("coverage")
        if file.parent.name in BUILT_IN:  # a task's own script may be called what another task is
            texts -= find_task(file.parent.name).baselines.keys()
        assert not [name for name in texts & BUILT_IN.keys() if name.partition("-")[0] != file.parent.name], (
            file
        )


@pytest.mark.parametrize(
    ("packages", "heavy"),
    [
        (["covey.policy", "covey_flight.onboard"], {"torch", "numba"}),
        (["covey.tasks", "covey.evaluation.evaluate", "covey.sites"], {"torch", "onnx"}),
        (
            [
                "covey.sites.summary",
                "covey.evaluation.evaluate",
                "covey_flight.onboard",
                "covey_sim.rehearsal",
            ],
            {"pyogrio", "pyproj"},
        ),
        (["covey.evaluation.evaluate", "covey_flight.plan", "covey_sim.swarm"], {"covey.sites.site"}),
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


def test_a_folder_named_coverage_beside_a_script_does_no_harm(tmp_path):
    (tmp_path / "coverage").mkdir()
    program = "import covey.compiled"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_onnxruntimes_telemetry_is_off_before_it_loads():
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")
import covey
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

"""Fixtures of the flight tests and the SITL suite."""

import itertools

import pytest

from covey_sim.faults import StagedFault
from covey_sim.rehearsal import Rehearsal
from covey_sim.swarm import Options, describe

__all__ = ["own_policy", "ros", "stage"]


@pytest.fixture
def own_policy(tmp_path, root, monkeypatch):
    """A policy for a task that is not built in: `benchmarks.safety_hunt:Hunt`."""
    monkeypatch.syspath_prepend(root)
    from benchmarks.safety_hunt import write_policy

    write_policy(tmp_path / "hunt.onnx")
    return tmp_path / "hunt.onnx"


@pytest.fixture
def stage(tmp_path):
    """Set a rehearsal up, for a test to step or run. `rehearsal.out` is its folder."""
    numbers = itertools.count()

    def build(policy="coverage", *faults, steps=None, rules=None, **flags):
        options = Options(**flags, rules=(rules or {}) | ({"max_steps": steps} if steps else {}))
        swarm, out = describe(policy, options), tmp_path / f"flight_{next(numbers)}"
        swarm.move_into(out, overwrite=False).close()
        staged = [StagedFault.parse(fault, swarm.plan.vehicles) for fault in faults]
        rehearsal = Rehearsal(swarm, out, options, staged)
        rehearsal.out = out
        return rehearsal

    return build


@pytest.fixture
def ros(monkeypatch, request):
    """Flights get private domains. Where ROS cannot be installed the test is skipped, unless it must run."""
    if not {"sitl", "gazebo"} & {marker.name for marker in request.node.iter_markers()}:
        pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)

"""A network's graph is traced once, and filled with each run's weights."""

import shutil

import numpy as np
import onnx
import pytest
import torch

import covey
from covey.networks.actor import TorchRunner
from covey.networks.q_agent import QAgent
from covey.runs import graph
from covey.runs.export import write_policy

INFO = covey.Policy("escort").info


def agent(**changes):
    options = {"depth": 1, "hidden": 8, "memory": 4, "skip": True, "dueling": True} | changes
    return QAgent(INFO.spec, **options).eval()


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph, "KEPT", folder)
        actor = agent()
        return folder, actor, graph.traced(actor, INFO.spec)


@pytest.fixture
def kept(first, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "KEPT", shutil.copytree(first[0], tmp_path / "kept"))
    [file] = graph.KEPT.iterdir()
    return file


def test_a_kept_graph_gives_the_same_file_as_a_new_one(first, kept):
    _, actor, traced = first
    assert graph.recalled(actor, INFO.spec).SerializeToString() == traced.SerializeToString()


def test_other_weights_are_exported_and_explained_without_the_exporter(kept, tmp_path, monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")
    actor = agent()
    actor.scale *= 0.5
    why = covey.explain(write_policy(actor, INFO, tmp_path / "policy.onnx", 1), step=3)
    assert np.allclose(why.values, TorchRunner(actor).everything(why.moment.feed)["values"][0], atol=1e-5)


@pytest.mark.parametrize("change", [{"hidden": 9}, {"depth": 2}, {"skip": False}, {"dueling": False}])
def test_another_network_is_not_given_that_graph(kept, change):
    assert graph.recalled(agent(**change), INFO.spec) is None


def test_a_damaged_graph_is_not_used(kept):
    kept.write_bytes(kept.read_bytes()[:-20])
    assert graph.recalled(agent(), INFO.spec) is None


def test_a_wrong_graph_is_traced_again(kept, tmp_path):
    sound, model = kept.read_bytes(), onnx.load(kept)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Abs"
    onnx.save(model, kept)
    write_policy(agent(), INFO, tmp_path / "policy.onnx", 1)
    assert kept.read_bytes() == sound

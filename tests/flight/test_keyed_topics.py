"""Signed topics over real DDS, on loopback, and whole flights on separate hosts."""

import json
import subprocess
import sys
import time
from copy import deepcopy

import pytest

from covey_flight.onboard.finds import Detection
from covey_sim.network import Domain, loopback_environment
from covey_sim.swarm import FlyOptions, describe
from flight import records
from flight.running import PATIENCE_S

rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not installed")
from rclpy.experimental import EventsExecutor  # noqa: E402

from covey_flight.nodes import topics  # noqa: E402
from covey_flight.nodes.shell import NO_LOG_FILES, PlanNode  # noqa: E402


class Network:
    def __init__(self):
        self.plan = describe("coverage", FlyOptions(connect=["udpin:127.0.0.1:1"] * 2, remote=True)).plan
        self.nodes, self.executor = [], EventsExecutor()

    def node(self, **changes):
        self.nodes.append(PlanNode(f"node_{len(self.nodes)}", "", self.plan.model_copy(update=changes)))
        self.executor.add_node(self.nodes[-1])
        return self.nodes[-1]

    def until(self, condition):
        deadline_s = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline_s
            self.executor.spin_once(timeout_sec=0.05)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ROS_DOMAIN_ID", raising=False)
        for name, value in loopback_environment(tmp_path_factory.mktemp("dds"), 1).items():
            patch.setenv(name, value)
        domain = Domain(None)
        rclpy.init(args=NO_LOG_FILES, domain_id=domain.number)
        network = Network()
        yield network
        network.executor.shutdown()
        for node in network.nodes:
            node.destroy_node()
        rclpy.shutdown()
        domain.close()


@pytest.mark.parametrize(
    "topic", [topics.ORDERS, topics.BEACONS, topics.HIDDEN, topics.REPORTS, topics.OBSERVATION.of(0)]
)
def test_among_forgeries_and_replays_only_the_real_message_is_heard(network, topic):
    vehicle, stranger, heard, overheard = network.node(), network.node(key=None), [], []
    topic.listen(vehicle, lambda data: heard.append(data.tolist()))
    stranger.create_subscription(topic.type, topic.name, overheard.append, topic.qos)
    real, unsigned, other = (topic.sender(n) for n in (network.node(), stranger, network.node(key="0" * 64)))
    network.until(
        lambda: all(send.publisher.get_subscription_count() == 2 for send in (real, unsigned, other))
    )
    real([1, 2.5])
    network.until(lambda: overheard)
    assert list(overheard[0].data) == [1, 2.5]  # a program that only listens sees the same numbers
    replayed, altered = overheard[0], deepcopy(overheard[0])
    altered.data[0] = 4
    real([3])
    for _ in range(50):  # all before the receiver next runs
        unsigned([4])
        other([4])
        unsigned.publisher.publish(replayed)
        unsigned.publisher.publish(altered)
    network.until(lambda: vehicle.refusals.total == 200)
    assert heard == [[1, 2.5], [3]]


def test_a_fault_reaches_a_late_joiner_once_and_raises_no_alarm(network):
    fault, heard, copies = {"vehicle": 1, "kind": "k", "text": 'é, "signature": "', "outcome": ""}, [], []
    topics.FAULTS.sender(network.node())(fault)
    late = network.node()
    topics.FAULTS.listen(late, heard.append)
    topics.FAULTS.listen(network.node(key=None), copies.append)
    network.until(lambda: len(copies) >= 4)
    assert heard == [fault] and not late.refusals.total and copies[0].keys() == {*fault, "signature"}


def test_only_a_signed_and_sound_detection_is_heard(network):
    topic, vehicle, heard = topics.DETECTIONS.of(0), network.node(), []
    topic.listen(vehicle, heard.append, Detection.parse)
    real, unsigned = topic.sender(network.node()), topic.sender(network.node(key=None))
    network.until(lambda: all(send.publisher.get_subscription_count() for send in (real, unsigned)))
    unsigned({"label": "forged"})
    for content in (
        {"label": "x" * 201},
        {"label": "\ud800"},
        {"east_m": 1},
        {"label": "é", "lat_deg": 1, "lon_deg": 2},
    ):
        real(content)
    network.until(lambda: heard and vehicle.refusals.total)
    assert heard == [Detection(label="é", lat_deg=1, lon_deg=2)]


def test_without_a_key_nothing_is_added(network):
    node, heard = network.node(key=None), []
    for topic, content in ((topics.TRUTH, [1.0]), (topics.SCENE, {"a": 1})):
        node.create_subscription(topic.type, topic.name, heard.append, topic.qos)
        send = topic.sender(node)
        network.until(send.publisher.get_subscription_count)
        send(content)
    network.until(lambda: len(heard) == 2)
    assert topics.TRUTH.type(data=[1.0]) in heard and topics.SCENE.type(data=json.dumps({"a": 1})) in heard


def test_a_message_that_is_cut_short_or_not_text_does_not_stop_a_node(network):
    node, heard = network.node(), []
    topics.COMMANDS.listen(node, heard.append)
    send = topics.COMMANDS.sender(network.node())
    network.until(send.publisher.get_subscription_count)
    send.publisher.publish(b"\0\1\0\0\x40\0\0\0ab\0\0")
    send.publisher.publish(b"\0\1\0\0\4\0\0\0\xff\xfe\xfd\0")
    send({"id": "1"})
    network.until(lambda: heard)
    assert heard == [{"id": "1"}]


@pytest.mark.slow
@pytest.mark.timeout(PATIENCE_S)
@pytest.mark.parametrize("scenario", ["commanded", "own_mission", "mission_lost"])
def test_on_separate_hosts(tmp_path, root, scenario):
    namespace = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*namespace, "ip", "link", "add", "switch", "type", "bridge"]).returncode:
        pytest.skip("this needs network namespaces with bridges")
    argv = [*namespace, sys.executable, "-m", "flight.hosts", tmp_path, scenario]
    assert subprocess.run(argv, cwd=root / "tests").returncode == 0, (tmp_path / "ground.txt").read_text()
    if scenario == "commanded":
        assert "refused" in [each.get("kind") for each in records.journal(tmp_path / "ground")]
    else:
        assert "refused" not in (tmp_path / "ground.txt").read_text()

"""Ranks, pods, links and nodes that fail on a real two-node cluster."""

import json
import shutil

import pytest

from harness.control import ROLE_LABEL
from harness.faulty import Orders
from harness.local import cpu_spec
from harness.paths import BIN
from harness.served import Served, name_of, node_of, on_node, operator_on_first_node
from harness.wait import wait_for

REQUEST = {"prompt": "Once upon a time", "temperature": 0, "max_tokens": 200}
TWO_PODS = {"parallelism": {"tp": 2}, "podsPerReplica": 2}
RESUMPTIONS = "tandem_router_resumptions_total"


@pytest.fixture(scope="module")
def tandem(cluster):
    with operator_on_first_node(cluster):
        yield cluster


class PodOrders:
    """faulty-worker and its orders, in a folder of the host that pods mount."""

    def __init__(self, folder):
        self._folder = folder
        self._orders = Orders(folder / "orders")
        self._orders.folder.chmod(0o777)
        shutil.copy(BIN / "faulty-worker", folder)

    def always(self, order, **options):
        file = self._orders.always(order, **options)
        file.chmod(0o644)
        return file

    def role(self, **pod_spec):
        mount = {"name": "faulty", "mountPath": "/faulty"}
        pod_spec["volumes"] = [{"name": "faulty", "hostPath": {"path": str(self._folder)}}]
        pod_spec["containers"] = [{"name": "engine", "volumeMounts": [mount]}]
        libraries = ["env", "LD_LIBRARY_PATH=/usr/local/lib/llama"]
        command = [*libraries, "/faulty/faulty-worker", "--orders=/faulty/orders"]
        return {"workerCommand": command, "template": {"spec": pod_spec}}


@pytest.fixture
def deploy(tandem, dense_model):
    deployments = []

    def apply(name, **overrides):
        deployments.append(Served(tandem, name, cpu_spec(dense_model, **overrides)))
        return deployments[-1]

    yield apply
    print(tandem.kubectl("get", "pdd", "--output=yaml"), tandem.kubectl("get", "pods,events"))
    for deployment in deployments:
        deployment.delete()


def restart_operator(cluster):
    cluster.kubectl("rollout", "restart", "deployment/tandem-operator")
    cluster.kubectl("rollout", "status", "deployment/tandem-operator", "--timeout=300s")


def test_a_rank_that_never_starts_is_held_as_evidence_until_resumed(deploy, model_folder):
    orders = PodOrders(model_folder / "doomed")
    doom = orders.always("exit 1 no luck today", at="start", rank=1)
    recovery = {"maxRestarts": 1, "maxReplacements": 2}
    served = deploy("doomed", decode=TWO_PODS | orders.role(), recovery=recovery)
    wait_for("a replacement", lambda: served.events("Replacing"), 300)
    restart_operator(served.cluster)

    status = served.wait_until("InstanceHeld")
    follower = served.pods("decode")[1]
    culprit = f"rank 1 in pod {name_of(follower)} on node node{node_of(follower)}"
    for words in (culprit, "exit code 1", "tandem resume doomed"):
        assert words in status["Ready"]["message"]
    assert [(entry["state"], entry["replacements"]) for entry in status["recoveries"]] == [
        ("Held", 2)
    ]
    assert status["recoveries"][0]["podUIDs"] == (held := served.uids("decode"))
    # Each of three sets of pods had a start and a restart.
    assert [failure["rank"] for failure in status["failures"]] == [1] * 6
    first = status["failures"][0]
    assert (first["first"], first["exitCode"]) == (True, 1)
    assert "no luck today" in "".join(first["lastLines"])
    wait_for("the event", lambda: served.events("InstanceHeld"))
    shown = served.tandem("status")
    assert "Held" in shown
    assert "tandem resume" in shown

    doom.unlink()
    assert served.uids("decode") == held
    served.tandem("resume")
    assert "recoveries" not in served.wait_until("AllReady")
    assert not set(served.uids("decode")) & set(held)
    assert served.stream(**REQUEST).text()


def test_a_deleted_leader_is_one_failure_however_slow_its_follower(deploy):
    served = deploy("split", decode=TWO_PODS)
    served.wait_until("AllReady")
    leader, follower = served.pods("decode")
    served.signal_agent(follower, "SIGSTOP")
    served.cluster.kubectl("delete", "pod", name_of(leader))
    wait_for("a new leader to miss it", lambda: served.agent_status(leader).get("waitingFor"))
    uids = served.uids("decode")
    served.signal_agent(follower, "SIGCONT")

    wait_for("the two to link up", lambda: served.agent_status(leader).get("state") == "Ready")
    status = served.wait_until("AllReady")
    assert served.uids("decode") == uids
    assert uids[1] == follower["metadata"]["uid"]
    assert [(f["pod"], f["reason"]) for f in status["failures"]] == [
        (name_of(leader), "PodDeleted")
    ]
    assert "recoveries" not in status

    # Both the kubelet and the leader see this one.
    served.signal_agent(served.pods("decode")[1], "SIGKILL")

    def told_by_both():
        failures = served.status()["failures"]
        return failures if failures[-1]["ids"].keys() == {"leader", "pod"} else None

    _, death = wait_for("one entry from two witnesses", told_by_both)
    assert (death["pod"], death["rank"], death["exitCode"]) == (name_of(follower), 1, 137)
    served.wait_until("AllReady")
    assert served.uids("decode") == uids
    assert len(served.events("RankFailed")) == 2


@pytest.fixture(scope="module")
def orders(model_folder):
    return PodOrders(model_folder / "paced")


@pytest.fixture(scope="module")
def spread(tandem, dense_model, orders):
    """A decode instance on each node, and all else on the first."""
    own_pods = {"matchLabels": {ROLE_LABEL: "decode"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": own_pods}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    first = {"template": {"spec": on_node(1)}}
    decode = {"replicas": 2} | orders.role(affinity=apart)
    spec = cpu_spec(dense_model, prefill=first, router=first, decode=decode)
    served = Served(tandem, "spread", spec)
    yield served
    print(tandem.kubectl("get", "pdd", "--output=yaml"), tandem.kubectl("get", "pods,events"))
    served.delete()


def far_decode(served):
    served.wait_until("AllReady")
    return next(pod for pod in served.pods("decode") if node_of(pod) == 2)


def assert_streams_outlive(fault, served, orders):
    """`fault` strikes one decode instance while each of the two has a stream."""
    ready = 'tandem_router_ready_instances{role="decode"}'
    wait_for("the router to have both", lambda: served.router_metric(ready) == 2)
    expected = served.stream(**REQUEST).text()
    resumptions = served.router_metric(RESUMPTIONS)
    pace = orders.always("slow 0.3")
    streams = [served.stream(**REQUEST) for _ in range(2)]
    for stream in streams:
        stream.wait_for_events(3)
    fault()
    pace.unlink()
    assert [stream.text() for stream in streams] == [expected] * 2
    assert served.router_metric(RESUMPTIONS) == resumptions + 1


def test_a_killed_rank_comes_back_in_its_pod_and_is_named(spread, orders):
    pod = far_decode(spread)
    uids = spread.uids("decode")
    assert_streams_outlive(lambda: spread.kill_rank(pod), spread, orders)

    def recovered():
        return [f for f in spread.status().get("failures", []) if "recoveryMilliseconds" in f]

    [failure] = wait_for("status to tell of the recovery", recovered)
    named = {"pod": name_of(pod), "node": "node2", "rank": 0, "reason": "Killed", "exitCode": 137}
    assert failure.items() >= named.items()
    [event] = wait_for("the event", lambda: spread.events("RankFailed"))
    assert event["type"] == "Warning"
    assert event["message"].startswith(f"rank 0 in pod {name_of(pod)} on node node2: Killed")
    assert spread.wait_until("AllReady")["decode"]["readyRanks"] == 2
    assert spread.uids("decode") == uids
    assert far_decode(spread)["status"]["containerStatuses"][0]["restartCount"] == 0


def forwarding_rules(*rules):
    chain = "\n".join(["type filter hook forward priority -10;", *rules])
    return f"table ip faults {{\nchain forward {{\n{chain}\n}}\n}}\n"


def test_a_stream_outlives_an_instance_that_is_cut_off(spread, orders):
    address = far_decode(spread)["status"]["podIP"]
    cut = forwarding_rules(f"ip saddr {address} drop", f"ip daddr {address} drop")
    try:
        assert_streams_outlive(
            lambda: spread.cluster.on_node(2, "nft", "-f-", input=cut), spread, orders
        )
    finally:
        spread.cluster.on_node(2, "nft", "delete table ip faults")


def test_a_stream_outlives_a_node_that_loses_power(spread, orders):
    cluster = spread.cluster
    far = far_decode(spread)
    address = far["status"]["podIP"]

    def power_off():
        goodbyes = f"ip saddr {address} tcp flags & (fin | rst) != 0 counter"
        cluster.on_node(1, "nft", "-f-", input=forwarding_rules(goodbyes))
        cluster.kill_node(2)

    try:
        assert_streams_outlive(power_off, spread, orders)
        assert "counter packets 0 " in cluster.on_node(1, "nft", "list table ip faults")
        # The operator still hears of the other instance.
        near = next(pod for pod in spread.pods("decode") if node_of(pod) == 1)
        spread.kill_rank(near)
        wait_for("its failure", lambda: name_of(near) in json.dumps(spread.events("RankFailed")))
        loss = f"pod {name_of(far)} on node node2: NodeLost"
        wait_for("the node's loss", lambda: loss in json.dumps(spread.events("RankFailed")), 300)
        assert [f["node"] for f in spread.status()["failures"] if f["reason"] == "NodeLost"] == [
            "node2"
        ]
    finally:
        cluster.on_node(1, "nft", "delete table ip faults")
        cluster.start_node(2)

"""Ranks, pods, links and nodes that fail on a real two-node cluster."""

import json

import pytest

from harness.control import ROLE_LABEL
from harness.local import cpu_spec
from harness.served import (
    READY_DECODES,
    RESUMPTIONS,
    TWO_PODS,
    PodOrders,
    Served,
    is_leaving,
    label_of,
    name_of,
    node_of,
    on_node,
    operator_on_first_node,
)
from harness.wait import wait_for

REQUEST = {"prompt": "Once upon a time", "temperature": 0, "max_tokens": 200}


@pytest.fixture(scope="module")
def tandem(cluster):
    with operator_on_first_node(cluster):
        yield cluster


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


def lives(pods):
    return [label_of(pod, "life") for pod in pods]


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
    served.cluster.kubectl("delete", "pod", name_of(leader), "--wait=false")
    wait_for("the next life", lambda: lives(served.pods("decode")) == ["1", "1"])
    uids = served.uids("decode")
    # The frozen follower holds nothing up.
    assert is_leaving(served.cluster.get("pod", name_of(follower)))
    served.signal_agent(follower, "SIGCONT")

    for pod in (leader, follower):
        wait_for("the old pods to go", lambda pod=pod: not served.cluster.get("pod", name_of(pod)))
    status = served.wait_until("AllReady")
    assert served.uids("decode") == uids
    assert [(f["pod"], f["reason"]) for f in status["failures"]] == [
        (name_of(leader), "PodDeleted")
    ]
    assert "recoveries" not in status

    # Both the kubelet and the leader see this one, and the pods stay.
    follower = served.pods("decode")[1]
    served.signal_agent(follower, "SIGKILL")

    def told_by_both():
        failures = served.status()["failures"]
        return failures if failures[-1]["ids"].keys() == {"leader", "pod"} else None

    _, death = wait_for("one entry from two witnesses", told_by_both)
    assert (death["pod"], death["rank"], death["exitCode"]) == (name_of(follower), 1, 137)
    served.wait_until("AllReady")
    assert served.uids("decode") == uids
    wait_for("an event for each", lambda: len(served.events("RankFailed")) == 2)


def test_a_router_that_dies_or_is_deleted_is_named(deploy):
    served = deploy("door")
    served.wait_until("AllReady")
    [router] = served.pods("router")
    served.signal_agent(router, "SIGKILL")
    [death] = wait_for("a failure", lambda: served.status().get("failures"))
    assert (death["pod"], death["reason"]) == (name_of(router), "RouterDied")
    assert "rank" not in death

    def restarts():
        [report] = json.loads(served.tandem("status", "--output=json"))["deployments"]
        return [pod["restarts"] for pod in report["routers"] if pod["ready"]]

    wait_for("its restart to be counted", lambda: restarts() == [1])
    shown = served.tandem("status")
    print(shown)
    assert "RouterDied" in shown

    served.cluster.kubectl("delete", "pod", name_of(router))
    [loss] = wait_for("a second failure", lambda: served.status()["failures"][1:])
    assert (loss["pod"], loss["reason"]) == (name_of(router), "PodDeleted")
    served.wait_until("AllReady")
    assert served.stream(**REQUEST).text()


@pytest.fixture(scope="module")
def orders(model_folder):
    return PodOrders(model_folder / "paced")


@pytest.fixture(scope="module")
def spread(tandem, dense_model, orders):
    """A decode instance on each node while both are up, and all else on the first."""
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {ROLE_LABEL: "decode"}},
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",  # leaves a dead node out
    }
    first = {"template": {"spec": on_node(1)}}
    decode = {"replicas": 2} | orders.role(topologySpreadConstraints=[apart])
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
    wait_for("the router to have both", lambda: served.router_metric(READY_DECODES) == 2)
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


def test_a_stream_and_an_instance_outlive_a_node_that_loses_power(spread, orders):
    cluster = spread.cluster
    far = far_decode(spread)
    [near] = [pod for pod in spread.pods("decode") if node_of(pod) == 1]
    address = far["status"]["podIP"]
    earlier = len(spread.status().get("failures", []))

    def power_off():
        goodbyes = f"ip saddr {address} tcp flags & (fin | rst) != 0 counter"
        cluster.on_node(1, "nft", "-f-", input=forwarding_rules(goodbyes))
        cluster.kill_node(2)

    def failures():
        return [(f["pod"], f["node"], f["reason"]) for f in spread.status()["failures"][earlier:]]

    try:
        assert_streams_outlive(power_off, spread, orders)
        assert "counter packets 0 " in cluster.on_node(1, "nft", "list table ip faults")
        # The operator still hears of the other instance.
        spread.kill_rank(near)
        wait_for("its failure", lambda: name_of(near) in json.dumps(spread.events("RankFailed")))

        def successors():
            known = (name_of(far), name_of(near))
            return [pod for pod in spread.pods("decode") if name_of(pod) not in known]

        # The node controller takes about 50 s. A default toleration would add 300 s.
        [successor] = wait_for("the next life", successors, 240)
        assert lives([successor]) == ["1"]
        assert label_of(successor, "index") == label_of(far, "index")
        wait_for("the router to have it", lambda: spread.router_metric(READY_DECODES) == 2, 300)
        spread.wait_until("AllReady")
        assert is_leaving(cluster.get("pod", name_of(far)))
        assert [node_of(pod) for pod in spread.pods("decode")] == [1, 1]
        uids, expected = spread.uids("decode"), spread.stream(**REQUEST).text()
        assert successor["metadata"]["uid"] in uids
    finally:
        cluster.on_node(1, "nft", "delete table ip faults")
        cluster.start_node(2)

    resumptions = spread.router_metric(RESUMPTIONS)

    def old_pod_is_gone():
        assert spread.stream(**REQUEST).text() == expected
        return not cluster.get("pod", name_of(far))

    wait_for("the node to clear its old pod away", old_pod_is_gone, 300)
    cluster.kubectl("wait", "--for=condition=Ready", "node/node2", "--timeout=120s")
    assert spread.router_metric(RESUMPTIONS) == resumptions
    assert spread.status()["Ready"]["reason"] == "AllReady"
    assert spread.uids("decode") == uids
    assert sorted(failures()) == sorted(
        [(name_of(near), "node1", "Killed"), (name_of(far), "node2", "NodeLost")]
    )
    loss = f"pod {name_of(far)} on node node2: NodeLost"
    assert [
        event.get("count", 1) for event in spread.events("RankFailed") if loss in event["message"]
    ] == [1]

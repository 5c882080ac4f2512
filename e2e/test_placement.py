"""Where pods go: the real scheduler, on Node objects that have no kubelet.

Volcano itself does not run. A small CRD stands for its PodGroups.
"""

from collections import defaultdict

import pytest

from harness.control import UNSCHEDULED, Deployment
from harness.volcano import pod_groups_installed
from harness.wait import wait_for

LABEL = "serving.tandem.dev/"
RACK = "example.com/rack"
SLOT = "example.com/slot"
ON_RACKS = {"tolerations": [{"key": RACK, "operator": "Exists"}]}
GROUP_NAME = "scheduling.k8s.io/group-name"


def instances(pods, replicas=1, **pod_spec):
    """A role whose pods each take one slot of a node."""
    engine = {"name": "engine", "resources": {"limits": {SLOT: 1}}}
    return {
        "replicas": replicas,
        "parallelism": {"dp": pods},
        "podsPerReplica": pods,
        "template": {"spec": {"containers": [engine], **pod_spec}},
    }


def lives(chat, role="decode"):
    """The role's pods, by their instance's index and their life."""
    found = defaultdict(list)
    for pod in chat.get("pods"):
        labels = pod["metadata"]["labels"]
        if labels[LABEL + "role"] == role:
            found[int(labels[LABEL + "index"]), int(labels[LABEL + "life"])].append(pod)
    return found


def wait_for_life(chat, index, life, size):
    def whole():
        pods = lives(chat)[index, life]
        return pods if len(pods) == size else None

    return wait_for(f"{size} pods in life {life} of instance {index}", whole)


def racks_of(chat, index, life, size):
    """Waits until all the pods of that life have nodes."""

    def placed():
        nodes = [pod["spec"].get("nodeName") for pod in lives(chat)[index, life]]
        return nodes if len(nodes) == size and all(nodes) else None

    return {node.split("-")[0] for node in wait_for("the life's pods to get nodes", placed)}


def lose_a_pod(chat, pods):
    """All of them then stay, as on a node that no longer answers."""
    for pod in pods:
        name = pod["metadata"]["name"]
        chat.patch(f"pod/{name}", {"metadata": {"finalizers": ["example.com/linger"]}})
    chat.request("DELETE", f"pod/{name}")


def release_pods(chat):
    for pod in chat.get("pods"):
        if pod["metadata"].get("finalizers"):
            chat.patch(f"pod/{pod['metadata']['name']}", {"metadata": {"finalizers": None}})


@pytest.fixture
def add_rack(chat):
    """Adds nodes of one slot, called RACK-NUMBER. The rack "none" has no label."""
    names = []

    def add(rack, size):
        for number in range(size):
            name = f"{rack}-{number}"
            labels = {"kubernetes.io/hostname": name} | ({} if rack == "none" else {RACK: rack})
            room = {"cpu": "8", "memory": "8Gi", "pods": "10", SLOT: "1"}
            node = {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": labels},
                # Keeps out the pods of other tests.
                "spec": {"taints": [{"key": RACK, "effect": "NoSchedule"}]},
                "status": {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
            }
            chat.api.create(node)
            names.append(name)

    yield add
    # Or its pods would take the next test's nodes.
    chat.request("DELETE", "pdd/chat")
    release_pods(chat)
    chat.kubectl("delete", "pods", "--all", "--force")
    for name in names:
        chat.request("DELETE", f"node/{name}")


def test_each_instance_stays_within_one_domain(chat, add_rack):
    for rack in ["none", "a", "b", "c"]:
        add_rack(rack, 6)
    # Left to itself, the scheduler would follow this and put an instance in all three.
    spread = {
        "topologyKey": RACK,
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {LABEL + "role": "decode"}},
    }
    decode = instances(3, replicas=2, topologySpreadConstraints=[spread], **ON_RACKS)
    chat.create(decode=decode, placement={"topologyKey": RACK})
    for index in range(2):
        assert racks_of(chat, index, 0, 3) in [{"a"}, {"b"}, {"c"}]


def test_an_instance_waits_for_room_in_its_domain_until_it_is_placed_anew(chat, add_rack):
    add_rack("a", 1)
    add_rack("none", 1)
    chat.create(decode=instances(2, **ON_RACKS), placement={"topologyKey": RACK})
    chat.wait_until("Ready", "Unschedulable", "pod affinity rules")
    [placed] = wait_for("a node", lambda: [p for p in lives(chat)[0, 0] if "nodeName" in p["spec"]])

    add_rack("b", 2)
    chat.request("DELETE", f"pod/{placed['metadata']['name']}")
    assert racks_of(chat, 0, 1, 2) == {"b"}


def test_a_new_life_leaves_the_domain_that_the_old_one_still_fills(chat, add_rack):
    add_rack("a", 2)
    chat.create(decode=instances(2, **ON_RACKS), placement={"topologyKey": RACK})
    assert racks_of(chat, 0, 0, 2) == {"a"}
    add_rack("b", 2)
    chat.make_ready(*chat.pods("decode"))
    lose_a_pod(chat, lives(chat)[0, 0])
    assert racks_of(chat, 0, 1, 2) == {"b"}
    assert racks_of(chat, 0, 0, 2) == {"a"}


def test_a_pod_is_evicted_at_once_although_its_template_tolerates_everything(chat, add_rack):
    add_rack("a", 1)
    chat.create(decode=instances(1, tolerations=[{"operator": "Exists"}]))
    racks_of(chat, 0, 0, 1)
    # The node controller evicts nothing while no node is well.
    add_rack("b", 1)
    # The node controller answers with the NoExecute taint.
    not_ready = {"type": "Ready", "status": "False"}
    chat.patch("node/a-0/status", {"status": {"conditions": [not_ready]}})

    def evicted():
        events = [e for e in chat.get("events") if e["reason"] == "TaintManagerEviction"]
        return any("Marking for deletion" in event["message"] for event in events)

    wait_for("the eviction", evicted)


@pytest.fixture
def pod_group_crd(control_plane):
    with pod_groups_installed(control_plane):
        yield


def group_of(chat, pods):
    (name,) = {pod["metadata"]["annotations"][GROUP_NAME] for pod in pods}
    return chat.get("podgroups", name)


def wait_for_group(chat, pods):
    return wait_for("the pods' PodGroup", lambda: group_of(chat, pods))


def test_each_life_has_its_own_pod_group_while_the_old_one_lingers(chat, pod_group_crd):
    chat.create(decode=instances(4), placement={"gang": "Volcano"})
    first = wait_for_life(chat, 0, 0, 4)
    old = wait_for_group(chat, first)
    lingering = f"podgroups/{old['metadata']['name']}"
    chat.patch(lingering, {"metadata": {"finalizers": ["example.com/linger"]}})
    try:
        chat.make_ready(*chat.pods("decode"))
        lose_a_pod(chat, first)
        second = wait_for_life(chat, 0, 1, 4)
        new = wait_for_group(chat, second)
        assert new["metadata"]["name"] != old["metadata"]["name"]
        assert "deletionTimestamp" not in new["metadata"]
        assert new["spec"] == old["spec"] == {"minMember": 4, "minResources": {SLOT: "4"}}
        assert {pod["spec"]["schedulerName"] for pod in second} == {"volcano"}
        assert group_of(chat, lives(chat)[0, 0])["metadata"]["uid"] == old["metadata"]["uid"]
    finally:
        chat.patch(lingering, {"metadata": {"finalizers": None}})
    release_pods(chat)
    wait_for("the old PodGroup to go", lambda: group_of(chat, first) is None)


def test_only_gang_scheduling_needs_the_pod_group_crd(control_plane, chat):
    # No pods at first: the operator may not have seen an earlier test's CRD go yet.
    prefill = UNSCHEDULED | {"replicas": 0}
    chat.create(prefill=prefill, decode=instances(2, replicas=0), placement={"gang": "Volcano"})
    chat.wait_until("Ready", "GangUnavailable")
    chat.edit(prefill={"replicas": 1}, decode={"replicas": 1})
    chat.wait_until("Ready", "GangUnavailable", "install Volcano")
    assert chat.wait_for_pods(1) == chat.pods("router")

    with pod_groups_installed(control_plane):
        pods = chat.wait_for_pods(4)
        chat.make_ready(*pods)
        chat.wait_until("Ready", "AllReady")

    assert chat.wait_until("Ready", "GangUnavailable")["Available"]["status"] == "True"
    chat.edit(decode={"replicas": 2}, router={"replicas": 2})
    chat.wait_until("Ready", "GangUnavailable")
    assert pods.items() < chat.wait_for_pods(5).items()
    assert len(chat.pods("router")) == 2

    plain = Deployment(control_plane)
    try:
        plain.start()
    finally:
        plain.request("DELETE", "pdd/chat")

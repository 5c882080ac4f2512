"""What the operator creates, mends and removes, on a real API server."""

import json
from collections import Counter

from harness.wait import wait_for

WRITES = r'api_requests_total\{.*method="(POST|PATCH|DELETE)"'
OURS = "--selector=serving.tandem.dev/deployment=chat"


def children(chat, kinds="configmaps,services,pods,pdb,pdscalers"):
    return json.loads(chat.kubectl("get", kinds, OURS, "--output=json"))["items"]


def test_becomes_ready_and_then_writes_nothing(chat, operator):
    chat.create()
    chat.wait_for_pods(3)
    chat.make_ready(*chat.pods("prefill"), *chat.pods("decode"))
    status = chat.wait_until("Ready", "Starting", "0 of 1 router")
    assert status["Available"]["status"] == "False"
    owners = [child["metadata"]["ownerReferences"][0]["uid"] for child in children(chat)]
    assert set(owners) == {chat.get("pdd", "chat")["metadata"]["uid"]}
    kinds = Counter(child["kind"] for child in children(chat))
    assert kinds == {
        "ConfigMap": 3,
        "Service": 2,
        "Pod": 3,
        "PodDisruptionBudget": 3,
        "PDScaler": 2,
    }

    chat.make_ready(*chat.pods("router"))
    chat.kubectl("wait", "--for=condition=Ready", "pdd/chat", "--timeout=120s")
    status = chat.status()
    assert status["url"] == f"http://chat-router.{chat.namespace}.svc:8000/v1"
    instances = {"desiredReplicas": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}
    assert status["decode"] == instances | {"ranks": 1, "readyRanks": 1}
    wait_for("events", lambda: chat.event_reasons() == ["Starting", "AllReady", "Available"])

    def label(target, team):
        passes = operator.count("reconciles_total")
        chat.kubectl("label", target, f"team={team}", "--overwrite")
        wait_for("a pass", lambda: operator.count("reconciles_total") > passes)

    # A write shows before it is counted, so the pass that made the last one must end first.
    label("pdd/chat", "b")
    writes = operator.count(WRITES)
    for target in ["pdd/chat", "service/chat-router", *(f"pod/{name}" for name in chat.pods())]:
        label(target, "a")
    assert operator.count(WRITES) == writes > 0
    assert operator.count('api_requests_total{code="403"') == 0


def test_replaces_deleted_and_evicted_pods_and_no_others(chat):
    before = chat.start()
    (prefill,), (decode,), (router,) = map(chat.pods, ["prefill", "decode", "router"])
    chat.kubectl("delete", "pod", router, "--wait=false")
    chat.set_pod_status(decode, phase="Failed", reason="Evicted")

    def replaced():
        pods = chat.pods()
        return len(pods) == len(before) and set(pods.items() & before.items())

    wait_for("replacements", lambda: replaced() == {(prefill, before[prefill])})
    wait_for("an event", lambda: "Unavailable" in chat.event_reasons())


def test_scales_without_touching_other_pods(chat):
    before = chat.start()
    chat.edit(decode={"replicas": 3}, router={"replicas": 2})
    assert chat.wait_for_pods(6).items() >= before.items()
    chat.edit(decode={"replicas": 1}, router={"replicas": 1})
    assert chat.wait_for_pods(3) == before
    chat.wait_until("Ready", "AllReady")


def test_an_edit_keeps_the_old_pods_until_the_new_can_serve(chat):
    old = chat.start()
    revision = chat.status()["revision"]
    chat.edit(model={"path": "b.gguf"})
    first, second = chat.wait_for_pods(5).keys() - old.keys()
    chat.make_ready(first)
    status = wait_for(
        "the first new pod to count",
        lambda: (
            (status := chat.status())
            and status["prefill"]["readyReplicas"] + status["decode"]["readyReplicas"] == 3
            and status
        ),
    )
    assert (status["Available"]["status"], status["Ready"]["reason"]) == ("True", "RollingOut")
    assert status["revision"] != revision
    assert chat.pods().items() >= old.items()

    chat.make_ready(second)
    chat.wait_until("Ready", "AllReady")
    assert chat.wait_for_pods(3).keys() == {first, second, *chat.pods("router")}
    wait_for("old ConfigMaps to go", lambda: len(children(chat, "configmaps")) == 3)


def test_mends_services_and_labels(chat):
    pods = chat.start()
    rendered = chat.get("service", "chat-router")["spec"]
    drift = {"type": "NodePort", "selector": {"a": "b"}, "ports": [{"name": "http", "port": 1}]}
    chat.patch("service/chat-router", {"spec": drift})
    wait_for("the Service", lambda: chat.get("service", "chat-router")["spec"] == rendered)

    chat.kubectl("delete", "service", "chat-instances", "--wait=false")
    chat.kubectl("label", "pods", "--all", "app.kubernetes.io/managed-by-")
    wait_for("the headless Service", lambda: chat.get("service", "chat-instances"))
    wait_for(
        "the labels",
        lambda: all(
            "app.kubernetes.io/managed-by" in c["metadata"]["labels"] for c in children(chat)
        ),
    )
    chat.wait_until("Ready", "AllReady")
    assert chat.pods() == pods


def test_a_service_keeps_its_node_port_through_an_edit(chat):
    chat.create(router={"service": {"type": "NodePort"}})
    (port,) = wait_for("the Service", lambda: chat.get("service", "chat-router"))["spec"]["ports"]
    chat.edit(router={"service": {"port": 80}})
    wait_for("the new URL", lambda: chat.status().get("url", "").endswith(":80/v1"))
    assert chat.get("service", "chat-router")["spec"]["ports"] == [port | {"port": 80}]


def test_leaves_alone_an_object_that_is_not_its_own(chat):
    chat.kubectl("create", "service", "clusterip", "chat-router", "--tcp=1:1")
    chat.kubectl("label", "service/chat-router", "app.kubernetes.io/managed-by=tandem-operator")
    foreign = chat.get("service", "chat-router")
    chat.create()
    chat.make_ready(*chat.wait_for_pods(3))
    status = chat.wait_until("Ready", "NameConflict", "Service chat-router")
    assert status["Available"]["status"] == "False"
    assert chat.get("service", "chat-router") == foreign

    chat.kubectl("delete", "service", "chat-router", "--wait=false")
    chat.wait_until("Ready", "AllReady")


def test_a_recreated_deployment_waits_for_its_predecessors_pods(chat):
    old = chat.start()
    (draining,) = chat.pods("decode")
    chat.patch(f"pod/{draining}", {"metadata": {"finalizers": ["example.com/hold"]}})
    chat.kubectl("delete", "pdd/chat")
    chat.create()
    chat.wait_until("Ready", "NameConflict", f"{draining}: waiting for an earlier one")
    chat.patch(f"pod/{draining}", {"metadata": {"finalizers": None}})
    chat.wait_until("Ready", "Starting")
    assert not chat.wait_for_pods(3).items() & old.items()


def test_a_refused_spec_leaves_the_pods_running_and_cared_for(chat):
    pods = chat.start()
    chat.edit(decode={"replicas": 2, "template": {"spec": {"containers": [{"name": "engin"}]}}})
    status = chat.wait_until("Accepted", "InvalidSpec", "spec.decode.template")
    assert (status["Ready"]["status"], status["Available"]["status"]) == ("False", "True")
    assert chat.pods() == pods

    lost = min(pods)
    chat.kubectl("delete", f"pod/{lost}", "--force")
    pods = chat.wait_for_pods(3)
    chat.make_ready(*pods)

    chat.edit(decode={"replicas": 1, "template": {"spec": {"containers": None}}})
    chat.wait_until("Ready", "AllReady")
    assert chat.pods() == pods

"""How the operator explains a deployment that does not become ready."""

import pytest

from harness.kubelet import container_status, report_killed
from harness.rig import role
from harness.wait import wait_for


def bind(chat, name):
    chat.request(
        "POST", f"pod/{name}/binding", {"metadata": {"name": name}, "target": {"name": "node"}}
    )


def warn(chat, name, reason, message):
    pod = {"kind": "Pod", "namespace": chat.namespace, "name": name, "uid": chat.pods()[name]}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "warning"}}
    details = {"involvedObject": pod, "type": "Warning", "reason": reason, "message": message}
    chat.api.create(event | details, chat.namespace)


def start_all_but_decode(chat, pods=1):
    """Returns the names of decode's pods, which are bound to a node."""
    chat.create(decode=role(1, pods))
    chat.wait_for_pods(2 + pods)
    chat.make_ready(*chat.pods("prefill"), *chat.pods("router"))
    names = sorted(chat.pods("decode"))
    for name in names:
        bind(chat, name)
    return names


def test_a_bad_model_gives_one_steady_condition(chat, operator):
    chat.create()
    chat.wait_for_pods(3)
    (decode,) = chat.pods("decode")
    exited = {"terminated": {"exitCode": 3, "message": "a.gguf is not a GGUF file"}}

    def report(state, last_state):
        engine = {"name": "engine", "image": "a", "imageID": "", "ready": False, "restartCount": 1}
        passes = operator.count("reconciles_total")
        chat.set_pod_status(decode, containerStatuses=[engine | {"state": state} | last_state])
        wait_for("a pass", lambda: operator.count("reconciles_total") > passes)

    report(exited, {})
    chat.wait_until("Ready", "ModelUnavailable", "a.gguf is not a GGUF file")
    version = chat.get("pdd", "chat")["metadata"]["resourceVersion"]
    for state in [{"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {}}, exited]:
        report(state, {"lastState": exited})
    assert chat.get("pdd", "chat")["metadata"]["resourceVersion"] == version
    wait_for("events", lambda: chat.event_reasons() == ["Starting", "ModelUnavailable"])


@pytest.mark.parametrize(
    ("reason", "volume", "cause"),
    [
        ("ModelUnavailable", "tandem-model", "/models is not there"),
        ("MissingSecret", "certificates", 'secret "ours" not found'),
    ],
)
def test_a_kubelet_warning_about_a_volume_is_surfaced(chat, reason, volume, cause):
    (name,) = start_all_but_decode(chat)
    warn(chat, name, "FailedMount", f'MountVolume.SetUp failed for volume "{volume}" : {cause}')
    chat.wait_until("Ready", reason, cause)
    chat.request("DELETE", f"pod/{name}", {"gracePeriodSeconds": 0})
    chat.wait_until("Ready", "Starting")


@pytest.mark.parametrize(
    ("reason", "kubelets_reason", "cause"),
    [
        ("ImagePullFailed", "ErrImagePull", "pull access denied"),
        ("MissingSecret", "CreateContainerConfigError", 'secret "hub" not found'),
    ],
)
def test_a_container_that_cannot_start_is_named_until_it_does(chat, reason, kubelets_reason, cause):
    (name,) = start_all_but_decode(chat)
    waiting = {"waiting": {"reason": kubelets_reason, "message": cause}}
    chat.set_pod_status(name, containerStatuses=[container_status("engine", waiting)])
    status = chat.wait_until("Ready", reason, cause)
    assert name in status["Ready"]["message"]
    assert (status["Progressing"]["status"], status["Progressing"]["reason"]) == ("False", reason)
    chat.make_ready(name)
    chat.wait_until("Ready", "AllReady")


def test_a_slow_start_says_what_it_waits_for(chat):
    leader, follower = start_all_but_decode(chat, pods=2)
    running = [container_status("engine", {"running": {}})]
    chat.set_pod_status(leader, phase="Running", containerStatuses=running)
    preparing = [container_status("prepare-model", {"running": {}})]
    chat.set_pod_status(follower, initContainerStatuses=preparing)
    status = chat.wait_until("Ready", "Starting", f"waits for pod {follower}")
    assert "prepare-model" in status["Ready"]["message"]
    assert status["Progressing"]["status"] == "True"

    prepared = [container_status("prepare-model", {"terminated": {"exitCode": 0}}, ready=True)]
    chat.set_pod_status(
        follower, phase="Running", initContainerStatuses=prepared, containerStatuses=running
    )
    chat.wait_until("Ready", "Starting", "is loading the model")


def test_no_node_to_run_on(chat):
    chat.create(decode={})
    status = chat.wait_until("Ready", "Unschedulable", "no nodes available")
    assert status["Progressing"]["status"] == "False"


def test_no_node_has_room(chat):
    capacity = {"cpu": "1", "memory": "1Gi", "pods": "10"}
    status = {"allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "small"}, "status": status}
    chat.api.create(node)
    try:
        wait_for("the node to open", lambda: not chat.get("node", "small")["spec"].get("taints"))
        engine = {"name": "engine", "resources": {"requests": {"cpu": 64}}}
        chat.create(decode={"template": {"spec": {"containers": [engine]}}})
        chat.wait_until("Ready", "Unschedulable", "Insufficient cpu")
    finally:
        chat.request("DELETE", "node/small")


def test_a_quota_is_named_until_it_is_lifted(chat):
    chat.kubectl("create", "quota", "small", "--hard=pods=1")
    wait_for("the quota to count", lambda: chat.get("quota", "small")["status"].get("used"))
    chat.create()
    chat.wait_until("Ready", "QuotaExceeded", "exceeded quota: small")
    chat.kubectl("delete", "quota", "small")
    chat.wait_for_pods(3)
    chat.wait_until("Ready", "Starting")


def test_an_edit_that_cannot_be_stored_starts_nothing_and_blocks_no_repair(chat):
    chat.start()
    chat.kubectl("create", "quota", "small", "--hard=configmaps=1")
    wait_for("the quota to count", lambda: chat.get("quota", "small")["status"].get("used"))
    chat.edit(maxSeqLen=512)
    chat.wait_until("Ready", "QuotaExceeded", "chat-rendering-")
    before = chat.pods()
    (router,) = chat.pods("router")
    chat.request("DELETE", f"pod/{router}")
    after = wait_for("another router", lambda: chat.pods("router").items() - before.items())
    assert len(after) == 1
    assert len(chat.pods()) == 3


def test_a_misspelt_field_in_a_pod_template_is_named(chat):
    chat.create(router={"template": {"spec": {"securityContext": {"runAsUsr": 1}}}})
    wait_for(
        "the field's name", lambda: "runAsUsr" in chat.status().get("Ready", {}).get("message", "")
    )
    assert chat.pods("router") == {}


def test_a_killed_router_is_listed_with_no_rank(chat, operator):
    chat.start()
    [router] = chat.pods("router")
    report_killed(chat, router)
    [failure] = wait_for("a failure", lambda: chat.status().get("failures"))
    assert (failure["pod"], failure["reason"], failure["exitCode"]) == (router, "RouterDied", 137)
    assert "rank" not in failure
    series = f'deployment_last_failure_timestamp_seconds.*rank="".*"{chat.namespace}"'
    wait_for("its series", lambda: operator.count(series))

"""How the operator explains a deployment that does not become ready."""

import json

from harness.wait import wait_for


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


def test_a_kubelet_warning_about_the_models_volume_is_surfaced(chat):
    chat.create()
    chat.wait_for_pods(3)
    ((name, uid),) = chat.pods("decode").items()
    binding = {"kind": "Binding", "metadata": {"name": name}, "target": {"name": "node"}}
    warning = {
        "kind": "Event",
        "metadata": {"name": "mount"},
        "involvedObject": {"kind": "Pod", "namespace": chat.namespace, "name": name, "uid": uid},
        "type": "Warning",
        "reason": "FailedMount",
        "message": 'MountVolume.SetUp failed for volume "tandem-model" : /models is not there',
    }
    for manifest in [binding, warning]:
        chat.kubectl("create", "-f-", input=json.dumps({"apiVersion": "v1"} | manifest))
    chat.wait_until("Ready", "ModelUnavailable", "/models is not there")
    chat.kubectl("delete", "pod", name, "--force", "--wait=false")
    chat.wait_until("Ready", "Starting")


def test_no_node_to_run_on(chat):
    chat.create(decode={})
    status = chat.wait_until("Ready", "Unschedulable", "no nodes available")
    assert status["Progressing"]["status"] == "False"


def test_a_quota_is_named_until_it_is_lifted(chat):
    chat.kubectl("create", "quota", "small", "--hard=pods=1")
    wait_for("the quota to count", lambda: chat.get("quota", "small")["status"].get("used"))
    chat.create()
    chat.wait_until("Ready", "CreateRefused", "exceeded quota: small")
    chat.kubectl("delete", "quota", "small")
    chat.wait_for_pods(3)
    chat.wait_until("Ready", "Starting")


def test_a_misspelt_field_in_a_pod_template_is_named(chat):
    chat.create(router={"template": {"spec": {"securityContext": {"runAsUsr": 1}}}})
    wait_for(
        "the field's name", lambda: "runAsUsr" in chat.status().get("Ready", {}).get("message", "")
    )
    assert chat.pods("router") == {}

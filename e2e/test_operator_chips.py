"""NPU faults, from the device plugin's ConfigMaps to the annotation that agents read."""

import json
import time

import pytest

from harness.command import ascend_spec
from harness.control import (
    CHART,
    UNSCHEDULED,
    Deployment,
    Operator,
    install_chart,
    write_kubeconfig,
)
from harness.release import Release
from harness.wait import wait_for

ANNOTATION = "serving.tandem.dev/chip-faults"
REPORTED = {
    "npu_name": "Ascend910-3",
    "fault_type": "CardUnhealthy",
    "fault_code": "80E01801",
    "fault_level": "RestartBusiness",
    "fault_handling": "RestartNPU",
}
TOLD = {"device": "3", "handling": "RestartNPU", "code": "80E01801", "type": "CardUnhealthy"}


class Node:
    """A node as its device plugin describes it."""

    def __init__(self, chat, name):
        self.name = name
        self._chat = chat
        metadata = {
            "name": f"mindx-dl-deviceinfo-{self.name}",
            "labels": {"mx-consumer-cim": "true"},
        }
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        chat.api.create(config_map | {"data": self._data([])}, "kube-system")
        self._path = chat.api.path("configmaps", "kube-system", metadata["name"])

    def report(self, *faults):
        self._chat.api.request("PATCH", self._path, {"data": self._data(faults)})

    def garble(self):
        self._chat.api.request("PATCH", self._path, {"data": {"DeviceInfoCfg": '{"DeviceIn'}})

    @staticmethod
    def _data(faults):
        devices = {"huawei.com/Ascend910-Fault": json.dumps(faults)}
        info = {"DeviceInfo": {"DeviceList": devices, "UpdateTime": time.time_ns()}}
        return {"DeviceInfoCfg": json.dumps(info)}


def start(chat):
    """Creates a deployment and returns the names of its prefill and its decode pod."""
    role = UNSCHEDULED | {"parallelism": {"tp": 1}}
    chat.create(**ascend_spec(engine="vllm", prefill=role, decode=role))
    chat.wait_for_pods(3)
    return [min(chat.pods(name)) for name in ["prefill", "decode"]]


def wait_until_told(chat, expected):
    def told():
        pods = {pod["metadata"]["name"]: pod["metadata"] for pod in chat.get("pods")}
        texts = {name: pod.get("annotations", {}).get(ANNOTATION) for name, pod in pods.items()}
        return {name: json.loads(text) for name, text in texts.items() if text is not None}

    wait_for(f"the pods to be told {expected}", lambda: told() == expected)


def test_a_fault_reaches_the_engine_pods_of_its_node_while_it_lasts(rig):
    chat = rig.chat
    faulty, other = (Node(chat, rig.kubelet.add_node()) for _ in range(2))
    rig.kubelet.node_for = lambda pod: other.name if "-prefill-" in pod.name else faulty.name
    prefill, decode = start(chat)
    rig.settle()

    def patched():
        return [r.name for r in rig.proxy.writes() if (r.resource, r.code) == ("pods", 200)]

    faulty.report(REPORTED)
    wait_until_told(chat, {decode: [TOLD]})

    # The watch keeps its order, so the last report shows that the others have been seen.
    faulty.report(REPORTED)
    faulty.garble()
    other.report(REPORTED)
    wait_until_told(chat, {decode: [TOLD], prefill: [TOLD]})
    rig.wait_until_quiet()
    assert patched() == [decode, prefill]

    with rig.operator_down():
        faulty.report()
    wait_until_told(chat, {prefill: [TOLD]})
    other.report()
    wait_until_told(chat, {})
    assert patched() == [decode, prefill, decode, prefill]


@pytest.fixture
def team(control_plane):
    """A deployment's namespace, and a release that works only there."""
    install_chart(control_plane)
    chat = Deployment(control_plane)
    release = Release(control_plane, "team", chat.namespace)
    release.helm("install", CHART, f"--set=watchNamespace={chat.namespace},replicas=0")
    yield chat, release
    release.helm("uninstall")
    chat.request("DELETE", "pdd")


def test_a_release_for_one_namespace_needs_the_role_only_for_faults(control_plane, team, tmp_path):
    chat, release = team
    token = chat.kubectl("create", "token", "team-operator").strip()
    config = write_kubeconfig(control_plane, tmp_path / "config", {"token": token})
    flags = [f"--kubeconfig={config}", f"--namespace={chat.namespace}"]
    with Operator(control_plane, tmp_path / "log", *flags) as operator:
        _, decode = start(chat)
        wait_for("two refusals", lambda: operator.count('api_requests_total{code="403"') >= 2)
    assert (tmp_path / "log").read_text().count("NPU faults do not reach pods") == 1

    Node(chat, chat.namespace).report(REPORTED)
    release.helm("upgrade", CHART, "--reuse-values", "--set=chipFaultsRole=true")
    with release.operator(tmp_path / "allowed"):
        binding = {"metadata": {"name": decode}, "target": {"name": chat.namespace}}
        chat.request("POST", f"pod/{decode}/binding", binding)
        wait_until_told(chat, {decode: [TOLD]})

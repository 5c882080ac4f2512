"""Ascend deployments under a real scheduler, on nodes that only claim to have NPUs."""

import json
import subprocess
from collections import Counter

import pytest
import yaml

from harness.cluster import Cluster
from harness.command import ascend_spec, run_tandem
from harness.control import ROLE_LABEL, Deployment, chart_operator
from harness.paths import BIN
from harness.wait import wait_for

NPU = "huawei.com/Ascend910"
# A cluster has few nodes, so one of each kind stands for several.
NODES = {"module-910b-8": 48, "module-a3-16": 48}


@pytest.fixture(scope="module")
def npu_cluster(root_access, tmp_path_factory):
    """Has no image, so pods are placed but never start. Yields it and its nodes by kind."""
    with Cluster(nodes=2) as cluster, chart_operator(cluster, tmp_path_factory.mktemp("npu")):
        names = [node["metadata"]["name"] for node in cluster.get("nodes")]
        nodes = dict(zip(NODES, names, strict=True))
        for kind, name in nodes.items():
            labels = ["accelerator=huawei-Ascend910", f"accelerator-type={kind}"]
            cluster.kubectl("label", "node", name, *labels)
            devices = {NPU: str(NODES[kind])}
            patch = json.dumps({"status": {"capacity": devices, "allocatable": devices}})
            cluster.kubectl("patch", "node", name, "--subresource=status", "--patch", patch)
        yield cluster, nodes


@pytest.fixture
def deployment(npu_cluster):
    created = Deployment(npu_cluster[0])
    yield created
    created.kubectl("delete", "pdd", "--all")
    created.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")


def create(deployment, **fields):
    roles = {"prefill": {}, "decode": {}, "router": {}, "tls": {"mode": "Disabled"}}
    deployment.create(**ascend_spec(**(roles | fields)))


def placed_pods(deployment, count):
    def placed():
        pods = [pod for pod in deployment.get("pods") if "nodeName" in pod["spec"]]
        return pods if len(pods) == count else []

    return wait_for(f"{count} pods to have a node", placed)


def template_hash(pod):
    return pod["metadata"]["labels"]["serving.tandem.dev/template-hash"]


def includes(live, offline):
    """The API server adds defaults, and entries at the end of some lists."""
    if isinstance(offline, dict):
        return all(key in live and includes(live[key], value) for key, value in offline.items())
    if isinstance(offline, list):
        return len(live) >= len(offline) and all(map(includes, live, offline))
    return live == offline


@pytest.mark.parametrize(
    ("scene", "kind", "npus", "pods"),
    [
        ("910B", "module-910b-8", "8", {"prefill": 2, "decode": 4}),
        ("910-93", "module-a3-16", "16", {"prefill": 1, "decode": 2}),
    ],
)
def test_pods_fill_their_kind_of_node_and_no_more(npu_cluster, deployment, scene, kind, npus, pods):
    create(deployment, scene=scene, decode={"podsPerReplica": pods["decode"]})
    placed = placed_pods(deployment, sum(pods.values()) + 1)
    engines = [pod for pod in placed if pod["metadata"]["labels"][ROLE_LABEL] != "router"]
    assert Counter(pod["metadata"]["labels"][ROLE_LABEL] for pod in engines) == pods
    for pod in engines:
        assert pod["spec"]["nodeName"] == npu_cluster[1][kind]
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {NPU: npus}

    deployment.edit(prefill={"replicas": 2})

    def refusals():
        statuses = [pod["status"].get("conditions", []) for pod in deployment.get("pods")]
        return json.dumps(statuses).count(f"Insufficient {NPU}")

    wait_for("the pods beyond capacity to be refused", lambda: refusals() == pods["prefill"])
    wait_for("two instances", lambda: deployment.status().get("prefill", {}).get("replicas") == 2)


def test_the_operator_creates_what_render_prints(deployment):
    tls = {"infer": {"secretName": "i"}, "kmc": {"secretName": "k"}}
    factor = {"models": {"deepseekv2": {"topk_scaling_factor": 1.0}}}
    config = {"BackendConfig": {"ModelDeployConfig": {"ModelConfig": [factor]}}}
    create(deployment, tls=tls, prefill={"config": config})
    deployment.wait_for_pods(7)
    result = run_tandem("render", "-f-", document=deployment.get("pdd", "chat"))
    offline = list(yaml.safe_load_all(result.stdout))
    kinds = Counter(item["kind"] for item in offline)
    assert kinds == {
        "ConfigMap": 2,
        "Service": 2,
        "Secret": 1,
        "Pod": 7,
        "PodDisruptionBudget": 3,
        "PDScaler": 2,
    }
    for item in offline:
        assert includes(deployment.get(item["kind"], item["metadata"]["name"]), item)


def test_a_refused_edit_leaves_pods_alone(deployment):
    create(deployment)
    pods = deployment.wait_for_pods(7)
    deployment.edit(prefill={"podsPerReplica": 4})
    status = deployment.wait_until("Accepted", "InvalidSpec", "podsPerReplica 4 x ranksPerPod 8")
    offline = run_tandem("validate", "-f-", document=deployment.get("pdd", "chat"))
    assert offline.stderr == f"standard input: {status['Accepted']['message']}\n"
    assert status["decode"]["replicas"] == 1
    assert deployment.pods() == pods


def test_tls_goes_on_and_off_in_either_order(deployment):
    create(deployment)
    deployment.wait_for_pods(7)
    plain = {template_hash(pod) for pod in deployment.get("pods")}
    seen = []
    for mode in ["Mutual", "Disabled", "Mutual"]:
        deployment.edit(tls={"mode": mode})
        seen.append(wait_for("the edit to be seen", deployment.status)["revision"])
    assert seen[0] == seen[2] != seen[1]
    for pod in deployment.get("pods"):
        secrets = [volume for volume in pod["spec"].get("volumes", []) if "secret" in volume]
        assert bool(secrets) == (template_hash(pod) not in plain)


def test_the_agents_refusal_reaches_the_status(deployment, tmp_path):
    unscheduled = {"template": {"spec": {"schedulerName": "none"}}}
    create(deployment, prefill=unscheduled, decode=unscheduled, router=unscheduled)
    deployment.wait_for_pods(7)
    config = next(item for item in deployment.get("configmaps") if "agent.json" in item["data"])
    (tmp_path / "agent.json").write_text(config["data"]["agent.json"])
    log = tmp_path / "termination-log"
    flags = ["--config", tmp_path / "agent.json", "--instance=a", "--termination-log", log]
    loopback = ["--listen=127.0.0.1:0", "--probe-listen=127.0.0.1:0"]
    agent = subprocess.run([BIN / "tandem-agent", "run", *flags, *loopback], timeout=60)

    exited = {"terminated": {"exitCode": agent.returncode, "message": log.read_text()}}
    container = {"name": "engine", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    # All of them: while an instance lacks a pod, the status names that pod.
    for pod in deployment.pods("decode"):
        deployment.set_pod_status(pod, containerStatuses=[container | {"state": exited}])
    deployment.wait_until("Ready", "ContainerFailed", "needs --peers")

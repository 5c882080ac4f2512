"""The main job on a real two-node cluster: helm install, kubectl apply, tokens."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from harness.cluster import run_command
from harness.control import CHART, ROLE_LABEL
from harness.local import LocalDeployment, cpu_spec, manifest, parse_metrics
from harness.paths import BIN, ROOT
from harness.served import DEPLOYMENT_LABEL, label_of, name_of
from harness.wait import wait_for

MEMBER_LABEL = "serving.tandem.dev/member"
# The cluster's sandbox image: one static busybox.
BUSYBOX_IMAGE = "localhost/pause:1"

GREEDY_CHAT = {
    "model": "test",
    "messages": [{"role": "user", "content": "What is the capital of France?"}],
    "temperature": 0,
    "max_tokens": 24,
    "logprobs": True,
}

# Runs on the cluster's network.
STREAM_A_CHAT = """
import json, sys, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key="unused", timeout=300)
stream = client.chat.completions.create(
    model=sys.argv[2], temperature=0, max_tokens=30, stream=True,
    messages=[{"role": "user", "content": "What is the capital of France?"}])
json.dump([chunk.choices[0].delta.content or "" for chunk in stream], sys.stdout)
"""
# The cluster has no route out, so a double of the hub runs at the control plane's address.
SERVE_A_HUB = """
import pathlib, sys, checkpoints, fake_hub
folder = pathlib.Path(sys.argv[1])
checkpoints.write_checkpoint(folder)
hub = fake_hub.FakeHub(folder, "10.200.0.1")
hub.token = "open-sesame"
print(hub.url, flush=True)
hub.wait_until_stopped()
"""


@pytest.fixture(scope="module")
def tandem(cluster):
    cluster.helm("install", "tandem", CHART, "--wait", "--timeout=300s")
    yield cluster
    cluster.helm("uninstall", "tandem")


@pytest.fixture
def apply(tandem):
    def apply_manifest(document):
        tandem.kubectl("apply", "-f", "-", input=json.dumps(document))

    yield apply_manifest
    print(tandem.kubectl("describe", "pdd,pods"))
    tandem.kubectl("delete", "pdd", "--all", "--cascade=foreground")


def wait_until_ready(cluster, name):
    cluster.kubectl("wait", "--for=condition=Ready", f"pdd/{name}", "--timeout=500s")


def pod_of(cluster, name, role):
    [pod] = cluster.get("pods", selector=f"{DEPLOYMENT_LABEL}={name},{ROLE_LABEL}={role}")
    return pod


def probe_page(cluster, pod, page):
    path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}:8471/proxy/{page}"
    return cluster.kubectl("get", "--raw", path)


def metrics_of(cluster, pod):
    return parse_metrics(probe_page(cluster, pod, "metrics"))


def stream_a_chat(cluster, name):
    url = cluster.get("pdd", name)["status"]["url"]
    # Ready comes a moment before kube-proxy has the router in the Service; the client retries.
    return json.loads(cluster.run(sys.executable, "-c", STREAM_A_CHAT, url, name).stdout)


def ready_condition(cluster, name):
    conditions = cluster.get("pdd", name).get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == "Ready"), {})


def objects_in_default(cluster):
    kinds = "pods,services,configmaps,secrets,endpointslices"
    return sorted(cluster.kubectl("get", kinds, "--output=name").split())


def test_serves_the_real_model_across_two_nodes_and_leaves_nothing(tandem, apply, real_model):
    before = objects_in_default(tandem)
    example = yaml.safe_load((ROOT / "examples" / "cpu.yaml").read_text())
    # The cluster has no route to the hub.
    example["spec"]["model"] = cpu_spec(real_model)["model"]
    apply(example)
    wait_until_ready(tandem, "smollm")

    pieces = stream_a_chat(tandem, "smollm")
    assert "".join(pieces).startswith("The capital of France is Paris")
    assert len(pieces) > 5
    prefill, decode = (pod_of(tandem, "smollm", role) for role in ("prefill", "decode"))
    assert prefill["spec"]["nodeName"] != decode["spec"]["nodeName"]
    computed = metrics_of(tandem, prefill)["tandem_agent_prompt_tokens_total"]
    assert metrics_of(tandem, decode)["tandem_agent_kv_imported_tokens_total"] == computed > 0
    assert metrics_of(tandem, decode)["tandem_agent_prompt_tokens_total"] == 0

    tandem.kubectl("delete", "pdd", "smollm")
    wait_for("every object to go", lambda: objects_in_default(tandem) == before, 300)


def test_a_bad_model_is_a_condition_until_it_is_mended(tandem, apply, dense_model, model_folder):
    corrupt = model_folder / "corrupt.gguf"
    corrupt.write_bytes(dense_model.read_bytes()[:200_000])
    causes = {
        "corrupt": (corrupt, "corrupted or incomplete"),
        "no-file": (model_folder / "absent.gguf", "No such file"),
        "no-checkpoint": (model_folder / "absent", "absent does not exist"),
        "no-folder": (model_folder / "typo" / "model.gguf", f"{model_folder}/typo on node node"),
    }
    for name, (model, _) in causes.items():
        apply(manifest(cpu_spec(model), name))
    for name, (_, cause) in causes.items():

        def explains(name=name, cause=cause):
            condition = ready_condition(tandem, name)
            return condition.get("reason") == "ModelUnavailable" and cause in condition["message"]

        wait_for(f"{name} to explain itself", explains, 300)

    tandem.kubectl("delete", "pdd", "no-file", "no-checkpoint", "no-folder")
    # Without `deterministic`, the prompt goes through the image's BLAS.
    role = {"config": {"deterministic": False}}
    apply(manifest(cpu_spec(dense_model, prefill=role, decode=role), "corrupt"))
    wait_until_ready(tandem, "corrupt")
    assert "".join(stream_a_chat(tandem, "corrupt"))


def test_a_missing_secret_or_image_is_named(tandem, apply, dense_model):
    variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "first"}}}
    in_env = {"containers": [{"name": "engine", "env": [variable]}]}
    in_volume = {
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
        "containers": [
            {"name": "engine", "volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
        ],
    }
    no_image = {"containers": [{"name": "engine", "image": "localhost/absent:1"}]}
    causes = {
        "in-env": (in_env, "MissingSecret", '"keys"'),
        "in-volume": (in_volume, "MissingSecret", '"keys"'),
        "no-image": (no_image, "ImagePullFailed", "cannot pull localhost/absent:1"),
    }
    none = {"replicas": 0}
    for name, (pod, _, _) in causes.items():
        decode = {"template": {"spec": pod}}
        apply(manifest(cpu_spec(dense_model, decode=decode, prefill=none, router=none), name))
    for name, (_, reason, cause) in causes.items():

        def explained(name=name, reason=reason):
            condition = ready_condition(tandem, name)
            return condition.get("reason") == reason and condition["message"]

        message = wait_for(f"{name} to be {reason}", explained, 300)
        assert cause in message
        assert name_of(pod_of(tandem, name, "decode")) in message


def split_over_two_nodes():
    """A role whose instance is one group of two ranks, which may not share a node."""
    own_pods = {"matchLabels": {ROLE_LABEL: "decode"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": own_pods}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return {
        "parallelism": {"tp": 2},
        "podsPerReplica": 2,
        "template": {"spec": {"affinity": affinity}},
    }


def decode_member(cluster, member):
    pods = cluster.get("pods", selector=f"{ROLE_LABEL}=decode,{MEMBER_LABEL}={member}")
    return pods[0] if pods else None


def assert_answers_as(cluster, expected):
    def ask():
        path = "/api/v1/namespaces/default/services/test-router:8000/proxy/v1/chat/completions"
        command = ["kubectl", "create", "--raw", path, "-f", "-"]
        return cluster.run(*command, input=json.dumps(GREEDY_CHAT), check=False).stdout

    # The router may see a leader a moment later than the operator does.
    entries = json.loads(wait_for("an answer", ask, 120))["choices"][0]["logprobs"]["content"]
    assert [entry["bytes"] for entry in entries] == [entry.bytes for entry in expected]
    logprobs = [entry["logprob"] for entry in entries]
    assert logprobs == pytest.approx([entry.logprob for entry in expected], abs=1e-2)


def test_a_group_spans_two_nodes_and_outlives_its_pods(tandem, apply, dense_model, tmp_path):
    apply(manifest(cpu_spec(dense_model, decode=split_over_two_nodes())))
    with LocalDeployment(cpu_spec(dense_model), tmp_path) as one_rank:
        answer = one_rank.client().chat.completions.create(**GREEDY_CHAT)
    expected = answer.choices[0].logprobs.content
    assert len(expected) == GREEDY_CHAT["max_tokens"]
    wait_until_ready(tandem, "test")

    leader, follower = decode_member(tandem, 0), decode_member(tandem, 1)
    assert leader["spec"]["nodeName"] != follower["spec"]["nodeName"]
    ranks = json.loads(probe_page(tandem, leader, "status"))["ranks"]
    places = [(rank["pod"], rank["dpRank"], rank["tpRank"]) for rank in ranks]
    assert places == [(0, 0, 0), (1, 0, 1)]
    assert tandem.get("pdd", "test")["status"]["decode"]["readyRanks"] == 2
    assert_answers_as(tandem, expected)

    # Losing either pod gives both a new life, whose follower finds its leader by a new name.
    for member, life in ((1, "1"), (0, "2")):
        tandem.kubectl("delete", "pod", name_of(decode_member(tandem, member)))

        def only_the_new_life(life=life):
            pods = tandem.get("pods", selector=f"{ROLE_LABEL}=decode")
            return [label_of(pod, "life") for pod in pods] == [life] * 2

        wait_for("both pods to be replaced", only_the_new_life)
        decode = f"--selector={ROLE_LABEL}=decode"
        tandem.kubectl("wait", "--for=condition=Ready", "pods", decode, "--timeout=300s")
        wait_until_ready(tandem, "test")
        assert_answers_as(tandem, expected)


def test_a_pod_without_a_node_is_blamed_and_not_the_one_that_waits(tandem, apply, dense_model):
    decode = split_over_two_nodes()
    decode["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "node1"}
    apply(manifest(cpu_spec(dense_model, decode=decode, recovery={"startupTimeoutSeconds": 5})))

    def left_out():
        pods = tandem.get("pods", selector=f"{ROLE_LABEL}=decode")
        statuses = [status for pod in pods for status in pod["status"].get("containerStatuses", [])]
        gave_up = any(status["restartCount"] > 0 for status in statuses)
        return gave_up and [pod for pod in pods if "nodeName" not in pod["spec"]]

    [unplaced] = wait_for("the placed pod to give up waiting", left_out, 300)
    condition = ready_condition(tandem, "test")
    assert condition["reason"] == "Unschedulable"
    assert unplaced["metadata"]["name"] in condition["message"]


def claim_on_the_host(name, folder):
    folder.mkdir()
    folder.chmod(0o777)
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": name}
    volume = {**shared, "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}}
    claim = {**shared, "resources": {"requests": {"storage": "1Gi"}}}
    items = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim))
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def test_pods_fetch_a_gated_model_into_a_claim_and_serve_from_one(
    tandem, apply, model_folder, tmp_path
):
    hub = tandem.popen(
        *(sys.executable, "-c", SERVE_A_HUB, tmp_path / "repository"),
        env={"PYTHONPATH": f"{ROOT}/modeltool/tests:{ROOT}/modeltool:{ROOT}/e2e"},
        stdout=subprocess.PIPE,
    )
    role = {"env": [{"name": "HF_ENDPOINT", "value": hub.stdout.readline().strip()}]}
    cache = model_folder / "cache"
    apply(claim_on_the_host("cache", cache))
    tandem.kubectl("create", "secret", "generic", "hub", "--from-literal=token=open-sesame")
    model = {"uri": "hf://org/model", "tokenSecretName": "hub", "cacheClaimName": "cache"}
    spec = {"scene": "cpu", "model": model, "maxSeqLen": 128, "prefill": role, "decode": role}
    apply(manifest(spec, "from-hub"))
    wait_until_ready(tandem, "from-hub")
    hub.kill()

    [converted] = cache.rglob("*.gguf")
    model = {"uri": "pvc://cache", "path": str(converted.relative_to(cache))}
    apply(manifest({**spec, "model": model}, "from-claim"))
    wait_until_ready(tandem, "from-claim")
    assert stream_a_chat(tandem, "from-claim") == stream_a_chat(tandem, "from-hub") != []


def write_portable_worker(folder):
    """A `tandem-worker` that brings its own libraries, for an image that has none."""
    folder.mkdir(mode=0o755)
    worker = BIN / "tandem-worker"
    for library in re.findall(r"(/\S+) \(0x", run_command(["ldd", worker]).stdout):
        shutil.copy(library, folder)
    shutil.copy(worker, folder / "worker")
    script = folder / "tandem-worker"
    script.write_text('#!/bin/sh\nexec /rank/ld-linux* --library-path /rank /rank/worker "$@"\n')
    for file in folder.iterdir():
        file.chmod(0o755)
    return folder


def test_the_agent_runs_in_busybox(tandem, apply, dense_model, model_folder):
    folder = write_portable_worker(model_folder / "rank")
    pod = {
        "volumes": [{"name": "rank", "hostPath": {"path": str(folder)}}],
        "containers": [
            {"name": "engine", "volumeMounts": [{"name": "rank", "mountPath": "/rank"}]}
        ],
    }
    role = {"env": [{"name": "PATH", "value": "/rank:/bin"}], "template": {"spec": pod}}
    apply(manifest(cpu_spec(dense_model, image=BUSYBOX_IMAGE, prefill=role, decode=role)))
    wait_until_ready(tandem, "test")

    decode = pod_of(tandem, "test", "decode")["metadata"]["name"]
    libraries = tandem.run("kubectl", "exec", decode, "--", "ls", "/lib", check=False)
    assert "No such file" in libraries.stderr
    path = "/api/v1/namespaces/default/services/test-router:8000/proxy/v1/completions"
    body = json.dumps({"model": "test", "prompt": "Hello"})
    answer = json.loads(tandem.kubectl("create", "--raw", path, "-f", "-", input=body))
    assert answer["usage"]["completion_tokens"] == 16

"""A drain, an upgrade, rollouts and a scale-down on a real two-node cluster fail no request.

The tests share one deployment and one streaming load, which goes through the router's Service.
Prometheus watches all the while, and no alert may fire before the last test kills a rank.
"""

import json
import re
import time
from contextlib import contextmanager

import pytest

from harness.control import CHART
from harness.image import IMAGE
from harness.local import LocalDeployment, cpu_spec
from harness.models import write_model
from harness.pod_history import ENGINE_ROLES, PodHistory
from harness.prometheus import Prometheus, check_page, shipped_queries, shipped_rules
from harness.served import RESUMPTIONS, TWO_PODS, PodOrders, Served, node_of, operator_on_first_node
from harness.stream_load import StreamLoad
from harness.wait import wait_for

ROLES = (*ENGINE_ROLES, "router")
DEVICE = "example.com/device"
# At this pace, each stream outlasts the 3 s that even an idle router stays after SIGTERM. Their
# lengths differ so that they do not end together.
PACE = "slow 0.2"
REQUESTS = [
    {"model": "chat", "prompt": f"Once upon {length} times", "temperature": 0, "max_tokens": length}
    for length in (19, 21, 23, 25, 27, 29)
]
STEP_SECONDS = 400


@pytest.fixture(scope="module")
def references(dense_model, model_folder, tmp_path_factory):
    """For each of two files of weights with one shape, the answers to REQUESTS."""
    answers = {}
    for model in (dense_model, write_model(model_folder / "retrained.gguf", seed=3)):
        folder = tmp_path_factory.mktemp("reference")
        with LocalDeployment(cpu_spec(model, decode=TWO_PODS), folder) as local:
            ask = local.client().completions.create
            answers[model.name] = [ask(**r | {"model": "test"}).choices[0].text for r in REQUESTS]
    assert all(one != other for one, other in zip(*answers.values(), strict=True))
    return answers


def set_devices(cluster, node, count):
    status = {kind: {DEVICE: str(count)} for kind in ("capacity", "allocatable")}
    patch = json.dumps({"status": status})
    cluster.kubectl("patch", f"node/node{node}", "--subresource=status", "--patch", patch)


@pytest.fixture(scope="module")
def served(cluster, dense_model, model_folder, references):
    """Two of everything, all on the second node at first. Each engine pod takes a device."""
    orders = PodOrders(model_folder / "rollout")
    orders.always(PACE)
    device = {"name": "engine", "resources": {"limits": {DEVICE: 1}}}
    decode = TWO_PODS | orders.role()
    decode["template"]["spec"]["containers"][0] |= device
    spec = cpu_spec(
        dense_model,
        prefill={"replicas": 2, "template": {"spec": {"containers": [device]}}},
        decode={"replicas": 2} | decode,
        router={"replicas": 2},
    )
    for node in (1, 2):
        set_devices(cluster, node, 20)
    with operator_on_first_node(cluster):
        cluster.kubectl("cordon", "node1")
        deployment = Served(cluster, "chat", spec)
        try:
            deployment.wait_until("AllReady")
            cluster.kubectl("uncordon", "node1")
            yield deployment
        finally:
            cluster.kubectl("uncordon", "node1", "node2")
            deployment.delete()


class Scene:
    """The deployment under its load."""

    def __init__(self, served, load, history, references, prometheus):
        self.served = served
        self.prometheus = prometheus
        self.load = load
        self.history = history
        self._references = references
        self._checked = 0
        # Of the last step: the file that each answer came from, in the order of asking.
        self.weights = []
        self.weights_at_end = set()

    def weights_of(self, answer):
        """Fails unless the whole answer is that of one file."""
        assert not answer.error, answer
        files = [
            file for file, texts in self._references.items() if texts[answer.client] == answer.text
        ]
        assert len(files) == 1, answer
        return files[0]

    def present_and_other_weights(self):
        present = self.served.api.get("pdd", "chat")["spec"]["model"]["path"]
        [other] = self._references.keys() - {present}
        return present, other

    def weights_in_use(self):
        return {self.weights_of(answer) for answer in self.load.next_round()}

    def pods_are_steady(self):
        self.history.states()  # catches up with the server
        return all(life.ready for life in self.history.lives())

    @contextmanager
    def step(self):
        """Yields the pods' history from now. Then waits for calm, and checks every answer."""
        pods, began = self.history.from_now(), time.monotonic()
        yield pods
        self.served.wait_until("AllReady")
        wait_for("the old pods to go", self.pods_are_steady, STEP_SECONDS)
        self.weights_at_end = self.weights_in_use()
        answers = self.load.answers()[self._checked :]
        self._checked += len(answers)
        failed = [answer for answer in answers if answer.error]
        print(f"{len(answers)} requests, {len(failed)} failed, {time.monotonic() - began:.0f} s")
        assert failed == []
        assert any(answer.was_streaming_at(began) for answer in answers)
        self.weights = [self.weights_of(a) for a in sorted(answers, key=lambda a: a.asked)]
        # A resumed stream would look the same to its client, and hide a drain that did not wait.
        assert self.served.router_metric(RESUMPTIONS) == 0
        # Only an absent pod or operator may have begun to count towards an alert.
        begun = {one["alertname"] for one in self.prometheus.query("max_over_time(ALERTS[1h])")}
        assert begun <= {"TandemPodSilent", "TandemOperatorLeaderless", "TandemOperatorErrors"}
        assert self.prometheus.query('max_over_time(ALERTS{alertstate="firing"}[1h])') == []


@pytest.fixture(scope="module")
def loaded(served, references, tmp_path_factory):
    cluster = served.cluster
    url = served.status()["url"]
    # Ready comes a moment before kube-proxy has the routers in the Service.
    ask = [f"--server={url.removesuffix('/v1')}", "get", "--raw", "/v1/models"]
    wait_for("the Service", lambda: cluster.run("kubectl", *ask, check=False).returncode == 0)
    log = tmp_path_factory.mktemp("load") / "answers"
    with (
        PodHistory(served.api, "default") as history,
        StreamLoad(cluster, url, REQUESTS, log) as load,
        Prometheus(log.parent, lambda: served.api.get("pods"), cluster=cluster) as prometheus,
    ):
        load.next_round()
        yield Scene(served, load, history, references, prometheus)


@pytest.fixture
def scene(loaded):
    yield loaded
    print(loaded.served.cluster.kubectl("get", "pdd", "--output=yaml"))
    print(loaded.served.cluster.kubectl("get", "pods,pdb,events", "--output=wide"))


def uids(served):
    return {role: served.uids(role) for role in ROLES}


def test_a_drain_takes_one_instance_of_a_role_at_a_time(scene):
    served, cluster = scene.served, scene.served.cluster
    assert {node_of(pod) for role in ROLES for pod in served.pods(role)} == {2}
    with scene.step() as pods:
        cluster.kubectl("drain", "node2", "--delete-emptydir-data", "--timeout=550s")
    cluster.kubectl("uncordon", "node2")

    assert pods.fewest_serving(ROLES) == (1, 1, 1)
    assert [(pod.node, pod.labels["life"]) for pod in pods.created()] == [("node1", "1")] * 8


def test_serving_needs_no_operator_and_a_new_one_restarts_nothing(scene):
    served, cluster = scene.served, scene.served.cluster
    newer = IMAGE.replace(":dev", ":newer")
    for node in (1, 2):
        cluster.on_node(node, "ctr", "--namespace=k8s.io", "images", "tag", "--force", IMAGE, newer)

    def operators():
        pods = served.api.get("pods", selector="app.kubernetes.io/name=tandem-operator")
        return {pod["spec"]["containers"][0]["image"] for pod in pods}

    before, status = uids(served), served.status()
    assert not status.get("newerRendering")
    with scene.step() as pods:
        [deployment] = cluster.get("deployments")
        cluster.kubectl("scale", "deployment/tandem-operator", "--replicas=0")
        wait_for("the operator to stop", lambda: not operators())
        assert scene.weights_in_use() == {scene.present_and_other_weights()[0]}
        replicas = f"--replicas={deployment['spec']['replicas']}"
        cluster.kubectl("scale", "deployment/tandem-operator", replicas)

        upgrade = ["--reuse-values", "--set=image.tag=newer", "--force-conflicts"]
        cluster.helm("upgrade", "tandem", CHART, *upgrade, "--wait", "--timeout=300s")
        wait_for("the new operator to report", lambda: served.status().get("newerRendering"))
        wait_for("the old operator to go", lambda: operators() == {newer})

    assert uids(served) == before
    assert served.status()["revision"] == status["revision"]
    assert pods.fewest_serving(ROLES) == pods.most_instances(ROLES) == (2, 2, 2)


def test_a_rollout_to_other_weights_mixes_no_answer(scene):
    served = scene.served
    old, new = scene.present_and_other_weights()
    before, upgraded = uids(served), served.status().get("newerRendering", False)
    with scene.step() as pods:
        served.edit(model={"path": new})

    assert (scene.weights[0], scene.weights[-1]) == (old, new)
    assert scene.weights_at_end == {new}
    assert pods.fewest_serving(ROLES) == (2, 2, 2)
    assert pods.most_instances() == (3, 3)
    # The edit takes the newest rendering, so after an upgrade the routers are replaced too.
    kept = {role for role in ROLES if set(served.uids(role)) & set(before[role])}
    assert kept == (set() if upgraded else {"router"})
    assert not served.status().get("newerRendering")


def test_a_revert_midway_keeps_what_was_not_yet_replaced(scene):
    served = scene.served
    good, regretted = scene.present_and_other_weights()
    before, revision = uids(served), served.status()["revision"]
    with scene.step() as pods:
        served.edit(model={"path": regretted})

        def half_are_retired():
            return {pod.labels["role"] for pod in pods.deleted()} >= set(ENGINE_ROLES)

        wait_for("an old instance of each role to be retired", half_are_retired, STEP_SECONDS)
        served.edit(model={"path": good})

    assert regretted in scene.weights
    assert scene.weights_at_end == {good}
    assert served.status()["revision"] == revision
    assert pods.fewest_serving(ROLES) == (2, 2, 2)
    assert pods.most_instances() == (3, 3)
    kept = {role: len(set(served.uids(role)) & set(before[role])) for role in ROLES}
    assert kept == {"prefill": 1, "decode": 2, "router": 2}


def test_on_a_full_cluster_a_rollout_waits_until_it_may_go_without_surge(scene):
    served, cluster = scene.served, scene.served.cluster
    old, new = scene.present_and_other_weights()
    nodes = [node_of(pod) for role in ENGINE_ROLES for pod in served.pods(role)]
    for node in (1, 2):
        set_devices(cluster, node, nodes.count(node))
    with scene.step() as pods:
        served.edit(model={"path": new})
        status = served.wait_until("Unschedulable")
        assert f"Insufficient {DEVICE}" in status["Ready"]["message"]
        assert status["Available"]["status"] == "True"
        assert scene.weights_in_use() == {old}
        assert pods.deleted() == []
        served.edit(rollout={"maxSurge": 0})

    assert scene.weights_at_end == {new}
    assert pods.fewest_serving(ROLES) == (1, 1, 2)


def test_a_scale_down_cuts_no_stream(scene):
    served = scene.served
    with scene.step() as pods:
        served.edit(**{role: {"replicas": 1} for role in ROLES})

    assert pods.fewest_serving(ROLES) == (1, 1, 1)
    assert sorted(pod.labels["role"] for pod in pods.deleted()) == sorted([*ROLES, "decode"])
    assert pods.created() == []


def test_a_renewal_of_the_certificates_restarts_nothing(scene):
    cluster = scene.served.cluster

    def all_have_renewed():
        # A change to a pod has its kubelet look at its Secrets now, and not in a minute.
        cluster.kubectl("annotate", "pods", "--all", "--overwrite", f"nudge={time.monotonic()}")
        return scene.prometheus.query("min(tandem_secret_loads_total) == 2")

    with scene.step() as pods:
        cluster.kubectl("annotate", "secret/chat-pod-tls", "serving.tandem.dev/renew-at-")
        wait_for("every pod to take its new certificate", all_have_renewed, STEP_SECONDS)
    assert pods.created() == pods.deleted() == []


def test_after_a_failure_each_panel_and_rule_has_data(scene):
    served, prometheus = scene.served, scene.prometheus
    leader = served.pods("decode")[0]
    served.kill_rank(leader)
    [alert] = prometheus.wait_for_alert("TandemRankFailed")
    place = ("default", "chat", "decode", leader["metadata"]["name"], "0", "Killed")
    keys = ("namespace", "pddeployment", "component", "pod", "rank", "reason")
    assert tuple(alert[key] for key in keys) == place

    served.signal_agent(served.pods("prefill")[0], "SIGKILL")
    assert prometheus.wait_for_alert("TandemPodFailed")[0]["reason"] == "AgentDied"
    served.wait_until("AllReady")
    scene.load.next_round()

    choices = {"$namespace": "default", "$pddeployment": "chat"}
    choices |= {"$__rate_interval": "1m", "$__range": "1h"}
    queries = [re.sub(r"\$\w+", lambda name: choices[name[0]], one) for one in shipped_queries()]
    in_rules = re.findall(
        r"[\w:]*tandem_[\w:]+", " ".join(rule["expr"] for rule in shipped_rules())
    )
    assert [query for query in {*queries, *in_rules} if not prometheus.query(query)] == []
    assert prometheus.broken_rules() == []
    for pod in served.api.get("pods"):
        check_page(served.page(pod, "/metrics"))

"""The Helm chart."""

import json
import re
import subprocess
from functools import partial

import pytest
import yaml

from harness.api_proxy import ApiProxy
from harness.control import (
    CHART,
    RELEASE_NAMESPACE,
    UNSCHEDULED,
    Deployment,
    Operator,
    chart_operator,
    install_chart,
    service_account_token,
)
from harness.paths import BIN, DEPS, ROOT
from harness.release import Release
from harness.volcano import pod_groups_installed
from harness.wait import wait_for

SCHEMA = json.loads((CHART / "values.schema.json").read_text())["properties"]
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
# The values whose keys are the chart's own, and not those of Kubernetes.
GROUPS = {"image", "monitoring"}


def helm(*args):
    command = [DEPS / "kube" / "bin" / "helm", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def rendered(*settings):
    result = helm("template", CHART, *(f"--set={setting}" for setting in settings))
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def rendered_kinds(*settings):
    return {item["kind"] for item in rendered(*settings)}


def may(cluster, user, action):
    question = ["kubectl", "auth", "can-i", *action.split(), f"--as={user}"]
    return {"yes": True, "no": False}[cluster.run(*question, check=False).stdout.strip()]


def test_its_crds_are_those_of_the_project():
    def contents(folder):
        return {file.name: file.read_text() for file in folder.iterdir()}

    assert contents(CHART / "crds") == contents(ROOT / "crds"), "run: cp crds/* charts/tandem/crds"


def test_it_lints_and_has_the_programs_version():
    result = helm("lint", "--strict", CHART)
    assert result.returncode == 0, result.stdout
    version = subprocess.check_output([BIN / "tandem-operator", "--version"], text=True).split()[1]
    assert f"appVersion: {version}\n" in helm("show", "chart", CHART).stdout


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("replica=2", "replica"),
        ("replicas=-1", "replicas"),
        ("leaseSeconds=1", "leaseSeconds"),
        ("watchNamespace=a\\,b", "watchNamespace"),
        ("image.pullPolicy=Often", "pullPolicy"),
        ("image.tag=", "tag"),
        ("resources.limits.memory=1GB", "memory"),
        ("tolerations[0].effect=Never", "effect"),
    ],
)
def test_a_wrong_value_is_named(setting, named):
    result = helm("template", CHART, "--set", setting)
    assert result.returncode != 0
    assert named in result.stderr


def test_the_schema_knows_just_the_values():
    assert SCHEMA.keys() - {"global"} == VALUES.keys()
    for group in GROUPS:
        assert SCHEMA[group]["properties"].keys() == VALUES[group].keys()


def value_names():
    nested = {f"{group}.{key}" for group in GROUPS for key in VALUES[group]}
    return VALUES.keys() - GROUPS | nested


# For each value, a setting that changes it, after those without which it has no effect.
CHANGES = {
    "image.repository": ["image.repository=other"],
    "image.tag": ["image.tag=other"],
    "image.pullPolicy": ["image.pullPolicy=Never"],
    "logLevel": ["logLevel=debug"],
    "scenes": ["scenes[0].name=a"],
    "watchNamespace": ["watchNamespace=team"],
    "chipFaultsRole": ["watchNamespace=team", "chipFaultsRole=true"],
    "aggregateRoles": ["aggregateRoles=false"],
    "issueCertificates": ["issueCertificates=false"],
    "monitoring.podMonitor": ["monitoring.podMonitor=true"],
    "monitoring.prometheusRule": ["monitoring.prometheusRule=true"],
    "monitoring.dashboards": ["monitoring.dashboards=true"],
    "monitoring.labels": ["monitoring.dashboards=true", "monitoring.labels.a=b"],
    "replicas": ["replicas=3"],
    "leaseSeconds": ["leaseSeconds=30"],
    "imagePullSecrets": ["imagePullSecrets[0].name=a"],
    "resources": ["resources.limits.cpu=1"],
    "podAnnotations": ["podAnnotations.a=b"],
    "nodeSelector": ["nodeSelector.a=b"],
    "tolerations": ["tolerations[0].key=a"],
    "affinity": ["affinity.nodeAffinity.a=b"],
    "priorityClassName": ["priorityClassName=a"],
}


@pytest.mark.parametrize("name", sorted(value_names()))
def test_a_value_changes_what_is_rendered(name):
    assert rendered(*CHANGES[name]) != rendered(*CHANGES[name][:-1])


def test_the_docs_name_each_value():
    text = (ROOT / "docs" / "install.md").read_text()
    keys = {name.rpartition(".")[2] for name in value_names()}
    assert {key for key in keys if not re.search(rf"[`.]{key}`", text)} == set()


def operator_container(*settings):
    (deployment,) = [item for item in rendered(*settings) if item["kind"] == "Deployment"]
    return deployment["spec"]["template"]["spec"]["containers"][0]


def operator_takes(flags, folder):
    """Whether it gets past its flags. It then stops at the scenes, before any connection."""
    absent = folder / "absent"
    command = [BIN / "tandem-operator", f"--scenes={absent}", f"--kubeconfig={absent}", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return result.returncode == 1 and str(absent) in result.stderr


def test_the_operator_takes_each_flag_that_the_chart_passes(tmp_path):
    for policy in SCHEMA["image"]["properties"]["pullPolicy"]["enum"]:
        settings = ["watchNamespace=team", "scenes[0].name=a", f"image.pullPolicy={policy}"]
        assert operator_takes(operator_container(*settings)["command"][1:], tmp_path)


def test_the_schema_and_the_operator_allow_the_same_leases(tmp_path):
    least, most = SCHEMA["leaseSeconds"]["minimum"], SCHEMA["leaseSeconds"]["maximum"]
    for seconds in (least - 1, least, most, most + 1):
        is_taken = operator_takes(["--lease=a", f"--lease-seconds={seconds}"], tmp_path)
        assert is_taken == (least <= seconds <= most), seconds


def test_the_probes_go_to_the_operators_default_port():
    (port,) = operator_container()["ports"]
    usage = subprocess.check_output([BIN / "tandem-operator", "--help"], text=True, timeout=60)
    assert f":{port['containerPort']}" in usage


def test_two_renders_are_the_same_bytes():
    settings = "scenes[0].name=a,scenes[0].b=c,podAnnotations.x=y,podAnnotations.a=b"
    first, second = (helm("template", CHART, "--include-crds", "--set", settings) for _ in range(2))
    assert "scenes-hash" in first.stdout
    assert first.stdout == second.stdout


def test_a_lone_replica_has_no_budget_to_block_a_drain():
    assert rendered_kinds() - rendered_kinds("replicas=1") == {"PodDisruptionBudget"}


def test_a_release_for_one_namespace_has_nothing_cluster_wide():
    kinds = {"ServiceAccount", "Role", "RoleBinding", "Deployment", "PodDisruptionBudget"}
    assert rendered_kinds("watchNamespace=team") == kinds


def test_values_reach_a_pod_that_the_restricted_level_admits(control_plane, tmp_path):
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "system-cluster-critical",
    }
    image = {"repository": "localhost:5000/tandem", "tag": "1.0", "pullPolicy": "Never"}
    values = tmp_path / "values.json"
    values.write_text(json.dumps(placement | {"image": image, "podAnnotations": {"a": "1"}}))
    control_plane.kubectl("create", "namespace", "strict")
    control_plane.kubectl("label", "ns/strict", "pod-security.kubernetes.io/enforce=restricted")
    control_plane.helm("install", "strict", CHART, "--namespace=strict", "--values", values)

    wait_for("both replicas", lambda: len(control_plane.get("pods", namespace="strict")) == 2)
    pod, _ = control_plane.get("pods", namespace="strict")
    assert {key: pod["spec"][key] for key in placement} == placement
    assert pod["metadata"]["annotations"]["a"] == "1"
    (container,) = pod["spec"]["containers"]
    assert container["image"] == "localhost:5000/tandem:1.0"
    assert container["command"][1:] == [
        f"--image={container['image']}",
        "--image-pull-policy=Never",
        "--lease=strict-operator",
        "--lease-namespace=strict",
        "--lease-seconds=15",
    ]

    control_plane.helm("uninstall", "strict", "--namespace=strict")
    assert control_plane.get("clusterrole", "strict-operator") is None
    assert control_plane.get("crd", "pddeployments.serving.tandem.dev")


def test_a_scene_in_the_values_reaches_the_operator(control_plane, tmp_path):
    scene = yaml.safe_load((ROOT / "examples" / "scenes" / "gpu8.yaml").read_text())
    values = tmp_path / "values.json"
    values.write_text(json.dumps({"scenes": [scene]}))
    release, chat = Release(control_plane, "scenes", "default"), Deployment(control_plane)
    release.helm("install", CHART, "--values", values)
    with release.operator(tmp_path):
        chat.create(scene="gpu8", image="localhost/tandem:cuda")
        chat.wait_for_pods(3)
        assert json.dumps(chat.get("pods")).count('{"nvidia.com/gpu": "1"}') == 4
    release.helm("uninstall")
    chat.request("DELETE", "pdd/chat")


def test_the_restricted_level_admits_cpu_pods_without_a_host_path(control_plane, tmp_path):
    level = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    models = [
        {"uri": "pvc://models", "path": "a.gguf"},
        {"uri": "hf://org/name"},
        {"uri": "hf://org/name", "cacheClaimName": "cache", "tokenSecretName": "token"},
        {"uri": "host:///models", "path": "a.gguf"},
    ]
    with chart_operator(control_plane, tmp_path):
        for model in models:
            chat = Deployment(control_plane)
            chat.patch(f"namespace/{chat.namespace}", level)
            chat.create(model=model)
            if model["uri"].startswith("host:"):
                chat.wait_until("Ready", "CreateRefused", "hostPath")
            else:
                chat.wait_for_pods(3)
            chat.request("DELETE", "pdd/chat")


def test_two_releases_each_keep_to_their_namespace(control_plane, tmp_path):
    install_chart(control_plane)
    first, second = Deployment(control_plane), Deployment(control_plane)
    # One lives in the namespace that it works in, and the other elsewhere.
    inside = Release(control_plane, "team", first.namespace)
    outside = Release(control_plane, "team", "default")
    for release, chat in [(inside, first), (outside, second)]:
        release.helm("install", CHART, f"--set=watchNamespace={chat.namespace},replicas=0")
        chat.create()

    with inside.operator(tmp_path / "inside") as one:
        first.wait_for_pods(3)
        assert not second.pods()
        with outside.operator(tmp_path / "outside") as other:
            second.wait_for_pods(3)
            for operator in [one, other]:
                assert operator.count("leader") == 1
                # The gauge is set when a pass ends, after its writes.
                wait_for("the first pass to end", partial(operator.count, "deployments"))
                assert operator.count("deployments") == 1
                assert operator.count('api_requests_total{code="403"') == 0
    assert not may(control_plane, inside.account, "list pods --all-namespaces")
    assert not may(control_plane, outside.account, "create pods --namespace=default")
    for release, chat in [(inside, first), (outside, second)]:
        release.helm("uninstall")
        chat.request("DELETE", "pdd/chat")


def right_used_by(request):
    if request.method != "GET":
        return request.resource, request.method.lower().replace("post", "create")
    return request.resource, "watch" if request.is_watch else "get" if request.name else "list"


def exercise(chat):
    """Has every kind of object made, mended and, where the operator ever does that, deleted."""
    label = "app.kubernetes.io/managed-by"
    chat.create(placement={"gang": "Volcano"}, networkPolicy={"enabled": True})
    chat.make_ready(*chat.wait_for_pods(3))
    chat.wait_until("Ready", "AllReady")
    kinds = ["configmaps", "services", "secrets", "netpol", "pdb", "pdscalers", "podgroups", "pods"]
    for kind in kinds:
        names = [item["metadata"]["name"] for item in chat.get(kind)]
        name = max(name for name in names if name.startswith("chat-"))
        chat.patch(f"{kind}/{name}", {"metadata": {"labels": {label: None}}})
        wait_for(
            f"the label of {name}",
            lambda kind=kind, name=name: label in chat.get(kind, name)["metadata"]["labels"],
        )
    chat.edit(networkPolicy=None)
    chat.edit(prefill={"replicas": 0, "env": [{"name": "A", "value": "1"}]} | UNSCHEDULED)
    chat.wait_until("Ready", "ScaledToZero")


def test_the_operator_uses_each_right_that_it_has(control_plane, tmp_path):
    install_chart(control_plane)
    chat = Deployment(control_plane)
    rules = chat.api.get("clusterrole", "tandem-operator")["rules"]
    granted = {(it, verb) for rule in rules for it in rule["resources"] for verb in rule["verbs"]}
    # The API server itself asks for the first, and the others need pods that are on nodes.
    granted -= {("pddeployments/finalizers", "update"), ("pods/proxy", "get"), ("events", "list")}
    with (
        pod_groups_installed(control_plane),
        ApiProxy(chat.api, service_account_token(control_plane)) as proxy,
    ):
        config = f"--kubeconfig={proxy.write_kubeconfig(tmp_path / 'config')}"
        with Operator(control_plane, tmp_path / "log", config, f"--namespace={chat.namespace}"):
            exercise(chat)
            wait_for("the old PodGroup to go", lambda: len(chat.get("podgroups")) == 1)
    assert {right_used_by(request) for request in proxy.requests} == granted
    assert [request for request in proxy.requests if request.code == 403] == []
    chat.request("DELETE", "pdd/chat")


def test_the_operator_has_no_rights_beyond_its_work(control_plane):
    install_chart(control_plane)
    account = Release(control_plane).account
    at_home = f"--namespace={RELEASE_NAMESPACE}"
    granted = ["create pods", "get pods --subresource=proxy"]
    for action in [*granted, f"patch leases/tandem-operator {at_home}"]:
        assert may(control_plane, account, action), action
    refused = [
        "delete secrets",
        "list nodes",
        "patch pddeployments",
        "delete pddeployments",
        "create pods --subresource=exec",
        "create pods --subresource=proxy",
        "create rolebindings",
        "patch customresourcedefinitions",
        "create leases --namespace=kube-system",
        f"patch leases/another {at_home}",
    ]
    assert [action for action in refused if may(control_plane, account, action)] == []


def test_without_the_right_to_secrets_it_serves_those_who_bring_their_own(control_plane, tmp_path):
    install_chart(control_plane)
    chat = Deployment(control_plane)
    release = Release(control_plane, "modest", chat.namespace)
    values = f"watchNamespace={chat.namespace},issueCertificates=false,replicas=0"
    release.helm("install", CHART, f"--set={values}")
    assert not may(control_plane, release.account, f"get secrets --namespace={chat.namespace}")
    with release.operator(tmp_path):
        chat.create()
        chat.wait_until("Ready", "CreateRefused", "Secret chat-pod-tls")
        chat.edit(tls={"management": {"secretName": "mine"}})
        chat.wait_for_pods(3)
    release.helm("uninstall")
    chat.request("DELETE", "pdd/chat")


def test_the_view_and_edit_roles_take_in_its_kinds(control_plane):
    install_chart(control_plane)
    team = Deployment(control_plane)
    for role, user in [("view", "viewer"), ("edit", "editor")]:
        team.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={user}")

    def allowed(user, action):
        return may(control_plane, user, f"{action} --namespace={team.namespace}")

    wait_for("the roles to be merged", lambda: allowed("editor", "list pddeployments"))
    assert allowed("viewer", "watch pdscalers")
    assert not allowed("viewer", "create pddeployments")
    assert allowed("editor", "create pddeployments")
    assert allowed("editor", "patch pdscalers --subresource=scale")
    assert not allowed("editor", "patch pddeployments --subresource=status")

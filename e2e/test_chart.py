"""The Helm chart."""

import json
import subprocess

import pytest
import yaml

from harness.control import CHART, RELEASE_NAMESPACE, Deployment, Operator, install_chart
from harness.paths import BIN, DEPS, ROOT
from harness.wait import wait_for


def helm(*args):
    command = [DEPS / "kube" / "bin" / "helm", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_its_crds_are_those_of_the_project():
    def contents(folder):
        return {file.name: file.read_text() for file in folder.iterdir()}

    assert contents(CHART / "crds") == contents(ROOT / "crds"), "run: cp crds/* charts/tandem/crds"


def test_it_lints_and_has_the_programs_version():
    result = helm("lint", "--strict", CHART)
    assert result.returncode == 0, result.stdout
    version = subprocess.check_output([BIN / "tandem-operator", "--version"], text=True)
    assert f"appVersion: {version}" in helm("show", "chart", CHART).stdout


@pytest.mark.parametrize(
    ("setting", "named"),
    [("replicas=2", "replicas"), ("image.pullPolicy=Often", "pullPolicy"), ("image.tag=", "tag")],
)
def test_a_wrong_value_is_named(setting, named):
    result = helm("template", CHART, "--set", setting)
    assert result.returncode != 0
    assert named in result.stderr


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

    (pod,) = wait_for("the operator's pod", lambda: control_plane.get("pods", namespace="strict"))
    assert {key: pod["spec"][key] for key in placement} == placement
    assert pod["metadata"]["annotations"]["a"] == "1"
    (container,) = pod["spec"]["containers"]
    assert container["image"] == "localhost:5000/tandem:1.0"
    assert container["command"][1:] == [
        f"--image={container['image']}",
        "--image-pull-policy=Never",
    ]

    control_plane.helm("uninstall", "strict", "--namespace=strict")
    assert control_plane.get("clusterrole", "strict-operator") is None
    assert control_plane.get("crd", "pddeployments.serving.tandem.dev")


def test_a_scene_in_the_values_reaches_the_operator(control_plane, tmp_path):
    scene = yaml.safe_load((ROOT / "examples" / "scenes" / "gpu8.yaml").read_text())
    values = tmp_path / "values.json"
    values.write_text(json.dumps({"scenes": [scene]}))
    output = helm("template", CHART, "--values", values).stdout
    objects = {item["kind"]: item for item in yaml.safe_load_all(output)}
    template = objects["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert container["command"][-1] == f"--scenes={container['volumeMounts'][0]['mountPath']}"
    config_map = objects["ConfigMap"]
    assert template["spec"]["volumes"][0]["configMap"]["name"] == config_map["metadata"]["name"]
    assert "serving.tandem.dev/scenes-hash" in template["metadata"]["annotations"]

    # Laid out as the kubelet does it.
    mounted = tmp_path / "scenes"
    (mounted / "..data").mkdir(parents=True)
    for name, text in config_map["data"].items():
        (mounted / "..data" / name).write_text(text)
        (mounted / name).symlink_to(f"..data/{name}")
    install_chart(control_plane)
    deployment = Deployment(control_plane)
    with Operator(control_plane, tmp_path / "log", "--scenes", mounted):
        deployment.create(scene="gpu8", image="localhost/tandem:cuda")
        deployment.wait_for_pods(3)
        assert json.dumps(deployment.get("pods")).count('{"nvidia.com/gpu": "1"}') == 4
    deployment.kubectl("delete", "pdd", "chat")


def test_the_operator_has_no_rights_beyond_its_work(control_plane):
    install_chart(control_plane)
    account = f"--as=system:serviceaccount:{RELEASE_NAMESPACE}:tandem-operator"

    def may(action):
        question = ["kubectl", "auth", "can-i", *action.split(), account]
        return control_plane.run(*question, check=False).stdout.strip()

    assert may("create pods") == "yes"
    assert may("get pods --subresource=proxy") == "yes"
    refused = ["get secrets", "patch pddeployments"]
    for action in [*refused, "create pods --subresource=exec", "create pods --subresource=proxy"]:
        assert may(action) == "no", action
